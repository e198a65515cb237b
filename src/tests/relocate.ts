// Copies folders that git does not hold, so that what pointed at the originals points at the copies.
import { constants, mkdirSync, readFileSync, readlinkSync, type Stats, symlinkSync } from 'node:fs';
import { copyFile, utimes } from 'node:fs/promises';
import { dirname, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { childOf, repoPath } from '../repo/base-paths.ts';
import { isBinary, listDir, lstat, MIB, stat, writeAtomic } from '../repo/files.ts';

const PARALLEL_COPIES = 8;
/** Caches may hold what was built from other code, and git's own files lead back to the checkout. */
const NEVER_COPIED = /(^|\/)(\.git|\.cache|\.vite(st|-temp)?|[^/]*\.tsbuildinfo)$/;
/** Launchers and editable installs, into which an installer writes absolute paths. */
const HOLDS_PATHS =
  /(^|\/)(\.bin\/[^/]+|site-packages\/(_[^/]*\.py|[^/]*\.(pth|egg-link)|[^/]*\/direct_url\.json))$|^(bin|Scripts)\/[^/]+$|^\.(modules\.yaml|pnpm-workspace-state[^/]*)$/;

/** Each original folder and its copy. The first is the project's root. */
export type Moves = ReadonlyMap<string, string>;

export interface Entry {
  /** From the folder that is copied. */
  readonly path: string;
  readonly stats: Pick<Stats, 'size' | 'mtimeMs'>;
  readonly kind: 'file' | 'link' | 'folder';
}

/** Folders come before what they hold. Links are not followed. */
export function* entriesIn(root: string): Generator<Entry> {
  const folders = [''];
  for (const folder of folders) {
    for (const { name } of listDir(join(root, folder))) {
      const path = childOf(folder, name);
      const stats = NEVER_COPIED.test(path) ? undefined : lstat(join(root, path));
      const kind = stats?.isFile() ? 'file' : stats?.isSymbolicLink() ? 'link' : stats?.isDirectory() && 'folder';
      if (kind === 'folder') folders.push(path);
      if (stats && kind) yield { path, kind, stats: { size: stats.size, mtimeMs: stats.mtimeMs } };
    }
  }
}

const innermostFirst = (moves: Moves): [string, string][] => [...moves].sort(([a], [b]) => b.length - a.length);

/** Undefined for a path outside all the originals. */
export function movedPath(moves: Moves, absolute: string): string | undefined {
  for (const [from, to] of innermostFirst(moves)) {
    const path = repoPath(from, absolute);
    if (path !== undefined) return join(to, path);
  }
  return undefined;
}

function movedText(moves: Moves, text: string): string {
  const spellings = new Map(
    innermostFirst(moves).flatMap(([from, to]) => [
      [pathToFileURL(from).href, pathToFileURL(to).href] as const,
      [from, to] as const,
    ]),
  );
  const anyOf = [...spellings.keys()].map((from) => from.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|');
  return text.replace(new RegExp(`(?<![\\w.-])(${anyOf})(?![\\w.-])`, 'g'), (from) => spellings.get(from) ?? from);
}

/** Makes at `to` the link that holds `text` at `from`. It leaves the copy only where the original left the project. */
export function copyLink(moves: Moves, from: string, to: string, text: string = readlinkSync(from)): void {
  const target = resolve(dirname(from), text);
  const moved = movedPath(moves, target);
  const isSame = moved === resolve(dirname(to), text);
  const type = stat(target)?.isDirectory() ? 'junction' : 'file';
  symlinkSync(isSame ? text : moved === undefined ? target : relative(dirname(to), moved) || '.', to, type);
}

async function copyEntry(moves: Moves, from: string, to: string, { path, stats }: Entry): Promise<void> {
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  if (stats.size < MIB && HOLDS_PATHS.test(path)) {
    const bytes = readFileSync(from);
    const text = isBinary(bytes) ? undefined : movedText(moves, bytes.toString());
    if (text !== undefined && text !== bytes.toString())
      return writeAtomic(to, text, { mode: stat(to)?.mode, durable: false });
  }
  // Python trusts its bytecode, and make its output, by the time of each file.
  await utimes(to, stats.mtimeMs / 1000, stats.mtimeMs / 1000);
}

/** Files are cloned where the file system can. A hard link would be cheaper, but a write would go through it. */
export async function copyFolder(moves: Moves, from: string, to: string, entries: readonly Entry[]): Promise<void> {
  mkdirSync(to, { recursive: true });
  for (const { path, kind } of entries) {
    if (kind === 'folder') mkdirSync(join(to, path), { recursive: true });
    else if (kind === 'link' && !lstat(join(to, path))) copyLink(moves, join(from, path), join(to, path));
  }
  const files = entries.filter(({ kind, path }) => kind === 'file' && !lstat(join(to, path))).values();
  const work = async (): Promise<void> => {
    for (const entry of files) await copyEntry(moves, join(from, entry.path), join(to, entry.path), entry);
  };
  // All must have stopped before a failure lets the caller remove the folder.
  for (const result of await Promise.allSettled(Array.from({ length: PARALLEL_COPIES }, work)))
    if (result.status === 'rejected') throw result.reason;
}
