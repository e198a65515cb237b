// Fresh in-process agents on the session's model, with read-only tools.

import type { AgentOptions, ThinkingLevel } from '@earendil-works/pi-agent-core';
import type { Api, Model, Usage } from '@earendil-works/pi-ai';
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from '@earendil-works/pi-coding-agent';
import {
  AdlcError,
  type ChildReply,
  type ChildRequest,
  type Models,
  settingsOrDefaults,
  type Workspace,
} from '../src/repo/index.ts';
import { TurnTaking } from '../src/review/index.ts';
import { ChildConversation } from './child-conversation.ts';
import { DrivenRequests } from './driver.ts';
import { isWorker } from './process-state.ts';
import { providerHooks } from './provider-hooks.ts';

/** A longer request costs more and is read less well, whatever the window. */
const MAX_WINDOW = 100_000;
/** For a model that declares none, as a virtual one may. */
const ASSUMED_WINDOW = 32_000;
const THINKING_LEVEL = /:(off|minimal|low|medium|high|xhigh|max)$/;
const COUNTED = ['input', 'output', 'cacheRead', 'cacheWrite'] as const;

const windowOf = (model: Model<Api>): number => Math.min(model.contextWindow || ASSUMED_WINDOW, MAX_WINDOW);

interface Choice {
  readonly model: Model<Api>;
  readonly thinkingLevel: ThinkingLevel | undefined;
}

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

  /** `provider/model`, with `:level` after it as on pi's command line. A model's own id may end like that too. */
  #choose(name: string | undefined): Choice {
    const { modelRegistry, model: own, thinkingLevel } = this.#ctx;
    const find = (full: string): Model<Api> | undefined => {
      const [provider = '', ...id] = full.split('/');
      return modelRegistry.find(provider, id.join('/'));
    };
    const whole = name === undefined ? own : find(name);
    if (whole) return { model: whole, thinkingLevel };
    const model = name && find(name.replace(THINKING_LEVEL, ''));
    if (model) return { model, thinkingLevel: THINKING_LEVEL.exec(name)?.[1] as ThinkingLevel };
    throw new AdlcError(
      name ? `pi has no model "${name}" (see review.models in .adlc/config.json)` : 'no model is selected',
    );
  }

  contextWindow(name?: string): number {
    return windowOf(this.#choose(name).model);
  }

  run(request: ChildRequest): Promise<ChildReply> {
    return this.#turns.limit(async () => {
      const choice = this.#choose(request.model);
      const model = `${choice.model.provider}/${choice.model.id}`;
      const onAnswering = await this.#turns.waitForCache(model, request.system);
      return { ...(await this.#converse(request, choice, onAnswering).finally(onAnswering)), model };
    });
  }

  /** The options and hooks that pi gives its own agent. */
  #options(initialState: Choice, settings: SettingsManager): AgentOptions {
    const { timeoutMs = settings.getHttpIdleTimeoutMs() || undefined, ...retry } = settings.getProviderRetrySettings();
    const { transformHeaders, ...hooks } = providerHooks(this.#ctx);
    // A provider keeps one continuable thread for a session id, and that belongs to the main conversation.
    const own = { ...retry, timeoutMs, transformHeaders, disableContinuation: true };
    return {
      ...hooks,
      initialState,
      sessionId: this.#ctx.sessionManager.getSessionId(),
      transport: settings.getTransport(),
      thinkingBudgets: settings.getThinkingBudgets(),
      streamFn: (to, context, options) => this.#ctx.modelRegistry.streamSimple(to, context, { ...options, ...own }),
    };
  }

  async #converse(request: ChildRequest, choice: Choice, onAnswering: () => void): Promise<Omit<ChildReply, 'model'>> {
    const settings = SettingsManager.inMemory(this.#pi.getSettings());
    const { modelRegistry } = this.#ctx;
    const usages: Usage[] = [];
    const reply = await new ChildConversation({
      ws: this.#ws,
      request,
      settings,
      driven: isWorker() ? new DrivenRequests(this.#ctx, true) : undefined,
      agent: this.#options(choice, settings),
      windowOf: ({ provider, model }) => windowOf(modelRegistry.find(provider, model) ?? choice.model),
      onAnswering,
      onReply: ({ usage }) => {
        usages.push(usage);
        this.#usages.push(usage);
        this.#onUsage(usage);
      },
    }).run();
    const { input, output, cacheRead, cacheWrite } = sumUsage(usages);
    return { ...reply, tokens: { inputTokens: input + cacheWrite, outputTokens: output, cachedTokens: cacheRead } };
  }
}
