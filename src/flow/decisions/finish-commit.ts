// `accept --commit` on a ticket that is accepted already: it goes on from wherever an earlier run stopped.

import { ticketMeta } from '../../../machines/snapshot.ts';
import { type Host, held, joinLines, type Outcome, passed, requirePerson } from '../../repo/index.ts';
import {
  type ActiveTicket,
  applyChange,
  changeOf,
  isActive,
  isCompleted,
  loadTicketState,
} from '../../ticket/index.ts';
import { advance } from '../advance.ts';
import { commitRequest, commitTicket, isCommitPending, requestCommit } from '../commit.ts';

export interface CommitOptions {
  readonly ticket?: string;
  /** The person asks for a commit now, whatever they answered at acceptance. */
  readonly commits?: boolean;
  /** The person's own commit message. */
  readonly message?: string;
}

export interface CommitOutcome extends Outcome {
  /** The acceptance stands, and the commit that was asked for is still to be finished. */
  readonly isUncommitted?: boolean;
}

const isAccepted = ({ snapshot }: ActiveTicket): boolean =>
  ticketMeta(snapshot).gate === 'distill' || snapshot.hasTag('finished');

async function complete(host: Host, active: ActiveTicket): Promise<string> {
  const { ticket, snapshot } = active;
  // The record is whole only when the ticket is complete, so the P7 gate makes the commit.
  if (!snapshot.hasTag('finished')) {
    const { ok, text } = await advance(host, { ticket: ticket.id, only: 'distill' });
    return joinLines(text, !ok && 'Nothing was committed yet. The commit is made when the P7 gate passes.');
  }
  if (!isCompleted(ticket)) applyChange(host.ws, { operation: 'complete', ticket: { ...ticket, completed: true } });
  return commitTicket(host, active);
}

/** For an accepted ticket whose commit has been requested. */
export async function completeAndCommit(host: Host, active: ActiveTicket): Promise<CommitOutcome> {
  const text = await complete(host, active);
  return isCommitPending(host.ws, active.ticket.id) ? { ...held(text), isUncommitted: true } : passed(text);
}

/** Undefined where there is no commit to finish, so that the call is about an acceptance. */
export async function finishCommit(host: Host, options: CommitOptions): Promise<CommitOutcome | undefined> {
  const { ws } = host;
  const named = loadTicketState(ws, options.ticket);
  if (ticketMeta(named.snapshot).waitsFor === 'acceptance') return undefined;
  // The ticket may be active no longer, and the next slice may have taken its place.
  const latest = options.ticket === undefined ? commitRequest(ws) : undefined;
  const active = latest && (!latest.isMade || !isActive(named)) ? loadTicketState(ws, latest.ticket) : named;
  if (!isActive(active) || !isAccepted(active)) return undefined;
  const { id } = active.ticket;
  const isPending = isCommitPending(ws, id);
  if (!isPending && !options.commits) return undefined;
  requirePerson(ws, 'commit an accepted result');
  if (!isPending) {
    const { uncommitted, revision } = await changeOf(ws, active);
    if (commitRequest(ws, id)?.isMade || uncommitted.length === 0) return passed(`${id} is committed already.`);
    if (revision !== active.snapshot.context.reviewed)
      return {
        ...held(
          `Nothing was committed: the code has changed since ${id} was accepted. \`adlc-pi reopen\` has it checked.`,
        ),
        isUncommitted: true,
      };
  }
  await requestCommit(ws, active, options.message);
  return completeAndCommit(host, active);
}
