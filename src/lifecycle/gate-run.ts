// One run of a phase's gate: its checklist, and what holds it.
import { phaseOf } from '../../machines/snapshot.ts';
import type { Freeze, Phase, TicketEvent, Waiver } from '../../machines/vocabulary.ts';
import { AdlcError } from '../base/errors.ts';
import { PROCESS_TAG } from '../base/liveness.ts';
import { oneLine } from '../base/text.ts';
import { type Activity, CHECK_MARKS, type Check, writeActivity } from '../state/activity.ts';
import type { StepOptions } from '../state/steps.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import type { Host } from '../workspace/host.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { describeHold } from './hold-text.ts';
import { type Hold, waiverKeyOf } from './holds.ts';

const PUBLISH_EVERY_MS = 200;

/** The step that a gate takes if nothing holds it. */
export interface GateStep extends StepOptions {
  readonly event: TicketEvent;
  readonly summary: string;
  /** The step leads back, so the gate counts as failed. */
  readonly isSetback?: boolean;
  /** What the ticket is frozen to from now on, if the person waives the soft findings. */
  readonly refreeze?: Freeze;
  /** Runs once the step is on the record, and returns more to say. */
  readonly afterwards?: (moved: ActiveTicket) => string | Promise<string>;
}

export type PhaseGate = (run: GateRun) => Promise<GateStep | undefined>;

export interface CheckHandle {
  hold(hold: Hold): void;
  /** Holds the gate for everyone. */
  fail(text: string): void;
  /** Holds the gate until the person waives it. `key` says what a waiver covers. */
  soft(key: string, text: string): void;
  /** Shows as failed, but holds nothing: the gate will send the ticket back instead. */
  setback(text: string): void;
  note(detail: string): void;
}

export class GateRun {
  readonly host: Host;
  readonly ws: Workspace;
  readonly active: ActiveTicket;
  readonly phase: Phase;
  readonly failures: string[] = [];
  readonly softFindings: Waiver[] = [];
  /** For the review: a commit before the ticket's own base to start from. */
  readonly widerBase: string | undefined;
  #checks: Check[] = [];
  #publishedAt = 0;
  readonly #waived: ReadonlySet<string>;

  constructor(host: Host, active: ActiveTicket, widerBase?: string) {
    this.host = host;
    this.ws = host.ws;
    this.active = active;
    this.phase = phaseOf(active.snapshot) as Phase;
    this.widerBase = widerBase;
    this.#waived = new Set(active.snapshot.context.waivers.map(({ key }) => key));
  }

  /** A check that runs again takes the place of its earlier run in the checklist. */
  async check<T>(name: string, body: (checking: CheckHandle) => T | Promise<T>): Promise<T> {
    const check: Check = { name, status: 'running', detail: '' };
    const earlier = this.#checks.findIndex((other) => other.name === name);
    this.#checks[earlier < 0 ? this.#checks.length : earlier] = check;
    const mark = (status: Check['status'], text: string): void => {
      if (check.status !== 'failed' && check.status !== 'soft')
        Object.assign(check, { status, detail: oneLine(text.split('\n', 1)[0] ?? '') });
    };
    this.publish();
    try {
      const checking: CheckHandle = {
        hold: (hold) => {
          const key = waiverKeyOf(hold);
          if (key === undefined) checking.fail(describeHold(hold));
          else checking.soft(key, describeHold(hold));
        },
        fail: (text) => {
          this.failures.push(text);
          if (check.status === 'soft') check.status = 'running';
          mark('failed', text);
        },
        soft: (key, text) => {
          if (!this.#waived.has(key) && !this.softFindings.some((found) => found.key === key))
            this.softFindings.push({ key, text, phase: this.phase });
          mark(this.#waived.has(key) ? 'waived' : 'soft', text);
        },
        setback: (text) => mark('failed', text),
        note: (detail) => {
          if (check.status === 'running') check.detail = oneLine(detail);
          if (Date.now() - this.#publishedAt > PUBLISH_EVERY_MS) this.publish();
        },
      };
      const result = await body(checking);
      if (this.host.signal?.aborted) throw new AdlcError(`The ${this.phase} gate was aborted. Nothing passed.`);
      if (check.status === 'running') check.status = 'passed';
      return result;
    } finally {
      if (check.status === 'running') check.status = 'failed';
      this.publish();
    }
  }

  markWaived(): void {
    this.#checks = this.#checks.map((check) => (check.status === 'soft' ? { ...check, status: 'waived' } : check));
  }

  publish(verdict?: Activity['verdict']): void {
    this.#publishedAt = Date.now();
    writeActivity(this.ws, this.active.ticket.id, {
      gate: `${this.phase} gate`,
      process: PROCESS_TAG,
      checks: this.#checks,
      verdict,
    });
    if (!verdict)
      this.host.progress?.(
        this.#checks.map(({ name, status, detail }) => `${CHECK_MARKS[status]} ${name}${detail && `: ${detail}`}`),
      );
  }
}
