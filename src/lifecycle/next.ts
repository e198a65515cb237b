// The person's remaining steps: whatever comes next, and the model's honest way out.

import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { Wait } from '../../machines/vocabulary.ts';
import { bullets, joinBlocks, oneLine } from '../base/text.ts';
import { recordSteps } from '../state/steps.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { describeFinding } from '../state/ticket-text.ts';
import { requirePerson } from '../workspace/authority.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { accept } from './acceptance.ts';
import { refreshAndRetest, runGate } from './advance.ts';
import { approveSpec } from './approval.ts';
import { describePosition } from './gate-text.ts';
import { requireModels } from './gates/review.ts';
import { answerProposal } from './proposals/propose.ts';
import { refreshTicket } from './refresh.ts';
import { triage } from './triage.ts';

async function resume(host: Host, active: ActiveTicket): Promise<Outcome> {
  const { block, findings } = active.snapshot.context;
  const body = joinBlocks(
    `Blocked: ${block?.reason}`,
    findings.length > 0 && bullets(findings.map(describeFinding), 8),
  );
  if (!(await host.person?.confirm(`Resume in ${phaseOf(active.snapshot)}?`, body)))
    return undecided(host, 'Not resumed', 'next');
  return passed(`Resumed.\n${describePosition(await recordSteps(host.ws, active, [{ type: 'person.resumed' }]))}`);
}

const DECISIONS: Partial<Record<Wait, (host: Host, active: ActiveTicket) => Promise<Outcome>>> = {
  triage: (host, { ticket }) => triage(host, undefined, ticket.id),
  approval: (host, { ticket }) => approveSpec(host, undefined, ticket.id),
  acceptance: (host, { ticket }) => accept(host, { ticket: ticket.id }),
  resume,
  proposal: (host, { ticket }) => answerProposal(host, { ticket: ticket.id }),
};

/** `unseen` says that the person agrees to whatever is asked without reading it, which never serves for a proposal. */
export async function next(host: Host, id?: string, unseen = false): Promise<Outcome> {
  requirePerson(host.ws, 'take the next step');
  const { active, setback } = await refreshAndRetest(host, id);
  if (setback) return held(`${setback}\n${describePosition(active)}`);
  const { waitsFor, gate } = ticketMeta(active.snapshot);
  // That is a failure to run, and not the gate's no.
  if (gate === 'review') requireModels(host);
  if (waitsFor === 'proposal' && unseen) return held('A proposal waits. Read and answer it with `adlc-pi proposal`.');
  const decide = waitsFor && DECISIONS[waitsFor];
  return decide ? decide(host, active) : runGate(host, active, { mayWaive: () => true });
}

export async function block(ws: Workspace, reason: string): Promise<Outcome> {
  const { active } = await refreshTicket(ws);
  const event = { type: 'model.blocked', reason: oneLine(reason, 1000) || 'no reason given' } as const;
  return active.snapshot.can(event)
    ? passed(describePosition(await recordSteps(ws, active, [event])))
    : held(describePosition(active));
}
