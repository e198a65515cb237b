// A ticket's patch: its own changes, named so that they are known again when the code around them has moved.

import { structuredPatch } from 'diff';
import { catching, isBadInput } from '../base/errors.ts';
import { isBinary, MIB } from '../base/files.ts';
import { canonical, sha256 } from '../base/hash.ts';
import { modeOf } from '../git/tree.ts';
import { entriesFor, readLedger } from '../ledger/ledger.ts';
import type { Change } from '../state/change.ts';
import { governingSpec } from '../state/spec.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { type Ticket, ticketHash } from '../tickets/ticket.ts';
import { readFromDisk, readFromTree } from '../workspace/checkpoint.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type FilePatch, lastDryReview, reviewedFiles } from './history.ts';

/** Past these, a file's change is known only by its two versions. */
const MAX_FILE_BYTES = 4 * MIB;
const MAX_CHANGED_LINES = 2000;
const NAME_CHARS = 20;

const nameOf = (value: unknown): string => sha256(canonical(value)).slice(0, NAME_CHARS);

/**
 * One line of context ties each change to its place. git merges cleanly only where that line is untouched, so the name
 * lasts through every clean merge or rebase.
 */
function changedLines(before: Buffer | undefined, after: Buffer | undefined): string[] | undefined {
  if (!before || !after || isBinary(before) || isBinary(after)) return undefined;
  const options = { context: 1, maxEditLength: MAX_CHANGED_LINES, stripTrailingCr: true };
  const patch = structuredPatch('', '', before.toString('latin1'), after.toString('latin1'), '', '', options);
  return patch?.hunks.flatMap(({ lines }) => lines);
}

/** Adds each file's `edit`. An `after` that git lacks is the file on disk. */
export async function withEdits(ws: Workspace, files: readonly FilePatch[]): Promise<FilePatch[]> {
  const entries = [...new Set(files.flatMap(({ before, after }) => (before && after ? [before, after] : [])))];
  const blobs = await readFromTree(ws, new Map(entries.map((entry) => [entry, entry])), entries, MAX_FILE_BYTES);
  return files.map((file) => {
    const { path, before, after } = file;
    if (!before || !after) return file;
    const lines = changedLines(blobs.get(before), blobs.get(after) ?? readFromDisk(ws, path, MAX_FILE_BYTES));
    return lines ? { ...file, edit: nameOf([modeOf(before) === modeOf(after) || modeOf(after), lines]) } : file;
  });
}

/** From the same version, only the same result is the same change: lines can move between places that look alike. */
export const isSamePatch = (a: FilePatch, b: FilePatch): boolean =>
  a.after === b.after || (a.before !== b.before && a.edit !== undefined && a.edit === b.edit);

/** Without their edits, which take time to name. */
export const filesOf = ({ paths, baseline, tree }: Pick<Change, 'paths' | 'baseline' | 'tree'>): FilePatch[] =>
  paths.map((path) => ({ path, before: baseline.tree.get(path) ?? null, after: tree.get(path) ?? null }));

/** The paths whose part of the change is not as it was reviewed. */
export async function changedSince(ws: Workspace, reviewed: readonly FilePatch[], change: Change): Promise<string[]> {
  const known = new Map(reviewed.map((file) => [file.path, file]));
  const differing = filesOf(change).filter(({ path, after }) => known.get(path)?.after !== after);
  const changed = (await withEdits(ws, differing)).filter((file) => {
    const earlier = known.get(file.path);
    return !earlier || !isSamePatch(earlier, file);
  });
  const now = new Set(change.paths);
  // A change that the trunk has made too is no longer in the ticket's diff, and is still in the file.
  const dropped = reviewed.filter(({ path, after }) => !now.has(path) && (change.tree.get(path) ?? null) !== after);
  return [...changed, ...dropped].map(({ path }) => path);
}

/** An amendment that the person agreed to leaves the review standing, so it is counted back out of the ticket's hash. */
function requestOf(ws: Workspace, active: ActiveTicket): string {
  const { completed: _, ...open } = active.ticket;
  const ticket = active.snapshot.context.amendments.reduceRight(
    (hash, { ticket: [before, after] }) => (hash === after ? before : hash),
    ticketHash(open as Ticket),
  );
  return nameOf([ticket, catching(isBadInput, () => governingSpec(ws, active))?.hash ?? null]);
}

/**
 * Names the ticket's changes, together with the ticket and the spec that they answer. Changes that are as they were
 * reviewed keep the name that they had then.
 */
export async function patchOf(ws: Workspace, active: ActiveTicket, change: Change): Promise<string> {
  const [, reviewedName] = active.snapshot.context.reviewedPatch?.split('.') ?? [];
  const review = reviewedName ? lastDryReview(entriesFor(readLedger(ws), active.ticket.id), active.steps) : undefined;
  const reviewed = reviewedFiles(ws, review);
  const isAsReviewed = reviewed.length > 0 && (await changedSince(ws, reviewed, change)).length === 0;
  return `${requestOf(ws, active)}.${isAsReviewed ? reviewedName : nameOf(filesOf(change))}`;
}
