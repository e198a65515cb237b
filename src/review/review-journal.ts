// What an unfinished review has paid for, kept on disk so that an outage, Esc or a crash loses none of it.

import { sha256 } from '../repo/base-hash.ts';
import { remove } from '../repo/files.ts';
import { fileNameOf } from '../repo/layout.ts';
import { localPath, type Workspace } from '../repo/workspace.ts';
import { readLocal, writeLocal } from '../repo/workspace-local-state.ts';
import { type Candidate, dedupe } from './findings.ts';

interface Kept {
  readonly revision: string;
  /** By the hash of their question. */
  readonly answers: Record<string, unknown>;
  /** By round, from the first. */
  readonly raised: Candidate[][];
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

  /** Saved with the answer that raised them. */
  raise(round: number, candidates: readonly Candidate[]): void {
    const { raised } = this.#kept;
    while (raised.length < round) raised.push([]);
    raised[round - 1]?.push(...candidates);
  }

  /** Those of the rounds `from` to `to`, whichever attempt at the review raised them. */
  raisedIn(from: number, to: number): Candidate[] {
    return dedupe(this.#kept.raised.slice(from - 1, to).flat());
  }

  /** Once the review's result is on the record. */
  discard(): void {
    remove(localPath(this.#ws, this.#file));
  }
}
