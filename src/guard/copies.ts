// The bytes from before a call, within a budget: in memory, spilled to disk, or as the git blob that equals them.

import { createHash } from 'node:crypto';
import {
  chmodSync,
  constants,
  copyFileSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  type Stats,
  symlinkSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { catching, isSystemError } from '../base/errors.ts';
import { MIB, readRange, remove, tempNameFor, writeAtomic } from '../base/files.ts';
import { PROCESS_TAG } from '../base/liveness.ts';
import { readObjects } from '../git/git.ts';
import { localPath, type Workspace } from '../workspace/workspace.ts';

/** A string is a blob id. */
export type Copy = Buffer | string | { readonly spill: string; readonly size: number };

export interface Budget {
  readonly fileBytes: number;
  readonly memoryBytes: number;
  /** What does not fit in memory goes to disk, up to this. */
  readonly diskBytes: number;
}

/** What holding a buffer costs beyond its bytes. */
const OVERHEAD_BYTES = 256;
const CHUNK_BYTES = 8 * MIB;
let nextSpill = 0;

export const readEntry = (absolute: string, stats: Stats): Buffer =>
  stats.isSymbolicLink() ? readlinkSync(absolute, 'buffer') : readFileSync(absolute);

/** The bytes of a copy in memory or on disk. Undefined for one that only git has. */
export const localBytes = (copy: Copy | undefined): Buffer | undefined =>
  typeof copy !== 'object' ? undefined : Buffer.isBuffer(copy) ? copy : readFileSync(copy.spill);

const blobIdOf = (bytes: Buffer, like: string): string =>
  createHash(like.length === 40 ? 'sha1' : 'sha256')
    .update(`blob ${bytes.length}\0`)
    .update(bytes)
    .digest('hex');

export class Copies {
  readonly #ws: Workspace;
  readonly #budget: Budget;
  #inMemory = 0;
  #onDisk = 0;

  constructor(ws: Workspace, budget: Budget) {
    this.#ws = ws;
    this.#budget = budget;
  }

  /** `share` is the part of the memory budget that may be in use afterwards. */
  take(absolute: string, stats: Stats, share = 1): Copy | undefined {
    const { fileBytes, memoryBytes, diskBytes } = this.#budget;
    const { size } = stats;
    if (size > fileBytes || !(stats.isFile() || stats.isSymbolicLink())) return undefined;
    if (stats.isSymbolicLink() || (size <= memoryBytes / 8 && this.#inMemory + size <= memoryBytes * share)) {
      const bytes = catching(isSystemError, () => readEntry(absolute, stats));
      if (bytes) this.#inMemory += bytes.length + OVERHEAD_BYTES;
      return bytes;
    }
    if (this.#onDisk + size >= diskBytes) return undefined;
    const spill = localPath(this.#ws, 'spill', `${PROCESS_TAG}.${nextSpill++}`);
    mkdirSync(dirname(spill), { recursive: true });
    const copy = (): unknown => copyFileSync(absolute, spill, constants.COPYFILE_FICLONE);
    if (!catching(isSystemError, () => copy() ?? true)) return undefined;
    this.#onDisk += size;
    return { spill, size };
  }

  release(copy: Copy): void {
    if (Buffer.isBuffer(copy)) this.#inMemory -= copy.length + OVERHEAD_BYTES;
    else if (typeof copy !== 'string') {
      this.#onDisk -= copy.size;
      remove(copy.spill);
    }
  }

  matches(copy: Copy, absolute: string, stats: Stats): boolean {
    if (Buffer.isBuffer(copy)) return catching(isSystemError, () => copy.equals(readEntry(absolute, stats))) === true;
    if (typeof copy === 'string')
      return catching(isSystemError, () => blobIdOf(readEntry(absolute, stats), copy)) === copy;
    for (let start = 0; start < copy.size; start += CHUNK_BYTES) {
      const end = Math.min(copy.size, start + CHUNK_BYTES);
      if (!readRange(copy.spill, start, end).equals(readRange(absolute, start, end))) return false;
    }
    return true;
  }

  /** Undefined for a blob that git has pruned. */
  async read(copies: readonly (Copy | undefined)[]): Promise<(Buffer | undefined)[]> {
    const ids = copies.filter((copy) => typeof copy === 'string');
    const blobs = await readObjects(this.#ws, ids);
    return copies.map((copy) => (typeof copy === 'string' ? blobs.get(copy) : localBytes(copy)));
  }
}

/** Replaces the entry in one step, which also parts it from any hard link. */
export function putBack(absolute: string, copy: Exclude<Copy, string>, mode: number): void {
  const isLink = (mode & constants.S_IFMT) === constants.S_IFLNK;
  if (Buffer.isBuffer(copy) && !isLink) {
    writeAtomic(absolute, copy, { mode: mode & 0o7777 });
    return;
  }
  const temp = tempNameFor(absolute);
  mkdirSync(dirname(absolute), { recursive: true });
  if (Buffer.isBuffer(copy)) symlinkSync(copy, temp);
  else {
    copyFileSync(copy.spill, temp, constants.COPYFILE_FICLONE);
    chmodSync(temp, mode & 0o7777);
  }
  renameSync(temp, absolute);
}
