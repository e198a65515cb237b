// `work --watch`: which tickets have become the driver's again, or are new, while it runs.

import { setTimeout as sleep } from 'node:timers/promises';
import {
  at,
  CONFIG,
  catching,
  commitOf,
  isBadInput,
  listWorkRecords,
  messageOf,
  positionStamp,
  readWorkRecord,
  stampOf,
  type WorkRecord,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import { liveSessions, loadTicketState, storeStamp, type TicketState } from '../../ticket/index.ts';
import { isBehind } from './catch-up.ts';
import { tidyMerged } from './merge.ts';
import type { Night } from './night.ts';
import { isBuilt } from './overview.ts';
import { type Job, planWork } from './plan.ts';
import { TicketRun } from './ticket-run.ts';
import { isClaimed } from './worktree.ts';

const LOOK_EVERY_MS = 500;
/** With very many tickets the looks grow rarer, so that they take no more than this share of a core. */
const CPU_SHARE = 0.005;
/** The driver takes these steps itself, on the person's yes to the plan. */
const PLANNED_STEPS = ['person.triaged', 'person.delegated', 'person.sliced'];

/** What a ticket was taken on. It is taken again only once that has changed, so a fault is not paid for twice. */
interface Grounds {
  readonly step: string | undefined;
  /** The person's latest step. */
  readonly answer: string | undefined;
  /** All that a ticket depends on before it can begin. */
  readonly setting: string;
}

function stateOf(ws: Workspace, id: string): TicketState | undefined {
  const worktree = worktreeOf(ws, readWorkRecord(ws, id));
  return worktree && loadTicketState(worktree, id);
}

function groundsOf(ws: Workspace, { ticket, after, cause }: Job, head: string | null): Grounds {
  const steps = stateOf(ws, ticket.id)?.steps ?? [];
  const answer = steps.findLast(({ event: { type } }) => type.startsWith('person.') && !PLANNED_STEPS.includes(type));
  const bases = after.map((id) => stateOf(ws, id)).map((state) => state && isBuilt(state) && state.steps.at(-1)?.id);
  const setting = JSON.stringify([head, stampOf(at(ws, CONFIG)), cause, bases]);
  return { step: steps.at(-1)?.id, answer: answer?.id, setting };
}

/** A driver, a merge or the person's own pi is at work on it. */
function isOccupied(ws: Workspace, record: WorkRecord | undefined): boolean {
  const worktree = worktreeOf(ws, record);
  return isClaimed(record) || (worktree !== undefined && liveSessions(worktree).length > 0);
}

/** Changes whenever the plan may have. It starts no process. */
function stampOfWork(ws: Workspace): string {
  const tickets = listWorkRecords(ws).map((record) => {
    const worktree = isOccupied(ws, record) ? undefined : worktreeOf(ws, record);
    return [record.id, record.owner, worktree && loadTicketState(worktree, record.id).steps.at(-1)?.id];
  });
  return JSON.stringify([positionStamp(ws), storeStamp(ws, ''), stampOf(at(ws, CONFIG)), tickets]);
}

type Report = (fault: string) => void;

/** Another source of tickets and answers: the forge. */
export interface Source {
  fetch(): Promise<void>;
  /** Frees what it holds for tickets that are gone. */
  releaseStale(): Promise<void>;
  plan(typed: readonly string[], only?: readonly string[]): Promise<Job[]>;
  /** Changes when there is news. */
  stamp(): Promise<string>;
}

export interface Planning {
  readonly source?: Source;
  /** Removes what is left of the tickets that have been merged. */
  readonly tidies: boolean;
  /** Whole ids. A source leaves out the other tickets, to save its requests. */
  readonly only?: readonly string[];
}

export async function currentPlan(
  ws: Workspace,
  typed: readonly string[],
  { source, tidies, only }: Planning,
): Promise<Job[]> {
  await source?.fetch();
  if (tidies) await tidyMerged(ws).then(() => source?.releaseStale());
  return source ? source.plan(typed, only) : planWork(ws, typed);
}

export interface WatchOptions {
  /** With ids, it takes only those and their slices. */
  readonly ids: readonly string[];
  readonly source?: Source;
  /** It ends once nothing runs and nothing is due. */
  readonly endsWhenIdle?: boolean;
}

export class Watch {
  /** The latest run of each open ticket. */
  readonly runs: TicketRun[];
  /** How often it has planned again. */
  plans = 0;
  readonly #ws: Workspace;
  readonly #night: Night;
  readonly #options: WatchOptions;
  readonly #grounds = new Map<string, Grounds>();

  /** `runs` are those of the first plan; the watch keeps that list up to date. */
  constructor(ws: Workspace, night: Night, runs: TicketRun[], options: WatchOptions) {
    this.runs = runs;
    this.#ws = ws;
    this.#night = night;
    this.#options = options;
    const head = commitOf(ws, 'HEAD');
    for (const { job } of runs) this.#grounds.set(job.ticket.id, groundsOf(ws, job, head));
  }

  #isDue(job: Job, now: Grounds): boolean {
    const { id, sliceOf } = job.ticket;
    const [last, then] = [this.runs.find((run) => run.job.ticket.id === id), this.#grounds.get(id)];
    if (isOccupied(this.#ws, readWorkRecord(this.#ws, id))) return false;
    const { ids } = this.#options;
    if (!last || !then) return ids.length === 0 || ids.some((named) => named === id || named === sliceOf);
    if (last.snapshot.status === 'active') return false;
    const { isDue = true, key } = job.errand?.standing ?? {};
    if (!job.cause && !isDue) return last.job.cause !== undefined;
    if (!job.cause && key !== undefined && key !== last.job.errand?.standing.key) return true;
    // The forge had it waiting, and an answer has been given elsewhere.
    if (!job.cause && last.job.errand?.standing.isDue === false) return true;
    const hasNewSetting = now.setting !== then.setting;
    if (job.cause || last.job.cause || now.step === undefined || job.waitsFor === 'slices') return hasNewSetting;
    const endedWell = last.snapshot.matches('waiting');
    if (job.waitsFor) return (endedWell || hasNewSetting) && isBehind(this.#ws, id);
    return now.answer !== then.answer || (endedWell && now.step !== then.step);
  }

  async #takeDue(report: Report): Promise<TicketRun[]> {
    const { source, ids } = this.#options;
    const jobs = await currentPlan(this.#ws, [], { source, tidies: true, only: ids });
    const head = commitOf(this.#ws, 'HEAD');
    const open = new Set(jobs.map(({ ticket }) => ticket.id));
    const kept = this.runs.filter(({ job, snapshot }) => open.has(job.ticket.id) || snapshot.status === 'active');
    for (const { job } of this.runs.filter((run) => !kept.includes(run) && !run.job.ticket.sliceOf))
      report(`${job.ticket.id} is merged, or no longer wanted.`);
    this.runs.splice(0, this.runs.length, ...kept);
    this.plans++;
    return jobs.flatMap((job) => {
      const grounds = groundsOf(this.#ws, job, head);
      if (!this.#isDue(job, grounds)) return [];
      const last = this.runs.find((other) => other.job.ticket.id === job.ticket.id);
      if (job.cause && job.cause !== last?.snapshot.context.cause)
        report(`${job.ticket.id} is not taken. ${job.cause}`);
      const run = new TicketRun(this.#ws, job, this.#night);
      this.runs[last ? this.runs.indexOf(last) : this.runs.length] = run;
      this.#grounds.set(job.ticket.id, grounds);
      return run;
    });
  }

  /** Ends with the night. A checkout that cannot be planned from, as in the middle of a rebase, is only reported. */
  async *arrivals(report: Report): AsyncGenerator<readonly TicketRun[], undefined> {
    const { signal } = this.#night;
    const { source, endsWhenIdle } = this.#options;
    const isIdle = (): boolean => this.runs.every(({ snapshot }) => snapshot.status === 'done');
    const reporting = (error: unknown): [] => {
      if (!signal.aborted) report(messageOf(error));
      return [];
    };
    let [planned, previous, news]: (string | undefined)[] = [];
    while (!signal.aborted) {
      news = await source?.stamp().catch((error) => reporting(error) && news);
      const before = process.cpuUsage();
      const ended = this.runs.map(({ snapshot }) => snapshot.status);
      const stamp = catching(isBadInput, () => `${ended}${news}${stampOfWork(this.#ws)}`);
      const { user, system } = process.cpuUsage(before);
      const isNew = stamp !== previous;
      previous = stamp;
      // One look later, a command of the person's that takes several steps has usually ended.
      if (!isNew && stamp !== planned) {
        planned = stamp;
        const wasIdle = isIdle();
        const due = await this.#takeDue(report).catch(reporting);
        if (endsWhenIdle && wasIdle && due.length === 0) return;
        // A run may begin and end between two looks, and so change no stamp.
        if (endsWhenIdle && due.length > 0) planned = undefined;
        yield due;
      }
      const pause = isNew ? LOOK_EVERY_MS : Math.max(LOOK_EVERY_MS, (user + system) / 1000 / CPU_SHARE);
      // It rejects only when the night ends.
      await sleep(pause, undefined, { signal }).catch(() => {});
    }
  }
}
