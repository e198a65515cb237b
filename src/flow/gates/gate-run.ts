// One run of a phase's gate: its checklist, and what holds it.

import { phaseOf } from '../../../machines/snapshot.ts';
import type { Freeze, Phase, SoftHold, TicketEvent } from '../../../machines/vocabulary.ts';
import { PROCESS_TAG } from '../../repo/base-liveness.ts';
import { AdlcError } from '../../repo/errors.ts';
import type { Host } from '../../repo/host.ts';
import type { CommandResult } from '../../repo/processes.ts';
import { clip, oneLine } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import type { Progress } from '../../review/review-run.ts';
import type { TestEvidence } from '../../tests/evidence.ts';
import { waiverFor } from '../../tests/holds.ts';
import type { Red } from '../../tests/red.ts';
import type { TestRun } from '../../tests/run-tests.ts';
import type { Activity, Check, CheckStatus } from '../../ticket/activity.ts';
import { describeCheck, writeActivity } from '../../ticket/activity.ts';
import type { ActiveTicket } from '../../ticket/state.ts';
import { recordSteps, type StepOptions } from '../../ticket/steps.ts';
import type { Forecast } from '../forecast.ts';
import type { Hold } from './holds.ts';
import { isWaivable, waiverKeyOf, waysOn } from './holds.ts';
import { describeHold } from './lifecycle-hold-text.ts';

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
  | { gate: 'review'; rounds: number; files: number; unread: readonly string[]; isProse: boolean };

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
  #checks: Check[] = [];
  #publishedAt = 0;

  constructor(host: Host, active: ActiveTicket, widerBase?: string) {
    this.host = host;
    this.ws = host.ws;
    this.active = active;
    this.phase = phaseOf(active.snapshot) as Phase;
    this.widerBase = widerBase;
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
