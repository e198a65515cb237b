// A ticket in words, for the model, its reviewers and the person's dialogs.
import type { OpenFinding } from '../../machines/vocabulary.ts';
import { escapeName, joinLines, oneLine, printable } from '../base/text.ts';
import { bodyOf, type Ticket } from '../tickets/ticket.ts';

export const ticketLabel = ({ id, title }: Pick<Ticket, 'id' | 'title'>): string =>
  `${oneLine(id)} (${oneLine(title)})`;

/** A line of a body that would pass for one of the terms that are shown after it. */
const LIKE_A_TERM = /^(?=[^\S\n]*(Scope|Rails|Risk|Allowed markers):)/gim;

export function describeTicket(ticket: Ticket): string {
  return joinLines(
    escapeName(`${ticket.id}: ${ticket.title}`),
    printable(bodyOf(ticket)).trim().replace(LIKE_A_TERM, '> '),
    escapeName(`Scope: ${ticket.scope?.join(', ') || 'unrestricted'}`),
    escapeName(`Rails: ${ticket.rails?.join(', ') || 'none'}`),
  );
}

export function describeFinding({ id, severity, lens, file, line, title, advice, verified }: OpenFinding): string {
  return `${id} [${severity}, ${lens}${verified ? '' : ', unverified'}] ${oneLine(`${file}:${line} ${title}`, 300)}${advice && `. ${oneLine(advice, 600)}`}`;
}
