// Accept and commit: the ticket's files and its record, and none of the person's other changes.

import { messageOf } from '../base/errors.ts';
import { Globs } from '../base/glob.ts';
import { isText } from '../base/json.ts';
import { isWithin } from '../base/paths.ts';
import { fenced, joinLines, listFirst, oneLine } from '../base/text.ts';
import { commitPaths } from '../git/commit.ts';
import { commitOf, currentBranch } from '../git/git.ts';
import { isInProgress, operationInProgress } from '../git/operation.ts';
import { commitTree, uncommitted, workTree } from '../git/tree.ts';
import { railsOf } from '../rails/freeze.ts';
import { changeOf, idsWithSlices } from '../state/change.ts';
import { followsFromScope } from '../state/companions.ts';
import { amendmentsOf, modelStrays, withSliceFreezes, withSlices } from '../state/ownership.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { storePaths } from '../tickets/store.ts';
import { beginCall } from '../workspace/authority.ts';
import { codeChanges } from '../workspace/checkpoint.ts';
import type { Host } from '../workspace/host.ts';
import {
  evidenceDirOf,
  FINDINGS,
  LENS_NOTES,
  LESSONS,
  ROOT_LEDGER,
  SEGMENTS,
  specPathOf,
} from '../workspace/layout.ts';
import { isCache, isSnapshot } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';

/** A stray that the person made stays theirs, even where they waived it. */
function isTicketsOwn(ws: Workspace, active: ActiveTicket): (path: string) => boolean {
  const { freeze } = active.snapshot.context;
  const tickets = withSlices(active);
  const scope = new Globs(
    tickets.flatMap((ticket) => (ticket.scope?.length ? ticket.scope : '**')),
    ws.ignoresCase,
  );
  const rails = tickets.map((ticket) => railsOf(ws, ticket, freeze));
  const named = new Set([
    ...((freeze && withSliceFreezes(ws, active, freeze).written) ?? []),
    ...amendmentsOf(ws, active).flatMap(({ files }) => files),
    ...tickets.flatMap(({ id }) => [...modelStrays(ws, id)]),
  ]);
  return (path) =>
    !isCache(path) &&
    (scope.matches(path) ||
      rails.some((each) => each.has(path)) ||
      named.has(path) ||
      isSnapshot(path) ||
      followsFromScope(ws, scope, path));
}

/** Returns what happened, in words. The acceptance stands whether or not the commit is made. */
export async function commitTicket({ ws, signal }: Host, active: ActiveTicket): Promise<string> {
  const { id, title } = active.ticket;
  if (isInProgress(operationInProgress(ws)))
    return 'Nothing was committed, because git is in the middle of a merge or rebase.';
  const { baseline, paths, tree } = await changeOf(ws, active);
  // A slice is built to its parent's spec, and a parent answers for its slices.
  const family = [...idsWithSlices(active), active.ticket.sliceOf].filter(isText);
  const own = new Set(paths.filter(isTicketsOwn(ws, active)));
  const record = [
    ...storePaths(ws),
    ...family.flatMap((member) => [specPathOf(member), evidenceDirOf(member)]),
    ROOT_LEDGER,
    SEGMENTS,
    FINDINGS,
    LESSONS,
    LENS_NOTES,
  ];
  const all = (await uncommitted(ws, commitOf(ws, 'HEAD'))).map(([path]) => path);
  const isCommitted = (path: string): boolean => own.has(path) || record.some((root) => isWithin(path, root));
  const [dirty, left] = [all.filter(isCommitted), all.filter((path) => !isCommitted(path))];

  const [head, began] = await Promise.all([
    commitTree(ws, commitOf(ws, 'HEAD')),
    commitTree(ws, commitOf(ws, active.snapshot.context.base?.commit ?? 'HEAD')),
  ]);
  const mixed = dirty.filter(
    (path) => own.has(path) && head.get(path) === began.get(path) && baseline.tree.get(path) !== head.get(path),
  );
  if (mixed.length > 0)
    return `Nothing was committed: ${listFirst(mixed)} also holds uncommitted changes from before the ticket. Commit what you want of it, together with .adlc/.`;
  const endCall = beginCall(ws);
  try {
    const commit = await commitPaths(ws, dirty, `${oneLine(title)}\n\nADLC-Ticket: ${oneLine(id)}\n`, signal);
    const [committed, onDisk] = [await commitTree(ws, commitOf(ws, 'HEAD')), await workTree(ws)];
    const rewritten = [
      ...new Set([
        ...codeChanges(ws, tree, onDisk),
        ...codeChanges(ws, head, committed).filter((path) => !dirty.includes(path)),
      ]),
    ];
    return joinLines(
      `Committed as ${commit}.`,
      currentBranch(ws) === null && 'HEAD is detached, so it is on no branch: `git switch -c <name>` keeps it.',
      rewritten.length > 0 &&
        `A git hook changed or added ${listFirst(rewritten)} after you accepted, so look at that.`,
      left.length > 0 && `Not the ticket's, and left as it was: ${listFirst(left)}`,
    );
  } catch (error) {
    return `The commit was refused, so the files are left uncommitted.\n${fenced('What git said', messageOf(error))}`;
  } finally {
    endCall();
  }
}
