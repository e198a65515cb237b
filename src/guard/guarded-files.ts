// The rails and protected files: their bytes from before a call, and putting them back.

import { chmodSync, constants, mkdirSync, readFileSync, rmdirSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { AdlcError, attempt, catching, isSystemError } from '../base/errors.ts';
import { lstat, MIB, remove, writeEntry } from '../base/files.ts';
import { ancestorsOf, isWithin } from '../base/paths.ts';
import { isReformatted } from '../base/reformatted.ts';
import { listFirst } from '../base/text.ts';
import { append } from '../ledger/append.ts';
import type { Draft } from '../ledger/entry.ts';
import { storePaths } from '../tickets/store.ts';
import { fileReceipt } from '../workspace/authority.ts';
import { keepUndone, keepVersions } from '../workspace/displaced.ts';
import { ADLC, isOurs } from '../workspace/layout.ts';
import { isAppendOnly, judgeGrowth } from './appended.ts';
import { type Budget, Copies, localBytes } from './copies.ts';
import { type Change, FileIndex, isAccessible, pathsOf, versionsBefore } from './file-index.ts';
import { KIND_NAMES, type Policy } from './policy.ts';
import { keyOf, realPath } from './tool-path.ts';
import type { Watcher } from './watcher.ts';

const GUARDED_BUDGET: Budget = { fileBytes: 256 * MIB, memoryBytes: 24 * MIB, diskBytes: 1024 * MIB };

/** Locks and half-written files come and go; installed packages and pi's session logs are too many and too busy. */
const UNWATCHED =
  /^\.adlc\/(manifest\.d\/(\.lineage|.*\.lock)$|handoffs\/[^/]*\.lock$|.*\.tmp-[0-9a-f]{12}$)|^\.pi\/(.*\/)?(node_modules|\.git|sessions)$/;
/** Past this many folders, those with no guarded file are left to the watcher. */
const MAX_SWEPT_FOLDERS = 500;

export interface Exemptions {
  readonly receipts: () => ReadonlySet<string>;
  /** Paths that git changed by bringing in other commits. */
  readonly isFromGit: (path: string) => boolean;
}

export class GuardedFiles {
  readonly index: FileIndex;
  readonly #policy: Policy;
  /** What guarded symlinks lead to. Writing there changes them just as well. */
  readonly #linked = new Set<string>();
  readonly #outside: readonly string[];
  readonly #hasStoreInAdlc: boolean;
  #swept: string[] | undefined;

  constructor(policy: Policy, watcher?: Watcher) {
    const { ws } = policy;
    this.#policy = policy;
    const coverage = {
      file: (path: string): boolean =>
        !UNWATCHED.test(path) &&
        (this.#linked.has(path) || policy.guardedKindOf(path) !== undefined || this.#isNote(path)),
      folder: (path: string): boolean =>
        !UNWATCHED.test(path) &&
        (policy.mayHoldGuarded(path) || this.#isNote(path) || [...this.#linked].some((file) => isWithin(file, path))),
      willList: (path: string): void => watcher?.add(path),
    };
    this.#hasStoreInAdlc = storePaths(ws).every(isOurs);
    this.#outside = [...policy.roots.keys()].filter(isAbsolute);
    this.index = new FileIndex(ws.root, coverage, new Copies(ws, GUARDED_BUDGET), this.#outside);
    const found = this.index.changes();
    this.index.absorb(found);
    for (const { path, now } of found)
      if (now?.isSymbolicLink()) this.#linked.add(keyOf(ws, realPath(this.index.absolute(path))));
    this.index.absorb(this.index.changes(this.#linked));
    const files = [...this.index.known].filter(([, { children }]) => !children).map(([path]) => path);
    if (watcher?.isLive && this.index.known.size - files.length > MAX_SWEPT_FOLDERS)
      this.#swept = [...policy.roots.keys(), ...policy.rails.wholeFolders(), ...files];
  }

  /** Every guarded file is looked at, so none depends on the watcher; its `events` only help to find new ones. */
  changes(events: ReadonlySet<string> | undefined): Change[] {
    return this.index.changes(
      this.#swept && events ? [...this.#swept, ...events] : [...this.index.moved(), ...this.#outside],
    );
  }

  /** Cheaper than `changes`: it trusts the watcher, except for linked files, whose writes may raise no event. */
  reported(events: Iterable<string> | undefined): Change[] {
    return this.index.changes(events && [...events, ...this.index.hardLinked, ...this.#linked, ...this.#outside]);
  }

  /** Whether every change to the lifecycle's own files raises an event in .adlc. */
  get isAllWatched(): boolean {
    return this.#hasStoreInAdlc && this.#linked.size === 0 && this.index.hardLinked.size === 0;
  }

  /** The guarded files that are too large to keep a copy of. */
  uncopied(): string[] {
    return [...this.index.known]
      .filter(([path, { children, copy }]) => !children && !copy && !this.#isNote(path))
      .map(([path]) => path);
  }

  /** The guarded file that is the same file as this one, by a hard link or a guarded symlink. */
  aliasOf(path: string): string | undefined {
    if (this.#linked.has(path)) return path;
    const stats = catching(isSystemError, () => lstat(this.index.absolute(path)));
    if (!stats?.isFile() || stats.nlink < 2) return undefined;
    return [...this.index.known].find(([, { ino }]) => ino === stats.ino)?.[0];
  }

  /** Lessons, notes and other tickets' specs: free to change, but brought back with .adlc if all of it is lost. */
  #isNote(path: string): boolean {
    return (
      this.#policy.active !== undefined &&
      /^\.adlc\/(?!evidence(\/|$)|local(\/|$)|.*\.lock(\/|$))/.test(path) &&
      !this.#policy.guardedKindOf(path)
    );
  }

  #isViolation(change: Change, exemptions: Exemptions, harmless: Draft[]): boolean {
    const { path, before, now } = change;
    if (before?.children && now?.isDirectory()) {
      return (
        before.mode !== now.mode &&
        (!isAccessible(now.mode) || this.#policy.guardedKindOf(`${path}/file`) !== undefined)
      );
    }
    // A folder that only might have held a guarded file is free to become anything.
    const wasPlainFolder = before?.children?.size === 0 && !this.#policy.guardedKindOf(path);
    if (!this.index.alters(change) || wasPlainFolder || exemptions.isFromGit(path)) return false;
    const isReadable = now?.isFile() && now.size <= GUARDED_BUDGET.fileBytes && (!before || before.mode === now.mode);
    if (!this.#policy.rootKindOf(path) || (now && !isReadable)) return true;
    const bytes = now && readFileSync(this.index.absolute(path));
    if (isReformatted(path, localBytes(before?.copy), bytes)) return false;
    if (!bytes || !isAppendOnly(path)) return !exemptions.receipts().has(fileReceipt(path, bytes));
    const growth = judgeGrowth(path, localBytes(before?.copy), bytes, this.#policy.ws.key, exemptions.receipts());
    if (!growth.isSound) harmless.push(...growth.harmless);
    return !growth.isSound;
  }

  #putBack({ path, before, now }: Change): void {
    const absolute = this.index.absolute(path);
    for (const folder of isAbsolute(path) ? [] : ancestorsOf(path)) {
      const mode = this.index.known.get(folder)?.mode;
      if (mode === undefined || lstat(this.index.absolute(folder))) continue;
      mkdirSync(this.index.absolute(folder));
      chmodSync(this.index.absolute(folder), mode & 0o7777);
    }
    const keepsType = before && now && (before.mode & constants.S_IFMT) === (now.mode & constants.S_IFMT);
    if (now && !keepsType) remove(absolute);
    if (before?.children) {
      mkdirSync(absolute, { recursive: true });
      chmodSync(absolute, before.mode & 0o7777);
    }
    const content = localBytes(before?.copy);
    if (before && content) writeEntry(absolute, content, before.mode);
  }

  /** Nothing is replaced before it is kept, and a copy that could not be put back goes to `recover`. */
  #undo(changes: readonly Change[]): void {
    const { ws } = this.#policy;
    const replaced = changes.filter(({ before, now }) => !(before?.children && now?.isDirectory()));
    const keeping = attempt(() => keepUndone(ws, pathsOf(replaced)));
    const errors = changes.map((change) => keeping.error ?? attempt(() => this.#putBack(change)).error);
    const failed = changes.filter((_, row) => errors[row] !== undefined);
    if (failed.length === 0) return;
    keepVersions(ws, 'person', versionsBefore(failed));
    throw new AdlcError(
      `${listFirst(pathsOf(failed))} could not be put back, and will be in \`adlc-pi recover\` once the disk takes it (${errors.find(Boolean)})`,
    );
  }

  /** Puts back what may not change, takes in the rest, and returns a sentence for each violation. */
  settle(changes: readonly Change[], exemptions: Exemptions): string[] {
    const { ws } = this.#policy;
    const harmless: Draft[] = [];
    const isAllLost = changes.some(({ path, before, now }) => path === ADLC && before && !now?.isDirectory());
    const counts = ({ path }: Change): boolean => isAllLost || !this.#isNote(path) || this.#linked.has(path);
    const violations = changes.filter((change) => counts(change) && this.#isViolation(change, exemptions, harmless));
    const lost = new Set(violations.filter(({ before }) => before && !before.children && !before.copy));
    const undone = violations.filter((change) => !lost.has(change));
    this.#undo(undone);
    const emptied = changes.filter(
      ({ path, before, now }) =>
        !before &&
        now?.isDirectory() &&
        (this.#policy.rootKindOf(path) || undone.some((change) => isWithin(change.path, path))),
    );
    for (const { path } of emptied.reverse()) catching(isSystemError, () => rmdirSync(this.index.absolute(path)));

    const reopened = undone.filter(({ now }) => now?.isDirectory() && !isAccessible(now.mode));
    const isRestored = undone.length > 0 || emptied.length > 0;
    this.index.absorb(isRestored ? this.index.restat(changes) : changes);
    if (harmless.length > 0) {
      append(ws, harmless);
      this.index.absorb(this.index.changes().filter(({ path, now }) => isAppendOnly(path) || now?.isDirectory()));
    }
    const sentences = violations.map((change) => {
      const { path, before, now } = change;
      const kind = this.#policy.guardedKindOf(path) ?? this.#policy.guardedKindOf(`${path}/file`);
      const what = `${path} (${kind ? KIND_NAMES[kind] : isOurs(path) ? 'kept with the lifecycle’s files' : 'which leads to guarded files'}) was ${!before ? 'added' : now ? 'changed' : 'deleted'}`;
      return `${what}, and ${lost.has(change) ? 'is too large to have been kept: restore it from git' : before ? 'has been put back' : 'has been taken away'}.`;
    });
    // The files in a folder that was unreadable can be checked only now that its mode is back.
    if (reopened.length > 0) sentences.push(...this.settle(this.index.changes(pathsOf(reopened)), exemptions));
    return sentences;
  }
}
