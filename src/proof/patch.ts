// A ticket's patch: its own changes, named so that they are known again when the code around them has moved.

import { applyPatch, type StructuredPatch, structuredPatch } from 'diff';
import { canonical, sha256 } from '../repo/base-hash.ts';
import { readFromTree } from '../repo/checkpoint.ts';
import { catching, isBadInput } from '../repo/errors.ts';
import { isBinary, MIB } from '../repo/files.ts';
import { modeOf } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Change } from '../ticket/candidate.ts';
import { entriesFor, readLedger } from '../ticket/ledger.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { governingSpec } from '../ticket/state-spec.ts';
import { type Ticket, ticketHash } from '../ticket/ticket.ts';
import { type FilePatch, lastDryReview, reviewedFiles } from './history.ts';

/** Past these, a file's change is known only by its two versions. */
const MAX_FILE_BYTES = 4 * MIB;
const MAX_CHANGED_LINES = 2000;
const NAME_CHARS = 20;

const nameOf = (value: unknown): string => sha256(canonical(value)).slice(0, NAME_CHARS);
const textOf = (bytes: Buffer): string => bytes.toString('latin1').replaceAll('\r\n', '\n');

/**
 * One line of context ties each change to its place. git merges cleanly only where that line is untouched, so the lines
 * of this diff last through every clean merge or rebase.
 */
function diffOf(before: Buffer | undefined, after: Buffer | undefined): StructuredPatch | undefined {
  if (!before || !after || isBinary(before) || isBinary(after)) return undefined;
  return structuredPatch('', '', textOf(before), textOf(after), '', '', {
    context: 1,
    maxEditLength: MAX_CHANGED_LINES,
  });
}

async function read(
  ws: Workspace,
  files: readonly FilePatch[],
  side: 'before' | 'after',
): Promise<Map<string, Buffer>> {
  const tree = new Map(files.flatMap((file) => (file.before && file.after ? [[file.path, file[side] ?? '']] : [])));
  return readFromTree(ws, tree, [...tree.keys()], MAX_FILE_BYTES);
}

/** Adds each file's `edit`. No path may come twice. */
export async function withEdits(ws: Workspace, files: readonly FilePatch[]): Promise<FilePatch[]> {
  const [earlier, later] = await Promise.all([read(ws, files, 'before'), read(ws, files, 'after')]);
  return files.map((file) => {
    const lines = diffOf(earlier.get(file.path), later.get(file.path))?.hunks.flatMap((hunk) => hunk.lines);
    const [oldMode, mode] = [modeOf(file.before ?? ''), modeOf(file.after ?? '')];
    return lines ? { ...file, edit: nameOf([oldMode === mode || mode, lines]) } : file;
  });
}

/** Whether a later version of a file still has a change, line for line. */
export async function isStillIn(ws: Workspace, change: FilePatch, version: string | null): Promise<boolean> {
  const later = { ...change, before: change.after, after: version };
  const sides = [read(ws, [change], 'before'), read(ws, [change], 'after'), read(ws, [later], 'after')];
  const [before, after, now] = (await Promise.all(sides)).map((contents) => contents.get(change.path));
  const undoing = diffOf(after, before);
  return undoing !== undefined && now !== undefined && applyPatch(textOf(now), undoing) !== false;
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
