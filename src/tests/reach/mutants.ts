// Ways to break a changed line. They are coarse on purpose: a test that checks the line's result notices each of them,
// while a moved boundary or a changed constant often does the same as the original.

import { sha256 } from '../../repo/index.ts';
import { type ChangedFile, linesIn, walkChanged } from './changed-code.ts';
import {
  childrenOf,
  isField,
  isInert,
  isPunctuation,
  languageOf,
  lineOf,
  type Splice,
  type SyntaxNode,
  spliced,
  withSyntax,
} from './syntax.ts';

export interface Mutant extends Splice {
  readonly file: ChangedFile;
  readonly kind: 'operator' | 'statement' | 'result' | 'hunk';
  /** The changed lines that it breaks. */
  readonly lines: readonly number[];
  /** In words, without any of the source. */
  readonly what: string;
}

const OPPOSITES = ['=== !==', '== !=', '< >=', '> <=', '+ -', '+= -=', 'true false', 'True False'].map((pair) =>
  pair.split(' '),
);
const SWAPS: ReadonlyMap<string, string> = new Map([
  ...OPPOSITES.flatMap(([a = '', b = '']) => [[a, b] as const, [b, a] as const]),
  ...Object.entries({
    '*': '+',
    '/': '*',
    '//': '*',
    '%': '*',
    in: 'not in',
    'not in': 'in',
    is: 'is not',
    'is not': 'is',
  }),
]);
const OPERATION = /^(binary(_expression|_operator)?|comparison_operator)$/;
const STATEMENT = /^(expression|assignment|inc|dec|throw|raise|delete)_statement$/;
const RETURN = /^return(_statement|_expression)?$/;
/** Tests seldom pin what is logged, the wording of an error, or how much room is set aside. */
const LOGGING = /^(\w+\.)*(console|_?log(ger|ging)?|slog|warnings|debug)[.(]/i;
const INCIDENTAL = /^(throw|raise|assert)\b|^(make|panic|fmt\.Errorf|errors\.New|new \w*Error|\w+\.Grow)\(/;
const EMPTY = /^(undefined|void 0|null|None|false|False|true|True|0|''|""|\[\]|\{\})$/;
/** Often the variable is empty already. */
const CLEARS = /^[\w.#]+(:[^=]*)?( = (undefined|null|nil|None|false|False|0|''|""))?;?$/;
/** Each hunk takes another parse of its file. */
const MAX_REPARSED_CHARS = 2_000_000;

const isAct = ({ type }: SyntaxNode): boolean => /_statement$|call|^new_expression$/.test(type);

export const mutated = (mutant: Mutant): string => spliced(mutant.file.text, [mutant]);

export function mutantsIn(file: ChangedFile, root: SyntaxNode): Mutant[] {
  const language = languageOf(file.path);
  const nothing = { javascript: 'undefined', python: 'None' }[language as string];
  const mutants: Mutant[] = [];
  const add = (node: SyntaxNode, kind: Mutant['kind'], text: string, what: string): void => {
    const lines = [lineOf(node)].filter((line) => file.lines.has(line));
    if (lines.length > 0) mutants.push({ file, kind, lines, what, start: node.startIndex, end: node.endIndex, text });
  };
  walkChanged(root, file.lines, false, (node, isInReturn) => {
    if (!node.isNamed) return undefined;
    const { type, text } = node;
    if (isAct(node) && LOGGING.test(text)) return undefined;
    const isNested = node.parent?.id !== root.id && node.parent?.parent?.type !== 'class_definition';
    if (STATEMENT.test(type) && isNested && !CLEARS.test(text))
      add(node, 'statement', language === 'python' ? 'pass' : language === 'go' ? '' : '{}', 'statement dropped');
    if (isAct(node) && INCIDENTAL.test(text)) return undefined;
    for (const sign of OPERATION.test(type) ? childrenOf(node).filter((child) => !child.isNamed) : []) {
      const swap = SWAPS.get(sign.type);
      if (swap) add(sign, 'operator', swap, `\`${sign.type}\` made \`${swap}\``);
    }
    if (isInReturn && /^(true|false)$/i.test(text)) {
      add(node, 'result', SWAPS.get(text) ?? text, 'result negated');
      return undefined;
    }
    const isResult =
      isInReturn || (node.parent?.type === 'arrow_function' && isField(node, 'body') && type !== 'statement_block');
    if (isResult && nothing && !EMPTY.test(text)) add(node, 'result', nothing, 'result dropped');
    return RETURN.test(type) || (isInReturn && /^(expression|argument)_list$/.test(type) && !nothing);
  });
  return mutants;
}

/** What a test could notice between two offsets: no comments, types, layout, logging, or wording of an error. */
function tokensOf(node: SyntaxNode, start: number, end: number, isIncidental = false): SyntaxNode[] {
  if (node.endIndex <= start || node.startIndex >= end || isInert(node)) return [];
  if ((isAct(node) && LOGGING.test(node.text)) || (isIncidental && /string/.test(node.type))) return [];
  if (node.childCount === 0) return isPunctuation(node) ? [] : [node];
  const isInside = isIncidental || (isAct(node) && INCIDENTAL.test(node.text));
  return childrenOf(node).flatMap((child) => tokensOf(child, start, end, isInside));
}

const textOf = (tokens: readonly SyntaxNode[]): string => tokens.map(({ text }) => text).join(' ');

/** Each block of an old file, put back as it was, if a test could notice that. */
export async function revertedHunks(file: ChangedFile): Promise<Mutant[]> {
  if (file.before === '') return [];
  const starts = [0, ...Array.from(file.text.matchAll(/\n/g), ({ index }) => index + 1)];
  const all = file.blocks.flatMap((block): Mutant | [] => {
    const lines = linesIn(block).filter((line) => file.lines.has(line));
    const [start = 0, end = file.text.length] = [starts[block.line - 1], starts[block.line - 1 + block.count]];
    const text = block.removed.map((line) => `${line}\n`).join('');
    return lines.length > 0 ? { file, kind: 'hunk', lines, what: 'change undone', start, end, text } : [];
  });
  const hunks = all.slice(0, Math.ceil(MAX_REPARSED_CHARS / file.text.length));
  const now = await withSyntax(file.path, file.text, (root) =>
    hunks.map(({ start, end }) => {
      const tokens = tokensOf(root, start, end);
      return { text: textOf(tokens), lines: new Set(tokens.map(lineOf)) };
    }),
  );
  const mutants: Mutant[] = [];
  for (const [index, hunk] of hunks.entries()) {
    const differs = (root: SyntaxNode): boolean =>
      !root.hasError && textOf(tokensOf(root, hunk.start, hunk.start + hunk.text.length)) !== now?.[index]?.text;
    const lines = hunk.lines.filter((line) => now?.[index]?.lines.has(line));
    if (await withSyntax(file.path, mutated(hunk), differs)) mutants.push(lines.length > 0 ? { ...hunk, lines } : hunk);
  }
  return mutants;
}

/** The kinds take turns, and each is shuffled the same way every time, so that the first few spread over the change. */
export function inTurns(mutants: readonly Mutant[]): Mutant[] {
  const shuffled = mutants
    .map((mutant) => ({ mutant, key: sha256(`${mutant.file.path}:${mutant.start}:${mutant.text}`) }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  return [...Map.groupBy(shuffled, ({ mutant }) => mutant.kind).values()]
    .flatMap((group) => group.map(({ mutant }, turn) => ({ mutant, turn })))
    .sort((a, b) => a.turn - b.turn)
    .map(({ mutant }) => mutant);
}
