// The person's decision in P1.

import { ticketMeta } from '../../machines/snapshot.ts';
import { requireText } from '../base/files.ts';
import { bullets, joinBlocks, oneLine, splitLines, visible } from '../base/text.ts';
import { lintSpec } from '../checks/spec-lint.ts';
import { at } from '../git/repo.ts';
import { commandsIn } from '../record/criteria.ts';
import { plainDiff } from '../review/patch.ts';
import { readSpec } from '../state/spec.ts';
import { recordSteps } from '../state/steps.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { requirePerson, writeProtected } from '../workspace/authority.ts';
import { keepDisplaced } from '../workspace/displaced.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import { fileNameOf, specPathOf } from '../workspace/layout.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import { runGate } from './advance.ts';
import { describePosition } from './gate-text.ts';
import { refreshTicket } from './refresh.ts';

const [APPROVE, REQUEST_CHANGES] = ['Approve', 'Request changes'];

/** Holds the text that the person last decided on. */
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
    const gate = await runGate(host, active, { mayWaive: () => true });
    if (!gate.ok) return gate;
    active = requireTicket(ws, id);
  }

  const { id: ticket, title } = active.ticket;
  const { risks, lintedSpec } = active.snapshot.context;
  const text = readSpec(ws, ticket)?.text ?? '';
  const question = joinBlocks(
    `Approve the spec of "${oneLine(title, 80)}"?`,
    describeSpec(path, text, risks, readLocal(ws, seenFile(ticket))),
  );
  const choice = await host.person?.choose(visible(question), [APPROVE, REQUEST_CHANGES]);
  const comment =
    choice === REQUEST_CHANGES ? (await host.person?.write('What must change in the spec?'))?.trim() : undefined;
  if (choice !== APPROVE && !comment) return undecided(host, 'Not approved', 'approve-spec');
  writeLocal(ws, seenFile(ticket), text);
  if (comment) {
    const moved = await recordSteps(ws, active, [{ type: 'person.requestedChanges', comment }]);
    return passed(`The person asks for changes to the spec: ${comment}\n${describePosition(moved)}`);
  }
  if (lintedSpec === null || readSpec(ws, ticket)?.hash !== lintedSpec)
    return held('The spec changed while you were reading. Approve it again.');
  const moved = await recordSteps(ws, active, [{ type: 'person.approved', spec: lintedSpec, runsChecks: true }]);
  return passed(`The spec is approved and frozen.\n${describePosition(moved)}`);
}
