// Checkouts inside the work tree: submodules, and linked work trees that were put there.
import { join, resolve } from 'node:path';
import { ancestorsOf } from './base-paths.ts';
import { lstat, readText } from './files.ts';
import { at, type Repo } from './git-repo.ts';

export function gitDirAt(folder: string): string | undefined {
  const dotGit = join(folder, '.git');
  if (!lstat(dotGit)?.isFile()) return lstat(join(dotGit, 'HEAD')) && dotGit;
  const target = /^gitdir: (.+)$/m.exec(readText(dotGit) ?? '')?.[1];
  return target && resolve(folder, target.trim());
}

/** Undefined for a plain folder, and for a submodule that is not checked out. */
export function checkoutAt(repo: Repo, folder: string): Repo | undefined {
  const gitDir = gitDirAt(at(repo, folder));
  return gitDir && lstat(join(gitDir, 'HEAD')) ? { ...repo, root: at(repo, folder), gitDir } : undefined;
}

/** The outermost folder above a path that is a checkout of its own. */
export const checkoutAbove = (repo: Repo, path: string): string | undefined =>
  ancestorsOf(path).find((folder) => checkoutAt(repo, folder));

export const isInLinkedWorkTree = (repo: Repo, path: string): boolean =>
  ancestorsOf(path).some((folder) => {
    const gitDir = checkoutAt(repo, folder)?.gitDir;
    return gitDir && lstat(join(gitDir, 'commondir'));
  });
