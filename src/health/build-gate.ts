import { append } from '../ledger/append.ts';
import { riskOf } from '../tickets/risk.ts';
import type { Ticket } from '../tickets/ticket.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Bypass {
  /** pi puts the context's percent here, and its tokens in `sessionBytes`. */
  readonly depth: number;
  readonly sessionBytes: number;
  readonly reason: string;
}

export const isBypassRequested = ({ env }: Workspace): boolean => env.ADLC_BUILD_GATE_BYPASS?.trim() === '1';

/** An override counts only once this has returned. */
export function recordBypass(ws: Workspace, ticket: Ticket | undefined, bypass: Bypass): void {
  append(ws, [
    {
      gate: 'build-gate-bypass',
      ticket: ticket?.id,
      data: { signals: ticket ? riskOf(ticket).signals : [], ...bypass },
    },
  ]);
}
