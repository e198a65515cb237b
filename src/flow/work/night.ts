// What the tickets of one `adlc-pi work` share: its budgets, its end, and the pauses of its providers.

import { setMaxListeners } from 'node:events';
import { AdlcError } from '../../repo/index.ts';
import { dollars, type Spent } from '../../ticket/index.ts';
import { Turnstile } from './provider.ts';

export const DEFAULT_MAX_COST = 15;
/** It stands in for the cost where pi knows no price. */
export const DEFAULT_MAX_TOKENS = 10_000_000;

export const INTERRUPTED = 'Interrupted.';

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

/** The local time, with the date where that is not within a day. */
export function clockTime(time: number, now: number = Date.now()): string {
  const [date, clock] = new Date(time).toLocaleString('sv').split(' ');
  return `${time - now < DAY_MS ? '' : `${date} `}${time - now < 10 * MINUTE_MS ? clock : clock?.slice(0, 5)}`;
}

function nextTimeOfDay(text: string, now: number): number | undefined {
  const [, hour, minute, half] = /^(\d\d?)(?::([0-5]\d))? ?([ap]m)?$/.exec(text) ?? [];
  if (!(minute || half) || Number(hour) > (half ? 12 : 23)) return undefined;
  const time = new Date(now);
  time.setHours(half ? (Number(hour) % 12) + (half === 'pm' ? 12 : 0) : Number(hour), Number(minute ?? 0), 0, 0);
  return time.getTime() > now ? time.getTime() : time.setDate(time.getDate() + 1);
}

function afterDuration(text: string, now: number): number | undefined {
  const units = ['d(?:ays?)?', 'h(?:ours?|rs?)?', 'm(?:in(?:ute)?s?)?', 's(?:ec(?:ond)?s?)?'];
  const match = new RegExp(`^${units.map((unit) => `(?:([\\d.]+) ?${unit} ?)?`).join('')}$`).exec(text);
  const sizes = [DAY_MS, 60 * MINUTE_MS, MINUTE_MS, 1000];
  return match ? sizes.reduce((time, size, at) => time + size * Number(match[at + 1] ?? 0), now) : undefined;
}

/** The moment that `--until` names: the next such time of day, a duration from now, or a date with a time. */
export function parseUntil(typed: string, now: number = Date.now()): number {
  const text = typed.trim().toLowerCase();
  const isDated = /^\d{4}-\d\d-\d\d[t ]\d\d:\d\d/.test(text);
  const time = isDated ? Date.parse(typed.trim()) : (nextTimeOfDay(text, now) ?? afterDuration(text, now));
  if (time && time > now) return time;
  throw new AdlcError(
    `--until must be a time to come, such as 07:00 or 2030-01-31T07:00, or a duration, such as 8h or 1h30m, not "${typed}".`,
  );
}

export interface NightOptions {
  /** For each ticket, in dollars. */
  readonly maxCost?: number;
  /** For each ticket. Where it is given, it holds for a model with a price too. */
  readonly maxTokens?: number;
  /** In milliseconds since 1970. */
  readonly until?: number;
  /** How long a worker may say nothing. By default, longer than a command or a request may take. */
  readonly silenceMs?: number;
  /** The person's Ctrl-C. */
  readonly signal?: AbortSignal;
}

export class Night {
  readonly options: NightOptions;
  readonly #ended = new AbortController();
  readonly #turnstiles = new Map<string, Turnstile>();

  constructor(options: NightOptions = {}) {
    const { signal, until } = options;
    this.options = options;
    setMaxListeners(0, this.signal);
    const interrupt = (): void => this.end(INTERRUPTED);
    if (signal?.aborted) interrupt();
    signal?.addEventListener('abort', interrupt);
    if (until !== undefined) this.#endAt(until);
  }

  #endAt(until: number): void {
    const left = until - Date.now();
    if (left <= 0) this.end(`The run ended at ${clockTime(until)} (--until). The next \`adlc-pi work\` goes on.`);
    // A timer stands still while a laptop sleeps, so the clock is read again each minute.
    else setTimeout(() => this.#endAt(until), Math.min(left, MINUTE_MS)).unref();
  }

  /** Aborted when the night has ended, for whatever cause. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  /** Why the night has ended, if it has. */
  get cause(): string | undefined {
    return this.signal.reason?.message;
  }

  /** Every ticket stops with this cause, and commits its work. */
  end(cause: string): void {
    this.#ended.abort(new AdlcError(cause));
  }

  turnstileOf(provider: string): Turnstile {
    const turnstile = this.#turnstiles.get(provider) ?? new Turnstile();
    this.#turnstiles.set(provider, turnstile);
    return turnstile;
  }

  /** Why a ticket that has spent this much may send no further request to a model with, or without, a price. */
  overBudget({ tokens, cost = 0 }: Spent, isPriced: boolean): string | undefined {
    const { maxCost = DEFAULT_MAX_COST, maxTokens = isPriced ? undefined : DEFAULT_MAX_TOKENS } = this.options;
    if (cost >= maxCost) return `Its budget of ${dollars(maxCost)} is spent. A higher --max-cost lets it go on.`;
    if (maxTokens === undefined || tokens < maxTokens) return undefined;
    return `Its budget of ${maxTokens} tokens is spent. A higher --max-tokens lets it go on.`;
  }
}
