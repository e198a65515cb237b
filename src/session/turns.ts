// Whose turn it is after a step.

import { ticketMeta } from '../../machines/snapshot.ts';
import type { SessionHealth } from '../health/session-health.ts';
import type { TicketState } from '../state/ticket-state.ts';
import type { Host } from '../workspace/host.ts';
import { settingsOrDefaults } from '../workspace/settings.ts';

/** After a step of the person's, the model carries on if the ticket moved and the next gate is its to pass. */
export function isModelsTurn(before: TicketState, now: TicketState, health: SessionHealth): boolean {
  const hasMoved = now.snapshot.value.ticket !== before.snapshot.value.ticket || now.ticket?.id !== before.ticket?.id;
  return hasMoved && ticketMeta(now.snapshot).gate !== undefined && !health.snapshot(now).hasTag('denied');
}

/** Asks the person, when the rails have just frozen. */
export async function wantsFreshBuild({ ws, person }: Host, before: TicketState, now: TicketState): Promise<boolean> {
  const hasJustFrozen = ticketMeta(before.snapshot).writes === 'rails' && now.snapshot.hasTag('builds');
  if (!hasJustFrozen || !person || !settingsOrDefaults(ws).freshBuild) return false;
  return person.confirm(
    'Build in a fresh session?',
    'The rails are frozen. A builder that did not write them has to meet them as they are.',
  );
}
