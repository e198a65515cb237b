// A ticket's patch: its own changes, named so that they are known again when the code around them has moved.

import { applyPatch, type StructuredPatch, structuredPatch } from 'diff';
import {
  canonical,
  catching,
  changedPaths,
  commitOf,
  commitTree,
  entriesOnDisk,
  git,
  isBadInput,
  isBinary,
  isChangelog,
  isCodeIn,
  isWithin,
  jsonValueOf,
  MIB,
  modeOf,
  readFromTree,
  SUBMODULE,
  sha256,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import {
  type ActiveTicket,
  asOpen,
  type Change,
  entriesOf,
  governingSpec,
  type Ledger,
  type ReviewEvidence,
  STEP,
  ticketHash,
} from '../ticket/index.ts';
import { type FilePatch, filesIn, historyOf, isHandover, lastReviewedFiles, reviewedFiles } from './history.ts';

/** Past these, a file's change is known only by its two versions. */
const MAX_FILE_BYTES = 4 * MIB;
const MAX_CHANGED_LINES = 2000;
const NAME_CHARS = 20;

const nameOf = (value: unknown): string => sha256(canonical(value)).slice(0, NAME_CHARS);
const textOf = (bytes: Buffer): string => bytes.toString('latin1').replaceAll('\r\n', '\n');

/**
 * One line of context ties each change to its place. git merges cleanly only where that line is untouched, so the lines
 * of this diff last through every clean merge or rebase. A changelog's lines have no fixed place among their neighbours.
 */
function diffOf(path: string, before: Buffer | undefined, after: Buffer | undefined): StructuredPatch | undefined {
  if (!before || !after || isBinary(before) || isBinary(after)) return undefined;
  return structuredPatch('', '', textOf(before), textOf(after), '', '', {
    context: isChangelog(path) ? 0 : 1,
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
    const lines = diffOf(file.path, earlier.get(file.path), later.get(file.path))?.hunks.flatMap((hunk) => hunk.lines);
    const [oldMode, mode] = [modeOf(file.before ?? ''), modeOf(file.after ?? '')];
    return lines ? { ...file, edit: nameOf([oldMode === mode || mode, lines]) } : file;
  });
}

/** Whether a later version of a file still has a change, line for line. */
export async function isStillIn(ws: Workspace, change: FilePatch, version: string | null): Promise<boolean> {
  const later = { ...change, before: change.after, after: version };
  const sides = [read(ws, [change], 'before'), read(ws, [change], 'after'), read(ws, [later], 'after')];
  const [before, after, now] = (await Promise.all(sides)).map((contents) => contents.get(change.path));
  const undoing = diffOf(change.path, after, before);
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
  const ticket = active.snapshot.context.amendments.reduceRight(
    (hash, { ticket: [before, after] }) => (hash === after ? before : hash),
    ticketHash(asOpen(active.ticket)),
  );
  return nameOf([ticket, catching(isBadInput, () => governingSpec(ws, active))?.hash ?? null]);
}

/**
 * Names the ticket's changes, together with the ticket and the spec that they answer. Changes that are as they were
 * reviewed keep the name that they had then.
 */
export async function patchOf(ws: Workspace, active: ActiveTicket, change: Change): Promise<string> {
  const [, reviewedName] = active.snapshot.context.reviewedPatch?.split('.') ?? [];
  const reviewed = reviewedName ? lastReviewedFiles(ws, active) : [];
  const isAsReviewed = reviewed.length > 0 && (await changedSince(ws, reviewed, change)).length === 0;
  return `${requestOf(ws, active)}.${isAsReviewed ? reviewedName : nameOf(filesOf(change))}`;
}

// Has a ticket's work changed since it was reviewed and accepted? The report, `run` and CI all ask here.
// It follows each file back through the changes that tickets made, so it needs no commit that a rebase may have dropped.

/** Past these, a change that another ticket or the trunk made counts as made by hand. */
const MAX_OTHER_TICKETS = 50;
const MAX_COMMITS_PER_FILE = 30;

/** The code that is asked about: the files on disk, or a commit. */
export interface Checkout {
  readonly commit: string | null;
  readonly committed: Tree;
  /** Leaves out a path that it cannot see. `known` is what the record has. */
  entries(paths: readonly string[], known: Tree): Promise<ReadonlyMap<string, string | null>>;
  reviewedFiles(review: ReviewEvidence): Promise<FilePatch[]>;
}

export async function checkoutOnDisk(ws: Workspace): Promise<Checkout> {
  const commit = commitOf(ws, 'HEAD');
  const committed = await commitTree(ws, commit);
  return {
    commit,
    committed,
    entries: (paths, known) => entriesOnDisk(ws, paths, new Map([...committed, ...known])),
    reviewedFiles: async (review) => reviewedFiles(ws, review),
  };
}

export function checkoutOfCommit(ws: Workspace, commit: string, committed: Tree): Checkout {
  const submodules = [...committed].flatMap(([path, entry]) => (modeOf(entry) === SUBMODULE ? path : []));
  const isSeen = (path: string): boolean => committed.has(path) || !submodules.some((root) => isWithin(path, root));
  return {
    commit,
    committed,
    entries: async (paths) => new Map(paths.filter(isSeen).map((path) => [path, committed.get(path) ?? null])),
    reviewedFiles: async ({ inputs }) => {
      const path = String(inputs?.path);
      return filesIn(jsonValueOf(path, (await readFromTree(ws, committed, [path], Infinity)).get(path)));
    },
  };
}

export interface Drift {
  /** By ticket, its files that are no longer as they were reviewed. Absent for one whose review lists no files. */
  readonly changed: ReadonlyMap<string, readonly string[]>;
  /** The other files in which the branch has a change that no ticket made. */
  readonly unticketed: readonly string[];
}

type TicketPatch = FilePatch & { readonly ticket: string; readonly wasReopened: boolean };

async function patchesOf(checkout: Checkout, ledger: Ledger, ids: readonly string[]): Promise<TicketPatch[]> {
  const patches: TicketPatch[] = [];
  for (const ticket of ids) {
    const { review, steps = [] } = catching(isBadInput, () => historyOf(ledger, ticket)) ?? {};
    const wasReopened = steps.some(({ event }) => event.type === 'person.reopened');
    for (const file of review ? await checkout.reviewedFiles(review) : [])
      patches.push({ ...file, ticket, wasReopened });
  }
  return patches;
}

/** The tickets that were accepted last, but for `ids`. */
function otherAccepted(ledger: Ledger, ids: readonly string[]): string[] {
  const tickets = entriesOf(ledger)
    .filter(({ type, event }) => type === STEP && isHandover(event))
    .sort((a, b) => Date.parse(b.ts) - Date.parse(a.ts))
    .flatMap(({ ticket }) => (ticket === undefined || ids.includes(ticket) ? [] : ticket));
  return [...new Set(tickets)]
    .slice(0, MAX_OTHER_TICKETS)
    .filter((id) => catching(isBadInput, () => historyOf(ledger, id))?.acceptance);
}

/** The latest changes to a file in a commit's history. A merge has one for each parent. */
async function changesTo(ws: Workspace, commit: string | null, path: string): Promise<FilePatch[]> {
  if (!commit) return [];
  const flags = ['--format=', '--raw', '-m', '--full-history', '--no-abbrev', '--no-renames', '--no-show-signature'];
  const log = await git(ws, ['log', ...flags, `-${MAX_COMMITS_PER_FILE}`, commit, '--', `:(literal)${path}`]);
  const entry = (mode = '', id = ''): string | null => (Number(mode) === 0 ? null : `${mode}:${id}`);
  return Array.from(log.matchAll(/^:(\d+) (\d+) (\w+) (\w+)/gm), ([, oldMode, mode, oldId, id]) => ({
    path,
    before: entry(oldMode, oldId),
    after: entry(mode, id),
  }));
}

/** The first of `ways` that makes the same change as `patch`. */
async function findSame(ws: Workspace, patch: FilePatch, ways: readonly FilePatch[]): Promise<FilePatch | undefined> {
  if (ways.some(({ after }) => after === patch.after)) return patch;
  for (const way of patch.edit ? ways : []) {
    const [named = way] = await withEdits(ws, [way]);
    if (isSamePatch(patch, named)) return named;
  }
  return undefined;
}

/** Undoes tickets' changes to one file, in any order. Returns those that it could undo, and the versions on the way. */
async function traceBack(
  ws: Workspace,
  now: Pick<FilePatch, 'path' | 'after'>,
  patches: readonly TicketPatch[],
  history: readonly FilePatch[],
): Promise<{ found: Set<TicketPatch>; versions: Set<string | null> }> {
  const [found, versions] = [new Set<TicketPatch>(), new Set([now.after])];
  const starts = new Set([...history.flatMap(({ before, after }) => [after, before]), null]);
  // The loop also visits the versions that it adds.
  for (const after of versions) {
    const ways = Array.from(starts, (before) => ({ path: now.path, before, after }));
    for (const patch of patches.filter((each) => !found.has(each))) {
      const way = await findSame(ws, patch, ways);
      if (!way) continue;
      found.add(patch);
      versions.add(way.before);
    }
  }
  return { found, versions };
}

/**
 * `ids` are the tickets to ask about, and `fork` the files where the branch left the trunk, if there is one.
 * `onBranch` are the paths to look at for changes that no ticket made: unless given, those that were committed.
 */
export async function driftOf(
  ws: Workspace,
  checkout: Checkout,
  ledger: Ledger,
  ids: readonly string[],
  fork: Tree | undefined,
  onBranch: readonly string[] = fork ? changedPaths(fork, checkout.committed) : [],
): Promise<Drift> {
  const own = await patchesOf(checkout, ledger, ids);
  const [byPath, branch] = [Map.groupBy(own, ({ path }) => path), new Set(onBranch.filter(isCodeIn(ws)))];
  const recorded = new Map(own.flatMap(({ path, after }) => (after === null ? [] : [[path, after]])));
  const changed = new Map(own.map(({ ticket }): [string, string[]] => [ticket, []]));
  const unticketed: string[] = [];
  let others: Map<string, TicketPatch[]> | undefined;
  for (const [path, now] of await checkout.entries([...new Set([...byPath.keys(), ...branch])], recorded)) {
    const [patches, start] = [byPath.get(path) ?? [], fork?.get(path) ?? null];
    // A ticket that was reopened after its merge was reviewed whole, from before the version that the trunk has.
    const isWhole = ({ before, after, wasReopened }: TicketPatch): boolean =>
      after === now && (before === start || wasReopened || !branch.has(path));
    if (patches.length > 0 && patches.every(isWhole)) continue;
    others ??= Map.groupBy(await patchesOf(checkout, ledger, otherAccepted(ledger, ids)), (patch) => patch.path);
    const known = [...patches, ...(others.get(path) ?? [])];
    const history = known.some(({ edit }) => edit) ? await changesTo(ws, checkout.commit, path) : [];
    const { found, versions } = await traceBack(ws, { path, after: now }, known, history);
    const lost: TicketPatch[] = [];
    for (const patch of patches.filter((each) => !found.has(each))) {
      // Once a ticket is merged, the trunk may change the other lines of its files.
      const merged = fork && versions.has(start) ? await findSame(ws, patch, history) : undefined;
      if (!merged || !(await isStillIn(ws, merged, start))) lost.push(patch);
    }
    for (const { ticket } of lost) changed.get(ticket)?.push(path);
    if (lost.length === 0 && branch.has(path) && !versions.has(start)) unticketed.push(path);
  }
  return { changed, unticketed };
}
