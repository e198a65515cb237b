// The engine's side of one agent session. The extension tells it what happened, and does what it answers.

import { ticketMeta } from '../../machines/snapshot.ts';
import { isText } from '../base/json.ts';
import { joinLines, listFirst } from '../base/text.ts';
import { Gatekeeper } from '../guard/gatekeeper.ts';
import type { SessionHealth } from '../health/session-health.ts';
import { advance } from '../lifecycle/advance.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { isEnforced } from '../state/ticket-state.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import { held } from '../workspace/host.ts';
import { log } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { Briefing, type Opening } from './briefing.ts';
import { closingClaim } from './closing-claim.ts';
import { RiskReminder } from './risk-reminder.ts';
import { SpendCounter } from './spend.ts';
import { wantsFreshBuild } from './turns.ts';

const SWEEP_AFTER_IDLE_MS = 10_000;

export interface DoneVerdict extends Outcome {
  /** The model gets another turn. */
  readonly continues: boolean;
}

export class Supervisor {
  readonly gatekeeper: Gatekeeper;
  readonly briefing: Briefing;
  /** Set when the build is to start in a fresh session, once the run has ended. */
  startsFreshBuild = false;
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  readonly #spend: SpendCounter;
  readonly #risks = new RiskReminder();
  #reply = '';
  #hasNudged = false;
  #idleSweep: NodeJS.Timeout | undefined;

  constructor(ws: Workspace, health: SessionHealth, notifyOnce: (text: string) => void) {
    this.#ws = ws;
    this.#health = health;
    this.#spend = new SpendCounter(ws);
    this.gatekeeper = new Gatekeeper(ws, health, notifyOnce);
    this.briefing = new Briefing(ws, health);
  }

  /** `earlier` is our messages that are still in the model's context. */
  runBegins(earlier: readonly string[]): Opening {
    this.#hasNudged = false;
    clearTimeout(this.#idleSweep);
    this.#health.refresh();
    const opening = this.briefing.begin(this.gatekeeper.ticketState(), earlier);
    // The files are read while the model thinks.
    void this.gatekeeper.prepare();
    return opening;
  }

  sawReply(text: string, model: string, tokens: number): void {
    const { ticket, phase } = this.gatekeeper.memory;
    this.#reply = text;
    this.#health.sawReply(model, tokens);
    this.#spend.add(ticket, phase, tokens);
  }

  /** Only our own tools move a ticket. What the person changed meanwhile is read at the next call. */
  stateAfter(tool: string): TicketState {
    return tool.startsWith('adlc_') ? this.gatekeeper.ticketState() : this.gatekeeper.lastTicketState();
  }

  advisories(state: TicketState, sessionBytes: () => number): string[] {
    const due = isEnforced(state) ? this.gatekeeper.memory.advisor.advise(sessionBytes()) : [];
    for (const advisory of due) log(this.#ws, 'advisory', advisory, state.ticket?.id);
    return due;
  }

  /** Returns what the model must be reminded of. */
  compacted(byThePerson: boolean): string {
    if (!byThePerson) this.#health.degrade('its context filled up and was compacted');
    const state = this.gatekeeper.ticketState();
    this.#health.observe(state, false);
    return this.briefing.reminder(state, [...this.gatekeeper.memory.unresolved.values()]);
  }

  /** A step that may freeze the rails. */
  async step(host: Host, take: () => Promise<Outcome>): Promise<Outcome> {
    const before = this.gatekeeper.ticketState();
    const outcome = await take();
    this.startsFreshBuild = await wantsFreshBuild(host, before, this.gatekeeper.ticketState());
    return outcome;
  }

  /** What the model's last reply claims, where the ticket is such that the claim needs an answer. */
  takeClaim(): ReturnType<typeof closingClaim> {
    const claim = closingClaim(this.#reply);
    this.#reply = '';
    const state = claim && this.gatekeeper.ticketState();
    if (!state || !isEnforced(state)) return undefined;
    const { gate } = ticketMeta(state.snapshot);
    const isMoot = !gate || this.#health.snapshot(state).hasTag('denied') || (gate === 'review' && this.#hasNudged);
    return claim === 'done' && isMoot ? undefined : claim;
  }

  /** Runs the gate for a model that says it is done. It is sent back to work once in a run. */
  async checkDone(host: Host): Promise<DoneVerdict> {
    const { gate, doctrine } = ticketMeta(this.gatekeeper.ticketState().snapshot);
    const { ok, text } =
      gate === 'review'
        ? held(`The ticket is not done until it has been reviewed. ${doctrine}`)
        : await this.step(host, () => advance(host));
    const now = ticketMeta(this.gatekeeper.ticketState().snapshot);
    const continues = !this.#hasNudged && !this.startsFreshBuild && now.gate !== undefined;
    this.#hasNudged = true;
    return { ok, continues, text: joinLines(text, ok && now.doctrine) };
  }

  /** What the person should know before they go on. */
  async warnings(): Promise<string[]> {
    const drifted = await this.gatekeeper.driftedRails();
    const state = this.gatekeeper.lastTicketState();
    const drift = `The frozen rail ${listFirst(drifted)} changed between the model’s calls. If that was not you, \`adlc-pi recover --frozen\` puts it back.`;
    if (drifted.length > 0) log(this.#ws, 'person', drift, state.ticket?.id);
    const isUnreviewed = isEnforced(state) && !state.snapshot.hasTag('reviewed');
    const risk = isUnreviewed && (await this.#risks.due(this.#ws, state, this.gatekeeper.memory.changed));
    return [drifted.length > 0 && drift, risk].filter(isText);
  }

  runEnded(): TicketState {
    const state = this.gatekeeper.lastTicketState();
    this.#spend.flushSoon();
    this.#health.observe(state, false);
    this.#idleSweep = setTimeout(() => this.gatekeeper.prepare(true), SWEEP_AFTER_IDLE_MS).unref();
    return state;
  }

  dispose(): Promise<void> {
    clearTimeout(this.#idleSweep);
    this.#spend.flush();
    return this.gatekeeper.dispose();
  }
}
