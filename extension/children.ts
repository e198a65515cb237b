// Fresh in-process agents on the session's model, with read-only tools.

import { Agent, type AgentTool } from '@earendil-works/pi-agent-core';
import type { Api, AssistantMessage, Model, Usage } from '@earendil-works/pi-ai';
import { createReadOnlyTools, type ExtensionContext } from '@earendil-works/pi-coding-agent';
import { AdlcError } from '../src/base/errors.ts';
import type { ChildReply, ChildRequest, Models } from '../src/workspace/host.ts';
import { textOf } from './renderers.ts';

const MAX_TURNS = 60;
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

export class Children implements Models {
  readonly #ctx: ExtensionContext;
  readonly #root: string;
  readonly #usages: Usage[] = [];

  constructor(ctx: ExtensionContext, root: string) {
    this.#ctx = ctx;
    this.#root = root;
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

  async run({ system, prompt, schema, model: name, signal }: ChildRequest): Promise<ChildReply> {
    const model = this.#model(name);
    let submitted: unknown;
    const submit: AgentTool = {
      name: 'submit',
      label: 'submit',
      description: 'Give your final answer. Call it once, when you have finished.',
      parameters: schema,
      execute: async (_id, answer) => {
        submitted = answer;
        return { content: [{ type: 'text', text: 'Received.' }], details: undefined, terminate: true };
      },
    };
    const agent = new Agent({
      initialState: {
        model,
        systemPrompt: system,
        thinkingLevel: this.#ctx.thinkingLevel,
        tools: [...createReadOnlyTools(this.#root), submit],
      },
      streamFn: (...request) => this.#ctx.modelRegistry.streamSimple(...request),
    });
    const stop = (): void => agent.abort();
    let turns = 0;
    agent.subscribe((event) => {
      if (event.type === 'turn_start' && (++turns > MAX_TURNS || submitted !== undefined)) stop();
    });
    signal.addEventListener('abort', stop);
    await agent.prompt(prompt).finally(() => signal.removeEventListener('abort', stop));

    const replies = agent.state.messages.filter((message): message is AssistantMessage => message.role === 'assistant');
    const usage = sumUsage(replies.map((reply) => reply.usage));
    this.#usages.push(usage);
    const last = replies.at(-1);
    const failure =
      turns > MAX_TURNS
        ? `it had not answered after ${MAX_TURNS} turns`
        : (last?.errorMessage ?? `it stopped with "${last?.stopReason}"`);
    return {
      submitted,
      text: textOf(last?.content ?? ''),
      error: submitted !== undefined || last?.stopReason === 'stop' ? undefined : failure,
      tokens: {
        inputTokens: usage.input + usage.cacheWrite,
        outputTokens: usage.output,
        cachedTokens: usage.cacheRead,
      },
      model: `${model.provider}/${model.id}`,
    };
  }
}
