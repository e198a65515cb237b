// The calls to git that change a worktree, for `adlc-pi work`.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { AdlcError } from '../base/errors.ts';
import { listFirst } from '../base/text.ts';
import { gitList, isAncestor } from './git.ts';
import type { Repo } from './repo.ts';

interface Options {
  readonly input?: string;
  /** Off by default, because a hook may rewrite files that were reviewed. */
  readonly runsHooks?: boolean;
  /** Signs if the person's git does. Off by default, because signing may wait for a passphrase. */
  readonly isSigned?: boolean;
}

const settingsFor = ({ runsHooks, isSigned }: Options): string[] => [
  ...['-c', 'gc.auto=0', '-c', 'maintenance.auto=false'],
  ...(runsHooks ? [] : ['-c', 'core.hooksPath=/dev/null']),
  ...(isSigned ? [] : ['-c', 'commit.gpgSign=false']),
];

/** git gets a process group of its own, so that it ends its write even if we are interrupted or killed. */
export async function changeRepo(repo: Repo, args: readonly string[], options: Options = {}): Promise<void> {
  const child = spawn('git', [...settingsFor(options), ...args], {
    cwd: repo.root,
    env: { ...process.env, ADLC_MANIFEST_KEY: undefined },
    detached: process.platform !== 'win32',
  });
  let said = '';
  for (const stream of [child.stdout, child.stderr])
    stream.setEncoding('utf8').on('data', (text) => (said = (said + text).slice(-2000)));
  child.stdin.on('error', () => {}).end(options.input);
  const [code] = await once(child, 'close');
  if (code !== 0) throw new AdlcError(`git ${args[0]} failed: ${said.trim()}`);
}

let lastChange: Promise<unknown> = Promise.resolve();

/** One at a time, because `git worktree` fails when it meets another worktree that is half made. */
export function changeWorktrees(repo: Repo, args: readonly string[]): Promise<void> {
  const change = lastChange.then(() => changeRepo(repo, ['worktree', ...args]));
  lastChange = change.catch(() => {});
  return change;
}

export async function commitFiles(repo: Repo, paths: readonly string[], message: string): Promise<void> {
  const input = paths.map((path) => `${path}\0`).join('');
  await changeRepo(repo, ['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], { input });
  await changeRepo(repo, ['commit', '--quiet', '--file=-'], { input: message });
}

export class MergeConflict extends AdlcError {}

/** A merge that conflicts is undone. */
export async function mergeInto(repo: Repo, ref: string, message: string, options: Options = {}): Promise<void> {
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
