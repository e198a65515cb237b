// A checkout, and the local state that it keeps in git's folder.

import { appendFileSync, mkdirSync, realpathSync, renameSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { catching, isSystemError } from './errors.ts';
import { listNames, lstat, MIB, readBytes, readText, repoPath, writeAtomic } from './files.ts';
import { at, gitDirAt, type Repo } from './git.ts';
import { isRecord, isText, parseIfJson, sha256 } from './json.ts';
import { ADLC } from './layout.ts';
import { addSecret } from './secrets.ts';
import { clip } from './text.ts';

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

// Local state across the linked worktrees of one repository, and its workers' repositories.

const LOCAL = 'adlc-pi';
/** In a worker's local state, this file names the folder that it shares with the person's checkout. */
const SHARED = 'shared';

/** The local state of the main worktree, which all the others can reach. */
export function sharedPath({ gitDir, local }: Workspace, ...parts: readonly string[]): string {
  const common = gitDir && readText(join(gitDir, 'commondir'))?.trim();
  return join(gitDir && common ? resolve(gitDir, common, LOCAL) : (readText(join(local, SHARED)) ?? local), ...parts);
}

export const shareStateWith = (home: Workspace, clone: Workspace): void =>
  writeAtomic(localPath(clone, SHARED), sharedPath(home));

export function everyLocalFolder(ws: Workspace): string[] {
  const linked = sharedPath(ws, '..', 'worktrees');
  const workers = listNames(sharedPath(ws, 'work')).flatMap((name) => {
    const record = name.endsWith('.json') && parseIfJson(readBytes(sharedPath(ws, 'work', name))?.toString());
    return isRecord(record) && isText(record.path) ? join(record.path, '.git', LOCAL) : [];
  });
  return [sharedPath(ws), ...listNames(linked).map((name) => join(linked, name, LOCAL)), ...workers];
}

// Small records that belong to this checkout: caches, the activity log, and data that the ledger names by digest.

/** Undefined for a record that is absent or damaged: every reader can do without. */
export const readLocal = <T>(ws: Workspace, name: string): T | undefined =>
  parseIfJson(catching(isSystemError, () => readBytes(localPath(ws, name))?.toString())) as T | undefined;

export const writeLocal = (ws: Workspace, name: string, value: unknown): void =>
  writeAtomic(localPath(ws, name), JSON.stringify(value), { durable: false });

export function keepByDigest(ws: Workspace, value: unknown): string {
  const text = JSON.stringify(value);
  const digest = sha256(text);
  if (!lstat(localPath(ws, 'kept', digest))) writeAtomic(localPath(ws, 'kept', digest), text);
  return digest;
}

export function readByDigest<T>(ws: Workspace, digest: string): T | undefined {
  const bytes = /^[0-9a-f]{64}$/.test(digest) ? readBytes(localPath(ws, 'kept', digest)) : undefined;
  return bytes && sha256(bytes) === digest ? (JSON.parse(bytes.toString()) as T) : undefined;
}

export interface LogEntry {
  readonly ts: string;
  readonly kind: 'refused' | 'restored' | 'stray' | 'advisory' | 'person' | 'health';
  readonly ticket?: string;
  readonly text: string;
}

/** The log is two files of at most this size. */
const MAX_LOG_BYTES = MIB / 2;

/** A full disk must not turn a refusal into a crash, so a failed write is dropped. */
export function log(ws: Workspace, kind: LogEntry['kind'], text: string, ticket?: string): void {
  const path = localPath(ws, 'log.jsonl');
  const entry: LogEntry = { ts: new Date().toISOString(), kind, ticket, text: clip(text, 2000) };
  catching(isSystemError, () => {
    mkdirSync(ws.local, { recursive: true });
    if ((lstat(path)?.size ?? 0) > MAX_LOG_BYTES) renameSync(path, `${path}.old`);
    appendFileSync(path, `${JSON.stringify(entry)}\n`);
  });
}

export function readLog(ws: Workspace): LogEntry[] {
  const lines = ['log.jsonl.old', 'log.jsonl'].flatMap(
    (name) => readBytes(localPath(ws, name))?.toString().split('\n') ?? [],
  );
  return lines.flatMap((line) => (parseIfJson(line) as LogEntry | undefined) ?? []);
}

/** Makes a path inside the repository relative to its root, so that evidence holds when the repository moves. */
export const portable = (ws: Workspace, path: string): string => repoPath(ws.root, at(ws, path)) ?? at(ws, path);
