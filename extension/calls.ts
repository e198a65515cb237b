// Tool calls, and the person's own `!` commands.

import { setTimeout as sleep } from 'node:timers/promises';
import type {
  ToolCallEvent,
  ToolCallEventResult,
  ToolExecutionEndEvent,
  ToolResultEvent,
  ToolResultEventResult,
  UserBashEvent,
} from '@earendil-works/pi-coding-agent';
import { watchPersonCommand } from '../src/flow/session/notices.ts';
import type { Supervisor } from '../src/flow/session/supervisor.ts';
import type { ToolCall } from '../src/guard/gatekeeper.ts';
import { messageOf } from '../src/repo/errors.ts';
import { lstat } from '../src/repo/files.ts';
import type { JsonObject } from '../src/repo/json.ts';
import { settingsOrDefaults } from '../src/repo/settings.ts';
import { isWorker } from './process-state.ts';
import { textOf } from './renderers.ts';
import type { Session } from './session.ts';

const COMMAND_POLL_MS = 50;
const COMMAND_PATIENCE_MS = 30 * 60_000;

export class Calls {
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
      input: input as JsonObject,
      cwd: this.#session.ctx.cwd,
    };
  }

  async before(event: ToolCallEvent): Promise<ToolCallEventResult | undefined> {
    if (this.#supervisor.isLeaving)
      return { block: true, terminate: true, reason: 'The rails are frozen, and the build starts in a fresh session.' };
    // pi gives a command no time limit, and in a worker no one is there to press Esc.
    if (isWorker() && (event.toolName === 'bash' || event.toolName === 'powershell'))
      (event.input as JsonObject).timeout ??= settingsOrDefaults(this.#session.ws).timeoutSeconds;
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
    if (!failure && !note) return undefined;
    const asContent = (text: string | undefined): { type: 'text'; text: string }[] =>
      text ? [{ type: 'text', text }] : [];
    return {
      content: [...asContent(failure), ...event.content, ...asContent(note)],
      ...(failure ? { isError: true } : { structuredContent: event.structuredContent }),
    };
  }

  async ended({ toolCallId, parentToolCallId, toolName }: ToolExecutionEndEvent): Promise<undefined> {
    const [session, supervisor] = [this.#session, this.#supervisor];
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
