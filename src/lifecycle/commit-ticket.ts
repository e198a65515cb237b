// Accept and commit: the ticket's files and its record, and none of the person's other changes.

import { messageOf } from '../base/errors.ts';
import { isWithin } from '../base/paths.ts';
import { fenced, joinLines, listFirst, oneLine } from '../base/text.ts';
import { commitPaths } from '../git/commit.ts';
import { commitOf } from '../git/git.ts';
import { isInProgress, operationInProgress } from '../git/operation.ts';
import { commitTree, uncommitted } from '../git/tree.ts';
import { followsFromScope } from '../rails/companions.ts';
import { railsOf } from '../rails/freeze.ts';
import { modelStrays } from '../rails/strays.ts';
import { scopeOf } from '../rails/written-rails.ts';
import { changeOf } from '../state/change.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { storePaths } from '../tickets/store.ts';
import { beginCall } from '../workspace/authority.ts';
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
  const { freeze, amendments } = active.snapshot.context;
  const [scope, rails] = [scopeOf(ws, active), railsOf(ws, active.ticket, freeze)];
  const named = new Set([...amendments.flatMap(({ files }) => files), ...modelStrays(ws, active.ticket.id)]);
  return (path) =>
    !isCache(path) &&
    (scope.matches(path) ||
      rails.has(path) ||
      named.has(path) ||
      isSnapshot(path) ||
      followsFromScope(ws, scope, path));
}

/** Returns what happened, in words. The acceptance stands whether or not the commit is made. */
export async function commitTicket({ ws, signal }: Host, active: ActiveTicket): Promise<string> {
  const { id, title } = active.ticket;
  if (isInProgress(operationInProgress(ws)))
    return 'Nothing was committed, because git is in the middle of a merge or rebase.';
  const { baseline, paths } = await changeOf(ws, active);
  const own = new Set(paths.filter(isTicketsOwn(ws, active)));
  const record = [
    ...storePaths(ws),
    specPathOf(id),
    evidenceDirOf(id),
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
    return joinLines(
      `Committed as ${commit}.`,
      left.length > 0 && `Not the ticket's, and left as it was: ${listFirst(left)}`,
    );
  } catch (error) {
    return `The commit was refused, so the files are left uncommitted.\n${fenced('What git said', messageOf(error))}`;
  } finally {
    endCall();
  }
}
