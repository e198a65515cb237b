// The P1 gate, and the checks that a fresh model judges.

import { needsAlternatives } from '../../../machines/snapshot.ts';
import type { Note } from '../../../machines/vocabulary.ts';
import {
  fileNameOf,
  joinBlocks,
  messageOf,
  plural,
  readLocal,
  sha256,
  specPathOf,
  writeLocal,
} from '../../repo/index.ts';
import {
  describeGap,
  type Gap,
  gapAsNote,
  isBlocking,
  type JudgedGate,
  judge,
  premortemPrompt,
} from '../../review/index.ts';
import { hasAlternatives, lintSpec } from '../../tests/index.ts';
import { describeReplies, readSpec, trimSpec } from '../../ticket/index.ts';
import type { CheckHandle, GateRun, PhaseGate } from './gate-run.ts';

/**
 * Asks a fresh model for gaps; undefined when none answered, which is a soft finding. The same question gets the
 * kept answer, so that asking again until the judge relents does not work.
 */
export async function findGaps(
  run: GateRun,
  check: CheckHandle,
  gate: JudgedGate,
  subject: string,
): Promise<Gap[] | undefined> {
  const { ws, host, active } = run;
  const prompt = joinBlocks(subject, describeReplies(active.snapshot.context));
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

/** Once a ticket, so that a premortem which always finds more cannot keep the spec from the person. */
function showToModel({ ws, active }: GateRun, check: CheckHandle, gaps: readonly Gap[]): void {
  const file = `judged/${fileNameOf(active.ticket.id)}-premortem-shown.json`;
  if (gaps.length === 0 || readLocal(ws, file)) return;
  writeLocal(ws, file, true);
  check.hold({ kind: 'premortem', gaps });
}

export const specGate: PhaseGate = async (run) => {
  const { ticket, snapshot } = run.active;
  trimSpec(run.ws, ticket.id);
  const spec = readSpec(run.ws, ticket.id);
  await run.check('spec-lint', (check) => {
    if (!spec) return check.hold({ kind: 'spec-missing', path: specPathOf(ticket.id) });
    const criteria = lintSpec(spec.text);
    const wishes = criteria.filter(({ status }) => status === 'WISH');
    check.note(`${criteria.length} of ${criteria.length} criteria can be checked`);
    if (criteria.length === 0 || wishes.length > 0) check.hold({ kind: 'spec-unverifiable', wishes });
    if (needsAlternatives(snapshot.context) && !hasAlternatives(spec.text))
      check.hold({ kind: 'spec-lacks-alternatives' });
  });
  if (!spec || run.hasFailed) return undefined;

  const gaps = await run.check('premortem', async (check) => {
    const found = await findGaps(run, check, 'premortem', premortemPrompt(run.ws, spec.text, ticket));
    if (found && run.isByModel) showToModel(run, check, found.filter(isBlocking));
    return found;
  });
  const risks = (gaps ?? []).toSorted((a, b) => Number(isBlocking(b)) - Number(isBlocking(a))).map(describeGap);
  return {
    event: { type: 'gate.specClean', spec: spec.hash, risks },
    result: { gate: 'spec', risks },
    evidence: gaps && { premortem: { risks: risks.length } },
  };
};
