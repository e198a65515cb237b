// One pi session's health. What happens to the session is sent to the machine's health region as an event.

import { after, healthMeta, INITIAL, type LifecycleSnapshot } from '../../../machines/snapshot.ts';
import type { HealthEvent } from '../../../machines/vocabulary.ts';
import {
  attempt,
  type Bands,
  type Host,
  held,
  isStartedByModel,
  log,
  type Outcome,
  passed,
  requirePerson,
  settingsOrDefaults,
  type Workspace,
} from '../../repo/index.ts';
import {
  append,
  type DenyReason,
  denyReasons,
  lifts,
  newDeny,
  readDeny,
  readDenyStore,
  riskOf,
  type Ticket,
  type TicketState,
  writeDeny,
} from '../../ticket/index.ts';
import { readGrant, readResumeAuth, spendGrant } from './signed.ts';

type Percents = Omit<Bands, 'tokens'>;

/** In a large window the band in tokens comes first, and the warning moves down with it. */
function inPercent({ tokens: most, ...bands }: Bands, percent: unknown, tokens: unknown): Percents {
  const handoff = (most / Number(tokens)) * Number(percent);
  return handoff > 0 && handoff < bands.handoff
    ? { ...bands, handoff, warn: (bands.warn * handoff) / bands.handoff }
    : bands;
}

/** Which thresholds the context's fill has reached. A missing reading reaches none, and an invalid one reaches all. */
function bandsReached(reading: unknown, bands: Percents): Record<keyof Percents, boolean> {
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
    const hard = Number(ws.env.ADLC_BUILD_GATE_CONTEXT_PCT) || set.hard;
    const bands = inPercent({ ...set, hard }, reading, usage.value?.tokens);
    const reached = bandsReached(reading, bands);
    const isClear = typeof reading === 'number' && reading > 0 && reading + 1 < Math.min(...Object.values(bands));
    this.#safeTokens = isToolCall && isClear ? Number(usage.value?.tokens) * (1 + 1 / reading) : 0;
    this.percent = typeof reading === 'number' && reading >= 0 ? Math.round(reading) : null;
    const [limit, size] =
      bands.handoff < set.handoff
        ? [`${set.tokens} tokens`, `holds ${usage.value?.tokens} tokens`]
        : [`${set.handoff}%`, `is ${this.percent}% full`];
    const fill = this.percent === null ? 'the context’s fill cannot be read' : `the context ${size}`;
    if (reached.handoff && isToolCall && !this.#isFull) this.#denyWrites(fill, state.ticket?.id ?? null);
    const warning = `Edits stop at ${limit} and ${fill}. /adlc-handoff moves the work to a fresh session at any time.`;
    if (reached.hard) this.degrade(fill);
    else if (reached.warn && !this.#isFull) this.#save('warned', warning);
  }

  get tokens(): number {
    return Number(attempt(() => this.#port.usage()).value?.tokens) || 0;
  }
}

// The first gate of every tool call that may write.

export interface Bypass {
  /** pi puts the context's percent here, and its tokens in `sessionBytes`. */
  readonly depth: number;
  readonly sessionBytes: number;
  readonly reason: string;
}

/**
 * Why a degraded session may not build the ticket, or undefined if it may. If the person has set
 * ADLC_BUILD_GATE_BYPASS=1, `override` is called to record that, and the build is allowed unless it throws.
 */
export function degradedBuildRefusal(
  ws: Workspace,
  ticket: Ticket,
  override: (reason: string) => void,
): string | undefined {
  const { tier, signals } = riskOf(ticket);
  if (tier !== 'high') return undefined;
  const refusal = `This session is degraded, and the ticket is high-risk (${signals.join(', ')}), so it cannot be built here.`;
  if (ws.env.ADLC_BUILD_GATE_BYPASS?.trim() !== '1') return refusal;
  const { error } = attempt(() => override('ADLC_BUILD_GATE_BYPASS=1'));
  return error === undefined ? undefined : `${refusal} The bypass could not be recorded: ${error}`;
}

/** Throws if the ledger refuses the entry, and the caller must then not grant the override. */
export function recordBypass(ws: Workspace, ticket: Ticket | undefined, bypass: Bypass): void {
  const signals = ticket ? riskOf(ticket).signals : [];
  append(ws, [{ gate: 'build-gate-bypass', ticket: ticket?.id, data: { signals, ...bypass } }]);
}

/** Why the session may not write. A grant is used up here, by the first call that `mayWrite`. */
export function denial(health: SessionHealth, mayWrite: () => boolean): string | undefined {
  if (health.state.hasTag('granted') && mayWrite() && health.useGrant()) return undefined;
  const { state } = health;
  if (!state.hasTag('denied')) return undefined;
  const cause = state.matches({ health: 'full' })
    ? 'This session’s context is too full to work safely'
    : 'Another session’s handoff has not been resumed here';
  const codes = health.reasons.map(({ code }) => code);
  return `${cause} (${[...codes.slice(0, -1).slice(0, 2), codes.at(-1)].join(', ')}). ${healthMeta(state).doctrine}`;
}

function override(ws: Workspace, health: SessionHealth, state: TicketState, reason: string): void {
  recordBypass(ws, state.ticket, { depth: health.percent ?? 0, sessionBytes: health.tokens, reason });
  health.markOverridden();
}

/** The person lets a degraded session go on with a high-risk build. */
export async function overrideBuildGate(
  { ws, person }: Host,
  health: SessionHealth,
  state: TicketState,
  reason: string,
): Promise<Outcome> {
  requirePerson(ws, 'override the build gate');
  const snapshot = health.snapshot(state);
  if (healthMeta(snapshot).health === 'handoff-denied') return held('No override lifts a deny. Run /adlc-handoff.');
  if (!snapshot.can({ type: 'person.overrode' })) return held('There is nothing to override in this session.');
  if (!reason) return held('Give the reason, which goes on the record: /adlc-override <reason>');
  if (!(await person?.confirm('Build on in this degraded session?', `On the record: ${reason}`)))
    return held('Not overridden. With no UI, set ADLC_BUILD_GATE_BYPASS=1.');
  override(ws, health, state, reason);
  return passed('The override is on the record, and the build can go on.');
}

export function buildRefusal(ws: Workspace, health: SessionHealth, state: TicketState): string | undefined {
  const snapshot = health.snapshot(state);
  if (!state.ticket || !snapshot.hasTag('unfit') || !snapshot.hasTag('builds')) return undefined;
  const refusal = degradedBuildRefusal(ws, state.ticket, (reason) => override(ws, health, state, reason));
  return refusal && `${refusal} Ask the person for /adlc-handoff, or /adlc-override <reason>.`;
}
