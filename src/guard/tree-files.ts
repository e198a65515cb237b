// The files that are neither guarded nor ignored. They are watched for writes out of scope and for forbidden content.

import type { RailMarker } from '../../machines/vocabulary.ts';
import { catching, isSystemError } from '../base/errors.ts';
import { lstat, MIB, remove } from '../base/files.ts';
import { contentHash } from '../base/hash.ts';
import { nameOf } from '../base/paths.ts';
import { listFirst } from '../base/text.ts';
import type { IgnoreRules } from '../git/ignore-rules.ts';
import { readTrackedFiles } from '../git/tracked-files.ts';
import { mayHoldInlineTests } from '../rails/inline-tests.ts';
import { describeMarker, type Edit, gainedMarkers, markersIn } from '../rails/markers.ts';
import { keepUndone } from '../workspace/displaced.ts';
import { isOurs } from '../workspace/layout.ts';
import { isCache } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type Budget, Copies, putBack, readEntry } from './copies.ts';
import { type Change, FileIndex, isRacy, pathsOf } from './file-index.ts';
import type { Watcher } from './watcher.ts';

const TREE_BUDGET: Budget = { fileBytes: 4 * MIB, memoryBytes: 48 * MIB, diskBytes: 0 };
/** How many files one look reads, be it at the start or after a call. */
const MAX_FILES_READ = 10_000;
const MAX_REMEMBERED_MARKERS = 1000;
/** A folder with one of these is another repository, a virtual environment or a build cache. */
const FOREIGN = ['.git', 'pyvenv.cfg', 'CACHEDIR.TAG'];

export interface ContentRules {
  isDeclared(path: string, marker: string): boolean;
  /** What is wrong with an edit of a source file that may hold tests, if anything. */
  inlineFault(edit: Edit): Promise<string | undefined>;
}

export interface ContentCheck {
  readonly violations: readonly string[];
  /** A sentence for each check that had to be skipped. */
  readonly unchecked: readonly string[];
  readonly reverted: ReadonlySet<string>;
  /** Remembers the markers that the changes removed, so that a later call may put them elsewhere. */
  readonly commit: () => void;
}

const markerViolation = (found: Parameters<typeof describeMarker>[0]): string =>
  `${describeMarker(found)}, so the whole file has been put back. Fix the cause instead, or call adlc_propose with markers ["${found.marker}"]: if the person agrees, this write comes back by itself.`;

export class TreeFiles {
  readonly index: FileIndex;
  /** How many files and folders there were at the start. */
  size = 0;
  readonly #ws: Workspace;
  #removedMarkers: readonly RailMarker[] = [];
  /** Set during the first look, where it spares testing each tracked file against the ignore rules. */
  #isTracked: ((path: string) => boolean) | undefined;

  private constructor(ws: Workspace, ignored: IgnoreRules, watcher: Watcher) {
    this.#ws = ws;
    const coverage = {
      file: (path: string): boolean =>
        nameOf(path) === '.gitignore' ||
        (!isOurs(path) && !isCache(path) && (this.#isTracked?.(path) || !ignored.ignoresFile(path))),
      folder: (path: string): boolean => !isOurs(path) && !isCache(path) && !ignored.ignoresFolder(path),
      willList: (path: string): void => watcher.add(path),
      enters: (path: string, names: readonly string[]): boolean => {
        // Rules that a call has just written do not count for that call.
        ignored.load(path, this.#isTracked === undefined || !names.includes('.gitignore'));
        return path === '' || !FOREIGN.some((name) => names.includes(name));
      },
    };
    this.index = new FileIndex(ws.root, coverage, new Copies(ws, TREE_BUDGET));
  }

  static async scan(ws: Workspace, ignored: IgnoreRules, watcher: Watcher): Promise<TreeFiles> {
    const started = Date.now();
    const tracked = ws.gitDir ? await readTrackedFiles(ws) : undefined;
    const tree = new TreeFiles(ws, ignored, watcher);
    tree.#isTracked = tracked?.has ?? (() => false);
    const unpacked = tree.index.scan((path, stats) => {
      tree.size++;
      // What changed after git looked is not what git has.
      return stats.size > TREE_BUDGET.fileBytes || isRacy(stats.ctimeMs, started)
        ? undefined
        : tracked?.blobFor(path, stats);
    });
    // Uncommitted edits to tracked files come first. Half of the budget stays free for the files that calls change.
    const isTracked = tree.#isTracked;
    unpacked.sort((a, b) => Number(isTracked(b)) - Number(isTracked(a)));
    for (const path of unpacked.slice(0, MAX_FILES_READ)) tree.ensureCopy(path, 0.5);
    tree.#isTracked = undefined;
    return tree;
  }

  absorb(changes: readonly Change[]): void {
    let read = 0;
    this.index.absorb(changes, (path, stats) =>
      read++ < MAX_FILES_READ ? this.index.copies.take(this.index.absolute(path), stats) : undefined,
    );
  }

  /** For a file that is about to be written, which gets a copy even if the start-up limit left it without. */
  ensureCopy(path: string, share = 1): void {
    const known = this.index.known.get(path);
    const stats = known && !known.copy && !known.children ? lstat(this.index.absolute(path)) : undefined;
    if (known && stats) known.copy = this.index.copies.take(this.index.absolute(path), stats, share);
  }

  uncopiedCount(): number {
    let count = 0;
    for (const { children, copy } of this.index.known.values()) if (!children && !copy) count++;
    return count;
  }

  /** Puts back each file whose new content breaks a rule. */
  async revert(changes: readonly Change[], { isDeclared, inlineFault }: ContentRules): Promise<ContentCheck> {
    const readable = changes
      .filter(({ now }) => !now || (now.isFile() && now.size <= TREE_BUDGET.fileBytes))
      .slice(0, MAX_FILES_READ);
    const afters = readable.map(({ path, now }) => {
      const bytes = now && catching(isSystemError, () => readEntry(this.index.absolute(path), now));
      return bytes && (mayHoldInlineTests(path) || markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0));
    });
    const befores = await this.index.copies.read(readable.map(({ before }) => before?.copy));
    const all = readable.map((change, row) => ({
      path: change.path,
      change,
      before: befores[row],
      after: afters[row],
    }));
    const uncopied = all.filter(
      ({ change, before, after }) => change.before && !change.before.children && !before && after?.length,
    );
    const edits = all.filter((edit) => !uncopied.includes(edit));
    const { gained, removed } = gainedMarkers(edits, isDeclared, this.#removedMarkers);

    const faults = new Map<string, string>();
    for (const edit of edits) {
      if (!mayHoldInlineTests(edit.path) || (edit.change.before && !edit.before)) continue;
      const fault = await inlineFault(edit);
      if (fault) faults.set(edit.path, fault);
    }
    const reverted = new Set([...faults.keys(), ...gained.map(({ path }) => path)]);
    const markersOf = Map.groupBy(gained, ({ path }) => path);
    const notes = edits
      .filter(({ path }) => markersOf.has(path) && !faults.has(path))
      .map(({ path, before }) => {
        const markers = [...new Set(markersOf.get(path)?.map(({ marker }) => marker))];
        return [path, { markers, replacedBy: before ? contentHash(before) : null }] as const;
      });
    keepUndone(this.#ws, [...reverted], new Map(notes));
    for (const { path, change, before } of edits.filter((edit) => reverted.has(edit.path))) {
      if (before && change.before) putBack(this.index.absolute(path), before, change.before.mode);
      else remove(this.index.absolute(path));
    }
    const unread = changes.filter(({ now }) => now?.isFile()).length - readable.filter(({ now }) => now).length;
    return {
      reverted,
      violations: [...faults.values(), ...gained.filter(({ path }) => !faults.has(path)).map(markerViolation)],
      unchecked: [
        unread > 0 &&
          `${unread} changed files were too large or too many to check for suppressions now; the P4 gate will.`,
        uncopied.length > 0 &&
          `No earlier copy was kept of ${listFirst(pathsOf(uncopied))}, so the P4 gate will check for new suppressions there.`,
      ].filter((gap) => gap !== false),
      commit: () => {
        this.#removedMarkers = removed.filter(({ path }) => !reverted.has(path)).slice(-MAX_REMEMBERED_MARKERS);
      },
    };
  }
}
