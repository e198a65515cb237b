// The person's decision in P1.

import { ticketMeta } from '../../../machines/snapshot.ts';
import {
  at,
  bullets,
  fileNameOf,
  type Host,
  held,
  joinBlocks,
  keepDisplaced,
  type Outcome,
  oneLine,
  passed,
  readLocal,
  requirePerson,
  requireText,
  specPathOf,
  splitLines,
  visible,
  writeLocal,
  writeProtected,
} from '../../repo/index.ts';
import { plainDiff } from '../../review/index.ts';
import { commandsIn, lintSpec } from '../../tests/index.ts';
import { readSpec } from '../../ticket/index.ts';
import { runGate } from '../advance.ts';
import { type Decision, decide, recordAnswer, refreshTicket } from '../decision.ts';
import { describePosition } from '../gates/gate-run.ts';

/** Keeps the text that the person last decided on. */
const seenFile = (ticket: string): string => `seen-specs/${fileNameOf(ticket)}.json`;

function describeSpec(path: string, text: string, risks: readonly string[], seen: string | undefined): string {
  const sections = splitLines(text)
    .join('\n')
    .split(/^(?=#{1,6} )/m);
  const decisions = sections
    .filter((section) => /^#+ .*(decision|assum)/i.test(section))
    .map((section) => section.replace(/^.*\n/, '').trim());
  const criteria = lintSpec(text).map((criterion) => oneLine(criterion.text, Infinity));
  const commands = commandsIn(lintSpec(text).map((criterion) => criterion.text));
  return joinBlocks(
    commands.length > 0 && `If you approve, the P4 gate will run these commands:\n${bullets(commands, Infinity)}`,
    seen !== undefined && seen !== text && `Since you last saw it:\n${plainDiff(path, seen, text).trimEnd()}`,
    decisions.length > 0 && `Decisions taken:\n${decisions.join('\n').replace(/^/gm, '  ')}`,
    `Criteria:\n${bullets(criteria, Infinity)}`,
    risks.length > 0 && `Premortem:\n${bullets(risks, Infinity)}`,
    `The whole text, which then freezes: ${path}`,
  );
}

export const approval: Decision = {
  waitsFor: 'approval',
  unanswered: ['Not approved', 'approve-spec'],
  question({ ws }, { ticket: { id, title }, snapshot }) {
    const text = readSpec(ws, id)?.text ?? '';
    return {
      title: visible(`Approve the spec of "${oneLine(title, 80)}"?`),
      body: visible(describeSpec(specPathOf(id), text, snapshot.context.risks, readLocal(ws, seenFile(id)))),
      answers: [
        { id: 'approve', label: 'Approve' },
        { id: 'no', label: 'Request changes', asks: 'What must change in the spec?' },
      ],
    };
  },
  async take(host, active, { id: answer, comment = '' }) {
    const { ws } = host;
    const { id } = active.ticket;
    const { text = '', hash = '' } = readSpec(ws, id) ?? {};
    writeLocal(ws, seenFile(id), text);
    if (answer === 'no') {
      const moved = await recordAnswer(host, active, [{ type: 'person.requestedChanges', comment }]);
      return passed(`The person asks for changes to the spec: ${comment}\n${describePosition(moved)}`);
    }
    const moved = await recordAnswer(host, active, [{ type: 'person.approved', spec: hash, runsChecks: true }]);
    return passed(`The spec is approved and frozen.\n${describePosition(moved)}`);
  },
};

/** `source` is a spec written elsewhere, which becomes the ticket's. */
export async function approveSpec(host: Host, source?: string, id?: string): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'approve a spec');
  let { active } = await refreshTicket(ws, id);
  const path = specPathOf(active.ticket.id);
  if (!active.snapshot.hasTag('writesSpec') || active.snapshot.hasTag('paused'))
    return held(`No spec waits for approval. ${describePosition(active)}`);
  if (source !== undefined && source !== at(ws, path)) {
    const text = requireText(source);
    keepDisplaced(ws, [path]);
    writeProtected(ws, path, text);
    ({ active } = await refreshTicket(ws, id));
  }
  if (ticketMeta(active.snapshot).gate) {
    const gate = await runGate(host, active, { mayWaive: () => true });
    if (!gate.ok) return gate;
  }
  return decide(host, approval, id);
}
