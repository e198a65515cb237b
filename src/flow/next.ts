// What comes next for a ticket: the question that waits for the person, or its gate. And the model's honest way out.

import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { Wait } from '../../machines/vocabulary.ts';
import { AdlcError } from '../repo/errors.ts';
import { type Host, held, type Outcome, passed } from '../repo/host.ts';
import { bullets, joinBlocks, oneLine } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { requirePerson } from '../repo/workspace-authority.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { recordSteps } from '../ticket/steps.ts';
import { describeFinding } from '../ticket/ticket-text.ts';
import { refreshAndRetest, runGate, waiver } from './advance.ts';
import {
  ask,
  type Decision,
  type GivenAnswer,
  leftOpen,
  type PendingQuestion,
  pose,
  recordAnswer,
  settle,
  YES,
} from './decision.ts';
import { acceptance } from './decisions/acceptance.ts';
import { approval } from './decisions/approval.ts';
import { proposalDecision } from './decisions/proposal.ts';
import { routing } from './decisions/triage.ts';
import { describePosition } from './gates/lifecycle-gate-text.ts';
import { requireModels } from './gates/review.ts';
import { refreshTicket } from './lifecycle-refresh.ts';

const resumption: Decision = {
  waitsFor: 'resume',
  unanswered: ['Not resumed', 'next'],
  question(_, { snapshot }) {
    const { block, findings } = snapshot.context;
    const body = joinBlocks(
      `Blocked: ${block?.reason}`,
      findings.length > 0 && bullets(findings.map(describeFinding), 8),
    );
    return { title: `Resume in ${phaseOf(snapshot)}?`, body, answers: [YES] };
  },
  take: async (host, active) =>
    passed(`Resumed.\n${describePosition(await recordAnswer(host, active, [{ type: 'person.resumed' }]))}`),
};

const decisionOn = (wait: Wait | undefined): Decision | undefined =>
  [routing, approval, acceptance(), proposalDecision, resumption, waiver].find(({ waitsFor }) => waitsFor === wait);

/** What the person is asked about this ticket now, if anything. It survives JSON, so it can be answered from anywhere. */
export async function pendingQuestion(host: Host, active: ActiveTicket): Promise<PendingQuestion | undefined> {
  const decision = decisionOn(ticketMeta(active.snapshot).waitsFor);
  return decision && pose(host, active, decision);
}

export function takeAnswer(host: Host, question: PendingQuestion, given: GivenAnswer): Promise<Outcome> {
  const decision = decisionOn(question.waitsFor);
  if (!decision) throw new AdlcError(`Nothing is decided while a ticket waits for ${question.waitsFor}.`);
  return settle(host, decision, question, given);
}

export async function next(host: Host, id?: string): Promise<Outcome> {
  requirePerson(host.ws, 'take the next step');
  const { active, setback } = await refreshAndRetest(host, id);
  if (setback) return held(`${setback}\n${describePosition(active)}`);
  const { snapshot } = active;
  const { waitsFor } = ticketMeta(snapshot);
  if (waitsFor === 'proposal' && host.person?.via === '--yes')
    return held('A proposal waits. Read and answer it with `adlc-pi proposal`.');
  // A gate that is held runs again before it asks for a waiver, since the finding may have been mended.
  const [decision, question] = snapshot.hasTag('personsTurn')
    ? [decisionOn(waitsFor), await pendingQuestion(host, active)]
    : [];
  if (decision && question) {
    const given = await ask(host, question);
    return given ? takeAnswer(host, question, given) : leftOpen(host, decision, question);
  }
  // With no model, exit 1 rather than 2.
  if (snapshot.hasTag('awaitsReview')) requireModels(host);
  return runGate(host, active, { mayWaive: () => true });
}

export async function block(ws: Workspace, reason: string): Promise<Outcome> {
  const { active } = await refreshTicket(ws);
  const event = { type: 'model.blocked', reason: oneLine(reason, 1000) || 'no reason given' } as const;
  return active.snapshot.can(event)
    ? passed(describePosition(await recordSteps(ws, active, [event])))
    : held(describePosition(active));
}
