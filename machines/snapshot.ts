// Stepping and reading the lifecycle machine. No actor runs: a snapshot is a value.

import { initialTransition, type SnapshotFrom, transition } from 'xstate';
import { lifecycleMachine } from './lifecycle.ts';
import { HEALTH_META, TICKET_META } from './meta.ts';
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

export const ticketMeta = (snapshot: LifecycleSnapshot): TicketMeta => TICKET_META[snapshot.value.ticket];
export const healthMeta = (snapshot: LifecycleSnapshot): HealthMeta => HEALTH_META[snapshot.value.health];

/** A blocked ticket keeps the phase that it was blocked in. */
export function phaseOf(snapshot: LifecycleSnapshot): Phase | 'done' | null {
  if (snapshot.hasTag('locked')) return null;
  return ticketMeta(snapshot).phase ?? snapshot.context.block?.phase ?? null;
}

export function rollbackTargets(snapshot: LifecycleSnapshot): Phase[] {
  return PHASES.filter((to) => snapshot.can({ type: 'person.rolledBack', to }));
}

/** A ticket that was adopted, or has not been routed, may be given a route. */
export function isOpenToTriage(snapshot: LifecycleSnapshot): boolean {
  return (
    ticketMeta(snapshot).decision === 'triage' || (snapshot.hasTag('builds') && snapshot.context.route === 'adopted')
  );
}

export const needsAlternatives = ({ route }: TicketContext): boolean => route === 'architectural';
export const carriesAuthority = (event: LifecycleEvent): boolean => event.type.startsWith('person.');
