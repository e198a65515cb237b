// Runs tickets in parallel: each after its dependencies, and never together with one whose scope overlaps.

import type { Workspace } from '../../repo/index.ts';
import { notify } from './away.ts';
import { basesOf, collisionTest } from './overlap.ts';
import { publishQueue } from './overview.ts';
import type { Job } from './plan.ts';
import type { TicketRun } from './ticket-run.ts';

/** `runs` must list each ticket after its dependencies. With `arrivals`, it takes more until they end. */
export async function runAll(
  ws: Workspace,
  runs: readonly TicketRun[],
  jobs: number,
  arrivals?: AsyncIterator<readonly TicketRun[], undefined>,
): Promise<void> {
  const collides = await collisionTest(ws);
  let waiting = new Map(runs.map((run) => [run.job.ticket.id, run]));
  const running = new Map<string, { job: Job; ended: Promise<unknown> }>();
  const canStart = (job: Job): boolean =>
    job.cause !== undefined ||
    (![...job.after, ...job.builtOn].some((id) => waiting.has(id) || running.has(id)) &&
      !running.values().some((other) => collides(job, other.job)));
  const awaitMore = (): Promise<void> | undefined =>
    arrivals?.next().then(({ value: more }) => {
      for (const run of more ?? []) {
        const entry = [run.job.ticket.id, run] as const;
        // A pull request that has come back goes first, so that nothing is built on what was turned down.
        waiting = run.job.errand?.standing.pull ? new Map([entry, ...waiting, entry]) : waiting.set(...entry);
      }
      arrival = more && awaitMore();
    });
  let arrival = awaitMore();
  while (waiting.size + running.size > 0 || arrival) {
    for (const [id, run] of waiting) {
      if (running.size >= jobs) break;
      if (!canStart(run.job)) continue;
      waiting.delete(id);
      const ended = run
        .run(() => basesOf(ws, run.job))
        .then(() => {
          running.delete(id);
          // A ticket that was just shaped keeps its place before those that have not begun.
          if (run.snapshot.matches('queued')) waiting = new Map([[id, run], ...waiting]);
          // No ticket waits for the command, but the process does.
          else if (run.isOnRecord) void notify(ws, run.job);
        });
      running.set(id, { job: run.job, ended });
    }
    publishQueue(
      ws,
      [...waiting.values()].map(({ job }) => job.ticket),
    );
    await Promise.race([...running.values().map(({ ended }) => ended), ...(arrival ? [arrival] : [])]);
  }
}
