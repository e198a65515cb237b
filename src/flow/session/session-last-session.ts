// Where things stood when pi last stopped.

import { phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import { joinLines, listFirst, oneLine } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { readActivity } from '../../ticket/activity.ts';
import { readLocalRecord, updateLocalRecord } from '../../ticket/local-record.ts';
import type { ActiveTicket, TicketState } from '../../ticket/state.ts';
import { isEnforced } from '../../ticket/state.ts';

/** A result that waits for acceptance is left with a draft of its packet. */
export async function saveLastSession(ws: Workspace, state: TicketState, changed: Iterable<string>): Promise<void> {
  if (!isEnforced(state)) return;
  // Loaded here, since pi's start loads this file.
  const packets =
    ticketMeta(state.snapshot).waitsFor === 'acceptance' ? await import('../../proof/record-packet.ts') : undefined;
  const lastSession = {
    ts: new Date().toISOString(),
    phase: phaseOf(state.snapshot),
    changed: [...changed].slice(-100),
    packet: packets?.writePacket(ws, await packets.buildPacket(ws, state), true),
  };
  updateLocalRecord(ws, state.ticket.id, () => ({ lastSession }));
}

export function describeLastSession(ws: Workspace, { ticket, snapshot, steps }: ActiveTicket): string | undefined {
  const kept = readLocalRecord(ws, ticket.id).lastSession;
  const last = kept?.phase === phaseOf(snapshot) ? kept : undefined;
  if (!last && steps.length === 0) return undefined;
  const { pill, next } = ticketMeta(snapshot);
  const verdict = readActivity(ws, ticket.id)?.verdict;
  return joinLines(
    `${oneLine(ticket.id)} (${oneLine(ticket.title, 60)}) ${last ? `was left on ${last.ts.slice(0, 16).replace('T', ' ')} UTC` : 'stands'} in ${pill}.`,
    last && last.changed.length > 0 && `That session changed ${listFirst(last.changed, 5)}.`,
    verdict && !verdict.ok && `Last gate: ${oneLine(verdict.text, 160)}`,
    last?.packet && `A draft acceptance packet is in ${last.packet}.`,
    `Next: ${next[0]}.`,
  );
}
