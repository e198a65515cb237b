// Which tickets of `work` get in each other's way, and so are built one on the other.

import { historyOf, lastDryReview, reviewedFiles } from '../../proof/index.ts';
import {
  AdlcError,
  Globs,
  gitList,
  isChangelog,
  isTestFile,
  listFirst,
  listWorkRecords,
  pullNoteOf,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import { loadTicketState, readLedger, type Ticket } from '../../ticket/index.ts';
import { SHAPE } from '../decisions/shaping.ts';
import { isMerged } from './branch.ts';
import { isBuilt } from './overview.ts';
import type { Job } from './plan.ts';

/** What a ticket may change. A rail counts where it names one file, since tickets add different files to a folder of tests. */
function reachOf({ scope, rails = [] }: Ticket): Globs {
  const files = rails.filter((path) => isTestFile(path) && !path.includes('*'));
  return new Globs([...(scope?.length ? scope : ['**']), ...files]);
}

/** Nearly every ticket adds a line to the changelog, and the merge takes both. */
const touches = (reach: Globs, paths: readonly string[]): boolean =>
  paths.some((path) => reach.matches(path) && !isChangelog(path));

/** A glob's own text stands for the new files that it allows. */
const patternsOf = ({ readings }: Globs): string[] => readings.map(({ pattern }) => pattern);

/** Whether two jobs may change the same file. One that is only being shaped changes none. */
export async function collisionTest(ws: Workspace): Promise<(a: Job, b: Job) => boolean> {
  const files = await gitList(ws, ['ls-files', '-z']);
  const known = new WeakMap<Ticket, { reach: Globs; paths: string[] }>();
  const footprintOf = ({ ticket }: Job): { reach: Globs; paths: string[] } => {
    const reach = known.get(ticket)?.reach ?? reachOf(ticket);
    const paths = known.get(ticket)?.paths ?? [...patternsOf(reach), ...files.filter((path) => reach.matches(path))];
    known.set(ticket, { reach, paths });
    return { reach, paths };
  };
  return (a, b) => {
    if (a.route === SHAPE || b.route === SHAPE) return false;
    const [one, other] = [footprintOf(a), footprintOf(b)];
    return touches(one.reach, other.paths) || touches(other.reach, one.paths);
  };
}

function changedBy(worktree: Workspace, ticket: Ticket): string[] {
  const { entries, steps } = historyOf(readLedger(worktree), ticket.id);
  const reviewed = reviewedFiles(worktree, lastDryReview(entries, steps)).map(({ path }) => path);
  return reviewed.length > 0 ? reviewed : patternsOf(reachOf(ticket));
}

/** The tickets that come before this one, and the built ones that have changed a file which it may change. */
export function basesOf(ws: Workspace, { ticket, route, after }: Job): string[] {
  const built = listWorkRecords(ws).flatMap((record) => {
    const worktree = worktreeOf(ws, record);
    const state = worktree && loadTicketState(worktree, record.id);
    const isOther =
      record.id !== ticket.id && !record.builtOn.includes(ticket.id) && pullNoteOf(ws, record.id)?.state !== 'closed';
    return worktree && state?.ticket && isBuilt(state) && isOther ? { worktree, other: state.ticket } : [];
  });
  const missing = after.filter((id) => !built.some(({ other }) => other.id === id) && !isMerged(ws, id));
  if (missing.length > 0) throw new AdlcError(`It comes after ${listFirst(missing)}, which is not built yet.`);
  const reach = reachOf(ticket);
  return built
    .filter(
      ({ worktree, other }) =>
        after.includes(other.id) || (route !== SHAPE && touches(reach, changedBy(worktree, other))),
    )
    .map(({ other }) => other.id);
}
