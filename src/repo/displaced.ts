// Versions of files that a model's call or a step of ours replaced, kept for `recover`.

import { randomBytes } from 'node:crypto';
import {
  constants,
  copyFileSync,
  linkSync,
  mkdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  symlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { AdlcError, catching, isSystemError } from './errors.ts';
import { isWithin, listDir, listNames, lstat, MIB, remove, tempNameFor, writeEntry } from './files.ts';
import { at } from './git.ts';
import { localPath, readLocal, type Workspace, writeLocal } from './workspace.ts';

/**
 * Versions are kept in batches, on two shelves, so that whatever the model churns out pushes out nothing that is surely
 * the person's. Past either limit a shelf drops its oldest batches. The newest always stays.
 */
export const DISPLACED_LIMITS = {
  person: { bytes: 512 * MIB, batches: 2000 },
  call: { bytes: 256 * MIB, batches: 200 },
} as const;

/** `call` is for versions that were written during a model's call. */
export type Shelf = keyof typeof DISPLACED_LIMITS;

export interface Displaced {
  readonly id: string;
  readonly path: string;
  readonly ts: string;
  readonly bytes: number;
  /** The guard took this version out of the work tree. */
  readonly undone?: boolean;
  /** The undeclared markers that it was undone for. */
  readonly markers?: string[];
  /** With `markers`: the content hash of what was put back, or null where the file was taken away. */
  readonly replacedBy?: string | null;
}

/** A version that is no longer on disk. For a symlink, `content` is its target. */
export interface Version {
  readonly path: string;
  readonly content: Buffer;
  readonly mode: number;
}

type Notes = Pick<Displaced, 'undone' | 'markers' | 'replacedBy'>;
interface Item extends Notes {
  readonly path: string;
  readonly saveAs: (file: string) => void;
}

const CALL_SUFFIX = '-call';
const LINKED_ABOVE_BYTES = 8 * MIB;

const batches = (ws: Workspace): string[] => listNames(localPath(ws, 'displaced'));
const itemsOf = (ws: Workspace, batch: string): Displaced[] => readLocal(ws, `displaced/${batch}/index.json`) ?? [];
/** A batch never changes, so its size is read once. */
const batchBytes = new Map<string, number>();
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

function prune(ws: Workspace, shelf: Shelf): void {
  const limits = DISPLACED_LIMITS[shelf];
  const shelved = batches(ws).filter((batch) => batch.endsWith(CALL_SUFFIX) === (shelf === 'call'));
  let bytes = 0;
  for (const [age, batch] of shelved.reverse().entries()) {
    const size = batchBytes.get(batch) || itemsOf(ws, batch).reduce((sum, item) => sum + item.bytes, 0);
    batchBytes.set(batch, size);
    bytes += size;
    if (age > 0 && (age >= limits.batches || bytes > limits.bytes)) remove(localPath(ws, 'displaced', batch));
  }
}

/** Keeps all of the items, or throws and keeps none. */
function store(ws: Workspace, shelf: Shelf, items: readonly Item[]): void {
  if (items.length === 0) return;
  lastTime = Math.max(Date.now(), lastTime + 1);
  const batch = `${lastTime.toString(36)}${randomBytes(1).toString('hex')}${shelf === 'call' ? CALL_SUFFIX : ''}`;
  mkdirSync(localPath(ws, 'displaced', batch), { recursive: true });
  try {
    const index = items.map(({ saveAs, ...item }, position): Displaced => {
      const id = `${batch}/${position}`;
      saveAs(localPath(ws, 'displaced', id));
      return { id, ...item, ts: new Date().toISOString(), bytes: sizeOf(localPath(ws, 'displaced', id)) };
    });
    writeLocal(ws, `displaced/${batch}/index.json`, index);
  } catch (error) {
    remove(localPath(ws, 'displaced', batch));
    throw error;
  }
}

function shelve(ws: Workspace, shelf: Shelf, items: readonly Item[]): void {
  store(ws, shelf, items);
  if (items.length > 0) prune(ws, shelf);
}

function onDisk(ws: Workspace, path: string, notes?: Notes): Item[] {
  const stats = lstat(at(ws, path));
  if (!stats || !(stats.isFile() || stats.isDirectory() || stats.isSymbolicLink())) return [];
  const saveAs = (kept: string): void => {
    // A hard link is free at any size, but is safe only if the file has no other name to be written through.
    if (stats.isFile() && stats.nlink === 1 && stats.size > LINKED_ABOVE_BYTES)
      catching(isSystemError, () => linkSync(at(ws, path), kept));
    if (!lstat(kept)) copyEntry(at(ws, path), kept);
  };
  return [{ path, ...notes, saveAs }];
}

/** Keeps what the paths hold. The caller must then replace or remove them, never write into them. */
export function keepDisplaced(ws: Workspace, paths: readonly string[]): void {
  const items = paths.flatMap((path) => onDisk(ws, path));
  shelve(ws, 'person', items);
}

/** As `keepDisplaced`, for what a call wrote and the guard is about to undo. `notes` is by path. */
export function keepUndone(ws: Workspace, paths: readonly string[], notes?: ReadonlyMap<string, Notes>): void {
  const items = paths.flatMap((path) => onDisk(ws, path, { undone: true, ...notes?.get(path) }));
  shelve(ws, 'call', items);
}

/** Batches that could not be written, as on a full disk. */
let unwritten: (() => void)[] = [];

/** Tries again to write what `keepVersions` could not. */
export function retryKeeping(): void {
  unwritten = unwritten.filter((write) => !catching(isSystemError, () => write() ?? true));
}

/** These are the only copies, so any that cannot be written now stay in memory for `retryKeeping`. */
export function keepVersions(ws: Workspace, shelf: Shelf, versions: readonly Version[]): void {
  if (versions.length === 0) return;
  const items = versions.map(({ path, content, mode }) => ({
    path,
    saveAs: (kept: string): void => writeEntry(kept, content, mode, false),
  }));
  unwritten.push(() => shelve(ws, shelf, items));
  retryKeeping();
}

/** Newest first. */
export const listDisplaced = (ws: Workspace): Displaced[] =>
  batches(ws)
    .reverse()
    .flatMap((batch) => itemsOf(ws, batch));

export const readDisplaced = (ws: Workspace, id: string): Buffer => readFileSync(localPath(ws, 'displaced', id));

/** Brings back the newest copy of a file, or of each file in a folder, or the copy with an id. */
export function recover(ws: Workspace, wanted: { path?: string; id?: string }): Displaced[] {
  const matching = listDisplaced(ws).filter(({ id, path }) =>
    wanted.id === undefined ? isWithin(path, wanted.path ?? '') : id === wanted.id,
  );
  const byPath = Map.groupBy(matching, ({ path }) => path);
  const items = [...byPath.values()].flatMap((copies) => copies.slice(0, 1));
  if (items.length === 0)
    throw new AdlcError(`No copy of ${wanted.id ?? wanted.path} is kept. \`adlc-pi recover\` lists what there is.`);
  const staged = items.map(({ id, path }) => {
    const temp = tempNameFor(at(ws, path));
    copyEntry(localPath(ws, 'displaced', id), temp);
    return { temp, target: at(ws, path) };
  });
  // Nothing is pruned here: taking one file back must not push out another.
  const replaced = items.flatMap(({ path }) => onDisk(ws, path));
  store(ws, 'person', replaced);
  for (const { temp, target } of staged) {
    if (lstat(target)?.isDirectory() || lstat(temp)?.isDirectory()) remove(target);
    renameSync(temp, target);
  }
  return items;
}
