// A ticket that was activated by hand has no steps yet. It is adopted at P4, just before its first write or step.

import { joinLines } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { captureBehaviorFor } from '../tests/checks-ticket-behavior.ts';
import { idleRailsNotice, takeFreeze } from '../tests/freeze.ts';
import { takeBase } from '../ticket/candidate.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { requireTicket } from '../ticket/state.ts';
import { recordSteps } from '../ticket/steps.ts';

export const awaitsAdoption = ({ steps, snapshot }: ActiveTicket): boolean =>
  steps.length === 0 && snapshot.hasTag('enforcing');

/** Returns what the person should know about the freeze, if anything. */
export async function adopt(ws: Workspace, active: ActiveTicket): Promise<string> {
  // Work in scope that is already under way belongs to the ticket, and so reaches its review.
  const base = await takeBase(ws, active.ticket);
  const freeze = await takeFreeze(ws, active.ticket);
  try {
    await recordSteps(ws, active, [{ type: 'ticket.adopted', base, freeze }]);
  } catch (error) {
    const anotherWasFirst = requireTicket(ws, active.ticket.id).steps.length > 0;
    if (anotherWasFirst) return '';
    throw error;
  }
  return joinLines(idleRailsNotice(ws, freeze), await captureBehaviorFor({ ws }, active.ticket, 'before'));
}
