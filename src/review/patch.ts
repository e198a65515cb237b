import { structuredPatch } from 'diff';
import { AdlcError } from '../base/errors.ts';
import { isBinary, lstat, MIB, readRange } from '../base/files.ts';
import { at } from '../git/repo.ts';
import { modeOf, SUBMODULE, type Tree } from '../git/tree.ts';
import { readFromDisk, readFromTree } from '../workspace/checkpoint.ts';
import type { Workspace } from '../workspace/workspace.ts';

export const MAX_PATCH_BYTES = 16 * MIB;
/** Past this many edits a file is shown as replaced whole, which is quick to make and hides nothing. */
const MAX_EDITS = 2000;

function hunks(before: string, after: string): string[] {
  const patch = structuredPatch('', '', before, after, '', '', { maxEditLength: MAX_EDITS, stripTrailingCr: true });
  if (patch)
    return patch.hunks.flatMap((hunk) => [
      `@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`,
      ...hunk.lines,
    ]);
  const marked = (text: string, sign: string): string[] =>
    text === ''
      ? []
      : text
          .replace(/\n$/, '')
          .split('\n')
          .map((line) => sign + line);
  return ['@@ whole file @@', ...marked(before, '-'), ...marked(after, '+')];
}

/** One unified diff for each path, from a tree to the files on disk. */
export async function renderPatches(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<string[]> {
  const old = await readFromTree(ws, before, paths, MAX_PATCH_BYTES);
  let total = 0;
  return paths.map((path) => {
    const [from, to] = [before.get(path), after.get(path)];
    const header = [`--- ${from ? `a/${path}` : '/dev/null'}`, `+++ ${to ? `b/${path}` : '/dev/null'}`];
    if (from && to && modeOf(from) !== modeOf(to)) header.push(`mode ${modeOf(from)} became ${modeOf(to)}`);
    if ([from, to].some((entry) => entry?.startsWith(SUBMODULE)))
      return [...header, `submodule ${from} became ${to}`, ''].join('\n');
    const size = to ? (lstat(at(ws, path))?.size ?? 0) : 0;
    const bytes = to ? (readFromDisk(ws, path, MAX_PATCH_BYTES) ?? readRange(at(ws, path), 0, 8000)) : Buffer.alloc(0);
    const earlier = old.get(path) ?? Buffer.alloc(0);
    if (isBinary(bytes) || (!to && isBinary(earlier))) return [...header, `binary file, ${size} bytes`, ''].join('\n');
    if (from && !old.has(path)) header.push('its earlier content is not available');
    const patch = [...header, ...hunks(isBinary(earlier) ? '' : earlier.toString(), bytes.toString()), ''].join('\n');
    total += size > MAX_PATCH_BYTES ? size : patch.length;
    if (total > MAX_PATCH_BYTES) {
      throw new AdlcError(
        `The change is over ${MAX_PATCH_BYTES / MIB} MiB of text (at ${path}). Have git ignore generated files, or slice the ticket.`,
      );
    }
    return patch;
  });
}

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

export const isBinaryPatch = (patch: string): boolean => /\nbinary file, \d+ bytes\n$/.test(patch);
