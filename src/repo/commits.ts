// Where git stands. Whether that has changed is told from its files' times, with no process started.
import { join, resolve } from 'node:path';
import { lstat, readText, stampOf } from './files.ts';
import { commitOf, currentBranch } from './git.ts';
import { allTips, type Commit } from './git-commits.ts';
import { type GitOperation, operationInProgress } from './git-operation.ts';
import type { Repo } from './git-repo.ts';

export interface Position {
  readonly stamp: string;
  readonly head: string | null;
  readonly branch: string | null;
  readonly stash: string | null;
  readonly operation: GitOperation;
  readonly tips: readonly Commit[];
}

const OWN_FILES = ['HEAD', 'ORIG_HEAD', 'MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REBASE_HEAD', 'info/sparse-checkout'];
const REF_TABLES = 'reftable/tables.list';

/** The git folder that all work trees of a repository share. */
export const commonDirOf = (gitDir: string): string =>
  lstat(join(gitDir, 'commondir')) ? resolve(gitDir, readText(join(gitDir, 'commondir'))?.trim() ?? '') : gitDir;

/** Changes with every commit, checkout, reset, merge, rebase and stash. */
export function positionStamp({ gitDir }: Repo): string {
  if (!gitDir) return '';
  const ref = /^ref: (.+)$/m.exec(readText(join(gitDir, 'HEAD')) ?? '')?.[1] ?? 'HEAD';
  const common = commonDirOf(gitDir);
  return [
    ...[...OWN_FILES, REF_TABLES].map((name) => join(gitDir, name)),
    ...[ref, 'refs/heads', 'refs/stash', REF_TABLES].map((name) => join(common, name)),
  ]
    .map((path) => stampOf(path))
    .join();
}

const latest = new WeakMap<Repo, Position>();

/** The stamp misses a move of a branch that is not checked out, so `tips` is sure only with `isFresh`. */
export async function positionOf(repo: Repo, isFresh = false): Promise<Position> {
  const stamp = positionStamp(repo);
  const known = latest.get(repo);
  if (known?.stamp === stamp && !isFresh) return known;
  const [head = null, stash = null] = repo.gitDir ? ['HEAD', 'refs/stash'].map((ref) => commitOf(repo, ref)) : [];
  const operation = operationInProgress(repo);
  const position = {
    stamp,
    head,
    stash,
    branch: currentBranch(repo),
    operation,
    tips: head ? await allTips(repo) : [],
  };
  latest.set(repo, position);
  return position;
}
