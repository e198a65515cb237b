// Names the source that is not what the person accepted.

import { jsonValueOf } from '../base/reformatted.ts';
import { commitOf } from '../git/git.ts';
import { commitTree } from '../git/tree.ts';
import { entriesFor } from '../ledger/ledger.ts';
import { filesIn, inputsOf, type ReviewedFile } from '../record/reviewed-files.ts';
import { contentRevision, isCodeIn } from '../workspace/revision.ts';
import { blobsAt, type PullRequest, type Remark, warning } from './pull-request.ts';
import type { WorkedTicket } from './worked-tickets.ts';

/** The files of the review that the person accepted, from the list in its evidence. */
async function reviewedFiles({ ws, head }: PullRequest, id: string): Promise<ReviewedFile[]> {
  const path = String(inputsOf(entriesFor(head.ledger, id).findLast(({ type }) => type === 'p5-complete')).path ?? '');
  return filesIn(jsonValueOf(path, (await blobsAt(ws, head.tree, [path])).get(path)));
}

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

  const reviewed = new Map<string, ReviewedFile & { id: string }>();
  for (const { id } of acceptances)
    for (const file of await reviewedFiles(pr, id)) reviewed.set(file.path, { ...file, id });
  const commit = commitOf(ws, last.step.checkpoint?.commit ?? '');
  const committed = await commitTree(ws, commit);
  const changed = new Set(pr.changed);
  return [...new Set([...changed, ...reviewed.keys()])].filter(isCodeIn(ws)).flatMap((path) => {
    const [file, now] = [reviewed.get(path), head.tree.get(path) ?? null];
    if (!file) {
      const isOlder = commit !== null && (committed.get(path) ?? null) === now;
      return isOlder ? [] : warning(`${path} has a change that was not accepted with ${last.id}: review it.`, path);
    }
    const isBaseBranchs = !changed.has(path) && (fork.tree.get(path) ?? null) !== file.before;
    return now === file.after || isBaseBranchs
      ? []
      : warning(`${path} has changed since ${file.id} was accepted: review it.`, path);
  });
}
