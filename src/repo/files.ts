// Files and their paths. Every write is atomic.

import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { AdlcError, catching, isBadInput, isMissing } from './errors.ts';
import { canonical, parseJson } from './json.ts';

export const MIB = 1024 * 1024;
export const MAX_TEXT_BYTES = 32 * MIB;

const utf8 = new TextDecoder('utf-8', { fatal: true });

const unlessMissing = <T>(read: () => T): T | undefined => catching(isMissing, read);

const QUIETLY = { throwIfNoEntry: false } as const;
export const lstat = (path: string): fs.Stats | undefined => unlessMissing(() => fs.lstatSync(path, QUIETLY));
export const stat = (path: string): fs.Stats | undefined => unlessMissing(() => fs.statSync(path, QUIETLY));
export const readBytes = (path: string): Buffer | undefined => unlessMissing(() => fs.readFileSync(path));

export function listDir(path: string): fs.Dirent[] {
  return stat(path)?.isDirectory() ? (unlessMissing(() => fs.readdirSync(path, { withFileTypes: true })) ?? []) : [];
}

export const listNames = (path: string): string[] =>
  listDir(path)
    .map(({ name }) => name)
    .sort();

export function readRange(path: string, start: number, end: number): Buffer {
  const bytes = Buffer.allocUnsafe(Math.max(0, end - start));
  const file = fs.openSync(path, 'r');
  try {
    return bytes.subarray(0, fs.readSync(file, bytes, 0, bytes.length, start));
  } finally {
    fs.closeSync(file);
  }
}

/** Changes whenever the file does. */
export function stampOf(path: string): string {
  const stats = stat(path);
  return stats ? `${stats.ino}:${stats.size}:${stats.ctimeMs}` : '-';
}

export function decode(bytes: Uint8Array, name: string): string {
  try {
    return utf8.decode(bytes);
  } catch (cause) {
    throw new AdlcError(`${name} is not UTF-8 text. Save it as UTF-8.`, { cause });
  }
}

/** `name` is what errors call the file. Undefined when there is no such file. */
export function readText(path: string, name: string = path): string | undefined {
  const stats = stat(path);
  if (!stats) return undefined;
  if (stats.isDirectory()) throw new AdlcError(`${name} is a folder, not a file.`);
  if (stats.size > MAX_TEXT_BYTES) throw new AdlcError(`${name} is larger than ${MAX_TEXT_BYTES / MIB} MiB.`);
  const bytes = readBytes(path);
  return bytes && decode(bytes, name);
}

export function requireText(path: string, name: string = path): string {
  const text = readText(path, name);
  if (text === undefined) throw new AdlcError(`${name} does not exist.`);
  return text;
}

export function readJson(path: string, name: string = path): unknown {
  const text = readText(path, name);
  return text === undefined ? undefined : parseJson(text, name);
}

export const requireJson = (path: string, name: string = path): unknown => parseJson(requireText(path, name), name);

export interface WriteOptions {
  readonly mode?: number;
  /** Where the temporary file goes, for folders that may hold nothing else. */
  readonly stageIn?: string;
  /** False skips the fsync, for files that need not survive a power cut. */
  readonly durable?: boolean;
}

export const tempNameFor = (path: string, folder: string = dirname(path)): string =>
  join(folder, `.${basename(path).slice(0, 64)}.tmp-${randomBytes(6).toString('hex')}`);

/** Replaces the path itself, never a symlink's target. */
export function writeAtomic(path: string, data: string | Uint8Array, options: WriteOptions = {}): void {
  fs.mkdirSync(dirname(path), { recursive: true });
  const temp = tempNameFor(path, options.stageIn);
  try {
    fs.writeFileSync(temp, data, { flag: 'wx', mode: options.mode, flush: options.durable ?? true });
    if (options.mode !== undefined) fs.chmodSync(temp, options.mode);
    fs.renameSync(temp, path);
  } catch (error) {
    fs.rmSync(temp, { force: true });
    throw error;
  }
}

/** Replaces the path in one step with a file or, if `mode` is a symlink's, with a link to `content`. */
export function writeEntry(path: string, content: Buffer, mode: number, durable = true): void {
  if ((mode & fs.constants.S_IFMT) !== fs.constants.S_IFLNK) {
    writeAtomic(path, content, { mode: mode & 0o7777, durable });
    return;
  }
  const temp = tempNameFor(path);
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.symlinkSync(content, temp);
  fs.renameSync(temp, path);
}

export const remove = (path: string): void =>
  void unlessMissing(() => fs.rmSync(path, { recursive: true, force: true }));

/** Stricter than git's test: one NUL slipped into source code must not hide the file from a check. */
export function isBinary(bytes: Buffer): boolean {
  const start = bytes.subarray(0, 8000);
  return start.includes(0) && start.toString().replace(/[^\0\uFFFD]/g, '').length > Math.max(3, start.length / 20);
}

// Repository paths are relative to the root and use `/`. The root itself is the empty string.

export const isWithin = (path: string, folder: string): boolean =>
  folder === '' || path === folder || (path.startsWith(folder) && path[folder.length] === '/');

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('/')));

export const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

export const childOf = (folder: string, name: string): string => (folder === '' ? name : `${folder}/${name}`);

/** The folders above a path, outermost first, without the root. */
export function ancestorsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));
}

/** Undefined for a path outside the root. */
export function repoPath(root: string, absolute: string): string | undefined {
  const path = relative(root, absolute).split(sep).join('/');
  return isWithin(path, '..') || isAbsolute(path) ? undefined : path;
}

// What formatters and commit hooks do to a file, with no change of meaning.

/** The value in a `.json` file. Undefined for any other file, and for one that is not valid. */
export const jsonValueOf = (path: string, bytes: Buffer | undefined): unknown =>
  bytes && path.endsWith('.json') ? catching(isBadInput, () => parseJson(decode(bytes, path), path)) : undefined;

/** Text as commit hooks want it: no line ends in a space, and one line break ends the file. */
export const trimmedForHooks = (text: string): string =>
  text.replace(/(?<![ \t])[ \t]+$/gm, '').replace(/(?<![\r\n])[\r\n]*$/, text.includes('\r\n') ? '\r\n' : '\n');

/** Whether both are the same JSON value, whatever their white space, escapes and order of keys. */
export function isReformatted(path: string, before: Buffer | undefined, after: Buffer | undefined): boolean {
  const value = jsonValueOf(path, before);
  return value !== undefined && canonical(value) === canonical(jsonValueOf(path, after));
}
