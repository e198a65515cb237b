// Where each ticket of `work` stands now, for the live lines, the last table and the viewer. It only reads files.

import { phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import type { Wait } from '../../../machines/vocabulary.ts';
import {
  blankRecord,
  branchOf,
  catching,
  isRunning,
  isSystemError,
  listNames,
  listWorkRecords,
  oneLine,
  PROCESS_TAG,
  type PullNote,
  parseIfJson,
  pullNoteOf,
  readBytes,
  remove,
  sharedPath,
  type WorkRecord,
  type Workspace,
  workFile,
  worktreeOf,
  writeAtomic,
} from '../../repo/index.ts';
import {
  currentActivity,
  describeCheck,
  isCompleted,
  loadTicketState,
  type Status,
  slicesOf,
  spendOf,
  type TicketState,
  totalOf,
  waitingOf,
} from '../../ticket/index.ts';
import { builtOn } from '../gates/plan.ts';
import { hasLanded } from './branch.ts';
import { clockTime } from './night.ts';
import type { Pause } from './provider.ts';
import { isClaimed } from './worktree.ts';

// The tickets that each running driver has yet to start, for the viewer.

export interface Queued {
  readonly id: string;
  readonly title: string;
}

const MAX_SHOWN = 200;

/** Only the viewer reads this, so a failed write is ignored. */
export function publishQueue(ws: Workspace, tickets: readonly Queued[]): void {
  const shown = tickets.slice(0, MAX_SHOWN).map(({ id, title }) => ({ id, title }));
  catching(isSystemError, () => {
    for (const name of listNames(sharedPath(ws, 'queues')))
      if (/^\d/.test(name) && !isRunning(name)) remove(sharedPath(ws, 'queues', name));
    writeAtomic(sharedPath(ws, 'queues', PROCESS_TAG), JSON.stringify(shown), { durable: false });
  });
}

/** The provider's pause that a ticket is waiting out. It is only shown, so a failed write is ignored. */
export function publishPause(ws: Workspace, id: string, pause: Pause | undefined): void {
  const path = workFile(ws, id, 'pause');
  catching(isSystemError, () => (pause ? writeAtomic(path, JSON.stringify(pause), { durable: false }) : remove(path)));
}

export const queuedTickets = (ws: Workspace): Queued[] =>
  listNames(sharedPath(ws, 'queues'))
    .filter(isRunning)
    .flatMap((name) => (parseIfJson(readBytes(sharedPath(ws, 'queues', name))?.toString()) as Queued[]) ?? []);

// Whether a ticket is the model's to go on with, or what it waits for.

export interface WorkWait {
  /** Here an accepted ticket waits for its merge too, and a broken one to be repaired. */
  readonly for: Wait | 'repair';
  /** Set where that is off the normal path. */
  readonly cause?: string;
}

/** Undefined where the run can go on. A soft finding that the model could mend is its turn until it `hasGivenUp`. */
export function waitOf(ws: Workspace, state: TicketState, hasGivenUp = false): WorkWait | undefined {
  const { snapshot, ticket, store } = state;
  const { cause, proposal, block, holds, objection } = snapshot.context;
  const { waitsFor } = ticketMeta(snapshot);
  if (cause) return { for: 'repair', cause };
  if (snapshot.hasTag('finished')) return { for: 'merge' };
  if (proposal) return { for: 'proposal', cause: `The model proposes an exception: ${oneLine(proposal.reason, 400)}` };
  if (block) return { for: 'resume', cause: `Blocked: ${oneLine(block.reason, 400)}` };
  if (waitsFor === 'approval' || waitsFor === 'acceptance') return { for: waitsFor };
  const slices = snapshot.hasTag('waitsForSlices') && ticket && store ? slicesOf(ticket, store.tickets) : [];
  if (slices.some((slice) => !isCompleted(slice) && !builtOn(ws).includes(slice.id))) return { for: 'slices' };
  const canMend =
    !hasGivenUp && !objection && holds.some(({ waysOn }) => waysOn.includes('fix') || waysOn.includes('retry'));
  if (waitsFor !== 'waiver' || canMend) return undefined;
  return { for: waitsFor, cause: `A soft finding: ${oneLine(holds.map(({ message }) => message).join(' '), 400)}` };
}

/** Whether other tickets may be built on this one. */
export const isBuilt = ({ snapshot }: TicketState): boolean =>
  (snapshot.hasTag('reviewed') && !snapshot.hasTag('paused')) || snapshot.hasTag('finished');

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
  /** In dollars. Absent where pi knows no price. */
  readonly cost?: number;
  readonly builtOn: readonly string[];
  readonly isRunning: boolean;
  readonly isAccepted: boolean;
  /** Its pull request's address. */
  readonly pull: string | null;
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

export const wasClosed = ({ url }: PullNote): string => `Its pull request was closed. To go on, reopen ${url}`;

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
  const pause = isRunning && (parseIfJson(readBytes(workFile(ws, id, 'pause'))?.toString()) as Pause | undefined);
  const doing = pause
    ? `waits until ${clockTime(pause.until)} (${oneLine(pause.reason, 100)})`
    : check && describeCheck(check);
  const working = [meta?.pill || 'preparing', doing].filter(Boolean).join(' ');
  const pull = pullNoteOf(ws, id);
  const isClosed = pull?.state === 'closed' && !isRunning;
  const idle = halted || isClosed ? 'stopped' : 'goes on at the next `adlc-pi work`';
  const resting = wait && !isClosed ? PLACES[wait.for] : idle;
  return {
    id,
    title,
    branch: worktree ? branchOf(id) : null,
    worktree: worktree?.root ?? null,
    log: workFile(ws, id, 'log'),
    phase,
    waiting: waitingOf(meta?.waitsFor),
    waitsFor: isClosed ? null : (wait?.for ?? null),
    cause: isClosed ? wasClosed(pull) : (halted ?? wait?.cause ?? null),
    pull: pull?.url ?? null,
    ...(worktree && state ? totalOf(spendOf(worktree, state)) : { tokens: 0 }),
    builtOn,
    isRunning,
    isAccepted: Boolean(state?.snapshot.context.accepted),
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
    .filter((record) => !hasLanded(ws, record))
    .map((record) => workRow(ws, record))
    .filter((row) => row.worktree || row.isRunning || queued.has(row.id) || isOpenHere(row));
  return rows.map((row) =>
    queued.has(row.id) && !row.isRunning && !row.waitsFor ? { ...row, place: 'queued', cause: null } : row,
  );
}
