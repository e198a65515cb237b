// Running commands, ending all that they start, and telling whether a process still runs.

import { AsyncLocalStorage } from 'node:async_hooks';
import { spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, readFileSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { AdlcError, catching, codeOf, isSystemError } from './errors.ts';
import { listNames, MIB, remove, stat } from './files.ts';

// Ends every process that a command started, even when this process is killed first.

/**
 * Reads a mark and a process group, and waits for its input to close, which the kernel does if we die. It then kills
 * the group, each process whose environment holds the mark, and their descendants, until no more appear.
 */
const WATCHDOG = String.raw`
read -r mark; read -r group; read -r _
[ -n "$mark" ] || exit
for round in 1 2 3 4 5 6 7 8; do
  if [ -r /proc/$$/stat ]; then
    # A process that is older than this one cannot be the command's.
    rows=$(cat /proc/$$/stat /proc/[0-9]*/stat |
      awk '{ pid = $1; sub(/.*\) /, "") } NR == 1 { since = $20 } $20 >= since && $1 != "Z" { print pid, $2, $3 }')
    marked=$(grep -l "$mark" /dev/null $(echo "$rows" | awk '{ print "/proc/" $1 "/environ" }') | cut -d/ -f3)
  else
    rows=$(ps -ax -o pid= -o ppid= -o pgid=)
    marked=$(ps -axEww -o pid= -o command= | grep "$mark[=]" | awk '{ print $1 }')
  fi
  pids=$(printf '%s\n' "$marked" "$rows" | awk -v group="$group" '
    NF == 1 || (NF == 3 && $3 == group) { ours[$1] }
    NF == 3 { parent[$1] = $2 }
    END {
      do { more = 0; for (pid in parent) if (!(pid in ours) && (parent[pid] in ours)) { ours[pid]; more = 1 } } while (more)
      for (pid in ours) print pid
    }')
  [ -n "$pids" ] || break
  kill -s KILL $pids
done
[ -z "$group" ] || kill -s KILL -- "-$group"
`;

export interface ProcessTree {
  /** Marks the command's processes, so that one that left its group and lost its parent is still known. */
  readonly env: NodeJS.ProcessEnv;
  /** Names the command's process, which leads a process group. */
  adopt(pid: number | undefined): void;
  end(): Promise<void>;
}

function windowsTree(): ProcessTree {
  let root: number | undefined;
  const kill = (): void => void (root && spawnSync('taskkill', ['/pid', String(root), '/t', '/f']));
  process.once('exit', kill);
  return {
    env: {},
    adopt(pid) {
      root = pid;
    },
    async end() {
      process.off('exit', kill);
      kill();
    },
  };
}

/** Call it before the command starts, and call `end` however the command ends. */
export function watchProcessTree(): ProcessTree {
  if (process.platform === 'win32') return windowsTree();
  // Each command has a variable of its own, so one that runs inside another carries both marks.
  const mark = `ADLC_COMMAND_${randomBytes(12).toString('hex')}`;
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG], {
    cwd: '/',
    env: { PATH: `/usr/bin:/bin:${process.env.PATH}` },
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  const finished = new Promise((resolve) => watchdog.on('exit', resolve).on('error', resolve));
  watchdog.stdin.on('error', () => {}).write(`${mark}\n`);
  let group: number | undefined;
  return {
    env: { [mark]: '1' },
    adopt(pid) {
      group = pid;
      watchdog.stdin.write(`${pid ?? ''}\n`);
    },
    async end() {
      watchdog.stdin.end();
      await finished;
      // Someone may have killed the watchdog. The group is usually gone, which is an error here.
      catching(isSystemError, () => group && process.kill(-group, 'SIGKILL'));
    },
  };
}

/** With one of these, a model or the code that it wrote could push, merge and answer in the person's name. */
export const FORGE_TOKENS = [
  'GH_TOKEN',
  'GITHUB_TOKEN',
  'GH_ENTERPRISE_TOKEN',
  'GITHUB_ENTERPRISE_TOKEN',
  'GITEA_TOKEN',
];
export const WITHOUT_FORGE_TOKENS: NodeJS.ProcessEnv = Object.fromEntries(
  FORGE_TOKENS.map((name) => [name, undefined]),
);

const MAX_OUTPUT_BYTES = 32 * MIB;
/** How long a finished command's background jobs may hold its output open. */
const DRAIN_MS = 250;

export interface CommandResult {
  readonly command: string;
  readonly ending: 'exited' | 'timed out' | 'aborted' | 'killed';
  readonly code: number | null;
  /** Both streams, in order of arrival. Past the limit only the end is kept. */
  readonly output: string;
  readonly truncated: boolean;
}

export interface CommandOptions {
  readonly cwd: string;
  readonly timeoutSeconds: number;
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  readonly onOutput?: (text: string) => void;
  /** Gets all of standard output, however large. */
  readonly onStdout?: (text: string) => void;
}

const wrapper = new AsyncLocalStorage<(command: string) => string>();

/** Whatever `action` runs through `runCommand`, at any depth, is first passed through `wrap`. */
export const wrappingCommands = <T>(wrap: (command: string) => string, action: () => Promise<T>): Promise<T> =>
  wrapper.run(wrap, action);

/** Runs a shell command with `CI=1` and no input. Every process that it starts ends with it. */
export async function runCommand(command: string, options: CommandOptions): Promise<CommandResult> {
  if (options.signal?.aborted) return { command, ending: 'aborted', code: null, output: '', truncated: false };
  const tree = watchProcessTree();
  try {
    return await runIn(tree, command, options);
  } finally {
    await tree.end();
  }
}

let gitShell: string | undefined;

/** Commands are written and quoted for sh on every system. On Windows that is the one that comes with git. */
function commandShell(): string | true {
  if (process.platform !== 'win32') return true;
  gitShell ||= spawnSync('git', ['var', 'GIT_SHELL_PATH'], { encoding: 'utf8' }).stdout?.trim();
  if (!gitShell) throw new AdlcError('On Windows, commands run in the shell of Git for Windows 2.42 or later.');
  return gitShell;
}

function runIn(tree: ProcessTree, command: string, options: CommandOptions): Promise<CommandResult> {
  const { cwd, signal } = options;
  const child = spawn(wrapper.getStore()?.(command) ?? command, {
    cwd,
    env: {
      ...process.env,
      ...options.env,
      ...tree.env,
      CI: '1',
      ...WITHOUT_FORGE_TOKENS,
      ADLC_MANIFEST_KEY: undefined,
      NODE_TEST_CONTEXT: undefined,
    },
    shell: commandShell(),
    detached: process.platform !== 'win32',
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  tree.adopt(child.pid);
  const chunks: string[] = [];
  let size = 0;
  let truncated = false;
  let stopped: CommandResult['ending'] | undefined;
  const stop = (ending: CommandResult['ending']) => (): void => {
    stopped = ending;
    void tree.end();
  };
  const onAbort = stop('aborted');
  const timer = setTimeout(stop('timed out'), options.timeoutSeconds * 1000);
  signal?.addEventListener('abort', onAbort);
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      chunks.push(text);
      for (size += text.length; size > MAX_OUTPUT_BYTES; truncated = true) size -= chunks.shift()?.length ?? size;
      options.onOutput?.(text);
      if (stream === child.stdout) options.onStdout?.(text);
    });
  }
  return new Promise((resolve, reject) => {
    const release = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener('abort', onAbort);
    };
    child.on('error', (error) => {
      release();
      reject(error);
    });
    child.on('exit', () => {
      release();
      const cut = setTimeout(() => {
        child.stdout.destroy();
        child.stderr.destroy();
      }, DRAIN_MS);
      child.on('close', (code) => {
        clearTimeout(cut);
        // A shell reports a child that a signal ended as 128 plus the signal's number.
        const signalled = code === null || [129, 130, 131, 134, 137, 139, 143].includes(code);
        const ending = stopped ?? (signalled ? 'killed' : 'exited');
        resolve({ command, ending, code, output: chunks.join(''), truncated });
      });
    });
  });
}

export const succeeded = (result: CommandResult): boolean => result.ending === 'exited' && result.code === 0;

/** The command ran to its end and failed. A time-out, a signal or a missing program does not count. */
export const failedCleanly = (result: CommandResult): boolean =>
  result.ending === 'exited' && ![0, 126, 127].includes(result.code ?? 0);

export function describeEnding({ command, ending, code }: CommandResult): string {
  if (ending !== 'exited') return `\`${command}\` ${ending === 'timed out' ? ending : `was ${ending}`}`;
  return `\`${command}\` ${code === 126 || code === 127 ? `could not be run (exit ${code})` : `exited ${code}`}`;
}

/** Linux's view of a process: its state, and a start time that tells it from a later one with its id. */
function procStat(pid: number): { state: string; parent: string; started: string } | undefined {
  const text = catching(isSystemError, () => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  return fields && { state: fields[0] ?? '', parent: fields[1] ?? '0', started: fields[19] ?? '0' };
}

export function isAlive(pid: number): boolean {
  if (!Number.isInteger(pid) || pid <= 0) return false;
  try {
    process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
  return procStat(pid)?.state !== 'Z';
}

const tagOf = (pid: number): string => `${pid}-${procStat(pid)?.started ?? 0}`;

/** Names this process in file names. */
export const PROCESS_TAG: string = tagOf(process.pid);

const parentOf = (pid: number): number =>
  Number(procStat(pid)?.parent ?? spawnSync('ps', ['-o', 'ppid=', '-p', String(pid)], { encoding: 'utf8' }).stdout);

/** The tags of the processes that this one descends from. On Windows only its parent is known. */
export function ancestorTags(): string[] {
  const tags: string[] = [];
  for (let pid = process.ppid; pid > 0; pid = parentOf(pid)) tags.push(tagOf(pid));
  return tags;
}

/** Whether a name that begins with a process tag belongs to a running process. */
export function isRunning(name: string): boolean {
  const [tag, pid] = /^(\d+)-\d+/.exec(name) ?? [];
  return tag === PROCESS_TAG || (isAlive(Number(pid)) && tagOf(Number(pid)) === tag);
}

/** Runs `action` in a new folder and removes it afterwards. Folders left by killed processes are removed too. */
export async function withTempFolder<T>(prefix: string, action: (folder: string) => T | Promise<T>): Promise<T> {
  for (const name of listNames(tmpdir())) {
    const owner = name.startsWith(prefix) ? name.slice(prefix.length) : '';
    // It may be another user's, which is not ours to remove.
    if (/^\d+-\d+\./.test(owner) && !isRunning(owner)) catching(isSystemError, () => remove(join(tmpdir(), name)));
  }
  const folder = realpathSync(mkdtempSync(join(tmpdir(), `${prefix}${PROCESS_TAG}.`)));
  try {
    return await action(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

/** Whether `program` is in the project's own `folder` or on the search path, under any of its Windows names too. */
export const isInstalled = (program: string, folder: string, searchPath = ''): boolean =>
  [folder, ...searchPath.split(delimiter)].some((place) =>
    ['', '.exe', '.cmd'].some((suffix) => stat(resolve(place, program + suffix))),
  );
