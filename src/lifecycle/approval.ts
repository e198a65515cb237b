// The person's decision in P1.

import { ticketMeta } from '../../machines/snapshot.ts';
import { requireText } from '../base/files.ts';
import { bullets, joinBlocks, oneLine } from '../base/text.ts';
import { lintSpec } from '../checks/spec-lint.ts';
import { personName } from '../git/git.ts';
import { at } from '../git/repo.ts';
import { hashesOf } from '../ledger/append.ts';
import { readSpec } from '../state/spec.ts';
import { recordSteps } from '../state/steps.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { requirePerson, writeProtected } from '../workspace/authority.ts';
import { keepDisplaced } from '../workspace/displaced.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import { specPathOf } from '../workspace/layout.ts';
import { runGate } from './advance.ts';
import { describePosition } from './gate-text.ts';
import { refreshTicket } from './refresh.ts';

/** `source` is a spec written elsewhere, which becomes the ticket's. */
export async function approveSpec(host: Host, source?: string, id?: string): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'approve a spec');
  let { active } = await refreshTicket(ws, id);
  const path = specPathOf(active.ticket.id);
  if (ticketMeta(active.snapshot).writes !== 'spec')
    return held(`No spec waits for approval. ${describePosition(active)}`);
  if (source !== undefined && source !== at(ws, path)) {
    const text = requireText(source);
    keepDisplaced(ws, [path]);
    writeProtected(ws, path, text);
    ({ active } = await refreshTicket(ws, id));
  }
  if (ticketMeta(active.snapshot).gate) {
    const gate = await runGate(host, active, { mayWaive: true });
    if (!gate.ok) return gate;
    active = requireTicket(ws, id);
  }

  const { risks, lintedSpec } = active.snapshot.context;
  const criteria = lintSpec(readSpec(ws, active.ticket.id)?.text ?? '').map(({ text }) => oneLine(text, 300));
  const body = joinBlocks(
    `Criteria:\n${bullets(criteria, 40)}`,
    risks.length > 0 && `Premortem:\n${bullets(risks, 8)}`,
    `The whole text, which then freezes: ${path}`,
  );
  if (!(await host.person?.confirm(`Approve the spec of "${oneLine(active.ticket.title, 80)}"?`, body)))
    return undecided(host, 'Not approved', 'approve-spec');
  if (lintedSpec === null || readSpec(ws, active.ticket.id)?.hash !== lintedSpec)
    return held('The spec changed while you were reading. Approve it again.');

  const files = hashesOf(ws, [path]);
  const data = {
    verdict: 'approved',
    approver: personName(ws),
    spec_hash: files[path],
    rounds: 1,
    questions: 1,
    sources: ['the person'],
    unresolved: 0,
  };
  const evidence = [{ gate: 'spec-approval', ticket: active.ticket.id, data, files }];
  return passed(
    `The spec is approved and frozen.\n${describePosition(await recordSteps(ws, active, [{ type: 'person.approved', spec: lintedSpec }], { evidence }))}`,
  );
}
