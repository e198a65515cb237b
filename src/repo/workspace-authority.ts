// Telling the person from the model, whose shell can start pi or adlc-pi too.

import { appendFileSync, mkdirSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { sha256 } from './base-hash.ts';
import { ancestorTags, isRunning, PROCESS_TAG } from './base-liveness.ts';
import { isWithin } from './base-paths.ts';
import { AdlcError, catching, isSystemError } from './errors.ts';
import { listNames, lstat, readBytes, remove, type WriteOptions, writeAtomic } from './files.ts';
import { at } from './git-repo.ts';
import { EVIDENCE } from './layout.ts';
import { screenFile } from './secrets.ts';
import { localPath, type Workspace } from './workspace.ts';
import { everyLocalFolder, sharedPath } from './workspace-shared-state.ts';

/** Inherited by whatever a model's call starts, so it also marks background jobs that outlive the call. */
const CALL_MARK = 'ADLC_PI_MODEL_CALL';

let nextCall = 0;
const inheritedMark = process.env[CALL_MARK];
const openCalls = new Set<string>();

/** Marks a model's call, or code that the model wrote, as running. Returns the function that ends the mark. */
export function beginCall(ws: Workspace): () => void {
  const marker = localPath(ws, 'calls', `${PROCESS_TAG}.${nextCall++}`);
  mkdirSync(localPath(ws, 'calls'), { recursive: true });
  writeFileSync(marker, '');
  openCalls.add(marker);
  process.env[CALL_MARK] = sharedPath(ws);
  return () => {
    openCalls.delete(marker);
    if (openCalls.size === 0 && inheritedMark === undefined) delete process.env[CALL_MARK];
    else if (openCalls.size === 0) process.env[CALL_MARK] = inheritedMark;
    catching(isSystemError, () => unlinkSync(marker));
  };
}

/**
 * Whether this process descends from a model's call in any worktree of the repository. A command can drop the mark
 * from its environment, so its ancestors are looked for among the callers too.
 */
export function isStartedByModel(ws: Workspace): boolean {
  if (inheritedMark === sharedPath(ws)) return true;
  const calls = everyLocalFolder(ws).flatMap((local) => listNames(join(local, 'calls')));
  return calls.length > 0 && ancestorTags().some((tag) => calls.some((call) => call.startsWith(`${tag}.`)));
}

/** A call in another worktree holds back only its own descendants, so that the person can go on while workers run. */
export const isCallInFlight = (ws: Workspace): boolean =>
  process.env[CALL_MARK] === sharedPath(ws) ||
  listNames(localPath(ws, 'calls')).some(isRunning) ||
  isStartedByModel(ws);

export function requirePerson(ws: Workspace, step: string): void {
  if (!isCallInFlight(ws)) return;
  throw new AdlcError(
    `Only the person may ${step}, and a model's tool call is running in this checkout, or started this command. If you are the person, try again when it has ended.`,
  );
}

// Two pi sessions may share a checkout. Each logs a hash, its receipt, of every protected file or entry that it writes.
// The other's guard then leaves that change alone, provided the writer was running before the guarded call began.

const receipted = new WeakSet<Workspace>();
const receiptsOf = (ws: Workspace, tag: string): string => localPath(ws, 'receipts', tag);

export function startIssuingReceipts(ws: Workspace): void {
  if (receipted.has(ws)) return;
  for (const folder of ['receipts', 'calls', 'sessions', 'spill']) {
    for (const name of listNames(localPath(ws, folder))) if (!isRunning(name)) remove(localPath(ws, folder, name));
  }
  mkdirSync(localPath(ws, 'receipts'), { recursive: true });
  appendFileSync(receiptsOf(ws, PROCESS_TAG), '');
  receipted.add(ws);
}

export const fileReceipt = (path: string, bytes: string | Uint8Array | undefined): string =>
  sha256(`${path}\0${bytes === undefined ? 'removed' : sha256(bytes)}`);

export function issueReceipts(ws: Workspace, receipts: readonly string[]): void {
  if (!receipted.has(ws)) return;
  mkdirSync(localPath(ws, 'receipts'), { recursive: true });
  appendFileSync(receiptsOf(ws, PROCESS_TAG), receipts.map((receipt) => `${receipt}\n`).join(''));
}

/** Notes which pi processes run now. The function returned gives the receipts that they have issued since. */
export function watchReceipts(ws: Workspace): () => Set<string> {
  const marks = listNames(localPath(ws, 'receipts')).map(
    (tag) => [receiptsOf(ws, tag), lstat(receiptsOf(ws, tag))?.size] as const,
  );
  return () => new Set(marks.flatMap(([path, size]) => readBytes(path)?.toString('latin1', size).split('\n') ?? []));
}

/** Writes one of the files that the model may not; `undefined` removes it. Evidence is screened for secrets. */
export function writeProtected(
  ws: Workspace,
  path: string,
  given: string | Uint8Array | undefined,
  options?: WriteOptions,
): void {
  const data = typeof given === 'string' && isWithin(path, EVIDENCE) ? screenFile(path, given) : given;
  issueReceipts(ws, [fileReceipt(path, data)]);
  if (data === undefined) remove(at(ws, path));
  else writeAtomic(at(ws, path), data, options);
}
