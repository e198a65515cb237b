// Committing some paths and nothing else, through the project's hooks. The person's index keeps its other entries.

import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { AdlcError } from '../base/errors.ts';
import { MIB } from '../base/files.ts';
import { withTempFolder } from '../base/temp-folder.ts';
import { commitOf } from './git.ts';
import type { Repo } from './repo.ts';

const MAX_HOOK_OUTPUT_BYTES = 64 * MIB;

/** Returns the commit's short id. Throws with the hook's own words where one refuses. */
export async function commitPaths(
  repo: Repo,
  paths: readonly string[],
  message: string,
  signal?: AbortSignal,
): Promise<string> {
  const git = async (args: readonly string[], input = '', env: NodeJS.ProcessEnv = {}): Promise<string> => {
    const options = {
      cwd: repo.root,
      env: { ...process.env, ADLC_MANIFEST_KEY: undefined, ...env },
      signal,
      maxBuffer: MAX_HOOK_OUTPUT_BYTES,
    };
    const running = promisify(execFile)('git', args, options);
    running.child.stdin?.on('error', () => {}).end(input);
    const { stdout } = await running.catch((cause) => {
      throw new AdlcError(`${cause.stdout ?? ''}${cause.stderr ?? ''}`.trim().slice(-2000) || cause.message, { cause });
    });
    return stdout.trim();
  };
  const listed = paths.map((path) => `${path}\0`).join('');
  await withTempFolder('adlc-pi-index-', async (folder) => {
    const ownIndex = { GIT_INDEX_FILE: join(folder, 'index') };
    await git(['read-tree', commitOf(repo, 'HEAD') ?? '--empty'], '', ownIndex);
    await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], listed, ownIndex);
    await git(['commit', '--quiet', '--file=-'], message, ownIndex);
  });
  // A hook may have added files of its own, which would otherwise show as staged for removal.
  const committed = await git(['diff-tree', '-r', '-z', '--root', '--no-commit-id', '--name-only', 'HEAD']);
  await git(['--literal-pathspecs', 'reset', '--quiet', '--pathspec-from-file=-', '--pathspec-file-nul'], committed);
  return git(['rev-parse', '--short', 'HEAD']);
}
