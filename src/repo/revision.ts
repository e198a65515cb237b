// Names for the content of the work tree: ours, and the ADLC toolkit's two.

import { createHash } from 'node:crypto';
import { AdlcError } from './errors.ts';
import { isWithin, stat } from './files.ts';
import { at } from './git.ts';
import { byUnits } from './json.ts';
import { isOurs, LEGACY_STORE, POINTER, ROOT_LEDGER, SEGMENTS, SHARDED_ARCHIVE, SHARDED_STORE } from './layout.ts';
import { reportPathOf } from './settings.ts';
import {
  blobOf,
  changedPaths,
  commitTree,
  fileMode,
  hashFiles,
  type Listing,
  listWorkTree,
  modeOf,
  SUBMODULE,
  type Tree,
  workTree,
} from './tree.ts';
import { forkPoint } from './trunk.ts';
import type { Workspace } from './workspace.ts';

const ALWAYS_EXCLUDED = [
  ROOT_LEDGER,
  '.adlc/manifest.lock',
  SEGMENTS,
  LEGACY_STORE,
  SHARDED_STORE,
  SHARDED_ARCHIVE,
  POINTER,
];

function digest(parts: readonly string[]): string {
  const hash = createHash('sha256');
  for (const part of parts) hash.update(`${part}\0`);
  return hash.digest('hex');
}

const outside = (artifacts: readonly string[]): ((path: string) => boolean) => {
  const excluded = [...ALWAYS_EXCLUDED, ...artifacts];
  return (path) => !excluded.some((folder) => isWithin(path, folder));
};

/** Tells the files that count as code: everything but the lifecycle's own files and the test report. */
export function isCodeIn(ws: Workspace): (path: string) => boolean {
  const report = reportPathOf(ws);
  return (path) => !isOurs(path) && path !== report;
}

/** A hash of the code. Test and review results are stale once it changes. */
export function contentRevision(ws: Workspace, tree: Tree): string {
  const paths = [...tree.keys()].filter(isCodeIn(ws)).sort(byUnits);
  return `content:${digest(paths.flatMap((path) => [path, tree.get(path) ?? '']))}`;
}

export async function worktreeRevision(
  ws: Workspace,
  artifacts: readonly string[] = [],
  listing?: Listing,
): Promise<string> {
  const { index, modified, untracked } = listing ?? (await listWorkTree(ws));
  const paths = [...new Set([...index.keys(), ...untracked])].filter(outside(artifacts)).sort(byUnits);
  const onDisk = new Map(
    paths.filter((path) => !index.has(path) || modified.has(path)).map((path) => [path, stat(at(ws, path))]),
  );
  const files = [...onDisk].filter(([, stats]) => stats?.isFile()).map(([path]) => path);
  const ids = new Map((await hashFiles(ws, files)).map((id, position) => [files[position], id]));
  const parts = paths.flatMap((path) => {
    if (!onDisk.has(path)) return [path, `git-blob:${index.get(path)}`];
    const stats = onDisk.get(path);
    if (!stats) return [];
    if (!stats.isFile()) return [path, `non-file:${stats.mode}:${stats.size}`];
    return [path, `git-blob:${fileMode(stats)}:${ids.get(path)}`];
  });
  return `git-worktree:${digest(parts)}`;
}

export async function changeRevision(ws: Workspace, base?: string, artifacts: readonly string[] = []): Promise<string> {
  const point = forkPoint(ws, base);
  const [before, after] = await Promise.all([
    commitTree(ws, point),
    listWorkTree(ws).then((listing) => workTree(ws, { ...listing, untracked: [] })),
  ]);
  const modeAndId = (entry = `000000:${'0'.repeat(40)}`): string => {
    if (modeOf(entry) === SUBMODULE) throw new AdlcError('A changed submodule leaves the revision unresolvable.');
    return `${modeOf(entry)} ${blobOf(entry)}`;
  };
  const paths = changedPaths(before, after).filter(outside(artifacts));
  const parts = paths.map((path) => `${path} ${modeAndId(before.get(path))} ${modeAndId(after.get(path))}`);
  return `git-change:${point}:${digest(parts.sort(byUnits))}`;
}
