// A scripted model: it speaks OpenAI's chat protocol on loopback, and says what it was told to.
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { type Env, Project, scratchFolder } from './project.ts';

const CONTEXT_WINDOW = 100_000;
const MODELS = [
  { id: 'scripted', contextWindow: CONTEXT_WINDOW },
  { id: 'other', contextWindow: CONTEXT_WINDOW },
  // Its window is small enough to split a review.
  { id: 'small', contextWindow: 4000 },
];

export type ToolUse = readonly [name: string, input: object];

/** Text, one tool call, or the long form. */
export type Reply =
  | string
  | ToolUse
  | {
      readonly say?: string;
      readonly use?: readonly ToolUse[];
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
}

interface ChatBody {
  readonly model: string;
  readonly messages: readonly {
    readonly role: string;
    readonly content: string | readonly { readonly text?: string }[] | null;
  }[];
  readonly tools?: readonly { readonly function: { readonly name: string } }[];
}

function requestOf({ model, messages, tools = [] }: ChatBody): Request {
  const texts = messages.map(({ content }) =>
    typeof content === 'string' ? content : (content ?? []).map(({ text }) => text).join('\n'),
  );
  const system = texts.filter((_, index) => /system|developer/.test(messages[index]?.role ?? '')).join('\n');
  const names = tools.map((tool) => tool.function.name);
  return {
    model,
    system,
    text: texts.join('\n'),
    tools: names,
    charter: names.includes('submit') ? [...(texts[1] ?? '').matchAll(/^# (adlc-[\w-]+)$/gm)].at(-1)?.[1] : undefined,
    body: JSON.stringify([tools, messages]),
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
    const { dir } = new Project(scratchFolder()).write({
      'models.json': {
        providers: { script: { api: 'openai-completions', apiKey: 'unused', baseUrl, models: MODELS } },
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
    const reply = await this.#replyTo(requestOf((await json(incoming)) as ChatBody));
    const {
      say,
      use = [],
      httpError,
      headers,
    } = (typeof reply === 'string' ? { say: reply } : Array.isArray(reply) ? { use: [reply] } : reply) as Exclude<
      Reply,
      string | ToolUse
    >;
    if (httpError)
      return void response
        .writeHead(httpError, headers)
        .end(JSON.stringify({ error: { message: 'a scripted error' } }));
    const tool_calls = use.map(([name, input], index) => ({
      index,
      id: `c${this.#calls++}`,
      type: 'function',
      function: { name, arguments: JSON.stringify(input) },
    }));
    const chunk = {
      choices: [
        { index: 0, delta: { content: say, tool_calls }, finish_reason: use.length > 0 ? 'tool_calls' : 'stop' },
      ],
      usage: { prompt_tokens: (this.percent * CONTEXT_WINDOW) / 100, completion_tokens: 0 },
    };
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`);
  }
}
