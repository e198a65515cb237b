// What the builder says of its change. It names commits and opens a pull request, and is no evidence of anything.

import {
  clip,
  fileNameOf,
  oneLine,
  printable,
  readLocal,
  screen,
  splitLines,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import type { ActiveTicket, Step } from '../ticket/index.ts';
import { disarmed } from './forge/issues.ts';

const MAX_CHARS = 2000;
const MAX_SUBJECT_CHARS = 100;

const fileOf = ({ ticket }: ActiveTicket): string => `summaries/${fileNameOf(ticket.id)}.json`;

/** The steps by which a result that had gone out comes back. */
const isReturn = ({ event }: Step): boolean => event.type === 'person.reopened' || event.type.startsWith('pull.');
const roundOf = ({ steps }: ActiveTicket): number => steps.filter(isReturn).length;

/** Kept until the gate passes, since a model that has to try again seldom says it twice. */
export function keepSummary(ws: Workspace, active: ActiveTicket, given: string): void {
  const text = disarmed(clip(screen(printable(given)).trim(), MAX_CHARS));
  if (text) writeLocal(ws, fileOf(active), { round: roundOf(active), text });
}

export function keptSummary(ws: Workspace, active: ActiveTicket): string | undefined {
  const kept = readLocal<{ round: number; text: string }>(ws, fileOf(active));
  return kept?.round === roundOf(active) ? kept.text : undefined;
}

export interface Summary {
  readonly subject: string;
  readonly rest: string;
}

function lastIn(steps: readonly Step[]): Summary | undefined {
  const text = steps.findLast(({ evidence }) => evidence?.summary)?.evidence?.summary;
  const [subject = '', ...rest] = splitLines(text ?? '');
  // A first line that is too long for a subject is prose.
  if (!text || subject.length > MAX_SUBJECT_CHARS) return text ? { subject: '', rest: text } : undefined;
  return { subject: oneLine(subject), rest: rest.join('\n').trim() };
}

/** Of the change as it first went out. */
export function firstSummary(steps: readonly Step[]): Summary | undefined {
  const end = steps.findIndex(isReturn);
  return lastIn(end < 0 ? steps : steps.slice(0, end));
}

/** Of what was done since it last came back, or of the whole if it never has. */
export const latestSummary = (steps: readonly Step[]): Summary | undefined =>
  lastIn(steps.slice(steps.findLastIndex(isReturn) + 1));
