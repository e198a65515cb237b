// Files that the model wrote where no diff shows them: ignored files, installed packages, and notes in .adlc and .omo.
import { lstat } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { isOurs } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache } from '../repo/workspace-path-kinds.ts';
import { type IgnoredWrite, readLocalRecord, updateLocalRecord } from './local-record.ts';

const CODE =
  /\.([cm]?[jt]sx?|vue|svelte|astro|py[ix]?|rb|php|pl|lua|r|jl|go|rs|zig|swift|dart|java|kts?|scala|groovy|clj|cs|fs|exs?|erl|hs|ml|[ch](c|h|pp|xx)?|mm?|(ba|z)?sh|ps1|sql)$/i;
const INSTALLED_PACKAGE = /(^|\/)(node_modules|\.?venv|site-packages|vendor|\.yarn)\//;

export const isInstalledPackage = (path: string): boolean => INSTALLED_PACKAGE.test(path);

/** `isCache` counts all of node_modules, but an edit of a package there changes what the tests run. */
const isDisposable = (path: string): boolean =>
  isCache(path.replaceAll('node_modules/', '')) || /(^|\/)\.cache\//.test(path);

function stampAt(ws: Workspace, path: string): string | undefined {
  const stats = lstat(at(ws, path));
  return stats && `${stats.size}:${stats.mtimeMs}`;
}

/** `writes` are hidden files that a call named and changed, so none is the output of a build or an install. */
export function rememberIgnoredWrites(ws: Workspace, ticketId: string, writes: readonly IgnoredWrite[]): void {
  const lasting = writes.filter(({ path }) => !isDisposable(path));
  if (lasting.length === 0) return;
  updateLocalRecord(ws, ticketId, (record) => {
    const known = new Map(record.ignoredWrites?.map((write) => [write.path, write]));
    for (const write of lasting)
      known.set(write.path, { ...write, ...known.get(write.path), stamp: stampAt(ws, write.path) });
    return { ignoredWrites: [...known.values()] };
  });
}

/** An edit of a package is gone once an install has replaced the file. */
const existing = (ws: Workspace, ticketId: string): IgnoredWrite[] =>
  (readLocalRecord(ws, ticketId).ignoredWrites ?? [])
    .filter(({ path, stamp }) => lstat(at(ws, path)) && (!isInstalledPackage(path) || stamp === stampAt(ws, path)))
    .sort((a, b) => (a.path < b.path ? -1 : 1));

/** The ignored files that the model wrote and that still exist. The lifecycle's own files and notes are left out. */
export const ignoredWrites = (ws: Workspace, ticketId: string): IgnoredWrite[] =>
  existing(ws, ticketId).flatMap(({ path, isNew }) => (isOurs(path) ? [] : { path, isNew }));

/** The hidden files that the reviewers are told of: the model's own code. */
export const hiddenCode = (ws: Workspace, ticketId: string): string[] =>
  existing(ws, ticketId)
    .map(({ path }) => path)
    .filter((path) => CODE.test(path) && !INSTALLED_PACKAGE.test(path));
