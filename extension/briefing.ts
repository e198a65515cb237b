// Keeps the model told: the doctrine with each prompt, a notice when it changes mid-run, a reminder after compaction.
import { isDeepStrictEqual } from 'node:util';
import type { BeforeAgentStartEvent, SessionCompactEvent } from '@earendil-works/pi-coding-agent';
import type { LifecycleSnapshot } from '../machines/snapshot.ts';
import { fenced, joinBlocks } from '../src/base/text.ts';
import { doctrineFor, phaseNotice } from '../src/session/doctrine.ts';
import { isActive, type TicketState } from '../src/state/ticket-state.ts';
import type { Runtime } from './runtime.ts';

export const NOTICE = 'adlc-notice';

export class Briefing {
  readonly #runtime: Runtime;
  #told: { snapshot?: LifecycleSnapshot; state?: TicketState; doctrine: string } = { doctrine: '' };

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Reaches the next request without starting a turn, and leaves the cached prompt as it is. */
  tell(content: string): void {
    this.#runtime.session.pi.sendMessage({ customType: NOTICE, content, display: false }, { triggerTurn: false });
  }

  #update(state: TicketState): string {
    const { ws, health } = this.#runtime.session;
    const snapshot = health.snapshot(state);
    this.#told = { snapshot, state, doctrine: doctrineFor(ws, state, snapshot) };
    return this.#told.doctrine;
  }

  beforeRun({ systemPromptOptions: options }: BeforeAgentStartEvent): undefined {
    const { session, gatekeeper, stopping } = this.#runtime;
    session.health.refresh();
    const state = session.ticketState();
    const doctrine = this.#update(state);
    if (doctrine) options.sections.adlc = doctrine;
    // An earlier extension that replaced the whole prompt would hide our section.
    if (doctrine && options.forceSystemPrompt !== undefined) options.forceSystemPrompt += `\n\n${doctrine}`;
    stopping.runBegins();
    session.draw(state);
    // The files are read while the model thinks.
    void gatekeeper.prepare();
  }

  /** pi asks for the prompt once a run, so what changes during one goes in as a message. */
  keepCurrent(state: TicketState): void {
    const { ws, health } = this.#runtime.session;
    const before = this.#told;
    if (before.snapshot === health.snapshot(state) || this.#update(state) === before.doctrine) return;
    const isSameTicket =
      isActive(state) && state.snapshot.hasTag('enforcing') && isDeepStrictEqual(state.ticket, before.state?.ticket);
    const onlyPhaseChanged = isSameTicket && before.snapshot?.value.health === this.#told.snapshot?.value.health;
    this.tell(
      onlyPhaseChanged
        ? phaseNotice(ws, state)
        : this.#told.doctrine || 'ADLC: no ticket is active now, so its rules no longer apply.',
    );
  }

  afterCompaction({ reason }: SessionCompactEvent): undefined {
    const { session, gatekeeper } = this.#runtime;
    if (reason !== 'manual') session.health.degrade('its context filled up and was compacted');
    const state = session.ticketState();
    session.health.observe(state, false);
    const refusals = [...gatekeeper.memory.unresolved.values()];
    const reminder = joinBlocks(
      this.#update(state),
      refusals.length > 0 && fenced('Refused earlier in this phase, and still so', refusals.join('\n')),
    );
    if (reminder) this.tell(reminder);
    session.draw(state);
  }
}
