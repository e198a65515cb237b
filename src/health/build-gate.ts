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

/** Throws if the ledger refuses the entry, and the caller must then not grant the override. */
export function recordBypass(ws: Workspace, ticket: Ticket | undefined, bypass: Bypass): void {
  const signals = ticket ? riskOf(ticket).signals : [];
  append(ws, [{ gate: 'build-gate-bypass', ticket: ticket?.id, data: { signals, ...bypass } }]);
}
