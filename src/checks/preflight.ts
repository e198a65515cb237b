// Checks that an agent can work here at all. No probe leaves anything behind.

import { accessSync, constants } from 'node:fs';
import { attempt } from '../base/errors.ts';
import { remove, tempNameFor, writeAtomic } from '../base/files.ts';
import { describeEnding, runCommand, succeeded } from '../base/run-command.ts';
import { askGit, commitOf } from '../git/git.ts';
import { at } from '../git/repo.ts';
import { settingsOrDefaults } from '../workspace/settings.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Probe {
  readonly name: string;
  readonly ok: boolean;
  readonly detail: string;
}

export async function preflight(
  ws: Workspace,
  options: { testCommand?: string; gh?: boolean; worktrees?: boolean; signal?: AbortSignal },
): Promise<Probe[]> {
  const tried = (name: string, detail: string, action: () => void): Probe => {
    const { error } = attempt(action);
    return { name, ok: error === undefined, detail: error ?? detail };
  };
  const ran = async (name: string, command: string): Promise<Probe> => {
    const { timeoutSeconds } = settingsOrDefaults(ws);
    const result = await runCommand(command, { cwd: ws.root, timeoutSeconds, signal: options.signal });
    return { name, ok: succeeded(result), detail: describeEnding(result) };
  };
  return [
    await ran('bash', 'bash -c true'),
    await ran('git', 'git rev-parse --is-inside-work-tree'),
    tried('write', 'the work tree takes new files', () => {
      const path = tempNameFor(at(ws, 'preflight'));
      writeAtomic(path, '');
      remove(path);
    }),
    tried('branch', 'a branch can be made', () => {
      if (!commitOf(ws, 'HEAD')) throw new Error('there is no commit to branch from');
      accessSync(at(ws, askGit(ws.root, ['rev-parse', '--git-path', 'refs']) ?? '.git/refs'), constants.W_OK);
    }),
    ...(options.worktrees ? [await ran('worktrees', 'git worktree list')] : []),
    ...(options.gh ? [await ran('gh', 'gh auth status')] : []),
    ...(options.testCommand ? [await ran('test-cmd', options.testCommand)] : []),
  ];
}
