// `rails-guard-ci`: checks a branch's commits, so it catches an edit whichever tool made it.

import {
  changedPaths,
  commitOf,
  commitTree,
  contentRevision,
  forkPoint,
  oneLine,
  printable,
  requireCommit,
  screen,
  screenRecord,
  type Workspace,
} from '../../repo/index.ts';
import { isHandover } from '../history.ts';
import { checkoutOfCommit, driftOf } from '../patch.ts';
import { reopenCommand } from '../report-text.ts';
import { checkLedger } from './ledger.ts';
import {
  type PullRequest,
  type Remark,
  readCommit,
  type WorkedTicket,
  warning,
  workedTickets,
} from './pull-request.ts';
import { checkBaseRails, checkFrozenRails } from './rails.ts';
import { checkSuppressions, checkTickets } from './tickets.ts';
import { checkTrustRoots } from './trust-roots.ts';

// Names the source that is not what the person accepted.

export async function checkAccepted(pr: PullRequest, worked: readonly WorkedTicket[]): Promise<Remark[]> {
  const { ws, fork, head } = pr;
  const acceptances = worked
    .flatMap(({ id, steps, snapshot: { context } }) => {
      const revision = context.accepted ?? context.delivered;
      const step = revision && steps.findLast(({ event }) => isHandover(event));
      return step ? { id, step, revision, how: context.accepted ? 'accepted' : 'reviewed' } : [];
    })
    .sort((a, b) => Date.parse(a.step.ts) - Date.parse(b.step.ts));
  const last = acceptances.at(-1);
  if (!last || last.revision === contentRevision(ws, head.tree)) return [];

  const ids = acceptances.map(({ id }) => id);
  const checkout = checkoutOfCommit(ws, head.commit, head.tree);
  const { changed, unticketed } = await driftOf(ws, checkout, head.ledger, ids, fork.tree);
  // The report names them all. What the branch had before the acceptance is not worth a warning.
  const commit = commitOf(ws, last.step.checkpoint?.commit ?? '');
  const before = await commitTree(ws, commit);
  const later = unticketed.filter((path) => commit === null || before.get(path) !== head.tree.get(path));
  return [
    ...[...changed].flatMap(([id, paths]) =>
      paths.map((path) =>
        warning(`${path} has changed since ${id} was ${last.how}: review it, or run \`${reopenCommand(id)}\`.`, path),
      ),
    ),
    ...later.map((path) => warning(`${path} has a change that was not ${last.how} with ${last.id}: review it.`, path)),
  ];
}

export async function backstop(ws: Workspace, baseRef: string, trustRoots: readonly string[]): Promise<Remark[]> {
  const [base, fork, head] = await Promise.all([
    readCommit(ws, requireCommit(ws, baseRef)),
    readCommit(ws, forkPoint(ws, baseRef)),
    readCommit(ws, requireCommit(ws, 'HEAD')),
  ]);
  const { pr, ...ledger } = await checkLedger({ ws, base, fork, head, changed: changedPaths(fork.tree, head.tree) });
  // The steps in a ledger that was tampered with cannot be trusted, so none is used.
  const worked = ledger.isRewritten ? [] : workedTickets(pr);
  const rest = await Promise.all([
    checkBaseRails(pr, worked),
    ...worked.map((ticket) => checkFrozenRails(pr, ticket, worked)),
    checkTickets(pr, worked),
    checkAccepted(pr, worked),
    checkSuppressions(pr, worked),
    checkTrustRoots(pr, trustRoots),
  ]);
  return screenRecord([...ledger.remarks, ...rest.flat()]);
}

/** A GitHub workflow command, on one line whatever the text holds. */
export function annotation({ level, text, file, line }: Remark): string {
  const property = (value: string): string => printable(value).replace(/[%\n:,]/g, encodeURIComponent);
  const place = file === undefined ? '' : ` file=${property(file)}${line === undefined ? '' : `,line=${line}`}`;
  return `::${level}${place}::${oneLine(screen(text), 1000).replaceAll('%', '%25')}`;
}
