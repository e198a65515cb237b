// Taking secrets out of a record that already has them. Only text is masked: every entry stays in its place, and the
// hashes and signatures that depend on the text are made again. ci/redactions.ts checks that nothing else was done.

import { globSync } from 'node:fs';
import {
  ADLC,
  AdlcError,
  at,
  canonical,
  contentHash,
  EVIDENCE,
  FINDINGS,
  isBinary,
  isRecord,
  isWithin,
  LEGACY_ARCHIVE,
  LENS_NOTES,
  LESSONS,
  localPath,
  lstat,
  mapTexts,
  POINTER,
  parseIfJson,
  personName,
  pretty,
  readBytes,
  readLocal,
  remove,
  requirePerson,
  SHARDED_ARCHIVE,
  SPECS,
  screen,
  screenFile,
  screenRecord,
  sha256,
  sortKeys,
  type Workspace,
  writeAtomic,
  writeProtected,
} from '../repo/index.ts';
import { append, requireAppendable, requireKeyFor, withLedgerLock } from './append.ts';
import { type Entry, REDACTION, sign } from './chain.ts';
import { chainsOf, describeBreak, pathOfChain, readLedger } from './ledger.ts';
import { storePaths } from './store.ts';
import { type Ticket, ticketHash } from './ticket.ts';

/** By the hash of something as it was, its hash once redacted. */
export type NewHashes = Map<string, string>;

export const withNewHashes = (text: string, hashes: NewHashes): string =>
  hashes.size === 0 ? text : text.replace(/\b[0-9a-f]{64}\b/g, (hash) => hashes.get(hash) ?? hash);

export const jsonOf = (path: string, text: string): unknown =>
  path.endsWith('.json') ? parseIfJson(text.replace(/^\uFEFF/, '')) : undefined;

export const ticketsIn = (value: unknown): Ticket[] =>
  (isRecord(value) && Array.isArray(value.tickets) ? value.tickets : [value]).filter(
    (ticket) => isRecord(ticket) && typeof ticket.id === 'string',
  );

/** Every hash by which an entry may name this ticket, before or after it was completed or archived. */
export function hashesOfTicket({ completed: _completed, _adlcArchive, ...open }: Ticket): string[] {
  return [open, { ...open, completed: true }, { ...open, completed: false }].map((form) => ticketHash(form as Ticket));
}

/** Every hash by which an entry may name this file. */
export function hashesOfFile(path: string, text: string): string[] {
  const lf = text.replaceAll('\r\n', '\n');
  const value = jsonOf(path, text);
  const forms = [lf, lf.replaceAll('\n', '\r\n'), text, ...(value === undefined ? [] : [pretty(sortKeys(value))])];
  return [...forms.map((form) => sha256(form)), contentHash(Buffer.from(text.replace(/^\uFEFF/, '')))];
}

export function addNewHashes(hashes: NewHashes, before: readonly string[], after: readonly string[]): void {
  for (const [index, hash] of before.entries()) {
    const next = after[index];
    if (next !== undefined && next !== hash) hashes.set(hash, next);
  }
}

export interface Rewrite {
  readonly path: string;
  /** The hash of the file that is replaced. */
  readonly was: string;
  readonly text: string;
  /** Otherwise it only names the hash of a file that has one. */
  readonly hasSecret: boolean;
}

function recordFiles(ws: Workspace): Map<string, string> {
  const roots = [...storePaths(ws), SPECS, EVIDENCE, FINDINGS, LESSONS, LENS_NOTES, LEGACY_ARCHIVE, SHARDED_ARCHIVE];
  const paths = globSync([...roots.flatMap((root) => [root, `${root}/**`]), POINTER], { cwd: ws.root });
  return new Map(
    paths.sort().flatMap((found) => {
      const path = found.replaceAll('\\', '/');
      const bytes = lstat(at(ws, path))?.isFile() ? readBytes(at(ws, path)) : undefined;
      return bytes && !isBinary(bytes) ? [[path, bytes.toString()]] : [];
    }),
  );
}

function screenLine(line: string): string {
  const value = parseIfJson(line);
  if (value === undefined) return screen(line);
  return screenRecord(value) === value ? line : JSON.stringify(screenRecord(value));
}

function rewriteFiles(ws: Workspace, hashes: NewHashes): Rewrite[] {
  const stores = [...storePaths(ws), LEGACY_ARCHIVE, SHARDED_ARCHIVE];
  const files = [...recordFiles(ws)].map(([path, old]) => {
    const screened = path === FINDINGS ? old.replace(/.+/g, screenLine) : screenFile(path, old);
    return { path, old, screened, text: old };
  });
  // One file may name another by its hash, so this goes on until none changes.
  for (let changed = files; changed.length > 0; ) {
    changed = files.filter(({ screened, text }) => withNewHashes(screened, hashes) !== text);
    for (const file of changed) {
      file.text = withNewHashes(file.screened, hashes);
      const { path, old, text } = file;
      addNewHashes(hashes, hashesOfFile(path, old), hashesOfFile(path, text));
      const ticketHashes = (json: string): string[] => ticketsIn(jsonOf(path, json)).flatMap(hashesOfTicket);
      if (stores.some((store) => isWithin(path, store))) addNewHashes(hashes, ticketHashes(old), ticketHashes(text));
    }
  }
  return files
    .filter(({ old, text }) => old !== text)
    .map(({ path, old, screened, text }) => ({ path, was: sha256(old), text, hasSecret: screened !== old }));
}

/** The chains come in reading order, so an anchor's new hash is known by the time it is needed. */
function rewriteLedger(ws: Workspace, hashes: NewHashes): Rewrite[] {
  const ledger = readLedger(ws);
  const [fault] = ledger.breaks;
  // Chaining it again would make an edited ledger look sound.
  if (fault) throw new AdlcError(`${describeBreak(fault)} Restore that file from git first.`);
  return chainsOf(ledger).flatMap((chain) => {
    const path = pathOfChain(chain.name);
    const old = readBytes(at(ws, path))?.toString() ?? '';
    const stored = old
      .replace(/^\uFEFF/, '')
      .split(/\r?\n/)
      .filter((line) => line.trim() !== '');
    let hasSecret = false;
    const lines = chain.entries.map((entry, index) => {
      const screened = screenRecord(entry);
      const next: Entry = mapTexts(screened, (text) => withNewHashes(text, hashes));
      if (canonical(next) === canonical(entry)) return stored[index];
      hasSecret ||= screened !== entry;
      requireKeyFor(ws, chain);
      const line = JSON.stringify(entry.sig !== undefined && ws.key ? sign(next, ws.key) : next);
      hashes.set(chain.hashes[index] ?? '', sha256(line));
      return line;
    });
    const isSame = lines.every((line, index) => line === stored[index]);
    return isSame ? [] : { path, was: sha256(old), text: `${lines.join('\n')}\n`, hasSecret };
  });
}

/** The files as they will be, kept until all are written. So a run that was killed is finished by the next. */
const JOURNAL = 'redaction.json';

/** What `redact` would write. */
export function planRedaction(ws: Workspace): Rewrite[] {
  const hashes: NewHashes = new Map();
  return readLocal<Rewrite[]>(ws, JOURNAL) ?? [...rewriteFiles(ws, hashes), ...rewriteLedger(ws, hashes)];
}

export function redact(ws: Workspace): Rewrite[] {
  requirePerson(ws, 'redact the record');
  const plan = withLedgerLock(ws, () => {
    const rewrites = planRedaction(ws);
    if (rewrites.length === 0) return rewrites;
    // The entry that says so must not be refused once the files have changed.
    if (!lstat(localPath(ws, JOURNAL))) requireAppendable(ws);
    writeAtomic(localPath(ws, JOURNAL), JSON.stringify(rewrites));
    for (const { path, was, text } of rewrites) {
      const isPending = sha256(readBytes(at(ws, path))?.toString() ?? '') === was;
      if (isPending) writeProtected(ws, path, text, { stageIn: at(ws, ADLC) });
    }
    return rewrites;
  });
  const files = plan.map(({ path }) => path).filter((path) => path !== POINTER);
  if (files.length > 0) append(ws, [{ gate: REDACTION, data: { by: personName(ws), files } }]);
  remove(localPath(ws, JOURNAL));
  return plan;
}
