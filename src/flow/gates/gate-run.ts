// One run of a phase's gate: its checklist, and what holds it.

import { pauseReason, phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import type { Freeze, Phase, SoftHold, TicketEvent } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  bullets,
  type CommandResult,
  clip,
  describeEnding,
  escapeName,
  type Host,
  joinBlocks,
  joinLines,
  LENSES,
  listFirst,
  type Outcome,
  oneLine,
  PROCESS_TAG,
  plural,
  type Workspace,
} from '../../repo/index.ts';
import type { ChangeKind, Progress } from '../../review/index.ts';
import { describeRed, describeTests, type Red, type TestEvidence, type TestRun, waiverFor } from '../../tests/index.ts';
import {
  type ActiveTicket,
  type Activity,
  type Check,
  type CheckStatus,
  describeCheck,
  recordSteps,
  type StepOptions,
  writeActivity,
} from '../../ticket/index.ts';
import { describeForecast, type Forecast } from '../forecast.ts';
import {
  describeHold,
  describeWaysOn,
  type Hold,
  holdFacts,
  holdRecord,
  isWaivable,
  waiverKeyOf,
  waysOn,
} from './holds.ts';

const PUBLISH_EVERY_MS = 200;
const CLOCK_EVERY_MS = 1000;
const MAX_RECORDED_HOLD_CHARS = 600;

/** What a gate saw as it passed. gate-text.ts has the words. */
export type Passed =
  | { gate: 'spec'; risks: readonly string[] }
  | { gate: 'plan'; forecast: Forecast }
  | { gate: 'predecessors' | 'slices' | 'distill' }
  | { gate: 'rails'; freeze: Freeze; red?: Red & { run: TestRun }; unformatted: readonly CommandResult[] }
  /** `commands` are those that exited with 0. */
  | { gate: 'build'; commands: readonly string[]; tests?: TestEvidence; notChecked?: readonly string[] }
  | {
      gate: 'review';
      rounds: number;
      files: number;
      unread: readonly string[];
      lenses: readonly string[];
      of: ChangeKind;
    }
  /** The gate has not passed: the person has only agreed to the review's cost. */
  | { gate: 'review-cost' };

/** The step that a gate takes if nothing holds it. */
export interface GateStep extends StepOptions {
  readonly event: TicketEvent;
  /** A step that leads back gives the hold that sent it there. */
  readonly result: Passed | Hold;
  /** What the ticket is frozen to from now on, if the person waives the soft findings. */
  readonly refreeze?: Freeze;
  /** Runs once the step is on the record, and returns a notice. */
  readonly afterwards?: (moved: ActiveTicket) => string | Promise<string>;
}

export type PhaseGate = (run: GateRun) => Promise<GateStep | undefined>;

export interface CheckHandle extends Progress {
  hold(hold: Hold): void;
}

export class GateRun {
  readonly host: Host;
  readonly ws: Workspace;
  active: ActiveTicket;
  readonly phase: Phase;
  /** Without those that the person has waived before. */
  readonly holds: Hold[] = [];
  /** For the review: a commit before the ticket's own base to start from. */
  readonly widerBase: string | undefined;
  /** The model asked for this run, and so can act on what it says. */
  readonly isByModel: boolean;
  #checks: Check[] = [];
  #publishedAt = 0;

  constructor(host: Host, active: ActiveTicket, widerBase?: string, isByModel = false) {
    this.host = host;
    this.ws = host.ws;
    this.active = active;
    this.phase = phaseOf(active.snapshot) as Phase;
    this.widerBase = widerBase;
    this.isByModel = isByModel;
  }

  /** Whether something holds the gate that no one can waive. */
  get hasFailed(): boolean {
    return !this.holds.every(isWaivable);
  }

  #add(hold: Hold): CheckStatus {
    const key = waiverKeyOf(hold);
    if (waiverFor(this.active.snapshot.context.waivers, key)) return 'waived';
    if (key === undefined || !this.holds.some((other) => waiverKeyOf(other) === key)) this.holds.push(hold);
    return key === undefined ? 'failed' : 'soft';
  }

  /** A check that runs again takes the place of its earlier run in the checklist. */
  async check<T>(name: string, body: (check: CheckHandle) => T | Promise<T>): Promise<T> {
    const check: Check = { name, status: 'running', detail: '', startedAt: Date.now() };
    const earlier = this.#checks.findIndex((other) => other.name === name);
    this.#checks[earlier < 0 ? this.#checks.length : earlier] = check;
    const mark = (status: CheckStatus, text: string): void => {
      if (check.status !== 'failed' && (check.status !== 'soft' || status === 'failed'))
        Object.assign(check, { status, detail: oneLine(text.split('\n', 1)[0] ?? '') });
    };
    this.publish();
    const clock = setInterval(() => this.publish(), CLOCK_EVERY_MS).unref();
    try {
      const result = await body({
        hold: (hold) => mark(this.#add(hold), describeHold(hold)),
        markFailed: (text) => mark('failed', text),
        note: (detail) => {
          if (check.status === 'running') check.detail = oneLine(detail);
          if (Date.now() - this.#publishedAt > PUBLISH_EVERY_MS) this.publish();
        },
      });
      if (this.host.signal?.aborted) throw new AdlcError(`The ${this.phase} gate was aborted. Nothing passed.`);
      if (check.status === 'running') check.status = 'passed';
      return result;
    } finally {
      clearInterval(clock);
      if (check.status === 'running') check.status = 'failed';
      this.publish();
    }
  }

  /** For a gate that did not pass. A step is recorded only where the wait for a waiver begins, changes or ends. */
  async recordWait(): Promise<void> {
    const holds = (this.hasFailed ? [] : this.holds).map((hold): SoftHold => {
      const message = clip(describeHold(hold), MAX_RECORDED_HOLD_CHARS);
      return { key: waiverKeyOf(hold) ?? '', kind: hold.kind, message, waysOn: waysOn(hold) };
    });
    const keysOf = (all: readonly SoftHold[]): string => String(all.map(({ key }) => key).sort());
    if (keysOf(holds) === keysOf(this.active.snapshot.context.holds)) return;
    const event: TicketEvent = holds.length > 0 ? { type: 'gate.held', holds } : { type: 'gate.failed' };
    this.active = await recordSteps(this.ws, this.active, [event]);
  }

  markWaived(): void {
    this.#checks = this.#checks.map((check) => (check.status === 'soft' ? { ...check, status: 'waived' } : check));
  }

  /** `after` is the ticket after the gate's own step. */
  publish(verdict?: Activity['verdict'], after: ActiveTicket = this.active): void {
    this.#publishedAt = Date.now();
    writeActivity(this.ws, this.active.ticket.id, {
      gate: `${this.phase} gate`,
      process: PROCESS_TAG,
      step: after.steps.at(-1)?.id,
      checks: this.#checks,
      verdict,
    });
    if (!verdict) this.host.progress?.(this.#checks.map(describeCheck));
  }
}

// A gate's result in words, for a tool's result, a notice and the program.

export interface GateResult {
  readonly phase: Phase;
  /** Empty where the gate passed. */
  readonly holds: readonly Hold[];
  readonly waived?: readonly Hold[];
  readonly passed?: Passed;
  readonly notices?: readonly string[];
  /** The ticket after the gate, if it took a step. */
  readonly moved?: ActiveTicket;
}

export function describePosition({ snapshot, ticket }: ActiveTicket): string {
  const { pill, next } = ticketMeta(snapshot);
  const reason = pauseReason(snapshot);
  // A commit that was asked for says by itself how it went.
  const step = snapshot.context.commits && phaseOf(snapshot) === 'done' ? next.at(-1) : next[0];
  return `${escapeName(ticket.id)}: ${reason ? `${pill} (${reason})` : pill}. Next: ${step}.`;
}

function describeFreeze({ rails, inline = {} }: Freeze): string {
  const [count, sources] = [Object.keys(rails).length, Object.keys(inline)];
  if (sources.length === 0) return plural(count, 'rail');
  return `${count > 0 ? `${plural(count, 'rail')} and ` : ''}the tests written in ${listFirst(sources)}`;
}

function describeLenses(lenses: readonly string[]): string {
  if (lenses.length === LENSES.length) return 'five lenses';
  return lenses.length === 0 ? 'no lens' : `the ${lenses.join(', ')} ${lenses.length > 1 ? 'lenses' : 'lens'}`;
}

function describePassed(passed: Passed): string {
  switch (passed.gate) {
    case 'spec':
      return joinLines(
        'P1 gate passed: every criterion can be checked.',
        passed.risks.length > 0 &&
          `The premortem names ${plural(passed.risks.length, 'risk')}:\n${bullets(passed.risks, 100)}`,
      );
    case 'plan':
      return `P2 gate passed. merge-forecast: ${describeForecast(passed.forecast)}`;
    case 'predecessors':
      return 'The slice’s predecessors are done.';
    case 'slices':
      return 'Every slice is done. Their sum is now tested and reviewed against the spec.';
    case 'rails':
      return joinLines(
        `P3 gate passed: ${describeFreeze(passed.freeze)} frozen.`,
        passed.red && describeRed(passed.red),
        ...passed.unformatted.map((result) => `The rails may not be formatted: ${describeEnding(result)}.`),
      );
    case 'build': {
      const green = passed.commands.map((command) => `\`${command}\``).join(', ');
      return joinLines(
        `P4 gate passed${green && `: ${green} green, rails intact`}.`,
        passed.tests && describeTests(passed.tests),
        ...(passed.notChecked ?? []),
      );
    }
    case 'review':
      return joinLines(
        `P5 gate passed: ${plural(passed.rounds, 'dry round')} of ${describeLenses(passed.lenses)} over ${plural(passed.files, 'file')}${passed.of === 'code' ? '' : ` of ${passed.of}`}.`,
        passed.unread.length > 0 &&
          `Not reviewed, being lock files, generated, large data, binary or not UTF-8: ${listFirst(passed.unread)}.`,
      );
    case 'review-cost':
      return 'Agreed. The review runs when the ticket goes on in pi.';
    case 'distill':
      return 'P7 gate passed: the ticket is complete.';
  }
}

export const listHolds = (holds: readonly Hold[]): string => bullets(holds.map(describeHold));

function describeHeld(phase: Phase, holds: readonly Hold[]): string {
  const [hard, soft] = [holds.filter((hold) => !isWaivable(hold)), holds.filter(isWaivable)];
  // Nothing can be waived while something has failed, so only the failures' ways are open.
  const first = hard.length > 0 ? hard : soft;
  return joinLines(
    `GATE FAILED: ${phase} holds.`,
    listHolds(first),
    first === hard && soft.length > 0 && `Also:\n${listHolds(soft)}`,
    describeWaysOn(new Set(first.flatMap(waysOn))),
  );
}

export function outcomeOf({ phase, holds, waived = [], passed, notices = [], moved }: GateResult): Outcome {
  const text = joinBlocks(
    passed ? describePassed(passed) : describeHeld(phase, holds),
    waived.length > 0 && `Waived:\n${bullets(waived.map((hold) => holdFacts(hold)))}`,
    ...notices,
    moved && describePosition(moved),
  );
  return { ok: passed !== undefined, text, holds: holds.map(holdRecord) };
}
