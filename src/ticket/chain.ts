// The ledger's entries, and the hash chain that links them.

import { canonical, hmac, isRecord, parseIfJson, sha256, signs } from '../repo/index.ts';

/** A plain entry keeps its payload in `data`; a typed one has `type`, and its payload beside it. */
export interface Draft {
  readonly gate: string;
  readonly type?: string;
  readonly ticket?: string;
  readonly data?: unknown;
  readonly files?: Readonly<Record<string, string | null>>;
  readonly [field: string]: unknown;
}

export interface Anchor {
  readonly segment: string;
  readonly seq: number;
  readonly lineHash: string;
}

export interface Entry extends Draft {
  readonly seq: number;
  readonly ts: string;
  readonly prev: string | null;
  readonly anchor?: Anchor | null;
  readonly branch?: string;
  readonly sigVersion?: number;
  readonly sig?: string;
}

export const kindOf = (entry: Draft): string => entry.type ?? entry.gate;

export const typed = (type: string, ticket: string | undefined, payload: object): Draft => ({
  type,
  gate: type,
  ticket,
  ...payload,
});

function signedText(entry: Entry): string {
  const { sig: _, ...covered } = entry;
  if (entry.sigVersion === 2) return canonical(covered);
  const { seq, gate, ts, ticket, data, files, prev } = entry;
  return JSON.stringify({ seq, gate, ts, ticket, data, files, prev });
}

export function sign(entry: Entry, key: string): Entry {
  const versioned = { ...entry, sigVersion: 2 };
  return { ...versioned, sig: hmac(key, signedText(versioned)) };
}

export const hasGoodSignature = (entry: Entry, key: string): boolean =>
  (entry.sigVersion === undefined || entry.sigVersion === 2) && signs(key, signedText(entry), entry.sig);

/** An entry without its place in a chain. */
export function draftOf(entry: Entry): Draft {
  const { seq: _seq, prev: _prev, anchor: _anchor, branch: _branch, sigVersion: _version, sig: _sig, ...draft } = entry;
  return draft;
}

export const STEP = 'pi-step';
/** Says that the person took secrets out of the files that it lists. */
export const REDACTION = 'pi-redaction';

/** Entries that move a ticket or record a person's decision. The guard removes any that the model's shell adds. */
export const grantsAuthority = (entry: Draft): boolean =>
  /^(pi-step|pi-redaction|spec-approval|p6-acceptance-packet|build-gate-bypass|manifest-cutover|context-handoff-.*|ticket-(complete|archive|update|reopen|restore))$/.test(
    kindOf(entry),
  );

// One hash chain: the root ledger file, or a segment.

export interface Break {
  readonly segment: string;
  readonly lineNo: number;
  readonly reason: string;
}

const [NEWLINE, RETURN] = [10, 13];

/** Checks lines as they are fed to it, so a grown file costs only its new part. */
export class Chain {
  readonly name: string;
  readonly entries: Entry[] = [];
  readonly hashes: string[] = [];
  readonly malformed: number[] = [];
  /** The first fault. With a key, unsigned entries are tolerated only before the first signed one. */
  break: Break | undefined;
  firstUnsignedLine: number | undefined;
  isSigned = false;
  /** At least one signature was made with the key that is set. */
  matchesKey = false;
  /** Bytes taken so far. A last line that a crash cut short lies beyond them. */
  length = 0;
  endsWithNewline = true;
  /** The last bytes taken, by which a reader tells a file that grew from one that was rewritten. */
  tail: Buffer = Buffer.alloc(0);
  #lineNo = 0;
  readonly #key: string | undefined;

  constructor(name: string, key: string | undefined) {
    this.name = name;
    this.#key = key;
  }

  feed(bytes: Buffer): this {
    let taken = 0;
    while (taken < bytes.length) {
      const newline = bytes.indexOf(NEWLINE, taken);
      const end = newline < 0 ? bytes.length : newline;
      // An editor's BOM and a checkout's CR are no part of the line that was hashed.
      const line = bytes
        .toString('utf8', taken, end > taken && bytes[end - 1] === RETURN ? end - 1 : end)
        .replace(/^\uFEFF/, '');
      const value = parseIfJson(line);
      if (newline < 0 && value === undefined && '{"seq":'.startsWith(line.slice(0, 7))) break;
      if (this.endsWithNewline) this.#lineNo++;
      if (line.trim() !== '') this.#take(line, value);
      this.endsWithNewline = newline >= 0;
      taken = Math.min(end + 1, bytes.length);
    }
    this.length += taken;
    if (taken > 0) this.tail = Buffer.from(bytes.subarray(Math.max(0, taken - 512), taken));
    return this;
  }

  #take(line: string, value: unknown): void {
    if (!isRecord(value) || typeof (value.type ?? value.gate) !== 'string') {
      this.malformed.push(this.#lineNo);
      this.#fail('it is not a ledger entry');
      return;
    }
    const entry = value as Entry;
    const expected = this.entries.length + 1;
    if (entry.seq !== expected) this.#fail(`its seq is ${entry.seq}, not ${expected}`);
    if (entry.prev !== (this.hashes.at(-1) ?? null))
      this.#fail('its prev is not the hash of the line before, so an earlier line was changed');
    if (entry.sig === undefined) {
      this.firstUnsignedLine ??= this.#lineNo;
      if (this.#key && this.isSigned) this.#fail('it is unsigned, after a signed entry');
    } else {
      this.isSigned = true;
      if (this.#key && hasGoodSignature(entry, this.#key)) this.matchesKey = true;
      else if (this.#key) this.#fail('its signature does not match ADLC_MANIFEST_KEY');
    }
    this.entries.push(entry);
    this.hashes.push(sha256(line));
  }

  #fail(reason: string): void {
    this.break ??= { segment: this.name, lineNo: this.#lineNo, reason };
  }
}
