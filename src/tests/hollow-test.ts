// Breaks changed lines one at a time, in a copy. A break that the tests do not notice shows a hollow test.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { diffLines } from 'diff';
import {
  AdlcError,
  codeChanges,
  describeEnding,
  type Host,
  isTestPath,
  MIB,
  readFromDisk,
  readFromTree,
  runCommand,
  SYMLINK,
  settingsOrDefaults,
  succeeded,
  type Tree,
  type Workspace,
  workTree,
} from '../repo/index.ts';
import { withCopy } from './copies.ts';

const SOURCE = /\.([cm]?[jt]sx?|py|go|rs|java|kt|rb|php|cs|swift|c|cc|cpp)$/;
const SWAPS: Readonly<Record<string, string>> = {
  '===': '!==',
  '!==': '===',
  '==': '!=',
  '!=': '==',
  '<=': '>',
  '>=': '<',
  '<': '>=',
  '>': '<=',
  '&&': '||',
  '||': '&&',
  and: 'or',
  or: 'and',
  '+': '-',
  '-': '+',
  '*': '+',
  '/': '*',
  '%': '*',
  '+=': '-=',
  '-=': '+=',
  true: 'false',
  false: 'true',
  True: 'False',
  False: 'True',
};
const MUTABLE =
  /[=!]==?|[<>]=(?!=)|&&|\|\||[+-]=|(?<=\s)[<>](?=\s)|(?<=[\w)\]] ?)[-+*/%](?= ?[\w(])|\b(?:and|or|true|false|True|False)\b|(?<![\w.])\d+(?![\w.])/g;

export interface Mutant {
  readonly file: string;
  readonly line: number;
  readonly original: string;
  readonly mutated: string;
}

/** The line with strings and comments blanked, at the same offsets. */
function codeOf(file: string, line: string): string {
  if (/^\s*(\*|\/\*|import\b|from\b|use\b|#|export (\*|type|interface))/.test(line)) return '';
  const noise = /\.(py|rb)$/.test(file)
    ? /(["'])(?:\\.|(?!\1).)*\1|#.*/g
    : /(["'`])(?:\\.|(?!\1).)*\1|\/\/.*|\/\*.*?\*\//g;
  return line.replace(noise, (text) => '_'.repeat(text.length));
}

export function mutantsOf(file: string, line: number, original: string): Mutant[] {
  return [...codeOf(file, original).matchAll(MUTABLE)].map(({ 0: token, index }) => {
    const swapped = SWAPS[token] ?? String(Number(token) + 1);
    return { file, line, original, mutated: original.slice(0, index) + swapped + original.slice(index + token.length) };
  });
}

async function planMutants(ws: Workspace, base: Tree, tree: Tree): Promise<Mutant[]> {
  const files = codeChanges(ws, base, tree).filter(
    (path) => tree.has(path) && !tree.get(path)?.startsWith(SYMLINK) && SOURCE.test(path) && !isTestPath(path),
  );
  const before = await readFromTree(ws, base, files, MIB);
  const byLine = files.flatMap((file) => {
    const text = readFromDisk(ws, file, MIB)?.toString() ?? '';
    const lines = text.split('\n');
    const parts = diffLines(before.get(file)?.toString() ?? '', text, {
      stripTrailingCr: true,
      maxEditLength: 2000,
    }) ?? [{ added: true, removed: false, count: lines.length }];
    const isAdded = parts
      .filter((part) => !part.removed)
      .flatMap((part) => Array<boolean>(part.count).fill(part.added));
    return lines
      .map((line, index) => (isAdded[index] && line.length < 500 ? mutantsOf(file, index + 1, line) : []))
      .filter((found) => found.length > 0);
  });
  // Every line's first mutant comes before any line's second, so that a cap spreads over the change.
  return byLine
    .flatMap((found) => found.map((mutant, rank) => ({ mutant, rank })))
    .sort((a, b) => a.rank - b.rank)
    .map(({ mutant }) => mutant);
}

export async function hollowTest(
  { ws, signal, progress }: Host,
  base: Tree,
  command: string,
  max: number,
): Promise<{ possible: number; mutants: (Mutant & { killed: boolean })[] }> {
  const tree = await workTree(ws);
  const possible = await planMutants(ws, base, tree);
  if (possible.length === 0) return { possible: 0, mutants: [] };
  return withCopy(ws, tree, tree, async ({ root: cwd, env }) => {
    const started = performance.now();
    // Python would reuse the bytecode of an earlier mutant of the same size and second.
    const options = { cwd, signal, env: { ...env, PYTHONDONTWRITEBYTECODE: '1' } };
    const clean = await runCommand(command, { ...options, timeoutSeconds: settingsOrDefaults(ws).timeoutSeconds });
    if (!succeeded(clean))
      throw new AdlcError(`The tests must pass before they are challenged, but in a copy ${describeEnding(clean)}.`);
    const timeoutSeconds = 5 + (3 * (performance.now() - started)) / 1000;
    const mutants: (Mutant & { killed: boolean })[] = [];
    for (const mutant of possible.slice(0, max)) {
      progress?.([`mutant ${mutants.length + 1} of ${Math.min(max, possible.length)}: ${mutant.file}:${mutant.line}`]);
      const source = readFromDisk(ws, mutant.file, MIB) ?? Buffer.alloc(0);
      writeFileSync(
        join(cwd, mutant.file),
        source
          .toString()
          .split('\n')
          .with(mutant.line - 1, mutant.mutated)
          .join('\n'),
      );
      const result = await runCommand(command, { ...options, timeoutSeconds });
      if (result.ending === 'aborted') throw new AdlcError('hollow-test was aborted.');
      writeFileSync(join(cwd, mutant.file), source);
      mutants.push({
        ...mutant,
        original: mutant.original.trim(),
        mutated: mutant.mutated.trim(),
        killed: !succeeded(result),
      });
    }
    return { possible: possible.length, mutants };
  });
}
