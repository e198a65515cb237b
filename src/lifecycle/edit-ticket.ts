// /adlc-ticket edit.

import { AdlcError, attempt } from '../base/errors.ts';
import { bullets, escapeName } from '../base/text.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { applyChange, planChange } from '../tickets/changes.ts';
import { formOf, readForm } from '../tickets/form.ts';
import { activePointer } from '../tickets/pointer.ts';
import { findTicket, loadStore } from '../tickets/store.ts';
import type { Ticket } from '../tickets/ticket.ts';
import { ticketHash, validateTicket } from '../tickets/ticket.ts';
import { requirePerson } from '../workspace/authority.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import { held, passed, undecided } from '../workspace/host.ts';

export async function editTicket(host: Host, edit: (form: string) => Promise<string | undefined>): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'change a ticket');
  const before = findTicket(loadStore(ws), activePointer(ws)?.id ?? requireTicket(ws).ticket.id);
  let text = await edit(formOf(before));
  while (text !== undefined) {
    const typed = text;
    const { value: ticket, error } = attempt(() => validateTicket(readForm(before, typed), 'The edited ticket'));
    if (ticket) return save(host, before, ticket);
    text = (await host.person?.confirm('Edit it again?', error ?? '')) ? await edit(typed) : undefined;
    if (text === undefined || text === typed) return held(`${error} Nothing changed.`);
  }
  return undecided(host, 'Not edited', 'ticket update');
}

async function save(host: Host, before: Ticket, ticket: Ticket): Promise<Outcome> {
  const { ws } = host;
  if (ticket.id !== before.id) throw new AdlcError('A ticket’s id cannot change.');
  if (ticketHash(ticket) === ticketHash(before)) return undecided(host, 'Not edited', 'ticket update');
  const { sensitive } = planChange(ws, { operation: 'update', ticket });
  if (sensitive.length > 0 && !(await host.person?.confirm('Loosen the ticket?', bullets(sensitive.map(escapeName)))))
    return undecided(host, 'Not edited', 'ticket update');
  requirePerson(ws, 'change a ticket');
  applyChange(ws, { operation: 'update', ticket });
  return passed(`The person edited ${escapeName(ticket.id)}.`);
}
