// A call may append to the ledger and the findings. It may not remove a line, or add a step or a person's decision.
import { Chain } from '../ledger/chain.ts';
import { type Draft, draftOf, grantsAuthority, hasGoodSignature } from '../ledger/entry.ts';
import { isLedgerFile } from '../ledger/ledger.ts';
import { FINDINGS, ROOT_LEDGER } from '../workspace/layout.ts';

export const isAppendOnly = (path: string): boolean => path === FINDINGS || isLedgerFile(path);

export interface Growth {
  readonly isSound: boolean;
  /** The new entries that are appended again if the ledger has to be put back. */
  readonly harmless: readonly Draft[];
}

export function judgeGrowth(
  path: string,
  before: Buffer | undefined,
  now: Buffer,
  key: string | undefined,
  receipts: ReadonlySet<string>,
): Growth {
  const old = before ?? Buffer.alloc(0);
  if (path === FINDINGS) return { isSound: now.subarray(0, old.length).equals(old), harmless: [] };
  const [was, is] = [new Chain(path, key).feed(old), new Chain(path, key).feed(now)];
  const known = new Set(was.hashes);
  const fresh = is.entries
    .map((entry, index) => ({ entry, hash: is.hashes[index] ?? '' }))
    .filter(({ entry, hash }) => !known.has(hash) && entry.seq > was.entries.length);
  const harmless = fresh.filter(
    ({ entry, hash }) =>
      receipts.has(hash) || (!grantsAuthority(entry) && (!key || !is.isSigned || hasGoodSignature(entry, key))),
  );
  const keepsOld = was.hashes.every((hash, index) => is.hashes[index] === hash);
  // A new file is part of the ledger only as a segment, which opens with an anchor.
  const belongs = before !== undefined || (path !== ROOT_LEDGER && is.entries[0]?.anchor !== undefined);
  return {
    isSound: keepsOld && !is.break && belongs && harmless.length === fresh.length,
    harmless: harmless.map(({ entry }) => draftOf(entry)),
  };
}
