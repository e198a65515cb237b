// One advance is one step: run the current gate, and move if nothing holds it.

import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { GateName, SoftHold, TicketEvent } from '../../machines/vocabulary.ts';
import { awaitsAdoption } from '../guard/index.ts';
import {
  AdlcError,
  bullets,
  type Host,
  held,
  joinBlocks,
  joinLines,
  messageOf,
  type Outcome,
  plural,
} from '../repo/index.ts';
import {
  describeRed,
  describeTests,
  findWritten,
  idleRailsNotice,
  quoteMessages,
  takeFreeze,
  WHOLE,
} from '../tests/index.ts';
import { type ActiveTicket, changeOf, requireTicket } from '../ticket/index.ts';
import { ask, type Decision, type Question, type Refreshed, recordAnswer, refreshTicket, YES } from './decision.ts';
import { buildGate } from './gates/build.ts';
import { distillGate } from './gates/distill.ts';
import { describePosition, type GateResult, GateRun, listHolds, outcomeOf, type PhaseGate } from './gates/gate-run.ts';
import { checkGreen } from './gates/green.ts';
import { holdFacts, holdRecord, waiverKeyOf } from './gates/holds.ts';
import { planGate, predecessorsGate, slicesGate } from './gates/plan.ts';
import { checkWritten, railsGate } from './gates/rails.ts';
import { withReach } from './gates/reach.ts';
import { checkRed } from './gates/red.ts';
import { reviewGate } from './gates/review.ts';
import { specGate } from './gates/spec.ts';
import { type GivenTie, keepTies } from './gates/ties.ts';
import { keepSummary } from './summary.ts';

const GATES: Readonly<Record<GateName, PhaseGate>> = {
  spec: specGate,
  plan: planGate,
  predecessors: predecessorsGate,
  slices: slicesGate,
  rails: railsGate,
  build: buildGate,
  review: reviewGate,
  distill: distillGate,
};

export interface AdvanceOptions {
  readonly ticket?: string;
  /** Whether soft findings with these keys are put to the person. */
  readonly mayWaive?: (keys: readonly string[]) => boolean;
  /** The keys of those that the person has just waived. */
  readonly waived?: readonly string[];
  /** Refuse unless this is the current gate. */
  readonly only?: GateName;
  readonly base?: string;
  readonly isByModel?: boolean;
  /** For the P3 gate: which tests are whose. */
  readonly ties?: readonly GivenTie[];
  /** For the P4 gate: the builder's words on its change. */
  readonly summary?: string;
}

function waiverQuestion(phase: string | null, holds: readonly Pick<SoftHold, 'kind' | 'message'>[]): Question {
  const facts = holds.map(({ message }) => message);
  if (holds[0]?.kind === 'review-costly')
    return { title: 'Run a review this large?', body: facts.join('\n'), answers: [YES] };
  const advice = 'A waiver goes on the record and is shown at acceptance. With No, the model deals with it.';
  const title = `Waive ${plural(facts.length, 'finding')} and pass the ${phase} gate?`;
  return { title, body: `${bullets(facts, WHOLE.items)}\n\n${advice}`, answers: [YES] };
}

/** The gate runs again, and passes if nothing holds it but the findings that the question named. */
export const waiver: Decision = {
  waitsFor: 'waiver',
  unanswered: ['Not waived', 'next'],
  question(_, { snapshot }) {
    const { holds, objection } = snapshot.context;
    const question = waiverQuestion(phaseOf(snapshot), holds);
    return { ...question, body: joinBlocks(objection && `The model says: ${objection}`, question.body) };
  },
  take: (host, active) => runGate(host, active, { waived: active.snapshot.context.holds.map(({ key }) => key) }),
};

async function isWaived({ host, phase, holds }: GateRun, { mayWaive, waived }: AdvanceOptions): Promise<boolean> {
  const keys = holds.map((hold) => waiverKeyOf(hold) ?? '');
  if (waived) return keys.every((key) => waived.includes(key));
  if (!host.person || !mayWaive?.(keys)) return false;
  return (
    (await ask(
      host,
      waiverQuestion(
        phase,
        holds.map((hold) => ({ kind: hold.kind, message: holdFacts(hold, WHOLE) })),
      ),
    )) !== undefined
  );
}

async function conclude(run: GateRun, gate: PhaseGate, options: AdvanceOptions): Promise<GateResult> {
  if (options.ties && run.active.snapshot.hasTag('writesRails')) keepTies(run.ws, run.active, options.ties);
  if (options.summary && run.active.snapshot.hasTag('builds')) keepSummary(run.ws, run.active, options.summary);
  const step = await gate(run);
  const { ws, phase, holds } = run;
  const waivers = holds.map((hold) => ({ key: waiverKeyOf(hold) ?? '', text: holdFacts(hold), phase }));
  if (holds[0]?.kind === 'review-costly' && (await isWaived(run, options))) {
    run.active = await recordAnswer(run.host, run.active, [{ type: 'person.waived', waivers }]);
    holds.length = 0;
    return run.host.models
      ? conclude(run, gate, options)
      : { phase, holds, passed: { gate: 'review-cost' }, moved: run.active };
  }
  if (!step || run.hasFailed || (holds.length > 0 && !(await isWaived(run, options)))) {
    await run.recordWait();
    return { phase, holds };
  }

  const { event, result } = step;
  const waiving: TicketEvent[] = waivers.length > 0 ? [{ type: 'person.waived', waivers, freeze: step.refreeze }] : [];
  const moved = await recordAnswer(run.host, run.active, [...waiving, event], step);
  run.markWaived();
  const notices = [
    'freeze' in event && event.freeze ? idleRailsNotice(ws, event.freeze) : '',
    (await step.afterwards?.(moved)) ?? '',
  ];
  return {
    phase,
    waived: holds,
    notices,
    moved,
    ...('kind' in result ? { holds: [result] } : { holds: [], passed: result }),
  };
}

export async function runGate(host: Host, active: ActiveTicket, options: AdvanceOptions = {}): Promise<Outcome> {
  const { gate } = ticketMeta(active.snapshot);
  if (!gate || (options.only && gate !== options.only)) {
    return held(
      `${active.snapshot.hasTag('personsTurn') ? 'This step is the person’s.' : 'That is not the current step.'} ${describePosition(active)}`,
    );
  }
  const run = new GateRun(host, active, options.base, options.isByModel);
  const result = await conclude(run, GATES[gate], options).catch(
    (error): GateResult => ({ phase: run.phase, holds: [{ kind: 'error', message: messageOf(error) }] }),
  );
  const outcome = outcomeOf(result);
  run.publish(outcome, result.moved);
  return outcome;
}

/** Where the code has moved and the ticket's own changes have not, the tests run again, and it is back where it stood. */
export async function refreshAndRetest(host: Host, id?: string): Promise<Refreshed> {
  const refreshed = await refreshTicket(host.ws, id);
  if (!refreshed.needsOnlyTests) return refreshed;
  const { ok, text } = await runGate(host, refreshed.active, { mayWaive: () => true });
  return { active: requireTicket(host.ws, refreshed.active.ticket.id), setback: ok ? undefined : text };
}

export async function advance(host: Host, options: AdvanceOptions = {}): Promise<Outcome> {
  const { active, setback, needsOnlyTests } = await refreshTicket(host.ws, options.ticket);
  if (needsOnlyTests && !options.only) return runGate(host, active, options);
  // After a change to the spec, checking it again is the step that was asked for.
  if (setback && !active.snapshot.hasTag('writesSpec')) return held(`${setback}\n${describePosition(active)}`);
  const outcome = await runGate(host, active, { ...options, isByModel: true });
  return setback ? { ...outcome, ok: false, text: `${setback}\n${outcome.text}` } : outcome;
}

// The gate's view of the tests, for the model or the person. It takes no step and records nothing.

async function viewRed(run: GateRun): Promise<string> {
  const change = await changeOf(run.ws, run.active);
  const written = await findWritten(run.ws, run.active, change);
  await run.check('rails written', (check) => checkWritten(run, check, written));
  if (run.hasFailed) return '';
  const red = await run.check('tests fail', (check) => checkRed(run, check, change, written));
  if (!red || red.holds.length > 0) return '';
  return joinLines(
    describeRed(red),
    red.failing.length + red.waiting.length > 0 && quoteMessages(red.failing, red.waiting),
  );
}

async function viewGreen(run: GateRun): Promise<string> {
  const { ws, active } = run;
  const freeze = awaitsAdoption(active) ? await takeFreeze(ws, active.ticket) : active.snapshot.context.freeze;
  if (!freeze) throw new AdlcError('The gates judge tests from P3 on. Until then, run the test command yourself.');
  const green = await checkGreen(run, await changeOf(ws, active), freeze);
  const tests = run.hasFailed ? undefined : await withReach(run, green);
  return tests ? describeTests(tests) : '';
}

export async function viewTests(host: Host, id?: string): Promise<Outcome> {
  const active = requireTicket(host.ws, id);
  const run = new GateRun(host, active);
  const wantsRed = active.snapshot.hasTag('writesRails');
  const seen = await (wantsRed ? viewRed(run) : viewGreen(run));
  const { holds } = run;
  const ok = holds.length === 0;
  const text = joinLines(
    `The tests are ${ok ? '' : 'not '}${wantsRed ? 'red' : 'green'} as the gate judges them. No step was taken.`,
    listHolds(holds),
    seen,
  );
  const outcome = { ok, text, holds: holds.map(holdRecord) };
  run.publish(outcome);
  return outcome;
}
