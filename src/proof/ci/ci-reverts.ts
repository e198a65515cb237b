// Tells a reverted ticket from a ledger that was cut to hide something: entries may go only together with their work.

import { commitOf, readObjects } from '../../repo/git.ts';
import { type Commit, commitsBetween } from '../../repo/git-commits.ts';
import { Globs } from '../../repo/glob.ts';
import { isOurs } from '../../repo/layout.ts';
import { blobOf, changedPaths, commitTree } from '../../repo/tree.ts';
import type { Step } from '../../ticket/history.ts';
import { entriesFor } from '../../ticket/ledger.ts';
import type { Entry } from '../../ticket/ledger-entry.ts';
import { STEP } from '../../ticket/ledger-entry.ts';
import { type CommitContent, type PullRequest, readCommit } from './pull-request.ts';

/** Entries that a ledger file had, and lacks at HEAD. */
export interface Cut {
  readonly entries: readonly Entry[];
  /** The commits that added them, oldest first. */
  readonly commits: readonly string[];
}

/** A file's entries in git's tree, before and after some work. */
interface FileEdit {
  readonly path: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

function editsIn(commits: readonly Commit[]): FileEdit[] {
  const changes = commits.flatMap((commit) => commit.changes).filter(({ path }) => !isOurs(path));
  return Array.from(
    Map.groupBy(changes, ({ path }) => path),
    ([path, all]) => ({ path, before: all[0]?.before[0], after: all.at(-1)?.after }),
  );
}

/** A file that others changed later is not restored byte for byte. It is enough that most of the new lines are gone. */
async function areUndone({ ws, head }: PullRequest, edits: readonly FileEdit[]): Promise<boolean> {
  const unsure = edits.filter(({ path, before, after }) => before !== after && head.tree.get(path) !== before);
  const versions = unsure.map(({ path, before, after }) =>
    [before, after, head.tree.get(path)].map((entry) => blobOf(entry ?? '')),
  );
  const blobs = await readObjects(ws, versions.flat().filter(Boolean));
  const linesOf = (id = ''): Set<string> =>
    new Set(
      String(blobs.get(id) ?? '')
        .replace(/[^\S\n]/g, '')
        .match(/.*\w.*/g),
    );
  return versions.every(([before, after, now]) => {
    const added = linesOf(after).difference(linesOf(before));
    return now !== after && added.intersection(linesOf(now)).size * 2 < Math.max(added.size, 1);
  });
}

/**
 * A ticket's work may be in other commits than its record. Its steps tell where: in the rails that it wrote and, if the
 * record was committed with no code at all, in its scope. Undefined if the commit where it began is gone.
 */
async function editsBySteps(
  { ws }: PullRequest,
  steps: readonly Step[],
  last: string,
  hasCode: boolean,
): Promise<FileEdit[] | undefined> {
  const events = steps.map(({ event }) => event);
  const rails = new Set(events.flatMap((event) => ('freeze' in event && event.freeze?.written) || []));
  const isBuilt = !hasCode && events.some(({ type }) => type === 'gate.green');
  const [began] = events.flatMap((event) => ('base' in event && event.base?.commit) || []);
  const base = began && commitOf(ws, began);
  if (!base) return isBuilt ? undefined : [];
  const scope = steps.findLast(({ terms }) => terms)?.terms?.scope ?? [];
  const globs = new Globs(isBuilt ? (scope.length > 0 ? scope : ['**']) : []);
  const [before, after] = await Promise.all([commitTree(ws, base), commitTree(ws, last)]);
  // An older rail may have gained other people's tests since the ticket began.
  return changedPaths(before, after)
    .filter((path) => !isOurs(path) && ((rails.has(path) && (!hasCode || !before.has(path))) || globs.matches(path)))
    .map((path) => ({ path, before: before.get(path), after: after.get(path) }));
}

/** If the entries went with a revert, the commit before the reverted work. */
export async function revertedTo(
  pr: PullRequest,
  ticket: string | undefined,
  cut: Cut,
): Promise<Pick<CommitContent, 'tickets'> | undefined> {
  const { ws, head } = pr;
  const commits = (await Promise.all(cut.commits.map((id) => commitsBetween(ws, [`${id}^@`], [id])))).flat();
  const [parent, last] = [commits[0]?.parents[0], commits.at(-1)?.id];
  if (!parent || !last) return undefined;
  const edits = editsIn(commits);
  const isWhole = ticket !== undefined && !entriesFor(head.ledger, ticket).some(({ type }) => type === STEP);
  const steps = cut.entries.filter((entry): entry is Step => entry.type === STEP);
  // Taking back a commit that holds only a waiver or a finding hides it, and undoes no work.
  if (edits.length === 0 && !isWhole) return undefined;
  const more = isWhole ? await editsBySteps(pr, steps, last, edits.length > 0) : [];
  const others = more?.filter(({ path }) => !edits.some((edit) => edit.path === path));
  return others && (await areUndone(pr, [...edits, ...others])) ? readCommit(ws, parent) : undefined;
}
