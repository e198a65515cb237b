// For a person who is away: keeping their laptop awake.

import { spawn } from 'node:child_process';

const INHIBITORS: Partial<Record<NodeJS.Platform, readonly string[]>> = {
  darwin: ['caffeinate', '-i', '-s'],
  linux: ['systemd-inhibit', '--what=idle:sleep', '--who=adlc-pi', '--why=Tickets are being built'],
};

/** Returns the function that lets the machine sleep again. `failed` is told if it cannot be kept awake. */
export function stayAwake(failed: (why: string) => void): () => void {
  const [program, ...args] = INHIBITORS[process.platform] ?? [];
  if (!program) {
    failed('there is no way to on this system');
    return () => {};
  }
  // The hold lasts as long as `cat`, whose input closes when this process ends, even by a kill.
  const child = spawn(program, [...args, 'cat'], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  child.on('error', () => failed(`${program} is not installed`));
  child.on('exit', (code) => code && failed(`${program} exited ${code}`));
  child.stdin.on('error', () => {});
  child.unref();
  return () => void child.stdin.end();
}
