// A ticket in words, for the model, its reviewers and the person's dialogs.
import type { OpenFinding } from '../../machines/vocabulary.ts';
import { joinLines, oneLine } from '../base/text.ts';
import { bodyOf, type Ticket } from '../tickets/ticket.ts';

export const ticketLabel = ({ id, title }: Pick<Ticket, 'id' | 'title'>): string =>
  `${oneLine(id)} (${oneLine(title)})`;

export function describeTicket(ticket: Ticket): string {
  return joinLines(
    `${ticket.id}: ${ticket.title}`,
    bodyOf(ticket).trim(),
    `Scope: ${ticket.scope?.join(', ') || 'unrestricted'}`,
    `Rails: ${ticket.rails?.join(', ') || 'none'}`,
  );
}

export function describeFinding({ id, severity, lens, file, line, title, advice, verified }: OpenFinding): string {
  return `${id} [${severity}, ${lens}${verified ? '' : ', unverified'}] ${oneLine(`${file}:${line} ${title}`, 300)}${advice && `. ${oneLine(advice, 600)}`}`;
}
