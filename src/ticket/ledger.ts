// Reading the whole ledger: the root chain and its segments.

import {
  AdlcError,
  askGit,
  at,
  byUnits,
  gitList,
  isWithin,
  listNames,
  MIB,
  nameOf,
  ROOT_LEDGER,
  readObjects,
  readRange,
  SEGMENTS,
  slugify,
  splitNul,
  stat,
  type Workspace,
} from '../repo/index.ts';
import { type Break, Chain, type Entry } from './chain.ts';

export const ROOT = 'root';
const MAX_CHAIN_BYTES = 512 * MIB;
export const SEGMENT_NAME = /^[a-z0-9-]+-([0-9A-HJKMNP-TV-Z]{26})\.jsonl$/;

export interface Ledger {
  readonly root: Chain;
  /** In reading order. */
  readonly segments: readonly Chain[];
  /** The faults of all chains, the root's first. */
  readonly breaks: readonly Break[];
}

export const isLedgerFile = (path: string): boolean =>
  path === ROOT_LEDGER || (isWithin(path, SEGMENTS) && SEGMENT_NAME.test(nameOf(path)));

export const pathOfChain = (name: string): string => (name === ROOT ? ROOT_LEDGER : `${SEGMENTS}/${name}`);
export const chainsOf = (ledger: Ledger): Chain[] => [ledger.root, ...ledger.segments];
export const entriesOf = (ledger: Ledger): Entry[] => chainsOf(ledger).flatMap((chain) => chain.entries);
export const ulidOf = (chain: Chain): string => SEGMENT_NAME.exec(chain.name)?.[1] ?? '';

/** How the names of a ticket's segments begin. */
export const segmentSlug = (ticket: string | undefined): string =>
  slugify(ticket ?? 'notes', 40).replace(/-$/, '') || 'segment';

export const describeBreak = ({ segment, lineNo, reason }: Break): string =>
  `The ledger is broken at ${pathOfChain(segment)} line ${lineNo}: ${reason}.`;

/** Orders the segments and checks that their anchors resolve. */
export function assemble(root: Chain, unordered: readonly Chain[]): Ledger {
  const byName = new Map([root, ...unordered].map((chain) => [chain.name, chain]));
  const faults = [root, ...unordered].flatMap((chain) => chain.break ?? []);
  const ranked = unordered.map((chain) => {
    const fail = (reason: string): unknown => faults.push({ segment: chain.name, lineNo: 1, reason });
    const anchor = chain.entries[0]?.anchor;
    if (chain.entries.length > 0 && anchor === undefined) fail('a segment must start with an anchor');
    if (anchor && byName.get(anchor.segment)?.hashes[anchor.seq - 1] !== anchor.lineHash) {
      fail(`its anchor, entry ${anchor.seq} of ${anchor.segment}, is missing or was changed`);
    }
    let depth = 0;
    for (let link = anchor; link && depth <= unordered.length; link = byName.get(link.segment)?.entries[0]?.anchor)
      depth++;
    if (depth > unordered.length) fail('its anchors form a cycle');
    return { chain, depth, segment: anchor?.segment ?? '', seq: anchor?.seq ?? 0 };
  });
  ranked.sort(
    (a, b) =>
      a.depth - b.depth || byUnits(a.segment, b.segment) || a.seq - b.seq || byUnits(ulidOf(a.chain), ulidOf(b.chain)),
  );
  return { root, segments: ranked.map(({ chain }) => chain), breaks: faults };
}

interface Known {
  readonly chain: Chain;
  readonly stamp: string;
  readonly inode?: number;
}

const memory = new WeakMap<Workspace, { files: Map<string, Known>; ledger: Ledger }>();

function readChain(ws: Workspace, name: string, known: Known | undefined): Known {
  const path = at(ws, pathOfChain(name));
  const stats = stat(path);
  const stamp = stats ? `${stats.ino}:${stats.size}:${stats.ctimeMs}` : '-';
  if (known?.stamp === stamp) return known;
  if (!stats) return { chain: new Chain(name, ws.key), stamp };
  if (!stats.isFile() || stats.size > MAX_CHAIN_BYTES) {
    throw new AdlcError(`${pathOfChain(name)} must be a file of at most ${MAX_CHAIN_BYTES / MIB} MiB.`);
  }
  const old =
    known?.inode === stats.ino && !known.chain.break && stats.size > known.chain.length ? known.chain : undefined;
  const grew = old && readRange(path, old.length - old.tail.length, old.length).equals(old.tail);
  const chain = grew ? old : new Chain(name, ws.key);
  return { chain: chain.feed(readRange(path, chain.length, stats.size)), stamp, inode: stats.ino };
}

/** Returns the same object until a file changes, and then reads only what was appended. */
export function readLedger(ws: Workspace): Ledger {
  const last = memory.get(ws);
  const names = [ROOT, ...listNames(at(ws, SEGMENTS)).filter((name) => SEGMENT_NAME.test(name))];
  const files = new Map(names.map((name) => [name, readChain(ws, name, last?.files.get(name))]));
  if (last?.files.size === files.size && names.every((name) => files.get(name) === last.files.get(name)))
    return last.ledger;
  const [root = new Chain(ROOT, ws.key), ...segments] = [...files.values()].map(({ chain }) => chain);
  const ledger = assemble(root, segments);
  memory.set(ws, { files, ledger });
  return ledger;
}

/**
 * The fault that spoils a ticket's record: one in the root, which all segments continue, or in a segment of its own.
 * A segment with no readable entry is known by its name.
 */
export function breakFor(ledger: Ledger, ticket: string | undefined): Break | undefined {
  return ledger.breaks.find(({ segment }) => {
    if (segment === ROOT) return true;
    const chain = ledger.segments.find(({ name }) => name === segment);
    if (ticket === undefined || !chain) return false;
    return chain.entries.length > 0
      ? chain.entries.some((entry) => entry.ticket === ticket)
      : segment === `${segmentSlug(ticket)}-${ulidOf(chain)}.jsonl`;
  });
}

export function requireSound(ledger: Ledger, ticket: string | undefined): Ledger {
  const fault = breakFor(ledger, ticket);
  if (!fault) return ledger;
  throw new AdlcError(`${describeBreak(fault)} Restore that file from git (or set the key that signed it).`);
}

/** Throws for a fault that spoils `ticket`, or with no ticket, for one that spoils them all. */
export const readSoundLedger = (ws: Workspace, ticket?: string): Ledger => requireSound(readLedger(ws), ticket);

const indexes = new WeakMap<Chain, { count: number; byTicket: Map<unknown, Entry[]> }>();

export function entriesIn(chain: Chain, ticket: string | undefined): readonly Entry[] {
  const index = indexes.get(chain) ?? { count: 0, byTicket: new Map<unknown, Entry[]>() };
  indexes.set(chain, index);
  for (const entry of chain.entries.slice(index.count)) {
    if (!index.byTicket.get(entry.ticket)?.push(entry)) index.byTicket.set(entry.ticket, [entry]);
  }
  index.count = chain.entries.length;
  return index.byTicket.get(ticket) ?? [];
}

/** A ticket's entries from every chain, oldest first. */
export function entriesFor(ledger: Ledger, ticket: string | undefined): Entry[] {
  const ends = new Map<string, string>();
  // Chains are merged by time. Even if a clock went back, an entry stays after those that its chain continues.
  const timed = chainsOf(ledger).flatMap((chain) => {
    let time = ends.get(chain.entries[0]?.anchor?.segment ?? '') ?? '';
    return entriesIn(chain, ticket).map((entry) => {
      if (entry.ts > time) time = entry.ts;
      ends.set(chain.name, time);
      return { entry, time };
    });
  });
  return timed.sort((a, b) => byUnits(a.time, b.time)).map(({ entry }) => entry);
}

export interface Verification {
  readonly valid: boolean;
  readonly message: string;
  readonly count: number;
  readonly segments: number;
  readonly signed: boolean;
  readonly break: Break | null;
}

/**
 * With a key, every entry needs a good signature; `lenient` excuses those before a chain's first signed one.
 * With a `ticket`, a broken segment of another ticket does not count.
 */
export function verifyLedger(ws: Workspace, lenient = false, ticket?: string): Verification {
  const ledger = readLedger(ws);
  const chains = chainsOf(ledger);
  const unsigned = chains.find((chain) => chain.firstUnsignedLine !== undefined);
  const foreign = listNames(at(ws, SEGMENTS)).find((name) => name.endsWith('.jsonl') && !SEGMENT_NAME.test(name));
  let fault = (ticket === undefined ? ledger.breaks[0] : breakFor(ledger, ticket)) ?? null;
  if (foreign !== undefined && ticket === undefined)
    fault ??= { segment: foreign, lineNo: 1, reason: 'the file is not named like a segment, so no reader sees it' };
  if (unsigned && ws.key !== undefined && !lenient) {
    const reason = 'it is unsigned (--allow-legacy-unsigned excuses entries from before signing began)';
    fault ??= { segment: unsigned.name, lineNo: unsigned.firstUnsignedLine ?? 1, reason };
  }
  const count = chains.reduce((sum, chain) => sum + chain.entries.length, 0);
  const segments = ledger.segments.length;
  const signed = !fault && ws.key !== undefined && !unsigned && count > 0;
  const summary = `manifest ok${signed ? ', signed' : ''} (${count} entries${segments > 0 ? `, ${segments} segments` : ''})`;
  return { valid: !fault, message: fault ? describeBreak(fault) : summary, count, segments, signed, break: fault };
}

// The ledger as a commit holds it.

export const chainOfFile = (path: string, bytes: Buffer | undefined, key?: string): Chain =>
  new Chain(path === ROOT_LEDGER ? ROOT : nameOf(path), key).feed(bytes ?? Buffer.alloc(0));

export function ledgerOfFiles(files: ReadonlyMap<string, Buffer>, key?: string): Ledger {
  const segments = [...files].flatMap(([path, bytes]) => (path === ROOT_LEDGER ? [] : chainOfFile(path, bytes, key)));
  return assemble(chainOfFile(ROOT_LEDGER, files.get(ROOT_LEDGER), key), segments);
}

/** A ticket's entries at `ref`, oldest first and unverified. git picks out the files that mention it, so few are read. */
export function entriesAt(ws: Workspace, ref: string, ticket: string): Entry[] {
  const found = askGit(ws.root, ['grep', '-lzF', '-e', JSON.stringify(ticket), ref, '--', SEGMENTS, ROOT_LEDGER]);
  const files = splitNul(found ?? '')
    .map((object) => object.slice(ref.length + 1))
    .filter(isLedgerFile)
    .map((path) => [path, Buffer.from(askGit(ws.root, ['cat-file', 'blob', `${ref}:${path}`]) ?? '')] as const);
  return entriesFor(ledgerOfFiles(new Map(files)), ticket);
}

/** The entries on disk that a commit lacks. A chain of the same size has none, and need not be read from git. */
export async function entriesSince(ws: Workspace, commit: string): Promise<Entry[]> {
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
