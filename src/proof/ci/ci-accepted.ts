// Names the source that is not what the person accepted.

import { commitOf } from '../../repo/git.ts';
import { contentRevision } from '../../repo/revision.ts';
import { commitTree } from '../../repo/tree.ts';
import { checkoutOfCommit, driftOf } from '../record-drift.ts';
import { reopenCommand } from '../report-text.ts';
import type { WorkedTicket } from './ci-worked-tickets.ts';
import { type PullRequest, type Remark, warning } from './pull-request.ts';

export async function checkAccepted(pr: PullRequest, worked: readonly WorkedTicket[]): Promise<Remark[]> {
  const { ws, fork, head } = pr;
  const acceptances = worked
    .flatMap(({ id, steps, snapshot: { context } }) => {
      const step = context.accepted && steps.findLast(({ event }) => event.type === 'person.accepted');
      return step ? { id, step, revision: context.accepted } : [];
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
        warning(`${path} has changed since ${id} was accepted: review it, or run \`${reopenCommand(id)}\`.`, path),
      ),
    ),
    ...later.map((path) => warning(`${path} has a change that was not accepted with ${last.id}: review it.`, path)),
  ];
}
