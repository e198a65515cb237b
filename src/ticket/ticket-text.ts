// A ticket in words, for the model, its reviewers and the person's dialogs.

import { asksForTest } from '../../machines/findings.ts';
import type { Amendment, Note, OpenFinding, Shape, TicketContext } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  canonical,
  escapeName,
  fenced,
  folded,
  isStrings,
  joinLines,
  oneLine,
  printable,
  splitLines,
} from '../repo/index.ts';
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

export const describeShape = ({ scope, rails, route }: Shape): string[] =>
  [`Scope: ${scope.join(', ')}`, `Rails: ${rails.join(', ') || 'none'}`, `Route: ${route}`].map(escapeName);

const whole = (text: string): string => oneLine(text, Number.POSITIVE_INFINITY);
const withAdvice = (heading: string, advice: string): string =>
  whole(advice ? `${heading.replace(/\.$/, '')}. ${advice}` : heading);

const withViews = (heading: string, { advice, others = [] }: Note): string =>
  [
    withAdvice(heading, advice),
    ...others.map((view) =>
      withAdvice(
        `Also [${view.lens}] ${view.file ? `${view.file}:` : 'line '}${view.line}: ${view.title}`,
        view.advice,
      ),
    ),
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
  withViews(
    `[${note.followUp ? 'follow-up, ' : ''}${note.lens}] ${note.file && `${note.file}:${note.line} `}${note.title}`,
    note,
  );

export function describeAmendment({ scope, markers, files, hashes, underComment }: Amendment): string {
  const byVerb = Map.groupBy(files, (path) => (hashes[path] === null ? 'Deleted' : 'Changed'));
  const parts = [
    underComment && `Applied with nobody asked, under the comment "${oneLine(underComment, 600)}".`,
    scope.length > 0 && `Added to the scope: ${scope.join(', ')}.`,
    markers.length > 0 && `Allowed: ${markers.join(', ')}.`,
    ...[...byVerb].map(([verb, paths]) => `${verb}: ${paths.join(', ')}.`),
  ];
  return oneLine(parts.filter(Boolean).join(' '), 2000);
}

// A ticket as a form that a person can edit as plain text.

const LISTS = { Scope: 'scope', Rails: 'rails', 'Allowed markers': 'allowedSuppressions' } as const;
const LABELS = ['Title', ...Object.keys(LISTS), 'Description'];

export function formOf(ticket: Ticket): string {
  const lists = Object.entries(LISTS).flatMap(([label, field]) => [
    `${label}:`,
    ...(isStrings(ticket[field]) ? ticket[field] : []).map((item) => `- ${item}`),
  ]);
  return [`Title: ${ticket.title.replace(/\s*\n\s*/g, ' ')}`, ...lists, 'Description:', bodyOf(ticket)].join('\n');
}

function readFields(form: string): Map<string, string[]> {
  const fields = new Map<string, string[]>();
  let current: string[] | undefined;
  for (const [index, line] of splitLines(form).entries()) {
    // The description runs to the end, whatever it holds.
    const [, typed, rest = ''] = (!fields.has('Description') && /^\s*([a-z][a-z ]*):(.*)$/i.exec(line)) || [];
    const label = LABELS.find((known) => folded(known) === folded(typed ?? ''));
    if (typed !== undefined && (!label || fields.has(label)))
      throw new AdlcError(
        `Line ${index + 1}: "${typed}" is ${label ? 'there twice' : 'not a field'}. The fields are: ${LABELS.join(', ')}.`,
      );
    if (label) {
      current = rest.trim() === '' ? [] : [rest.trim()];
      fields.set(label, current);
    } else if (current) current.push(line);
    else if (line.trim() !== '') throw new AdlcError(`Line ${index + 1} stands before any field. Begin with "Title:".`);
  }
  return fields;
}

/** The ticket with the form's fields. Those that the form leaves as they were, or does not show, keep their exact value. */
export function readForm(ticket: Ticket, form: string): unknown {
  const [shown, typed] = [readFields(formOf(ticket)), readFields(form)];
  const missing = LABELS.find((label) => !typed.has(label));
  if (missing) throw new AdlcError(`The form has lost its line "${missing}:". Leave a field empty to clear it.`);
  const items = (lines: readonly string[]): string[] =>
    lines.map((line) => line.replace(/^\s*[-*•](\s|$)/, '').trim()).filter(Boolean);
  const readers: [label: string, field: string, read: (lines: readonly string[]) => unknown][] = [
    ['Title', 'title', (lines) => lines.join(' ').trim()],
    ...Object.entries(LISTS).map(([label, field]): (typeof readers)[number] => [label, field, items]),
    ['Description', 'body', (lines) => lines.join('\n').trim()],
  ];
  const edited = readers
    .map(([label, field, read]) => [field, read(typed.get(label) ?? []), read(shown.get(label) ?? [])])
    .filter(([, value, old]) => canonical(value) !== canonical(old));
  return { ...ticket, ...Object.fromEntries(edited) };
}

/** They change what the ticket asks for, so whoever judges the work against it must see them. */
export const describeReplies = ({ replies }: TicketContext): string =>
  replies.length === 0
    ? ''
    : fenced(
        'The builder’s questions, with the person’s answers. Where an answer and the ticket differ, the answer holds',
        replies.map(({ question, answer }) => `${question}\nAnswer: ${answer}`).join('\n\n'),
      );
