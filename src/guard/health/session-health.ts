// One pi session's health. What happens to the session is sent to the machine's health region as an event.

import { after, INITIAL, type LifecycleSnapshot } from '../../../machines/snapshot.ts';
import type { HealthEvent } from '../../../machines/vocabulary.ts';
import { attempt } from '../../repo/errors.ts';
import { type Bands, settingsOrDefaults } from '../../repo/settings.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { isStartedByModel } from '../../repo/workspace-authority.ts';
import { log } from '../../repo/workspace-local-state.ts';
import type { TicketState } from '../../ticket/state.ts';
import { type DenyReason, denyReasons, lifts, newDeny, readDeny, readDenyStore, writeDeny } from './denies.ts';
import { readGrant, readResumeAuth, spendGrant } from './signed.ts';

/** Which thresholds the context's fill has reached. A missing reading reaches none, and an invalid one reaches all. */
function bandsReached(reading: unknown, bands: Bands): Record<keyof Bands, boolean> {
  const isValid = typeof reading === 'number' && reading >= 0;
  const value = reading === undefined || reading === null ? -1 : isValid ? reading : Number.POSITIVE_INFINITY;
  return { warn: value >= bands.warn, handoff: value >= bands.handoff, hard: value >= bands.hard };
}

/** The entries that are saved in the pi session, so that they follow a reload, a resume, a fork and a clone. */
const EVENT_OF_ENTRY = {
  warned: undefined,
  'context.degraded': 'context.degraded',
  'person.overrode': 'person.overrode',
  'handoff.denied': 'context.filled',
} as const;

export type HealthEntry = keyof typeof EVENT_OF_ENTRY;

/** What health needs from pi. */
export interface SessionPort {
  readonly id: string;
  readonly saved: readonly HealthEntry[];
  save(entry: HealthEntry): void;
  notify(text: string): void;
  /** May throw, which counts as the worst reading. */
  usage(): { percent: unknown; tokens: unknown } | undefined;
}

export class SessionHealth {
  readonly id: string;
  /** The machine with this session's events alone. `snapshot` has the ticket's too. */
  state: LifecycleSnapshot = INITIAL;
  /** Why the session is denied, as of the last `refresh`. */
  reasons: readonly DenyReason[] = [];
  percent: number | null = null;
  readonly #ws: Workspace;
  readonly #port: SessionPort;
  readonly #saved: Set<HealthEntry>;
  readonly #events: HealthEvent[] = [];
  #withTicket = new WeakMap<LifecycleSnapshot, LifecycleSnapshot>();
  /** Up to this many tokens, the fill is within a point of the last reading and below every band. */
  #safeTokens = 0;
  #model = '';
  #maySkipReading = false;

  constructor(ws: Workspace, port: SessionPort) {
    this.id = port.id;
    this.#ws = ws;
    this.#port = port;
    this.#saved = new Set(port.saved);
    for (const entry of this.#saved) this.#send(EVENT_OF_ENTRY[entry]);
  }

  #send(type: HealthEvent['type'] | undefined): void {
    if (!type || !this.state.can({ type })) return;
    this.state = after(this.state, { type });
    this.#events.push({ type });
    this.#withTicket = new WeakMap();
  }

  /** Each entry is saved, and its message shown, only once. */
  #save(entry: HealthEntry, message?: string): void {
    if (this.#saved.has(entry)) return;
    this.#saved.add(entry);
    this.#send(EVENT_OF_ENTRY[entry]);
    this.#port.save(entry);
    if (!message) return;
    this.#port.notify(message);
    log(this.#ws, 'health', message);
  }

  get #isFull(): boolean {
    return this.state.context.healthBeforeDeny === 'full';
  }

  /** The ticket's snapshot, with this session's health beside it. It is the same object until either changes. */
  snapshot({ snapshot }: TicketState): LifecycleSnapshot {
    const both = this.#withTicket.get(snapshot) ?? after(snapshot, ...this.#events);
    this.#withTicket.set(snapshot, both);
    return both;
  }

  /** Reads the handoff files, and tells the machine what has changed in them. */
  refresh(): void {
    const [ws, session] = [this.#ws, this.id];
    this.reasons = denyReasons({
      session,
      isFull: this.#isFull,
      store: attempt(() => readDenyStore(ws)).value ?? { records: [], isDamaged: true },
      resumeAuth: attempt(() => readResumeAuth(ws, session)).value,
      hasManifestKey: ws.key !== undefined,
    });
    const isDenied = this.reasons.length > 0;
    const grant = isDenied && attempt(() => readGrant(ws, session)).value;
    const isGranted = grant && this.reasons.every((reason) => lifts(grant, reason));
    if (!isGranted) this.#send('grant.ended');
    this.#send(isDenied ? 'handoff.denied' : 'handoff.resumed');
    if (isGranted) this.#send('person.granted');
  }

  /** False if another process used the grant first. */
  useGrant(): boolean {
    this.#send('grant.ended');
    return spendGrant(this.#ws, this.id);
  }

  /** Whether only other sessions' records deny this one, so that their work can be resumed here. */
  get canTakeOver(): boolean {
    return this.reasons.length > 0 && !this.reasons.some(({ isOwn }) => isOwn);
  }

  /** Once a conversation has been handed off, no fork of it may write. */
  markHandedOff(): void {
    this.#save('handoff.denied');
    this.refresh();
  }

  markOverridden(): void {
    this.#save('person.overrode');
  }

  degrade(why: string): void {
    const message = `This session is degraded: ${why}. /adlc-handoff moves the work to a fresh one.`;
    this.#save('context.degraded', this.#isFull ? undefined : message);
  }

  #denyWrites(fill: string, ticket: string | null): void {
    const [ws, id] = [this.#ws, this.id];
    this.#save('handoff.denied', `Edits have stopped because ${fill}: run /adlc-handoff to go on in a fresh session.`);
    // A record stops every session in the checkout. A pi that a model started stops alone, and its parent works on.
    attempt(() => !isStartedByModel(ws) && readDeny(ws, id).status === 'invalid' && writeDeny(ws, newDeny(id, ticket)));
    this.refresh();
  }

  sawReply(model: string, tokens: number): void {
    this.#maySkipReading = model === this.#model && tokens > 0 && tokens < this.#safeTokens;
    this.#model = model;
  }

  /** pi walks the whole session to read the usage, so a reply's first call skips that while far below every band. */
  observeCall(state: TicketState, hasSameBands: boolean): void {
    if (!(this.#maySkipReading && hasSameBands)) this.observe(state, true);
    this.#maySkipReading = false;
  }

  /** Reads how full the context is. The handoff band denies only at a tool call. */
  observe(state: TicketState, isToolCall: boolean): void {
    const ws = this.#ws;
    const usage = attempt(() => this.#port.usage());
    const reading = usage.error === undefined ? usage.value?.percent : Number.NaN;
    const set = settingsOrDefaults(ws).bands;
    const bands = { ...set, hard: Number(ws.env.ADLC_BUILD_GATE_CONTEXT_PCT) || set.hard };
    const reached = bandsReached(reading, bands);
    const isClear = typeof reading === 'number' && reading > 0 && reading + 1 < Math.min(...Object.values(bands));
    this.#safeTokens = isToolCall && isClear ? Number(usage.value?.tokens) * (1 + 1 / reading) : 0;
    this.percent = typeof reading === 'number' && reading >= 0 ? Math.round(reading) : null;
    const fill = this.percent === null ? 'the context’s fill cannot be read' : `the context is ${this.percent}% full`;
    if (reached.handoff && isToolCall && !this.#isFull) this.#denyWrites(fill, state.ticket?.id ?? null);
    const warning = `Edits stop at ${bands.handoff}% and ${fill}. /adlc-handoff moves the work to a fresh session at any time.`;
    if (reached.hard) this.degrade(fill);
    else if (reached.warn && !this.#isFull) this.#save('warned', warning);
  }

  get tokens(): number {
    return Number(attempt(() => this.#port.usage()).value?.tokens) || 0;
  }
}
