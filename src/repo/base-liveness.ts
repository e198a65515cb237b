import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { catching, codeOf, isSystemError } from './errors.ts';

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
