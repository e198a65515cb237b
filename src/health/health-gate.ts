// The first gate of every tool call that may write.
import { healthMeta } from '../../machines/snapshot.ts';
import { attempt } from '../base/errors.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { riskOf } from '../tickets/risk.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { isBypassRequested, recordBypass } from './build-gate.ts';
import type { SessionHealth } from './session-health.ts';
import { readGrant, spendGrant } from './signed.ts';

/** Why the session may not write. A grant is spent here. */
export function denial(ws: Workspace, health: SessionHealth, state: TicketState): string | undefined {
  const snapshot = health.snapshot(state);
  if (!snapshot.hasTag('denied')) return undefined;
  const grant = readGrant(ws, health.id);
  if (grant && health.denyReasons(grant).length === 0 && spendGrant(ws, grant.sessionId)) return undefined;
  const cause = health.isDenier
    ? 'This session’s context is too full to work safely'
    : 'Another session’s handoff has not been resumed here';
  const reasons = [...health.reasons.slice(0, -1).slice(0, 2), health.reasons.at(-1)];
  return `${cause} (${reasons.join(', ')}). ${healthMeta(snapshot).doctrine}`;
}

export function override(ws: Workspace, health: SessionHealth, state: TicketState, reason: string): void {
  recordBypass(ws, state.ticket, { depth: health.percent ?? 0, sessionBytes: health.tokens, reason });
  health.markOverridden();
}

export function buildRefusal(ws: Workspace, health: SessionHealth, state: TicketState): string | undefined {
  const snapshot = health.snapshot(state);
  const risk = state.ticket && snapshot.hasTag('unfit') && snapshot.hasTag('builds') ? riskOf(state.ticket) : undefined;
  if (risk?.tier !== 'high') return undefined;
  const bypass = isBypassRequested(ws)
    ? attempt(() => override(ws, health, state, 'ADLC_BUILD_GATE_BYPASS=1'))
    : undefined;
  if (bypass && bypass.error === undefined) return undefined;
  const unrecorded = bypass ? ` The bypass could not be recorded: ${bypass.error}` : '';
  return `This session is degraded, and the ticket is high-risk (${risk.signals.join(', ')}), so it cannot be built here. Ask the person for /adlc-handoff, or /adlc-override <reason>.${unrecorded}`;
}
