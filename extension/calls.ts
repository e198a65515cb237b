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
import { messageOf } from '../src/base/errors.ts';
import { lstat } from '../src/base/files.ts';
import type { JsonObject } from '../src/base/json.ts';
import { listFirst, oneLine } from '../src/base/text.ts';
import type { ToolCall } from '../src/guard/gatekeeper.ts';
import { differingKeys, hashRails, railsOf } from '../src/rails/freeze.ts';
import { isActive } from '../src/state/ticket-state.ts';
import { listDisplaced } from '../src/workspace/displaced.ts';
import { log } from '../src/workspace/local-state.ts';
import type { Runtime } from './runtime.ts';

const COMMAND_POLL_MS = 50;
const COMMAND_PATIENCE_MS = 30 * 60_000;

export class Calls {
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  #callOf({ toolCallId, parentToolCallId, toolName, input }: ToolCallEvent | ToolResultEvent): ToolCall {
    return {
      id: toolCallId,
      parentId: parentToolCallId,
      tool: toolName,
      input: input as JsonObject,
      cwd: this.#runtime.session.ctx.cwd,
    };
  }

  async before(event: ToolCallEvent): Promise<ToolCallEventResult | undefined> {
    const reason = await this.#runtime.gatekeeper
      .admit(this.#callOf(event))
      .catch(
        (error) => `GATE FAILED: ${event.toolName} did not run, because it could not be checked: ${messageOf(error)}`,
      );
    return reason === undefined ? undefined : { block: true, reason };
  }

  async after(event: ToolResultEvent): Promise<ToolResultEventResult | undefined> {
    const errorText = event.isError
      ? event.content.map((part) => (part.type === 'text' ? part.text : '')).join('\n')
      : undefined;
    const { failure, note } = await this.#runtime.gatekeeper.inspect(this.#callOf(event), errorText);
    if (!failure && !note) return undefined;
    const asContent = (text: string | undefined): { type: 'text'; text: string }[] =>
      text ? [{ type: 'text', text }] : [];
    return {
      content: [...asContent(failure), ...event.content, ...asContent(note)],
      ...(failure ? { isError: true } : { structuredContent: event.structuredContent }),
    };
  }

  async ended({ toolCallId, parentToolCallId, toolName }: ToolExecutionEndEvent): Promise<undefined> {
    const { session, gatekeeper, briefing } = this.#runtime;
    await gatekeeper.release(toolCallId);
    if (parentToolCallId) return;
    // Only our own tools move a ticket; what the person changed meanwhile is read at the next call.
    const state = toolName.startsWith('adlc_') ? gatekeeper.ticketState() : gatekeeper.lastTicketState();
    briefing.keepCurrent(state);
    session.draw(state);
    if (!state.snapshot.hasTag('enforcing')) return;
    const logFile = session.ctx.sessionManager.getSessionFile();
    for (const advisory of gatekeeper.memory.advisor.advise((logFile && lstat(logFile)?.size) || 0)) {
      briefing.tell(advisory);
      session.notify(advisory, 'warning');
      log(session.ws, 'advisory', advisory, state.ticket?.id);
    }
  }

  /** pi has no event for the end of such a command, but it adds an entry to the session then. */
  async #commandEnded(command: string): Promise<void> {
    const { ctx, ended } = this.#runtime.session;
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

  /** Never blocks. A command that changed a frozen rail is warned about and logged. */
  byThePerson({ command }: UserBashEvent): undefined {
    const { session } = this.#runtime;
    const state = session.ticketState();
    if (!isActive(state) || !state.snapshot.hasTag('enforcing') || !state.snapshot.context.freeze) return;
    const watch = async (): Promise<void> => {
      const hashes = (): Record<string, string> =>
        hashRails(session.ws, railsOf(session.ws, state.ticket, state.snapshot.context.freeze));
      const [before, began] = [hashes(), new Date().toISOString()];
      await this.#commandEnded(command);
      const undone = listDisplaced(session.ws)
        .filter(({ ts }) => ts >= began)
        .map(({ path }) => path);
      if (undone.length > 0)
        session.notify(
          `${listFirst(undone)} changed while a call of the model’s was running, and was put back. If your command did that, \`adlc-pi recover\` has its version.`,
          'warning',
        );
      const changed = differingKeys(before, hashes());
      if (changed.length === 0) return;
      const warning = `Your command \`${oneLine(command, 120)}\` changed the frozen rail ${listFirst(changed)}. The P4 gate holds while a rail differs from its freeze; /adlc-rollback P3 reopens the rails.`;
      session.notify(warning, 'warning');
      log(session.ws, 'person', warning, state.ticket.id);
    };
    // Nothing of ours may fail the person's command.
    watch().catch(() => {});
  }
}
