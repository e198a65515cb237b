// A worker's line to `adlc-pi work`. Each request to a provider first waits for the driver, which keeps the budget and
// the pauses. A status line goes there and a command comes back, since pi would announce a dialog as a person's turn.

import {
  type Api,
  type AssistantMessage,
  isContextOverflow,
  isRetryableAssistantError,
  type Model,
} from '@earendil-works/pi-ai';
import type { ExtensionAPI, ExtensionContext } from '@earendil-works/pi-coding-agent';
import type { RequestEnded, RequestWanted } from '../src/flow/index.ts';
import { DRIVER_LINE } from '../src/repo/package.ts';

interface Response {
  readonly status: number;
  readonly headers: Record<string, string>;
}

/** How long the provider asked us to wait: in milliseconds, in seconds, or until a date. */
export function requestedWaitMs({ 'retry-after-ms': ms, 'retry-after': after = '' }: Record<string, string>): number {
  return Number(ms) || Number(after) * 1000 || Math.max(0, Date.parse(after) - Date.now()) || 0;
}

const answers = new Map<number, (yes: boolean) => void>();
let lastId = 0;

/** The requests of one conversation, which come one at a time. */
export class DrivenRequests {
  readonly #isReviewer: boolean;
  #open: { id: number; model: Model<Api>; response?: Response } | undefined;

  constructor(isReviewer: boolean) {
    this.#isReviewer = isReviewer;
  }

  #ask(ctx: ExtensionContext, report: RequestWanted | RequestEnded, signal?: AbortSignal): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const giveUp = (): void => resolve(false);
    answers.set(report.id, resolve);
    signal?.addEventListener('abort', giveUp);
    ctx.ui.setStatus(DRIVER_LINE, JSON.stringify(report));
    if (signal?.aborted) giveUp();
    return promise.finally(() => {
      answers.delete(report.id);
      signal?.removeEventListener('abort', giveUp);
    });
  }

  /** Waits until the request may be sent. */
  async begin(ctx: ExtensionContext, model: Model<Api>, signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) return;
    const { provider, cost } = model;
    const id = ++lastId;
    this.#open = { id, model };
    const isPriced = cost.input > 0 || cost.output > 0;
    await this.#ask(ctx, { type: 'wanted', id, isReviewer: this.#isReviewer, provider, isPriced }, signal);
  }

  sawResponse(response: Response): void {
    if (this.#open) this.#open.response = response;
  }

  /** Returns whether the request failed in a way that passes with time. */
  async end(ctx: ExtensionContext, reply: AssistantMessage, signal: AbortSignal | undefined): Promise<boolean> {
    if (!this.#open) return false;
    const { id, model, response } = this.#open;
    this.#open = undefined;
    const report = { type: 'ended', id, isReviewer: this.#isReviewer } as const;
    const { stopReason, errorMessage: message = '' } = reply;
    if (stopReason !== 'error' || signal?.aborted) {
      const outcome = stopReason === 'aborted' || stopReason === 'error' ? undefined : 'answered';
      ctx.ui.setStatus(DRIVER_LINE, JSON.stringify({ ...report, outcome } satisfies RequestEnded));
      return false;
    }
    // Some servers answer 500 to a conversation that is too long, which no waiting mends.
    const outcome = isContextOverflow(reply, model.contextWindow)
      ? { message, status: 400 }
      : {
          message,
          status: response?.status,
          waitMs: response && requestedWaitMs(response.headers),
          isTransient: isRetryableAssistantError(reply),
        };
    return this.#ask(ctx, { ...report, outcome }, signal);
  }
}

export function registerDriverLine(pi: ExtensionAPI): void {
  const requests = new DrivenRequests(false);
  pi.registerCommand(DRIVER_LINE, {
    handler: async (args) => {
      const [id, yes] = JSON.parse(args) as [number, boolean];
      answers.get(id)?.(yes);
    },
  });
  // Not `before_provider_request`: by then pi has fetched a token, which may expire during a long pause.
  pi.on('turn_start', (_, ctx) => ctx.model && requests.begin(ctx, ctx.model, ctx.signal));
  pi.on('after_provider_response', (response) => requests.sawResponse(response));
  pi.on('message_end', async ({ message }, ctx) => {
    if (message.role === 'assistant') await requests.end(ctx, message, ctx.signal);
  });
}
