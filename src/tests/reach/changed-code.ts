// The lines of source code that a change wrote.

import {
  diffTexts,
  type Hunk,
  isTestPath,
  MIB,
  markedGenerated,
  readFromDisk,
  readFromTree,
  SYMLINK,
  type Workspace,
} from '../../repo/index.ts';
import { isSourceCode, type TreeChange } from '../../ticket/index.ts';
import { childrenOf, isInert, lineOf, type SyntaxNode } from './syntax.ts';

/** Code that no test is expected to run: examples, tools' settings, and what was built or copied in. */
const NOT_THE_PRODUCT =
  /(^|\/)(\.[^/]+|docs?|examples?|_examples|demos?|bench(marks?)?|dist|vendor|node_modules)\/|(^|\/)(\.[^/]+|(setup|noxfile)\.py|build\.rs|tests?\.[cm]?[jt]s|tests\.py)$|\.(config|conf|d|min|bench|stories)\.[cm]?[jt]sx?$/;
const GENERATED = /@generated|generated\b.*\bdo not edit/i;

/** Neighbouring lines that took the place of `removed`. */
export interface ChangedBlock {
  readonly line: number;
  readonly count: number;
  readonly removed: readonly string[];
}

export interface ChangedFile {
  readonly path: string;
  /** With LF line ends, and no byte order mark. */
  readonly text: string;
  /** Empty for a new file. */
  readonly before: string;
  readonly blocks: readonly ChangedBlock[];
  /** The lines of the blocks, less those that were only moved or indented. */
  readonly lines: ReadonlySet<number>;
}

const textOf = (bytes: Buffer | undefined): string | undefined =>
  bytes && new TextDecoder().decode(bytes).replaceAll('\r\n', '\n');

function blocksOf({ newStart, lines }: Hunk): ChangedBlock[] {
  const blocks: { line: number; count: number; removed: string[] }[] = [];
  let [line, isOpen] = [newStart, false];
  for (const text of lines.filter((each) => !each.startsWith('\\'))) {
    const wasOpen = isOpen;
    isOpen = /^[+-]/.test(text);
    if (isOpen && !wasOpen) blocks.push({ line, count: 0, removed: [] });
    const block = blocks.at(-1);
    if (text.startsWith('-')) block?.removed.push(text.slice(1));
    else line++;
    if (block && text.startsWith('+')) block.count++;
  }
  return blocks;
}

export const linesIn = ({ line, count }: ChangedBlock): number[] => Array.from({ length: count }, (_, n) => line + n);

export function changedFile(path: string, before: string, text: string, hunks: readonly Hunk[]): ChangedFile {
  const blocks = hunks.flatMap(blocksOf);
  const removed = Map.groupBy(
    blocks.flatMap((block) => block.removed),
    (line) => line.trim(),
  );
  const all = text.split('\n');
  const lines = blocks.flatMap(linesIn).filter((line) => removed.get(all[line - 1]?.trim() ?? '')?.pop() === undefined);
  return { path, text, before, blocks, lines: new Set(lines) };
}

/** `tooLarge` are those that were not read. */
export async function changedCode(
  ws: Workspace,
  { baseline, tree, paths }: TreeChange,
  isRail: (path: string) => boolean,
): Promise<{ files: ChangedFile[]; tooLarge: string[] }> {
  const named = paths.filter(
    (path) =>
      isSourceCode(path) &&
      !(isTestPath(path) || isRail(path) || NOT_THE_PRODUCT.test(path) || tree.get(path)?.startsWith(SYMLINK)),
  );
  if (named.length === 0) return { files: [], tooLarge: [] };
  const generated = await markedGenerated(ws, named);
  const own = named.filter((path) => !generated.has(path));
  const old = await readFromTree(ws, baseline.tree, own, MIB);
  const texts = new Map(own.map((path) => [path, tree.has(path) ? textOf(readFromDisk(ws, path, MIB)) : undefined]));
  const diffs = await diffTexts(
    own.map((path) => [path, textOf(old.get(path)), texts.get(path)]),
    { findsRenames: true },
  );
  const files = [...diffs].flatMap(([path, { oldPath, hunks }]) => {
    const text = texts.get(path);
    if (text === undefined || GENERATED.test(text.slice(0, 1000))) return [];
    return changedFile(path, textOf(old.get(oldPath)) ?? '', text, hunks);
  });
  return {
    files: files.filter(({ lines }) => lines.size > 0).sort((a, b) => (a.path < b.path ? -1 : 1)),
    tooLarge: own.filter((path) => tree.has(path) && texts.get(path) === undefined),
  };
}

/** Visits the code that touches a changed line. What `visit` returns goes to the node's children; undefined skips them. */
export function walkChanged<T>(
  node: SyntaxNode,
  lines: ReadonlySet<number>,
  outer: T,
  visit: (node: SyntaxNode, outer: T) => T | undefined,
): void {
  const last = node.endPosition.row + 1;
  let line = lineOf(node);
  while (line <= last && !lines.has(line)) line++;
  const inner = line > last || isInert(node) ? undefined : visit(node, outer);
  if (inner !== undefined) for (const child of childrenOf(node)) walkChanged(child, lines, inner, visit);
}
