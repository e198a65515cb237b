// A ticket's state is a replay of its steps in the ledger.

import { randomBytes } from 'node:crypto';
import { after, carriesAuthority, INITIAL, type LifecycleSnapshot, phaseOf } from '../../machines/snapshot.ts';
import type { Checkpoint, LoggedFinding, Note, Phase, TicketContext, TicketEvent } from '../../machines/vocabulary.ts';
import { AdlcError, findTrunk, type Via, type Workspace } from '../repo/index.ts';
import { type Draft, type Entry, STEP, typed } from './chain.ts';
import type { StepEvidence } from './evidence.ts';
import { entriesAt, entriesFor, type Ledger, requireSound } from './ledger.ts';
import type { Spend } from './local-record.ts';
import { migrateStep, STEP_FORMAT } from './migrations.ts';
import { isHashOf, type Terms, type Ticket } from './ticket.ts';

/** Who gave an answer, by git's identity or the forge's, and how. */
export interface Answerer {
  readonly who: string;
  readonly via: Via;
}

export interface Step extends Entry {
  readonly format: number;
  readonly step: number;
  readonly id: string;
  /** The step before; null where the ticket's history starts, or starts again. */
  readonly parent: string | null;
  readonly event: TicketEvent;
  /** The phase that the step led to. */
  readonly phase: Phase | 'done';
  readonly onBranch: string | null;
  /** What the ticket allowed at this step, for CI to compare with what it allows now. Stored only where it changes. */
  readonly terms?: Terms;
  /** The files on entering the phase. */
  readonly checkpoint?: Checkpoint;
  /** The tokens since the step before. */
  readonly spent?: Spend;
  readonly evidence?: StepEvidence;
  /** On each step of the person's, from format 2 on. */
  readonly by?: Answerer;
}

export const allSteps = (ledger: Ledger, ticket: string): Step[] =>
  entriesFor(ledger, ticket).filter((entry): entry is Step => entry.type === STEP);

/** The steps that count. If two merged branches moved the ticket, the longer history wins, or on a tie the later. */
export function stepsOf(ledger: Ledger, ticket: string): Step[] {
  const steps = allSteps(requireSound(ledger, ticket), ticket).map(migrateStep) as Step[];
  const byId = new Map(steps.map((step) => [step.id, step]));
  const line: Step[] = [];
  for (let step = steps.toSorted((a, b) => a.step - b.step).at(-1); step; ) {
    line.push(step);
    if (step.parent === null) break;
    const parent: Step | undefined = byId.get(step.parent);
    if (parent?.step !== step.step - 1) {
      throw new AdlcError(
        `The ledger lacks step ${step.step - 1} of ${ticket}. Bring back its file in .adlc/manifest.d, or start again with /adlc-triage.`,
      );
    }
    step = parent;
  }
  let terms: Terms | undefined;
  return line.reverse().map((step) => {
    terms = step.terms ?? terms;
    return step.terms === terms ? step : { ...step, terms };
  });
}

export function replay(steps: readonly Step[]): LifecycleSnapshot {
  return steps.reduce((snapshot, { event, step, ticket }) => {
    let cause: unknown;
    try {
      const next = snapshot.can(event) ? after(snapshot, event) : undefined;
      if (next?.status === 'active') return next;
    } catch (error) {
      cause = error;
    }
    const problem = `Step ${step} of ${ticket} in the ledger is not a step that the ticket could take.`;
    throw new AdlcError(`${problem} Start again with /adlc-triage.`, { cause });
  }, INITIAL);
}

export interface StepPlace {
  readonly ticket: string;
  readonly from: LifecycleSnapshot;
  readonly number: number;
  readonly parent: string | null;
  readonly onBranch: string | null;
  readonly terms?: Terms;
  readonly checkpoint?: Checkpoint;
  readonly spent?: Spend;
  readonly evidence?: StepEvidence;
  readonly by?: Answerer;
}

export function draftSteps(place: StepPlace, events: readonly TicketEvent[]): Draft[] {
  const { ticket, number, onBranch, terms } = place;
  let { from: snapshot, parent } = place;
  return events.map((event, index) => {
    if (!snapshot.can(event))
      throw new AdlcError(`${ticket} is in ${phaseOf(snapshot)}, where ${event.type} is not possible.`);
    snapshot = after(snapshot, event);
    const id = randomBytes(6).toString('hex');
    const step = { format: STEP_FORMAT, step: number + index, id, parent, event, phase: phaseOf(snapshot), onBranch };
    const { checkpoint, spent, evidence }: Partial<StepPlace> = index === events.length - 1 ? place : {};
    parent = id;
    const by = carriesAuthority(event) ? place.by : undefined;
    return typed(STEP, ticket, { ...step, terms, checkpoint, spent, evidence, by });
  });
}

/** Whether a step returned to an earlier phase. Phases compare as text, and `done` sorts after them all. */
export function wentBack(steps: readonly Step[], index: number): boolean {
  const [before, step] = [steps[index - 1], steps[index]];
  // The wait for a merge is P6, though it comes after P7.
  if (!step || step.event.type === 'gate.distilled') return false;
  return step.event.type === 'person.rolledBack' || step.phase < (before?.phase ?? '');
}

/** A ticket's steps as a commit has them. */
export const stepsAt = (ws: Workspace, ref: string, ticket: string): Step[] =>
  entriesAt(ws, ref, ticket).filter((entry): entry is Step => entry.type === STEP);

export const hasStepAt = (ws: Workspace, ref: string, step: Step | undefined): boolean =>
  step?.ticket !== undefined && stepsAt(ws, ref, step.ticket).some(({ id }) => id === step.id);

/** The trunk's ref, if that has all of the ticket. Its record travels with its code, so this lasts through a squash. */
export const trunkWith = (ws: Workspace, steps: readonly Step[]): string | undefined =>
  findTrunk(ws)?.refs.find((ref) => hasStepAt(ws, ref, steps.at(-1)));

/** The phases that the ticket's route passed over. */
export function skippedPhases(steps: readonly Step[], phases: readonly Phase[]): Phase[] {
  const now = steps.at(-1)?.phase ?? '';
  return phases.filter((phase) => phase < now && !steps.some((step) => step.phase === phase));
}

/** Whether evidence that names a ticket's hash is about this ticket: as it is, or before amendments of the person's. */
export function isBoundTo(ticket: Ticket, hash: unknown, entries: readonly Entry[]): boolean {
  const amendments = entries.flatMap((entry) => {
    const { event } = entry as Partial<Step>;
    return entry.type === STEP && event?.type === 'person.amended' ? event.amendment : [];
  });
  return isHashOf(
    ticket,
    amendments.reduce((known, { ticket: [before, after] }) => (known === before ? after : known), hash),
  );
}

// Everything that a ticket's reviewers and judged gates have found, and what became of it.

interface KeptNote extends Note {
  readonly id?: undefined;
  readonly state: 'follow-up' | 'note';
  readonly severity: 'follow-up' | 'note';
  readonly reproduced: boolean;
}

export type TicketFinding = LoggedFinding | KeptNote;
export type FindingState = TicketFinding['state'];

/** The follow-ups, and then the notes. */
export const notesOf = ({ notes: { plan, rails, review } }: TicketContext): KeptNote[] =>
  [...plan, ...rails, ...review]
    .sort((a, b) => Number(!a.followUp) - Number(!b.followUp))
    .map((note) => {
      const state = note.followUp ? 'follow-up' : 'note';
      return { ...note, severity: state, state, reproduced: note.followUp?.test !== undefined };
    });

/** The findings in the order of their first review, then the follow-ups and the notes. */
export const findingsOf = (context: TicketContext): TicketFinding[] => [...context.findingLog, ...notesOf(context)];

export const lastReviewOf = (steps: readonly Step[]): Step | undefined =>
  steps.findLast(({ event }) => event.type === 'review.found' || event.type === 'review.dry');
