// Local state across the linked worktrees of one repository.

import { join, resolve } from 'node:path';
import { listNames, readText } from './files.ts';
import type { Workspace } from './workspace.ts';

const LOCAL = 'adlc-pi';

/** The local state of the main worktree, which every linked one can reach. */
export function sharedPath({ gitDir, local }: Workspace, ...parts: readonly string[]): string {
  const common = gitDir && readText(join(gitDir, 'commondir'))?.trim();
  return join(gitDir && common ? resolve(gitDir, common, LOCAL) : local, ...parts);
}

export function everyLocalFolder(ws: Workspace): string[] {
  const linked = sharedPath(ws, '..', 'worktrees');
  return [sharedPath(ws), ...listNames(linked).map((name) => join(linked, name, LOCAL))];
}
