// /adlc-ticket edit.

import { AdlcError, attempt } from '../../repo/errors.ts';
import type { Host, Outcome } from '../../repo/host.ts';
import { held, passed, undecided } from '../../repo/host.ts';
import { bullets, escapeName } from '../../repo/text.ts';
import { requirePerson } from '../../repo/workspace-authority.ts';
import { requireTicket } from '../../ticket/state.ts';
import { findTicket, loadStore } from '../../ticket/store.ts';
import { applyChange, planChange } from '../../ticket/store-changes.ts';
import type { Ticket } from '../../ticket/ticket.ts';
import { ticketHash, validateTicket } from '../../ticket/ticket.ts';
import { formOf, readForm } from '../../ticket/tickets-form.ts';
import { activePointer } from '../../ticket/tickets-pointer.ts';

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
