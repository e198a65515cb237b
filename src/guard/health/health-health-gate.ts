// The first gate of every tool call that may write.

import { healthMeta } from '../../../machines/snapshot.ts';
import { attempt } from '../../repo/errors.ts';
import { type Host, held, type Outcome, passed } from '../../repo/host.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { requirePerson } from '../../repo/workspace-authority.ts';
import { append } from '../../ticket/append.ts';
import { riskOf } from '../../ticket/risk.ts';
import type { TicketState } from '../../ticket/state.ts';
import type { Ticket } from '../../ticket/ticket.ts';
import type { SessionHealth } from './session-health.ts';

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

/** Why the session may not write. A grant is used up here, by the first call that `mayWrite`. */
export function denial(health: SessionHealth, mayWrite: () => boolean): string | undefined {
  if (health.state.hasTag('granted') && mayWrite() && health.useGrant()) return undefined;
  const { state } = health;
  if (!state.hasTag('denied')) return undefined;
  const cause = state.matches({ health: 'full' })
    ? 'This session’s context is too full to work safely'
    : 'Another session’s handoff has not been resumed here';
  const codes = health.reasons.map(({ code }) => code);
  return `${cause} (${[...codes.slice(0, -1).slice(0, 2), codes.at(-1)].join(', ')}). ${healthMeta(state).doctrine}`;
}

function override(ws: Workspace, health: SessionHealth, state: TicketState, reason: string): void {
  recordBypass(ws, state.ticket, { depth: health.percent ?? 0, sessionBytes: health.tokens, reason });
  health.markOverridden();
}

/** The person lets a degraded session go on with a high-risk build. */
export async function overrideBuildGate(
  { ws, person }: Host,
  health: SessionHealth,
  state: TicketState,
  reason: string,
): Promise<Outcome> {
  requirePerson(ws, 'override the build gate');
  const snapshot = health.snapshot(state);
  if (healthMeta(snapshot).health === 'handoff-denied') return held('No override lifts a deny. Run /adlc-handoff.');
  if (!snapshot.can({ type: 'person.overrode' })) return held('There is nothing to override in this session.');
  if (!reason) return held('Give the reason, which goes on the record: /adlc-override <reason>');
  if (!(await person?.confirm('Build on in this degraded session?', `On the record: ${reason}`)))
    return held('Not overridden. With no UI, set ADLC_BUILD_GATE_BYPASS=1.');
  override(ws, health, state, reason);
  return passed('The override is on the record, and the build can go on.');
}

export function buildRefusal(ws: Workspace, health: SessionHealth, state: TicketState): string | undefined {
  const snapshot = health.snapshot(state);
  if (!state.ticket || !snapshot.hasTag('unfit') || !snapshot.hasTag('builds')) return undefined;
  const refusal = degradedBuildRefusal(ws, state.ticket, (reason) => override(ws, health, state, reason));
  return refusal && `${refusal} Ask the person for /adlc-handoff, or /adlc-override <reason>.`;
}
