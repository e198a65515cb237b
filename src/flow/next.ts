// What comes next for a ticket: the question that waits for the person, or its gate. And the model's honest way out.

import { phaseOf, rollbackTargets, ticketMeta } from '../../machines/snapshot.ts';
import { type Checkpoint, PHASE_NAMES, PHASES, type Phase, type Wait } from '../../machines/vocabulary.ts';
import { changedSince, lastReviewedFiles } from '../proof/index.ts';
import {
  AdlcError,
  at,
  bullets,
  escapeName,
  type Host,
  held,
  joinBlocks,
  joinLines,
  keepDisplaced,
  listFirst,
  type Outcome,
  oneLine,
  passed,
  plural,
  remove,
  requirePerson,
  restoreFromTree,
  undecided,
  type Workspace,
} from '../repo/index.ts';
import {
  type ActiveTicket,
  changeOf,
  changesSince,
  describeFinding,
  findingLabel,
  recordSteps,
  requireTicket,
} from '../ticket/index.ts';
import { refreshAndRetest, runGate, waiver } from './advance.ts';
import {
  ask,
  type Decision,
  type GivenAnswer,
  leftOpen,
  type PendingQuestion,
  pose,
  recordAnswer,
  refreshTicket,
  settle,
  YES,
} from './decision.ts';
import { acceptance } from './decisions/acceptance.ts';
import { forgetProposal } from './decisions/amendment.ts';
import { approval } from './decisions/approval.ts';
import { proposalDecision } from './decisions/proposal.ts';
import { routing } from './decisions/triage.ts';
import { describePosition } from './gates/gate-run.ts';
import { requireModels } from './gates/review.ts';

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
  take: async (host, active, { comment }) =>
    passed(`Resumed.\n${describePosition(await recordAnswer(host, active, [{ type: 'person.resumed', comment }]))}`),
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

/** An answer in words, from someone who saw the question somewhere else. `text` is neither yes nor no. */
export interface WordedAnswer {
  readonly word: 'yes' | 'no' | 'text';
  readonly comment?: string;
  /** The step at which they were asked. */
  readonly step?: string;
}

function answerMeant({ waitsFor, answers }: PendingQuestion, { word, comment }: WordedAnswer): GivenAnswer {
  // The model's question may be of any kind, so the words themselves are the answer.
  if (waitsFor === 'resume' && (comment || word === 'yes'))
    return { id: YES.id, comment: word === 'text' ? comment : [`${word}.`, comment].filter(Boolean).join(' ') };
  const refusals = answers.filter(({ id }) => ['no', 'comment'].includes(id));
  const answer = word === 'yes' ? answers[0] : word === 'no' && (comment ? refusals.at(-1) : refusals[0]);
  if (answer) return { id: answer.id, comment };
  throw new AdlcError(
    refusals.length > 0 ? 'The answer must begin with yes or no.' : 'Say yes, or what the model should do instead.',
  );
}

export async function answerInWords(host: Host, id: string | undefined, given: WordedAnswer): Promise<Outcome> {
  const active = requireTicket(host.ws, id);
  const question = await pendingQuestion(host, active);
  if (!question) return held(`No question waits. ${describePosition(active)}`);
  const step = given.step ?? question.step;
  if (question.waitsFor !== 'waiver' || given.word === 'yes' || !given.comment || step !== question.step)
    return takeAnswer(host, { ...question, step }, answerMeant(question, given));
  const asked = oneLine(active.snapshot.context.holds.map(({ message }) => message).join(' '), 1000);
  const event = { type: 'person.replied', question: asked, answer: given.comment } as const;
  return passed(`Not waived.\n${describePosition(await recordAnswer(host, active, [event]))}`);
}

/** The person has just asked for a change, and nothing has changed. The gate would pass, and close the model out. */
async function awaitsRework(ws: Workspace, active: ActiveTicket): Promise<boolean> {
  const { steps, snapshot } = active;
  const wasSentBack = ['person.reopened', 'person.rejected'].includes(steps.at(-1)?.event.type ?? '');
  if (!wasSentBack || snapshot.context.openComment === null) return false;
  return (await changedSince(ws, lastReviewedFiles(ws, active), await changeOf(ws, active))).length === 0;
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
  if (host.models && (await awaitsRework(host.ws, active)))
    return passed('The comment is now for the model to act on.');
  // With no model, exit 1 rather than 2.
  if (snapshot.hasTag('awaitsReview')) requireModels(host, active);
  return runGate(host, active, { mayWaive: () => true });
}

export async function block({ ws, isDriven }: Host, given: string): Promise<Outcome> {
  const { active } = await refreshTicket(ws);
  const reason = oneLine(given, 1000) || 'no reason given';
  // A block would hide the soft finding, and a person who is away could then never waive it.
  const objection = { type: 'model.objected', reason } as const;
  const event = isDriven && active.snapshot.can(objection) ? objection : ({ type: 'model.blocked', reason } as const);
  return active.snapshot.can(event)
    ? passed(describePosition(await recordSteps(ws, active, [event])))
    : held(describePosition(active));
}

// The person dismisses a finding of the review.

export async function dismiss(
  host: Host,
  options: { finding?: string; reason?: string; ticket?: string },
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'dismiss a finding');
  const { active } = await refreshTicket(ws, options.ticket);
  const { findings } = active.snapshot.context;
  const labels = findings.map(findingLabel);
  if (findings.length === 0) return held(`${escapeName(active.ticket.id)} has no open finding.`);
  const typed = options.finding?.toLowerCase();
  const byId = findings.filter(({ id }) => [typed, `f${typed}`].includes(id.toLowerCase()));
  const named =
    typed === undefined || byId.length > 0 ? byId : findings.filter(({ title }) => title.toLowerCase().includes(typed));
  if (typed !== undefined && named.length !== 1)
    return held(`"${options.finding}" does not name one open finding. There are:\n${bullets(labels)}`);
  const question = joinBlocks('Dismiss which finding?', ...findings.map(describeFinding));
  const finding = named[0] ?? findings[labels.indexOf((await person?.choose(question, labels)) ?? '')];
  if (!finding) return undecided(host, 'Not dismissed', 'dismiss <finding> --reason <text>');

  const { tests = [] } = finding;
  const title = joinLines(`Dismiss ${describeFinding(finding)}`, tests.length > 0 && 'Its test is taken out with it');
  const answer =
    options.reason === undefined
      ? await person?.write(`${title}\n\nWhy?`)
      : (await person?.confirm(`${title}?`, options.reason)) && options.reason;
  if (typeof answer !== 'string') return undecided(host, 'Not dismissed', `dismiss ${finding.id} --reason <text>`);
  // With the last finding gone, a blocked ticket has nothing left to wait for.
  const resumed = { type: 'person.resumed' } as const;
  const moved = await recordAnswer(host, active, [
    { type: 'person.dismissed', finding: finding.id, reason: answer.trim() || 'no reason given' },
    ...(findings.length === 1 && active.snapshot.can(resumed) ? [resumed] : []),
  ]);
  keepDisplaced(ws, tests);
  for (const path of tests) remove(at(ws, path));
  return passed(
    joinLines(
      `${finding.id} is dismissed, and later rounds will leave it be.`,
      tests.length > 0 && `Taken out of the rails: ${listFirst(tests)}. \`adlc-pi recover\` has a copy.`,
      // Without its test, the code is no longer what passed the P4 gate.
      describePosition(tests.length > 0 ? (await refreshTicket(ws, active.ticket.id)).active : moved),
    ),
  );
}

// The person takes a ticket back to an earlier phase.

export function parsePhase(text: string): Phase {
  const word = text.trim().toLowerCase();
  const phase = PHASES.find((known) => [known.toLowerCase(), known.slice(1), PHASE_NAMES[known]].includes(word));
  if (phase) return phase;
  throw new AdlcError(`"${text}" is not a phase. There are P0 to P7.`);
}

/** The files when the ticket last came forward into `phase`, or past it. */
function checkpointFor({ steps, snapshot }: ActiveTicket, phase: Phase): Checkpoint | null {
  const entry = steps.findLast((step, index) => step.phase >= phase && (steps[index - 1]?.phase ?? '') < phase);
  return entry?.checkpoint ?? snapshot.context.base;
}

export async function rollback(
  host: Host,
  options: { phase?: Phase; files?: boolean; ticket?: string },
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'roll a ticket back');
  const { active } = await refreshTicket(ws, options.ticket);
  const current = phaseOf(active.snapshot);
  const targets = rollbackTargets(active.snapshot).reverse();
  // The nearest earlier phase leads; starting the current one again comes last.
  targets.sort((a, b) => Number(a === current) - Number(b === current));
  if (targets.length === 0 || (options.phase && !targets.includes(options.phase))) {
    return held(
      `${escapeName(active.ticket.id)} is in ${current}, and can go back to: ${targets.toSorted().join(', ') || 'no phase'}.`,
    );
  }
  const labels = targets.map((phase) => `${phase} ${PHASE_NAMES[phase]}`);
  const to = options.phase ?? targets[labels.indexOf((await person?.choose('Go back to which phase?', labels)) ?? '')];
  if (!to) return undecided(host, 'Not rolled back', 'rollback <phase>');

  const checkpoint = options.files ? checkpointFor(active, to) : null;
  const change = checkpoint ? await changesSince(ws, active, checkpoint) : undefined;
  if (options.files && !change?.baseline.complete)
    return held(`This clone does not have the files of ${to}. Roll back without --files.`);
  const files = change
    ? `${plural(change.paths.length, 'file')} go back too: ${listFirst(change.paths)}. \`adlc-pi recover\` keeps what they hold now.`
    : 'The files stay as they are.';
  if (!(await person?.confirm(`Go back to ${to} ${PHASE_NAMES[to]}?`, `Evidence from ${to} on becomes void. ${files}`)))
    return undecided(host, 'Not rolled back', `rollback ${to}`);

  // The step is recorded last, so that a rollback that was killed can be run again as it was.
  const left = change ? await restoreFromTree(ws, change.baseline.tree, change.paths) : [];
  const moved = await recordAnswer(host, active, [{ type: 'person.rolledBack', to, ...(change && { files: true }) }]);
  if (active.snapshot.context.proposal) forgetProposal(ws, active.ticket.id);
  return passed(
    joinLines(
      `Rolled back. ${files}`,
      left.length > 0 && `Left as they are, because no copy was kept: ${listFirst(left)}.`,
      describePosition(moved),
    ),
  );
}
