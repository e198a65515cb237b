// A stray is a changed file that the ticket may not write. Only those that the model made are the model's to undo.
import { fileNameOf } from '../workspace/layout.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

const fileOf = (ticket: string): string => `strays/${fileNameOf(ticket)}.json`;

export const modelStrays = (ws: Workspace, ticket: string): Set<string> =>
  new Set(readLocal<string[]>(ws, fileOf(ticket)));

export function rememberModelStrays(ws: Workspace, ticket: string, paths: readonly string[]): void {
  if (paths.length > 0) writeLocal(ws, fileOf(ticket), [...modelStrays(ws, ticket).union(new Set(paths))]);
}
