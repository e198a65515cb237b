// Counts the session's tokens for the ticket and phase that they were spent in.

import { attempt } from '../base/errors.ts';
import { addSpend, type Spent, sumSpend } from '../state/spend.ts';
import type { Workspace } from '../workspace/workspace.ts';

const FLUSH_AFTER_MS = 1000;

export class SpendCounter {
  readonly #ws: Workspace;
  #pending: { ticket: string; phase: string; spent: Spent } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  add(ticket: string | undefined, phase: string | null, spent: Spent): void {
    if (this.#pending?.ticket !== ticket || this.#pending?.phase !== phase) this.flush();
    if (ticket && phase) this.#pending = { ticket, phase, spent: sumSpend([this.#pending?.spent, spent]) };
  }

  /** Writing at every reply would slow each turn. */
  flushSoon(): void {
    this.#timer ??= setTimeout(() => this.flush(), FLUSH_AFTER_MS).unref();
  }

  flush(): void {
    const pending = this.#pending;
    clearTimeout(this.#timer);
    this.#pending = this.#timer = undefined;
    // A count that cannot be written must not stop the session.
    if (pending) attempt(() => addSpend(this.#ws, pending.ticket, pending.phase, pending.spent));
  }
}
