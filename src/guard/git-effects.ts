// Changes that git made during a call by bringing in commits. They are not the model's edits.
import { join } from 'node:path';
import { lstat } from '../base/files.ts';
import { commitOf, gitList } from '../workspace/git.ts';
import { commitTree, listWorkTree, workTree } from '../workspace/tree.ts';
import { filesBroughtBy, type HeadMove, holdsModelCommits, incomingTip } from '../workspace/upstream.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface GitEffects {
  /** Arrived with a pull, merge or rebase. Even a guarded file stays so. */
  readonly isUpstream: (path: string) => boolean;
  /** That, or simply as another existing commit has it. It is no stray and gained no marker. */
  readonly isCheckedOut: (path: string) => boolean;
}

export const NO_GIT_EFFECTS: GitEffects = { isUpstream: () => false, isCheckedOut: () => false };

export const isMerging = ({ gitDir }: Workspace): boolean =>
  gitDir !== null && ['MERGE_HEAD', 'rebase-merge', 'rebase-apply'].some((name) => lstat(join(gitDir, name)));

export async function gitEffects(
  ws: Workspace,
  moves: readonly HeadMove[],
  wasMerging: boolean,
  began: number,
): Promise<GitEffects> {
  const head = commitOf(ws, 'HEAD');
  const listing = await listWorkTree(ws);
  const [tree, committed, unmerged] = await Promise.all([
    workTree(ws, listing),
    commitTree(ws, head),
    gitList(ws, ['ls-files', '-z', '--unmerged']),
  ]);
  const conflicted = new Set(unmerged.map((row) => row.slice(row.indexOf('\t') + 1)));
  const committedByHand = moves.some(({ subject }) => /^commit(?! \(merge\))/.test(subject));
  const arrivals = [
    ...moves.map((move) => ({ tip: incomingTip(ws, move), from: move.from })),
    { tip: commitOf(ws, 'MERGE_HEAD'), from: head },
  ];
  const upstream = new Set<string>();
  for (const { tip, from } of arrivals) {
    if (!tip || !from || holdsModelCommits(ws, tip, from, began)) continue;
    const [theirs, paths] = await Promise.all([commitTree(ws, tip), filesBroughtBy(ws, tip, from)]);
    const isMergeResult = (path: string): boolean =>
      conflicted.has(path) || (!committedByHand && tree.get(path) === listing.index.get(path));
    for (const path of paths) if (tree.get(path) === theirs.get(path) || isMergeResult(path)) upstream.add(path);
  }
  // An ignored file is in neither tree, which says nothing about it.
  const isAsCommitted = (path: string): boolean =>
    !committedByHand && tree.get(path) === committed.get(path) && (tree.has(path) || !lstat(join(ws.root, path)));
  // A rebase that stops halfway has taken the ticket's own commits away for now, and going on brings them back.
  const origin = wasMerging || isMerging(ws) ? await commitTree(ws, moves[0]?.from ?? head) : undefined;
  const isReplayed = (path: string): boolean =>
    origin !== undefined &&
    (conflicted.has(path) ||
      (origin.get(path) !== listing.index.get(path) && tree.get(path) === listing.index.get(path)) ||
      (wasMerging && tree.has(path) && isAsCommitted(path)));
  const isUpstream = (path: string): boolean => upstream.has(path) || isReplayed(path);
  return { isUpstream, isCheckedOut: (path) => isUpstream(path) || isAsCommitted(path) };
}
