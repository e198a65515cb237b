import { realpathSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { catching, isSystemError } from './errors.ts';
import { lstat } from './files.ts';
import { gitDirAt } from './git-nested.ts';
import type { Repo } from './git-repo.ts';
import { ADLC } from './layout.ts';
import { addSecret } from './secrets.ts';

export interface Workspace extends Repo {
  /** State that belongs to this checkout alone. Inside the git folder, it outlives `git clean` and `.adlc/`. */
  readonly local: string;
  readonly key: string | undefined;
  /** A `.adlc` folder between the starting folder and the root, where it has no effect. */
  readonly misplaced?: string;
}

function foldersUpFrom(start: string): string[] {
  return dirname(start) === start ? [start] : [start, ...foldersUpFrom(dirname(start))];
}

function ignoresCase(root: string): boolean {
  const name = lstat(join(root, '.git')) ? '.git' : ADLC;
  const upper = lstat(join(root, name.toUpperCase()));
  return upper !== undefined && upper.ino === lstat(join(root, name))?.ino;
}

export function workspaceAt(
  root: string,
  env: NodeJS.ProcessEnv,
  key: string | undefined = env.ADLC_MANIFEST_KEY,
): Workspace {
  if (key) addSecret(key, 'ADLC_MANIFEST_KEY');
  const gitDir = gitDirAt(root) ?? null;
  const local = gitDir ? join(gitDir, 'adlc-pi') : join(root, ADLC, 'local');
  return { root, gitDir, local, env, key: key || undefined, ignoresCase: ignoresCase(root) };
}

/** The workspace of the repository that holds `cwd`. */
export function openWorkspace(cwd: string, env: NodeJS.ProcessEnv = process.env, key?: string): Workspace {
  const start = catching(isSystemError, () => realpathSync.native(cwd)) ?? resolve(cwd);
  const folders = foldersUpFrom(start);
  const nearestAdlc = folders.find((folder) => lstat(join(folder, ADLC)));
  const root = folders.find(gitDirAt) ?? nearestAdlc ?? start;
  return {
    ...workspaceAt(root, env, key),
    ...(nearestAdlc && nearestAdlc.length > root.length && { misplaced: join(nearestAdlc, ADLC) }),
  };
}

export const localPath = (ws: Workspace, ...parts: readonly string[]): string => join(ws.local, ...parts);

/** One value for each workspace, computed again only when `stamp` changes. */
export function cachedBy<T>(stamp: (ws: Workspace) => string, compute: (ws: Workspace) => T): (ws: Workspace) => T {
  const cache = new WeakMap<Workspace, { stamp: string; value: T }>();
  return (ws) => {
    const now = stamp(ws);
    const known = cache.get(ws);
    if (known?.stamp === now) return known.value;
    const value = compute(ws);
    cache.set(ws, { stamp: now, value });
    return value;
  };
}
