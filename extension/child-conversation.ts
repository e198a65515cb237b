// One child's conversation, a turn at a time. It ends within its window, its turns and its time, whatever the model does.

import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, type AgentMessage, type AgentOptions, type AgentTool } from '@earendil-works/pi-agent-core';
import {
  type AssistantMessage,
  isContextOverflow,
  isRetryableAssistantError,
  type ProviderResponse,
  retryDelayMs,
} from '@earendil-works/pi-ai';
import type { SettingsManager } from '@earendil-works/pi-coding-agent';
import { classOf } from '../src/flow/index.ts';
import { type ChildReply, type ChildRequest, oneLine, type Workspace } from '../src/repo/index.ts';
import { jsonIn, mergeAnswers, READING_TOOLS } from '../src/review/index.ts';
import { type DrivenRequests, requestedWaitMs } from './driver.ts';
import { textOf } from './renderers.ts';

const MAX_TURNS = 60;
const MAX_MINUTES = 15;
/** A child is told to conclude with this many turns, or minutes, left. */
const CLOSING = 3;
/** Replies in a row that were cut off, malformed or no answer. */
const MAX_SPOILED = 3;
/** The rest of the window is for the answer. */
const WINDOW_SHARE = 0.75;
/** On the low side, so that an estimate errs towards too many tokens. */
const BYTES_PER_TOKEN = 3;
const LEAST_READ_TOKENS = 500;

const CONCLUDE =
  'There is no room or time for more reading. Call submit now, with what you have established. Leave nothing out that you have found.';
const CUT_OFF = 'Your reply was cut off, and none of it counts. Think less, write less, and send it again.';
const UNREADABLE = 'That could not be read as an answer. Call the submit tool, in the shape that your charter gives.';
const LEFT_OUT = '[Left out, for lack of room.]';

const MALFORMED = /malformed|(unexpected|too_many)_tool_call/i;

const tokensIn = (value: unknown): number => Buffer.byteLength(JSON.stringify(value)) / BYTES_PER_TOKEN;

const said = (...texts: readonly string[]): AgentMessage => ({
  role: 'user',
  content: texts.map((text) => ({ type: 'text', text })),
  timestamp: Date.now(),
});

/** A child's time. What it waits for the driver of `adlc-pi work` does not count. */
class Deadline {
  readonly #passed = new AbortController();
  readonly signal: AbortSignal = this.#passed.signal;
  #due = performance.now() + MAX_MINUTES * 60_000;
  #timer = this.#start();

  get minutesLeft(): number {
    return (this.#due - performance.now()) / 60_000;
  }

  #start(): NodeJS.Timeout {
    return setTimeout(() => this.#passed.abort(), Math.max(0, this.#due - performance.now())).unref();
  }

  async suspend(during: Promise<unknown>): Promise<void> {
    const since = performance.now();
    clearTimeout(this.#timer);
    await during;
    this.#due += performance.now() - since;
    this.#timer = this.#start();
  }
}

export interface ChildSetup {
  readonly ws: Workspace;
  readonly request: ChildRequest;
  readonly settings: SettingsManager;
  /** With the model and the thinking level as its initial state. */
  readonly agent: AgentOptions;
  /** In a worker, the driver decides when a request is sent, and whether one that failed is sent again. */
  readonly driven?: DrivenRequests;
  /** The window of the model that gave a reply, which a virtual model may pick anew each time. */
  windowOf(reply: AssistantMessage): number;
  onAnswering(): void;
  onReply(reply: AssistantMessage): void;
}

type Ending = Pick<ChildReply, 'error' | 'unfinished'>;

export class ChildConversation {
  readonly #setup: ChildSetup;
  readonly #agent: Agent;
  readonly #deadline = new Deadline();
  readonly #signal: AbortSignal;
  readonly #answers: unknown[] = [];
  #response: ProviderResponse | undefined;
  /** The tokens that reading may still add to the conversation. */
  #room = 0;

  constructor(setup: ChildSetup) {
    const { ws, request, agent } = setup;
    const reading = READING_TOOLS.map(
      ({ run, ...tool }): AgentTool => ({
        ...tool,
        label: tool.name,
        execute: async (_id, args, signal) => ({
          content: [{ type: 'text', text: this.#withinRoom(await run(ws, args as object, signal)) }],
          details: undefined,
        }),
      }),
    );
    const submit: AgentTool = {
      name: 'submit',
      label: 'submit',
      description: 'Give your final answer, with the fields that your charter names. Call it once, and last.',
      parameters: request.schema,
      execute: async (_id, answer) => {
        if (!request.isUsable(answer)) throw new Error(UNREADABLE);
        this.#answers.push(answer);
        return { content: [{ type: 'text', text: 'Received.' }], details: undefined };
      },
    };
    this.#setup = setup;
    this.#signal = AbortSignal.any([this.#deadline.signal, ...(request.signal ? [request.signal] : [])]);
    this.#agent = new Agent({
      ...agent,
      initialState: { ...agent.initialState, systemPrompt: request.system, tools: [...reading, submit] },
      finishTurn: () => ({ action: 'end' }),
      onResponse: (response, model) => {
        this.#response = response;
        return agent.onResponse?.(response, model);
      },
    });
    this.#agent.subscribe((event) => {
      if (event.type === 'message_update') setup.onAnswering();
      if (event.type !== 'message_end' || event.message.role !== 'assistant') return;
      setup.onReply(event.message);
      // The calls of this reply run next.
      const used = Math.max(event.message.usage.totalTokens, tokensIn(this.#agent.state.messages));
      this.#room = setup.windowOf(event.message) * WINDOW_SHARE - used;
    });
  }

  #withinRoom(text: string): string {
    const share = this.#room / tokensIn(text);
    this.#room -= tokensIn(text);
    if (share >= 1) return text;
    const lines = text.slice(0, Math.max(0, text.length * share)).split('\n');
    return [...lines.slice(0, -1), LEFT_OUT].join('\n');
  }

  /** Takes out what the child has read, for a window that was smaller than its model declared. False if nothing is left to. */
  #forgetReading(): boolean {
    const { state } = this.#agent;
    const isLong = (message: AgentMessage): boolean =>
      message.role === 'toolResult' && tokensIn(message.content) > LEAST_READ_TOKENS;
    if (!state.messages.some(isLong)) return false;
    const content = [{ type: 'text', text: LEFT_OUT }];
    state.messages = state.messages.map((each) => (isLong(each) ? ({ ...each, content } as AgentMessage) : each));
    return true;
  }

  /** One turn. As in pi, a request that failed is sent again as the person's settings allow. A failed reply is not kept. */
  async #turn(messages: readonly AgentMessage[]): Promise<AssistantMessage> {
    const [agent, { settings, driven }] = [this.#agent, this.#setup];
    const policy = settings.getRetrySettings();
    const longestWait = settings.getProviderRetrySettings().maxRetryDelayMs || Number.POSITIVE_INFINITY;
    agent.state.messages = [...agent.state.messages, ...messages];
    for (let tries = 1; ; tries++) {
      this.#response = undefined as ProviderResponse | undefined;
      if (driven) await this.#deadline.suspend(driven.begin(agent.state.model, this.#signal));
      if (driven) this.#setup.request.signal?.throwIfAborted();
      await agent.continue();
      const reply = agent.state.messages.findLast(({ role }) => role === 'assistant') as AssistantMessage;
      if (reply.stopReason === 'error') agent.state.messages = agent.state.messages.slice(0, -1);
      if (driven && (await driven.end(reply, this.#response, this.#signal))) continue;
      const mayPass = isRetryableAssistantError(reply) && !isContextOverflow(reply);
      if (driven || !mayPass || !policy.enabled || tries > policy.maxRetries) return reply;
      const requested = Math.min(requestedWaitMs(this.#response?.headers ?? {}), longestWait);
      const wait = Math.max(retryDelayMs(policy, tries), requested);
      if (await sleep(wait, false, { signal: this.#signal }).catch(() => true)) return reply;
    }
  }

  /** Where the provider works and will not take this conversation, asking again later does not help. */
  #failureOf(reply: AssistantMessage): Ending {
    const { errorMessage: message = 'it was stopped', rawStopReason } = reply;
    const status = this.#response?.status;
    const wasHeard = rawStopReason !== undefined || status !== undefined;
    const isOwnFault = classOf({ message, status, isTransient: isRetryableAssistantError(reply) }) === 'request';
    return isContextOverflow(reply) || (wasHeard && isOwnFault) ? { unfinished: message } : { error: message };
  }

  /** The charter stands apart from the brief, so that a cache holds it from one round to the next. */
  #opening(): AgentMessage[] {
    const { prompt, brief } = this.#setup.request;
    const texts = brief ? [prompt, brief] : [prompt];
    // These cache whole messages. Some others refuse two from the user in a row.
    return /responses|google/.test(this.#agent.state.model.api) ? texts.map((text) => said(text)) : [said(...texts)];
  }

  async #converse(): Promise<Ending> {
    let [next, lastTurn, spoiled] = [this.#opening(), MAX_TURNS, 0];
    /** An answer was refused or cut off, so those that were received are not all. */
    let isOwed = false;
    for (let turn = 1; turn <= lastTurn; turn++) {
      const received = this.#answers.length;
      const reply = await this.#turn(next);
      if (this.#signal.aborted && reply.stopReason === 'error') return this.#failureOf(reply);
      if (this.#deadline.signal.aborted) return { unfinished: `it took over ${MAX_MINUTES} minutes` };
      if (this.#signal.aborted) return { error: 'it was stopped' };

      const calls = reply.content.filter((part) => part.type === 'toolCall');
      const submits = calls.filter(({ name }) => name === 'submit').length;
      const isMalformed = MALFORMED.test(reply.rawStopReason ?? '');
      let complaint: string | undefined;
      if (reply.stopReason === 'error' && !isMalformed) {
        if (!isContextOverflow(reply) || !this.#forgetReading()) return this.#failureOf(reply);
        this.#room = 0;
      } else if (reply.stopReason === 'error' || reply.stopReason === 'length') {
        isOwed = true;
        complaint = isMalformed ? UNREADABLE : CUT_OFF;
      } else if (calls.length === 0) {
        const answer = jsonIn(textOf(reply.content));
        const isAnswer = answer !== undefined && this.#setup.request.isUsable(answer);
        if (isAnswer) this.#answers.push(answer);
        if (isAnswer || (received > 0 && !isOwed)) return {};
        complaint = UNREADABLE;
      } else if (submits > 0) {
        isOwed = this.#answers.length - received < submits;
        if (!isOwed && submits === calls.length) return {};
        if (isOwed) complaint = UNREADABLE;
      }
      spoiled = complaint ? spoiled + 1 : 0;
      if (spoiled === MAX_SPOILED) {
        const words = complaint === CUT_OFF ? 'it was cut off' : `it said "${oneLine(textOf(reply.content), 160)}"`;
        return { unfinished: `no usable answer in ${MAX_SPOILED} tries (${reply.errorMessage ?? words})` };
      }
      const mustConclude =
        this.#room < LEAST_READ_TOKENS || this.#deadline.minutesLeft < CLOSING || turn >= lastTurn - CLOSING;
      if (mustConclude) lastTurn = Math.min(lastTurn, turn + CLOSING);
      const notices = [complaint ?? [], mustConclude ? CONCLUDE : []].flat();
      next = notices.length > 0 ? [said(...notices)] : [];
    }
    return this.#answers.length > 0 && !isOwed
      ? {}
      : { unfinished: 'it went on reading after it was told to conclude' };
  }

  async run(): Promise<Ending & Pick<ChildReply, 'submitted'>> {
    this.#signal.throwIfAborted();
    const stop = (): void => this.#agent.abort();
    this.#signal.addEventListener('abort', stop);
    const ending = await this.#converse().finally(() => this.#signal.removeEventListener('abort', stop));
    return { ...ending, submitted: mergeAnswers(this.#answers) };
  }
}
