// Whatever a restore replaces is kept here first: it may be something that the person saved during a call.

import { randomBytes } from 'node:crypto';
import { constants, copyFileSync, linkSync, mkdirSync, readlinkSync, renameSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { AdlcError, catching, isSystemError } from '../base/errors.ts';
import { listDir, listNames, lstat, MIB, remove, tempNameFor } from '../base/files.ts';
import { isWithin } from '../base/paths.ts';
import { at } from '../git/repo.ts';
import { readLocal, writeLocal } from './local-state.ts';
import { localPath, type Workspace } from './workspace.ts';

/** Past either limit the oldest restores are dropped. The newest is always kept. */
export const DISPLACED_LIMITS = { bytes: 512 * MIB, restores: 200 } as const;

export interface Displaced {
  readonly id: string;
  readonly path: string;
  readonly ts: string;
  readonly bytes: number;
}

const batches = (ws: Workspace): string[] => listNames(localPath(ws, 'displaced'));
const itemsOf = (ws: Workspace, batch: string): Displaced[] => readLocal(ws, `displaced/${batch}/index.json`) ?? [];
let lastTime = 0;

/** fs.cp follows a symlink to look at it, and fails on one that loops. */
function copyEntry(from: string, to: string): void {
  const stats = lstat(from);
  mkdirSync(stats?.isDirectory() ? to : dirname(to), { recursive: true });
  if (stats?.isSymbolicLink()) symlinkSync(readlinkSync(from), to);
  else if (stats?.isFile()) copyFileSync(from, to, constants.COPYFILE_FICLONE);
  else for (const { name } of listDir(from)) copyEntry(join(from, name), join(to, name));
}

function sizeOf(path: string): number {
  const stats = lstat(path);
  return stats?.isDirectory()
    ? listDir(path).reduce((sum, { name }) => sum + sizeOf(join(path, name)), 0)
    : (stats?.size ?? 0);
}

function prune(ws: Workspace): void {
  let bytes = 0;
  for (const [age, batch] of batches(ws).reverse().entries()) {
    bytes += itemsOf(ws, batch).reduce((sum, item) => sum + item.bytes, 0);
    if (age > 0 && (age >= DISPLACED_LIMITS.restores || bytes > DISPLACED_LIMITS.bytes))
      remove(localPath(ws, 'displaced', batch));
  }
}

/** Keeps what the paths hold. The caller must then replace or remove them, never write into them. */
export function keepDisplaced(ws: Workspace, paths: readonly string[]): void {
  if (paths.length === 0) return;
  lastTime = Math.max(Date.now(), lastTime + 1);
  const batch = `${lastTime.toString(36)}${randomBytes(1).toString('hex')}`;
  const items = paths.flatMap((path, index): Displaced[] => {
    const stats = lstat(at(ws, path));
    if (!stats || !(stats.isFile() || stats.isDirectory() || stats.isSymbolicLink())) return [];
    const kept = localPath(ws, 'displaced', batch, String(index));
    mkdirSync(dirname(kept), { recursive: true });
    // A hard link is free at any size, but is safe only if the file has no other name to be written through.
    const mayLink = stats.isFile() && stats.nlink === 1;
    if (mayLink) catching(isSystemError, () => linkSync(at(ws, path), kept));
    if (!lstat(kept)) copyEntry(at(ws, path), kept);
    return [{ id: `${batch}/${index}`, path, ts: new Date().toISOString(), bytes: sizeOf(kept) }];
  });
  if (items.length === 0) return;
  writeLocal(ws, `displaced/${batch}/index.json`, items);
  prune(ws);
}

/** Newest first. */
export const listDisplaced = (ws: Workspace): Displaced[] =>
  batches(ws)
    .reverse()
    .flatMap((batch) => itemsOf(ws, batch));

/** Brings back the newest copy of a file, or of each file in a folder, or the copy with an id. */
export function recover(ws: Workspace, wanted: { path?: string; id?: string }): Displaced[] {
  const matching = listDisplaced(ws).filter(({ id, path }) =>
    wanted.id === undefined ? isWithin(path, wanted.path ?? '') : id === wanted.id,
  );
  const byPath = Map.groupBy(matching, ({ path }) => path);
  const items = [...byPath.values()].flatMap((copies) => copies.slice(0, 1));
  if (items.length === 0)
    throw new AdlcError(
      `No restore has displaced ${wanted.id ?? wanted.path}. \`adlc-pi recover\` lists what there is.`,
    );
  const staged = items.map(({ id, path }) => {
    const temp = tempNameFor(at(ws, path));
    copyEntry(localPath(ws, 'displaced', id), temp);
    return { temp, target: at(ws, path) };
  });
  keepDisplaced(ws, [...byPath.keys()]);
  for (const { temp, target } of staged) {
    if (lstat(target)?.isDirectory() || lstat(temp)?.isDirectory()) remove(target);
    renameSync(temp, target);
  }
  return items;
}
