// One hash chain: the root ledger file, or a segment.

import { sha256 } from '../repo/base-hash.ts';
import { isRecord, parseIfJson } from '../repo/json.ts';
import { type Entry, hasGoodSignature } from './ledger-entry.ts';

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
