// The model proposes an exception, and the person answers it with one key.

import { ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { AdlcError } from '../../base/errors.ts';
import { pretty } from '../../base/json.ts';
import { joinBlocks, joinLines, listFirst } from '../../base/text.ts';
import { lintSpec, specFaults } from '../../checks/spec-lint.ts';
import { describeMarker, gainedMarkers } from '../../rails/markers.ts';
import { recordSteps } from '../../state/steps.ts';
import type { ActiveTicket } from '../../state/ticket-state.ts';
import { requireTicket } from '../../state/ticket-state.ts';
import { describeAmendment } from '../../state/ticket-text.ts';
import { allowedMarkers } from '../../tickets/terms.ts';
import { isCallInFlight, requirePerson, writeProtected } from '../../workspace/authority.ts';
import type { Host, Outcome } from '../../workspace/host.ts';
import { held, passed, undecided } from '../../workspace/host.ts';
import { specPathOf } from '../../workspace/layout.ts';
import type { Workspace } from '../../workspace/workspace.ts';
import { describePosition } from '../gate-text.ts';
import { refreshTicket } from '../refresh.ts';
import {
  applyProposal,
  changedSince,
  digestOf,
  forgetProposal,
  proposalPathOf,
  readWaiting,
  undoInterrupted,
} from './apply.ts';
import { describeProposal } from './question.ts';
import { refreeze } from './refreeze.ts';
import type { ProposedChange } from './request.ts';
import { readProposed, readRequest } from './request.ts';

const [YES, NO, NO_WITH_COMMENT] = ['Yes', 'No', 'No, with a comment for the model'];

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

async function decline(ws: Workspace, active: ActiveTicket, comment: string): Promise<Outcome> {
  const { id } = active.ticket;
  const moved = await recordSteps(ws, active, [{ type: 'person.declined', comment }]);
  forgetProposal(ws, id);
  return passed(
    joinLines(
      'The proposal is refused, and nothing changed.',
      comment && `The person says: ${comment}`,
      describePosition(moved),
    ),
  );
}

/** `rejection` refuses with that comment, without asking. */
export async function answerProposal(
  host: Host,
  options: { ticket?: string; rejection?: string } = {},
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'answer a proposal');
  const active = undoInterrupted(ws, (await refreshTicket(ws, options.ticket)).active);
  const { proposal } = active.snapshot.context;
  if (!proposal) return held(`No proposal waits for an answer. ${describePosition(active)}`);
  if (options.rejection !== undefined) return decline(ws, active, options.rejection.trim());

  const change = readWaiting(ws, active.ticket.id, proposal);
  const outdated = async (state: ActiveTicket): Promise<Outcome | undefined> => {
    const paths = changedSince(ws, change);
    if (paths.length === 0) return undefined;
    const { text } = await decline(ws, state, '');
    return held(
      `${listFirst(paths)} changed while the proposal waited, so it was not applied. It can be proposed again.\n${text}`,
    );
  };
  const early = await outdated(active);
  if (early) return early;
  const refrozen = await refreeze(host, active, change.files);
  const question = await describeProposal(ws, active, proposal, change, refrozen);
  const waits = undecided(host, 'The proposal still waits', 'proposal');
  if (!person) return { ...waits, text: joinBlocks(question.trimEnd(), waits.text) };
  const choice = await person.choose(question, [YES, NO, NO_WITH_COMMENT]);
  const comment = choice === NO_WITH_COMMENT ? await person.write('What should the model do instead?') : '';
  if (choice === undefined || comment === undefined) return waits;
  requirePerson(ws, 'answer a proposal');
  // The person may have taken a step in another terminal, or the model may have proposed something else.
  const now = requireTicket(ws, active.ticket.id);
  if (now.steps.length !== active.steps.length)
    return held(
      `The ticket moved on while the question was open, so this answer changed nothing.\n${describePosition(now)}`,
    );
  if (choice !== YES) return decline(ws, now, comment.trim());
  const late = await outdated(now);
  if (late) return late;
  const amendment = await applyProposal(ws, now, proposal, change, refrozen.freeze);
  // A spec that awaited approval has to pass its gate again.
  const { active: moved } = await refreshTicket(ws, now.ticket.id);
  return passed(`The person agreed. ${describeAmendment(amendment)}\n${describePosition(moved)}`);
}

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
  requireSound(ws, active, change, (await refreeze(host, active, change.files)).freeze);

  forgetProposal(ws, active.ticket.id);
  writeProtected(ws, proposalPathOf(active.ticket.id), pretty(change));
  const proposal = {
    reason,
    scope: change.scope,
    markers: change.markers,
    files: change.files.map(({ path }) => path),
    digest,
  };
  const waiting = await recordSteps(ws, requireTicket(ws), [{ type: 'model.proposed', proposal }]);
  // A pi that the model started has no person, whoever answers its dialogs.
  const answer = host.person && !isCallInFlight(ws) ? await answerProposal(host) : undefined;
  if (!answer || answer.isUndecided)
    return held(`${ticketMeta(waiting.snapshot).doctrine}\n${describePosition(waiting)}`);
  const isApplied = requireTicket(ws).snapshot.context.amendments.length > context.amendments.length;
  return { ...answer, ok: isApplied };
}
