// A scripted model: it speaks providers' protocols on loopback, and says what it was told to.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { type Env, Project, scratchFolder } from './project.ts';
import { type Stop, type ToolUse, WIRE_FORMATS, type WireFormat } from './wire-formats.ts';

const CONTEXT_WINDOW = 100_000;
const MODELS = [
  { id: 'scripted', contextWindow: CONTEXT_WINDOW },
  { id: 'other', contextWindow: CONTEXT_WINDOW },
  // Its window is small enough to split a review.
  { id: 'small', contextWindow: 4000 },
  { id: 'thinker', contextWindow: 32_000, reasoning: true },
];

export type { ToolUse };

/** Text, one tool call, or the long form. */
export type Reply =
  | string
  | ToolUse
  | {
      readonly say?: string;
      readonly use?: readonly ToolUse[];
      readonly stop?: Stop;
      /** Its message is `say`. */
      readonly httpError?: number;
      readonly headers?: Readonly<Record<string, string>>;
    };

export interface Request {
  readonly model: string;
  readonly system: string;
  /** Every message, the system prompt included. */
  readonly text: string;
  readonly tools: readonly string[];
  /** The charter of a reviewer or judge; undefined in the main conversation. */
  readonly charter: string | undefined;
  /** The tools and the messages, in the order in which a provider caches them. */
  readonly body: string;
  readonly raw: Readonly<Record<string, unknown>>;
  readonly headers: IncomingMessage['headers'];
  /** Whether each tool call has its result, without which a provider refuses the request. */
  readonly isPaired: boolean;
}

function requestOf(format: WireFormat, raw: Record<string, unknown>, { url = '', headers }: IncomingMessage): Request {
  const { tools, parts, prompt } = format.read(raw as never);
  const textsOf = (...roles: string[]): string[] =>
    parts.flatMap(({ role, text }) => (roles.includes(role) ? text : []));
  return {
    model: String(raw.model ?? /models\/(\w+)/.exec(url)?.[1]),
    system: textsOf('system').join('\n'),
    text: textsOf('system', 'user', 'assistant', 'result').join('\n'),
    tools,
    charter: tools.includes('submit') ? /^# (adlc-[\w-]+)$/m.exec(textsOf('user')[0] ?? '')?.[1] : undefined,
    body: JSON.stringify(prompt),
    raw,
    headers,
    isPaired: textsOf('call').length === textsOf('result').length,
  };
}

export const submits = (answer: object): Reply => ({ use: [['submit', answer]] });

const findsNothing = ({ charter = '' }: Request): Reply =>
  submits(
    charter.includes('-gate-') ? { gaps: [] } : charter.includes('handoff') ? { conclusions: [] } : { findings: [] },
  );

export class ScriptedModel {
  /** What the main conversation will say next. After that it says "ok". */
  script: Reply[] = [];
  /** Supplies more script when it has run out. */
  onScriptEnd: (() => Reply[]) | undefined;
  /** Answers in place of the script, where several conversations run at once. */
  main: ((request: Request) => Promise<Reply>) | undefined;
  /** Answers for reviewers and judges. By default they find nothing. */
  child: (request: Request) => Reply | undefined | Promise<Reply | undefined> = () => undefined;
  /** The context fill to report. */
  percent = 2;
  delayMs = 0;
  /** Gives the models a price, if it is set before they start. */
  dollarsPerReply = 0;
  last: Request | undefined;
  readonly childRequests: Request[] = [];
  readonly #server: Server = createServer(
    (request, response) => void this.#serve(request, response).catch(() => response.destroy()),
  );
  #calls = 0;

  /** Starts listening, and returns the environment in which pi uses this model. */
  async start(retry: object = { enabled: false }): Promise<Env> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
    const baseUrl = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    const input = (this.dollarsPerReply * 1e8) / (this.percent * CONTEXT_WINDOW);
    const cost = { input, output: 0, cacheRead: 0, cacheWrite: 0 };
    const { dir } = new Project(scratchFolder()).write({
      'models.json': {
        providers: Object.fromEntries(
          Object.entries(WIRE_FORMATS).map(([name, { api }]) => [
            name,
            {
              api,
              apiKey: 'unused',
              baseUrl: `${baseUrl}/${name}`,
              models: MODELS.map((model) => ({ ...model, cost })),
            },
          ]),
        ),
      },
      'settings.json': {
        defaultProvider: 'script',
        defaultModel: 'scripted',
        quietStartup: true,
        retry,
        compaction: { keepRecentTokens: 1 },
      },
    });
    return { PI_CODING_AGENT_DIR: dir };
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }

  async #replyTo(request: Request): Promise<Reply> {
    if (this.delayMs > 0) await new Promise((resolve) => setTimeout(resolve, this.delayMs));
    if (request.charter) {
      this.childRequests.push(request);
      return (await this.child(request)) ?? findsNothing(request);
    }
    if (request.tools.length === 0) return 'A summary, for compaction.';
    this.last = request;
    if (this.main) return this.main(request);
    if (this.script.length === 0) this.script = this.onScriptEnd?.() ?? [];
    return this.script.shift() ?? 'ok';
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const format = WIRE_FORMATS[incoming.url?.split('/')[1] ?? ''] as WireFormat;
    const reply = await this.#replyTo(requestOf(format, (await json(incoming)) as Record<string, unknown>, incoming));
    const {
      say,
      use = [],
      stop,
      httpError,
      headers,
    } = (typeof reply === 'string' ? { say: reply } : Array.isArray(reply) ? { use: [reply] } : reply) as Exclude<
      Reply,
      string | ToolUse
    >;
    if (httpError)
      return void response
        .writeHead(httpError, headers)
        .end(JSON.stringify({ error: { message: say ?? 'a scripted error' } }));
    const tokens = (this.percent * CONTEXT_WINDOW) / 100;
    const events = format
      .stream({ id: String(this.#calls++), say, use, stop, tokens })
      .map((event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${JSON.stringify(event)}\n\n`);
    response.writeHead(200, { 'content-type': 'text/event-stream' }).end(events.join(''));
  }
}
