import { resolve } from 'node:path';

export interface Repo {
  readonly root: string;
  /** This work tree's own git folder; null outside a repository. */
  readonly gitDir: string | null;
  readonly env: Readonly<NodeJS.ProcessEnv>;
  readonly ignoresCase: boolean;
  /** An index for git to read in place of the person's. */
  readonly indexFile?: string;
}

/** The absolute form of a repository path. */
export const at = (repo: Repo, path: string): string => resolve(repo.root, path);
