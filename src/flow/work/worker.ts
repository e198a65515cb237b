// One real pi process, driven over RPC. We send it prompts and commands, and never answer its dialogs.

import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { WORKER_MARK, type WorkerMark } from '../../repo/base-worker-mark.ts';
import { AdlcError } from '../../repo/errors.ts';
import { type JsonObject, parseIfJson } from '../../repo/json.ts';
import { packagePath } from '../../repo/package.ts';
import { oneLine } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { type Child, startChild } from './work-child.ts';
import type { Log } from './work-log.ts';

/** How long pi gets to check its last call and shut down, before it is killed. */
const SHUTDOWN_MS = 5000;
const DIALOGS = ['confirm', 'select', 'input', 'editor'];

interface Message {
  readonly role: string;
  readonly content: string | readonly { text?: string; name?: string; arguments?: unknown }[];
  readonly stopReason?: string;
  readonly errorMessage?: string;
}

/** The fields of pi's records that are read here. */
interface RpcRecord {
  readonly type: string;
  readonly id?: string;
  readonly method?: string;
  readonly title?: string;
  readonly message?: Message | string;
  readonly success?: boolean;
  readonly error?: string;
  readonly data?: JsonObject;
}

const textOf = ({ content }: Message): string =>
  typeof content === 'string'
    ? content
    : (content ?? [])
        .map((part) => (part.name ? `${part.name} ${JSON.stringify(part.arguments)}` : (part.text ?? '')))
        .join('\n');

export class Worker extends EventEmitter<{ turn: []; settled: []; [id: `#${string}`]: [RpcRecord] }> {
  /** What the provider said, if the model's latest reply failed. */
  providerError: string | undefined;
  readonly #child: Child;
  readonly #log: Log;
  readonly #died: Promise<never>;
  #requests = 0;
  #isRunning = false;

  constructor(worktree: Workspace, checkout: string, log: Log) {
    super();
    const mark: WorkerMark = { source: packagePath(), checkout };
    this.#log = log;
    this.#child = startChild(worktree, 'pi', ['--mode', 'rpc', '-e', mark.source], {
      [WORKER_MARK]: JSON.stringify(mark),
    });
    this.#died = this.#child.ended.then(({ how }) => Promise.reject(new AdlcError(`pi ${oneLine(how, 600)}`)));
    this.#died.catch(() => {});
    // Not readline, which also splits at U+2028 inside a JSON string.
    let rest = '';
    this.#child.process.stdout.setEncoding('utf8').on('data', (text: string) => {
      const lines = text.split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? '';
      for (const line of lines) this.#receive(parseIfJson(line) as RpcRecord | undefined);
    });
  }

  #send(record: JsonObject): void {
    this.#child.process.stdin.write(`${JSON.stringify(record)}\n`);
  }

  #sawMessage(message: Message): void {
    if (message.role !== 'system') this.#log(message.role, message.errorMessage ?? textOf(message));
    if (message.role === 'assistant')
      this.providerError = message.stopReason === 'error' ? message.errorMessage : undefined;
  }

  #receive(record: RpcRecord | undefined): void {
    if (!record) return;
    const { type, id, method = '', message } = record;
    if (type === 'response') this.emit(`#${id}`, record);
    else if (type === 'message_end' && typeof message === 'object') this.#sawMessage(message);
    else if (type === 'turn_end') this.emit('turn');
    else if (type === 'agent_start' || type === 'agent_settled') this.#isRunning = type === 'agent_start';
    else if (type === 'extension_error' || method === 'notify') this.#log('notice', String(record.error ?? message));
    else if (DIALOGS.includes(method)) {
      // Our extension opens no dialog in a worker, but the person's other extensions may.
      this.#log('dialog cancelled', record.title ?? method);
      this.#send({ type: 'extension_ui_response', id, cancelled: true });
    }
    if (type === 'agent_settled') this.emit('settled');
  }

  async request(type: string, fields: JsonObject = {}): Promise<JsonObject> {
    const id = String(this.#requests++);
    const answered = once(this, `#${id}`);
    this.#send({ ...fields, type, id });
    const [{ success, error, data = {} }] = await Promise.race([answered, this.#died]);
    if (!success) throw new AdlcError(`pi refused: ${oneLine(String(error), 400)}`);
    return data;
  }

  /** Sends a prompt or a command, and waits for the end of the run that it starts, if it starts one. */
  async run(message: string): Promise<void> {
    this.providerError = undefined;
    const settled = Promise.withResolvers<void>();
    this.once('settled', settled.resolve);
    const { disposition } = await this.request('prompt', { message });
    if (disposition !== 'handled' || this.#isRunning) await Promise.race([settled.promise, this.#died]);
    this.off('settled', settled.resolve);
  }

  abortRun(): void {
    this.#send({ type: 'abort' });
  }

  async stop(): Promise<void> {
    this.abortRun();
    this.#child.process.stdin.end();
    await Promise.race([this.#child.ended, sleep(SHUTDOWN_MS, undefined, { ref: false })]);
    await this.#child.kill();
  }
}
