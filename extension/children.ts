// Fresh in-process agents on the session's model, with read-only tools.

import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, type AgentTool } from '@earendil-works/pi-agent-core';
import {
  type Api,
  type AssistantMessage,
  isRetryableAssistantError,
  type Model,
  retryDelayMs,
  type Usage,
} from '@earendil-works/pi-ai';
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from '@earendil-works/pi-coding-agent';
import {
  AdlcError,
  type ChildReply,
  type ChildRequest,
  type Models,
  settingsOrDefaults,
  type Workspace,
} from '../src/repo/index.ts';
import { READING_TOOLS, TurnTaking } from '../src/review/index.ts';
import { textOf } from './renderers.ts';

const MAX_TURNS = 60;
const MAX_MINUTES = 15;
const COUNTED = ['input', 'output', 'cacheRead', 'cacheWrite'] as const;

function sumUsage(usages: readonly Usage[]): Usage {
  const sum = (pick: (usage: Usage) => number): number => usages.reduce((total, usage) => total + pick(usage), 0);
  const each = (pick: (usage: Usage) => Record<(typeof COUNTED)[number], number>) =>
    Object.fromEntries(COUNTED.map((field) => [field, sum((usage) => pick(usage)[field])])) as Record<
      (typeof COUNTED)[number],
      number
    >;
  return {
    ...each((usage) => usage),
    totalTokens: sum((usage) => usage.totalTokens),
    cost: { ...each((usage) => usage.cost), total: sum((usage) => usage.cost.total) },
  };
}

/** How long the provider asked us to wait: in milliseconds, in seconds, or until a date. */
function requestedWaitMs({ 'retry-after-ms': ms, 'retry-after': after = '' }: Record<string, string>): number {
  return Number(ms) || Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
}

/** As in pi, only the request that failed is sent again, and a request that succeeds restores the count of tries. */
async function promptWithRetries(
  agent: Agent,
  prompt: string,
  settings: SettingsManager,
  signal: AbortSignal,
): Promise<void> {
  const policy = settings.getRetrySettings();
  const longestWait = settings.getProviderRetrySettings().maxRetryDelayMs || Number.POSITIVE_INFINITY;
  let [tries, requested] = [0, 0];
  agent.onResponse = ({ headers }) => {
    requested = Math.min(requestedWaitMs(headers), longestWait);
  };
  agent.subscribe((event) => {
    if (event.type === 'tool_execution_start') tries = 0;
  });
  await agent.prompt(prompt);
  while (policy.enabled && tries < policy.maxRetries) {
    const last = agent.state.messages.at(-1);
    if (last?.role !== 'assistant' || !isRetryableAssistantError(last)) return;
    const wait = Math.max(retryDelayMs(policy, ++tries), requested);
    requested = 0;
    const isAborted = await sleep(wait, false, { signal }).catch(() => true);
    if (isAborted) return;
    agent.state.messages = agent.state.messages.slice(0, -1);
    await agent.continue();
  }
}

const readingTools = (ws: Workspace): AgentTool[] =>
  READING_TOOLS.map(({ run, ...tool }) => ({
    ...tool,
    label: tool.name,
    execute: async (_id, args, signal) => ({
      content: [{ type: 'text', text: await run(ws, args as object, signal) }],
      details: undefined,
    }),
  }));

export class Children implements Models {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #ws: Workspace;
  readonly #onUsage: (usage: Usage) => void;
  readonly #usages: Usage[] = [];
  readonly #turns: TurnTaking;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, ws: Workspace, onUsage: (usage: Usage) => void) {
    this.#onUsage = onUsage;
    this.#pi = pi;
    this.#ctx = ctx;
    this.#ws = ws;
    this.#turns = new TurnTaking(settingsOrDefaults(ws).review.concurrency);
  }

  /** What all of the children have used; undefined if none ran. */
  get usage(): Usage | undefined {
    return this.#usages.length === 0 ? undefined : sumUsage(this.#usages);
  }

  #model(name: string | undefined): Model<Api> {
    const [provider = '', ...id] = name?.split('/') ?? [];
    const model = name === undefined ? this.#ctx.model : this.#ctx.modelRegistry.find(provider, id.join('/'));
    if (!model)
      throw new AdlcError(
        name ? `pi has no model "${name}" (see review.models in .adlc/config.json)` : 'no model is selected',
      );
    return model;
  }

  contextWindow(name?: string): number {
    return this.#model(name).contextWindow;
  }

  run(request: ChildRequest): Promise<ChildReply> {
    return this.#turns.limit(async () => {
      const model = this.#model(request.model);
      const onAnswering = await this.#turns.waitForCache(`${model.provider}/${model.id}`, request.system);
      return this.#converse(request, model, onAnswering).finally(onAnswering);
    });
  }

  /** The request options that pi gives its own agent, from the person's settings. */
  #agent(model: Model<Api>, systemPrompt: string, submit: AgentTool, settings: SettingsManager): Agent {
    const { timeoutMs = settings.getHttpIdleTimeoutMs() || undefined, ...retry } = settings.getProviderRetrySettings();
    // A provider keeps one continuable thread for a session id, and that belongs to the main conversation.
    const own = { ...retry, timeoutMs, disableContinuation: true };
    const tools = [...readingTools(this.#ws), submit];
    return new Agent({
      initialState: { model, systemPrompt, thinkingLevel: this.#ctx.thinkingLevel, tools },
      sessionId: this.#ctx.sessionManager.getSessionId(),
      transport: settings.getTransport(),
      thinkingBudgets: settings.getThinkingBudgets(),
      streamFn: (to, context, options) => this.#ctx.modelRegistry.streamSimple(to, context, { ...options, ...own }),
    });
  }

  async #converse(request: ChildRequest, model: Model<Api>, onAnswering: () => void): Promise<ChildReply> {
    request.signal?.throwIfAborted();
    let submitted: unknown;
    const submit: AgentTool = {
      name: 'submit',
      label: 'submit',
      description: 'Give your final answer, with the fields that your charter names. Call it once.',
      parameters: request.schema,
      execute: async (_id, answer) => {
        submitted = answer;
        return { content: [{ type: 'text', text: 'Received.' }], details: undefined, terminate: true };
      },
    };
    const settings = SettingsManager.inMemory(this.#pi.getSettings());
    const agent = this.#agent(model, request.system, submit, settings);
    const stop = (): void => agent.abort();
    const replies: AssistantMessage[] = [];
    const turns = (): number => replies.filter(({ stopReason }) => stopReason === 'toolUse').length;
    agent.subscribe((event) => {
      if (event.type === 'message_update') onAnswering();
      if (event.type === 'message_end' && event.message.role === 'assistant') replies.push(event.message);
      if (event.type === 'turn_start' && (turns() >= MAX_TURNS || submitted !== undefined)) stop();
    });
    const timeout = AbortSignal.timeout(MAX_MINUTES * 60_000);
    const signal = AbortSignal.any([timeout, ...(request.signal ? [request.signal] : [])]);
    signal.addEventListener('abort', stop);
    await promptWithRetries(agent, request.prompt, settings, signal).finally(() =>
      signal.removeEventListener('abort', stop),
    );

    const usage = sumUsage(replies.map((reply) => reply.usage));
    this.#usages.push(usage);
    this.#onUsage(usage);
    const last = replies.at(-1);
    // A child that ran out of turns or of output was answered by its provider: its answer is useless, not missing.
    const wasAnswered =
      submitted !== undefined || turns() >= MAX_TURNS || last?.stopReason === 'stop' || last?.stopReason === 'length';
    const failure = timeout.aborted ? `it took over ${MAX_MINUTES} minutes` : (last?.errorMessage ?? 'it was stopped');
    return {
      submitted,
      text: last?.stopReason === 'stop' ? textOf(last.content) : '',
      error: wasAnswered ? undefined : failure,
      tokens: {
        inputTokens: usage.input + usage.cacheWrite,
        outputTokens: usage.output,
        cachedTokens: usage.cacheRead,
      },
      model: `${model.provider}/${model.id}`,
    };
  }
}
