// The person sends a result out as a pull request. Unless they have accepted it already, merging that accepts it.

import { ticketMeta } from '../../../machines/snapshot.ts';
import { buildPacket, recordDelivery, ticketsOnBranch, writePacket } from '../../proof/index.ts';
import {
  AdlcError,
  branchOf,
  changeRepo,
  currentBranch,
  type Host,
  held,
  homeOf,
  joinLines,
  type Outcome,
  ownWorkRecord,
  PROCESS_TAG,
  passed,
  requireCommit,
  requirePerson,
  type WorkRecord,
} from '../../repo/index.ts';
import { type ActiveTicket, activePointer, hasStepAt, idsWithSlices, requireTicket } from '../../ticket/index.ts';
import { advance, refreshAndRetest } from '../advance.ts';
import { forgetCommit, isCommitPending, requestCommit } from '../commit.ts';
import { connectForge } from '../forge/connect.ts';
import { basesOn, findPull, targetOf, writePull } from '../forge/pulls.ts';
import { Remote } from '../forge/remote.ts';
import { waitsForBases } from '../forge/standing.ts';
import { describePosition } from '../gates/gate-run.ts';
import { Claim, commitWork, requireWholeOnBranch } from '../work/worktree.ts';
import { completeAndCommit, finishCommit } from './finish-commit.ts';

const awaitsAcceptance = ({ snapshot }: ActiveTicket): boolean => ticketMeta(snapshot).waitsFor === 'acceptance';

/** Takes the step. With `commit`, the P7 gate commits the ticket. */
export async function deliver({ ws, person }: Host, active: ActiveTicket, commit?: true): Promise<ActiveTicket> {
  if (ownWorkRecord(ws)) await requireWholeOnBranch(ws, active);
  const packet = await buildPacket(ws, active);
  if (packet.revision !== active.snapshot.context.reviewed)
    throw new AdlcError('The code has changed since its review, so it needs the gates again.');
  forgetCommit(ws, active.ticket.id);
  const files = { packet: writePacket(ws, packet), before: packet.before, after: packet.after };
  return recordDelivery(ws, active, { revision: packet.revision, commit }, files, person);
}

async function commitInWorktree(
  host: Host,
  home: Host['ws'],
  record: WorkRecord,
  found: ActiveTicket,
): Promise<Outcome> {
  const [{ ws }, { id }] = [host, record];
  // `accept --merge` has the claim already when this is its answer.
  const claim = record.owner === PROCESS_TAG ? undefined : new Claim(home, found.ticket);
  try {
    const active = awaitsAcceptance(found) ? await deliver(host, found) : found;
    const outcome = active.snapshot.hasTag('finished')
      ? passed('')
      : await advance(host, { ticket: id, only: 'distill' });
    await commitWork(ws, record, ticketMeta(requireTicket(ws, id).snapshot).pill);
    return outcome.ok ? passed('') : outcome;
  } finally {
    claim?.release();
  }
}

/** A commit on the trunk would count as the merge, so there the ticket gets a branch first. */
async function commitInCheckout(host: Host, trunk: string, found: ActiveTicket): Promise<Outcome> {
  const [{ ws }, { id }] = [host, found.ticket];
  const isCommitted = (): boolean =>
    hasStepAt(ws, 'HEAD', requireTicket(ws, id).steps.at(-1)) && !isCommitPending(ws, id);
  if (found.snapshot.hasTag('finished') && isCommitted()) return passed('');
  const switches = [null, trunk].includes(currentBranch(ws));
  if (switches) await changeRepo(ws, ['switch', '--quiet', '--create', branchOf(id)]);
  const told = (outcome: Outcome): Outcome => ({
    ...outcome,
    text: joinLines(switches && `You are now on the branch ${branchOf(id)}.`, outcome.text),
  });
  const finished = await finishCommit(host, { ticket: id, commits: true });
  if (finished && (!finished.ok || isCommitted())) return told(finished);
  const active = awaitsAcceptance(found) ? await deliver(host, found, true) : found;
  await requestCommit(ws, active);
  return told(await completeAndCommit(host, active));
}

/** Each step can be repeated, so running it again finishes a run that failed or was killed. */
export async function openPullRequest(host: Host, named?: string): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'open a pull request');
  const record = ownWorkRecord(ws);
  const id = named ?? record?.id ?? activePointer(ws)?.id ?? (await ticketsOnBranch(ws)).at(-1);
  const known = requireTicket(ws, id);
  const { active: found, setback } = known.snapshot.hasTag('enforcing')
    ? await refreshAndRetest(host, id)
    : { active: known };
  if (!found.snapshot.hasTag('finished') && (!found.snapshot.hasTag('reviewed') || found.snapshot.hasTag('paused')))
    return held(
      `${setback ?? 'A pull request needs a ticket that has passed its review.'}\n${describePosition(found)}`,
    );

  const home = homeOf(ws, record);
  const forge = await connectForge(home);
  await forge.access();
  const remote = new Remote(home, forge.address);
  await remote.fetch();
  if (hasStepAt(home, remote.trunkRef, found.steps.at(-1))) return passed(`${found.ticket.id} is merged already.`);
  const { open } = basesOn(home, remote, found);
  const base = targetOf(home, remote, open);
  if (!base) return held(waitsForBases(open));

  const committed = await (record
    ? commitInWorktree(host, home, record, found)
    : commitInCheckout(host, remote.trunk, found));
  if (!committed.ok)
    return held(joinLines(committed.text, 'No pull request yet. Once that is done, run `adlc-pi pr`.'));
  const active = requireTicket(ws, found.ticket.id);
  const own = record ? null : currentBranch(ws);
  const branch = own && own !== remote.trunk ? own : branchOf(active.ticket.id);
  await remote.push(requireCommit(home, record ? `refs/heads/${branch}` : 'HEAD'), branch);
  const ids = record
    ? idsWithSlices(active)
    : [...new Set([...(await ticketsOnBranch(ws, remote.trunkRef)), active.ticket.id])];
  const earlier = await findPull({ home, forge, remote }, active.ticket.id, active.steps, branch);
  const isOpen = earlier?.state === 'open';
  const pull = await writePull(forge, remote, { home, ws, active, ids, branch, base }, isOpen ? earlier : undefined);
  const accepts = active.snapshot.context.accepted === null && 'Merging it accepts the ticket.';
  return passed(joinLines(committed.text, `${isOpen ? 'Updated' : 'Opened'} ${pull.url}`, accepts));
}
