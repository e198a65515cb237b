// Whether a ticket is the model's to go on with, or what it waits for.

import { ticketMeta } from '../../../machines/snapshot.ts';
import type { Wait } from '../../../machines/vocabulary.ts';
import { oneLine } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import type { TicketState } from '../../ticket/state.ts';
import { isCompleted } from '../../ticket/ticket.ts';
import { slicesOf } from '../../ticket/tickets-graph.ts';
import { builtOn } from '../gates/lifecycle-stacked.ts';

export interface WorkWait {
  /** Beside the machine's own waits, a finished ticket's branch waits to be merged, and a broken one to be repaired. */
  readonly for: Wait | 'merge' | 'repair';
  /** Set where that is off the normal path. */
  readonly cause?: string;
}

/** Undefined where the run can go on. A soft finding that the model could mend is its turn until it `hasGivenUp`. */
export function waitOf(ws: Workspace, state: TicketState, hasGivenUp = false): WorkWait | undefined {
  const { snapshot, ticket, store } = state;
  const { cause, proposal, block, holds } = snapshot.context;
  const { waitsFor } = ticketMeta(snapshot);
  if (cause) return { for: 'repair', cause };
  if (snapshot.hasTag('finished')) return { for: 'merge' };
  if (proposal) return { for: 'proposal', cause: `The model proposes an exception: ${oneLine(proposal.reason, 400)}` };
  if (block) return { for: 'resume', cause: `Blocked: ${oneLine(block.reason, 400)}` };
  if (waitsFor === 'approval' || waitsFor === 'acceptance') return { for: waitsFor };
  const slices = snapshot.hasTag('waitsForSlices') && ticket && store ? slicesOf(ticket, store.tickets) : [];
  if (slices.some((slice) => !isCompleted(slice) && !builtOn(ws).includes(slice.id))) return { for: 'slices' };
  const canMend = !hasGivenUp && holds.some(({ waysOn }) => waysOn.includes('fix') || waysOn.includes('retry'));
  if (waitsFor !== 'waiver' || canMend) return undefined;
  return { for: waitsFor, cause: `A soft finding: ${oneLine(holds.map(({ message }) => message).join(' '), 400)}` };
}

/** Whether other tickets may be built on this one. */
export const isBuilt = ({ snapshot }: TicketState): boolean =>
  (snapshot.hasTag('reviewed') && !snapshot.hasTag('paused')) || snapshot.hasTag('finished');
