// One pi session's health: what it has been through, as the machine's health region.
import { after, type LifecycleSnapshot } from '../../machines/snapshot.ts';
import type { HealthEvent } from '../../machines/vocabulary.ts';
import { attempt } from '../base/errors.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { isStartedByModel } from '../workspace/authority.ts';
import { log } from '../workspace/local-state.ts';
import { settingsOrDefaults } from '../workspace/settings.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { bandsReached } from './bands.ts';
import { denyReasons, type Grant } from './deny-rules.ts';
import { newDeny, readDeny, readDenyStore, writeDeny } from './deny-store.ts';
import { readResumeAuth } from './signed.ts';

/** Kept in the pi session itself, so that it follows a reload, a resume, a fork and a clone. */
export type HealthMemory = HealthEvent['type'] | 'warned';

export interface SessionPort {
  readonly id: string;
  readonly remembered: readonly HealthMemory[];
  remember(memory: HealthMemory): void;
  notify(text: string): void;
  /** May throw, which counts as the worst reading. */
  usage(): { percent: unknown; tokens: unknown } | undefined;
  /** The sessions of this process whose deny could not be written anywhere. */
  readonly unrecorded: Set<string>;
}

export class SessionHealth {
  readonly #ws: Workspace;
  readonly #port: SessionPort;
  readonly #memories: HealthMemory[];
  #reasons: readonly string[] = [];
  #cached: { key: string; from: LifecycleSnapshot; snapshot: LifecycleSnapshot } | undefined;
  /** Up to this many tokens, the fill is within a point of the last reading and clear of every band. */
  #calmTokens = 0;
  #model = '';
  #isCalm = false;
  percent: number | null = null;

  constructor(ws: Workspace, port: SessionPort) {
    this.#ws = ws;
    this.#port = port;
    this.#memories = [...port.remembered];
  }

  get isDenier(): boolean {
    return this.#memories.includes('handoff.denied');
  }

  #note(memory: HealthMemory, message?: string): void {
    if (this.#memories.includes(memory)) return;
    this.#memories.push(memory);
    this.#port.remember(memory);
    if (!message) return;
    this.#port.notify(message);
    log(this.#ws, 'health', message);
  }

  /** The ticket's snapshot, with this session's health beside it. */
  snapshot({ snapshot: from }: TicketState): LifecycleSnapshot {
    const key = `${this.#memories.length}:${this.#reasons.length > 0}`;
    if (this.#cached?.key !== key || this.#cached.from !== from) {
      const own = this.#memories.filter((type) => type !== 'warned').map((type) => ({ type }));
      const deny: HealthEvent = { type: this.#reasons.length > 0 ? 'handoff.denied' : 'handoff.resumed' };
      this.#cached = { key, from, snapshot: after(from, ...own, deny) };
    }
    return this.#cached.snapshot;
  }

  denyReasons(grant?: Grant): string[] {
    const ws = this.#ws;
    const { id, unrecorded } = this.#port;
    const resumeAuth = attempt(() => readResumeAuth(ws, id)).value;
    const store = attempt(() => readDenyStore(ws)).value ?? { denyRecords: [], denyStoreUnavailable: true };
    const reasons = denyReasons({
      ...store,
      currentSessionId: id,
      isDenier: this.isDenier,
      isUnrecorded: unrecorded.size > 0,
      resumeAuth,
      bypassForSession: grant,
    });
    const isUnverifiable = resumeAuth && !resumeAuth.verified && !grant;
    return isUnverifiable
      ? [...reasons, `resume_auth_unverifiable:${ws.key ? 'bad_signature' : 'no_manifest_key'}`]
      : reasons;
  }

  /** Looks at the deny records again. */
  refresh(): void {
    this.#reasons = this.denyReasons();
  }

  /** Whether it is denied only by other sessions' records. A resume here cannot lift one that is tied to its own id. */
  get canTakeOver(): boolean {
    const isOwn = (reason: string): boolean => /^(D2|D0:invalid|resume_auth)/.test(reason);
    return !this.isDenier && this.#reasons.length > 0 && !this.#reasons.some(isOwn);
  }

  /** Once a conversation has been handed off, no fork of it works on. */
  leave(): void {
    this.#note('handoff.denied');
  }

  degrade(why: string): void {
    this.#note('context.degraded', `This session is degraded: ${why}. /adlc-handoff moves the work to a fresh one.`);
  }

  sawReply(model: string, tokens: number): void {
    this.#isCalm = model === this.#model && tokens > 0 && tokens < this.#calmTokens;
    this.#model = model;
  }

  /**
   * pi walks the whole session for each reading, and at a reply's first call it arrives at that reply's own count.
   * So the reading is spared there while the count is calm and the bands cannot have changed.
   */
  observeCall(state: TicketState, hasSameBands: boolean): void {
    if (!(this.#isCalm && hasSameBands)) this.observe(state, true);
    this.#isCalm = false;
  }

  /** Reads the context's fill. Only at a tool call does the handoff band deny. */
  observe(state: TicketState, isToolCall: boolean): void {
    const ws = this.#ws;
    const usage = attempt(() => this.#port.usage());
    const reading = usage.error === undefined ? usage.value?.percent : Number.NaN;
    const set = settingsOrDefaults(ws).bands;
    const bands = { ...set, hard: Number(ws.env.ADLC_BUILD_GATE_CONTEXT_PCT) || set.hard };
    const reached = bandsReached(reading, bands);
    const isClear = typeof reading === 'number' && reading > 0 && reading + 1 < Math.min(...Object.values(bands));
    this.#calmTokens = isToolCall && isClear ? Number(usage.value?.tokens) * (1 + 1 / reading) : 0;
    this.percent = typeof reading === 'number' && reading >= 0 ? Math.round(reading) : null;
    const fill = this.percent === null ? 'the context’s fill cannot be read' : `the context is ${this.percent}% full`;
    if (reached.handoff && isToolCall && !this.isDenier) {
      this.#note(
        'handoff.denied',
        `Edits have stopped because ${fill}: run /adlc-handoff to go on in a fresh session.`,
      );
      const { id, unrecorded } = this.#port;
      // A record would stop every session here. A pi that a model started stops alone: its parent carries the work on.
      const { error } = attempt(
        () =>
          !isStartedByModel(ws) &&
          readDeny(ws, id).status === 'invalid' &&
          writeDeny(ws, newDeny(id, state.ticket?.id ?? null)),
      );
      if (error !== undefined) unrecorded.add(id);
      this.refresh();
    }
    if (this.isDenier && reached.hard) this.#note('context.degraded');
    else if (reached.hard) this.degrade(fill);
    else if (reached.warn && !this.isDenier)
      this.#note(
        'warned',
        `Edits stop at ${bands.handoff}% and ${fill}. /adlc-handoff moves the work to a fresh session at any time.`,
      );
  }

  get reasons(): readonly string[] {
    return this.#reasons;
  }

  get id(): string {
    return this.#port.id;
  }

  get tokens(): number {
    return Number(attempt(() => this.#port.usage()).value?.tokens) || 0;
  }

  markOverridden(): void {
    this.#note('person.overrode');
  }
}
