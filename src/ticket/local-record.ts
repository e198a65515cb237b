// What this checkout knows about a ticket beyond the ledger. Every reader can do without it.

import { fileNameOf } from '../repo/layout.ts';
import { withLock } from '../repo/lock.ts';
import { localPath, type Workspace } from '../repo/workspace.ts';
import { readLocal, writeLocal } from '../repo/workspace-local-state.ts';
import { oldLocalRecord } from './migrations.ts';

export interface Spent {
  readonly tokens: number;
  /** In dollars. Absent where pi knows no price. */
  readonly cost?: number;
}

/** By phase. */
export type Spend = Readonly<Record<string, Spent>>;

export interface IgnoredWrite {
  readonly path: string;
  /** The file did not exist when the model first wrote it. */
  readonly isNew: boolean;
  /** Its size and time after the model's last write. */
  readonly stamp?: string;
}

export interface LocalRecord {
  /** What has been spent since the last step. */
  readonly unrecordedSpend?: Spend;
  /** The files that the model's calls changed against the scope or the phase. */
  readonly strays?: readonly string[];
  readonly ignoredWrites?: readonly IgnoredWrite[];
  /** Where things stood when pi last stopped. */
  readonly lastSession?: {
    readonly ts: string;
    readonly phase: string | null;
    readonly changed: readonly string[];
    readonly packet?: string;
  };
}

export const LOCAL_RECORDS = 'tickets';

const fileOf = (ticket: string): string => `${LOCAL_RECORDS}/${fileNameOf(ticket)}.json`;

export const readLocalRecord = (ws: Workspace, ticket: string): LocalRecord =>
  readLocal<LocalRecord>(ws, fileOf(ticket)) ?? oldLocalRecord(ws, ticket);

/** Under a lock, since pi and a verb in a terminal may each change a field at the same time. */
export function updateLocalRecord(ws: Workspace, ticket: string, change: (record: LocalRecord) => LocalRecord): void {
  withLock(localPath(ws, `${fileOf(ticket)}.lock`), () => {
    const record = readLocalRecord(ws, ticket);
    writeLocal(ws, fileOf(ticket), { ...record, ...change(record) });
  });
}
