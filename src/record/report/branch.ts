// Which tickets a report covers when none is named.

import { isRecord } from '../../base/json.ts';
import { currentBranch, gitList, readObjects } from '../../git/git.ts';
import { Chain } from '../../ledger/chain.ts';
import { type Entry, STEP } from '../../ledger/entry.ts';
import { chainsOf, entriesOf, pathOfChain, readLedger } from '../../ledger/ledger.ts';
import { activePointer } from '../../tickets/pointer.ts';
import { ROOT_LEDGER, SEGMENTS } from '../../workspace/layout.ts';
import { findTrunk, forkPoint, forkPointIfAny } from '../../workspace/trunk.ts';
import type { Workspace } from '../../workspace/workspace.ts';

/** A ticket that was only opened has not been worked. */
const isWork = ({ type, event }: Entry): boolean => type === STEP && isRecord(event) && event.type !== 'ticket.opened';

const ticketsIn = (entries: readonly Entry[]): string[] => [
  ...new Set(entries.toSorted((a, b) => Date.parse(a.ts) - Date.parse(b.ts)).flatMap(({ ticket }) => ticket ?? [])),
];

/** A chain only grows, so one of the same size has nothing new, and need not be read from git. */
async function entriesSince(ws: Workspace, commit: string): Promise<Entry[]> {
  const rows = await gitList(ws, ['ls-tree', '-r', '-l', '-z', commit, '--', ROOT_LEDGER, SEGMENTS]);
  const same = new Set(rows.map((row) => row.replace(/^\S+ \S+ \S+ +/, '')));
  const grown = chainsOf(readLedger(ws)).filter(({ length, name }) => !same.has(`${length}\t${pathOfChain(name)}`));
  const objectOf = ({ name }: Chain): string => `${commit}:${pathOfChain(name)}`;
  const older = await readObjects(ws, grown.filter(({ length }) => length > 0).map(objectOf));
  return grown.flatMap((chain) => {
    const before = new Chain(chain.name, undefined).feed(older.get(objectOf(chain)) ?? Buffer.alloc(0));
    return chain.entries.slice(before.entries.length);
  });
}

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
