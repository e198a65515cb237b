// Whether a ticket is the model's to go on with, or what it waits for.

import { ticketMeta } from '../../machines/snapshot.ts';
import { oneLine } from '../base/text.ts';
import { builtOn } from '../lifecycle/stacked.ts';
import { currentActivity } from '../state/activity.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { slicesOf } from '../tickets/graph.ts';
import { isCompleted } from '../tickets/ticket.ts';
import type { HoldRecord } from '../workspace/host.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Wait {
  /** What the person is to do. */
  readonly for: 'approval' | 'acceptance' | 'merge' | 'slices' | 'answer' | 'waiver' | 'repair';
  /** Set where that is off the normal path. */
  readonly cause?: string;
}

export const holdsOf = (ws: Workspace, state: TicketState): readonly HoldRecord[] =>
  currentActivity(ws, state)?.verdict?.holds ?? [];

/** Undefined where it is the model's turn. A soft finding that the model could mend is its turn until it `hasGivenUp`. */
export function waitOf(ws: Workspace, state: TicketState, hasGivenUp = false): Wait | undefined {
  const { snapshot, ticket, store } = state;
  const { cause, proposal, block } = snapshot.context;
  const { waiting, gate } = ticketMeta(snapshot);
  if (cause) return { for: 'repair', cause };
  if (snapshot.hasTag('finished')) return { for: 'merge' };
  if (waiting === 'approval' || waiting === 'acceptance') return { for: waiting };
  if (proposal) return { for: 'answer', cause: `The model proposes an exception: ${oneLine(proposal.reason, 400)}` };
  if (block) return { for: 'answer', cause: `Blocked: ${oneLine(block.reason, 400)}` };
  const slices = gate === 'slices' && ticket && store ? slicesOf(ticket, store.tickets) : [];
  if (slices.some((slice) => !isCompleted(slice) && !builtOn(ws).includes(slice.id))) return { for: 'slices' };
  const holds = holdsOf(ws, state);
  const canMend = !hasGivenUp && holds.some(({ waysOn }) => waysOn.includes('fix') || waysOn.includes('retry'));
  if (holds.length === 0 || canMend || !holds.every(({ waivable }) => waivable)) return undefined;
  return { for: 'waiver', cause: `A soft finding: ${oneLine(holds.map(({ message }) => message).join(' '), 400)}` };
}

/** Whether other tickets may be built on this one. */
export const isBuilt = ({ snapshot }: TicketState): boolean =>
  snapshot.hasTag('reviewed') || snapshot.hasTag('finished');
