// A ticket in words, for the model, its reviewers and the person's dialogs.
import type { Amendment, Note, OpenFinding } from '../../machines/vocabulary.ts';
import { escapeName, joinLines, oneLine, printable } from '../repo/text.ts';
import { asksForTest } from './state-findings.ts';
import { bodyOf, type Ticket } from './ticket.ts';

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

const whole = (text: string): string => oneLine(text, Number.POSITIVE_INFINITY);
const withAdvice = (heading: string, advice: string): string =>
  whole(advice ? `${heading.replace(/\.$/, '')}. ${advice}` : heading);

const withViews = (heading: string, { advice, others = [] }: Note): string =>
  [
    withAdvice(heading, advice),
    ...others.map((view) => withAdvice(`Also [${view.lens}] line ${view.line}: ${view.title}`, view.advice)),
  ].join('\n  ');

/** A finding on one line, without its advice. */
export function findingLabel({ id, severity, lens, file, line, title, verified, tests }: OpenFinding): string {
  return whole(
    `${id} [${severity}, ${lens}${tests ? ', reproduced' : verified ? '' : ', unverified'}] ${file}:${line} ${title}`,
  );
}

export const describeFinding = (finding: OpenFinding): string =>
  joinLines(
    withViews(findingLabel(finding), finding),
    ...(finding.tests ?? []).map((path) => `  ${whole(path)} fails on this. It is now a rail, and must pass.`),
    asksForTest(finding) && '  A new test file may be added for this, even among the rails.',
  );

export const describeNote = (note: Note): string =>
  withViews(`[${note.lens}] ${note.file && `${note.file}:${note.line} `}${note.title}`, note);

export function describeAmendment({ scope, markers, files, hashes, underComment }: Amendment): string {
  const byVerb = Map.groupBy(files, (path) => (hashes[path] === null ? 'Deleted' : 'Changed'));
  const parts = [
    underComment && `Applied with nobody asked, under the comment "${oneLine(underComment, 80)}".`,
    scope.length > 0 && `Added to the scope: ${scope.join(', ')}.`,
    markers.length > 0 && `Allowed: ${markers.join(', ')}.`,
    ...[...byVerb].map(([verb, paths]) => `${verb}: ${paths.join(', ')}.`),
  ];
  return oneLine(parts.filter(Boolean).join(' '), 2000);
}
