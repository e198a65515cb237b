// When each child may start.
import { setTimeout as sleep } from 'node:timers/promises';
import { sha256 } from '../base/hash.ts';

/** About 4,000 tokens. A shorter head saves too little to wait for. */
const MIN_CACHED_CHARS = 16_000;
const MAX_HEAD_START_MS = 10_000;

/** Runs at most `size` jobs at once, in the order in which they came. */
export function limiter(size: number): <T>(job: () => Promise<T>) => Promise<T> {
  const waiting: (() => void)[] = [];
  let running = 0;
  return async (job) => {
    if (running < size) running++;
    else await new Promise<void>((start) => waiting.push(start));
    try {
      return await job();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else running--;
    }
  };
}

/** A provider can read a head from its cache only once it has begun to answer a request with that head. */
export class HeadStarts {
  readonly #cached = new Map<string, Promise<unknown>>();

  /** The first child with a long head goes at once. The others wait until it calls the function that this returns. */
  async wait(model: string, head: string): Promise<() => void> {
    if (head.length < MIN_CACHED_CHARS) return () => {};
    const key = sha256(`${model}\n${head}`);
    const first = this.#cached.get(key);
    const { promise, resolve } = Promise.withResolvers<void>();
    if (first) await first;
    else this.#cached.set(key, Promise.race([promise, sleep(MAX_HEAD_START_MS, undefined, { ref: false })]));
    return resolve;
  }
}
