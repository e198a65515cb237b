// What the model has been told, and what it must be told when that changes.

import { isDeepStrictEqual } from 'node:util';
import type { LifecycleSnapshot } from '../../machines/snapshot.ts';
import { fenced, joinBlocks } from '../base/text.ts';
import type { SessionHealth } from '../health/session-health.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { isEnforced } from '../state/ticket-state.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { doctrineFor, phaseNotice } from './doctrine.ts';

export class Briefing {
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  #told: { snapshot?: LifecycleSnapshot; state?: TicketState; doctrine: string } = { doctrine: '' };

  constructor(ws: Workspace, health: SessionHealth) {
    this.#ws = ws;
    this.#health = health;
  }

  doctrine(state: TicketState): string {
    const snapshot = this.#health.snapshot(state);
    this.#told = { snapshot, state, doctrine: doctrineFor(this.#ws, state, snapshot) };
    return this.#told.doctrine;
  }

  /** What has changed since the model was last told, if anything. */
  update(state: TicketState): string | undefined {
    const before = this.#told;
    if (before.snapshot === this.#health.snapshot(state) || this.doctrine(state) === before.doctrine) return undefined;
    const onlyPhaseChanged =
      isEnforced(state) &&
      isDeepStrictEqual(state.ticket, before.state?.ticket) &&
      before.snapshot?.value.health === this.#told.snapshot?.value.health;
    if (onlyPhaseChanged) return phaseNotice(this.#ws, state);
    return this.#told.doctrine || 'ADLC: no ticket is active now, so its rules no longer apply.';
  }

  /** After a compaction, the model no longer knows the doctrine or what it was refused. */
  reminder(state: TicketState, refusals: readonly string[]): string {
    return joinBlocks(
      this.doctrine(state),
      refusals.length > 0 && fenced('Refused earlier in this phase, and still so', refusals.join('\n')),
    );
  }
}
