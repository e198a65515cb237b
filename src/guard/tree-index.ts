// What the work tree held a moment ago. Git's index stands for the committed files, so only the others are looked at.

import { constants, readdirSync, type Stats } from 'node:fs';
import { isAbsolute } from 'node:path';
import { catching, isSystemError } from '../base/errors.ts';
import { lstat, MIB, remove } from '../base/files.ts';
import { ancestorsOf, childOf, isWithin, nameOf, parentOf } from '../base/paths.ts';
import type { IgnoreRules } from '../git/ignore-rules.ts';
import { at } from '../git/repo.ts';
import { readTrackedFiles, type TrackedFiles } from '../git/tracked-files.ts';
import { isOurs } from '../workspace/layout.ts';
import { isCache } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type Budget, Copies, spillPath } from './copies.ts';
import { type Author, type Change, isSame, type Known, knownAs } from './file-index.ts';
import type { Watcher } from './watcher.ts';

const TREE_BUDGET: Budget = { fileBytes: 32 * MIB, memoryBytes: 48 * MIB, diskBytes: 256 * MIB };
/** How many files one look reads, be it at the start or after a call. */
export const MAX_FILES_READ = 10_000;
/** A folder with one of these is another repository, a virtual environment or a build cache. */
const FOREIGN = ['.git', 'pyvenv.cfg', 'CACHEDIR.TAG'];
/** Followed even when ignored: the rules themselves, and the person's own settings, which nothing builds again. */
const ALWAYS_COVERED = /^\.gitignore$|^\.env|\.local(\.|$)/;
/** The size of a file that is known from git's index alone. */
const UNSEEN = -1;

const typeOf = (mode: number): number => mode & constants.S_IFMT;

export class TreeIndex {
  readonly copies: Copies;
  /** The files that the running calls name as ones that they write, each with the author of what it will hold. */
  readonly named = new Map<string, Author>();
  /** What overrides git's index. Undefined marks a tracked file that is gone. */
  readonly known = new Map<string, Known | undefined>();
  readonly folders = new Set<string>();
  readonly #ws: Workspace;
  readonly #ignored: IgnoreRules;
  readonly #watcher: Watcher;
  readonly #indexFile: string;
  #tracked: TrackedFiles | undefined;
  #isScanned = false;

  constructor(ws: Workspace, ignored: IgnoreRules, watcher: Watcher) {
    this.#ws = ws;
    this.#ignored = ignored;
    this.#watcher = watcher;
    this.#indexFile = spillPath(ws);
    this.copies = new Copies(ws, TREE_BUDGET);
  }

  /** The first look. */
  async scan(): Promise<void> {
    const tracked = await readTrackedFiles(this.#ws, this.#indexFile);
    this.#tracked = tracked;
    for (const folder of tracked?.folders ?? []) if (!isOurs(folder) && !isCache(folder)) this.folders.add(folder);
    for (const path of tracked?.unsure ?? []) if (!isOurs(path) && !isCache(path)) this.known.set(path, undefined);
    const suspects = new Set(await this.#sweep());
    for (const folder of this.folders) {
      const rules = childOf(folder, '.gitignore');
      this.#ignored.load(folder, !suspects.has(rules) && !tracked?.entryOf(rules));
    }
    // Uncommitted edits come first, then small files. Half of the memory stays free for the files that calls change.
    const rank = ({ before, now }: Change): number => (before ? 0 : (now?.size ?? 0));
    const changes = this.compare(suspects).sort((a, b) => rank(a) - rank(b));
    this.absorb(changes, 'person', 0.5);
    this.#isScanned = true;
  }

  /** Every path that may have changed, found without the watcher. */
  async #sweep(): Promise<string[]> {
    // A folder may have been replaced, and its watch lost with it.
    if (this.#watcher.isLive) for (const folder of this.folders) this.#watcher.add(folder);
    return [...((await this.#tracked?.suspects()) ?? ['']), ...this.known.keys()];
  }

  /** The files whose stats differ. With `suspects`, only those, what lies below them, and the named files. */
  async changes(suspects?: Iterable<string>): Promise<Change[]> {
    return this.compare(suspects ?? (await this.#sweep()));
  }

  compare(suspects: Iterable<string>): Change[] {
    const paths = new Set(this.named.keys());
    const starts = new Set<string>();
    for (const suspect of suspects) {
      if (isAbsolute(suspect)) continue;
      if (this.#before(suspect)) paths.add(suspect);
      starts.add(this.#startFor(suspect));
    }
    const statOf = this.#statter();
    const walked = new Set<string>();
    for (const start of [...starts].sort()) {
      if (walked.has(start)) continue;
      this.#walk(start, statOf, paths, walked);
      if (walked.has(start)) for (const path of this.#tracked?.below(start) ?? []) paths.add(path);
    }
    for (const path of walked.size > 0 ? this.known.keys() : [])
      if (['', ...ancestorsOf(path)].some((folder) => walked.has(folder))) paths.add(path);
    return [...paths]
      .sort()
      .map((path) => this.#changeAt(path, statOf))
      .filter(({ before, now }) => (before && now ? !isSame(before, now) : before || now));
  }

  #before(path: string): Known | undefined {
    if (this.known.has(path)) return this.known.get(path);
    const entry = isOurs(path) || isCache(path) ? undefined : this.#tracked?.entryOf(path);
    return entry && { mode: entry.mode, size: UNSEEN, ino: 0, ctimeMs: 0, isRacy: true, copy: entry.blob };
  }

  #changeAt(path: string, statOf: (path: string) => Stats | undefined): Change {
    const stats = statOf(path);
    return { path, before: this.#before(path), now: stats?.isDirectory() ? undefined : stats };
  }

  /** An `lstat` for one look. It finds nothing behind a folder that has become a symlink. */
  #statter(): (path: string) => Stats | undefined {
    const seen = new Map<string, Stats | undefined>();
    const statOf = (path: string): Stats | undefined => {
      if (!seen.has(path)) {
        const isReachable = parentOf(path) === '' || statOf(parentOf(path))?.isDirectory();
        seen.set(path, isReachable ? catching(isSystemError, () => lstat(at(this.#ws, path))) : undefined);
      }
      return seen.get(path);
    };
    return statOf;
  }

  /** The same changes with fresh stats, for use after files have been put back. */
  restat(changes: readonly Change[]): Change[] {
    const statOf = this.#statter();
    return changes.map(({ path }) => this.#changeAt(path, statOf));
  }

  /** A path in a folder that is not known yet is reached through that folder. */
  #startFor(path: string): string {
    return path === '' || this.folders.has(parentOf(path)) ? path : this.#startFor(parentOf(path));
  }

  /** Adds the covered files at or below a path to `files`, and to `walked` what is or was a covered folder. */
  #walk(path: string, statOf: (path: string) => Stats | undefined, files: Set<string>, walked: Set<string>): void {
    const stats = statOf(path);
    if (stats && !stats.isDirectory() && (ALWAYS_COVERED.test(nameOf(path)) || !this.isHidden(path))) files.add(path);
    const names = stats?.isDirectory() ? this.#list(path) : undefined;
    if (!names && !this.folders.has(path)) return;
    walked.add(path);
    if (names) this.folders.add(path);
    for (const name of names ?? []) this.#walk(childOf(path, name), statOf, files, walked);
    for (const folder of names ? [] : this.folders) {
      if (!isWithin(folder, path)) continue;
      this.folders.delete(folder);
      if (!statOf(folder)) this.#watcher.drop(folder);
    }
  }

  /** Undefined for a folder that is left alone. */
  #list(folder: string): string[] | undefined {
    if (isOurs(folder) || isCache(folder) || this.#ignored.ignoresFolder(folder)) return undefined;
    // The watch comes first, so that it misses nothing.
    this.#watcher.add(folder);
    const names = catching(isSystemError, () => readdirSync(at(this.#ws, folder))) ?? [];
    // Rules that a call has just written do not count for that call.
    this.#ignored.load(folder, this.#isScanned || !names.includes('.gitignore'));
    return folder === '' || this.folders.has(folder) || !FOREIGN.some((name) => names.includes(name))
      ? names
      : undefined;
  }

  /** Whether no diff shows this file. */
  isHidden(path: string): boolean {
    return isOurs(path) || isCache(path) || this.#ignored.ignoresFile(path);
  }

  /** Whether a file's type, mode or bytes differ, and not only its times. */
  differs({ path, before, now }: Change): boolean {
    if (!before || !now) return Boolean(before ?? now);
    const isUnseen = before.size === UNSEEN;
    const modeBits = isUnseen ? constants.S_IFMT | (now.isFile() && this.#tracked?.hasModes ? 0o100 : 0) : ~0;
    if ((before.mode ^ now.mode) & modeBits) return true;
    if (isUnseen ? now.size > TREE_BUDGET.fileBytes : before.size !== now.size) return true;
    return before.copy ? !this.copies.matches(before.copy, at(this.#ws, path), now) : before.ctimeMs !== now.ctimeMs;
  }

  /** Whether a change is one that a diff would show. */
  alters(change: Change): boolean {
    return this.differs(change) && (nameOf(change.path) === '.gitignore' || !this.isHidden(change.path));
  }

  /** What to write to put a file back, given the bytes of its copy. */
  async original(path: string, before: Known, bytes: Buffer): Promise<{ content: Buffer; mode: number }> {
    const content = typeof before.copy === 'string' ? await this.#tracked?.asOnDisk(path, bytes) : undefined;
    // Git does not record who may read a file.
    const present = before.size === UNSEEN ? lstat(at(this.#ws, path))?.mode : undefined;
    return {
      content: content ?? bytes,
      mode: present && typeOf(present) === typeOf(before.mode) ? present : before.mode,
    };
  }

  /** Takes the present state of these files as the one to compare with. `share` is as for `Copies.take`. */
  absorb(changes: readonly Change[], author: Exclude<Author, 'model'>, share = 1): void {
    let read = 0;
    for (const change of changes) {
      const { path, before, now } = change;
      const same = now && !this.differs(change) ? before : undefined;
      const isNamed = this.named.has(path);
      // A file that is about to be written gets a copy of its very bytes, which a blob may not be.
      const hasCopy = same?.copy && !(isNamed && typeof same.copy === 'string');
      if (before?.copy && !same) this.copies.release(before.copy);
      const mayRead = now && !hasCopy && (isNamed || read++ < MAX_FILES_READ);
      const copy = (mayRead ? this.copies.take(at(this.#ws, path), now, share) : undefined) ?? same?.copy;
      const writer = same ? same.author : author === 'call' ? (this.named.get(path) ?? author) : author;
      if (now) this.known.set(path, { ...knownAs(now), copy, author: writer });
      else if (this.#tracked?.entryOf(path) || this.#tracked?.unsure.has(path)) this.known.set(path, undefined);
      else this.known.delete(path);
    }
  }

  /** For files that a call is about to write. Each gets a copy, even one that is ignored or in a submodule. */
  expect(paths: readonly string[], author: Author): void {
    const fresh = [...new Set(paths)].filter((path) => !isAbsolute(path) && !this.named.has(path));
    for (const path of fresh) this.named.set(path, author);
    const statOf = this.#statter();
    // A followed file is up to date already, unless a parallel call has changed it. That is for that call's check.
    const isDue = (change: Change): boolean =>
      !this.folders.has(parentOf(change.path)) || this.isHidden(change.path) || !this.differs(change);
    const changes = fresh.map((path) => this.#changeAt(path, statOf));
    this.absorb(changes.filter(isDue), 'person');
  }

  dispose(): void {
    for (const known of this.known.values()) if (known?.copy) this.copies.release(known.copy);
    remove(this.#indexFile);
  }
}
