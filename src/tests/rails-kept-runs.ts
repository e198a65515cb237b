// A ticket's latest test runs, each under a key made from the content that it ran on, so that none is run twice.

import { sha256 } from '../repo/base-hash.ts';
import { listNames, remove } from '../repo/files.ts';
import { fileNameOf } from '../repo/layout.ts';
import { localPath, type Workspace } from '../repo/workspace.ts';
import { readLocal, writeLocal } from '../repo/workspace-local-state.ts';

export type RunRole = 'census' | 'red' | 'proposed' | 'green' | 'checks' | 'pre-commit';

const folderOf = (ticket: string): string => `runs/${fileNameOf(ticket)}`;

export const runKey = (...parts: readonly unknown[]): string => sha256(JSON.stringify(parts)).slice(0, 32);

export const readRun = <T>(ws: Workspace, ticket: string, role: RunRole, key: string): T | undefined =>
  /^[0-9a-f]+$/.test(key) ? readLocal<T>(ws, `${folderOf(ticket)}/${role}-${key}.json`) : undefined;

/** The ticket's one kept run in that role, whatever it ran on. */
export function latestRun<T>(ws: Workspace, ticket: string, role: RunRole): T | undefined {
  const name = listNames(localPath(ws, folderOf(ticket))).find((file) => file.startsWith(`${role}-`));
  return name === undefined ? undefined : readLocal<T>(ws, `${folderOf(ticket)}/${name}`);
}

/** It takes the place of the ticket's earlier run in that role. */
export function keepRun(ws: Workspace, ticket: string, role: RunRole, key: string, run: object): void {
  const [folder, name] = [folderOf(ticket), `${role}-${key}.json`];
  writeLocal(ws, `${folder}/${name}`, run);
  for (const other of listNames(localPath(ws, folder)))
    if (other !== name && other.startsWith(`${role}-`)) remove(localPath(ws, folder, other));
}

export const forgetRuns = (ws: Workspace, ticket: string): void => remove(localPath(ws, folderOf(ticket)));
