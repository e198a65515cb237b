import type { LifecycleSnapshot } from '../../machines/snapshot.ts';
import { STEP } from '../ledger/entry.ts';
import { entriesOf } from '../ledger/ledger.ts';
import { allSteps, replay, type Step, stepsOf } from '../state/history.ts';
import type { PullRequest } from './pull-request.ts';

/** A ticket that took steps on this branch. */
export interface WorkedTicket {
  readonly id: string;
  readonly steps: readonly Step[];
  readonly snapshot: LifecycleSnapshot;
  /** The step that recorded its current freeze. */
  readonly frozenBy?: Step;
}

export function workedTickets({ fork, head }: PullRequest): WorkedTicket[] {
  const ids = new Set(entriesOf(head.ledger).flatMap(({ type, ticket }) => (type === STEP && ticket) || []));
  return [...ids]
    .filter((id) => allSteps(head.ledger, id).length > allSteps(fork.ledger, id).length)
    .map((id) => {
      const steps = stepsOf(head.ledger, id);
      const snapshot = replay(steps);
      const frozenBy = steps.findLast(({ event }) => 'freeze' in event && event.freeze === snapshot.context.freeze);
      return { id, steps, snapshot, frozenBy };
    });
}
