// A commit, checked out and installed afresh. Unlike a scratch copy, it has nothing that only this checkout has.

import { cpSync } from 'node:fs';
import { basename, join } from 'node:path';
import { nameOf } from '../repo/base-paths.ts';
import { withTempFolder } from '../repo/base-temp-folder.ts';
import { lstat, remove, stat } from '../repo/files.ts';
import { git, gitList } from '../repo/git.ts';
import type { Repo } from '../repo/git-repo.ts';
import { at } from '../repo/git-repo.ts';
import type { Workspace } from '../repo/workspace.ts';
import { workspaceAt } from '../repo/workspace.ts';
import { createRepository } from './copies.ts';

/** Settings that git ignores. They belong to the machine, as its databases and compilers do. */
const LOCAL_SETTINGS = ':(glob)**/.env*';

/** The copy is a repository of its own. Its files come through the person's git, so that filters such as LFS apply. */
export function withCleanCopy<T>(ws: Workspace, commit: string, action: (copy: Workspace) => Promise<T>): Promise<T> {
  return withTempFolder('adlc-pi-clean-', async (folder) => {
    const root = join(folder, basename(ws.root));
    await createRepository(ws, root, commit);
    const settings = ['core.sparseCheckout', 'core.splitIndex', 'core.fsmonitor', 'submodule.recurse'];
    const args = [...settings.flatMap((name) => ['-c', `${name}=false`]), `--work-tree=${root}`];
    await git({ ...ws, indexFile: join(root, '.git', 'index') }, [...args, 'read-tree', '--reset', '-u', commit], {
      write: {},
    });
    return action(workspaceAt(root, { ...ws.env, ADLC_TICKET: undefined }, ws.key));
  });
}

/** The ignored .env files of a checkout, outside its ignored folders. */
export async function localSettings(ws: Workspace): Promise<string[]> {
  const args = ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory', '--', LOCAL_SETTINGS];
  return (await gitList(ws, args)).filter((path) => /^\.env($|\.)/.test(nameOf(path)) && stat(at(ws, path))?.isFile());
}

export function copyFiles(from: Repo, to: Repo, paths: readonly string[]): void {
  for (const path of paths) {
    remove(at(to, path));
    if (lstat(at(from, path))) cpSync(at(from, path), at(to, path), { recursive: true, verbatimSymlinks: true });
  }
}
