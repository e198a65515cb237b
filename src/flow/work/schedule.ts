// Runs tickets in parallel: each after its dependencies, and never together with one whose scope overlaps.

import { AdlcError, listFirst, listWorkRecords, type Workspace, worktreeOf } from '../../repo/index.ts';
import { isCompleted, loadTicketState, type Ticket } from '../../ticket/index.ts';
import { collisionTest } from '../forecast.ts';
import { notify } from './away.ts';
import { isBuilt, publishQueue } from './overview.ts';
import type { Job } from './plan.ts';
import type { TicketRun } from './ticket-run.ts';

type Collides = (a: Ticket, b: Ticket) => boolean;

/** The tickets that come before this one, and the built ones that would otherwise conflict with it at the merge. */
function basesOf(ws: Workspace, { ticket, after }: Job, collides: Collides): string[] {
  const built = listWorkRecords(ws).flatMap((record) => {
    const worktree = worktreeOf(ws, record);
    const state = worktree && loadTicketState(worktree, record.id);
    return state?.ticket && isBuilt(state) && !record.builtOn.includes(ticket.id) ? state.ticket : [];
  });
  const isMerged = (id: string): boolean => isCompleted(loadTicketState(ws, id).ticket ?? ticket);
  const missing = after.filter((id) => !built.some((other) => other.id === id) && !isMerged(id));
  if (missing.length > 0) throw new AdlcError(`It comes after ${listFirst(missing)}, which is not built yet.`);
  return built.filter((other) => after.includes(other.id) || collides(ticket, other)).map(({ id }) => id);
}

/** `runs` must list each ticket after its dependencies. With `arrivals`, it takes more until they end. */
export async function runAll(
  ws: Workspace,
  runs: readonly TicketRun[],
  jobs: number,
  arrivals?: AsyncIterator<readonly TicketRun[], undefined>,
): Promise<void> {
  const collides = await collisionTest(ws);
  const waiting = new Map(runs.map((run) => [run.job.ticket.id, run]));
  const running = new Map<string, { ticket: Ticket; ended: Promise<unknown> }>();
  const canStart = ({ ticket, after, cause }: Job): boolean =>
    cause !== undefined ||
    (!after.some((id) => waiting.has(id) || running.has(id)) &&
      ![...running.values()].some((other) => collides(ticket, other.ticket)));
  const awaitMore = (): Promise<void> | undefined =>
    arrivals?.next().then(({ value: more }) => {
      for (const run of more ?? []) waiting.set(run.job.ticket.id, run);
      arrival = more && awaitMore();
    });
  let arrival = awaitMore();
  while (waiting.size + running.size > 0 || arrival) {
    for (const [id, run] of waiting) {
      if (running.size >= jobs) break;
      if (!canStart(run.job)) continue;
      waiting.delete(id);
      const ended = run
        .run(() => basesOf(ws, run.job, collides))
        .then(() => {
          running.delete(id);
          // No ticket waits for the command, but the process does.
          if (run.isOnRecord) void notify(ws, run.job);
        });
      running.set(id, { ticket: run.job.ticket, ended });
    }
    publishQueue(
      ws,
      [...waiting.values()].map(({ job }) => job.ticket),
    );
    await Promise.race([...running.values().map(({ ended }) => ended), ...(arrival ? [arrival] : [])]);
  }
}
