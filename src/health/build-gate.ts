import { attempt } from '../base/errors.ts';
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

/**
 * Why a degraded session may not build the ticket, or undefined if it may. If the person has set
 * ADLC_BUILD_GATE_BYPASS=1, `override` is called to record that, and the build is allowed unless it throws.
 */
export function degradedBuildRefusal(
  ws: Workspace,
  ticket: Ticket,
  override: (reason: string) => void,
): string | undefined {
  const { tier, signals } = riskOf(ticket);
  if (tier !== 'high') return undefined;
  const refusal = `This session is degraded, and the ticket is high-risk (${signals.join(', ')}), so it cannot be built here.`;
  if (ws.env.ADLC_BUILD_GATE_BYPASS?.trim() !== '1') return refusal;
  const { error } = attempt(() => override('ADLC_BUILD_GATE_BYPASS=1'));
  return error === undefined ? undefined : `${refusal} The bypass could not be recorded: ${error}`;
}

/** Throws if the ledger refuses the entry, and the caller must then not grant the override. */
export function recordBypass(ws: Workspace, ticket: Ticket | undefined, bypass: Bypass): void {
  const signals = ticket ? riskOf(ticket).signals : [];
  append(ws, [{ gate: 'build-gate-bypass', ticket: ticket?.id, data: { signals, ...bypass } }]);
}
