// A pull request may finish a ticket, but not loosen it.

import { phaseOf } from '../../../machines/snapshot.ts';
import {
  canonical,
  catching,
  Globs,
  isBadInput,
  isOurs,
  isRecord,
  readFromTree,
  splitLines,
} from '../../repo/index.ts';
import {
  describeMarker,
  type FoundMarker,
  gainedMarkers,
  isAllowedInRails,
  MAX_SCANNED_BYTES,
  markersIn,
} from '../../tests/index.ts';
import {
  breakFor,
  describeAmendment,
  entriesFor,
  isCompleted,
  isHashOf,
  loosenings,
  replay,
  STEP,
  stepsOf,
  type Terms,
  type Ticket,
  termsOf,
  withShape,
} from '../../ticket/index.ts';
import { error, type PullRequest, type Remark, type WorkedTicket, warning } from './pull-request.ts';

// Whether a suppression says why it is there.

/** Where each tool takes a reason. The last is any comment after the marker. */
const REASONS = [
  /lint-disable.*?\s--+\s(.*)/,
  /biome-ignore[^:]*:(.*)/,
  /@ts-[\w-]+(.*)/,
  /(?:#\[ignore\s*=|\breason\s*=|(?:@Disabled|\bt\.Skipf?|\b(?:t|pytest|unittest)\.skip)\()\s*["'`](.*)/,
  /# (?:noqa|type: ignore).*?\s-+\s(.*)/,
  /.*\S\s+(?:\/\/|\/\*|#)\s(.*)/,
];
const COMMENT_LINE = /^\s*(?:\/\/|\/\*|#\s)(.*)/;

/** A reason stands on the marker's line, or in a comment just above it. `.only(` has no good one. */
export function isExplained({ path, lineNo, marker, line }: FoundMarker, file: Buffer | undefined): boolean {
  const above = splitLines(String(file))[lineNo - 2] ?? '';
  const hasMarker = (text: string): boolean => markersIn(path, Buffer.from(text)).length > 0;
  const reasons = [...REASONS.map((shape) => shape.exec(line)?.[1]), COMMENT_LINE.exec(above)?.[1]];
  return (
    isAllowedInRails(marker) && reasons.some((text) => text && /\p{L}{2}/u.test(text) && !hasMarker(`# ${text.trim()}`))
  );
}

const isRecordedUpdate = ({ head }: PullRequest, ticket: Ticket): boolean =>
  entriesFor(head.ledger, ticket.id).some(
    ({ gate, data }) => gate === 'ticket-update' && isRecord(data) && isHashOf(ticket, data.ticketHash),
  );

const changeRemark = (pr: PullRequest, ticket: Ticket, how: string): Remark =>
  isRecordedUpdate(pr, ticket)
    ? warning(`The person's recorded edit of ${ticket.id} ${how}: review it.`)
    : error(`An edit of ticket ${ticket.id} ${how}. Make it with adlc-pi ticket update, which records it.`);

/** A ticket with no rails and no steps never entered the lifecycle, and may simply be closed. */
function mayBeClosed({ head: { ledger } }: PullRequest, { id, rails }: Ticket): boolean {
  if (breakFor(ledger, id)) return false;
  const steps = catching(isBadInput, () => stepsOf(ledger, id)) ?? [];
  const context = catching(isBadInput, () => replay(steps))?.context;
  if (context?.accepted || context?.delivered) return true;
  if (!rails?.length && steps.every(({ event }) => event.type === 'ticket.opened')) return true;
  // An acceptance from outside pi has only this entry. One from before the ticket last moved no longer counts.
  const last = entriesFor(ledger, id).findLast(({ type }) => type === STEP || type === 'p6-acceptance-packet');
  return last?.type === 'p6-acceptance-packet';
}

/** A ticket that was completed on the base counts too if it has moved since, as one does that was reopened. */
function checkCompleted(pr: PullRequest, worked: readonly WorkedTicket[]): Remark[] {
  return [...pr.head.tickets.values()].filter(isCompleted).flatMap((ticket) => {
    const before = pr.fork.tickets.get(ticket.id);
    const isOlder = before && isCompleted(before) && !worked.some(({ id }) => id === ticket.id);
    return isOlder || mayBeClosed(pr, before ?? ticket)
      ? []
      : error(`Ticket ${ticket.id} was marked completed, with no acceptance on the record.`);
  });
}

/** The base's ticket, with what the model added where the person left that to it. Only such a step replays. */
const asShaped = (ticket: Ticket, worked: readonly WorkedTicket[]): Ticket =>
  (worked.find(({ id }) => id === ticket.id)?.steps ?? []).reduce(
    (known, { event }) => (event.type === 'model.shaped' ? withShape(known, event) : known),
    ticket,
  );

function checkBaseTicket(pr: PullRequest, before: Ticket, shaped: Ticket): Remark[] {
  const { id } = before;
  const after = pr.head.tickets.get(id);
  if (!after) {
    const isArchived =
      pr.head.archived.has(id) && (isCompleted(before) || !before.rails?.length || mayBeClosed(pr, before));
    return isArchived ? [] : [error(`Ticket ${id} of the base branch was removed.`)];
  }
  const comparable = (ticket: Ticket): string => canonical({ ...ticket, completed: undefined, edges: undefined });
  return [before, shaped].some((known) => comparable(known) === comparable(after))
    ? []
    : [changeRemark(pr, after, loosenings(termsOf(shaped), termsOf(after)).join(', ') || 'changes its text')];
}

function checkWorkedTicket(pr: PullRequest, { id, steps, snapshot }: WorkedTicket): Remark[] {
  const ticket = pr.head.tickets.get(id);
  const isUnderWay = !snapshot.context.accepted && steps.some(({ event }) => event.type !== 'ticket.opened');
  const unaccepted =
    isUnderWay && !(ticket && isCompleted(ticket))
      ? [warning(`Ticket ${id} is still in ${phaseOf(snapshot)}: no one has accepted its work.`)]
      : [];
  if (!ticket)
    return pr.head.archived.has(id)
      ? unaccepted
      : [error(`Ticket ${id} has steps in the ledger, but is not in the store.`)];
  const terms = steps.at(-1)?.terms;
  const loosened = terms
    ? loosenings({ ...terms, rails: snapshot.context.freeze?.globs ?? terms.rails }, termsOf(ticket))
    : [];
  return [
    ...(loosened.length > 0 ? [changeRemark(pr, ticket, loosened.join(', '))] : []),
    ...snapshot.context.amendments.map((amendment) =>
      warning(
        `${amendment.underComment ? 'The model' : 'The person'} amended ${id}: ${amendment.reason} ${describeAmendment(amendment)}`,
      ),
    ),
    ...snapshot.context.waivers.map(({ text, phase }) =>
      warning(`The person waived this in ${phase} of ${id}: ${text.split('\n', 1)[0]}`),
    ),
    ...unaccepted,
  ];
}

export function checkTickets(pr: PullRequest, worked: readonly WorkedTicket[]): Remark[] {
  const unfrozen = [...pr.head.tickets.values()].filter(
    ({ id, rails }) =>
      rails?.length && !pr.fork.tickets.has(id) && !worked.some((ticket) => ticket.id === id && ticket.frozenBy),
  );
  return [
    ...[...pr.fork.tickets.values()].flatMap((ticket) => checkBaseTicket(pr, ticket, asShaped(ticket, worked))),
    ...checkCompleted(pr, worked),
    ...worked.flatMap((ticket) => checkWorkedTicket(pr, ticket)),
    ...unfrozen.map(({ id }) =>
      warning(`Ticket ${id} is new and has no recorded freeze, so its rails are not checked until it is merged.`),
    ),
  ];
}

/**
 * A suppression is allowed if an open ticket on the base declares it, or a ticket did at its last recorded step.
 * A branch with no ticket has nowhere to declare one, so there a reason beside it is enough.
 */
export async function checkSuppressions(pr: PullRequest, worked: readonly WorkedTicket[]): Promise<Remark[]> {
  const declaring: (Terms & { amended?: readonly string[] })[] = [
    ...[...pr.base.tickets.values()].filter((ticket) => !isCompleted(ticket)).map(termsOf),
    ...worked.flatMap(({ id, steps, snapshot }) => {
      const terms = steps.at(-1)?.terms;
      const isUnrecorded =
        pr.fork.tickets.has(id) && !isRecordedUpdate(pr, pr.head.tickets.get(id) ?? { id, title: '' });
      return !terms || isUnrecorded
        ? []
        : { ...terms, amended: snapshot.context.amendments.flatMap(({ files }) => files) };
    }),
  ];
  const paths = pr.changed.filter((path) => !isOurs(path));
  const [before, after] = await Promise.all([
    readFromTree(pr.ws, pr.fork.tree, paths, MAX_SCANNED_BYTES),
    readFromTree(pr.ws, pr.head.tree, paths, MAX_SCANNED_BYTES),
  ]);
  const isDeclared = (path: string, marker: string): boolean =>
    declaring.some(
      ({ markers, scope, rails, amended }) =>
        markers.includes(marker) &&
        (scope.length === 0 || amended?.includes(path) || new Globs([...scope, ...rails]).matches(path)),
    );
  return gainedMarkers(
    paths.map((path) => ({ path, before: before.get(path), after: after.get(path) })),
    isDeclared,
    worked.flatMap(({ snapshot }) => snapshot.context.freeze?.markers ?? []),
  ).gained.map((found) => {
    const { path, lineNo, line } = found;
    if (worked.length > 0) return error(`${describeMarker(found)}.`, path, lineNo);
    return isExplained(found, after.get(path))
      ? warning(`${describeMarker(found)}, with a reason: review it. ${line}`, path, lineNo)
      : error(`${describeMarker(found)}. Remove it, or give its reason in a comment.`, path, lineNo);
  });
}
