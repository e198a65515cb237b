import { appendFileSync, truncateSync } from 'node:fs';
import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { lstat, readBytes, readJson, stat, writeAtomic } from '../base/files.ts';
import { sha256 } from '../base/hash.ts';
import { isRecord, type JsonObject, pretty } from '../base/json.ts';
import { withLock } from '../base/lock.ts';
import { slugify } from '../base/text.ts';
import { ulid } from '../base/ulid.ts';
import { askGit, currentBranch } from '../git/git.ts';
import { at } from '../git/repo.ts';
import { issueReceipts, writeProtected } from '../workspace/authority.ts';
import { ADLC, ROOT_LEDGER, SEGMENTS } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { Chain } from './chain.ts';
import { type Draft, type Entry, sign } from './entry.ts';
import { type Ledger, pathOfChain, ROOT, readLedger, readSoundLedger, ulidOf } from './ledger.ts';

export const SEGMENT_MARKER = `${SEGMENTS}/.store.json`;
export const LINEAGE = `${SEGMENTS}/.lineage`;

const segmentSlug = (branch: string): string => slugify(branch, 40).replace(/-$/, '') || 'segment';

export const segmentMarker = (ws: Workspace): string =>
  pretty({ format: 'adlc-manifest-segments', version: 1, auth: ws.key ? 'keyed' : 'keyless' });

/** The hash of each file, for an entry's `files`. It is null for a file that is missing or cannot be read. */
export function hashesOf(ws: Workspace, paths: readonly string[]): Record<string, string | null> {
  return Object.fromEntries(
    paths.map((path) => {
      const bytes = catching(isBadInput, () => readBytes(at(ws, path)));
      return [path, bytes ? sha256(bytes) : null];
    }),
  );
}

/** A repository with no ledger yet starts with segments, which merge without conflicts. */
function usesSegments(ws: Workspace): boolean {
  if (lstat(at(ws, SEGMENT_MARKER))) return true;
  const { root, segments } = readLedger(ws);
  return (
    segments.length > 0 ||
    root.entries.at(-1)?.gate === 'manifest-cutover' ||
    (ws.gitDir !== null && !lstat(at(ws, ROOT_LEDGER)))
  );
}

function write(ws: Workspace, chain: Chain, drafts: readonly Draft[], head: JsonObject = {}): Entry[] {
  if (chain.isSigned && !ws.key) {
    throw new AdlcError(
      `${pathOfChain(chain.name)} is signed, and an unsigned entry would break it. Set ADLC_MANIFEST_KEY.`,
    );
  }
  const hashes: string[] = [];
  const lines = drafts.map(({ gate, files = {}, ...rest }, index) => {
    const prev = hashes.at(-1) ?? chain.hashes.at(-1) ?? null;
    const seq = chain.entries.length + index + 1;
    const fields = { seq, gate, ts: new Date().toISOString(), ...rest, files, ...(index === 0 && head), prev };
    // Signed as it will be read back: without undefined fields.
    const entry: Entry = JSON.parse(JSON.stringify(fields));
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

function appendToSegment(ws: Workspace, ledger: Ledger, drafts: readonly Draft[]): Entry[] {
  const marker = readJson(at(ws, SEGMENT_MARKER), SEGMENT_MARKER);
  if (marker === undefined) writeProtected(ws, SEGMENT_MARKER, segmentMarker(ws), { stageIn: at(ws, ADLC) });
  else if (!isRecord(marker) || marker.version !== 1)
    throw new AdlcError(`${SEGMENT_MARKER} is not version 1 of the format. Update adlc-pi.`);
  else if (marker.auth === 'keyed' && !ws.key)
    throw new AdlcError('This ledger takes signed entries only. Set ADLC_MANIFEST_KEY.');

  const branch = currentBranch(ws);
  const lineage = catching(isBadInput, () => readJson(at(ws, LINEAGE)) as JsonObject);
  const named =
    lineage?.branch === branch ? ledger.segments.find((chain) => chain.name === lineage.segment) : undefined;
  const own = named ?? ledger.segments.findLast((chain) => (chain.entries[0]?.branch ?? null) === branch);
  const chain = own ?? new Chain(`${segmentSlug(branch ?? '')}-${ulid()}.jsonl`, ws.key);
  // The lineage file is written only if git ignores it, since it would conflict in every merge.
  if (!named && askGit(ws.root, ['check-ignore', '-q', LINEAGE]) !== undefined)
    writeAtomic(at(ws, LINEAGE), JSON.stringify({ segment: chain.name, ulid: ulidOf(chain), branch }), {
      stageIn: at(ws, ADLC),
      durable: false,
    });

  const { hashes } = ledger.root;
  const anchor = hashes.length > 0 ? { segment: ROOT, seq: hashes.length, lineHash: hashes.at(-1) } : null;
  const head = chain.entries.length === 0 ? { anchor, branch: branch ?? undefined } : {};
  return withLock(at(ws, `${pathOfChain(chain.name)}.lock`), () => write(ws, chain, drafts, head));
}

/** Appends all of the drafts in one write. A function is called under the lock, with the ledger as it then is. */
export function append(ws: Workspace, drafts: readonly Draft[] | ((ledger: Ledger) => readonly Draft[])): Entry[] {
  const segmented = usesSegments(ws);
  return withLock(at(ws, `${segmented ? LINEAGE : ROOT_LEDGER}.lock`), () => {
    const ledger = readSoundLedger(ws);
    const batch = typeof drafts === 'function' ? drafts(ledger) : drafts;
    if (batch.length === 0) return [];
    return segmented ? appendToSegment(ws, ledger, batch) : write(ws, ledger.root, batch);
  });
}
