// Locks in the ADLC toolkit's format, so that both programs exclude each other. Ours also reclaims a dead holder's.

import { randomUUID } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { AdlcError, catching, codeOf, isSystemError } from './errors.ts';
import { lstat, remove } from './files.ts';
import { type JsonObject, parseIfJson } from './json.ts';
import { isAlive } from './processes.ts';

const PATIENCE_MS = 20_000;
/** A lock with no readable owner belongs to a process that died between creating and filling it. */
const OWNERLESS_MS = 3000;

export interface LockOptions {
  /** The lock is a folder, and this file in it names the owner. */
  readonly ownerFile?: string;
  readonly owner?: JsonObject;
  readonly patienceMs?: number;
}

const exists = (error: unknown): boolean => codeOf(error) === 'EEXIST';

/** False when another process has created the file first. */
const tryCreate = (create: () => unknown): boolean => catching(exists, () => create() ?? true) !== undefined;

/** How the toolkit names the holder of a lock. */
export const lockOwner = (): JsonObject => ({
  version: 1,
  pid: process.pid,
  hostname: hostname(),
  startedAt: new Date().toISOString(),
});

const ownerAt = (path: string): JsonObject | undefined =>
  parseIfJson(catching(isSystemError, () => readFileSync(path, 'utf8'))) as JsonObject | undefined;
const isOld = (path: string): boolean => Date.now() - (lstat(path)?.mtimeMs ?? Date.now()) > OWNERLESS_MS;

function isAbandoned(path: string, ownerPath: string): boolean {
  const owner = ownerAt(ownerPath);
  if (typeof owner?.pid !== 'number') return isOld(path);
  if ((owner.hostname ?? owner.host) !== hostname() || isAlive(owner.pid)) return false;
  // The holder may have released the lock and exited since it was read, and another taken it.
  return ownerAt(ownerPath)?.pid === owner.pid;
}

/** Only one process may remove an abandoned lock: of two, one could remove the lock that the other has just taken. */
function reclaim(path: string, ownerPath: string): void {
  const turn = `${path}.reclaim.lock`;
  if (!tryCreate(() => writeFileSync(turn, '', { flag: 'wx' }))) {
    if (isOld(turn)) remove(turn);
    return;
  }
  if (isAbandoned(path, ownerPath)) remove(path);
  remove(turn);
}

export function withLock<T>(path: string, action: () => T, options: LockOptions = {}): T {
  const ownerPath = options.ownerFile ? join(path, options.ownerFile) : path;
  const owner = JSON.stringify(options.owner ?? { ...lockOwner(), token: randomUUID() });
  const create = (): void => {
    if (options.ownerFile) mkdirSync(path);
    writeFileSync(ownerPath, `${owner}\n`, { flag: 'wx' });
  };
  mkdirSync(dirname(path), { recursive: true });
  const deadline = Date.now() + (options.patienceMs ?? PATIENCE_MS);
  while (!tryCreate(create)) {
    if (isAbandoned(path, ownerPath)) reclaim(path, ownerPath);
    if (Date.now() > deadline && lstat(path)) {
      const holder = ownerAt(ownerPath);
      throw new AdlcError(
        `${path} is held by process ${holder?.pid ?? '?'} on ${holder?.hostname ?? holder?.host ?? 'an unknown host'}. Try again when it has finished.`,
      );
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2 + Math.random() * 8);
  }
  try {
    return action();
  } finally {
    if (JSON.stringify(ownerAt(ownerPath)) === owner) remove(path);
  }
}
