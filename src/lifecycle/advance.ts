// One advance is one step: run the current gate, and move if nothing holds it.
import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import type { GateName, TicketEvent } from '../../machines/vocabulary.ts';
import { messageOf } from '../base/errors.ts';
import { bullets, joinBlocks, joinLines, plural } from '../base/text.ts';
import { recordSteps } from '../state/steps.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { type Host, held, type Outcome, passed } from '../workspace/host.ts';
import { GateRun, type PhaseGate } from './gate-run.ts';
import { buildGate } from './gates/build.ts';
import { distillGate } from './gates/distill.ts';
import { planGate, predecessorsGate, slicesGate } from './gates/plan.ts';
import { railsGate } from './gates/rails.ts';
import { reviewGate } from './gates/review.ts';
import { specGate } from './gates/spec.ts';
import { refreshTicket } from './refresh.ts';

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
  /** Set only for the person's own commands: soft findings are put to them. */
  readonly mayWaive?: boolean;
  /** Refuse unless this is the current gate. */
  readonly only?: GateName;
  readonly base?: string;
}

export function describePosition({ snapshot, ticket }: ActiveTicket): string {
  const { pill, next } = ticketMeta(snapshot);
  const reason = snapshot.context.block?.reason;
  return `${ticket.id}: ${reason ? `${phaseOf(snapshot)} ${pill} (${reason})` : pill}. Next: ${next[0]}.`;
}

async function conclude(run: GateRun, gate: PhaseGate, mayWaive: boolean): Promise<Outcome> {
  const passage = await gate(run);
  const { host, phase, failures, softFindings } = run;
  const soft = softFindings.map(({ text }) => text);
  if (failures.length > 0 || !passage) {
    return held(
      joinLines(`GATE FAILED: ${phase} holds.`, bullets(failures), soft.length > 0 && `Also:\n${bullets(soft)}`),
    );
  }
  const events: TicketEvent[] = [passage.event];
  if (soft.length > 0) {
    const title = `Waive ${plural(soft.length, 'finding')} and pass the ${phase} gate?`;
    if (
      !(
        mayWaive &&
        (await host.person?.confirm(
          title,
          `${bullets(soft)}\n\nA waiver goes on the record and is shown at acceptance.`,
        ))
      )
    ) {
      return held(
        joinLines(
          `GATE FAILED: ${phase} holds.`,
          bullets(soft),
          'Fix what is yours to fix. For the rest, ask the person to waive it with /adlc-next (or adlc-pi next), and stop.',
        ),
      );
    }
    events.unshift({ type: 'person.waived', waivers: softFindings, freeze: passage.refreeze });
    run.markWaived();
  }
  const moved = await recordSteps(run.ws, run.active, events, passage);
  const text = joinBlocks(
    passage.summary,
    soft.length > 0 && `Waived:\n${bullets(soft)}`,
    (await passage.afterwards?.(moved)) || undefined,
    describePosition(moved),
  );
  return passage.isSetback ? held(text) : passed(text);
}

export async function runGate(host: Host, active: ActiveTicket, options: AdvanceOptions = {}): Promise<Outcome> {
  const { gate, decision } = ticketMeta(active.snapshot);
  if (!gate || (options.only && gate !== options.only)) {
    return held(
      `${decision ? 'This step is the person’s.' : 'That is not the current step.'} ${describePosition(active)}`,
    );
  }
  const run = new GateRun(host, active, options.base);
  const outcome = await conclude(run, GATES[gate], options.mayWaive === true).catch((error) =>
    held(`GATE FAILED: ${messageOf(error)}`),
  );
  run.publish(outcome);
  return outcome;
}

export async function advance(host: Host, options: AdvanceOptions = {}): Promise<Outcome> {
  const { active, setback } = await refreshTicket(host.ws, options.ticket);
  // After a change to the spec, checking it again is the step that was asked for.
  if (setback && ticketMeta(active.snapshot).gate !== 'spec') return held(`${setback}\n${describePosition(active)}`);
  const outcome = await runGate(host, active, options);
  return setback ? held(`${setback}\n${outcome.text}`) : outcome;
}
