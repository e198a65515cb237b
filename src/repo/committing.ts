// The calls to git that make commits.

import { appendFileSync, cpSync, mkdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { AdlcError } from './errors.ts';
import { lstat, repoPath, stat } from './files.ts';
import { askGit, commitOf, type GitWrite, git, type Repo } from './git.ts';

/** An editor's own `git status` takes the index for a moment. */
const LOCK_WAIT_MS = 2000;
const RESET_PATHS = ['--literal-pathspecs', 'reset', '--quiet', '--pathspec-from-file=-', '--pathspec-file-nul'];

/** For a commit that is no one's work, and that must not need the person's identity. */
export const AS_NOBODY: readonly string[] = ['-c', 'user.name=adlc-pi', '-c', 'user.email=adlc-pi@localhost'];

const nulList = (paths: readonly string[]): string => paths.map((path) => `${path}\0`).join('');

export const gitPath = (repo: Repo, name: string): string =>
  resolve(repo.root, askGit(repo.root, ['rev-parse', '--git-path', name]) ?? join('.git', name));

/** The file that git would run. husky, lefthook and pre-commit each install one. */
export function preCommitHook(repo: Repo): string | undefined {
  const path = gitPath(repo, 'hooks/pre-commit');
  const stats = stat(path);
  const isRunnable = stats?.isFile() && (process.platform === 'win32' || (stats.mode & 0o111) !== 0);
  // husky installs a stub for every hook, which does nothing unless the project has a script of that name.
  const isIdleStub = /[\\/]\.husky[\\/]_[\\/]pre-commit$/.test(path) && !stat(join(path, '../../pre-commit'));
  return isRunnable && !isIdleStub ? path : undefined;
}

export async function stagePaths(repo: Pick<Repo, 'root' | 'indexFile'>, paths: readonly string[]): Promise<void> {
  const args = ['update-index', '--add', '--remove', '--replace', '-z', '--stdin'];
  await git(repo, args, { input: nulList(paths), write: {} });
}

/**
 * Makes the scratch copy at `root` look as a checkout does when `paths` are about to be committed on top of `base`,
 * with nothing else changed. Returns the copy's own `hook`.
 */
export async function stageForHook(
  repo: Repo,
  root: string,
  hook: string,
  base: string | null,
  paths: readonly string[],
): Promise<string> {
  const config = gitPath(repo, 'config');
  appendFileSync(join(root, '.git', 'config'), `[include]\npath = ${JSON.stringify(config)}\n[core]\nbare = false\n`);
  const inGitFolder = repoPath(dirname(config), hook);
  const place = inGitFolder === undefined ? repoPath(repo.root, hook) : `.git/${inGitFolder}`;
  const own = place === undefined ? hook : join(root, place);
  if (own !== hook && !stat(own)) cpSync(dirname(hook), dirname(own), { recursive: true, verbatimSymlinks: true });

  const copy = { root };
  await git(copy, ['add', '--all'], { write: {} });
  const unstage = base ? [...RESET_PATHS, base] : ['update-index', '--force-remove', '-z', '--stdin'];
  await git(copy, unstage, { input: nulList(paths), write: {} });
  await git(copy, [...AS_NOBODY, 'commit', '--quiet', '--allow-empty', '--message=Base'], { write: {} });
  await stagePaths(copy, paths);
  return stat(own) ? own : hook;
}

export async function requireFreeIndex(repo: Repo): Promise<void> {
  const lock = `${gitPath(repo, 'index')}.lock`;
  for (const deadline = Date.now() + LOCK_WAIT_MS; lstat(lock); await sleep(100))
    if (Date.now() > deadline)
      throw new AdlcError(`git's index is locked. If no other git command is running, remove ${lock}.`);
}

export interface CommitRequest {
  readonly paths: readonly string[];
  readonly message: string;
  /** Where the commit's own index goes. It must outlive a git that is still running: git takes a missing one for empty. */
  readonly indexFile: string;
  readonly signal?: AbortSignal;
}

/** Leaves the person's index alone. Throws with the hook's own words where one refuses. */
export async function commitPaths(repo: Repo, { paths, message, indexFile, signal }: CommitRequest): Promise<void> {
  const own = { ...repo, indexFile };
  mkdirSync(dirname(indexFile), { recursive: true });
  await git(own, ['read-tree', commitOf(repo, 'HEAD') ?? '--empty'], { write: {} });
  await stagePaths(own, paths);
  const write = { runsHooks: true, isSigned: true, keepsTerminal: true };
  await git(own, ['commit', '--quiet', '--cleanup=whitespace', '--file=-'], { input: message, signal, write });
}

/** Brings the person's index up to a commit of `commitPaths`. Until then it shows that commit as staged for undoing. */
export async function updateIndexFor(repo: Repo, commit: string): Promise<void> {
  const input = await git(repo, ['diff-tree', '-r', '-z', '--root', '--no-commit-id', '--name-only', commit]);
  await requireFreeIndex(repo);
  if (input !== '') await git(repo, RESET_PATHS, { input, write: {} });
}

// Commits that `adlc-pi work` makes, with no hook.

export async function changeRepo(repo: Repo, args: readonly string[], write: GitWrite = {}): Promise<void> {
  await git(repo, args, { write });
}

export async function commitFiles(repo: Repo, paths: readonly string[], message: string): Promise<void> {
  await stagePaths(repo, paths);
  await git(repo, ['commit', '--quiet', '--file=-'], { input: message, write: {} });
}

export const signsCommits = (repo: Repo): boolean =>
  askGit(repo.root, ['config', '--bool', 'commit.gpgSign']) === 'true';

/** A commit with the files of `source`, which is a commit or a tree. No ref moves. */
export async function commitTreeOn(
  repo: Repo,
  source: string,
  parents: readonly string[],
  message: string,
  { isSigned = false, env }: { readonly isSigned?: boolean; readonly env?: NodeJS.ProcessEnv } = {},
): Promise<string> {
  const flags = [...(isSigned ? ['-S'] : []), ...[...new Set(parents)].flatMap((parent) => ['-p', parent])];
  const write = { keepsTerminal: isSigned };
  return (await git(repo, ['commit-tree', ...flags, `${source}^{tree}`], { input: message, env, write })).trim();
}
