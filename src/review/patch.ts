import { structuredPatch } from 'diff';
import { AdlcError } from '../base/errors.ts';
import { isBinary, lstat, MIB, readRange } from '../base/files.ts';
import { at } from '../git/repo.ts';
import { blobOf, modeOf, SUBMODULE, type Tree } from '../git/tree.ts';
import { readFromDisk, readFromTree } from '../workspace/checkpoint.ts';
import type { Workspace } from '../workspace/workspace.ts';

export const MAX_PATCH_BYTES = 16 * MIB;
/** Past this many edits a file is shown as replaced whole, which is quick to make and hides nothing. */
const MAX_EDITS = 2000;

interface Hunk {
  readonly header: string;
  readonly newStart: number;
  readonly lines: readonly string[];
}

function hunks(before: string, after: string): Hunk[] {
  const patch = structuredPatch('', '', before, after, '', '', { maxEditLength: MAX_EDITS, stripTrailingCr: true });
  if (patch)
    return patch.hunks.map(({ oldStart, oldLines, newStart, newLines, lines }) => ({
      header: `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
      newStart,
      lines,
    }));
  const marked = (text: string, sign: string): string[] =>
    text === ''
      ? []
      : text
          .replace(/\r?\n$/, '')
          .split(/\r?\n/)
          .map((line) => sign + line);
  return [{ header: '@@ whole file @@', newStart: 1, lines: [...marked(before, '-'), ...marked(after, '+')] }];
}

/** Each line that is in the file now gets its number there. */
function numbered({ newStart, lines }: Hunk): string[] {
  const width = String(newStart + lines.length).length;
  let next = newStart;
  return lines.map((line) => `${String(/^[ +]/.test(line) ? next++ : '').padStart(width)} ${line}`);
}

/** One changed file. */
export interface FileChange {
  readonly path: string;
  /** Where it was before: its own path, unless it was renamed. */
  readonly oldPath: string;
  /** Its entries in the two trees. */
  readonly from: string | undefined;
  readonly to: string | undefined;
  /** Undefined where the earlier content is too large, or was not kept. */
  readonly earlier: Buffer | undefined;
  /** Its size now, and its bytes: only the first of them, for a very large file. */
  readonly size: number;
  read(): Buffer;
}

export async function fileChanges(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<FileChange[]> {
  const old = await readFromTree(ws, before, paths, MAX_PATCH_BYTES);
  return paths.map((path) => {
    const [from, to] = [before.get(path), after.get(path)];
    const isFile = to !== undefined && !to.startsWith(SUBMODULE);
    return {
      path,
      oldPath: path,
      from,
      to,
      earlier: from ? old.get(path) : Buffer.alloc(0),
      size: isFile ? (lstat(at(ws, path))?.size ?? 0) : 0,
      read: () =>
        isFile ? (readFromDisk(ws, path, MAX_PATCH_BYTES) ?? readRange(at(ws, path), 0, 8000)) : Buffer.alloc(0),
    };
  });
}

interface PatchStyle {
  readonly lineNumbers?: boolean;
  /** What to call a file that is named and not shown. */
  readonly kindOf?: (file: FileChange, bytes: Buffer) => 'lock' | 'generated' | undefined;
}

export function renderChanges(files: readonly FileChange[], { lineNumbers, kindOf }: PatchStyle = {}): string[] {
  let total = 0;
  return files.map((file) => {
    const { path, oldPath, from, to, size, earlier = Buffer.alloc(0) } = file;
    const header = [`--- ${from ? `a/${oldPath}` : '/dev/null'}`, `+++ ${to ? `b/${path}` : '/dev/null'}`];
    if (from && to && modeOf(from) !== modeOf(to)) header.push(`mode ${modeOf(from)} became ${modeOf(to)}`);
    if (oldPath !== path) header.push(`renamed from ${oldPath}`);
    if (oldPath !== path && blobOf(from ?? '') === blobOf(to ?? ''))
      return [...header, 'content unchanged', ''].join('\n');
    if ([from, to].some((entry) => entry?.startsWith(SUBMODULE)))
      return [...header, `submodule ${from} became ${to}`, ''].join('\n');
    const bytes = file.read();
    const kind = isBinary(to ? bytes : earlier) ? 'binary' : kindOf?.(file, bytes);
    if (kind) return [...header, `${kind} file, ${size} bytes`, ''].join('\n');
    if (!file.earlier) header.push('its earlier content is not available');
    const body = hunks(isBinary(earlier) ? '' : earlier.toString(), bytes.toString()).flatMap((hunk) => [
      hunk.header,
      ...(lineNumbers ? numbered(hunk) : hunk.lines),
    ]);
    const patch = [...header, ...body, ''].join('\n');
    total += size > MAX_PATCH_BYTES ? size : patch.length;
    if (total > MAX_PATCH_BYTES) {
      throw new AdlcError(
        `The change is over ${MAX_PATCH_BYTES / MIB} MiB of text (at ${path}). Have git ignore generated files, or slice the ticket.`,
      );
    }
    return patch;
  });
}

/** A unified diff between two texts. Undefined stands for a file that does not exist. */
export function plainDiff(path: string, before: string | undefined, after: string | undefined): string {
  const header = [
    `--- ${before === undefined ? '/dev/null' : `a/${path}`}`,
    `+++ ${after === undefined ? '/dev/null' : `b/${path}`}`,
  ];
  return [...header, ...hunks(before ?? '', after ?? '').flatMap((hunk) => [hunk.header, ...hunk.lines]), ''].join(
    '\n',
  );
}

/** One plain unified diff for each path, from a tree to the files on disk. */
export const renderPatches = async (
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<string[]> => renderChanges(await fileChanges(ws, before, after, paths));

/** Packs patches into parts of at most `limit` characters. A patch that is too long continues in the next part. */
export function splitPatches(patches: readonly string[], limit: number): string[] {
  const parts = [''];
  const add = (piece: string): void => {
    const last = parts.length - 1;
    if (parts[last] === '' || (parts[last]?.length ?? 0) + piece.length <= limit) parts[last] += piece;
    else parts.push(piece);
  };
  for (const patch of patches) {
    const continued = `${patch
      .split('\n', 2)
      .join('\n')
      .slice(0, limit / 4)}\n(continued)\n`;
    for (let start = 0, heading = ''; start < patch.length; heading = continued) {
      const most = start + limit - heading.length;
      const lineEnd = patch.lastIndexOf('\n', most - 1) + 1;
      const end = most >= patch.length ? patch.length : lineEnd > start ? lineEnd : most;
      add(heading + patch.slice(start, end));
      start = end;
    }
  }
  return parts;
}

/** The file is named with its size, and its content is not shown. */
export const isBinaryPatch = (patch: string): boolean => /\n(binary|lock|generated) file, \d+ bytes\n$/.test(patch);
