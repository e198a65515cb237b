// What a provider's failure means for the night, and the pause that all workers keep together.

/** A failed request, as the worker saw it. */
export interface RequestFailure {
  readonly message: string;
  /** Absent where no response came, or the failure came inside a stream. */
  readonly status?: number;
  /** What the response's Retry-After asked for. */
  readonly waitMs?: number;
  /** pi would try it again. */
  readonly isTransient?: boolean;
}

/** `limit` and `outage` pass with time, `refusal` ends the night, and `request` is the fault of this request alone. */
export type FailureClass = 'limit' | 'outage' | 'refusal' | 'request';

// Providers send these under many status codes, or none, so the words are read too.
const LIMIT =
  /rate.?limit|usage.?limit|too many requests|throttl|quota|allowance|credit balance|available balance|insufficient (balance|credits|funds)|out of (budget|extra usage)/i;
const REFUSAL =
  /(invalid|incorrect|expired|no) (x-)?api.?key|api.?key (is )?(not valid|invalid|expired)|unauthori[sz]ed|authentication|no model (selected|available)|model_not_found/i;

export function classOf({
  message,
  status = Number(/^\d{3}\b/.exec(message)),
  isTransient,
}: RequestFailure): FailureClass {
  if (status === 401) return 'refusal';
  if (status === 402 || status === 429 || LIMIT.test(message)) return 'limit';
  // A gateway answers 403 to text that its moderation flags, too.
  if (status === 403 && /flagged|moderation/i.test(message)) return 'request';
  if (status === 403 || status === 404) return 'refusal';
  if (status === 408 || status >= 500 || isTransient) return 'outage';
  return REFUSAL.test(message) ? 'refusal' : 'request';
}

export const passesWithTime = (failure: RequestFailure): boolean => ['limit', 'outage'].includes(classOf(failure));

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 } as const;
const FIRST_PAUSE_MS = 2000;
const LONGEST_PAUSE_MS = 5 * UNIT_MS.m;

/** How long to wait after the `count`th failure in a row. Some providers say it only in the message. */
export function pauseAfter({ message, waitMs }: RequestFailure, count: number): number {
  const [, amount, unit = 's'] =
    /(?:[Tt]ry again in|[Rr]etry in|Server requested) ~?([\d.]+) ?(ms|s|m|h)/.exec(message) ?? [];
  const asked = waitMs || Number(amount) * UNIT_MS[unit as keyof typeof UNIT_MS];
  return asked > 0 ? Math.max(asked, UNIT_MS.s) : Math.min(FIRST_PAUSE_MS * 2 ** (count - 1), LONGEST_PAUSE_MS);
}

export interface Pause {
  /** In milliseconds since 1970. */
  readonly until: number;
  readonly reason: string;
}

export interface Waiter {
  admit(): void;
  /** Called while it has to wait, and again when the pause changes. */
  hold(pause: Pause): void;
}

/** Lets one provider's requests through. After each pause one goes alone, and the others follow once it is answered. */
export class Turnstile {
  /** How many requests have been answered. */
  answered = 0;
  readonly #queue = new Set<Waiter>();
  /** The requests sent since the latest pause began. Only their outcome says how the provider is now. */
  readonly #sent = new Set<Waiter>();
  #pause: Pause | undefined;
  #failures = 0;
  #timer: NodeJS.Timeout | undefined;

  enter(waiter: Waiter): void {
    this.#queue.add(waiter);
    this.#serve();
  }

  /** With no outcome, the request was given up. */
  leave(waiter: Waiter, outcome?: RequestFailure | 'answered'): void {
    this.#queue.delete(waiter);
    const isNews = this.#sent.delete(waiter);
    if (typeof outcome === 'object' && passesWithTime(outcome)) {
      if (isNews) this.#sent.clear();
      if (isNews || (this.#pause && outcome.waitMs)) {
        const until = Date.now() + pauseAfter(outcome, isNews ? ++this.#failures : 1);
        this.#pause = { until: Math.max(until, this.#pause?.until ?? 0), reason: outcome.message };
      }
    } else if (outcome) {
      this.answered++;
      if (isNews) [this.#pause, this.#failures] = [undefined, 0];
    }
    this.#serve();
  }

  #serve(): void {
    clearTimeout(this.#timer);
    const pause = this.#pause;
    const left = (pause?.until ?? 0) - Date.now();
    for (const waiter of this.#queue) {
      if (pause && (left > 0 || this.#sent.size > 0)) waiter.hold(pause);
      else {
        this.#queue.delete(waiter);
        this.#sent.add(waiter);
        waiter.admit();
      }
    }
    // A timer stands still while a laptop sleeps, so the clock is read again each minute.
    if (left > 0 && this.#queue.size > 0) this.#timer = setTimeout(() => this.#serve(), Math.min(left, UNIT_MS.m));
  }
}
