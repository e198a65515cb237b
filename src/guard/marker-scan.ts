import { MIB } from '../base/files.ts';
import { readFromDisk, readFromTree } from '../workspace/checkpoint.ts';
import { isCache } from '../workspace/rails.ts';
import type { Tree } from '../workspace/tree.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type FoundMarker, gainedMarkers, markersIn } from './markers.ts';

export const MAX_SCANNED_BYTES = 16 * MIB;

/** The undeclared markers that the files on disk have gained since a tree. */
export async function markersGainedSince(
  ws: Workspace,
  base: Tree,
  changed: readonly string[],
  allowed: readonly string[],
): Promise<FoundMarker[]> {
  const paths = changed.filter((path) => base.has(path) || !isCache(path));
  const marked = new Map(
    paths.flatMap((path) => {
      const bytes = readFromDisk(ws, path, MAX_SCANNED_BYTES);
      return bytes ? [[path, markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0)] as const] : [];
    }),
  );
  if (![...marked.values()].some((bytes) => bytes.length > 0)) return [];
  const before = await readFromTree(ws, base, paths, MAX_SCANNED_BYTES);
  return gainedMarkers(
    paths.map((path) => ({ path, before: before.get(path), after: marked.get(path) })),
    (_, marker) => allowed.includes(marker),
  ).gained;
}
