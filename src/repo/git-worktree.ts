// The calls to git that change a worktree, for `adlc-pi work`.

import pLimit from 'p-limit';
import { AdlcError } from './errors.ts';
import { type GitWrite, git, gitList, isAncestor } from './git.ts';
import type { Repo } from './git-repo.ts';
import { listFirst } from './text.ts';

export async function changeRepo(repo: Repo, args: readonly string[], write: GitWrite = {}): Promise<void> {
  await git(repo, args, { write });
}

const oneAtATime = pLimit(1);

/** One at a time, because `git worktree` fails when it meets another worktree that is half made. */
export function changeWorktrees(repo: Repo, args: readonly string[]): Promise<void> {
  return oneAtATime(() => changeRepo(repo, ['worktree', ...args]));
}

export async function commitFiles(repo: Repo, paths: readonly string[], message: string): Promise<void> {
  const input = paths.map((path) => `${path}\0`).join('');
  await git(repo, ['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], { input, write: {} });
  await git(repo, ['commit', '--quiet', '--file=-'], { input: message, write: {} });
}

export class MergeConflict extends AdlcError {}

/** A merge that conflicts is undone. */
export async function mergeInto(repo: Repo, ref: string, message: string, options: GitWrite = {}): Promise<void> {
  if (isAncestor(repo, ref, 'HEAD')) return;
  try {
    await changeRepo(repo, ['merge', '--quiet', '--ff', '--no-autostash', '--message', message, ref], options);
  } catch (error) {
    const conflicts = await gitList(repo, ['diff', '-z', '--name-only', '--diff-filter=U']);
    if (conflicts.length === 0) throw error;
    await changeRepo(repo, ['merge', '--abort']);
    throw new MergeConflict(`${message}: there is a conflict in ${listFirst(conflicts)}.`);
  }
}
