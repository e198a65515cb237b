// Tells a redaction from an edit: the only differences may be masks in text, and the hashes that those change.

import {
  blobOf,
  canonical,
  commitsBetween,
  isOurs,
  isRecord,
  isStrings,
  looksRandom,
  MASK,
  mapTexts,
  readObjects,
  screen,
  sortKeys,
} from '../../repo/index.ts';
import {
  addNewHashes,
  type Chain,
  type Entry,
  entriesFor,
  hashesOfFile,
  hashesOfTicket,
  isLedgerFile,
  jsonOf,
  type NewHashes,
  REDACTION,
  type Ticket,
  ticketsIn,
  withNewHashes,
} from '../../ticket/index.ts';
import type { PullRequest } from './pull-request.ts';

/** The parts of `before` that are masked in `after`. Undefined if the two differ in any other way. */
function maskedParts(before: string, after: string): string[] | undefined {
  const [first = '', ...pieces] = after.split(MASK);
  if (pieces.length === 0) return before === after ? [] : undefined;
  if (!before.startsWith(first)) return undefined;
  const parts: string[] = [];
  let position = first.length;
  for (const [index, piece] of pieces.entries()) {
    const start = index === pieces.length - 1 ? before.length - piece.length : before.indexOf(piece, position + 1);
    if (start <= position || !before.startsWith(piece, start)) return undefined;
    parts.push(before.slice(position, start));
    position = start + piece.length;
  }
  return parts;
}

function isMaskedText(before: string, after: string): boolean {
  const [was = [], now = []] = [before, after].map((text) => text.split(/\r\n|\r|\n/));
  return was.length === now.length && was.every((line, index) => maskedParts(line, now[index] ?? ''));
}

function takeApart(value: unknown): { shape: string; texts: { text: string; isName: boolean }[] } {
  const texts: { text: string; isName: boolean }[] = [];
  const shape = mapTexts(sortKeys(value), (text, isName) => {
    texts.push({ text, isName });
    return '';
  });
  return { shape: canonical(shape), texts };
}

/** A name, such as an event's type or a rail's path, may lose only what looks like a secret here too. */
export function isRedactedValue(before: unknown, after: unknown, hashes: NewHashes): boolean {
  const [was, now] = [takeApart(before), takeApart(after)];
  return (
    was.shape === now.shape &&
    was.texts.every(({ text, isName }, index) => {
      const [old, fresh] = [withNewHashes(text, hashes), now.texts[index]?.text ?? ''];
      return (
        text === fresh ||
        old === fresh ||
        (isName ? screen(old) === fresh || maskedParts(old, fresh)?.every(looksRandom) : isMaskedText(old, fresh))
      );
    })
  );
}

/** Completing or archiving a ticket may be squashed into one commit with its redaction. */
const openForm = ({ completed: _completed, _adlcArchive, ...open }: Ticket): object => open;

function learnHashes(path: string, before: string, after: string, hashes: NewHashes): void {
  const [was, now] = [jsonOf(path, before), jsonOf(path, after)];
  const isRedacted =
    was === undefined ? isMaskedText(withNewHashes(before, hashes), after) : isRedactedValue(was, now, hashes);
  if (isRedacted) addNewHashes(hashes, hashesOfFile(path, before), hashesOfFile(path, after));
  const later = new Map(ticketsIn(now).map((ticket) => [ticket.id, ticket]));
  for (const ticket of ticketsIn(was)) {
    const next = later.get(ticket.id);
    if (next && isRedactedValue(openForm(ticket), openForm(next), hashes))
      addNewHashes(hashes, hashesOfTicket(ticket), hashesOfTicket(next));
  }
}

export class Redactions {
  /** The files that the ledger says were redacted. */
  readonly files: ReadonlySet<string>;
  readonly #hashes: NewHashes;

  private constructor(files: ReadonlySet<string>, hashes: NewHashes) {
    this.files = files;
    this.#hashes = hashes;
  }

  /** The new hashes are worked out from the files in the branch's commits. The ledger's word is not taken for them. */
  static async of({ ws, fork, head }: PullRequest): Promise<Redactions> {
    const files = new Set(entriesFor(head.ledger, undefined).flatMap(redactedFiles));
    const commits = files.size > 0 ? await commitsBetween(ws, [fork.commit], [head.commit]) : [];
    const changes = commits
      .flatMap(({ changes }) => changes)
      .filter(({ path }) => files.has(path) && isOurs(path) && !isLedgerFile(path))
      .flatMap(({ path, before: [before], after }) =>
        before && after ? { path, ids: [blobOf(before), blobOf(after)] } : [],
      );
    const blobs = await readObjects(
      ws,
      changes.flatMap(({ ids }) => ids),
    );
    const hashes: NewHashes = new Map();
    // One file may name another by its hash, so this goes on until nothing more is learnt.
    for (let known = -1; known < hashes.size; ) {
      known = hashes.size;
      for (const { path, ids } of changes) {
        const [before = '', after = ''] = ids.map((id) => String(blobs.get(id) ?? ''));
        learnHashes(path, before, after, hashes);
      }
    }
    // A file may have been redacted twice.
    for (const [hash, next] of [...hashes].reverse()) hashes.set(hash, hashes.get(next) ?? next);
    return new Redactions(files, hashes);
  }

  /** Whether `now` has each entry of an older version of its file, in the same place, and at most redacted. */
  explainsChain(path: string, older: Chain, now: Chain | undefined): boolean {
    const content = ({ prev: _prev, sig, sigVersion: _version, anchor, ...rest }: Entry): object => ({
      ...rest,
      isSigned: sig !== undefined,
      anchor: anchor && { ...anchor, lineHash: '' },
    });
    return (
      this.files.has(path) &&
      older.entries.every((entry, index) => {
        const fresh = now?.entries[index];
        return fresh !== undefined && isRedactedValue(content(entry), content(fresh), this.#hashes);
      })
    );
  }

  /** The ticket of the base as it reads once redacted, so that the redaction is not taken for an edit. */
  applyTo(before: Ticket, after: Ticket | undefined): Ticket {
    const isRedacted = after && this.files.size > 0 && isRedactedValue(openForm(before), openForm(after), this.#hashes);
    return isRedacted ? { ...before, ...openForm(after) } : before;
  }
}

export const redactedFiles = ({ gate, data }: Entry): string[] =>
  gate === REDACTION && isRecord(data) && isStrings(data.files) ? data.files : [];
