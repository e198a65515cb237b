import { needsAlternatives } from '../../../machines/snapshot.ts';
import { specPathOf } from '../../repo/layout.ts';
import { describeGap, isBlocking, premortemPrompt } from '../../review/review-judged-gates.ts';
import { hasAlternatives, lintSpec } from '../../tests/spec-lint.ts';
import { readSpec, trimSpec } from '../../ticket/state-spec.ts';
import type { PhaseGate } from './gate-run.ts';
import { findGaps } from './gates-judged.ts';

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

  const gaps = await run.check('premortem', (check) =>
    findGaps(run, check, 'premortem', premortemPrompt(run.ws, spec.text, ticket)),
  );
  const risks = (gaps ?? []).toSorted((a, b) => Number(isBlocking(b)) - Number(isBlocking(a))).map(describeGap);
  return {
    event: { type: 'gate.specClean', spec: spec.hash, risks },
    result: { gate: 'spec', risks },
    evidence: gaps && { premortem: { risks: risks.length } },
  };
};
