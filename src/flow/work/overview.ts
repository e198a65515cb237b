// Where each ticket of `work` stands now, for the live lines, the last table and the viewer. It only reads files.

import { phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import {
  blankRecord,
  branchOf,
  listWorkRecords,
  type WorkRecord,
  workFile,
  worktreeOf,
} from '../../repo/work-records.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { currentActivity, describeCheck } from '../../ticket/activity.ts';
import { loadTicketState } from '../../ticket/state.ts';
import { spendOf, totalOf } from '../../ticket/state-spend.ts';
import { type Status, waitingOf } from '../status.ts';
import { isClaimed } from './work-claim.ts';
import { queuedTickets } from './work-queue.ts';
import { type WorkWait, waitOf } from './work-waits.ts';

export interface WorkRow {
  readonly id: string;
  readonly title: string;
  readonly branch: string | null;
  readonly worktree: string | null;
  readonly log: string;
  readonly phase: string | null;
  readonly waiting: Status['waiting'];
  readonly waitsFor: WorkWait['for'] | null;
  readonly cause: string | null;
  readonly tokens: number;
  readonly builtOn: readonly string[];
  readonly isRunning: boolean;
  /** Its state in a few words, with the check that is running, if any. */
  readonly place: string;
}

const PLACES: Readonly<Record<WorkWait['for'], string>> = {
  approval: 'awaits approval',
  acceptance: 'awaits acceptance',
  merge: 'awaits the merge',
  slices: 'awaits its slices',
  triage: 'awaits a route',
  proposal: 'awaits your answer',
  resume: 'awaits your answer',
  waiver: 'awaits a waiver',
  repair: 'is broken',
};

export function workRow(ws: Workspace, record: WorkRecord): WorkRow {
  const { id, title, builtOn, halt } = record;
  const worktree = worktreeOf(ws, record);
  const state = worktree && loadTicketState(worktree, id);
  const isRunning = isClaimed(record);
  const wait = worktree && state && waitOf(worktree, state, !isRunning);
  const meta = state && ticketMeta(state.snapshot);
  const check =
    worktree && state && currentActivity(worktree, state)?.checks.find(({ status }) => status === 'running');
  // A step of the person's since the halt has answered it.
  const halted =
    !isRunning && halt && (halt.step ?? null) === (state?.steps.at(-1)?.id ?? null) ? halt.cause : undefined;
  const phase = state ? phaseOf(state.snapshot) : null;
  const working = [meta?.pill || 'preparing', check && describeCheck(check)].filter(Boolean).join(' ');
  const resting = wait ? PLACES[wait.for] : halted ? 'stopped' : 'goes on at the next `adlc-pi work`';
  return {
    id,
    title,
    branch: worktree ? branchOf(id) : null,
    worktree: worktree?.root ?? null,
    log: workFile(ws, id, 'log'),
    phase,
    waiting: waitingOf(meta?.waitsFor),
    waitsFor: wait?.for ?? null,
    cause: halted ?? wait?.cause ?? null,
    tokens: worktree && state ? totalOf(spendOf(worktree, state)).tokens : 0,
    builtOn,
    isRunning,
    place: isRunning ? working : [phase, resting].filter(Boolean).join(' '),
  };
}

/** A ticket comes after those that it is built on, since it is accepted after them. */
export function workRows(ws: Workspace): WorkRow[] {
  const records = new Map(listWorkRecords(ws).map((record) => [record.id, record]));
  const queued = new Map(queuedTickets(ws).map(({ id, title }) => [id, title]));
  for (const [id, title] of queued) records.set(id, records.get(id) ?? blankRecord(id, title));
  const ordered: WorkRecord[] = [];
  const place = (id: string): void => {
    const record = records.get(id);
    if (!record) return;
    records.delete(id);
    record.builtOn.forEach(place);
    ordered.push(record);
  };
  for (const id of records.keys()) place(id);
  const isOpenHere = ({ id }: WorkRow): boolean => {
    const { ticket, snapshot } = loadTicketState(ws, id);
    return ticket !== undefined && !snapshot.hasTag('finished');
  };
  const rows = ordered
    .map((record) => workRow(ws, record))
    .filter((row) => row.worktree || row.isRunning || queued.has(row.id) || isOpenHere(row));
  return rows.map((row) =>
    queued.has(row.id) && !row.isRunning && !row.waitsFor ? { ...row, place: 'queued', cause: null } : row,
  );
}
