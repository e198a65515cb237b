// What the model has been told, and what it must be told when that changes.

import type { LifecycleSnapshot } from '../../../machines/snapshot.ts';
import type { SessionHealth } from '../../guard/health/session-health.ts';
import { fenced, joinBlocks } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import type { TicketState } from '../../ticket/state.ts';
import { type Doctrine, doctrineFor, SPEC_LABEL } from './doctrine.ts';

const HEADING = 'ADLC notice, which replaces any earlier one:\n';
const NO_TICKET = 'No ticket is active now, so its rules no longer apply.';

/** What a run begins with: our part of the system prompt, and a message. Either may be empty. */
export interface Opening {
  readonly head: string;
  readonly message: string;
}

export class Briefing {
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  #snapshot: LifecycleSnapshot | undefined;
  #systemPrompt = '';
  #told: Doctrine = { head: '', spec: '', notice: '' };

  constructor(ws: Workspace, health: SessionHealth) {
    this.#ws = ws;
    this.#health = health;
  }

  #doctrine(state: TicketState): Doctrine {
    this.#snapshot = this.#health.snapshot(state);
    return doctrineFor(this.#ws, state, this.#snapshot);
  }

  /** The parts of `now` that differ from what the model has. The notice ends the message, where `begin` looks for it. */
  #tell(now: Doctrine, had: Doctrine): string {
    const notice = now.notice || (had.notice && NO_TICKET);
    this.#told = { ...now, notice };
    return joinBlocks(
      now.head !== had.head && now.head,
      now.spec !== had.spec && now.spec,
      notice !== had.notice && HEADING + notice,
    );
  }

  /**
   * `earlier` is our messages that are still in the model's context. They are read, and not remembered, because a
   * resumed or forked session, or a step back in its tree, changes which ones are there.
   */
  begin(state: TicketState, earlier: readonly string[]): Opening {
    const now = this.#doctrine(state);
    const hasSpec = earlier.findLast((text) => text.includes(SPEC_LABEL))?.includes(now.spec);
    const last = earlier.findLast((text) => text.includes(HEADING));
    const notice = last?.slice(last.lastIndexOf(HEADING) + HEADING.length) ?? '';
    this.#systemPrompt = now.head;
    return { head: now.head, message: this.#tell(now, { head: now.head, spec: hasSpec ? now.spec : '', notice }) };
  }

  /** What has changed since the model was last told, if anything. */
  update(state: TicketState): string | undefined {
    if (this.#snapshot === this.#health.snapshot(state)) return undefined;
    return this.#tell(this.#doctrine(state), this.#told) || undefined;
  }

  /** After a compaction, the model has only the system prompt, and no longer knows what it was refused. */
  reminder(state: TicketState, refusals: readonly string[]): string {
    return joinBlocks(
      refusals.length > 0 && fenced('Refused earlier in this phase, and still so', refusals.join('\n')),
      this.#tell(this.#doctrine(state), { head: this.#systemPrompt, spec: '', notice: '' }),
    );
  }
}
