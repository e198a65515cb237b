// The merge or rebase that git has stopped in the middle of, if any.
import { join } from 'node:path';
import { lstat, readBytes } from './files.ts';
import type { Repo } from './git-repo.ts';

export interface GitOperation {
  readonly mergeHead?: string;
  /** This and the next two are set only during a rebase. */
  readonly onto?: string;
  readonly origHead?: string;
  readonly autostash?: string;
}

export function operationInProgress({ gitDir }: Repo): GitOperation {
  if (gitDir === null) return {};
  const idIn = (...parts: string[]): string | undefined =>
    lstat(join(gitDir, ...parts)) &&
    /^(?:commit )?([0-9a-f]{40,})$/m.exec(readBytes(join(gitDir, ...parts))?.toString() ?? '')?.[1];
  const rebase = ['rebase-merge', 'rebase-apply'].find((folder) => lstat(join(gitDir, folder)));
  return {
    // A squash merge leaves no MERGE_HEAD, but its message begins with the commit.
    mergeHead: idIn('MERGE_HEAD') ?? idIn('SQUASH_MSG'),
    ...(rebase && {
      onto: idIn(rebase, 'onto'),
      origHead: idIn(rebase, 'orig-head'),
      autostash: idIn(rebase, 'autostash'),
    }),
  };
}

export const isInProgress = ({ mergeHead, onto }: GitOperation): boolean =>
  mergeHead !== undefined || onto !== undefined;

export const REBASE_IN_PROGRESS =
  'A rebase has stopped halfway, so the ticket’s files may be missing for now. Finish it (git rebase --continue or --abort) first.';
