// A program that the driver starts in a ticket's worktree. Its subprocesses end when it or the driver does.

import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { watchProcessTree } from '../../repo/base-process-tree.ts';
import type { Workspace } from '../../repo/workspace.ts';

export interface Child {
  readonly process: ChildProcessWithoutNullStreams;
  /** How it ended, with the end of its standard error. It settles once its descendants are gone too. */
  readonly ended: Promise<{ isClean: boolean; how: string }>;
  kill(): Promise<void>;
}

export function startChild(
  ws: Workspace,
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv = {},
): Child {
  const tree = watchProcessTree();
  const child = spawn(program, args, {
    cwd: ws.root,
    env: { ...ws.env, PWD: ws.root, ...env, ...tree.env },
    detached: process.platform !== 'win32',
  });
  tree.adopt(child.pid);
  let stderr = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr = (stderr + text).slice(-1000)));
  child.stdin.on('error', () => {});
  const exited = new Promise<string>((resolve) => {
    child.on('error', ({ message }) => resolve(`could not be started (${message})`));
    child.on('exit', (code, signal) => resolve(signal ? `was killed by ${signal}` : `exited ${code}`));
  });
  const ended = exited.then(async (how) => {
    await tree.end();
    return { isClean: child.exitCode === 0, how: `${how}. ${stderr}`.trim() };
  });
  return { process: child, ended, kill: tree.end };
}
