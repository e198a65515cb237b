// Warns a model that is going round in circles. Each kind of warning is given once, and none blocks.

import { MIB } from '../base/files.ts';
import { errorSignature } from '../base/text.ts';
import { CHURN_EDITS, describeSignal, detectFlail, errorSignatures, type FlailSignal } from './flail.ts';

/** Two equal failures are ordinary while a test is being made to pass, so a live session warns only at the third. */
export const LIVE_LIMITS = { repeats: 3, edits: CHURN_EDITS, outOfScope: 3, maxBytes: 8 * MIB } as const;
const WINDOW = 200;

const ADVICE: Readonly<Record<FlailSignal['type'], string>> = {
  'repeated-error': 'Stop retrying. Read the error, name its cause, and change the approach.',
  'edit-churn': 'If those edits were attempts at one thing, stop and work out the cause first.',
  'scope-violation': 'Stay inside the scope, or tell the person why it is too narrow.',
  size: 'Keep command output short.',
  budget: 'Finish the smallest honest step.',
};
const ESCALATIONS = [
  '',
  ' That is a second strike: a fresh start may help (/adlc-handoff).',
  ' That is a third strike: the ticket may be too big, and can go back to P2 (/adlc-rollback P2).',
];

export class Advisor {
  readonly #trace = { errors: [] as string[], edits: [] as string[], outOfScope: [] as string[] };
  readonly #given = new Set<FlailSignal['type']>();

  #add(list: string[], item: string): void {
    if (list.push(item) > WINDOW) list.shift();
  }

  /** One failed call is one error, however many lines it prints. */
  sawError(text: string): void {
    const excerpt = text.slice(-20_000);
    const lines = [...new Set(errorSignatures(excerpt))];
    // A command that says nothing but its exit code, like a grep with no match, is no error to count.
    const signature =
      lines.length > 0
        ? lines.join(' | ')
        : errorSignature(excerpt.replace(/\(no output\)|Command exited with code \d+/g, '').slice(0, 2000));
    if (signature.length >= 5) this.#add(this.#trace.errors, signature);
  }

  /** Coming back to a file after a review is progress, not churn. */
  beginPhase(): void {
    this.#trace.edits.length = 0;
  }

  sawEdit(path: string): void {
    this.#add(this.#trace.edits, path);
  }

  sawOutOfScope(path: string): void {
    this.#add(this.#trace.outOfScope, path);
  }

  /** The advisories that have become due. */
  advise(logBytes: number): string[] {
    return detectFlail({ ...this.#trace, bytes: logBytes }, LIVE_LIMITS).flatMap((signal) => {
      if (this.#given.has(signal.type)) return [];
      this.#given.add(signal.type);
      return `ADLC flail advisory, ${describeSignal(signal)}. ${ADVICE[signal.type]}${ESCALATIONS[Math.min(this.#given.size, 3) - 1]}`;
    });
  }
}
