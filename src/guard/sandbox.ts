// The optional kernel layer: bubblewrap mounts the guarded files read-only around the model's shell.

import { spawnSync } from 'node:child_process';
import { at, isWithin, lstat, oneLine, shellQuote } from '../repo/index.ts';
import type { Policy } from './policy.ts';
import type { Script } from './shell/script.ts';

/** Each mount adds about a millisecond to every command. */
export const MAX_MOUNTS = 200;
const BASE = ['--dev-bind', '/', '/', '--cap-drop', 'ALL'];

let probed: { problem: string | undefined } | undefined;

/** Why the sandbox cannot run on this machine, or nothing. */
export function sandboxProblem(): string | undefined {
  if (process.platform !== 'linux') return 'it needs Linux';
  if (!probed) {
    const run = spawnSync('bwrap', [...BASE, 'true'], { encoding: 'utf8', timeout: 5000 });
    const problem = run.error
      ? 'bubblewrap is not installed (apt-get install bubblewrap)'
      : `bubblewrap cannot start here: ${oneLine(run.stderr)}`;
    probed = { problem: run.status === 0 ? undefined : problem };
  }
  return probed.problem;
}

/** Only what exists is mounted: a mount point for a missing file would be left behind as a placeholder. */
export function sandboxed(policy: Policy, command: string): { command: string; unmounted: number } {
  const { ws, rails, roots, guardsRails } = policy;
  const folders = guardsRails ? rails.wholeFolders() : [];
  const files = guardsRails ? rails.list().filter((path) => !folders.some((folder) => isWithin(path, folder))) : [];
  const paths = [...roots.keys(), ...folders, ...files]
    .map((path) => at(ws, path))
    .filter((path) => lstat(path)?.isSymbolicLink() === false);
  const mounts = [ws.local, ...paths.slice(0, MAX_MOUNTS)].flatMap((path) => ['--ro-bind-try', path, path]);
  return {
    command: `exec bwrap ${[...BASE, ...mounts].map(shellQuote).join(' ')} "\${BASH:-bash}" -c ${shellQuote(command)}`,
    unmounted: Math.max(0, paths.length - MAX_MOUNTS),
  };
}

/** Such a script runs outside the sandbox: a pull or rebase that cannot replace a rail would be left stuck halfway. */
export const onlyMovesHistory = ({ invocations }: Script): boolean =>
  invocations.some(
    ({ program, args }) => program === 'git' && args.some((arg) => /^(pull|merge|rebase)$/.test(arg ?? '')),
  ) && invocations.every(({ program }) => /^(git|tail|head|echo|cat|grep)$/.test(program));
