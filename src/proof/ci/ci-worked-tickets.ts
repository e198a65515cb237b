import { withJoinedTests } from '../../../machines/findings.ts';
import type { LifecycleSnapshot } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { Globs } from '../../repo/glob.ts';
import { allSteps, replay, type Step, stepsOf } from '../../ticket/history.ts';
import { breakFor, entriesOf } from '../../ticket/ledger.ts';
import { STEP } from '../../ticket/ledger-entry.ts';
import { withAllRails } from '../../ticket/stored-freeze.ts';
import type { PullRequest } from './pull-request.ts';

/** A ticket that took steps on this branch. */
export interface WorkedTicket {
  readonly id: string;
  readonly steps: readonly Step[];
  readonly snapshot: LifecycleSnapshot;
  /** The step that recorded its current freeze, to which tests may have been added since. */
  readonly frozenBy?: Step;
  /** The rails that P3 or an accepted proposal wrote, and the freeze that holds what was written. */
  readonly amendment?: { readonly freeze: Freeze; readonly covers: (path: string) => boolean };
}

/** A waiver freezes whatever is on disk, so its freeze is passed over. */
function amendmentIn(steps: readonly Step[]): WorkedTicket['amendment'] {
  const { type, freeze } =
    steps
      .flatMap(({ event }) => ('freeze' in event && event.type !== 'person.waived' && event.freeze ? event : []))
      .at(-1) ?? {};
  if (!freeze) return undefined;
  if (freeze.written) {
    const since = steps.slice(steps.findLastIndex(({ event }) => 'freeze' in event && event.freeze === freeze));
    const whole = withJoinedTests(
      freeze,
      since.flatMap(({ event }) => ('joined' in event && event.joined) || []),
    );
    return { freeze: whole, covers: (path) => whole.written?.includes(path) === true };
  }
  // A freeze from version 0.1.0 does not list what P3 wrote.
  const globs = new Globs(freeze.globs);
  return type === 'gate.railsRed' ? { freeze, covers: (path) => globs.matches(path) } : undefined;
}

/** A ticket whose record is broken is left out. The check of the ledger names it. */
export function workedTickets({ ws, fork, head }: PullRequest): WorkedTicket[] {
  const ids = new Set(entriesOf(head.ledger).flatMap(({ type, ticket }) => (type === STEP && ticket) || []));
  return [...ids]
    .filter((id) => {
      const known = new Set(allSteps(fork.ledger, id).map((step) => step.id));
      return allSteps(head.ledger, id).some((step) => !known.has(step.id)) && !breakFor(head.ledger, id);
    })
    .map((id) => {
      const steps = withAllRails(ws, stepsOf(head.ledger, id), fork.commit);
      const snapshot = replay(steps);
      const frozenBy = steps.findLast(({ event }) => snapshot.context.freeze && 'freeze' in event && event.freeze);
      return { id, steps, snapshot, frozenBy, amendment: frozenBy && amendmentIn(steps) };
    });
}
