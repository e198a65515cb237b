// The extension's state for one pi session.

import type { ExtensionAPI, ExtensionContext } from '@earendil-works/pi-coding-agent';
import { healthMeta } from '../machines/snapshot.ts';
import type { Supervisor } from '../src/flow/index.ts';
import { type HealthEntry, SessionHealth } from '../src/guard/index.ts';
import { attempt, openWorkspace, printable, startIssuingReceipts, type Workspace } from '../src/repo/index.ts';
import { hasStore, loadTicketState, publishSession, STALE_PIN, type TicketState } from '../src/ticket/index.ts';
import { Footer } from './footer.ts';
import { manifestKey } from './process-state.ts';

export const NOTICE = 'adlc-notice';
const HEALTH_ENTRY = 'adlc-health';

export class Session {
  readonly pi: ExtensionAPI;
  readonly ws: Workspace;
  readonly id: string;
  readonly health: SessionHealth;
  readonly footer: Footer;
  readonly ended = new AbortController();
  ctx: ExtensionContext;
  /** Set once the runtime has loaded. */
  supervisor: Supervisor | undefined;
  readonly #onSetUp: () => void;
  readonly #said = new Set<string>();
  #isSetUp = false;
  #published = '';

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, onSetUp: () => void) {
    this.pi = pi;
    this.#onSetUp = onSetUp;
    this.ctx = ctx;
    this.ws = openWorkspace(ctx.cwd, process.env, manifestKey());
    this.id = ctx.sessionManager.getSessionId();
    this.footer = new Footer(this.ws);
    // The whole session and not its branch: going back in the tree does not empty a context.
    const saved = ctx.sessionManager
      .getEntries()
      .flatMap((entry) =>
        entry.type === 'custom' && entry.customType === HEALTH_ENTRY ? [entry.data as HealthEntry] : [],
      );
    this.health = new SessionHealth(this.ws, {
      id: this.id,
      saved,
      save: (entry) => pi.appendEntry(HEALTH_ENTRY, entry),
      notify: (text) => this.notify(text, 'warning'),
      usage: () => this.ctx.getContextUsage(),
    });
  }

  /** Whether this repository uses the lifecycle. Until it does, the extension does nothing. */
  isOn(): boolean {
    if (this.#isSetUp) return true;
    if (!hasStore(this.ws)) return loadTicketState(this.ws).snapshot.context.cause !== null;
    this.#isSetUp = true;
    attempt(() => startIssuingReceipts(this.ws));
    this.#onSetUp();
    return true;
  }

  ticketState(): TicketState {
    return this.supervisor?.gatekeeper.ticketState() ?? loadTicketState(this.ws);
  }

  /** With no UI, pi drops a notice, so it goes to standard error. */
  notify(text: string, level: 'info' | 'warning' | 'error' = 'info'): void {
    if (this.ended.signal.aborted || text === '') return;
    if (this.ctx.hasUI) this.ctx.ui.notify(printable(text), level);
    else process.stderr.write(`${printable(text)}\n`);
  }

  /** Reaches the model's next request without starting a turn, and leaves the cached prompt as it is. */
  tellModel(content: string | undefined, triggerTurn = false): void {
    if (content) this.pi.sendMessage({ customType: NOTICE, content, display: false }, { triggerTurn });
  }

  /** What the model has been told in this way, and still has in its context. */
  toldModel(): string[] {
    return this.ctx.sessionManager
      .buildContextEntries()
      .flatMap((entry) =>
        entry.type === 'custom_message' && entry.customType === NOTICE ? String(entry.content) : [],
      );
  }

  notifyOnce(text: string | undefined): void {
    if (!text || this.#said.has(text)) return;
    this.#said.add(text);
    this.notify(text, 'warning');
  }

  /** Brings the pill, the widget and what the viewer sees up to date. */
  draw(state: TicketState = this.ticketState(), looksForGates = false): void {
    if (this.ended.signal.aborted) return;
    const snapshot = this.health.snapshot(state);
    if (state.stalePin) this.notifyOnce(STALE_PIN);
    this.footer.draw(this.ctx, state, snapshot, looksForGates);
    const live = { id: this.id, pid: process.pid, health: healthMeta(snapshot).health, percent: this.health.percent };
    const fingerprint = `${live.health}:${live.percent}`;
    if (this.#isSetUp && fingerprint !== this.#published) attempt(() => publishSession(this.ws, live));
    this.#published = fingerprint;
  }
}
