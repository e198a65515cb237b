// Which tickets `adlc-pi work` has given a worktree, and where. A worktree is a repository of its own, which reads
// these records in the person's.

import { join } from 'node:path';
import { listNames, lstat, readBytes, remove, writeAtomic } from './files.ts';
import { parseIfJson } from './json.ts';
import { fileNameOf } from './layout.ts';
import { sharedPath, type Workspace, workspaceAt } from './workspace.ts';

export interface WorkRecord {
  readonly id: string;
  readonly title: string;
  /** The worktree's folder. */
  readonly path: string;
  /** The person's checkout. */
  readonly checkout: string;
  /** How far the worktree has got. Without a stage, a branch of the ticket's name is not ours. */
  readonly stage?: 'added' | 'filled' | 'installed';
  /** The tickets whose unmerged branches this one holds. */
  readonly builtOn: readonly string[];
  /** The digest of what the install step left uncommitted, which is no work of the ticket's. */
  readonly leftovers?: string;
  /** It was made from an issue, and is in no store but its own branch's. */
  readonly isFromIssue?: boolean;
  /** The tip of its branch, once that has been merged. */
  readonly landed?: string;
  /** The tag of the process that has taken the ticket. */
  readonly owner?: string;
  /** Why its last run stopped off the normal path, and the ticket's latest step at that time. */
  readonly halt?: { readonly cause: string; readonly step?: string };
}

export const blankRecord = (id: string, title: string): WorkRecord => ({
  id,
  title,
  path: '',
  checkout: '',
  builtOn: [],
});

export const branchOf = (id: string): string => `adlc/${fileNameOf(id)}`;

export const workFile = (ws: Workspace, id: string, extension: string): string =>
  sharedPath(ws, 'work', `${fileNameOf(id)}.${extension}`);

const read = (path: string): WorkRecord | undefined => parseIfJson(readBytes(path)?.toString()) as WorkRecord;

export const readWorkRecord = (ws: Workspace, id: string): WorkRecord | undefined => read(workFile(ws, id, 'json'));

export const listWorkRecords = (ws: Workspace): WorkRecord[] =>
  listNames(sharedPath(ws, 'work')).flatMap(
    (name) => (name.endsWith('.json') && read(sharedPath(ws, 'work', name))) || [],
  );

export const writeWorkRecord = (ws: Workspace, record: WorkRecord): void =>
  writeAtomic(workFile(ws, record.id, 'json'), JSON.stringify(record), { durable: false });

export function removeWorkRecord(ws: Workspace, id: string): void {
  for (const extension of ['footing', 'pull', 'json']) remove(workFile(ws, id, extension));
}

/** A ticket's pull request, as the forge last gave it. */
export interface PullNote {
  readonly number: number;
  readonly url: string;
  readonly state: 'open' | 'merged' | 'closed';
}

export const pullNoteOf = (ws: Workspace, id: string): PullNote | undefined =>
  parseIfJson(readBytes(workFile(ws, id, 'pull'))?.toString()) as PullNote | undefined;

export function notePull<T extends PullNote>(ws: Workspace, id: string, pull: T): T {
  const { number, url, state } = pull;
  writeAtomic(workFile(ws, id, 'pull'), JSON.stringify({ number, url, state }), { durable: false });
  return pull;
}

/** The record of the worktree that `ws` is, if `work` made it. */
export const ownWorkRecord = (ws: Workspace): WorkRecord | undefined =>
  sharedPath(ws) === ws.local ? undefined : listWorkRecords(ws).find(({ path }) => path === ws.root);

/** The person's checkout: `ws` itself, unless `work` made it. */
export function homeOf(ws: Workspace, record: WorkRecord | undefined = ownWorkRecord(ws)): Workspace {
  return record ? workspaceAt(record.checkout, ws.env, ws.key) : ws;
}

const opened = new WeakMap<Workspace, Map<string, Workspace>>();

/** Undefined until the worktree has its files, and once it is gone. The same object comes back, so its caches serve. */
export function worktreeOf(ws: Workspace, record: WorkRecord | undefined): Workspace | undefined {
  const dotGit = record && lstat(join(record.path, '.git'));
  if (!record?.stage || record.stage === 'added' || !dotGit) return undefined;
  const known = opened.get(ws) ?? new Map<string, Workspace>();
  const key = `${record.path}:${dotGit.ino}:${dotGit.isFile()}`;
  const worktree = known.get(key) ?? workspaceAt(record.path, { ...ws.env, ADLC_TICKET: undefined }, ws.key);
  opened.set(ws, known.set(key, worktree));
  return worktree;
}
