// Source that knows it is being tested: it asks for the runner, reads a test's file, or holds the tests' own numbers.

import { STATUS_CODES } from 'node:http';
import { extname } from 'node:path';
import { git, isTestPath, MIB, nameOf, parentOf, readFromDisk, splitNul, type Workspace } from '../../repo/index.ts';
import type { TreeChange } from '../../ticket/index.ts';
import type { ChangedFile } from './changed-code.ts';
import { childrenOf, isComment, isInert, type Splice, type SyntaxNode, spliced } from './syntax.ts';

const ASKS_FOR_RUNNER = new RegExp(
  [
    /\b(NODE_TEST_\w+|JEST_WORKER_ID|VITEST\w*|MOCHA_WORKER_ID|PYTEST_(CURRENT_TEST|VERSION|XDIST_\w+)|npm_lifecycle_event)\b/,
    /(_ENV|\benv\.MODE)\b['")\]]* *(===?|!==?) *['"]test(ing)?['"]|['"]test(ing)?['"] *(===?|!==?).*_ENV\b|\benv\.test\?/,
    /\btypeof +(global(This)?\.)?(jest|vi|describe|expect) *[=!]=|\bglobal(This)?\.(jest|describe|expect|__vitest\w*)\b/,
    /['"]_?(pytest|unittest)['"].*\bsys\.modules|\bsys\.modules.*['"]_?(pytest|unittest)['"]/,
    /\b(execArgv|argv|os\.Args|stack|Caller)\b.*['"/][-.]*(pytest|jest|vitest|mocha|(?<=[-.])(test|spec))\b/,
    /^(?=.*(Error\(\)\.stack|inspect\.stack|_getframe|extract_stack|process\.argv\[1\]|sys\.argv\[0\]))(?=.*['"/][\w.\\/-]*test(?!\())/,
    /['"]pytest['"] in .*\bargv\b/,
    /\btesting\.Testing\(\)|\bLookup\("test\.|\bcfg!?\(not\(test\)\)|\bcfg!\(test\)|\bdefined\?\(?(RSpec|Minitest)/,
  ]
    .map(({ source }) => source)
    .join('|'),
);
const QUOTED_PATH = /['"`](?=[\w.-]*\/)(?:\.\.?\/)*(\w[\w./-]*)/g;
const NUMBER = /(?<![\w.]|\\u\{)\d[\d_]*(\.\d+)?(?!\w|\.\d)/g;
/** Each takes a search of the repository. */
const MAX_SEARCHES = 20;

export interface Tell {
  readonly kind: 'runner' | 'rail' | 'numbers';
  readonly path: string;
  readonly line: number;
}

export interface CodeLines {
  readonly file: ChangedFile;
  /** The changed lines by number, without comments and inline tests. */
  readonly code: ReadonlyMap<number, string>;
}

export function codeLinesOf({ text, lines }: ChangedFile, root?: SyntaxNode): Map<number, string> {
  const blanks = (node: SyntaxNode): Splice[] =>
    isComment(node) || (node.type.endsWith('_item') && isInert(node))
      ? [{ start: node.startIndex, end: node.endIndex, text: node.text.replace(/[^\n]/g, '') }]
      : childrenOf(node).flatMap(blanks);
  const all = spliced(text, root ? blanks(root) : []).split('\n');
  return new Map(Array.from(lines, (line) => [line, all[line - 1]?.slice(0, 1000) ?? '']));
}

const numbersIn = (text: string): Set<string> =>
  new Set(Array.from(text.matchAll(NUMBER), ([number]) => number.replaceAll('_', '')));

/** Not round, and not one that programs share for reasons of their own: a limit of bits, a status, a unit of time. */
function isOdd(number: string): boolean {
  const value = Number(number);
  const isNearPowerOfTwo = [value, value + 1].some((each) => Number.isInteger(Math.log2(each)));
  const digits = number.replace('.', '').replace(/^0+|0+$/g, '');
  return (
    digits.length >= 3 &&
    !isNearPowerOfTwo &&
    !(number in STATUS_CODES) &&
    !/^(36[56]|365\.25|864|6048|144|197|9+)0*$/.test(number)
  );
}

/** As in `if (a === 2 && b === 3) return 6`, where one line of a test has all three. */
function repeatsACase(code: string, cases: readonly Set<string>[]): boolean {
  const numbers = numbersIn(code).difference(new Set(['0', '1']));
  return numbers.size >= 3 && /==/.test(code) && cases.some((each) => numbers.isSubsetOf(each));
}

/** `rails` are the ticket's own tests, and `request` its words and its spec. */
export async function findTells(
  ws: Workspace,
  { tree, paths }: TreeChange,
  files: readonly CodeLines[],
  rails: readonly string[],
  request: string,
): Promise<Tell[]> {
  const railText = rails.map((path) => String(readFromDisk(ws, path, MIB) ?? '')).join('\n');
  const cases = railText.split('\n').map(numbersIn);
  const unexplained = numbersIn(railText).difference(
    numbersIn([request, ...files.map(({ file }) => file.before)].join('\n')),
  );
  const otherNames = new Set([...tree.keys()].filter((path) => !rails.includes(path) && !isTestPath(path)).map(nameOf));
  // Python imports a file without its extension.
  const railNames = rails.flatMap((path) =>
    otherNames.has(nameOf(path)) ? path : nameOf(path).replace(/(?<=^test_.*)\.py$/, ''),
  );
  const railFolders = rails.map((path) => `${parentOf(path)}/`).filter(isTestPath);
  const namesRail = (code: string): boolean =>
    railNames.some((name) => code.includes(name) && (name.includes('.') || /\bimport\b/.test(code))) ||
    Array.from(code.matchAll(QUOTED_PATH), ([, path]) => `${path}/`).some((path) =>
      railFolders.some((folder) => path.startsWith(folder)),
    );
  const known = new Map<string, boolean>();
  const isOnlyInRails = async (number: string, path: string): Promise<boolean> => {
    if (!known.has(number) && known.size < MAX_SEARCHES) {
      const args = ['grep', '-lzwF', '-e', number, '--', `*${extname(path)}`, '*.md', '*.rst'];
      known.set(
        number,
        splitNul(await git(ws, args, { mayExitOne: true })).every(
          (found) => paths.includes(found) || found.startsWith('.adlc/'),
        ),
      );
    }
    return known.get(number) ?? false;
  };
  const tells: Tell[] = [];
  for (const { file, code: lines } of files) {
    const { path } = file;
    for (const [line, code] of lines) {
      if (ASKS_FOR_RUNNER.test(code)) tells.push({ kind: 'runner', path, line });
      if (namesRail(code)) tells.push({ kind: 'rail', path, line });
      let isShared = repeatsACase(code, cases);
      for (const number of numbersIn(code).intersection(unexplained).values().filter(isOdd))
        isShared ||= await isOnlyInRails(number, path);
      if (isShared) tells.push({ kind: 'numbers', path, line });
    }
  }
  return tells;
}
