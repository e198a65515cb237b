// A real pi process, driven over RPC. The tests, the demo, the benchmark and the smoke script all use it.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { packagePath } from '../../src/repo/package.ts';
import { printable } from '../../src/repo/text.ts';
import { CLEAN_ENV, type Env, type Project } from './project.ts';
import { type Reply, ScriptedModel } from './scripted-model.ts';

export interface PiOptions {
  /** pi's `retry` setting. It is off by default. */
  readonly retry?: object;
  readonly env?: Env;
  readonly args?: readonly string[];
  /** The package to load; null for bare pi. */
  readonly source?: string | null;
  readonly folder?: string;
  readonly program?: string;
}

export interface ToolOutcome {
  readonly tool: string;
  readonly isError: boolean;
  readonly text: string;
}

export interface Dialog {
  readonly text: string;
  readonly options: readonly string[];
}

/** True takes the affirmative, false dismisses, and a string picks an option that holds it or is typed in. */
export type Answer = boolean | string;

/** The fields of pi's RPC records that are read here. */
export interface RpcRecord {
  readonly [field: string]: unknown;
  readonly type: string;
  readonly id?: string;
  readonly method?: string;
  readonly options?: string[];
  readonly result?: { content: { text?: string }[] };
  readonly data?: Record<string, unknown>;
}

const running = new Set<Pi>();
export const stopEveryPi = async (): Promise<void> =>
  void (await Promise.all([...running].map((pi) => pi.stop('SIGKILL'))));

export class Pi extends EventEmitter<{
  record: [RpcRecord];
  notice: [string];
  dialog: [Dialog];
  tool: [ToolOutcome];
  settled: [];
}> {
  readonly model: ScriptedModel;
  readonly notices: string[] = [];
  readonly dialogs: Dialog[] = [];
  readonly errors: string[] = [];
  /** For the next dialogs, in order. With none left, the answer is yes, but a decision that opens itself is put off. */
  answers: Answer[] = [];
  pill = '';
  widget = '';
  readonly #process: ChildProcessWithoutNullStreams;
  readonly #ended: Promise<never>;
  readonly #awaited = new Map<string, (record: RpcRecord) => void>();
  #requests = 0;
  /** During `turn`: the tool that began last, if any. */
  #tool: string | undefined;

  private constructor(model: ScriptedModel, child: ChildProcessWithoutNullStreams) {
    super();
    this.model = model;
    this.#process = child;
    let stderr = '';
    child.stderr.on('data', (data) => (stderr += data));
    child.stdin.on('error', () => {});
    createInterface({ input: child.stdout }).on(
      'line',
      (line) => line.startsWith('{') && this.#receive(JSON.parse(line)),
    );
    this.#ended = once(child, 'close').then(() => {
      running.delete(this);
      model.stop();
      throw new Error(`pi ended. ${stderr}`);
    });
    this.#ended.catch(() => {});
    running.add(this);
  }

  static async start(project: Project, options: PiOptions = {}, answers: Answer[] = []): Promise<Pi> {
    const { source = packagePath(), args = [], folder = '.', program = 'pi' } = options;
    const model = new ScriptedModel();
    const env = { ...CLEAN_ENV, ...(await model.start(options.retry)), ...options.env };
    const pi = new Pi(
      model,
      spawn(program, ['--mode', 'rpc', '--approve', ...(source ? ['-e', source] : []), ...args], {
        cwd: project.path(folder),
        env,
      }),
    );
    pi.answers = answers;
    await pi.state();
    return pi;
  }

  get pid(): number | undefined {
    return this.#process.pid;
  }

  #send(record: object): void {
    this.#process.stdin.write(`${JSON.stringify(record)}\n`);
  }

  #answer({ id, method, title, message, options = [], prefill }: RpcRecord): void {
    const dialog = { text: [title, message].filter(Boolean).join('\n'), options };
    this.dialogs.push(dialog);
    this.emit('dialog', dialog);
    const answer = this.answers.shift() ?? (this.#tool === undefined || this.#tool === 'adlc_ticket');
    const value =
      answer === true
        ? (options[0] ?? prefill ?? '')
        : (options.find((option) => option.includes(String(answer))) ?? answer);
    this.#send({
      type: 'extension_ui_response',
      id,
      ...(answer === false ? { cancelled: true } : method === 'confirm' ? { confirmed: true } : { value }),
    });
  }

  #receive(record: RpcRecord): void {
    const { type, method = '' } = record;
    this.emit('record', record);
    if (type === 'response') this.#awaited.get(record.id ?? '')?.(record);
    else if (type === 'agent_settled') this.emit('settled');
    else if (type === 'tool_execution_start' && this.#tool !== undefined) this.#tool = String(record.toolName);
    else if (type === 'extension_error') this.errors.push(String(record.error));
    else if (type === 'tool_execution_end' && !record.parentToolCallId) {
      this.emit('tool', {
        tool: String(record.toolName),
        isError: record.isError === true,
        text: record.result?.content.map(({ text }) => text).join('\n') ?? '',
      });
    } else if (method === 'notify')
      this.emit('notice', this.notices[this.notices.push(String(record.message)) - 1] ?? '');
    else if (method === 'setStatus') this.pill = printable(String(record.statusText ?? ''));
    else if (method === 'setWidget') this.widget = printable([record.widgetLines ?? []].flat().join('\n'));
    else if (/^(confirm|select|input|editor)$/.test(method)) this.#answer(record);
  }

  async request(command: { readonly type: string; readonly [field: string]: unknown }): Promise<RpcRecord> {
    const id = String(this.#requests++);
    const response = new Promise<RpcRecord>((resolve) => this.#awaited.set(id, resolve));
    this.#send({ ...command, id });
    const record = await Promise.race([response, this.#ended]);
    if (record.success === false) throw new Error(`${command.type} failed: ${record.error}`);
    return record;
  }

  async state(): Promise<Record<string, unknown>> {
    return (await this.request({ type: 'get_state' })).data ?? {};
  }

  async idle(): Promise<void> {
    for (let state = await this.state(); state.isStreaming || state.isCompacting; state = await this.state())
      await sleep(10);
  }

  /** One run of the agent, in which the model gives these replies. Returns its tool calls' results as they ended. */
  async turn(...replies: Reply[]): Promise<ToolOutcome[]> {
    const outcomes: ToolOutcome[] = [];
    const collect = (outcome: ToolOutcome): number => outcomes.push(outcome);
    await this.idle();
    this.model.script = replies;
    this.#tool = '';
    this.on('tool', collect);
    await Promise.all([
      Promise.race([once(this, 'settled'), this.#ended]),
      this.request({ type: 'prompt', message: 'Carry on.' }),
    ]);
    this.off('tool', collect);
    this.#tool = undefined;
    return outcomes;
  }

  async use(tool: string, input: object = {}): Promise<ToolOutcome> {
    const [outcome] = await this.turn([tool, input]);
    if (!outcome) throw new Error(`${tool} gave no result.`);
    return outcome;
  }

  sh(command: string): Promise<ToolOutcome> {
    return this.use('bash', { command });
  }

  write(path: string, content: string): Promise<ToolOutcome> {
    return this.use('write', { path, content });
  }

  /** The person types a slash command. Returns the notices that it brought. */
  async slash(message: string, ...answers: Answer[]): Promise<string> {
    const seen = this.notices.length;
    this.answers = answers;
    const { data } = await this.request({ type: 'prompt', message });
    if (data?.disposition !== 'handled') throw new Error(`${message} is not a command.`);
    await this.idle();
    return this.notices.slice(seen).join('\n');
  }

  async stop(signal?: NodeJS.Signals): Promise<void> {
    if (signal) this.#process.kill(signal);
    else this.#process.stdin.end();
    await this.#ended.catch(() => {});
  }
}
