// Decides when each reviewer or judge may start.
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import { sha256 } from '../repo/base-hash.ts';

/** About 4,000 tokens. Caching a shorter prefix saves too little to wait for. */
const MIN_CACHED_CHARS = 16_000;
const MAX_HEAD_START_MS = 10_000;

export class TurnTaking {
  /** Runs jobs in order, no more than `concurrency` at once. */
  readonly limit: LimitFunction;
  readonly #cached = new Map<string, Promise<unknown>>();

  constructor(concurrency: number) {
    this.limit = pLimit(concurrency);
  }

  /**
   * A provider caches a prompt's prefix only once it starts to answer. So the first request with a long prefix goes at
   * once, and the others wait until it calls the returned function.
   */
  async waitForCache(model: string, prefix: string): Promise<() => void> {
    if (prefix.length < MIN_CACHED_CHARS) return () => {};
    const key = sha256(`${model}\n${prefix}`);
    const first = this.#cached.get(key);
    const { promise, resolve } = Promise.withResolvers<void>();
    if (first) await first;
    else this.#cached.set(key, Promise.race([promise, sleep(MAX_HEAD_START_MS, undefined, { ref: false })]));
    return resolve;
  }
}
