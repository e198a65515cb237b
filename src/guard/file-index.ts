// What the files looked like just before a call, and what has changed since.
// Git's index stands in for committed sources, so only the other files are read.

import { constants, type Dirent, lstatSync, readdirSync, type Stats } from 'node:fs';
import { isAbsolute } from 'node:path';
import {
  ancestorsOf,
  at,
  catching,
  childOf,
  isCache,
  isOurs,
  isSystemError,
  isWithin,
  lstat,
  MIB,
  nameOf,
  parentOf,
  readTrackedFiles,
  remove,
  SCRATCH,
  type TrackedFiles,
  type Workspace,
} from '../repo/index.ts';
import { Copies, type Copy, type CopyBudget, spillPath } from './copies.ts';
import { keyOf, type Policy, realPath } from './policy.ts';
import type { Watcher } from './watcher.ts';

export const GUARDED_BUDGET: CopyBudget = { fileBytes: 256 * MIB, memoryBytes: 24 * MIB, diskBytes: 1024 * MIB };
export const SOURCE_BUDGET: CopyBudget = { fileBytes: 32 * MIB, memoryBytes: 48 * MIB, diskBytes: 256 * MIB };
/** How many sources are read at once, at the start or after a call. */
export const MAX_FILES_READ = 10_000;
/** With more guarded folders than this, those outside .adlc are left to the watcher. */
const MAX_SWEPT_FOLDERS = 500;

/** Locks and half-written files come and go, and pi's installed packages are too many to copy. */
const NEVER_GUARDED =
  /^\.adlc\/(manifest\.d\/(\.lineage|.*\.lock)$|handoffs\/[^/]*\.lock$|.*\.tmp-[0-9a-f]{12}$)|^\.pi\/(.*\/)?(node_modules|\.git|sessions)(\/|$)/;
const NOTE = /^\.adlc\/(?!evidence(\/|$)|local(\/|$)|.*\.lock(\/|$))/;
/** A folder with one of these is another repository, a virtual environment or a build cache. */
export const FOREIGN: ReadonlySet<string> = new Set(['.git', 'pyvenv.cfg', 'CACHEDIR.TAG']);
/** Followed even when ignored: the ignore rules, and the person's own settings, which no build can make again. */
const ALWAYS_FOLLOWED = /^\.gitignore$|^\.env|\.local(\.|$)/;
/** The size of a file that is known only from git's index. */
const UNSEEN = -1;

/**
 * - `guarded`: a rail, a protected file, or what a guarded symlink leads to.
 * - `note`: a lesson, a note or another ticket's spec in .adlc.
 * - `folder`: a folder that may contain either.
 * - `source`: any other file. Only sources depend on git and the watcher.
 */
export type GuardClass = 'guarded' | 'note' | 'folder' | 'source';

/** Who wrote a version: the person between calls, the model by naming the file, or either during any other call. */
export type Author = 'person' | 'model' | 'call';

export interface KnownFile {
  readonly mode: number;
  readonly size: number;
  readonly ino: number;
  readonly ctimeMs: number;
  /** It was seen so soon after a change that another change could get the same timestamp. */
  readonly isRacy: boolean;
  /** The bytes, or a symlink's target. Absent for a folder, and past a limit. */
  readonly copy?: Copy;
  /** Absent once git or `recover` has this version. */
  author?: Author;
}

/** A file that has become a folder, or the reverse, is two changes. */
export interface PathChange {
  readonly path: string;
  readonly class: GuardClass;
  readonly before: KnownFile | undefined;
  readonly now: Stats | undefined;
}

export const pathsOf = (items: readonly { readonly path: string }[]): string[] => items.map(({ path }) => path);

export const isAccessible = (mode: number): boolean => process.platform === 'win32' || (mode & 0o500) === 0o500;

function knownFrom({ mode, size, ino, ctimeMs }: Stats): KnownFile {
  // Clocks tick in milliseconds, or on some disks every 2 seconds.
  return { mode, size, ino, ctimeMs, isRacy: Date.now() - ctimeMs < (ctimeMs % 1000 === 0 ? 2000 : 25) };
}

const hasSameStats = (known: KnownFile, now: Stats): boolean =>
  known.ctimeMs === now.ctimeMs &&
  known.size === now.size &&
  known.ino === now.ino &&
  known.mode === now.mode &&
  !known.isRacy;

/** One comparison with the disk. */
interface Search {
  readonly stat: (path: string) => Stats | undefined;
  /** The files and folders that may have changed. */
  readonly candidates: Set<string>;
  /** The folders that were searched in full, or have gone. */
  readonly walked: Set<string>;
}

export class FileIndex {
  /** The files that the running calls say they write, each with the author of its next version. */
  readonly named = new Map<string, Author>();
  readonly sourceCopies: Copies;
  /** The ignore rules have changed, so the index must be built again. */
  isOutdated = false;
  readonly #ws: Workspace;
  readonly #policy: Policy;
  readonly #watcher: Watcher | undefined;
  /** What overrides git's index. Undefined marks a tracked file that is gone. */
  readonly #files = new Map<string, KnownFile | undefined>();
  readonly #sourceFolders = new Set<string>();
  readonly #guardedFolders = new Map<string, KnownFile>();
  /** The absolute path of each guarded file and note. */
  readonly #guardedFiles = new Map<string, string>();
  readonly #guardedCopies: Copies;
  /** Guarded paths outside the repository, such as a ticket store. */
  readonly #outside: readonly string[];
  readonly #linkTargets = new Set<string>();
  readonly #hardLinked = new Set<string>();
  readonly #gitIndexCopy: string;
  #tracked: TrackedFiles | undefined;
  #followsSources = false;
  #isScanned = false;

  private constructor(policy: Policy, watcher: Watcher | undefined) {
    const { ws } = policy;
    this.#ws = ws;
    this.#policy = policy;
    this.#watcher = watcher;
    this.#outside = [...policy.roots.keys()].filter(isAbsolute);
    this.#gitIndexCopy = spillPath(ws);
    this.sourceCopies = new Copies(ws, SOURCE_BUDGET);
    this.#guardedCopies = new Copies(ws, GUARDED_BUDGET);
  }

  static async build(policy: Policy, followsSources: boolean, watcher?: Watcher): Promise<FileIndex> {
    const index = new FileIndex(policy, watcher);
    try {
      index.#scan(followsSources ? await index.#readGit() : []);
      return index;
    } catch (error) {
      index.dispose();
      throw error;
    }
  }

  /** Returns the paths that may differ from git's index. */
  async #readGit(): Promise<string[]> {
    const tracked = await readTrackedFiles(this.#ws, this.#gitIndexCopy);
    const isSource = (path: string): boolean => !isOurs(path) && !isCache(path);
    this.#tracked = tracked;
    this.#followsSources = true;
    for (const folder of tracked?.folders ?? []) if (isSource(folder)) this.#sourceFolders.add(folder);
    for (const path of tracked?.unsure ?? []) if (isSource(path)) this.#files.set(path, undefined);
    const suspects = new Set(await this.#suspectsFromGit());
    for (const folder of this.#sourceFolders) {
      const rules = childOf(folder, '.gitignore');
      this.#policy.ignored.load(folder, !suspects.has(rules) && !tracked?.entryOf(rules));
    }
    return [...suspects];
  }

  #scan(suspects: readonly string[]): void {
    const search = this.#search(suspects);
    this.#findGuarded('', search);
    for (const path of search.candidates)
      if (search.stat(path)?.isSymbolicLink() && this.#classOf(path) !== 'source')
        this.#linkTargets.add(keyOf(this.#ws, realPath(at(this.#ws, path))));
    for (const target of this.#linkTargets)
      for (const path of isAbsolute(target) ? [] : [...ancestorsOf(target), target]) search.candidates.add(path);
    // Uncommitted edits come first, then small files. Half of the memory stays free for the files that calls change.
    const rank = ({ before, now }: PathChange): number => (before ? 0 : (now?.size ?? 0));
    this.absorb(
      this.#changesIn(search).sort((a, b) => rank(a) - rank(b)),
      'person',
      0.5,
    );
    this.#isScanned = true;
  }

  #isNote(path: string): boolean {
    return this.#policy.active !== undefined && NOTE.test(path) && !isWithin(path, SCRATCH);
  }

  #classOf(file: string): GuardClass {
    if (NEVER_GUARDED.test(file)) return 'source';
    if (this.#linkTargets.has(file) || this.#policy.guardedKindOf(file)) return 'guarded';
    return this.#isNote(file) ? 'note' : 'source';
  }

  #isGuardedFolder(folder: string): boolean {
    if (this.#guardedFolders.has(folder)) return true;
    const hasLinkTarget = this.#linkTargets.values().some((target) => isWithin(target, folder));
    return (
      !NEVER_GUARDED.test(folder) && (hasLinkTarget || this.#policy.mayHoldGuarded(folder) || this.#isNote(folder))
    );
  }

  /** Whether no diff shows this file. */
  isHidden(path: string): boolean {
    return isAbsolute(path) || isOurs(path) || isCache(path) || this.#policy.ignored.ignoresFile(path);
  }

  #before(file: string): KnownFile | undefined {
    if (this.#files.has(file)) return this.#files.get(file);
    const entry = isOurs(file) || isCache(file) ? undefined : this.#tracked?.entryOf(file);
    return entry && { mode: entry.mode, size: UNSEEN, ino: 0, ctimeMs: 0, isRacy: true, copy: entry.blob };
  }

  /** Every source that may have changed, found without the watcher. */
  async #suspectsFromGit(): Promise<string[]> {
    if (!this.#followsSources) return [];
    // A folder may have been replaced, and its watch lost with it.
    if (this.#watcher?.isLive) for (const folder of this.#sourceFolders) this.#watcher.add(folder);
    const known = this.#files.keys().filter((path) => !this.#guardedFiles.has(path));
    return [...((await this.#tracked?.suspects()) ?? ['']), ...known];
  }

  /** Everything whose stats have moved. */
  async sweep(): Promise<PathChange[]> {
    return this.compare(await this.#suspectsFromGit(), 'all');
  }

  /**
   * What has moved among `suspects`, below them, and among the named files. `guarded` adds the guarded paths: those
   * that can be written through a link and so raise no event, all that a watcher could miss, or all.
   */
  compare(suspects: Iterable<string>, guarded: 'linked' | 'files' | 'all' = 'linked'): PathChange[] {
    const moved = guarded === 'linked' ? [] : this.#movedFiles();
    const search = this.#search([...suspects, ...moved, ...this.#hardLinked, ...this.#linkTargets]);
    const sweepsAll = guarded === 'all' || this.#guardedFolders.size <= MAX_SWEPT_FOLDERS;
    for (const [folder, known] of guarded === 'linked' ? [] : this.#guardedFolders) {
      if (search.walked.has(folder) || !(sweepsAll || isOurs(folder))) continue;
      const now = search.stat(folder);
      if (!now?.isDirectory()) this.#walk(folder, search);
      else if (!hasSameStats(known, now)) this.#findGuarded(folder, search);
    }
    return this.#changesIn(search);
  }

  /** Runs after most commands, so keep it fast. */
  #movedFiles(): string[] {
    const moved: string[] = [];
    for (const [path, absolute] of this.#guardedFiles) {
      const known = this.#files.get(path);
      try {
        if (!known || !hasSameStats(known, lstatSync(absolute))) moved.push(path);
      } catch {
        moved.push(path);
      }
    }
    return moved;
  }

  /** An `lstat` that asks once for each path, and finds nothing behind a folder that has become a symlink. */
  #newStat(): Search['stat'] {
    const seen = new Map<string, Stats | undefined>();
    const stat = (path: string): Stats | undefined => {
      if (!seen.has(path)) {
        const isReachable =
          parentOf(path) === '' || this.#outside.includes(path) || stat(parentOf(path))?.isDirectory();
        seen.set(path, isReachable ? catching(isSystemError, () => lstat(at(this.#ws, path))) : undefined);
      }
      return seen.get(path);
    };
    return stat;
  }

  #search(suspects: readonly string[]): Search {
    const search: Search = { stat: this.#newStat(), candidates: new Set(this.named.keys()), walked: new Set() };
    const starts = new Set(this.#outside);
    for (const suspect of suspects) {
      if (this.#before(suspect)) search.candidates.add(suspect);
      if (!isAbsolute(suspect)) starts.add(this.#startFor(suspect));
    }
    for (const start of [...starts].sort()) {
      if (search.walked.has(start)) continue;
      this.#walk(start, search);
      for (const path of (search.walked.has(start) && this.#tracked?.below(start)) || [])
        if (this.#before(path)) search.candidates.add(path);
    }
    return search;
  }

  /** A path in a folder that is not known yet is reached through that folder. */
  #startFor(path: string): string {
    const parent = parentOf(path);
    return parent === '' || this.#sourceFolders.has(parent) || this.#guardedFolders.has(parent)
      ? path
      : this.#startFor(parent);
  }

  #list(folder: string): Dirent[] {
    // The watch comes first, so that it misses nothing.
    this.#watcher?.add(folder);
    return catching(isSystemError, () => readdirSync(at(this.#ws, folder), { withFileTypes: true })) ?? [];
  }

  /** Adds a guarded folder and the guarded paths that are new in it. It looks at no source, however many there are. */
  #findGuarded(folder: string, search: Search): void {
    search.candidates.add(folder);
    for (const entry of this.#list(folder)) {
      const path = childOf(folder, entry.name);
      if (entry.isDirectory()) {
        if (!this.#guardedFolders.has(path) && this.#isGuardedFolder(path)) this.#findGuarded(path, search);
      } else if (!this.#guardedFiles.has(path) && this.#classOf(path) !== 'source') search.candidates.add(path);
    }
  }

  /** Adds every followed path at or below `path`. */
  #walk(path: string, search: Search): void {
    const stats = search.stat(path);
    const isAmongSources = path === '' ? this.#followsSources : !isAbsolute(path) && this.#hasSources(parentOf(path));
    if (stats?.isDirectory()) this.#walkFolder(path, isAmongSources, search);
    else if (this.#sourceFolders.has(path) || this.#guardedFolders.has(path)) this.#leaveFolder(path, search);
    if (!stats || stats.isDirectory()) return;
    const isSource = (): boolean => isAmongSources && (ALWAYS_FOLLOWED.test(nameOf(path)) || !this.isHidden(path));
    if (this.#classOf(path) !== 'source' || isSource()) search.candidates.add(path);
  }

  #hasSources(folder: string): boolean {
    return folder === '' ? this.#followsSources : this.#sourceFolders.has(folder);
  }

  #walkFolder(folder: string, isAmongSources: boolean, search: Search): void {
    const { ignored } = this.#policy;
    const isGuarded = this.#isGuardedFolder(folder);
    const isVisible = isAmongSources && !isOurs(folder) && !isCache(folder) && !ignored.ignoresFolder(folder);
    const names = isGuarded || isVisible ? this.#list(folder).map(({ name }) => name) : [];
    // Rules that a call has just written do not count for that call.
    if (isVisible) ignored.load(folder, this.#isScanned || !names.includes('.gitignore'));
    const hasSources = isVisible && (this.#hasSources(folder) || !names.some((name) => FOREIGN.has(name)));
    if (hasSources) this.#sourceFolders.add(folder);
    else if (this.#sourceFolders.has(folder)) this.#leaveFolder(folder, search);
    if (!isGuarded && !hasSources) return;
    search.walked.add(folder);
    search.candidates.add(folder);
    for (const name of names) this.#walk(childOf(folder, name), search);
  }

  #leaveFolder(gone: string, search: Search): void {
    search.walked.add(gone);
    for (const folder of [...this.#sourceFolders, ...this.#guardedFolders.keys()]) {
      if (!isWithin(folder, gone)) continue;
      this.#sourceFolders.delete(folder);
      search.candidates.add(folder);
      if (!search.stat(folder)) this.#watcher?.drop(folder);
    }
  }

  #changeAt(path: string, stat: Search['stat'], isFolder = false): PathChange {
    const stats = stat(path);
    const now = stats?.isDirectory() === isFolder ? stats : undefined;
    return isFolder
      ? { path, class: 'folder', before: this.#guardedFolders.get(path), now }
      : { path, class: this.#classOf(path), before: this.#before(path), now };
  }

  /** Sorted by path, so that a folder comes before what is in it. */
  #changesIn({ candidates, walked, stat }: Search): PathChange[] {
    for (const path of walked.size > 0 ? [...this.#files.keys(), ...this.#guardedFolders.keys()] : [])
      if (['', ...ancestorsOf(path)].some((folder) => walked.has(folder))) candidates.add(path);
    const changesAt = (path: string): PathChange[] => {
      const isFolder = stat(path)?.isDirectory() ? this.#isGuardedFolder(path) : this.#guardedFolders.has(path);
      return [...(isFolder ? [this.#changeAt(path, stat, true)] : []), this.#changeAt(path, stat)];
    };
    return [...candidates]
      .sort()
      .flatMap(changesAt)
      .filter(({ before, now }) => (before && now ? !hasSameStats(before, now) : before || now));
  }

  /** The same changes with fresh stats, for use after files have been put back. */
  restat(changes: readonly PathChange[]): PathChange[] {
    const stat = this.#newStat();
    return changes.map((change) => this.#changeAt(change.path, stat, change.class === 'folder'));
  }

  /** Whether a file's type, mode or bytes differ, and not only its times. A folder never does. */
  differs({ path, class: pathClass, before, now }: PathChange): boolean {
    if (pathClass === 'folder') return false;
    if (!before || !now) return Boolean(before ?? now);
    const isUnseen = before.size === UNSEEN;
    const modeBits = isUnseen ? constants.S_IFMT | (now.isFile() && this.#tracked?.hasModes ? 0o100 : 0) : ~0;
    if ((before.mode ^ now.mode) & modeBits) return true;
    if (isUnseen ? now.size > SOURCE_BUDGET.fileBytes : before.size !== now.size) return true;
    return before.copy ? !Copies.matches(before.copy, at(this.#ws, path), now) : before.ctimeMs !== now.ctimeMs;
  }

  /** What to write to put a file back, given the bytes of its copy. */
  async original(path: string, before: KnownFile, bytes: Buffer): Promise<{ content: Buffer; mode: number }> {
    const content = typeof before.copy === 'string' ? await this.#tracked?.asOnDisk(path, bytes) : undefined;
    // Git does not record who may read a file.
    const present = before.size === UNSEEN ? lstat(at(this.#ws, path))?.mode : undefined;
    const keepsType = present !== undefined && ((present ^ before.mode) & constants.S_IFMT) === 0;
    return { content: content ?? bytes, mode: keepsType ? present : before.mode };
  }

  folderMode(folder: string): number | undefined {
    return this.#guardedFolders.get(folder)?.mode;
  }

  #copiesFor(file: string): Copies {
    return this.#guardedFiles.has(file) ? this.#guardedCopies : this.sourceCopies;
  }

  /** Takes the present state of these paths as the one to compare with. `share` is as for `Copies.take`. */
  absorb(changes: readonly PathChange[], author: Exclude<Author, 'model'>, share = 1): void {
    let sourcesRead = 0;
    for (const change of changes) {
      const { path, before, now } = change;
      if (change.class === 'folder') {
        if (now) this.#guardedFolders.set(path, knownFrom(now));
        else this.#guardedFolders.delete(path);
        continue;
      }
      const isSource = change.class === 'source';
      const isChanged = this.differs(change);
      const same = isChanged ? undefined : before;
      if (isChanged && this.#isScanned && nameOf(path) === '.gitignore' && !isOurs(path)) this.isOutdated = true;
      if (before?.copy && isChanged) this.#copiesFor(path).release(before.copy);
      if (now && !isSource) this.#guardedFiles.set(path, at(this.#ws, path));
      else this.#guardedFiles.delete(path);
      if (now?.isFile() && now.nlink > 1 && !isSource) this.#hardLinked.add(path);
      else this.#hardLinked.delete(path);
      if (!now) {
        if (this.#tracked?.entryOf(path) || this.#tracked?.unsure.has(path)) this.#files.set(path, undefined);
        else this.#files.delete(path);
        continue;
      }
      // Filters and line ends can make a blob differ from the file, so a blob is enough only for an unnamed source.
      const needsBytes = !isSource || this.named.has(path);
      const hasCopy = same?.copy && !(needsBytes && typeof same.copy === 'string');
      const reads = !hasCopy && (needsBytes || sourcesRead++ < MAX_FILES_READ);
      const taken = reads ? this.#copiesFor(path).take(at(this.#ws, path), now, isSource ? share : 1) : undefined;
      const writer = same ? same.author : author === 'call' ? (this.named.get(path) ?? author) : author;
      this.#files.set(path, { ...knownFrom(now), copy: taken ?? same?.copy, author: writer });
    }
  }

  /** For files that a call is about to write. Each gets a copy, even one that is ignored or in a submodule. */
  expect(paths: readonly string[], author: Author): void {
    if (!this.#followsSources) return;
    const fresh = [...new Set(paths)].filter((path) => !isAbsolute(path) && !this.named.has(path));
    for (const path of fresh) this.named.set(path, author);
    const stat = this.#newStat();
    // A followed file is up to date already, unless a parallel call has changed it. That is for that call's check.
    const isDue = (change: PathChange): boolean =>
      change.class === 'source' &&
      (!this.#hasSources(parentOf(change.path)) || this.isHidden(change.path) || !this.differs(change));
    this.absorb(fresh.map((path) => this.#changeAt(path, stat)).filter(isDue), 'person');
  }

  /** The files that the index has looked at itself, as opposed to those known from git's index. */
  seen(): PathChange[] {
    return [...this.#files].map(([path, before]) => ({ path, class: this.#classOf(path), before, now: undefined }));
  }

  get folderCount(): number {
    return this.#sourceFolders.size;
  }

  /** Whether a guarded file can be written through another path. */
  get hasLinks(): boolean {
    return this.#linkTargets.size > 0 || this.#hardLinked.size > 0;
  }

  /** The guarded file that is the same file as this one, by a hard link or a guarded symlink. */
  aliasOf(path: string): string | undefined {
    if (this.#linkTargets.has(path)) return path;
    const stats = catching(isSystemError, () => lstat(at(this.#ws, path)));
    if (!stats?.isFile() || stats.nlink < 2) return undefined;
    return this.#guardedFiles.keys().find((file) => this.#files.get(file)?.ino === stats.ino);
  }

  dispose(): void {
    for (const [path, known] of this.#files) if (known?.copy) this.#copiesFor(path).release(known.copy);
    remove(this.#gitIndexCopy);
  }
}
