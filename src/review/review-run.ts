// What one review is handed by its gate.

import type { Host, Models } from '../repo/host.ts';
import type { Lens } from '../repo/settings.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import type { Candidate, TestFile } from './findings.ts';
import type { Journal } from './review-journal.ts';
import type { SinceLastReview } from './review-last-review.ts';
import type { Proof } from './review-verdicts.ts';
import type { Subject } from './subject.ts';

/** One line of a gate's checklist, while it runs. */
export interface Progress {
  note(detail: string): void;
  markFailed(detail: string): void;
}

export type Trial = { readonly proof: Proof } | { readonly problem: string };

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
  readonly dryRounds: number;
  readonly journal: Journal;
  readonly prover: Prover;
  track<T>(name: string, body: (progress: Progress) => Promise<T>): Promise<T>;
}
