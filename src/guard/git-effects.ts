// Changes that git made during a call by bringing in commits. They are not the model's edits.

import { lstat } from '../base/files.ts';
import { commitOf, git, gitList } from '../git/git.ts';
import { type GitOperation, isRebaseMove, operationInProgress } from '../git/operation.ts';
import { at } from '../git/repo.ts';
import { blobOf, commitTree, listWorkTree, type Tree, workTree } from '../git/tree.ts';
import { type HeadMove, holdsModelCommits, incomingChange, incomingTip } from '../workspace/upstream.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface GitEffects {
  /** The file arrived with a pull, merge or rebase. It is not put back, even if it is guarded. */
  readonly isUpstream: (path: string) => boolean;
  /** It is upstream's, or equals the commit that is checked out. It is not checked for scope or new markers. */
  readonly isCheckedOut: (path: string) => boolean;
}

export const NO_GIT_EFFECTS: GitEffects = { isUpstream: () => false, isCheckedOut: () => false };

/**
 * A rebase that stops halfway has taken the ticket's own commits away for now, and going on brings them back. Tells
 * whether a file is as one of the commits in play has it.
 */
async function versionsInRebase(
  ws: Workspace,
  { onto, origHead, autostash }: GitOperation,
): Promise<(path: string, entry: string | undefined) => boolean> {
  if (!onto || !origHead) return () => false;
  const commits = [onto, origHead, ...(autostash ? [autostash] : [])];
  const trees = await Promise.all(commits.map((commit) => commitTree(ws, commit)));
  const log = await git(ws, ['log', '-z', '--format=', '--raw', '--no-abbrev', '--no-renames', `${onto}..${origHead}`]);
  const between = new Set([...log.matchAll(/ (\w+) \w\0([^\0]*)\0/g)].map(([, id, path]) => `${id} ${path}`));
  return (path, entry) =>
    trees.some((tree) => tree.get(path) === entry) || between.has(`${blobOf(entry ?? '')} ${path}`);
}

/** A file counts as git's work only by its content. Being staged, or changed during a merge, proves nothing. */
export async function gitEffects(
  ws: Workspace,
  moves: readonly HeadMove[],
  before: GitOperation,
  began: number,
): Promise<GitEffects> {
  const head = commitOf(ws, 'HEAD');
  const now = operationInProgress(ws);
  const listing = await listWorkTree(ws);
  const [tree, committed, unmerged] = await Promise.all([
    workTree(ws, listing),
    commitTree(ws, head),
    gitList(ws, ['ls-files', '-z', '--unmerged']),
  ]);
  // An ignored file is in no tree, which says nothing about it.
  const equals = (path: string, other: Tree): boolean =>
    tree.get(path) === other.get(path) && (tree.has(path) || !lstat(at(ws, path)));
  const committedByHand = moves.some(({ subject }) => /^commit\b|\(continue\)/.test(subject));
  const isAsCommitted = (path: string): boolean => !committedByHand && equals(path, committed);
  const mergeBegan = now.mergeHead !== before.mergeHead && now.mergeHead !== undefined;
  const conflicted = new Set(
    mergeBegan || moves.length > 0 ? unmerged.map((row) => row.slice(row.indexOf('\t') + 1)) : [],
  );

  const upstream = new Set<string>();
  const arrivals = [
    ...moves
      .filter((move) => !/^(checkout|reset):/.test(move.subject))
      .map((move) => [incomingTip(ws, move), move.from]),
    [now.mergeHead ?? before.mergeHead, head],
  ];
  for (const [tip, from] of arrivals) {
    if (!tip || !from || holdsModelCommits(ws, tip, from, began)) continue;
    const [theirs, ours, paths] = await incomingChange(ws, tip, from);
    const isStagedByMerge = (path: string): boolean => mergeBegan && ours.has(path) && equals(path, listing.index);
    for (const path of paths)
      if (equals(path, theirs) || isAsCommitted(path) || isStagedByMerge(path)) upstream.add(path);
  }

  const started = moves.find((move) => isRebaseMove(move, 'start'));
  const rebase = before.onto ? before : now.onto ? now : { onto: started?.to, origHead: started?.from };
  const { onto, origHead = 'HEAD' } = rebase;
  const isOntoUpstream = moves.length > 0 && onto && !holdsModelCommits(ws, onto, origHead, began);
  const isInPlay = await versionsInRebase(ws, isOntoUpstream ? rebase : {});
  const isUpstream = (path: string): boolean =>
    upstream.has(path) ||
    conflicted.has(path) ||
    ((tree.has(path) || !lstat(at(ws, path))) &&
      isInPlay(path, tree.get(path)) &&
      (equals(path, listing.index) || rebase.autostash !== undefined));
  return { isUpstream, isCheckedOut: (path) => isUpstream(path) || isAsCommitted(path) };
}
