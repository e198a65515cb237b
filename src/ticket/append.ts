// Writing to the ledger. A segment belongs to one ticket, and is never written to again once it is committed. So no
// two commits change one ledger file, and no merge, rebase, revert or cherry-pick can conflict in it.

import { appendFileSync, truncateSync } from 'node:fs';
import {
  ADLC,
  AdlcError,
  askGit,
  at,
  catching,
  currentBranch,
  isBadInput,
  isRecord,
  issueReceipts,
  type JsonObject,
  lstat,
  pretty,
  ROOT_LEDGER,
  readBytes,
  readJson,
  SEGMENTS,
  screenRecord,
  sha256,
  stat,
  ulid,
  type Workspace,
  withLock,
  writeAtomic,
  writeProtected,
} from '../repo/index.ts';
import { type Anchor, Chain, type Draft, type Entry, STEP, sign } from './chain.ts';
import {
  chainsOf,
  entriesFor,
  entriesIn,
  type Ledger,
  pathOfChain,
  readLedger,
  readSoundLedger,
  requireSound,
  segmentSlug,
  ulidOf,
} from './ledger.ts';

export const SEGMENT_MARKER = `${SEGMENTS}/.store.json`;
export const LINEAGE = `${SEGMENTS}/.lineage`;

/** Beside a root file it follows that file and not the writer's key, so that two branches which add it agree. */
export function segmentMarker(ws: Workspace): string {
  const { root } = readLedger(ws);
  const isKeyed = root.entries.length > 0 ? root.isSigned : ws.key !== undefined;
  return pretty({ format: 'adlc-manifest-segments', version: 1, auth: isKeyed ? 'keyed' : 'keyless' });
}

/** The hash of each file, for an entry's `files`. It is null for a file that is missing or cannot be read. */
export function hashesOf(ws: Workspace, paths: readonly string[]): Record<string, string | null> {
  return Object.fromEntries(
    paths.map((path) => {
      const bytes = catching(isBadInput, () => readBytes(at(ws, path)));
      return [path, bytes ? sha256(bytes) : null];
    }),
  );
}

export const isIgnored = (ws: Workspace, path: string): boolean =>
  askGit(ws.root, ['check-ignore', '-q', path]) !== undefined;

/** A ledger that is one root file goes over to segments with a ticket's next entry, unless git would leave them out. */
function usesSegments(ws: Workspace, { root, segments }: Ledger, drafts: readonly Draft[]): boolean {
  if (lstat(at(ws, SEGMENT_MARKER)) || segments.length > 0 || root.entries.at(-1)?.gate === 'manifest-cutover')
    return true;
  if (ws.gitDir === null) return false;
  if (!lstat(at(ws, ROOT_LEDGER))) return true;
  return drafts.some(({ ticket }) => ticket !== undefined) && !isIgnored(ws, SEGMENT_MARKER);
}

export function requireKeyFor(ws: Workspace, chain: Chain): void {
  if (!chain.isSigned || ws.key) return;
  throw new AdlcError(
    `${pathOfChain(chain.name)} is signed, and an unsigned entry would break it. Set ADLC_MANIFEST_KEY.`,
  );
}

function write(ws: Workspace, chain: Chain, drafts: readonly Draft[], head: JsonObject = {}): Entry[] {
  requireKeyFor(ws, chain);
  const hashes: string[] = [];
  const lines = drafts.map(({ gate, files = {}, ...rest }, index) => {
    const prev = hashes.at(-1) ?? chain.hashes.at(-1) ?? null;
    const seq = chain.entries.length + index + 1;
    const fields = { seq, gate, ts: new Date().toISOString(), ...rest, files, ...(index === 0 && head), prev };
    // Signed as it will be read back: without undefined fields.
    const entry = screenRecord<Entry>(JSON.parse(JSON.stringify(fields)));
    const line = JSON.stringify(ws.key ? sign(entry, ws.key) : entry);
    hashes.push(sha256(line));
    return line;
  });
  issueReceipts(ws, hashes);
  const path = at(ws, pathOfChain(chain.name));
  const text = `${chain.endsWithNewline ? '' : '\n'}${lines.join('\n')}\n`;
  const size = stat(path)?.size;
  if (size === undefined) writeAtomic(path, text, { stageIn: at(ws, ADLC) });
  else {
    // Drops a line that a killed writer left half written, and never acknowledged.
    if (size > chain.length) truncateSync(path, chain.length);
    appendFileSync(path, text, { flush: true });
  }
  return lines.map((line) => JSON.parse(line));
}

/** Throws if this process, with the key that it has, may not add to the ledger. */
export function requireAppendable(ws: Workspace): void {
  const ledger = readLedger(ws);
  requireKeyFor(ws, ledger.root);
  const signed = chainsOf(ledger).filter(({ isSigned }) => isSigned);
  if (ws.key && signed.length > 0 && !signed.some(({ matchesKey }) => matchesKey))
    throw new AdlcError('No signature in the ledger matches ADLC_MANIFEST_KEY. Set the key that signed it.');
  const marker = readJson(at(ws, SEGMENT_MARKER), SEGMENT_MARKER);
  if (marker === undefined) return;
  if (!isRecord(marker) || marker.version !== 1)
    throw new AdlcError(`${SEGMENT_MARKER} is not version 1 of the format. Update adlc-pi.`);
  if (marker.auth === 'keyed' && !ws.key)
    throw new AdlcError('This ledger takes signed entries only. Set ADLC_MANIFEST_KEY.');
}

/** Whether the ticket's next entries may go into this segment: it has no other ticket's, and is not committed. */
const isOpen = (ws: Workspace, ledger: Ledger, chain: Chain, ticket: string | undefined): boolean =>
  chain !== ledger.root &&
  !ledger.breaks.some(({ segment }) => segment === chain.name) &&
  entriesIn(chain, ticket).length === chain.entries.length &&
  askGit(ws.root, ['cat-file', '-e', `HEAD:${pathOfChain(chain.name)}`]) === undefined;

/**
 * The ADLC toolkit reads one segment and those that its anchor leads back to, so a new segment continues the ticket's
 * last step. It never continues another ticket's, which may be reverted, or be left behind by a cherry-pick.
 */
function anchorFor(ledger: Ledger, entries: readonly Entry[]): Anchor | null {
  const step = entries.findLast(({ type }) => type === STEP);
  const chain = (step && chainWith(ledger, step)) ?? ledger.root;
  const seq = chain === ledger.root ? chain.hashes.length : (entriesIn(chain, step?.ticket).at(-1)?.seq ?? 0);
  const lineHash = chain.hashes[seq - 1];
  return lineHash === undefined ? null : { segment: chain.name, seq, lineHash };
}

const chainWith = (ledger: Ledger, entry: Entry): Chain | undefined =>
  chainsOf(ledger).find(({ entries }) => entries[entry.seq - 1] === entry);

/** Tells the toolkit which segment to read. It is written only if git ignores it, since it would conflict. */
function writeLineage(ws: Workspace, chain: Chain, branch: string | null): void {
  const text = JSON.stringify({ segment: chain.name, ulid: ulidOf(chain), branch });
  if (catching(isBadInput, () => readBytes(at(ws, LINEAGE)))?.toString() !== text && isIgnored(ws, LINEAGE))
    writeAtomic(at(ws, LINEAGE), text, { stageIn: at(ws, ADLC), durable: false });
}

function appendToSegment(ws: Workspace, ledger: Ledger, ticket: string | undefined, drafts: readonly Draft[]): Entry[] {
  const entries = entriesFor(ledger, ticket);
  const last = entries.at(-1);
  const latest = last && chainWith(ledger, last);
  if (latest && ticket !== undefined) requireKeyFor(ws, latest);
  const isNew = !latest || !isOpen(ws, ledger, latest, ticket);
  const chain = isNew ? new Chain(`${segmentSlug(ticket)}-${ulid()}.jsonl`, ws.key) : latest;
  const branch = currentBranch(ws);
  if (ticket !== undefined) writeLineage(ws, chain, branch);
  // With no lineage file, the toolkit refuses a branch that two segments name.
  const namesBranch = ticket !== undefined && !ledger.segments.some((other) => other.entries[0]?.branch === branch);
  const head = isNew ? { anchor: anchorFor(ledger, entries), branch: (namesBranch && branch) || undefined } : {};
  return withLock(at(ws, `${pathOfChain(chain.name)}.lock`), () => write(ws, chain, drafts, head));
}

/** Holds the lock that the toolkit takes too, for the ledger as it is laid out now. */
export function withLedgerLock<T>(ws: Workspace, body: () => T): T {
  const isSegmented = (): boolean => usesSegments(ws, readLedger(ws), []);
  const inSegments = (): T => withLock(at(ws, `${LINEAGE}.lock`), body);
  // Another writer may go over to segments while this one waits.
  return isSegmented()
    ? inSegments()
    : withLock(at(ws, `${ROOT_LEDGER}.lock`), () => (isSegmented() ? inSegments() : body()));
}

/**
 * Appends each ticket's drafts in one write, with secrets taken out. A function is called under the lock, with the
 * ledger as it then is.
 */
export function append(ws: Workspace, drafts: readonly Draft[] | ((ledger: Ledger) => readonly Draft[])): Entry[] {
  return withLedgerLock(ws, () => {
    const ledger = readSoundLedger(ws);
    const batch = typeof drafts === 'function' ? drafts(ledger) : drafts;
    if (batch.length === 0) return [];
    if (!usesSegments(ws, ledger, batch)) return write(ws, ledger.root, batch);
    const byTicket = Map.groupBy(batch, ({ ticket }) => ticket);
    for (const ticket of byTicket.keys()) requireSound(ledger, ticket);
    requireAppendable(ws);
    if (!lstat(at(ws, SEGMENT_MARKER)))
      writeProtected(ws, SEGMENT_MARKER, segmentMarker(ws), { stageIn: at(ws, ADLC) });
    return [...byTicket].flatMap(([ticket, own]) => appendToSegment(ws, readLedger(ws), ticket, own));
  });
}
