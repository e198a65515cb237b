import { readFileSync } from 'node:fs';
import { catching, codeOf, isSystemError } from './errors.ts';

/** Linux's view of a process: its state, and a start time that tells it from a later one with its id. */
function procStat(pid: number): { state: string; started: string } | undefined {
  const text = catching(isSystemError, () => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  return fields && { state: fields[0] ?? '', started: fields[19] ?? '0' };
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

/** Whether a name that begins with a process tag belongs to a running process. */
export function isRunning(name: string): boolean {
  const [tag, pid] = /^(\d+)-\d+/.exec(name) ?? [];
  return tag === PROCESS_TAG || (isAlive(Number(pid)) && tagOf(Number(pid)) === tag);
}
