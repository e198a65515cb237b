// Putting files back as a checkpoint has them. What they hold now is kept for `recover`.

import { hasLocalCopy, readFromTree, sameOnDisk } from './checkpoint.ts';
import { keepDisplaced } from './displaced.ts';
import { lstat, MIB, remove, writeEntry } from './files.ts';
import { asCheckedOut } from './git.ts';
import { at } from './git-repo.ts';
import { blobOf, modeOf, SYMLINK, type Tree } from './tree.ts';
import type { Workspace } from './workspace.ts';

export const MAX_RESTORED_BYTES = 256 * MIB;

/** Returns the paths that could not be brought back, which are left as they are. */
export async function restoreFromTree(ws: Workspace, tree: Tree, paths: readonly string[]): Promise<string[]> {
  const contents = await readFromTree(ws, tree, paths, MAX_RESTORED_BYTES);
  const isSubmodule = (path: string): boolean => lstat(at(ws, `${path}/.git`)) !== undefined;
  const restorable = new Set(paths.filter((path) => (!tree.has(path) || contents.has(path)) && !isSubmodule(path)));
  const unchanged = await sameOnDisk(ws, tree, [...contents.keys()]);
  keepDisplaced(ws, [...restorable]);
  for (const path of restorable) if (!tree.has(path) || lstat(at(ws, path))?.isDirectory()) remove(at(ws, path));
  for (const [path, stored] of contents) {
    const entry = tree.get(path) ?? '';
    if (!restorable.has(path)) continue;
    const isAsOnDisk = modeOf(entry) === SYMLINK || hasLocalCopy(ws, entry) || unchanged.has(path);
    const bytes = isAsOnDisk ? stored : await asCheckedOut(ws, path, blobOf(entry));
    writeEntry(at(ws, path), bytes, Number.parseInt(modeOf(entry), 8));
  }
  return paths.filter((path) => !restorable.has(path));
}
