// The model proposes an exception, and the person answers it with one key.

import { ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze, Proposal } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  Globs,
  type Host,
  held,
  isCallInFlight,
  isOurs,
  isSnapshot,
  joinBlocks,
  joinLines,
  listFirst,
  type Outcome,
  oneLine,
  passed,
  specPathOf,
  visible,
  type Workspace,
} from '../../repo/index.ts';
import { renderPatches } from '../../review/index.ts';
import {
  approvedCommands,
  commandsIn,
  describeMarker,
  gainedMarkers,
  lintSpec,
  railsOf,
  specFaults,
  takeFreeze,
} from '../../tests/index.ts';
import {
  type ActiveTicket,
  allowedMarkers,
  changeOf,
  describeAmendment,
  ownershipOf,
  recordSteps,
  requireTicket,
} from '../../ticket/index.ts';
import { type Decision, decide, recordAnswer, refreshTicket, YES } from '../decision.ts';
import { describePosition } from '../gates/gate-run.ts';
import {
  amendedFiles,
  applyProposal,
  changedSince,
  diffOf,
  digestOf,
  forgetProposal,
  keepWaiting,
  readWaiting,
  undoInterrupted,
} from './amendment.ts';
import { type ProposedChange, type ProposedFile, readProposed, readRequest } from './proposal-request.ts';
import { onlyMendsOwnRails, type Refreeze, refreeze, withTidyRails } from './refreeze.ts';

// A proposal as the person reads it: all that a yes would allow, and nothing hidden.

const WARNINGS: Readonly<Record<NonNullable<Refreeze['weakness']>, string>> = {
  'not-red': 'The amended rail is no longer red: it passes with the code from before the ticket.',
  'none-left': 'The rails are no longer red: no test that was written for this ticket is left.',
};

/** A yes vouches for a whole file, so it also covers what the P4 gate would have asked about in that file. */
async function earlierChanges(
  ws: Workspace,
  active: ActiveTicket,
  files: readonly ProposedFile[],
): Promise<{ paths: string[]; diff: string } | undefined> {
  const { freeze } = active.snapshot.context;
  const agreed = amendedFiles(ws, active);
  const paths = files.map(({ path }) => path).filter((path) => !isOurs(path) && !agreed.has(path));
  if (!freeze || paths.length === 0) return undefined;
  const [now, change] = [await takeFreeze(ws, active.ticket, freeze), await changeOf(ws, active)];
  const [rails, scope] = [railsOf(ws, active.ticket, freeze), ownershipOf(ws, active).scope];
  const isInQuestion = (path: string): boolean =>
    rails.has(path)
      ? now.rails[path] !== freeze.rails[path]
      : now.runner[path] !== freeze.runner[path] ||
        (change.paths.includes(path) && (isSnapshot(path) || !scope.matches(path)));
  const unseen = paths.filter(isInQuestion);
  const patches = await renderPatches(ws, change.baseline.tree, change.tree, unseen);
  return unseen.length > 0 ? { paths: unseen, diff: patches.join('') } : undefined;
}

/** A new heading can make a criterion of a line that the diff does not show. */
function newCommands(ws: Workspace, active: ActiveTicket, files: readonly ProposedFile[]): string[] {
  const spec = active.snapshot.context.approvedSpec && files.find(({ path }) => path === specPathOf(active.ticket.id));
  const known = approvedCommands(ws, active);
  const criteria = spec ? lintSpec(spec.content ?? '').map(({ text }) => text) : [];
  return commandsIn(criteria).filter((command) => !known.includes(command));
}

/** The summary comes first, so that no reason or diff, however long, pushes a part of it off the first screen. */
export async function describeProposal(
  ws: Workspace,
  active: ActiveTicket,
  { reason }: Proposal,
  { scope, markers, files }: ProposedChange,
  { weakness }: Refreeze,
): Promise<string> {
  const opensAll = new Globs(scope).readings.some(({ base, coversBase }) => base === '' && coversBase);
  const byVerb = Map.groupBy(files, ({ before, content }) =>
    content === null ? 'Deletes' : before === null ? 'Creates' : 'Changes',
  );
  const { block } = active.snapshot.context;
  const commands = newCommands(ws, active, files);
  const earlier = await earlierChanges(ws, active, files);
  const text = joinBlocks(
    joinLines(
      scope.length > 0 && `Adds to the scope${opensAll ? ', which then holds every file' : ''}: ${scope.join(', ')}`,
      markers.length > 0 && `Allows the markers: ${markers.join(', ')}`,
      ...[...byVerb].map(([verb, group]) => `${verb}: ${listFirst(group.map(({ path }) => path))}`),
      weakness && WARNINGS[weakness],
      block && `Also resumes the ticket, which is blocked: ${oneLine(block.reason, 200)}`,
      earlier && `Also vouches for earlier changes, shown last, to: ${listFirst(earlier.paths)}`,
      ...commands.map((command) => `Adds a command for the P4 gate to run: ${command}`),
    ),
    `The model says: ${reason}`,
    diffOf(ws, files).trimEnd(),
    earlier && `From before the ticket until now:\n${earlier.diff}`,
  );
  return visible(text);
}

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
  const { reason, change: asked } = readRequest(ws, active, input, cwd);
  const change = await withTidyRails(host, active, asked);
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
