// One real pi process, driven over RPC. We send it prompts and commands, and never answer its dialogs.

import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { appendFileSync, renameSync } from 'node:fs';
import { text as textOfStream } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { spawn } from 'cross-spawn';
import {
  AdlcError,
  catching,
  DRIVER_LINE,
  isSystemError,
  type JsonObject,
  lstat,
  MIB,
  oneLine,
  packagePath,
  parseIfJson,
  printable,
  screen,
  WITHOUT_FORGE_TOKENS,
  WORKER_MARK,
  type WorkerMark,
  type Workspace,
  watchProcessTree,
} from '../../repo/index.ts';
import type { RequestFailure } from './provider.ts';

// A program that the driver starts in a ticket's worktree. Its subprocesses end when it or the driver does.

export interface Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** How it ended, with the end of its standard error. It settles once its descendants are gone too. */
  readonly ended: Promise<{ isClean: boolean; how: string; stderr: string }>;
  kill(): Promise<void>;
}

export function startChild(
  ws: Workspace,
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv = {},
): Child {
  const tree = watchProcessTree();
  const child = spawn(program, args, {
    cwd: ws.root,
    env: { ...ws.env, ...WITHOUT_FORGE_TOKENS, PWD: ws.root, ...env, ...tree.env },
    detached: process.platform !== 'win32',
  });
  tree.adopt(child.pid);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr = (stderr + text).slice(-1000)));
  child.stdin.on('error', () => {});
  const exited = new Promise<string>((resolve) => {
    child.on('error', ({ message }) => resolve(`could not be started (${message})`));
    child.on('exit', (code, signal) => resolve(signal ? `was killed by ${signal}` : `exited ${code}`));
  });
  const ended = exited.then(async (how) => {
    await tree.end();
    return { isClean: child.exitCode === 0, how: `${how}. ${stderr}`.trim(), stderr };
  });
  return { process: child, ended, kill: tree.end };
}

/** One of our own verbs, on a ticket. Running tests marks a process as a model's caller, and every worker would inherit that from the driver. */
export async function runVerb(
  worktree: Workspace,
  id: string,
  words: readonly string[],
  signal?: AbortSignal,
): Promise<Awaited<Child['ended']> & { stdout: string }> {
  signal?.throwIfAborted();
  const child = startChild(worktree, process.execPath, [packagePath('bin', 'adlc-pi.js'), ...words, `--ticket=${id}`]);
  const stdout = textOfStream(child.process.stdout);
  signal?.addEventListener('abort', child.kill);
  const ended = await child.ended.finally(() => signal?.removeEventListener('abort', child.kill));
  return { ...ended, stdout: await stdout };
}

// A plain-text log for each ticket: what was installed, said, called and answered.

/** The log is two files of about this size. */
const MAX_LOG_BYTES = 4 * MIB;
const MAX_ENTRY_CHARS = 4000;

export type Log = (kind: string, text: string) => void;

const withoutMiddle = (text: string): string =>
  text.length <= MAX_ENTRY_CHARS
    ? text
    : `${text.slice(0, MAX_ENTRY_CHARS / 2)}\n…\n${text.slice(-MAX_ENTRY_CHARS / 2)}`;

/** An entry that cannot be written, as on a full disk, is dropped. */
export const logTo =
  (path: string): Log =>
  (kind, text) => {
    const body = screen(printable(withoutMiddle(text.trim()))).replaceAll('\n', '\n    ');
    if (body === '') return;
    catching(isSystemError, () => {
      if ((lstat(path)?.size ?? 0) > MAX_LOG_BYTES) renameSync(path, `${path}.old`);
      appendFileSync(path, `${new Date().toISOString().slice(0, 19)}Z ${kind}: ${body}\n`);
    });
  };

/** How long pi gets to check its last call and shut down, before it is killed. */
const SHUTDOWN_MS = 5000;
const DIALOGS = ['confirm', 'select', 'input', 'editor'];

interface Message {
  readonly role: string;
  readonly content: string | readonly { text?: string; id?: string; name?: string; arguments?: unknown }[];
  readonly errorMessage?: string;
  readonly toolCallId?: string;
  readonly toolName?: string;
  readonly isError?: boolean;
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
  readonly statusKey?: string;
  readonly statusText?: string;
  readonly toolResults?: readonly Message[];
  readonly args?: { readonly timeout?: unknown };
}

const textOf = ({ content }: Message): string =>
  typeof content === 'string'
    ? content
    : (content ?? [])
        .map((part) => (part.name ? `${part.name} ${JSON.stringify(part.arguments)}` : (part.text ?? '')))
        .join('\n');

/** The worker's model, or one of its reviewers, waits to send a request. */
export interface RequestWanted {
  readonly type: 'wanted';
  readonly id: number;
  readonly isReviewer: boolean;
  readonly provider: string;
  readonly isPriced: boolean;
}

export interface RequestEnded {
  readonly type: 'ended';
  readonly id: number;
  readonly isReviewer: boolean;
  /** Absent where it was given up. After a failure, the worker waits to hear whether to try again. */
  readonly outcome?: RequestFailure | 'answered';
}

export interface MadeCall {
  readonly tool: string;
  readonly input: string;
  readonly result: string;
  readonly isError: boolean;
}

function callsOf({ message, toolResults = [] }: RpcRecord): MadeCall[] {
  const parts = typeof message === 'object' && typeof message.content === 'object' ? message.content : [];
  return toolResults.map((result) => ({
    tool: result.toolName ?? '',
    input: JSON.stringify(parts.find(({ id }) => id === result.toolCallId)?.arguments ?? null),
    result: textOf(result),
    isError: result.isError === true,
  }));
}

/** pi has died, or has gone silent. */
export class WorkerLost extends AdlcError {}
export class PromptRefused extends AdlcError {}

export interface Silence {
  /** How long pi may say nothing while the driver waits for it. */
  readonly ms: number;
  readonly isExcused: () => boolean;
}

interface WorkerEvents {
  turn: [MadeCall[]];
  wanted: [RequestWanted];
  ended: [RequestEnded];
  settled: [];
  [id: `#${string}`]: [RpcRecord];
}

export class Worker extends EventEmitter<WorkerEvents> {
  readonly #child: Child;
  readonly #log: Log;
  readonly #silence: Silence;
  readonly #lost = Promise.withResolvers<never>();
  #requests = 0;
  #isRunning = false;
  #heardAt = 0;
  /** The time limit that the model gave a command of this turn, which may be longer than ours. */
  #commandMs = 0;

  constructor(worktree: Workspace, checkout: string, log: Log, silence: Silence) {
    super();
    const mark: WorkerMark = { source: packagePath(), checkout };
    this.#log = log;
    this.#silence = silence;
    this.#child = startChild(worktree, 'pi', ['--mode', 'rpc', '-e', mark.source], {
      [WORKER_MARK]: JSON.stringify(mark),
    });
    void this.#child.ended.then(({ how }) => this.#lost.reject(new WorkerLost(`pi ${oneLine(how, 600)}`)));
    this.#lost.promise.catch(() => {});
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
    this.#heardAt = performance.now();
    this.#child.process.stdin.write(`${JSON.stringify(record)}\n`);
  }

  #sawMessage(message: Message): void {
    if (message.role !== 'system') this.#log(message.role, message.errorMessage ?? textOf(message));
  }

  #sawReport(report: RequestWanted | RequestEnded): void {
    if (report.type === 'wanted') this.emit('wanted', report);
    else if (report.type === 'ended') this.emit('ended', report);
  }

  #receive(record: RpcRecord | undefined): void {
    if (!record) return;
    const { type, id, method = '', message } = record;
    this.#heardAt = performance.now();
    this.#commandMs = type === 'turn_end' ? 0 : Math.max(this.#commandMs, Number(record.args?.timeout) * 1000 || 0);
    if (type === 'response') this.emit(`#${id}`, record);
    else if (record.statusKey === DRIVER_LINE) this.#sawReport(JSON.parse(record.statusText ?? '{}'));
    else if (type === 'message_end' && typeof message === 'object') this.#sawMessage(message);
    else if (type === 'turn_end') this.emit('turn', callsOf(record));
    else if (type === 'agent_start' || type === 'agent_settled') this.#isRunning = type === 'agent_start';
    else if (type === 'extension_error' || method === 'notify') this.#log('notice', String(record.error ?? message));
    else if (DIALOGS.includes(method)) {
      // Our extension opens no dialog in a worker, but the person's other extensions may.
      this.#log('dialog cancelled', record.title ?? method);
      this.#send({ type: 'extension_ui_response', id, cancelled: true });
    }
    if (type === 'agent_settled') this.emit('settled');
  }

  /** Throws if pi dies or goes silent first. */
  #waitFor<T>(promise: Promise<T>): Promise<T> {
    const { ms, isExcused } = this.#silence;
    const watch = setInterval(() => {
      if (performance.now() - this.#heardAt < ms + this.#commandMs || isExcused()) return;
      this.#lost.reject(new WorkerLost(`pi has been silent for ${Math.round(ms / 1000)} seconds.`));
    }, ms / 10);
    return Promise.race([promise, this.#lost.promise]).finally(() => clearInterval(watch));
  }

  /** Lets a request be sent, or says whether to send one that failed again. */
  answer(id: number, yes: boolean): void {
    this.#send({ type: 'prompt', message: `/${DRIVER_LINE} ${JSON.stringify([id, yes])}` });
  }

  async request(type: string, fields: JsonObject = {}): Promise<JsonObject> {
    const id = String(this.#requests++);
    const answered = once(this, `#${id}`);
    this.#send({ ...fields, type, id });
    const [{ success, error, data = {} }] = await this.#waitFor(answered);
    if (!success) throw new PromptRefused(`pi refused: ${oneLine(String(error), 400)}`);
    return data;
  }

  /** Sends a prompt or a command, and waits for the end of the run that it starts, if it starts one. */
  async run(message: string): Promise<void> {
    const settled = Promise.withResolvers<void>();
    this.once('settled', settled.resolve);
    const { disposition } = await this.request('prompt', { message });
    if (disposition !== 'handled' || this.#isRunning) await this.#waitFor(settled.promise);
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
