// The bytes from before a call, within a budget: in memory, spilled to disk, or as the git blob that equals them.

import { createHash } from 'node:crypto';
import { constants, copyFileSync, mkdirSync, readFileSync, readlinkSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import {
  catching,
  isSystemError,
  localPath,
  MIB,
  objectSizes,
  PROCESS_TAG,
  readObjects,
  readRange,
  remove,
  type Workspace,
} from '../repo/index.ts';

/** A string is a blob id. */
export type Copy = Buffer | string | { readonly spill: string; readonly size: number };

export interface CopyBudget {
  readonly fileBytes: number;
  readonly memoryBytes: number;
  /** What does not fit in memory goes to disk, up to this. */
  readonly diskBytes: number;
}

/** What a buffer costs beyond its bytes. */
const OVERHEAD_BYTES = 256;
const CHUNK_BYTES = 8 * MIB;
let nextSpill = 0;

/** A new name for a file that lasts no longer than this process. */
export const spillPath = (ws: Workspace): string => localPath(ws, 'spill', `${PROCESS_TAG}.${nextSpill++}`);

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

/** Git may have stored the file with its CRLFs turned into LFs. */
const isBlob = (bytes: Buffer, id: string): boolean =>
  blobIdOf(bytes, id) === id ||
  (bytes.includes('\r\n') &&
    blobIdOf(Buffer.from(bytes.toString('latin1').replaceAll('\r\n', '\n'), 'latin1'), id) === id);

export class Copies {
  readonly #ws: Workspace;
  readonly #budget: CopyBudget;
  #inMemory = 0;
  #onDisk = 0;

  constructor(ws: Workspace, budget: CopyBudget) {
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
    const spill = spillPath(this.#ws);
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

  static matches(copy: Copy, absolute: string, stats: Stats): boolean {
    if (Buffer.isBuffer(copy)) return catching(isSystemError, () => copy.equals(readEntry(absolute, stats))) === true;
    if (typeof copy === 'string')
      return catching(isSystemError, () => isBlob(readEntry(absolute, stats), copy)) === true;
    for (let start = 0; start < copy.size; start += CHUNK_BYTES) {
      const end = Math.min(copy.size, start + CHUNK_BYTES);
      if (!readRange(copy.spill, start, end).equals(readRange(absolute, start, end))) return false;
    }
    return true;
  }

  /** Undefined for a copy above `maxBytes`, and for a blob that git has pruned. */
  async read(copies: readonly (Copy | undefined)[], maxBytes: number): Promise<(Buffer | undefined)[]> {
    const ids = copies.filter((copy) => typeof copy === 'string');
    const sizes = await objectSizes(this.#ws, ids.join('\n'));
    const small = ids.filter((_, row) => (sizes[row] ?? Number.NaN) <= maxBytes);
    const blobs = await readObjects(this.#ws, small);
    return copies.map((copy) => {
      if (typeof copy === 'string') return blobs.get(copy);
      return copy && (Buffer.isBuffer(copy) ? copy.length : copy.size) <= maxBytes ? localBytes(copy) : undefined;
    });
  }
}
