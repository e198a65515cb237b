import { next } from '../lifecycle/next.ts';
import { loadTicketState } from '../state/ticket-state.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import { workspaceOfTicket } from './find-worktree.ts';
import { acceptAndMerge } from './merge.ts';
import { isBuilt } from './waits.ts';

/** Opens whichever decision a ticket of `work` waits for. `host` is the person's checkout. */
export function openDecision(host: Host, id: string): Promise<Outcome> {
  const worktree = workspaceOfTicket(host.ws, id);
  return isBuilt(loadTicketState(worktree, id)) ? acceptAndMerge(host, id, true) : next({ ...host, ws: worktree }, id);
}
