// The kernel's layer: bubblewrap on Linux, and sandbox-exec on macOS, limit what a command may write.

import { spawnSync } from 'node:child_process';
import { at, isWithin, lstat, oneLine, shellQuote } from '../repo/index.ts';
import type { Policy } from './policy.ts';
import type { Script } from './shell/script.ts';

/** What a command may do at and below a real path. Of several zones that hold a path, the last decides. */
export interface Zone {
  readonly path: string;
  readonly access: 'write' | 'read' | 'none';
}

/** Each mount adds up to a millisecond to every command. */
export const MAX_MOUNTS = 200;

function mountOf({ path, access }: Zone): string[] {
  if (access === 'write') return ['--dev-bind-try', path, path];
  if (access === 'read') return ['--ro-bind-try', path, path];
  const stats = lstat(path);
  return !stats ? [] : stats.isDirectory() ? ['--tmpfs', path] : ['--ro-bind', '/dev/null', path];
}

const SEATBELT_RULES: Readonly<Record<Zone['access'], readonly string[]>> = {
  write: ['allow file-read-data file-write*'],
  read: ['allow file-read-data', 'deny file-write*'],
  none: ['deny file-read-data file-write*'],
};

/** The program and arguments that go before a command. The first zone must be the root. */
export function launcherFor(zones: readonly Zone[], platform: string = process.platform): string[] {
  if (platform !== 'darwin') return ['bwrap', ...zones.flatMap(mountOf), '--cap-drop', 'ALL'];
  // Paths go in as parameters, so that none is read as part of the profile.
  const rules = zones.flatMap(({ access }, index) =>
    SEATBELT_RULES[access].map((rule) => `(${rule} (subpath (param "P${index}")))`),
  );
  const parameters = zones.flatMap(({ path }, index) => ['-D', `P${index}=${path}`]);
  return ['sandbox-exec', ...parameters, '-p', `(version 1)(allow default)${rules.join('')}`];
}

/** The shell that runs the result is replaced by one of its own kind inside the sandbox. */
export const sandboxed = (zones: readonly Zone[], command: string): string =>
  `exec ${launcherFor(zones).map(shellQuote).join(' ')} "$0" -c ${shellQuote(command)}`;

export const EVERYWHERE: Zone = { path: '/', access: 'write' };

let probed: { problem: string | undefined } | undefined;

/** Why the sandbox cannot run on this machine, or nothing. */
export function sandboxProblem(): string | undefined {
  if (process.platform !== 'linux' && process.platform !== 'darwin') return 'it needs Linux or macOS';
  if (!probed) {
    const [program = '', ...args] = launcherFor([{ path: '/', access: 'read' }]);
    const run = spawnSync(program, [...args, 'true'], { encoding: 'utf8', timeout: 5000 });
    const name = program === 'bwrap' ? 'bubblewrap' : program;
    const isMissing = run.pid === 0 || run.pid === undefined;
    const problem = isMissing ? `${name} is not installed` : `${name} cannot start here: ${oneLine(run.stderr)}`;
    probed = { problem: run.status === 0 ? undefined : problem };
  }
  return probed.problem;
}

/** For the setting `sandbox`. Only what exists is mounted: a mount point for a missing file would be left behind. */
export function guardedZones({ ws, rails, roots, guardsRails }: Policy): Zone[] {
  const folders = guardsRails ? rails.wholeFolders() : [];
  const files = guardsRails ? rails.list().filter((path) => !folders.some((folder) => isWithin(path, folder))) : [];
  const paths = [...roots.keys(), ...folders, ...files]
    .map((path) => at(ws, path))
    .filter((path) => lstat(path)?.isSymbolicLink() === false);
  return [ws.local, ...paths].map((path) => ({ path, access: 'read' }));
}

/** Such a script may write the guarded files: a pull or rebase that cannot replace a rail would be left stuck halfway. */
export const onlyMovesHistory = ({ invocations }: Script): boolean =>
  invocations.some(
    ({ program, args }) => program === 'git' && args.some((arg) => /^(pull|merge|rebase)$/.test(arg ?? '')),
  ) && invocations.every(({ program }) => /^(git|tail|head|echo|cat|grep)$/.test(program));
