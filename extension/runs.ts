// An agent's run: its start and end, its tool calls, and the person's own `!` commands.

import { setTimeout as sleep } from 'node:timers/promises';
import type {
  AgentBeforeSettleEvent,
  AgentBeforeSettleEventResult,
  BeforeAgentStartEvent,
  BeforeAgentStartEventResult,
  MessageEndEvent,
  SessionCompactEvent,
  ToolCallEvent,
  ToolCallEventResult,
  ToolExecutionEndEvent,
  ToolResultEvent,
  ToolResultEventResult,
  UserBashEvent,
} from '@earendil-works/pi-coding-agent';
import { VERSION } from '@earendil-works/pi-coding-agent';
import { phaseOf } from '../machines/snapshot.ts';
import {
  block,
  mayRunTests,
  type Supervisor,
  showsClash,
  type Turn,
  takeTurn,
  watchPersonCommand,
} from '../src/flow/index.ts';
import type { ToolCall } from '../src/guard/index.ts';
import { isOlder, type JsonObject, lstat, messageOf, settingsOrDefaults } from '../src/repo/index.ts';
import { describeStatus, statusOf } from '../src/ticket/index.ts';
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
      session.notify((await withHost(session, (host) => block(host, claim.blocked))).text, 'warning');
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

// Tool calls, and the person's own `!` commands.

const COMMAND_POLL_MS = 50;
const COMMAND_PATIENCE_MS = 30 * 60_000;

/** Before 1.11, pi's file tools dropped a leading `@` from a path, and made its Unicode spaces plain. */
const REWRITES_PATHS = isOlder(VERSION, '1.11.0');

const asPiTakes = (input: JsonObject): JsonObject =>
  REWRITES_PATHS && typeof input.path === 'string'
    ? { ...input, path: input.path.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, ' ').replace(/^@/, '') }
    : input;

const CLASHED =
  'Another ticket’s tests ran at the same time, and may be the cause. Run the command again: it will run alone.';

export class Calls {
  /** By call, a worker's turn at running tests. */
  readonly #turns = new Map<string, Turn | undefined>();
  readonly #session: Session;
  readonly #supervisor: Supervisor;

  constructor(session: Session, supervisor: Supervisor) {
    this.#session = session;
    this.#supervisor = supervisor;
  }

  #callOf({ toolCallId, parentToolCallId, toolName, input }: ToolCallEvent | ToolResultEvent): ToolCall {
    return {
      id: toolCallId,
      parentId: parentToolCallId,
      tool: toolName,
      input: asPiTakes(input as JsonObject),
      cwd: this.#session.ctx.cwd,
    };
  }

  async #beforeWorkersCommand(event: ToolCallEvent): Promise<void> {
    const [{ ws, ctx }, input] = [this.#session, event.input as JsonObject];
    // pi gives a command no time limit, and in a worker no one is there to press Esc.
    input.timeout ??= settingsOrDefaults(ws).timeoutSeconds;
    if (!mayRunTests(String(input.command))) return;
    // The driver takes a worker that says nothing for lost.
    const onWait = (): void => ctx.ui.setStatus('adlc-turn', 'waiting to run tests');
    this.#turns.set(event.toolCallId, await takeTurn(ws, { signal: ctx.signal, onWait }));
  }

  /** Returns what the model is to be told. */
  #endTurn(call: string, errorText = ''): string | undefined {
    const turn = this.#turns.get(call);
    this.#turns.delete(call);
    if (!turn?.end() || !showsClash(errorText)) return undefined;
    turn.noteClash();
    return CLASHED;
  }

  async before(event: ToolCallEvent): Promise<ToolCallEventResult | undefined> {
    if (this.#supervisor.isLeaving)
      return { block: true, terminate: true, reason: 'The rails are frozen, and the build starts in a fresh session.' };
    if (isWorker() && (event.toolName === 'bash' || event.toolName === 'powershell'))
      await this.#beforeWorkersCommand(event);
    const reason = await this.#supervisor.gatekeeper
      .admit(this.#callOf(event))
      .catch(
        (error) => `GATE FAILED: ${event.toolName} did not run, because it could not be checked: ${messageOf(error)}`,
      );
    return reason === undefined ? undefined : { block: true, reason };
  }

  async after(event: ToolResultEvent): Promise<ToolResultEventResult | undefined> {
    const errorText = event.isError ? textOf(event.content) : undefined;
    const { failure, note } = await this.#supervisor.gatekeeper.inspect(this.#callOf(event), errorText);
    const clash = this.#endTurn(event.toolCallId, errorText);
    if (!failure && !note && !clash) return undefined;
    const asContent = (text: string | undefined): { type: 'text'; text: string }[] =>
      text ? [{ type: 'text', text }] : [];
    return {
      content: [...asContent(failure), ...event.content, ...asContent(note), ...asContent(clash)],
      ...(failure ? { isError: true } : { structuredContent: event.structuredContent }),
    };
  }

  async ended({ toolCallId, parentToolCallId, toolName }: ToolExecutionEndEvent): Promise<undefined> {
    const [session, supervisor] = [this.#session, this.#supervisor];
    this.#endTurn(toolCallId);
    await supervisor.gatekeeper.release(toolCallId);
    if (parentToolCallId) return;
    if (supervisor.isLeaving) this.#endRunAfterTurn();
    const state = supervisor.stateAfter(toolName);
    // pi asks for the prompt once a run, so what changes during one goes in as a message.
    session.tellModel(supervisor.briefing.update(state));
    session.draw(state);
    const sessionBytes = (): number => lstat(session.ctx.sessionManager.getSessionFile() ?? '')?.size ?? 0;
    for (const advisory of supervisor.advisories(state, sessionBytes)) {
      session.tellModel(advisory);
      session.notify(advisory, 'warning');
    }
  }

  /**
   * A tool can end the run only if every call of its batch asks to. The listener is added only now, because pi copies
   * the whole conversation after every turn for as long as one is there.
   */
  #endRunAfterTurn(): void {
    const stopListening = this.#session.pi.on('turn_end', (_, ctx) => {
      stopListening();
      if (this.#supervisor.isLeaving) ctx.abort();
    });
  }

  /** pi has no event for the end of such a command, but it adds an entry to the session then. */
  async #commandEnded(command: string): Promise<void> {
    const { ctx, ended } = this.#session;
    const seen = ctx.sessionManager.getEntries().length;
    const isLogged = (): boolean =>
      ctx.sessionManager
        .getEntries()
        .slice(seen)
        .some(
          (entry) =>
            entry.type === 'message' && entry.message.role === 'bashExecution' && entry.message.command === command,
        );
    for (const deadline = Date.now() + COMMAND_PATIENCE_MS; !isLogged() && Date.now() < deadline; ) {
      await sleep(COMMAND_POLL_MS, undefined, { signal: ended.signal, ref: false });
    }
  }

  byThePerson({ command }: UserBashEvent): undefined {
    const session = this.#session;
    watchPersonCommand(session.ws, session.ticketState(), command, () => this.#commandEnded(command)).then(
      (warnings) => session.notify(warnings.join('\n'), 'warning'),
      // Nothing of ours may fail the person's command.
      (error) => session.notify(`ADLC could not check your command: ${messageOf(error)}`, 'warning'),
    );
  }
}
