// Removes the checkpoints' copies and lists that no open ticket needs.

import {
  isBadInput,
  linesAddedElsewhere,
  listNames,
  localPath,
  lstat,
  parseIfJson,
  ROOT_LEDGER,
  readByDigest,
  remove,
  SEGMENTS,
  type Workspace,
} from '../repo/index.ts';
import { STEP } from './chain.ts';
import type { Step } from './history.ts';
import { entriesOf, readLedger } from './ledger.ts';
import { loadStore } from './store.ts';
import { isCompleted } from './ticket.ts';

/** A checkpoint's list of files is small, and lets a reopened ticket's review start from the last one. */
const LISTS_KEPT_MS = 30 * 24 * 60 * 60 * 1000;

const isStep = (entry: unknown): entry is Step => (entry as Step | undefined)?.type === STEP;

/** The blob ids and digests that `value` names, and those that their lists name in turn. */
function namedIn(ws: Workspace, value: unknown): Set<string> {
  const idsIn = (data: unknown): string[] => JSON.stringify(data ?? null).match(/[0-9a-f]{40,}/g) ?? [];
  const named = new Set(idsIn(value));
  for (const id of named) for (const inner of idsIn(readByDigest(ws, id))) named.add(inner);
  return named;
}

/** A ticket may be open on a branch that is not checked out, or in the stash, so their steps count too. */
async function prune(ws: Workspace): Promise<void> {
  // Listed first, so that a checkpoint which another process takes meanwhile is left alone.
  const [copies, lists] = [listNames(localPath(ws, 'blobs')), listNames(localPath(ws, 'kept'))];
  if (copies.length + lists.length === 0) return;
  const here = entriesOf(readLedger(ws)).filter(isStep);
  const elsewhere = (await linesAddedElsewhere(ws, [SEGMENTS, ROOT_LEDGER])).map(parseIfJson).filter(isStep);
  const closedHere = new Set(here.map(({ ticket }) => ticket));
  for (const ticket of loadStore(ws).tickets) if (!isCompleted(ticket)) closedHere.delete(ticket.id);

  const oldest = Date.now() - LISTS_KEPT_MS;
  const [open, recent]: [Step[][], Step[][]] = [[], []];
  const seenHere = new Set(here.map(({ id }) => id));
  for (const [ticket, steps] of Map.groupBy([...here, ...elsewhere], (step) => step.ticket)) {
    const last = steps.reduce((latest, step) => (step.step > latest.step ? step : latest));
    const isClosed = last.phase === 'done' || (closedHere.has(ticket) && seenHere.has(last.id));
    if (!isClosed) open.push(steps);
    else if (Date.parse(last.ts) > oldest) recent.push(steps);
  }

  const [needed, reopenable] = [namedIn(ws, open), namedIn(ws, recent)];
  for (const id of copies) if (!needed.has(id)) remove(localPath(ws, 'blobs', id));
  for (const digest of lists) {
    const path = localPath(ws, 'kept', digest);
    if (!needed.has(digest) && !reopenable.has(digest) && (lstat(path)?.mtimeMs ?? 0) < oldest) remove(path);
  }
}

/** Where a record cannot be read, the copies stay until the next ticket completes. That must not fail this one. */
export const pruneCopies = (ws: Workspace): Promise<void> =>
  prune(ws).catch((error) => {
    if (!isBadInput(error)) throw error;
  });
