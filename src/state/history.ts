// A ticket's state is a replay of its steps in the ledger.
import { randomBytes } from 'node:crypto';
import { after, INITIAL, type LifecycleSnapshot, phaseOf } from '../../machines/snapshot.ts';
import type { Checkpoint, Phase, TicketEvent } from '../../machines/vocabulary.ts';
import { AdlcError, attempt } from '../base/errors.ts';
import { type Draft, type Entry, STEP, typed } from '../ledger/entry.ts';
import { entriesFor, type Ledger } from '../ledger/ledger.ts';
import type { Terms } from '../tickets/terms.ts';

export const STEP_FORMAT = 1;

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
  /** What the ticket allowed at this step, for CI to compare with what it allows now. */
  readonly terms?: Terms;
  /** The files on entering the phase. */
  readonly checkpoint?: Checkpoint;
}

export const allSteps = (ledger: Ledger, ticket: string): Step[] =>
  entriesFor(ledger, ticket).filter((entry): entry is Step => entry.type === STEP);

/** Where two branches took one ticket different ways and were merged, the longer way holds; on a tie, the later. */
export function stepsOf(ledger: Ledger, ticket: string): Step[] {
  const steps = allSteps(ledger, ticket);
  if (steps.some((step) => step.format !== STEP_FORMAT)) {
    throw new AdlcError(`The history of ${ticket} was written by a newer adlc-pi. Update this one.`);
  }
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
  return line.reverse();
}

export function replay(steps: readonly Step[]): LifecycleSnapshot {
  return steps.reduce((snapshot, { event, step, ticket }) => {
    const next = attempt(() => (snapshot.can(event) ? after(snapshot, event) : undefined)).value;
    if (next?.status === 'active') return next;
    throw new AdlcError(
      `Step ${step} of ${ticket} in the ledger is not a step that the ticket could take. Start again with /adlc-triage.`,
    );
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
}

export function draftSteps(place: StepPlace, events: readonly TicketEvent[]): Draft[] {
  let { from: snapshot, parent } = place;
  return events.map((event, index) => {
    if (!snapshot.can(event))
      throw new AdlcError(`${place.ticket} is in ${phaseOf(snapshot)}, where ${event.type} is not possible.`);
    snapshot = after(snapshot, event);
    const id = randomBytes(6).toString('hex');
    const checkpoint = index === events.length - 1 ? place.checkpoint : undefined;
    const step = {
      format: STEP_FORMAT,
      step: place.number + index,
      id,
      parent,
      event,
      phase: phaseOf(snapshot),
      onBranch: place.onBranch,
      terms: place.terms,
      checkpoint,
    };
    parent = id;
    return typed(STEP, place.ticket, step);
  });
}

/** `done` sorts after every phase. */
export const wentBack = (steps: readonly Step[], index: number): boolean =>
  steps[index]?.event.type === 'person.rolledBack' || (steps[index]?.phase ?? '') < (steps[index - 1]?.phase ?? '');

/** The phases that the ticket's route passed over. */
export function skippedPhases(steps: readonly Step[], phases: readonly Phase[]): Phase[] {
  const now = steps.at(-1)?.phase ?? '';
  return phases.filter((phase) => phase < now && !steps.some((step) => step.phase === phase));
}
