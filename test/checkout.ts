// A checkout whose tickets are built in worktrees of `adlc-pi work`. The gates run in this process, with no pi.
import { Backlog, ticketFor } from '../scripts/harness/backlog.ts';
import { CLEAN_ENV, Project } from '../scripts/harness/project.ts';
import { triage } from '../src/flow/decisions/triage.ts';
import { catchUp } from '../src/flow/work/catch-up.ts';
import { Night } from '../src/flow/work/night.ts';
import { workRows } from '../src/flow/work/overview.ts';
import { planWork } from '../src/flow/work/plan.ts';
import { runAll } from '../src/flow/work/schedule.ts';
import { TicketRun } from '../src/flow/work/ticket-run.ts';
import { Claim, commitWork, openWorktree } from '../src/flow/work/worktree.ts';
import { openWorkspace } from '../src/repo/workspace.ts';
import { Engine } from './engine.ts';

export function checkoutAt(project) {
  const ws = openWorkspace(project.dir, CLEAN_ENV);
  return { project, ws, host: { ...new Engine(project).host, ws } };
}

export const checkoutOf = (tickets, settings = {}, files = {}) =>
  checkoutAt(new Backlog(tickets, { test: 'test ! -e forbidden', ...settings }, files).project);

/** Begins a ticket in a worktree of its own. `stop` commits, as the driver does wherever a run ends. */
export async function begun({ ws }, id, { builtOn = [], route = 'trivial' } = {}) {
  const claim = new Claim(ws, ticketFor(id));
  const worktree = await openWorktree(claim, 'HEAD');
  await catchUp(claim, worktree, builtOn);
  const engine = new Engine(new Project(worktree.root));
  await triage(engine.host, route, id);
  claim.release({ stage: 'installed' });
  return Object.assign(engine, { stop: () => commitWork(worktree, claim.record, 'stopped') });
}

/** Brings a ticket to its acceptance. */
export async function built(checkout, id, { builtOn = [], files = {} } = {}) {
  const engine = await begun(checkout, id, { builtOn });
  await engine.passes({ [`lib/${id}.js`]: `${id}\n`, ...files });
  await engine.passes();
  await engine.stop();
  return engine;
}

/** A night of `work` in this process. No pi is on its PATH, so a ticket stops where a model would start. */
export async function night({ project }) {
  const ws = openWorkspace(project.dir, { ...CLEAN_ENV, PATH: '/usr/bin:/bin' });
  const runs = (await planWork(ws, [])).map((job) => new TicketRun(ws, job, new Night()));
  await runAll(ws, runs, 2);
  return Object.fromEntries(workRows(ws).map((row) => [row.id, row]));
}
