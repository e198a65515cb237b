// The change as reviewers read it: numbered lines, renames as renames, and no files that a program wrote.
import { isBinary, MIB } from '../base/files.ts';
import { nameOf } from '../base/paths.ts';
import { markedGenerated } from '../git/search.ts';
import { blobOf, type Tree } from '../git/tree.ts';
import { isLockFile } from '../state/companions.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type FileChange, fileChanges, renderChanges } from './patch.ts';

/** Past this many pairs of a removed and an added file, only a file that moved unchanged counts as renamed. */
const MAX_COMPARED_PAIRS = 10_000;
const GENERATED_NAME = /\.min\.(js|css)$|\.[cm]?(js|css)\.map$/;
const GENERATED_HEADER = /^\W*(@generated\b|.*\bgenerated\b.*\bdo not edit\b)/im;
/** A new file is shown up to this size whatever it says of itself, or one comment would hide code from the review. */
const MAX_SHOWN_GENERATED_BYTES = 16 * 1024;

const linesOf = (bytes: Buffer | undefined): Set<string> =>
  new Set(!bytes || bytes.length > MIB || isBinary(bytes) ? [] : bytes.toString().match(/\S.*/g));

/** The share of the longer file's distinct lines that both have. */
function similarity(a: ReadonlySet<string>, b: ReadonlySet<string>): number {
  let common = 0;
  for (const line of a) if (b.has(line)) common++;
  return common / Math.max(a.size, b.size, 1);
}

/** Joins each added file with a removed one that has the same content, or else at least half of the same lines. */
function withRenames(files: readonly FileChange[]): FileChange[] {
  const removed = new Set(files.filter(({ to }) => !to));
  const sources = new Map<FileChange, FileChange>();
  const added = (): FileChange[] => files.filter((file) => !file.from && file.size > 0 && !sources.has(file));
  const join = (file: FileChange, source: FileChange | undefined): void => {
    if (source && !sources.has(file) && removed.delete(source)) sources.set(file, source);
  };
  const byContent = Map.groupBy(removed, ({ from = '' }) => blobOf(from));
  for (const file of added()) join(file, byContent.get(blobOf(file.to ?? ''))?.shift());
  if (removed.size > 0 && removed.size * added().length <= MAX_COMPARED_PAIRS) {
    const old = [...removed].map((source) => ({ source, lines: linesOf(source.earlier) }));
    const pairs = added().flatMap((file) => {
      const now = linesOf(file.read());
      return old.map(({ source, lines }) => ({ file, source, score: similarity(now, lines) }));
    });
    for (const { file, source, score } of pairs.sort((a, b) => b.score - a.score)) if (score >= 0.5) join(file, source);
  }
  return files
    .filter((file) => file.to || removed.has(file))
    .map((file) => {
      const source = sources.get(file);
      return source ? { ...file, oldPath: source.path, from: source.from, earlier: source.earlier } : file;
    });
}

export async function reviewPatches(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<{ paths: string[]; patches: string[] }> {
  const [changes, marked] = await Promise.all([fileChanges(ws, before, after, paths), markedGenerated(ws, paths)]);
  const files = withRenames(changes);
  const attributesChanged = paths.some((path) => nameOf(path) === '.gitattributes');
  const saysGenerated = (path: string, bytes: Buffer | undefined): boolean =>
    GENERATED_NAME.test(path) || GENERATED_HEADER.test(bytes?.toString('utf8', 0, 500) ?? '');
  const kindOf = (file: FileChange, bytes: Buffer): 'lock' | 'generated' | undefined => {
    const { path, oldPath, from, to, size, earlier } = file;
    if (isLockFile(path)) return 'lock';
    const isGenerated =
      (marked.has(path) && !attributesChanged) ||
      (from
        ? saysGenerated(oldPath, earlier) && (!to || saysGenerated(path, bytes))
        : size > MAX_SHOWN_GENERATED_BYTES && (marked.has(path) || saysGenerated(path, bytes)));
    return isGenerated ? 'generated' : undefined;
  };
  return { paths: files.map(({ path }) => path), patches: renderChanges(files, { lineNumbers: true, kindOf }) };
}
