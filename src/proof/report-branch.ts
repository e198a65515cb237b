// Which tickets a report covers when none is named.

import { currentBranch } from '../repo/git.ts';
import { isRecord } from '../repo/json.ts';
import { findTrunk, forkPoint, forkPointIfAny } from '../repo/trunk.ts';
import type { Workspace } from '../repo/workspace.ts';
import { entriesOf, readLedger } from '../ticket/ledger.ts';
import { entriesSince } from '../ticket/ledger-committed.ts';
import { type Entry, STEP } from '../ticket/ledger-entry.ts';
import { activePointer } from '../ticket/tickets-pointer.ts';

/** A ticket that was only opened has not been worked. */
const isWork = ({ type, event }: Entry): boolean => type === STEP && isRecord(event) && event.type !== 'ticket.opened';

const ticketsIn = (entries: readonly Entry[]): string[] => [
  ...new Set(entries.toSorted((a, b) => Date.parse(a.ts) - Date.parse(b.ts)).flatMap(({ ticket }) => ticket ?? [])),
];

/** Those worked since the branch left `base`, oldest first. On the trunk itself: the active ticket, or else the last. */
export async function ticketsOnBranch(ws: Workspace, base?: string): Promise<string[]> {
  const fork = base === undefined ? forkPointIfAny(ws) : forkPoint(ws, base);
  const branch = currentBranch(ws);
  const isTrunk = branch === findTrunk(ws)?.name;
  const here = (): Entry[] =>
    entriesOf(readLedger(ws)).filter((entry) => isWork(entry) && (isTrunk || entry.onBranch === branch));
  const worked = ticketsIn(fork === undefined ? here() : (await entriesSince(ws, fork)).filter(isWork));
  if (worked.length > 0 || base !== undefined) return worked;
  const active = activePointer(ws)?.id;
  return active === undefined ? ticketsIn(here()).slice(-1) : [active];
}
