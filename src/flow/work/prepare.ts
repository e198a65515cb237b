// From a planned job to a ticket that is routed and active in its own worktree.

import { ticketMeta } from '../../../machines/snapshot.ts';
import {
  AdlcError,
  branchOf,
  isAncestor,
  MergeConflict,
  mergeInto,
  oneLine,
  packagePath,
  type Workspace,
} from '../../repo/index.ts';
import { type ActiveTicket, changeOf, pointAt, requireTicket } from '../../ticket/index.ts';
import { refreshTicket } from '../decision.ts';
import { waitOf } from './overview.ts';
import type { Job } from './plan.ts';
import { type Log, startChild } from './worker.ts';
import {
  type Claim,
  install,
  mergeCommand,
  noteLeftovers,
  openWorktree,
  requireOnBranch,
  requireVacant,
} from './worktree.ts';

export interface Preparation {
  readonly job: Job;
  readonly claim: Claim;
  /** The tickets to build on. Throws if one of them is not built yet. */
  readonly bases: () => readonly string[];
  readonly log: Log;
  readonly say: (doing: string) => void;
  readonly signal?: AbortSignal;
}

/**
 * Confirms the route that the person agreed to: the only step taken in their name. It runs in a separate process,
 * because running tests marks a process as a model's caller, and every worker would inherit that mark.
 */
async function triageIn(worktree: Workspace, { job, log, signal }: Preparation): Promise<void> {
  const args = [packagePath('bin', 'adlc-pi.js'), 'triage', job.route, `--ticket=${job.ticket.id}`, '--planned'];
  signal?.throwIfAborted();
  const child = startChild(worktree, process.execPath, args);
  child.process.stdout.setEncoding('utf8').on('data', (text) => log('triage', text));
  signal?.addEventListener('abort', child.kill);
  const { isClean, how } = await child.ended;
  signal?.removeEventListener('abort', child.kill);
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

/** Merges the person's latest commit, and the branches of the tickets to build on. */
async function catchUp(worktree: Workspace, { job, claim, bases }: Preparation): Promise<void> {
  const takeIn = async (ref: string, message: string): Promise<void> => {
    if (isAncestor(worktree, ref, 'HEAD')) return;
    // The merged commits may need other dependencies.
    claim.update({ stage: 'filled' });
    await mergeInto(worktree, ref, message).catch((error) => {
      if (!(error instanceof MergeConflict)) throw error;
      throw new AdlcError(`${error.message} Resolve it with \`${mergeCommand(worktree, ref)}\`.`);
    });
  };
  const ids = bases();
  await takeIn(job.start, `Bring ${branchOf(job.ticket.id)} up to date`);
  for (const id of ids) {
    claim.update({ builtOn: [...new Set([...claim.record.builtOn, id])] });
    await takeIn(branchOf(id), `Build on ${branchOf(id)}`);
  }
}

export async function prepare(preparation: Preparation): Promise<Workspace> {
  const { job, claim, log, say, signal } = preparation;
  const { id } = job.ticket;
  // A ticket that cannot start gets no worktree.
  if (job.phase === null) preparation.bases();
  say('making its worktree');
  const worktree = await openWorktree(claim, job.start);
  await requireVacant(worktree);
  requireOnBranch(worktree, id);

  if (await isYetToWrite(worktree, id)) await catchUp(worktree, preparation);
  const isInstalled = claim.record.stage === 'installed';
  if (!isInstalled) {
    say('installing');
    await install(claim.home, worktree.root, log, signal);
  }
  if (!isRouted(requireTicket(worktree, id))) {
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
