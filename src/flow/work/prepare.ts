// From a planned job to a ticket that is routed and active in its own worktree.

import { ticketMeta } from '../../../machines/snapshot.ts';
import { AdlcError, oneLine, type Workspace } from '../../repo/index.ts';
import { type ActiveTicket, applyChange, changeOf, loadStore, pointAt, requireTicket } from '../../ticket/index.ts';
import { refreshTicket } from '../decision.ts';
import { hasBuild } from './branch.ts';
import { catchUp } from './catch-up.ts';
import { waitOf } from './overview.ts';
import type { Job } from './plan.ts';
import { bringLocalFiles } from './trial-run.ts';
import { type Child, type Log, runVerb } from './worker.ts';
import { type Claim, install, noteLeftovers, openWorktree, requireOnBranch, requireVacant } from './worktree.ts';

export interface Preparation {
  readonly job: Job;
  readonly claim: Claim;
  /** The tickets to build on. Throws if one of them is not built yet. */
  readonly bases: () => readonly string[];
  readonly log: Log;
  readonly say: (doing: string) => void;
  readonly signal?: AbortSignal;
}

async function runLogged(worktree: Workspace, { job, log, signal }: Preparation, ...words: string[]): Child['ended'] {
  const ended = await runVerb(worktree, job.ticket.id, words, signal);
  log(words[0] ?? '', ended.stdout);
  return ended;
}

/** Confirms the route that the person agreed to: the only step taken in their name. */
async function triageIn(worktree: Workspace, preparation: Preparation): Promise<void> {
  const { isClean, how } = await runLogged(worktree, preparation, 'triage', preparation.job.route, '--planned');
  if (!isClean) throw new AdlcError(`The triage ${oneLine(how, 400)}`);
}

const isRouted = ({ steps, snapshot }: ActiveTicket): boolean => steps.length > 0 && !snapshot.hasTag('unrouted');

/** Whether no code or test is written yet, as after the spec's approval or a run that had no model. */
async function isYetToWrite(worktree: Workspace, id: string): Promise<boolean> {
  const active = requireTicket(worktree, id);
  if (!isRouted(active) || ticketMeta(active.snapshot).waitsFor === 'slices') return true;
  if (waitOf(worktree, active) || active.snapshot.hasTag('boundToRevision')) return false;
  return (await changeOf(worktree, active)).paths.length === 0;
}

export async function prepare(preparation: Preparation): Promise<Workspace> {
  const { job, claim, log, say, signal } = preparation;
  const { id } = job.ticket;
  // A ticket that cannot start gets no worktree.
  if (job.phase === null) {
    job.trial.requireNoFailure();
    preparation.bases();
  }
  say('making its worktree');
  const worktree = await openWorktree(claim, job.start);
  await requireVacant(worktree);
  requireOnBranch(worktree, id);
  if (job.isFromIssue && !loadStore(worktree).tickets.some((ticket) => ticket.id === id))
    applyChange(worktree, { operation: 'create', ticket: job.ticket });

  const conflicts = await catchUp(claim, worktree, (await isYetToWrite(worktree, id)) ? preparation.bases() : []);
  if (conflicts.length > 0) log('conflict', conflicts.join('\n'));
  await bringLocalFiles(claim.home, worktree);
  const isInstalled = claim.record.stage === 'installed';
  if (!isInstalled) {
    say('installing');
    // A manifest with a conflict in it cannot be installed, so that is left to the model too.
    await install(claim.home, worktree.root, log, signal).catch(
      (error) => conflicts.length > 0 || Promise.reject(error),
    );
  }
  if (!isRouted(requireTicket(worktree, id))) {
    say('running the tests as they are');
    // The driver runs only the person's own code, and a model wrote what is built on.
    if (claim.record.builtOn.length === 0 && !job.ticket.sliceOf) await job.trial.pass(worktree, log, signal);
    await triageIn(worktree, preparation);
  }
  if (!isInstalled) claim.update({ stage: 'installed', leftovers: await noteLeftovers(worktree) });

  const active = requireTicket(worktree, id);
  if (active.snapshot.hasTag('finished') || hasBuild(claim.home, id, active)) return worktree;
  pointAt(worktree, active.ticket);
  const { setback = '', needsOnlyTests } = await refreshTicket(worktree, id);
  log('notice', setback);
  // With nobody to ask, this verb runs the tests and decides nothing. If they fail, it is the model's turn.
  if (needsOnlyTests) await runLogged(worktree, preparation, 'next');
  return worktree;
}
