// The files that are not guarded. A call may not add forbidden content to them, and what it overwrites is kept.

import type { RailMarker } from '../../machines/vocabulary.ts';
import { catching, isSystemError } from '../base/errors.ts';
import { MIB, remove, writeEntry } from '../base/files.ts';
import { contentHash } from '../base/hash.ts';
import { listFirst, splitLines } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { mayHoldInlineTests } from '../rails/inline-tests.ts';
import { describeMarker, type Edit, gainedMarkers, markersIn } from '../rails/markers.ts';
import { rememberIgnoredWrites } from '../state/hidden-code.ts';
import { keepUndone, keepVersions } from '../workspace/displaced.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { readEntry } from './copies.ts';
import { type Change, pathsOf, versionsBefore } from './file-index.ts';
import { MAX_FILES_READ, type TreeIndex } from './tree-index.ts';

const MAX_CHECKED_BYTES = 4 * MIB;
const MAX_REMEMBERED_MARKERS = 1000;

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

const linesOf = (bytes: Buffer | undefined): string[] =>
  splitLines(String(bytes ?? '')).flatMap((line) => line.trim() || []);

/** The deleted files that were renamed to one of `undone`, which they were if it has at least half of their lines. */
function renamedTo<T extends Edit>(undone: readonly T[], edits: readonly T[]): T[] {
  const lines = new Set(undone.flatMap(({ after }) => linesOf(after)));
  return edits.filter(({ before, after }) => {
    const old = after || lines.size === 0 ? [] : linesOf(before);
    return old.length > 0 && old.filter((line) => lines.has(line)).length >= old.length / 2;
  });
}

export class TreeFiles {
  readonly index: TreeIndex;
  readonly #ws: Workspace;
  #removedMarkers: readonly RailMarker[] = [];

  constructor(ws: Workspace, index: TreeIndex) {
    this.#ws = ws;
    this.index = index;
  }

  uncopiedCount(): number {
    return this.index.known.values().reduce((count, known) => count + Number(known !== undefined && !known.copy), 0);
  }

  /**
   * Keeps each version that a call replaced and git lacks, unless the model both wrote and replaced it by name. Notes the
   * code that it hid. Returns a sentence if something could not be kept.
   */
  keepReplaced(changes: readonly Change[], ticketId: string): string[] {
    const { index } = this;
    const differing = index.restat(changes).filter((change) => index.differs(change));
    const hidden = differing.filter(({ path }) => index.named.has(path) && index.isHidden(path));
    const replaced = differing.filter(
      ({ path, before }) => before?.author && !(before.author === 'model' && index.named.has(path)),
    );
    const byShelf = Map.groupBy(replaced, ({ before }) => (before?.author === 'person' ? 'person' : 'call'));
    for (const [shelf, batch] of byShelf) keepVersions(this.#ws, shelf, versionsBefore(batch));
    const lost = byShelf.get('person')?.filter(({ before }) => !before?.copy) ?? [];
    for (const { before } of replaced) if (before) before.author = undefined;
    rememberIgnoredWrites(
      this.#ws,
      ticketId,
      hidden.map(({ path, before }) => ({ path, isNew: !before })),
    );
    return lost.length > 0
      ? [`What ${listFirst(pathsOf(lost))} held before this call was past the limits of what is kept.`]
      : [];
  }

  /** Puts back each file whose new content breaks a rule. */
  async revert(changes: readonly Change[], { isDeclared, inlineFault }: ContentRules): Promise<ContentCheck> {
    const readable = changes
      .filter(({ now }) => !now || (now.isFile() && now.size <= MAX_CHECKED_BYTES))
      .slice(0, MAX_FILES_READ);
    const afters = readable.map(({ path, now }) => {
      const bytes = now && catching(isSystemError, () => readEntry(at(this.#ws, path), now));
      return bytes && (mayHoldInlineTests(path) || markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0));
    });
    const befores = await this.index.copies.read(
      readable.map(({ before }) => before?.copy),
      MAX_CHECKED_BYTES,
    );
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
    const faulty = new Set([...faults.keys(), ...pathsOf(gained)]);
    const undone = edits.filter(({ path }) => faulty.has(path));
    const renamed = renamedTo(undone, edits);
    const reverted = new Set([...faulty, ...pathsOf(renamed)]);
    const markersOf = Map.groupBy(gained, ({ path }) => path);
    const notes = edits
      .filter(({ path }) => markersOf.has(path) && !faults.has(path))
      .map(({ path, before }) => {
        const markers = [...new Set(markersOf.get(path)?.map(({ marker }) => marker))];
        return [path, { markers, replacedBy: before ? contentHash(before) : null }] as const;
      });
    keepUndone(this.#ws, [...faulty], new Map(notes));
    for (const { path, change, before } of [...undone, ...renamed]) {
      const original = before && change.before && (await this.index.original(path, change.before, before));
      if (original) writeEntry(at(this.#ws, path), original.content, original.mode);
      else remove(at(this.#ws, path));
    }
    const unread = changes.filter(({ now }) => now?.isFile()).length - readable.filter(({ now }) => now).length;
    return {
      reverted,
      violations: [
        ...faults.values(),
        ...gained.filter(({ path }) => !faults.has(path)).map(markerViolation),
        ...renamed.map(({ path }) => `${path} is back under its old name.`),
      ],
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
