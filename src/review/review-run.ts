// What one review is handed by its gate.

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit, { type LimitFunction } from 'p-limit';
import {
  fileNameOf,
  type Host,
  type Lens,
  localPath,
  type Models,
  readLocal,
  remove,
  sha256,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import type { ActiveTicket } from '../ticket/index.ts';
import type { Candidate, TestFile, Trial } from './findings.ts';
import type { SinceLastReview } from './since.ts';
import type { Subject } from './subject.ts';

// What an unfinished review has paid for, kept on disk so that an outage, Esc or a crash loses none of it.

interface Kept {
  readonly revision: string;
  /** By the hash of their question. */
  readonly answers: Record<string, unknown>;
  /** By round, from the first. */
  readonly raised: Candidate[][];
  outcome?: unknown;
}

export class Journal {
  readonly #ws: Workspace;
  readonly #file: string;
  readonly #kept: Kept;

  /** A change to the code voids the answers. The candidates stay, or any edit would be a way to lose them. */
  constructor(ws: Workspace, ticket: string, revision: string) {
    this.#ws = ws;
    this.#file = `reviews/${fileNameOf(ticket)}.json`;
    const kept = readLocal<Kept>(ws, this.#file);
    this.#kept = kept?.revision === revision ? kept : { revision, answers: {}, raised: [kept?.raised.flat() ?? []] };
  }

  /** The kept answer to a question, or else a new one. `question` is everything that the answer depends on. */
  async once<T>(question: readonly unknown[], answer: () => Promise<T>): Promise<T> {
    const { answers } = this.#kept;
    const key = sha256(JSON.stringify(question));
    if (!(key in answers)) {
      answers[key] = await answer();
      writeLocal(this.#ws, this.#file, this.#kept);
    }
    return answers[key] as T;
  }

  raise(round: number, candidates: readonly Candidate[]): void {
    const { raised } = this.#kept;
    while (raised.length < round) raised.push([]);
    raised[round - 1]?.push(...candidates);
    if (candidates.length > 0) writeLocal(this.#ws, this.#file, this.#kept);
  }

  /** Those of the rounds `from` to `to`, whichever attempt at the review raised them. */
  raisedIn(from: number, to: number): Candidate[] {
    return this.#kept.raised.slice(from - 1, to).flat();
  }

  /** How the last attempt ended, if it waits for the person. They may answer where there is no model. */
  outcome<T>(): T | undefined {
    return this.#kept.outcome as T | undefined;
  }

  keepOutcome(outcome: unknown): void {
    this.#kept.outcome = outcome;
    writeLocal(this.#ws, this.#file, this.#kept);
  }

  /** Once the review's result is on the record. */
  discard(): void {
    remove(localPath(this.#ws, this.#file));
  }
}

/** One line of a gate's checklist, while it runs. */
export interface Progress {
  note(detail: string): void;
  markFailed(detail: string): void;
}

/** Runs verifiers' tests. */
export interface Prover {
  /** The project's test command, where it gives a result for each test. */
  readonly command: string | undefined;
  /** A few of the project's test files. */
  readonly examples: readonly string[];
  run(test: TestFile, candidate: Candidate): Promise<Trial>;
}

export interface ReviewRun {
  readonly host: Host;
  readonly active: ActiveTicket;
  readonly models: Models;
  readonly subject: Subject;
  readonly since: SinceLastReview | undefined;
  readonly lenses: readonly Lens[];
  /** What one lens alone is told. */
  readonly lensBriefs?: Partial<Record<Lens, string>>;
  readonly dryRounds: number;
  /** How many model runs it may take without asking. */
  readonly maxRuns: number;
  readonly journal: Journal;
  readonly prover: Prover;
  track<T>(name: string, body: (progress: Progress) => Promise<T>): Promise<T>;
}

// Decides when each reviewer or judge may start.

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
