// A ticket as a form that a person can edit as plain text.

import { canonical } from '../repo/base-hash.ts';
import { AdlcError } from '../repo/errors.ts';
import { isStrings } from '../repo/json.ts';
import { folded, splitLines } from '../repo/text.ts';
import type { Ticket } from './ticket.ts';
import { bodyOf } from './ticket.ts';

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
