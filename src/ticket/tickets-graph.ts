import { AdlcError } from '../repo/errors.ts';
import { didYouMean, listFirst } from '../repo/text.ts';
import type { Ticket } from './ticket.ts';

export const successorIds = (ticket: Ticket): string[] => (ticket.edges ?? []).map(({ to }) => to);

export const predecessorsOf = (ticket: Ticket, tickets: readonly Ticket[]): Ticket[] =>
  tickets.filter((other) => successorIds(other).includes(ticket.id));

export const slicesOf = (ticket: Ticket, tickets: readonly Ticket[]): Ticket[] =>
  tickets.filter((other) => other.sliceOf === ticket.id);

/** Tickets in waves: each needs only earlier ones. Tickets on a cycle, and those after them, are left out. */
export function waves(tickets: readonly Ticket[]): Ticket[][] {
  const byId = new Map(tickets.map((ticket) => [ticket.id, ticket]));
  const waitingFor = new Map<string, number>();
  for (const id of tickets.flatMap(successorIds)) waitingFor.set(id, (waitingFor.get(id) ?? 0) + 1);
  const result: Ticket[][] = [];
  for (let wave = tickets.filter(({ id }) => !waitingFor.has(id)); wave.length > 0; ) {
    result.push(wave);
    wave = wave.flatMap(successorIds).flatMap((id) => {
      waitingFor.set(id, (waitingFor.get(id) ?? 1) - 1);
      return waitingFor.get(id) === 0 ? (byId.get(id) ?? []) : [];
    });
  }
  return result;
}

export function validateGraph(tickets: readonly Ticket[], source: string): void {
  const ids = new Set<string>();
  for (const ticket of tickets) {
    if (ids.has(ticket.id)) throw new AdlcError(`${source}: two tickets have the id ${ticket.id}.`);
    if ('_adlcArchive' in ticket)
      throw new AdlcError(`${source}: ticket ${ticket.id} is an archived copy (it has "_adlcArchive").`);
    ids.add(ticket.id);
  }
  for (const ticket of tickets) {
    const unknown = successorIds(ticket).find((id) => !ids.has(id));
    if (unknown)
      throw new AdlcError(
        `${source}: ticket ${ticket.id} has an edge to ${unknown}, which is not in the store.${didYouMean(unknown, [...ids])}`,
      );
  }
}

/** The tickets that can never begin: those on a cycle of edges, and those after them. */
export function stuckTickets(tickets: readonly Ticket[]): Ticket[] {
  const placed = new Set(waves(tickets).flat());
  return tickets.filter((ticket) => !placed.has(ticket));
}

export const describeCycle = (stuck: readonly Ticket[], source: string): string =>
  `${source}: the edges form a cycle among ${listFirst(stuck.map(({ id }) => id))}.`;

/** With `id`, only a cycle that holds up that ticket counts, so that the others can go on. */
export function requireNoCycle(tickets: readonly Ticket[], source: string, id?: string): void {
  const stuck = stuckTickets(tickets);
  if (stuck.some((ticket) => id === undefined || ticket.id === id)) throw new AdlcError(describeCycle(stuck, source));
}
