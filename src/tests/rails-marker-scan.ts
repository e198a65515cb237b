import type { RailMarker } from '../../machines/vocabulary.ts';
import { readFromDisk, readFromTree } from '../repo/checkpoint.ts';
import { MIB } from '../repo/files.ts';
import type { Tree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache } from '../repo/workspace-path-kinds.ts';
import { type Edit, type FoundMarker, gainedMarkers, markersIn } from './markers.ts';

export const MAX_SCANNED_BYTES = 16 * MIB;

async function editsSince(ws: Workspace, base: Tree, changed: readonly string[]): Promise<Edit[]> {
  const paths = changed.filter((path) => base.has(path) || !isCache(path));
  const marked = new Map(
    paths.flatMap((path) => {
      const bytes = readFromDisk(ws, path, MAX_SCANNED_BYTES);
      return bytes ? [[path, markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0)] as const] : [];
    }),
  );
  if (![...marked.values()].some((bytes) => bytes.length > 0)) return [];
  const before = await readFromTree(ws, base, paths, MAX_SCANNED_BYTES);
  return paths.map((path) => ({ path, before: before.get(path), after: marked.get(path) }));
}

export const markersAddedSince = async (
  ws: Workspace,
  base: Tree,
  changed: readonly string[],
): Promise<FoundMarker[]> => gainedMarkers(await editsSince(ws, base, changed), () => true).added;

/** The markers that the files on disk have gained since a tree, and that neither the ticket nor its freeze allows. */
export async function markersGainedSince(
  ws: Workspace,
  base: Tree,
  changed: readonly string[],
  allowed: readonly string[],
  frozen?: readonly RailMarker[],
): Promise<FoundMarker[]> {
  return gainedMarkers(await editsSince(ws, base, changed), (_, marker) => allowed.includes(marker), frozen).gained;
}
