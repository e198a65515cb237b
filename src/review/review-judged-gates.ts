// The gates that a fresh model judges. Each answers with the gaps that it found.

import * as v from 'valibot';
import type { Note } from '../../machines/vocabulary.ts';
import { readWith } from '../repo/base-schema.ts';
import { AdlcError } from '../repo/errors.ts';
import type { Host } from '../repo/host.ts';
import { screen } from '../repo/secrets.ts';
import { fenced, joinBlocks } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Ticket } from '../ticket/ticket.ts';
import { describeTicket } from '../ticket/ticket-text.ts';
import { ask, readCharter } from './child.ts';
import { answerSchema, OPTIONAL_GRADE, REQUIRED_TEXT, TEXT, wholeSentences } from './findings.ts';
import { bankedLessons } from './lessons-banked-lessons.ts';

export type JudgedGate = 'premortem' | 'coldstart' | 'rail-audit' | 'parallax' | 'spec-lint';

const MAX_QUOTED_RAIL_CHARS = 100_000;
const GAP = v.object({ what: REQUIRED_TEXT, why_blocking: TEXT, severity: OPTIONAL_GRADE });
const GAPS = v.object({ gaps: v.array(GAP) });
const GAPS_SCHEMA = answerSchema(GAPS.entries);

export type Gap = Readonly<v.InferOutput<typeof GAP>>;

const readGaps = (answer: unknown): Gap[] | undefined => readWith(GAPS, answer)?.gaps;

export const isBlocking = ({ severity }: Gap): boolean => severity !== 'note';

export function describeGap(gap: Gap): string {
  const why = wholeSentences(gap.why_blocking);
  return `${isBlocking(gap) ? '' : 'Note: '}${wholeSentences(gap.what)}${why && ` (${why})`}`;
}

export const gapAsNote = (gate: JudgedGate, { what, why_blocking }: Gap): Note => ({
  lens: gate,
  file: '',
  line: 0,
  title: wholeSentences(what),
  advice: wholeSentences(why_blocking),
});

export async function judge({ models, signal }: Host, gate: JudgedGate, prompt: string): Promise<Gap[]> {
  if (!models) throw new AdlcError('it needs a model, and there is none outside pi');
  return (await ask(models, { charter: `adlc-gate-${gate}`, prompt, schema: GAPS_SCHEMA, read: readGaps }, signal))
    .value;
}

/** The whole question, for a model outside pi. */
export const promptOnly = (gate: JudgedGate, prompt: string): string =>
  `${readCharter(`adlc-gate-${gate}`)}\n${screen(prompt)}`;

export function premortemPrompt(ws: Workspace, spec: string, ticket?: Ticket): string {
  const lessons = bankedLessons(ws);
  return joinBlocks(
    ticket && fenced('The ticket', describeTicket(ticket)),
    fenced('The spec', spec),
    lessons && fenced('Faults that have recurred in this repository', lessons),
  );
}

export function coldstartPrompt(ticket: Ticket, spec?: string, slices: readonly Ticket[] = []): string {
  return joinBlocks(
    fenced('The ticket', describeTicket(ticket)),
    spec && fenced('The spec', spec),
    ...slices.map((slice) => fenced('A slice', describeTicket(slice))),
  );
}

export function railAuditPrompt(
  ticket: Ticket,
  spec: string | undefined,
  rails: readonly { path: string; text?: string; hash?: string }[],
  dropped: readonly string[],
): string {
  let room = MAX_QUOTED_RAIL_CHARS;
  const quoted = rails.map(({ path, text, hash }) => {
    if (text === undefined || text.length > room || text.includes('\0'))
      return `Read the rail ${JSON.stringify(path)} yourself (${hash?.slice(-12) ?? 'ignored by git'}).`;
    room -= text.length;
    return fenced(`The rail ${JSON.stringify(path)}`, text);
  });
  return joinBlocks(
    coldstartPrompt(ticket, spec),
    ...quoted,
    dropped.length > 0 && fenced('Old tests that the rails rename or remove', dropped.slice(0, 200).join('\n')),
  );
}
