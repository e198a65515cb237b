// The files as they were when a phase began, uncommitted ones included, and what has changed since.

import { readlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Checkpoint } from '../../machines/vocabulary.ts';
import { NO_UPSTREAM, type TicketWork, upstreamSince } from './attribution.ts';
import type { FileChange } from './commits.ts';
import { keepDisplaced } from './displaced.ts';
import { lstat, MIB, readBytes, remove, writeAtomic, writeEntry } from './files.ts';
import { asCheckedOut, askGit, at, checkoutAt, commitOf, git, objectSizes, readObjects } from './git.ts';
import { isOurs } from './layout.ts';
import { withTempFolder } from './processes.ts';
import { isCodeIn } from './revision.ts';
import {
  blobOf,
  changedPaths,
  commitTree,
  entriesOnDisk,
  modeOf,
  type Overlay,
  overlaid,
  SUBMODULE,
  SYMLINK,
  submoduleParts,
  type Tree,
  uncommitted,
  workTree,
} from './tree.ts';
import { forkPoint } from './trunk.ts';
import { keepByDigest, localPath, readByDigest, type Workspace } from './workspace.ts';

/** What one checkpoint copies of the uncommitted files. The rest are known by hash alone. */
const CHECKPOINT_LIMITS = { fileBytes: 8 * MIB, totalBytes: 64 * MIB, files: 2000 } as const;

/** A submodule whose commit moves by more files than this is shown as its two commits, with its uncommitted files. */
const MAX_SUBMODULE_FILES = 500;

const copyPath = (ws: Workspace, entry: string): string => localPath(ws, 'blobs', blobOf(entry));

/** A file's bytes, or a symlink's target; undefined for anything else, and past `maxBytes`. */
export function readFromDisk(ws: Workspace, path: string, maxBytes: number): Buffer | undefined {
  const stats = lstat(at(ws, path));
  if (stats?.isSymbolicLink()) return readlinkSync(at(ws, path), 'buffer');
  return stats?.isFile() && stats.size <= maxBytes ? readBytes(at(ws, path)) : undefined;
}

/** The checkout in a folder, as a workspace that keeps its records with ours. */
const nestedIn = (ws: Workspace, folder: string): Workspace | undefined => {
  const nested = checkoutAt(ws, folder);
  return nested && { ...ws, ...nested };
};

async function copyUncommitted(ws: Workspace, overlay: Overlay): Promise<void> {
  let { totalBytes, files }: { totalBytes: number; files: number } = CHECKPOINT_LIMITS;
  for (const [path, entry] of overlay) {
    if (files-- <= 0) return;
    if (entry === null || lstat(copyPath(ws, entry))) continue;
    const nested = modeOf(entry) === SUBMODULE && nestedIn(ws, path);
    if (nested) {
      const inside = await uncommitted(nested, commitOf(nested, 'HEAD'));
      keepByDigest(ws, inside);
      await copyUncommitted(nested, inside);
    }
    const bytes = readFromDisk(ws, path, Math.min(totalBytes, CHECKPOINT_LIMITS.fileBytes));
    if (bytes) writeAtomic(copyPath(ws, entry), bytes, { durable: false });
    totalBytes -= bytes?.length ?? 0;
  }
}

/** Uncommitted paths for which `asCommitted` holds are recorded as HEAD has them. */
export async function takeCheckpoint(ws: Workspace, asCommitted?: (path: string) => boolean): Promise<Checkpoint> {
  const time = Math.floor(Date.now() / 1000);
  const commit = commitOf(ws, 'HEAD');
  const overlay = (await uncommitted(ws, commit)).filter(([path]) => !isOurs(path) && !asCommitted?.(path));
  await copyUncommitted(ws, overlay);
  return { commit, overlay: overlay.length > 0 ? keepByDigest(ws, overlay) : null, at: time };
}

export interface Baseline {
  readonly tree: Tree;
  /** The paths that upstream commits have moved since the checkpoint. */
  readonly upstream: ReadonlySet<string>;
  /** False in a clone other than the one that took the checkpoint, which lacks its uncommitted part. */
  readonly complete: boolean;
}

/** Gives the baseline a change that was made on top of the ticket's work. One that touches the ticket's lines is left out. */
async function applyToBaseline(ws: Workspace, tree: Map<string, string>, change: FileChange): Promise<void> {
  const { path, before, after } = change;
  const sides = [tree.get(path), before[0], after].flatMap((entry) => entry ?? []);
  const read = async (entry: string): Promise<Buffer | undefined> =>
    (await readFromTree(ws, new Map([[path, entry]]), [path], CHECKPOINT_LIMITS.fileBytes)).get(path);
  const contents = (await Promise.all(sides.map(read))).flatMap((bytes) => bytes ?? []);
  if (contents.length < 3) return;
  const merged = await withTempFolder('adlc-pi-merge-', (folder) => {
    const files = contents.map((_, side) => join(folder, String(side)));
    for (const [side, file] of files.entries()) writeFileSync(file, contents[side] ?? '');
    // git exits with the number of conflicts, and refuses a binary file.
    return askGit(ws.root, ['merge-file', '--quiet', ...files]) === undefined ? undefined : readBytes(files[0] ?? '');
  });
  if (!merged) return;
  const id = (await git(ws, ['hash-object', '--stdin'], { input: merged })).trim();
  const entry = `${modeOf(sides[0] ?? '')}:${id}`;
  writeAtomic(copyPath(ws, entry), merged, { durable: false });
  tree.set(path, entry);
}

/** With `work`, what other people’s commits have brought since counts as part of the baseline. */
export async function baselineOf(
  ws: Workspace,
  checkpoint: Checkpoint,
  work: TicketWork | undefined,
): Promise<Baseline> {
  const commit = checkpoint.commit && (commitOf(ws, checkpoint.commit) ?? forkPoint(ws));
  const tree = await commitTree(ws, commit);
  const overlay = checkpoint.overlay === null ? [] : readByDigest<Overlay>(ws, checkpoint.overlay);
  const head = work && commitOf(ws, 'HEAD');
  const { paths, versions, onTop } =
    head && head !== commit ? await upstreamSince(ws, commit, head, work) : NO_UPSTREAM;
  const complete = overlay !== undefined && commit === checkpoint.commit;
  overlaid(tree, [...(overlay ?? []), ...versions]);
  for (const change of onTop) await applyToBaseline(ws, tree, change);
  return { tree, upstream: paths, complete };
}

/**
 * The files that differ inside the submodules of two trees, as each side has them. The earlier bytes are copied out,
 * since our repository does not hold them.
 */
export async function changesInSubmodules(ws: Workspace, before: Tree, after: Tree): Promise<[Overlay, Overlay]> {
  const [was, is]: [Overlay, Overlay] = [[], []];
  for (const [folder, entry] of after) {
    const old = before.get(folder) ?? '';
    const nested = entry !== old && modeOf(entry) === SUBMODULE && nestedIn(ws, folder);
    if (!nested) continue;
    const [oldCommit = '', digest = ''] = submoduleParts(old);
    const [head, start] = [commitOf(nested, 'HEAD'), modeOf(old) === SUBMODULE ? commitOf(nested, oldCommit) : null];
    const [committed, started] = await Promise.all([commitTree(nested, head), commitTree(nested, start)]);
    const isNear = start !== null && changedPaths(started, committed).length <= MAX_SUBMODULE_FILES;
    const earlier = isNear ? overlaid(started, readByDigest<Overlay>(ws, digest) ?? []) : committed;
    const now = await workTree(nested);
    const deeper = await changesInSubmodules(nested, earlier, now);
    const paths = changedPaths(overlaid(earlier, deeper[0]), overlaid(now, deeper[1]));
    for (const [path, bytes] of await readFromTree(nested, earlier, paths, CHECKPOINT_LIMITS.fileBytes))
      writeAtomic(copyPath(ws, earlier.get(path) ?? ''), bytes, { durable: false });
    for (const path of paths) {
      was.push([`${folder}/${path}`, earlier.get(path) ?? null]);
      is.push([`${folder}/${path}`, now.get(path) ?? null]);
    }
    // Where the commit is the same, the files say all that changed.
    if (start === head) was.push([folder, entry]);
  }
  return [was, is];
}

export const codeChanges = (ws: Workspace, before: Tree, after: Tree): string[] =>
  changedPaths(before, after).filter(isCodeIn(ws));

/** Those of `paths` whose file on disk has the content that a tree has for it. */
export async function sameOnDisk(ws: Workspace, tree: Tree, paths: readonly string[]): Promise<Set<string>> {
  const files = paths.filter((path) => modeOf(tree.get(path) ?? SUBMODULE) !== SUBMODULE);
  const entries = await entriesOnDisk(ws, files, tree);
  return new Set(files.filter((path) => blobOf(entries.get(path) ?? '') === blobOf(tree.get(path) ?? '')));
}

/** A copy has the very bytes that were on disk. git's blob lacks what a filter or CRLF adds. */
export const hasLocalCopy = (ws: Workspace, entry: string): boolean => lstat(copyPath(ws, entry)) !== undefined;

/** The bytes that any tree has for each path. Those that are too large, or were not kept, are left out. */
export async function readFromTree(
  ws: Workspace,
  tree: Tree,
  paths: readonly string[],
  maxBytes: number,
): Promise<Map<string, Buffer>> {
  const contents = new Map<string, Buffer>();
  const uncopied: string[] = [];
  for (const path of paths) {
    const entry = tree.get(path);
    if (entry === undefined || modeOf(entry) === SUBMODULE) continue;
    const copy = readBytes(copyPath(ws, entry));
    if (!copy) uncopied.push(path);
    else if (copy.length <= maxBytes) contents.set(path, copy);
  }
  // The disk is asked before git, which in a partial clone would try to fetch a file that was never committed.
  const small = uncopied.filter((path) => (lstat(at(ws, path))?.size ?? 0) <= maxBytes);
  const onDisk = await sameOnDisk(ws, tree, small);
  const idOf = (path: string): string => blobOf(tree.get(path) ?? '');
  const ids = uncopied.filter((path) => !onDisk.has(path)).map(idOf);
  const sizes = await objectSizes(ws, ids.join('\n'));
  const wanted = ids.filter((_, position) => (sizes[position] ?? Number.NaN) <= maxBytes);
  const objects = await readObjects(ws, wanted);
  for (const path of uncopied) {
    const bytes = onDisk.has(path) ? readFromDisk(ws, path, maxBytes) : objects.get(idOf(path));
    if (bytes) contents.set(path, bytes);
  }
  return contents;
}

// Putting files back as a checkpoint has them. What they hold now is kept for `recover`.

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
