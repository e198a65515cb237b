// Stepping and reading the lifecycle machine. No actor runs: a snapshot is a value.

import { initialTransition, type SnapshotFrom, transition } from 'xstate';
import { lifecycleMachine } from './lifecycle.ts';
import { HEALTH_META, TICKET_META, WAITING_META } from './meta.ts';
import {
  type HealthMeta,
  type LifecycleEvent,
  PHASES,
  type Phase,
  type TicketContext,
  type TicketMeta,
} from './vocabulary.ts';

export type LifecycleSnapshot = SnapshotFrom<typeof lifecycleMachine>;

export const INITIAL: LifecycleSnapshot = initialTransition(lifecycleMachine)[0];

export function after(snapshot: LifecycleSnapshot, ...events: readonly LifecycleEvent[]): LifecycleSnapshot {
  return events.reduce((current, event) => transition(lifecycleMachine, current, event)[0], snapshot);
}

/** What the ticket's state means, given what it waits for. */
export function ticketMeta({ value }: LifecycleSnapshot): TicketMeta {
  const [state, wait]: [TicketMeta, Partial<TicketMeta>] = [TICKET_META[value.ticket], WAITING_META[value.waiting]];
  return { ...state, ...wait, pill: wait.pill ? `${state.phase} ${wait.pill}` : state.pill };
}

export const healthMeta = (snapshot: LifecycleSnapshot): HealthMeta => HEALTH_META[snapshot.value.health];

export const phaseOf = (snapshot: LifecycleSnapshot): Phase | 'done' | null =>
  ticketMeta(snapshot).phase ?? snapshot.context.closedIn;

/** Why the ticket is paused. */
export const pauseReason = ({ context }: LifecycleSnapshot): string | undefined =>
  (context.proposal ?? context.block)?.reason;

export function rollbackTargets(snapshot: LifecycleSnapshot): Phase[] {
  return PHASES.filter((to) => snapshot.can({ type: 'person.rolledBack', to }));
}

/** A ticket that was adopted, or has not been routed, may be given a route. */
export function isOpenToTriage(snapshot: LifecycleSnapshot): boolean {
  const isAdopted = snapshot.hasTag('builds') && snapshot.context.route === 'adopted';
  return (snapshot.hasTag('unrouted') || isAdopted) && !snapshot.hasTag('paused');
}

export const needsAlternatives = ({ route }: TicketContext): boolean => route === 'architectural';
export const carriesAuthority = (event: LifecycleEvent): boolean => event.type.startsWith('person.');
