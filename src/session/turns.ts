// Whose turn it is after a step.

import { ticketMeta } from '../../machines/snapshot.ts';
import type { SessionHealth } from '../health/session-health.ts';
import type { TicketState } from '../state/ticket-state.ts';
import type { Host } from '../workspace/host.ts';
import { settingsOrDefaults } from '../workspace/settings.ts';

export const hasMoved = (before: TicketState, now: TicketState): boolean =>
  ticketMeta(now.snapshot).pill !== ticketMeta(before.snapshot).pill || now.ticket?.id !== before.ticket?.id;

/** The next gate is the model's to pass, and this session may write. */
export const isModelsTurn = (state: TicketState, health: SessionHealth): boolean =>
  ticketMeta(state.snapshot).gate !== undefined && !health.state.hasTag('denied');

/** A builder that did not write the rails has to meet them as they are. With no UI, pi would end before it began. */
export const needsFreshBuild = ({ ws, person, isDriven }: Host, before: TicketState, now: TicketState): boolean =>
  before.snapshot.hasTag('writesRails') &&
  now.snapshot.hasTag('builds') &&
  (person !== undefined || isDriven === true) &&
  settingsOrDefaults(ws).freshBuild;
