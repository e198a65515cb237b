// The engine's side of one agent session. The extension tells it what happened, and does what it answers.

import { initialTransition, transition } from 'xstate';
import { ticketMeta } from '../../../machines/snapshot.ts';
import { type TurnEvent, turnMachine } from '../../../machines/turn.ts';
import { Gatekeeper, type SessionHealth } from '../../guard/index.ts';
import {
  AdlcError,
  classifyLines,
  type Host,
  held,
  isCallInFlight,
  isText,
  joinBlocks,
  joinLines,
  listFirst,
  log,
  type Outcome,
  settingsOrDefaults,
  splitLines,
  type Workspace,
} from '../../repo/index.ts';
import {
  isActive,
  isEnforced,
  type OutsideRequest,
  SpendBuffer,
  type Spent,
  type TicketState,
} from '../../ticket/index.ts';
import { type AdvanceOptions, advance } from '../advance.ts';
import { propose } from '../decisions/proposal.ts';
import { draftTicket, type TicketDraft } from '../decisions/triage.ts';
import { describePosition } from '../gates/gate-run.ts';
import { next } from '../next.ts';
import { Briefing, type Opening } from './doctrine.ts';
import { RiskReminder } from './notices.ts';

// The line by which the model says that it is done, or that it cannot go on.

/** How much may follow the marker's paragraph: a closing remark, and not more of the work. */
const MAX_REMARK_CHARS = 500;
/** The marker opens a line or a sentence, and is no part of a longer sentence. */
const MARKER = /(?:^|[.!?]\s)([\s*_`#-]{0,20})TICKET-(?:BLOCKED[*_`]*:(.*)|DONE[*_`]*(?:\W*$|\s*[.!:—–]|\s-\s))/;

export function closingClaim(reply: string): { blocked: string } | 'done' | undefined {
  // A model may fence the last line, since it was asked for exact words.
  const lines = splitLines(reply.trimEnd().replace(/```\w*\r?\n(TICKET-.*)\r?\n```$/, '$1'));
  const kinds = classifyLines(lines, 'text');
  const index = lines.findLastIndex((line, at) => kinds[at] === 'text' && !/^\s*>/.test(line) && MARKER.test(line));
  const line = lines[index] ?? '';
  const match = MARKER.exec(line);
  if (!match) return undefined;
  const [whole, lead = '', reason] = match;
  const below = ['', ...lines.slice(index + 1)].join('\n');
  const paragraph = reason === undefined ? '' : (below.split(/\n\s*\n/, 1)[0] ?? '');
  const remark = (line.slice(match.index + whole.length) + below.slice(paragraph.length)).trim();
  // Where the reply goes on, a marker in backticks, in a list or after a colon is being talked about.
  const isIntroduced = match.index === 0 && lines.slice(0, index).join('').trimEnd().endsWith(':');
  if (remark !== '' && (/[`-]/.test(lead) || isIntroduced || remark.length > MAX_REMARK_CHARS)) return undefined;
  return reason === undefined ? 'done' : { blocked: (reason + paragraph).replace(/^[\s*_]+|[*_]+$/g, '') };
}

const SWEEP_AFTER_IDLE_MS = 10_000;

export interface DoneVerdict extends Outcome {
  /** The model gets another turn. */
  readonly continues: boolean;
}

const hasMoved = (before: TicketState, now: TicketState): boolean =>
  ticketMeta(now.snapshot).pill !== ticketMeta(before.snapshot).pill || now.ticket?.id !== before.ticket?.id;

/** A fresh session cannot bend the rails to its plan, since it did not write them. With no UI, pi would exit first. */
const needsFreshBuild = ({ ws, person, isDriven }: Host, before: TicketState, now: TicketState): boolean =>
  before.snapshot.hasTag('writesRails') &&
  now.snapshot.hasTag('builds') &&
  (person !== undefined || isDriven === true) &&
  settingsOrDefaults(ws).freshBuild;

export class Supervisor {
  readonly gatekeeper: Gatekeeper;
  readonly briefing: Briefing;
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  readonly #spend: SpendBuffer;
  readonly #risks = new RiskReminder();
  readonly #asked = new Set<string>();
  #turn = initialTransition(turnMachine)[0];
  #lastReply = '';
  #request: OutsideRequest | undefined;
  #idleSweep: NodeJS.Timeout | undefined;

  constructor(ws: Workspace, health: SessionHealth, notifyOnce: (text: string) => void) {
    this.#ws = ws;
    this.#health = health;
    this.#spend = new SpendBuffer(ws);
    this.gatekeeper = new Gatekeeper(ws, health, notifyOnce);
    this.briefing = new Briefing(ws, health);
  }

  #send(event: TurnEvent): void {
    [this.#turn] = transition(turnMachine, this.#turn, event);
  }

  /** The build starts in a fresh session as soon as this run has ended. */
  get isLeaving(): boolean {
    return this.#turn.matches('leaving');
  }

  /** Who goes on after the person's step, in a session that is idle. `before` is the state from before that step. */
  turnAfterStep(before: TicketState, hasPassed: boolean): 'person' | 'model' | 'fresh session' {
    const { isLeaving } = this;
    this.#send({ type: 'session.idle' });
    const now = this.gatekeeper.ticketState();
    const hasWork = ticketMeta(now.snapshot).gate !== undefined || now.snapshot.hasTag('shapes');
    const isModelsTurn = hasWork && !this.#health.state.hasTag('denied');
    if (!isModelsTurn || !(hasPassed || hasMoved(before, now))) return 'person';
    return isLeaving ? 'fresh session' : 'model';
  }

  /** `earlier` is our messages that are still in the model's context. */
  runBegins(earlier: readonly string[]): Opening {
    this.#send({ type: 'run.began' });
    clearTimeout(this.#idleSweep);
    this.#health.refresh();
    const opening = this.briefing.begin(this.gatekeeper.ticketState(), earlier);
    // The files are read while the model thinks.
    void this.gatekeeper.prepare();
    return opening;
  }

  sawReply(text: string, model: string, spent: Spent): void {
    const { ticket, phase } = this.gatekeeper.memory;
    this.#lastReply = text;
    this.#health.sawReply(model, spent.tokens);
    this.#spend.add(ticket, phase, spent);
  }

  /** For when the count is about to be read: before a step, and after each reply of a worker. */
  flushSpend(): void {
    this.#spend.flush();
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

  /** Takes a step, and then opens the decision that it has led to, if any. */
  async step(host: Host, take: () => Promise<Outcome>): Promise<Outcome> {
    const before = this.gatekeeper.ticketState();
    const outcome = await take();
    const now = this.gatekeeper.ticketState();
    this.#send({ type: 'step.taken', needsFreshBuild: needsFreshBuild(host, before, now) });
    const isDue = now.snapshot.hasTag('personsTurn') && hasMoved(before, now) && !outcome.isUndecided;
    if (!isDue || !this.#canAsk(host)) return outcome;
    const decided = await next(host);
    return decided.isUndecided
      ? outcome
      : {
          ...outcome,
          text: joinBlocks(isActive(now) && outcome.text.replace(describePosition(now), '').trim(), decided.text),
        };
  }

  /** A pi that the model started has no person, whoever answers its dialogs. */
  #canAsk({ person, signal }: Host): boolean {
    return person !== undefined && !signal?.aborted && !isCallInFlight(this.#ws);
  }

  /** The model's own run of the gate. The person is asked about each soft finding once. */
  advance(host: Host, options: AdvanceOptions = {}): Promise<Outcome> {
    const mayWaive = (keys: readonly string[]): boolean => {
      const asked = keys.map((key) => `${this.gatekeeper.memory.ticket} ${key}`);
      if (asked.every((key) => this.#asked.has(key)) || !this.#canAsk(host)) return false;
      for (const key of asked) this.#asked.add(key);
      return true;
    };
    return this.step(host, () => advance(host, { ...options, mayWaive }));
  }

  /** The next ticket that the model drafts is for this issue, if there is one. */
  expectDraft(request: OutsideRequest | undefined): void {
    this.#request = request;
    this.gatekeeper.readsIssue ||= request !== undefined;
  }

  /** A worker's run ends once it has shaped its ticket, so that the driver can see which others it overlaps. */
  async draft(host: Host, draft: TicketDraft): Promise<Outcome & { endsRun: boolean }> {
    const shapes = this.gatekeeper.ticketState().snapshot.hasTag('shapes');
    const request = shapes ? undefined : this.#request;
    const outcome = await draftTicket(host, draft, request);
    if (outcome.ok || outcome.isUndecided) this.#request = undefined;
    return { ...outcome, endsRun: shapes && outcome.ok && host.isDriven === true };
  }

  /** The person has changed their mind. Returns what the model is to be told. */
  invite(change: string): string {
    const state = this.gatekeeper.ticketState();
    if (!isEnforced(state)) throw new AdlcError('No ticket is active, so there is nothing to amend.');
    this.#send({ type: 'person.invited' });
    return `I have changed my mind: ${change}\n\nPut what must change in the spec, the rails or the scope into one call of adlc_propose. If the phase lets you write all of it anyway, just do so. Then carry on.`;
  }

  /** A proposal that is refused as malformed does not use up the person's invitation. */
  async propose(host: Host, input: unknown, cwd: string): Promise<Outcome> {
    const outcome = await propose(host, input, cwd, this.#turn.context.isInvited);
    this.#send({ type: 'model.proposed' });
    return outcome;
  }

  /** What the model's last reply claims, where the ticket is such that the claim needs an answer. */
  takeClaim(): ReturnType<typeof closingClaim> {
    const claim = closingClaim(this.#lastReply);
    this.#lastReply = '';
    const state = claim && this.gatekeeper.ticketState();
    if (!state || !isEnforced(state)) return undefined;
    const { gate } = ticketMeta(state.snapshot);
    const isMoot =
      !gate ||
      this.#health.state.hasTag('denied') ||
      (state.snapshot.hasTag('awaitsReview') && this.#turn.matches('sentBack'));
    return claim === 'done' && isMoot ? undefined : claim;
  }

  /** Runs the gate for a model that says it is done. A model that fails it is sent back once in a run. */
  async checkDone(host: Host): Promise<DoneVerdict> {
    const { gate, doctrine } = ticketMeta(this.gatekeeper.ticketState().snapshot);
    const { ok, text } =
      gate === 'review'
        ? held(`The ticket is not done until it has been reviewed. ${doctrine}`)
        : await this.advance(host);
    const now = ticketMeta(this.gatekeeper.ticketState().snapshot);
    const continues = (ok ? !this.isLeaving : this.#turn.matches('working')) && now.gate !== undefined;
    if (!ok) this.#send({ type: 'claim.refused' });
    return { ok, continues, text: joinLines(text, ok && now.doctrine) };
  }

  /** What the person should know before they go on. */
  async warnings(): Promise<string[]> {
    const drifted = await this.gatekeeper.driftedRails();
    const state = this.gatekeeper.lastTicketState();
    const drift = `The frozen rail ${listFirst(drifted)} changed between the model’s calls. If that was not you, \`adlc-pi recover --frozen\` puts it back.`;
    if (drifted.length > 0) log(this.#ws, 'person', drift, state.ticket?.id);
    const isUnreviewed = isEnforced(state) && !state.snapshot.hasTag('reviewed');
    const risk =
      isUnreviewed &&
      (await this.#risks.due(this.#ws, state, this.gatekeeper.memory.changed, () => this.gatekeeper.uncommitted()));
    return [drifted.length > 0 && drift, risk].filter(isText);
  }

  runEnded(): { state: TicketState; needsFreshSession: boolean } {
    const needsFreshSession = this.isLeaving;
    if (needsFreshSession) this.#send({ type: 'session.idle' });
    const state = this.gatekeeper.lastTicketState();
    this.#health.observe(state, false);
    this.#idleSweep = setTimeout(() => this.gatekeeper.prepare(true), SWEEP_AFTER_IDLE_MS).unref();
    return { state, needsFreshSession };
  }

  dispose(): Promise<void> {
    clearTimeout(this.#idleSweep);
    this.#spend.flush();
    return this.gatekeeper.dispose();
  }
}
