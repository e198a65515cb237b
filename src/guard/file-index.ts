// What a small set of files looked like a moment ago, and what has changed since.

import { lstatSync, readdirSync, type Stats } from 'node:fs';
import { isAbsolute, sep } from 'node:path';
import { catching, isSystemError } from '../base/errors.ts';
import { lstat } from '../base/files.ts';
import { childOf, isWithin, nameOf, parentOf } from '../base/paths.ts';
import type { Version } from '../workspace/displaced.ts';
import { type Copies, type Copy, localBytes } from './copies.ts';

/**
 * Who wrote a version: the person, between calls; the model, by a call that named the file and was over at once; or
 * either of them, during any other call.
 */
export type Author = 'person' | 'model' | 'call';

export interface Known {
  readonly mode: number;
  readonly size: number;
  readonly ino: number;
  readonly ctimeMs: number;
  /** Noted so soon after its last change that another change could carry the same time. */
  readonly isRacy: boolean;
  /** A folder's covered entries. */
  readonly children?: Set<string>;
  absolute?: string;
  /** A file's bytes or a symlink's target, unless a limit was reached. */
  copy?: Copy;
  /** Absent once there is no need to keep this version: git or `recover` has it. */
  author?: Author;
}

export interface Change {
  readonly path: string;
  readonly before: Known | undefined;
  readonly now: Stats | undefined;
}

export const pathsOf = (items: readonly { readonly path: string }[]): string[] => items.map(({ path }) => path);

/** What these files held before, as far as there are copies of our own. */
export const versionsBefore = (changes: readonly Change[]): Version[] =>
  changes.flatMap(({ path, before }) => {
    const content = localBytes(before?.copy);
    return before && content ? { path, content, mode: before.mode } : [];
  });

export interface Coverage {
  file(path: string): boolean;
  folder(path: string): boolean;
  /** Called just before a folder is listed, so that a watch misses nothing. */
  willList(path: string): void;
}

/** Whether a change now could get the same timestamp. Clocks tick in milliseconds, or on some disks in 2 seconds. */
const isRacy = (ctimeMs: number, now: number): boolean => now - ctimeMs < (ctimeMs % 1000 === 0 ? 2000 : 25);

export const knownAs = ({ mode, size, ino, ctimeMs }: Stats): Known => ({
  mode,
  size,
  ino,
  ctimeMs,
  isRacy: isRacy(ctimeMs, Date.now()),
});

export const isSame = (known: Known, now: Stats): boolean =>
  known.ctimeMs === now.ctimeMs &&
  known.size === now.size &&
  known.ino === now.ino &&
  known.mode === now.mode &&
  !known.isRacy;

export const isAccessible = (mode: number): boolean => process.platform === 'win32' || (mode & 0o500) === 0o500;

export class FileIndex {
  readonly known = new Map<string, Known>();
  /** The files that had more than one hard link when they were last seen. */
  readonly hardLinked = new Set<string>();
  readonly copies: Copies;
  readonly #prefix: string;
  readonly #coverage: Coverage;
  /** Paths that are covered though their folders are not, such as a store outside the repository. */
  readonly #tops: readonly string[];

  constructor(root: string, coverage: Coverage, copies: Copies, outside: readonly string[] = []) {
    this.#prefix = root + sep;
    this.#coverage = coverage;
    this.copies = copies;
    this.#tops = ['', ...outside];
  }

  #covers(path: string, stats: Stats): boolean {
    return stats.isDirectory() ? this.#coverage.folder(path) : this.#coverage.file(path);
  }

  #list(folder: string): string[] {
    this.#coverage.willList(folder);
    return catching(isSystemError, () => readdirSync(this.absolute(folder))) ?? [];
  }

  absolute(path: string): string {
    return isAbsolute(path) ? path : this.#prefix + path;
  }

  /** Everything that differs, folders before what is in them. With `suspects`, only those and what lies below them. */
  changes(suspects?: Iterable<string>): Change[] {
    const found = new Map<string, Change>();
    const starts = suspects && new Set([...suspects].flatMap((suspect) => this.#startFor(suspect) ?? []).sort());
    for (const path of starts ?? this.#tops) if (!found.has(path)) this.#visit(path, found);
    return [...found.values()];
  }

  /** The known paths whose stats have moved. It is all that an uneventful call costs, so it is one tight loop. */
  moved(): string[] {
    const [stat, paths] = [lstatSync, [] as string[]];
    for (const [path, known] of this.known) {
      known.absolute ??= this.absolute(path);
      try {
        if (!isSame(known, stat(known.absolute))) paths.push(path);
      } catch {
        paths.push(path);
      }
    }
    return paths;
  }

  /** The same changes with fresh stats, for use after files have been put back. */
  restat(changes: readonly Change[]): Change[] {
    return changes.map((change) => ({ ...change, now: lstat(this.absolute(change.path)) }));
  }

  /** A path in a folder that is not known yet is reached through that folder. */
  #startFor(path: string): string | undefined {
    if (isAbsolute(path)) return this.#tops.find((top) => top !== '' && isWithin(path, top));
    return path === '' || this.known.get(parentOf(path))?.children ? path : this.#startFor(parentOf(path));
  }

  #visit(path: string, found: Map<string, Change>, isGone = false): void {
    const before = this.known.get(path);
    const now = isGone ? undefined : lstat(this.absolute(path));
    if (before && now && isSame(before, now)) {
      for (const name of before.children ?? []) this.#visit(childOf(path, name), found);
      return;
    }
    const isFolder = now?.isDirectory() === true;
    if (!before && !(now && this.#covers(path, now))) return;
    found.set(path, { path, before, now });
    if (now && isFolder && !isAccessible(now.mode)) return;
    const names = isFolder ? this.#list(path) : [];
    for (const name of new Set([...(before?.children ?? []), ...names]))
      this.#visit(childOf(path, name), found, !isFolder);
  }

  /** Takes the present state of these paths as the one to compare with. */
  absorb(changes: Iterable<Change>): void {
    for (const { path, now } of changes) {
      const before = this.known.get(path);
      const siblings = this.#tops.includes(path) ? undefined : this.known.get(parentOf(path))?.children;
      if (before?.copy) this.copies.release(before.copy);
      if (now?.isFile() && now.nlink > 1) this.hardLinked.add(path);
      else this.hardLinked.delete(path);
      if (!now) {
        this.known.delete(path);
        siblings?.delete(nameOf(path));
        continue;
      }
      const children = now.isDirectory() ? (before?.children ?? new Set<string>()) : undefined;
      const copy = children ? undefined : this.copies.take(this.absolute(path), now);
      this.known.set(path, { ...knownAs(now), children, copy });
      siblings?.add(nameOf(path));
    }
  }

  /** Whether a file's type, mode or bytes differ, and not only its times. Folders themselves never do. */
  alters({ path, before, now }: Change): boolean {
    const [wasFile, isFile] = [before !== undefined && !before.children, now !== undefined && !now.isDirectory()];
    if (!before || !now || !wasFile || !isFile) return wasFile || isFile;
    if (before.mode !== now.mode || before.size !== now.size) return true;
    return before.copy ? !this.copies.matches(before.copy, this.absolute(path), now) : before.ctimeMs !== now.ctimeMs;
  }

  dispose(): void {
    for (const { copy } of this.known.values()) if (copy) this.copies.release(copy);
  }
}
