// The end of a run: the model's closing claim, and what the person should know before they go on.
import type {
  AgentBeforeSettleEvent,
  AgentBeforeSettleEventResult,
  MessageEndEvent,
} from '@earendil-works/pi-coding-agent';
import { phaseOf, ticketMeta } from '../machines/snapshot.ts';
import { attempt, messageOf } from '../src/base/errors.ts';
import { joinLines, listFirst } from '../src/base/text.ts';
import { advance } from '../src/lifecycle/advance.ts';
import { block } from '../src/lifecycle/next.ts';
import { describeStatus, statusOf } from '../src/lifecycle/status.ts';
import { closingClaim, isRisky, riskReminder, riskyChanges } from '../src/session/closing-claim.ts';
import { addSpend } from '../src/state/activity.ts';
import { type ActiveTicket, isActive } from '../src/state/ticket-state.ts';
import { held } from '../src/workspace/host.ts';
import { log } from '../src/workspace/local-state.ts';
import { wantsFreshBuild } from './fresh-session.ts';
import { withHost } from './host.ts';
import { VERDICT } from './renderers.ts';
import type { Runtime } from './runtime.ts';

const FLUSH_SPEND_AFTER_MS = 1000;
const SWEEP_AFTER_IDLE_MS = 10_000;

export class Stopping {
  readonly #runtime: Runtime;
  readonly #considered = new Set<string>();
  #reply = '';
  #hasNudged = false;
  #lookedAtTicket: string | undefined;
  #spend: { ticket: string; phase: string; tokens: number } | undefined;
  #spendFlush: NodeJS.Timeout | undefined;
  #idleSweep: NodeJS.Timeout | undefined;
  /** Tools cannot open a session, so one that was agreed to is opened by a command when the run has ended. */
  startsFreshBuild = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  runBegins(): void {
    this.#hasNudged = false;
    clearTimeout(this.#idleSweep);
  }

  sawMessage({ message }: MessageEndEvent): undefined {
    if (message.role !== 'assistant') return;
    this.#reply = message.content.map((part) => (part.type === 'text' ? part.text : '')).join('\n');
    this.#runtime.session.health.sawReply(`${message.provider}/${message.model}`, message.usage.totalTokens);
    const { ticket, phase } = this.#runtime.gatekeeper.memory;
    if (this.#spend?.ticket !== ticket || this.#spend?.phase !== phase) this.flushSpend();
    if (ticket && phase)
      this.#spend = { ticket, phase, tokens: (this.#spend?.tokens ?? 0) + message.usage.totalTokens };
  }

  flushSpend(): void {
    const spend = this.#spend;
    this.#spend = undefined;
    clearTimeout(this.#spendFlush);
    this.#spendFlush = undefined;
    if (spend) attempt(() => addSpend(this.#runtime.session.ws, spend.ticket, spend.phase, spend.tokens));
  }

  async #checkDone(before: ActiveTicket): Promise<AgentBeforeSettleEventResult | undefined> {
    const { session } = this.#runtime;
    const { gate, doctrine } = ticketMeta(before.snapshot);
    if (!gate || session.health.snapshot(before).hasTag('denied') || (gate === 'review' && this.#hasNudged))
      return undefined;
    const { ok, text } =
      gate === 'review'
        ? held(`The ticket is not done until it has been reviewed. ${doctrine}`)
        : await withHost(session, (host) => advance(host));
    const now = session.ticketState();
    this.startsFreshBuild = await wantsFreshBuild(session, before, now);
    const goesOn = !this.#hasNudged && !this.startsFreshBuild && ticketMeta(now.snapshot).gate !== undefined;
    this.#hasNudged = true;
    const content = joinLines(`TICKET-DONE was checked. ${text}`, ok && ticketMeta(now.snapshot).doctrine);
    return {
      entries: [{ type: 'custom_message', customType: VERDICT, content, display: true, details: { ok } }],
      continue: goesOn,
    };
  }

  async beforeSettle(event: AgentBeforeSettleEvent): Promise<AgentBeforeSettleEventResult | undefined> {
    const result = await this.#answerClaim(event);
    if (!result?.continue) await this.#warn();
    return result;
  }

  async #answerClaim({ outcome, entries }: AgentBeforeSettleEvent): Promise<AgentBeforeSettleEventResult | undefined> {
    const { session } = this.#runtime;
    const claim = outcome === 'completed' ? closingClaim(this.#reply) : undefined;
    this.#reply = '';
    const state = session.ticketState();
    if (!claim || !isActive(state) || !state.snapshot.hasTag('enforcing')) return undefined;
    if (claim === 'done') {
      const result = await this.#checkDone(state);
      return result && { ...result, entries: [...entries, ...(result.entries ?? [])] };
    }
    session.notify((await block(session.ws, claim.blocked).catch((error) => held(messageOf(error)))).text, 'warning');
    return undefined;
  }

  async #remindOfRisk(active: ActiveTicket): Promise<void> {
    const { session, gatekeeper } = this.#runtime;
    const { id } = active.ticket;
    // What earlier sessions changed is asked of git once; after that the guard has seen it all.
    const isFirstLook = this.#lookedAtTicket !== id;
    this.#lookedAtTicket = id;
    if (isFirstLook) this.#considered.clear();
    const earlier = isFirstLook ? await riskyChanges(session.ws, active).catch(() => []) : [];
    const unseen = [...new Set([...earlier, ...gatekeeper.memory.changed])].filter(
      (path) => !this.#considered.has(path),
    );
    for (const path of unseen) this.#considered.add(path);
    const fresh = unseen.filter(isRisky);
    if (fresh.length > 0) session.notifyOnce(riskReminder(session.ws, active, fresh));
  }

  async #warn(): Promise<void> {
    const { session, gatekeeper } = this.#runtime;
    const drifted = await gatekeeper.driftedRails();
    const state = gatekeeper.lastTicketState();
    if (drifted.length > 0) {
      const warning = `The frozen rail ${listFirst(drifted)} changed between the model’s calls. If that was not you, \`adlc-pi recover --frozen\` puts it back.`;
      session.notify(warning, 'warning');
      log(session.ws, 'person', warning, state.ticket?.id);
    }
    if (isActive(state) && state.snapshot.hasTag('enforcing') && !state.snapshot.hasTag('reviewed'))
      await this.#remindOfRisk(state);
  }

  /** Waits for nothing: pi already calls itself idle, and a client may send its next prompt. */
  settled(): undefined {
    const { session, gatekeeper } = this.#runtime;
    this.#spendFlush ??= setTimeout(() => this.flushSpend(), FLUSH_SPEND_AFTER_MS).unref();
    const state = gatekeeper.lastTicketState();
    session.health.observe(state, false);
    session.draw(state);
    if (
      !session.ctx.hasUI &&
      (phaseOf(state.snapshot) || state.snapshot.hasTag('locked') || session.health.snapshot(state).hasTag('denied'))
    ) {
      session.notify(`ADLC: ${describeStatus(statusOf(session.ws))}`);
    }
    if (this.startsFreshBuild) session.pi.sendUserMessage('/adlc-build', { expandPromptTemplates: true });
    this.startsFreshBuild = false;
    this.#idleSweep = setTimeout(
      () => session.ended.signal.aborted || gatekeeper.prepare(true),
      SWEEP_AFTER_IDLE_MS,
    ).unref();
  }
}
