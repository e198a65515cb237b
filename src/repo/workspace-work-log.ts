// What git cannot tell afterwards about a ticket: the model's commits and edits, and when the ticket was put aside.

import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { commonDirOf } from './commits.ts';
import { readBytes } from './files.ts';
import { askGit, commitOf, splitNul } from './git.ts';
import type { Commit } from './git-commits.ts';
import { parseIfJson } from './json.ts';
import { fileNameOf } from './layout.ts';
import { localPath, type Workspace } from './workspace.ts';

/** `at` is in seconds since the epoch. `left` and `resumed` name the commit that was checked out then. */
interface Note {
  readonly at: number;
  readonly commit?: string;
  readonly edited?: string;
  readonly left?: string;
  readonly resumed?: string;
}

/** A stretch of time in which the ticket was not active. */
export interface Pause {
  readonly at: number;
  readonly left: string;
  readonly resumed: string;
}

export interface WorkLog {
  readonly commits: ReadonlySet<string>;
  /** When each file was first edited. */
  readonly edits: ReadonlyMap<string, number>;
  readonly pauses: readonly Pause[];
}

export const nowInSeconds = (): number => Math.floor(Date.now() / 1000);

/** All work trees share the logs, since a slice may be built in another one. */
const logOf = ({ gitDir, local }: Workspace, ticket: string): string =>
  join(gitDir ? join(commonDirOf(gitDir), 'adlc-pi') : local, 'work-logs', `${fileNameOf(ticket)}.jsonl`);

function write(ws: Workspace, ticket: string, notes: readonly Note[]): void {
  if (notes.length === 0) return;
  mkdirSync(dirname(logOf(ws, ticket)), { recursive: true });
  appendFileSync(logOf(ws, ticket), notes.map((note) => `${JSON.stringify(note)}\n`).join(''));
}

export function noteCommits(ws: Workspace, ticket: string, commits: readonly Commit[]): void {
  const notes = commits.map(({ id }) => ({ at: nowInSeconds(), commit: id }));
  write(ws, ticket, notes);
}

export function noteEdits(ws: Workspace, ticket: string, paths: readonly string[], at: number): void {
  const notes = paths.map((edited) => ({ at, edited }));
  write(ws, ticket, notes);
}

/** What is uncommitted when a ticket is put aside stays its work, whoever commits it meanwhile. */
export function noteSwitch(ws: Workspace, from: string | undefined, to: string | undefined): void {
  const [head, at] = [from !== to && ws.gitDir && commitOf(ws, 'HEAD'), nowInSeconds()];
  if (!head) return;
  if (to) write(ws, to, [{ at, resumed: head }]);
  if (!from) return;
  const rows = splitNul(
    askGit(ws.root, ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all']) ?? '',
  );
  write(ws, from, [...rows.map((row) => ({ at, edited: row.slice(3) })), { at, left: head }]);
}

/** The pauses are those of the first ticket. `since` is when it began. */
export function readWorkLog(ws: Workspace, tickets: readonly string[], since: number): WorkLog {
  // Version 0.1.0 kept one list of the model's commits for all tickets.
  const old = [...(readBytes(localPath(ws, 'model-commits')) ?? '').toString().matchAll(/^(\d+) (\w+)$/gm)];
  const commits = new Set(old.filter(([, at]) => Number(at) >= since).map(([, , commit = '']) => commit));
  const edits = new Map<string, number>();
  const pauses: Pause[] = [];
  for (const ticket of tickets) {
    let pause: Omit<Pause, 'resumed'> | undefined;
    for (const line of readBytes(logOf(ws, ticket))?.toString().split('\n') ?? []) {
      const { at = 0, commit, edited, left, resumed } = (parseIfJson(line) ?? {}) as Partial<Note>;
      if (commit) commits.add(commit);
      if (edited) edits.set(edited, Math.min(at, edits.get(edited) ?? at));
      if (resumed && pause && ticket === tickets[0]) pauses.push({ ...pause, resumed });
      if (left || resumed) pause = left ? { at, left } : undefined;
    }
  }
  return { commits, edits, pauses };
}
