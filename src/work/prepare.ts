// From a planned job to a ticket that is routed and active in its own worktree.

import { ticketMeta } from '../../machines/snapshot.ts';
import { AdlcError } from '../base/errors.ts';
import { packagePath } from '../base/package.ts';
import { oneLine } from '../base/text.ts';
import { mergeInto } from '../git/worktree.ts';
import { refreshTicket } from '../lifecycle/refresh.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { pointAt } from '../tickets/pointer.ts';
import { branchOf } from '../workspace/work-records.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { startChild } from './child.ts';
import type { Claim } from './claim.ts';
import type { Log } from './log.ts';
import type { Job } from './plan.ts';
import { install, noteLeftovers, openWorktree, requireOnBranch, requireVacant } from './worktree.ts';

export interface Preparation {
  readonly job: Job;
  readonly claim: Claim;
  /** The tickets to build on. Throws where one that must come first is not built. */
  readonly bases: () => readonly string[];
  readonly log: Log;
  readonly say: (doing: string) => void;
  readonly signal?: AbortSignal;
}

/**
 * The one step taken in the person's name, for the route that they agreed to. It runs the project's tests, which would
 * mark this process as a model's caller, and so every worker as its descendant. Hence a process of its own.
 */
async function triageIn(worktree: Workspace, { job, log, signal }: Preparation): Promise<void> {
  const args = [packagePath('bin', 'adlc-pi.js'), 'triage', job.route, `--ticket=${job.ticket.id}`, '--yes'];
  signal?.throwIfAborted();
  const child = startChild(worktree, process.execPath, args);
  child.process.stdout.setEncoding('utf8').on('data', (text) => log('triage', text));
  signal?.addEventListener('abort', child.kill);
  const { isClean, how } = await child.ended;
  signal?.removeEventListener('abort', child.kill);
  if (!isClean) throw new AdlcError(`The triage ${oneLine(how, 400)}`);
}

const isRouted = (worktree: Workspace, id: string): boolean => {
  const { steps, snapshot } = requireTicket(worktree, id);
  return steps.length > 0 && ticketMeta(snapshot).decision !== 'triage';
};

export async function prepare(preparation: Preparation): Promise<Workspace> {
  const { job, claim, log, say, signal } = preparation;
  const { id } = job.ticket;
  // A ticket that cannot start gets no worktree.
  if (job.phase === null) preparation.bases();
  say('making its worktree');
  const worktree = await openWorktree(claim, job.start);
  await requireVacant(worktree);
  requireOnBranch(worktree, id);

  // Until a ticket's own work begins, its branch takes in what it is to be built on.
  if (!isRouted(worktree, id) || ticketMeta(requireTicket(worktree, id).snapshot).waiting === 'slices') {
    const bases = preparation.bases();
    await mergeInto(worktree, job.start, `Bring ${branchOf(id)} up to date`);
    for (const base of bases) {
      await mergeInto(worktree, branchOf(base), `Build on ${branchOf(base)}`);
      claim.update({ builtOn: [...new Set([...claim.record.builtOn, base])], stage: 'filled' });
    }
  }
  const isInstalled = claim.record.stage === 'installed';
  if (!isInstalled) {
    say('installing');
    await install(claim.home, worktree.root, log, signal);
  }
  if (!isRouted(worktree, id)) {
    say('running the tests as they are');
    await triageIn(worktree, preparation);
  }
  if (!isInstalled) claim.update({ stage: 'installed', leftovers: await noteLeftovers(worktree) });

  const { ticket, snapshot } = requireTicket(worktree, id);
  if (snapshot.hasTag('finished')) return worktree;
  pointAt(worktree, ticket);
  log('notice', (await refreshTicket(worktree, id)).setback ?? '');
  return worktree;
}
