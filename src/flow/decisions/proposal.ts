// The model proposes an exception, and the person answers it with one key.

import { ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { AdlcError } from '../../repo/errors.ts';
import type { Host, Outcome } from '../../repo/host.ts';
import { held, passed } from '../../repo/host.ts';
import { specPathOf } from '../../repo/layout.ts';
import { joinLines, listFirst } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { isCallInFlight } from '../../repo/workspace-authority.ts';
import { describeMarker, gainedMarkers } from '../../tests/markers.ts';
import { lintSpec, specFaults } from '../../tests/spec-lint.ts';
import type { ActiveTicket } from '../../ticket/state.ts';
import { requireTicket } from '../../ticket/state.ts';
import { recordSteps } from '../../ticket/steps.ts';
import { describeAmendment } from '../../ticket/ticket-text.ts';
import { allowedMarkers } from '../../ticket/tickets-terms.ts';
import { type Decision, decide, recordAnswer, YES } from '../decision.ts';
import { describePosition } from '../gates/lifecycle-gate-text.ts';
import { refreshTicket } from '../lifecycle-refresh.ts';
import {
  applyProposal,
  changedSince,
  digestOf,
  forgetProposal,
  keepWaiting,
  readWaiting,
  undoInterrupted,
} from './amendment.ts';
import type { ProposedChange } from './proposal-request.ts';
import { readProposed, readRequest } from './proposal-request.ts';
import { describeProposal } from './proposals-question.ts';
import { onlyMendsOwnRails, refreeze } from './refreeze.ts';

/** A file that is no rail may hold no marker that the ticket would not allow, or the P4 gate would hold on it. */
function requireSound(
  ws: Workspace,
  active: ActiveTicket,
  { markers, files }: ProposedChange,
  freeze: Freeze | undefined,
): void {
  const allowed: readonly string[] = [...allowedMarkers(active.ticket), ...markers];
  const edits = files.map(({ path, content }) => ({
    path,
    before: readProposed(ws, path),
    after: content === null ? undefined : Buffer.from(content),
  }));
  const inRails = freeze?.markers?.slice(active.snapshot.context.freeze?.markers?.length);
  const [undeclared] = gainedMarkers(edits, (_, marker) => allowed.includes(marker), inRails).gained;
  if (undeclared) throw new AdlcError(`${describeMarker(undeclared)}. Name it under "markers" too, or take it out.`);
  const spec = files.find(({ path }) => path === specPathOf(active.ticket.id));
  const faults = spec && active.snapshot.context.approvedSpec ? specFaults(lintSpec(spec.content ?? '')) : [];
  if (faults.length > 0) throw new AdlcError(faults.join('\n'));
}

async function decline(host: Host, active: ActiveTicket, comment = ''): Promise<Outcome> {
  const moved = await recordAnswer(host, active, [{ type: 'person.declined', comment }]);
  forgetProposal(host.ws, active.ticket.id);
  return passed(
    joinLines(
      'The proposal is refused, and nothing changed.',
      comment && `The person says: ${comment}`,
      describePosition(moved),
    ),
  );
}

/** The proposal that waits, once an interrupted yes has been taken back. `outdated` says why it cannot be applied. */
function waitingProposal(ws: Workspace, found: ActiveTicket) {
  const active = undoInterrupted(ws, found);
  const { proposal } = active.snapshot.context;
  if (!proposal) throw new AdlcError('No proposal waits for an answer.');
  const change = readWaiting(ws, active.ticket.id, proposal);
  const paths = changedSince(ws, change);
  const outdated =
    paths.length > 0 &&
    `${listFirst(paths)} changed while the proposal waited, so it was not applied. It can be proposed again.`;
  return { active, proposal, change, outdated };
}

export const proposalDecision: Decision = {
  waitsFor: 'proposal',
  unanswered: ['The proposal still waits', 'proposal'],
  async question(host, found) {
    const { active, proposal, change, outdated } = waitingProposal(host.ws, found);
    if (outdated) return { title: 'Drop the proposal?', body: outdated, answers: [YES] };
    const body = await describeProposal(host.ws, active, proposal, change, await refreeze(host, active, change.files));
    const withComment = {
      id: 'comment',
      label: 'No, with a comment for the model',
      asks: 'What should the model do instead?',
    };
    return { title: 'Allow this exception?', body, answers: [YES, { id: 'no', label: 'No' }, withComment] };
  },
  async take(host, found, { id, comment }) {
    const { ws } = host;
    if (id !== YES.id) return decline(host, undoInterrupted(ws, found), comment);
    const { active, proposal, change, outdated } = waitingProposal(ws, found);
    if (outdated) return held(`${outdated}\n${(await decline(host, active)).text}`);
    const { freeze } = await refreeze(host, active, change.files);
    const amendment = await applyProposal(host, active, proposal, change, freeze);
    // A spec that awaited approval has to pass its gate again.
    const { active: moved } = await refreshTicket(ws, active.ticket.id);
    return passed(`The person agreed. ${describeAmendment(amendment)}\n${describePosition(moved)}`);
  },
};

/** `rejection` refuses with that comment, without asking. */
export const answerProposal = (
  host: Host,
  { ticket, rejection }: { ticket?: string; rejection?: string } = {},
): Promise<Outcome> =>
  decide(host, proposalDecision, ticket, rejection === undefined ? undefined : { id: 'no', comment: rejection.trim() });

/** `isInvited` says that the person has asked for a proposal, so one that they refused earlier may come again. */
export async function propose(host: Host, input: unknown, cwd: string, isInvited = false): Promise<Outcome> {
  const { ws } = host;
  const active = undoInterrupted(ws, (await refreshTicket(ws)).active);
  const { reason, change } = readRequest(ws, active, input, cwd);
  const digest = digestOf(change);
  const { context } = active.snapshot;
  if (context.declined.includes(digest) && !isInvited)
    return held(
      'The person has refused this same proposal, so it is not put to them again. Find another way, or end your reply with "TICKET-BLOCKED: <reason>".',
    );
  if (context.proposal?.digest === digest) return held(ticketMeta(active.snapshot).doctrine);
  const refrozen = await refreeze(host, active, change.files);
  requireSound(ws, active, change, refrozen.freeze);

  forgetProposal(ws, active.ticket.id);
  keepWaiting(ws, active.ticket.id, change);
  const proposal = {
    reason,
    scope: change.scope,
    markers: change.markers,
    files: change.files.map(({ path }) => path),
    digest,
  };
  const waiting = await recordSteps(ws, requireTicket(ws), [{ type: 'model.proposed', proposal }]);
  if (context.openComment && !context.block && (await onlyMendsOwnRails(ws, active, change, refrozen))) {
    const amendment = await applyProposal(host, waiting, proposal, change, refrozen.freeze, context.openComment);
    return passed(
      `${describeAmendment(amendment)} The person sees it at acceptance.\n${describePosition(requireTicket(ws))}`,
    );
  }
  // A pi that the model started has no person, whoever answers its dialogs.
  const answer = host.person && !isCallInFlight(ws) ? await answerProposal(host) : undefined;
  if (!answer || answer.isUndecided)
    return held(`${ticketMeta(waiting.snapshot).doctrine}\n${describePosition(waiting)}`);
  const isApplied = requireTicket(ws).snapshot.context.amendments.length > context.amendments.length;
  return { ...answer, ok: isApplied };
}
