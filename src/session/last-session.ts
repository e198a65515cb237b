// Where things stood when pi last stopped.
import { phaseOf, ticketMeta } from '../../machines/snapshot.ts';
import { joinLines, oneLine, some } from '../base/text.ts';
import { readActivity } from '../state/activity.ts';
import type { Active } from '../state/ticket-state.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

interface Parting {
  readonly ticket: string;
  readonly ts: string;
  readonly phase: string | null;
  readonly changed: readonly string[];
  readonly packet?: string;
}

export const keepParting = (ws: Workspace, parting: Parting): void => writeLocal(ws, 'parting.json', parting);

export function whereThingsStood(ws: Workspace, { ticket, snapshot, steps }: Active): string | undefined {
  const kept = readLocal<Parting>(ws, 'parting.json');
  const parting = kept?.ticket === ticket.id && kept.phase === phaseOf(snapshot) ? kept : undefined;
  if (!parting && steps.length === 0) return undefined;
  const { pill, next } = ticketMeta(snapshot);
  const verdict = readActivity(ws, ticket.id)?.verdict;
  return joinLines(
    `${oneLine(ticket.id)} (${oneLine(ticket.title, 60)}) ${parting ? `was left on ${parting.ts.slice(0, 16).replace('T', ' ')} UTC` : 'stands'} in ${pill}.`,
    parting && parting.changed.length > 0 && `That session changed ${some(parting.changed, 5)}.`,
    verdict && !verdict.ok && `Last gate: ${oneLine(verdict.text, 160)}`,
    parting?.packet && `A draft acceptance packet is in ${parting.packet}.`,
    `Next: ${next[0]}.`,
  );
}
