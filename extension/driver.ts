// A worker's line to `adlc-pi work`. Each request to a provider first waits for the driver, which keeps the budget and
// the pauses. A status line goes there and a command comes back, since pi would announce a dialog as a person's turn.

import {
  type Api,
  type AssistantMessage,
  isContextOverflow,
  isRetryableAssistantError,
  type Model,
  type ProviderResponse,
} from '@earendil-works/pi-ai';
import type { ExtensionAPI, ExtensionContext } from '@earendil-works/pi-coding-agent';
import type { RequestEnded, RequestWanted } from '../src/flow/index.ts';
import { DRIVER_LINE } from '../src/repo/package.ts';

/** How long the provider asked us to wait: in milliseconds, in seconds, or until a date. */
export function requestedWaitMs({ 'retry-after-ms': ms, 'retry-after': after = '' }: Record<string, string>): number {
  return Number(ms) || Number(after) * 1000 || Math.max(0, Date.parse(after) - Date.now()) || 0;
}

const answers = new Map<number, (yes: boolean) => void>();
let lastId = 0;

/** The requests of one conversation, which come one at a time. */
export class DrivenRequests {
  readonly #ctx: ExtensionContext;
  readonly #isReviewer: boolean;
  #open: { id: number; model: Model<Api> } | undefined;

  constructor(ctx: ExtensionContext, isReviewer: boolean) {
    this.#ctx = ctx;
    this.#isReviewer = isReviewer;
  }

  #tell(report: RequestWanted | RequestEnded): void {
    this.#ctx.ui.setStatus(DRIVER_LINE, JSON.stringify(report));
  }

  #ask(report: RequestWanted | RequestEnded, signal?: AbortSignal): Promise<boolean> {
    const { promise, resolve } = Promise.withResolvers<boolean>();
    const giveUp = (): void => resolve(false);
    answers.set(report.id, resolve);
    signal?.addEventListener('abort', giveUp);
    this.#tell(report);
    return promise.finally(() => {
      answers.delete(report.id);
      signal?.removeEventListener('abort', giveUp);
    });
  }

  /** Waits until the request may be sent, or is given up. */
  async begin(model: Model<Api>, signal: AbortSignal | undefined): Promise<void> {
    if (signal?.aborted) return;
    const { provider, cost } = model;
    const request = { id: ++lastId, isReviewer: this.#isReviewer };
    const isPriced = cost.input > 0 || cost.output > 0;
    if (await this.#ask({ type: 'wanted', ...request, provider, isPriced }, signal))
      this.#open = { id: request.id, model };
    else this.#tell({ type: 'ended', ...request });
  }

  /** Returns whether the request failed in a way that passes with time. */
  async end(
    reply: AssistantMessage,
    response: ProviderResponse | undefined,
    signal: AbortSignal | undefined,
  ): Promise<boolean> {
    if (!this.#open) return false;
    const { id, model } = this.#open;
    this.#open = undefined;
    const report = { type: 'ended', id, isReviewer: this.#isReviewer } as const;
    const { stopReason, errorMessage: message = '' } = reply;
    if (stopReason !== 'error' || signal?.aborted) {
      const outcome = stopReason === 'aborted' || stopReason === 'error' ? undefined : 'answered';
      this.#tell({ ...report, outcome });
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
    return this.#ask({ ...report, outcome }, signal);
  }
}

export function registerDriverLine(pi: ExtensionAPI): void {
  let requests: DrivenRequests | undefined;
  let response: ProviderResponse | undefined;
  pi.registerCommand(DRIVER_LINE, {
    handler: async (args) => {
      const [id, yes] = JSON.parse(args) as [number, boolean];
      answers.get(id)?.(yes);
    },
  });
  // Not `before_provider_request`: by then pi has fetched a token, which may expire during a long pause.
  pi.on('turn_start', async (_, ctx) => {
    [requests, response] = [new DrivenRequests(ctx, false), undefined];
    if (ctx.model) await requests.begin(ctx.model, ctx.signal);
  });
  // Keeping a cache warm is a request too.
  pi.on('cache_warming_decision', () => (answers.size > 0 ? { action: 'stop' } : undefined));
  pi.on('after_provider_response', (event) => {
    response = event;
  });
  pi.on('message_end', async ({ message }, ctx) => {
    if (message.role === 'assistant') await requests?.end(message, response, ctx.signal);
  });
}
