// Small records that belong to this checkout: caches, the activity log, and data that the ledger names by digest.

import { appendFileSync, mkdirSync, renameSync } from 'node:fs';
import { sha256 } from './base-hash.ts';
import { catching, isSystemError } from './errors.ts';
import { lstat, MIB, readBytes, writeAtomic } from './files.ts';
import { parseIfJson } from './json.ts';
import { clip } from './text.ts';
import { localPath, type Workspace } from './workspace.ts';

/** Undefined for a record that is absent or damaged: every reader can do without. */
export const readLocal = <T>(ws: Workspace, name: string): T | undefined =>
  parseIfJson(catching(isSystemError, () => readBytes(localPath(ws, name))?.toString())) as T | undefined;

export const writeLocal = (ws: Workspace, name: string, value: unknown): void =>
  writeAtomic(localPath(ws, name), JSON.stringify(value), { durable: false });

export function keepByDigest(ws: Workspace, value: unknown): string {
  const text = JSON.stringify(value);
  const digest = sha256(text);
  if (!lstat(localPath(ws, 'kept', digest))) writeAtomic(localPath(ws, 'kept', digest), text);
  return digest;
}

export function readByDigest<T>(ws: Workspace, digest: string): T | undefined {
  const bytes = /^[0-9a-f]{64}$/.test(digest) ? readBytes(localPath(ws, 'kept', digest)) : undefined;
  return bytes && sha256(bytes) === digest ? (JSON.parse(bytes.toString()) as T) : undefined;
}

export interface LogEntry {
  readonly ts: string;
  readonly kind: 'refused' | 'restored' | 'stray' | 'advisory' | 'person' | 'health';
  readonly ticket?: string;
  readonly text: string;
}

/** The log is two files of at most this size. */
const MAX_LOG_BYTES = MIB / 2;

/** A full disk must not turn a refusal into a crash, so a failed write is dropped. */
export function log(ws: Workspace, kind: LogEntry['kind'], text: string, ticket?: string): void {
  const path = localPath(ws, 'log.jsonl');
  const entry: LogEntry = { ts: new Date().toISOString(), kind, ticket, text: clip(text, 2000) };
  catching(isSystemError, () => {
    mkdirSync(ws.local, { recursive: true });
    if ((lstat(path)?.size ?? 0) > MAX_LOG_BYTES) renameSync(path, `${path}.old`);
    appendFileSync(path, `${JSON.stringify(entry)}\n`);
  });
}

export function readLog(ws: Workspace): LogEntry[] {
  const lines = ['log.jsonl.old', 'log.jsonl'].flatMap(
    (name) => readBytes(localPath(ws, name))?.toString().split('\n') ?? [],
  );
  return lines.flatMap((line) => (parseIfJson(line) as LogEntry | undefined) ?? []);
}
