// A decision of the person's is data: a question and its answers. Whoever hosts the engine only draws it.

import { ticketMeta } from '../../machines/snapshot.ts';
import type { TicketEvent, Wait } from '../../machines/vocabulary.ts';
import { adopt, awaitsAdoption } from '../guard/index.ts';
import { lastDryReview, patchOf, reopenCommand } from '../proof/index.ts';
import {
  AdlcError,
  attempt,
  type Host,
  held,
  joinBlocks,
  type Outcome,
  operationInProgress,
  REBASE_IN_PROGRESS,
  requirePerson,
  undecided,
  type Workspace,
} from '../repo/index.ts';
import {
  type ActiveTicket,
  changeOf,
  entriesFor,
  isBoundTo,
  parentSpec,
  readLedger,
  readSpec,
  recordSteps,
  requireTicket,
  type StepOptions,
} from '../ticket/index.ts';
import { describePosition } from './gates/gate-run.ts';

// Before any step: put an adoption on the record, and send the ticket back if its evidence has gone stale.

export interface Refreshed {
  readonly active: ActiveTicket;
  /** Set when the ticket was sent back. */
  readonly setback?: string;
  /** It is back in P4 only because the code around its changes moved. A passing run of the tests undoes that. */
  readonly needsOnlyTests?: boolean;
}

export async function refreshTicket(ws: Workspace, id?: string): Promise<Refreshed> {
  if (operationInProgress(ws).onto) throw new AdlcError(REBASE_IN_PROGRESS);
  let active = requireTicket(ws, id);
  if (awaitsAdoption(active)) {
    await adopt(ws, active);
    active = requireTicket(ws, id);
  }
  const { snapshot, ticket } = active;
  if (!snapshot.hasTag('enforcing')) {
    throw new AdlcError(
      snapshot.hasTag('finished')
        ? `${ticket.id} ${ticketMeta(snapshot).waitsFor ? 'awaits its merge' : 'is done'}. The person can take it up again with \`${reopenCommand(ticket.id)}\`.`
        : `${ticket.id} has not begun. Give it a route with /adlc-triage (or adlc-pi triage).`,
    );
  }
  if (parentSpec(ws, active)?.isApproved === false) {
    throw new AdlcError(
      `The spec of ${ticket.sliceOf}, which this slice is built to, has changed since it was approved. Restore it, or pick that ticket and approve it again.`,
    );
  }
  const { lintedSpec, green } = snapshot.context;
  if (snapshot.can({ type: 'spec.changed' }) && attempt(() => readSpec(ws, ticket.id)).value?.hash !== lintedSpec) {
    const setback = 'The spec has changed since it was checked, so it needs the P1 gate and approval again.';
    return { active: await recordSteps(ws, active, [{ type: 'spec.changed' }]), setback };
  }
  const wasSentBack = ['code.changed', 'pull.outdated'].includes(active.steps.at(-1)?.event.type ?? '');
  if (!snapshot.can({ type: 'code.changed' }) && !wasSentBack) return { active };
  const change = await changeOf(ws, active);
  const entries = entriesFor(readLedger(ws), ticket.id);
  const review = snapshot.hasTag('reviewed') && lastDryReview(entries, active.steps);
  const isEdited = review && !isBoundTo(ticket, review.ticketHash, entries);
  if (change.revision === green && !isEdited) return { active };
  const needsOnlyTests = (await patchOf(ws, active, change)) === snapshot.context.patch;
  if (wasSentBack) return { active, needsOnlyTests };
  const setback = needsOnlyTests
    ? 'The code around the ticket’s changes has moved, so the tests must run again. Nothing else is repeated.'
    : isEdited
      ? 'The ticket was edited after its review, so that is stale and the ticket is back in P4.'
      : 'The code has changed since its tests passed, so that evidence is stale and the ticket is back in P4.';
  return { active: await recordSteps(ws, active, [{ type: 'code.changed' }]), setback, needsOnlyTests };
}

export interface Answer {
  readonly id: string;
  readonly label: string;
  /** Set where the answer needs a comment: this asks for it. */
  readonly asks?: string;
}

export interface Question {
  readonly title: string;
  /** What is decided. */
  readonly body: string;
  /** More to read, such as each file's diff. */
  readonly pages?: readonly string[];
  /** The affirmative one comes first. A question with only one is a confirmation. */
  readonly answers: readonly Answer[];
  /** The label of an option that leaves the question open, as Escape does. */
  readonly later?: string;
}

export interface PendingQuestion extends Question {
  readonly ticket: string;
  readonly waitsFor: Wait;
  /** The ticket's latest step. An answer counts only while that is still so. */
  readonly step: string | undefined;
}

export interface GivenAnswer {
  readonly id: string;
  readonly comment?: string;
}

/** One kind of decision. */
export interface Decision {
  readonly waitsFor: Wait;
  /** What is said while it has no answer, and the verb that asks again. */
  readonly unanswered: readonly [text: string, verb: string];
  /** Brings the ticket up to date before the question, where `refreshTicket` is not enough. */
  refresh?(host: Host, ticket?: string): Promise<Refreshed>;
  question(host: Host, active: ActiveTicket): Promise<Question> | Question;
  /** Records the answer. `settle` has checked who gave it, and that the question still stands. */
  take(host: Host, active: ActiveTicket, given: GivenAnswer): Promise<Outcome>;
}

export const YES: Answer = { id: 'yes', label: 'Yes' };

/** Draws a question through the host's person. Undefined unless they gave a whole answer. */
export async function ask({ person }: Host, question: Question): Promise<GivenAnswer | undefined> {
  const { title, body, pages, answers, later } = question;
  if (!person) return undefined;
  if (answers.length === 1)
    return (await person.confirm(title, joinBlocks(body, ...(pages ?? [])))) ? answers[0] : undefined;
  const parts = [joinBlocks(title, body), ...(pages ?? [])];
  const labels = [...answers.map(({ label }) => label), ...(later ? [later] : [])];
  const label = await person.choose(joinBlocks(...parts), labels, pages && parts);
  const answer = answers.find((each) => each.label === label);
  if (!answer?.asks) return answer;
  const comment = (await person.write(answer.asks))?.trim();
  return comment ? { id: answer.id, comment } : undefined;
}

export const recordAnswer = (
  { ws, person }: Host,
  active: ActiveTicket,
  events: readonly TicketEvent[],
  options: StepOptions = {},
): Promise<ActiveTicket> => recordSteps(ws, active, events, { ...options, person });

export async function pose(host: Host, active: ActiveTicket, decision: Decision): Promise<PendingQuestion> {
  const question = await decision.question(host, active);
  return { ...question, ticket: active.ticket.id, waitsFor: decision.waitsFor, step: active.steps.at(-1)?.id };
}

/** Takes the answer to a question that may have been open for any length of time. */
export async function settle(
  host: Host,
  decision: Decision,
  question: PendingQuestion,
  given: GivenAnswer,
): Promise<Outcome> {
  requirePerson(host.ws, 'answer this question');
  const answer = question.answers.find(({ id }) => id === given.id);
  if (!answer)
    throw new AdlcError(
      `"${given.id}" is not an answer. There are: ${question.answers.map(({ id }) => id).join(', ')}.`,
    );
  if (answer.asks && !given.comment?.trim()) throw new AdlcError(`"${answer.label}" needs a comment.`);
  const { active, setback } = await refreshTicket(host.ws, question.ticket);
  if (active.steps.at(-1)?.id === question.step) return decision.take(host, active, given);
  const cause = setback ?? 'The ticket moved on while the question was open, so this answer changed nothing.';
  return held(`${cause}\n${describePosition(active)}`);
}

/** With nobody to ask, the question is printed instead. */
export function leftOpen(host: Host, { unanswered }: Pick<Decision, 'unanswered'>, { title, body }: Question): Outcome {
  const outcome = undecided(host, ...unanswered);
  return host.person ? outcome : { ...outcome, text: joinBlocks(title, body.trimEnd(), outcome.text) };
}

/** A verb that is named for one decision. An answer that is `given` as its argument is taken with no question. */
export async function decide(host: Host, decision: Decision, ticket?: string, given?: GivenAnswer): Promise<Outcome> {
  requirePerson(host.ws, `decide on the ${decision.waitsFor}`);
  const { active, setback } = await (decision.refresh?.(host, ticket) ?? refreshTicket(host.ws, ticket));
  if (ticketMeta(active.snapshot).waitsFor !== decision.waitsFor)
    return held(`${setback ?? `No ${decision.waitsFor} waits for an answer.`}\n${describePosition(active)}`);
  if (given) return decision.take(host, active, given);
  const question = await pose(host, active, decision);
  const answer = await ask(host, question);
  return answer ? settle(host, decision, question, answer) : leftOpen(host, decision, question);
}
