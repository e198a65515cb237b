import { type Host, held, type Outcome, passed } from '../../repo/host.ts';
import { bullets, escapeName, oneLine } from '../../repo/text.ts';
import { requirePerson } from '../../repo/workspace-authority.ts';
import { readSoundLedger } from '../../ticket/ledger.ts';
import { loadTicketState, requireTicket, ticketStateIn } from '../../ticket/state.ts';
import { appendStart } from '../../ticket/steps.ts';
import { findTicket, loadStore } from '../../ticket/store.ts';
import { isCompleted } from '../../ticket/ticket.ts';
import { pointAt, requireSwitchable } from '../../ticket/tickets-pointer.ts';
import { describePosition } from '../gates/lifecycle-gate-text.ts';

export async function pickTicket(host: Host, id?: string): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'change the active ticket');
  const store = loadStore(ws);
  const open = store.tickets.filter((ticket) => !isCompleted(ticket));
  if (id === undefined && open.length === 0)
    return held('There is no open ticket. Draft one with /adlc-ticket new <request>.');
  const labels = open.map((ticket) => oneLine(`${ticket.id}  ${ticket.title}`, 100));
  const ticket =
    id === undefined
      ? open[labels.indexOf((await host.person?.choose('Which ticket?', labels)) ?? '')]
      : findTicket(store, id);
  if (!ticket) return held(`No ticket was picked. Open tickets:\n${bullets(labels)}`);
  if (isCompleted(ticket)) return held(`${escapeName(ticket.id)} is done.`);
  requireSwitchable(ws, ticket.id);
  const isCurrent = loadTicketState(ws).ticket?.id === ticket.id;
  const { snapshot } = ticketStateIn(ws, store, readSoundLedger(ws), ticket.id);
  // The pointer moves last, so that a failure leaves the earlier ticket in force.
  if (!isCurrent && !snapshot.hasTag('enforcing')) appendStart(ws, ticket.id, { type: 'ticket.opened' });
  pointAt(ws, ticket);
  return passed(describePosition(requireTicket(ws)));
}

export function putAside({ ws }: Host): Outcome {
  requirePerson(ws, 'deactivate a ticket');
  pointAt(ws, undefined);
  requireSwitchable(ws, undefined);
  return passed('No ticket is active. /adlc-ticket picks one up where it stood.');
}
