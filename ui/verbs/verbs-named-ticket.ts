import { AdlcError } from '../../src/repo/errors.ts';
import { findTicket, loadWholeStore } from '../../src/ticket/store.ts';
import type { Ticket } from '../../src/ticket/ticket.ts';
import { activePointer } from '../../src/ticket/tickets-pointer.ts';
import type { Call } from './verb.ts';

/** Returns the given id, or else the one in --ticket, or else that of the active ticket. */
export const ticketIdOf = (call: Call, given?: string): string | undefined =>
  call.ticket(given) ?? activePointer(call.ws)?.id;

export function namedTicket(call: Call, given?: string): Ticket {
  const id = ticketIdOf(call, given);
  if (id === undefined) throw new AdlcError('No ticket is active, so name one.');
  return findTicket(loadWholeStore(call.ws), id);
}
