// Has a ticket's work changed since it was reviewed and accepted? The report, `run` and CI all ask here.
// It follows each file back through the changes that tickets made, so it needs no commit that a rebase may have dropped.

import { isWithin } from '../repo/base-paths.ts';
import { jsonValueOf } from '../repo/base-reformatted.ts';
import { readFromTree } from '../repo/checkpoint.ts';
import { catching, isBadInput } from '../repo/errors.ts';
import { commitOf, git } from '../repo/git.ts';
import { isRecord } from '../repo/json.ts';
import { isCodeIn } from '../repo/revision.ts';
import { changedPaths, commitTree, entriesOnDisk, modeOf, SUBMODULE, type Tree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { ReviewEvidence } from '../ticket/evidence.ts';
import { entriesOf, type Ledger } from '../ticket/ledger.ts';
import { STEP } from '../ticket/ledger-entry.ts';
import { type FilePatch, filesIn, historyOf, reviewedFiles } from './history.ts';
import { isSamePatch, isStillIn, withEdits } from './patch.ts';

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
    .filter(({ type, event }) => type === STEP && isRecord(event) && event.type === 'person.accepted')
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
