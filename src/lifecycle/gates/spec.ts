import { needsAlternatives } from '../../../machines/snapshot.ts';
import { oneLine, plural } from '../../base/text.ts';
import { hasAlternatives, lintSpec, specFaults } from '../../checks/spec-lint.ts';
import { hashesOf } from '../../ledger/append.ts';
import { describeGap, premortemPrompt } from '../../review/judged-gates.ts';
import { readSpec } from '../../state/spec.ts';
import { specPathOf } from '../../workspace/layout.ts';
import type { PhaseGate } from '../gate-run.ts';
import { findGaps, verdictData } from './judged.ts';

export const specGate: PhaseGate = async (run) => {
  const { ticket, snapshot } = run.active;
  const spec = readSpec(run.ws, ticket.id);
  const files = hashesOf(run.ws, [specPathOf(ticket.id)]);
  await run.check('spec-lint', (check) => {
    if (!spec) return check.fail(`There is no spec yet. Write ${specPathOf(ticket.id)}.`);
    const criteria = lintSpec(spec.text);
    check.note(`${criteria.length} of ${criteria.length} criteria can be checked`);
    for (const fault of specFaults(criteria)) check.fail(fault);
    if (needsAlternatives(snapshot.context) && !hasAlternatives(spec.text)) {
      check.fail('An architectural spec needs a section "Alternatives", with the designs that were weighed.');
    }
  });
  if (!spec || run.failures.length > 0) return undefined;

  const gaps = await run.check('premortem', (check) =>
    findGaps(run, check, 'premortem', premortemPrompt(run.ws, spec.text, ticket)),
  );
  const risks = (gaps ?? []).map((gap) => oneLine(describeGap(gap), 400));
  return {
    event: { type: 'gate.specClean', spec: spec.hash, risks },
    summary: [
      'P1 gate passed: every criterion can be checked.',
      ...(risks.length > 0
        ? [`The premortem names ${plural(risks.length, 'risk')}:`, ...risks.map((risk) => `- ${risk}`)]
        : []),
    ].join('\n'),
    evidence: [
      { gate: 'spec-lint', ticket: ticket.id, data: { verified: true }, files },
      { gate: 'premortem', ticket: ticket.id, data: { specPath: spec.path, ...verdictData(gaps) }, files },
    ],
  };
};
