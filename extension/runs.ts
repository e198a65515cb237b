// The start and the end of an agent's run.

import type {
  AgentBeforeSettleEvent,
  AgentBeforeSettleEventResult,
  BeforeAgentStartEvent,
  BeforeAgentStartEventResult,
  MessageEndEvent,
  SessionCompactEvent,
} from '@earendil-works/pi-coding-agent';
import { phaseOf } from '../machines/snapshot.ts';
import { block } from '../src/flow/next.ts';
import type { Supervisor } from '../src/flow/session/supervisor.ts';
import { describeStatus, statusOf } from '../src/flow/status.ts';
import { followPhaseModel, withHost } from './host.ts';
import { isWorker } from './process-state.ts';
import { textOf, VERDICT } from './renderers.ts';
import { NOTICE, type Session } from './session.ts';

export class Runs {
  readonly #session: Session;
  readonly #supervisor: Supervisor;

  constructor(session: Session, supervisor: Supervisor) {
    this.#session = session;
    this.#supervisor = supervisor;
  }

  async begin({
    systemPromptOptions: options,
  }: BeforeAgentStartEvent): Promise<BeforeAgentStartEventResult | undefined> {
    const { head, message } = this.#supervisor.runBegins(this.#session.toldModel());
    if (head) options.sections.adlc = head;
    // An earlier extension that replaced the whole prompt would hide our section.
    if (head && options.forceSystemPrompt !== undefined) options.forceSystemPrompt += `\n\n${head}`;
    this.#session.draw(this.#supervisor.gatekeeper.lastTicketState());
    await followPhaseModel(this.#session, this.#supervisor.gatekeeper.lastTicketState());
    return message ? { message: { customType: NOTICE, content: message, display: false } } : undefined;
  }

  compacted({ reason }: SessionCompactEvent): undefined {
    this.#session.tellModel(this.#supervisor.compacted(reason === 'manual'));
    this.#session.draw();
  }

  sawMessage({ message }: MessageEndEvent): undefined {
    if (message.role !== 'assistant') return;
    this.#supervisor.sawReply(textOf(message.content), `${message.provider}/${message.model}`, {
      tokens: message.usage.totalTokens,
      cost: message.usage.cost.total,
    });
    // The driver checks the budget after each turn.
    if (isWorker()) this.#supervisor.flushSpend();
  }

  async beforeSettle({ outcome, entries }: AgentBeforeSettleEvent): Promise<AgentBeforeSettleEventResult | undefined> {
    const [session, supervisor] = [this.#session, this.#supervisor];
    const claim = outcome === 'completed' ? supervisor.takeClaim() : undefined;
    const verdict = claim === 'done' ? await withHost(session, (host) => supervisor.checkDone(host)) : undefined;
    if (typeof claim === 'object')
      session.notify((await withHost(session, ({ ws }) => block(ws, claim.blocked))).text, 'warning');
    if (!verdict?.continues) for (const warning of await supervisor.warnings()) session.notify(warning, 'warning');
    if (!verdict) return undefined;
    const content = `TICKET-DONE was checked. ${verdict.text}`;
    return {
      entries: [
        ...entries,
        { type: 'custom_message', customType: VERDICT, content, display: true, details: { ok: verdict.ok } },
      ],
      continue: verdict.continues,
    };
  }

  /** Waits for nothing: pi already calls itself idle, and a client may send its next prompt. */
  settled(): undefined {
    const [session, supervisor] = [this.#session, this.#supervisor];
    const { state, needsFreshSession } = supervisor.runEnded();
    const snapshot = session.health.snapshot(state);
    session.draw(state);
    if (!session.ctx.hasUI && (phaseOf(snapshot) || snapshot.hasTag('locked') || snapshot.hasTag('denied')))
      session.notify(`ADLC: ${describeStatus(statusOf(session.ws))}`);
    // Only a command can open a session. A worker's driver sends its own.
    if (needsFreshSession && !isWorker()) session.pi.sendUserMessage('/adlc-build', { expandPromptTemplates: true });
  }
}
