// Ends every process that a command started, even when this process is killed first.

import { spawn, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { catching, isSystemError } from './errors.ts';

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
