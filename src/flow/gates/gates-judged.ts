import type { Note } from '../../../machines/vocabulary.ts';
import { sha256 } from '../../repo/base-hash.ts';
import { messageOf } from '../../repo/errors.ts';
import { fileNameOf } from '../../repo/layout.ts';
import { plural } from '../../repo/text.ts';
import { readLocal, writeLocal } from '../../repo/workspace-local-state.ts';
import { type Gap, gapAsNote, isBlocking, type JudgedGate, judge } from '../../review/review-judged-gates.ts';
import type { CheckHandle, GateRun } from './gate-run.ts';

/**
 * Asks a fresh model for gaps; undefined when none answered, which is a soft finding. The same question gets the
 * kept answer, so that asking again until the judge relents does not work.
 */
export async function findGaps(
  run: GateRun,
  check: CheckHandle,
  gate: JudgedGate,
  prompt: string,
): Promise<Gap[] | undefined> {
  const { ws, host, active } = run;
  const file = `judged/${fileNameOf(active.ticket.id)}-${gate}.json`;
  const question = sha256(prompt);
  const kept = readLocal<{ question: string; gaps: Gap[] }>(ws, file);
  if (kept?.question === question) return kept.gaps;
  try {
    const gaps = await judge(host, gate, prompt);
    writeLocal(ws, file, { question, gaps });
    return gaps;
  } catch (error) {
    check.hold({ kind: 'not-judged', gate, question, reason: messageOf(error) });
    return undefined;
  }
}

export interface Judged {
  /** Those that hold. Undefined when no model answered. */
  readonly gaps?: readonly Gap[];
  /** Undefined where there are none, which keeps them off the record. */
  readonly notes?: readonly Note[];
}

export const holdOnGaps = (run: GateRun, gate: JudgedGate, prompt: string): Promise<Judged> =>
  run.check(gate, async (check) => {
    const found = await findGaps(run, check, gate, prompt);
    const gaps = found?.filter(isBlocking);
    const notes = found?.filter((gap) => !isBlocking(gap)).map((gap) => gapAsNote(gate, gap)) ?? [];
    if (notes.length > 0) check.note(plural(notes.length, 'note'));
    for (const gap of gaps ?? []) check.hold({ kind: 'gap', gate, gap });
    return { gaps, notes: notes.length > 0 ? notes : undefined };
  });
