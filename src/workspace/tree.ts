// A tree maps each path to `<mode>:<blob id>`, whether it comes from a commit or from the files on disk.
import { readlinkSync, type Stats } from 'node:fs';
import { lstat, MIB } from '../base/files.ts';
import { byUnits } from '../base/hash.ts';
import { git, gitList } from './git.ts';
import { at, type Workspace } from './workspace.ts';

export type Tree = ReadonlyMap<string, string>;

export const SYMLINK = '120000';
export const SUBMODULE = '160000';
/** A changed file above this size is identified by its size and time, not read. */
export const MAX_HASHED_BYTES = 256 * MIB;

export const modeOf = (entry: string): string => entry.slice(0, 6);
export const blobOf = (entry: string): string => entry.slice(7);
export const fileMode = (stats: Stats): string => (stats.mode & 0o111 ? '100755' : '100644');

export async function commitTree(ws: Workspace, commit: string | null): Promise<Map<string, string>> {
  const rows = commit ? await gitList(ws, ['ls-tree', '-r', '-z', commit]) : [];
  return new Map(
    rows.map((row) => {
      const tab = row.indexOf('\t');
      return [row.slice(tab + 1), `${modeOf(row)}:${row.slice(row.lastIndexOf(' ', tab) + 1, tab)}`];
    }),
  );
}

export interface Listing {
  readonly index: Tree;
  /** Tracked paths whose files may differ from the index. */
  readonly modified: ReadonlySet<string>;
  /** Tracked paths that git was told not to look at. */
  readonly hidden: readonly string[];
  readonly untracked: readonly string[];
}

export async function listWorkTree(ws: Workspace): Promise<Listing> {
  const [rows, modified, untracked] = await Promise.all([
    gitList(ws, ['ls-files', '-z', '--stage', '-v']),
    gitList(ws, ['ls-files', '-z', '--modified']),
    gitList(ws, ['ls-files', '-z', '--others', '--exclude-standard']),
  ]);
  const index = new Map<string, string>();
  const hidden: string[] = [];
  for (const row of rows) {
    const tab = row.indexOf('\t');
    const path = row.slice(tab + 1);
    index.set(path, `${row.slice(2, 8)}:${row.slice(9, tab - 2)}`);
    if (row[0] === 'M') modified.push(path);
    // An absent skip-worktree file is outside a sparse checkout, not deleted.
    else if (row[0] === 'h' || (row[0] !== 'H' && lstat(at(ws, path)))) hidden.push(path);
  }
  return { index, modified: new Set(modified), hidden, untracked };
}

/** Blob ids as `git add` would make them, filters included. */
export async function hashFiles(ws: Workspace, paths: readonly string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const quoted = paths.map((path) => `"${path.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`);
  return (await git(ws, ['hash-object', '--stdin-paths'], `${quoted.join('\n')}\n`)).trimEnd().split('\n');
}

export const hashLink = async (ws: Workspace, path: string): Promise<string> =>
  (await git(ws, ['hash-object', '--stdin'], readlinkSync(at(ws, path)))).trim();

/** The tree that `git add -A` would stage now. Committing does not change it. */
export async function workTree(ws: Workspace, listing?: Listing): Promise<Map<string, string>> {
  const { index, modified, hidden, untracked } = listing ?? (await listWorkTree(ws));
  const tree = new Map(index);
  const files = new Map<string, string>();
  for (const path of new Set([...modified, ...hidden, ...untracked])) {
    const stats = lstat(at(ws, path));
    const staged = index.get(path);
    if (stats?.isSymbolicLink()) tree.set(path, `${SYMLINK}:${await hashLink(ws, path)}`);
    else if (stats?.isFile() && stats.size > MAX_HASHED_BYTES)
      tree.set(path, `${fileMode(stats)}:${stats.size}@${stats.mtimeMs}`);
    else if (stats?.isFile())
      files.set(path, process.platform === 'win32' && staged ? modeOf(staged) : fileMode(stats));
    else if (!stats || !staged?.startsWith(SUBMODULE)) tree.delete(path);
  }
  const ids = await hashFiles(ws, [...files.keys()]);
  for (const [position, [path, mode]] of [...files].entries()) tree.set(path, `${mode}:${ids[position]}`);
  return tree;
}

/** The paths that differ, sorted. */
export function changedPaths(before: Tree, after: Tree): string[] {
  const paths: string[] = [];
  for (const [path, entry] of after) if (before.get(path) !== entry) paths.push(path);
  for (const path of before.keys()) if (!after.has(path)) paths.push(path);
  return paths.sort(byUnits);
}
