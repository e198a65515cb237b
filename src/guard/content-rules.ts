// The rule for sources: a call may add no undeclared suppression marker, and make no forbidden edit around inline tests.

import type { RailMarker } from '../../machines/vocabulary.ts';
import { at, catching, contentHash, isSystemError, listFirst, MIB, splitLines } from '../repo/index.ts';
import {
  describeMarker,
  type Edit,
  gainedMarkers,
  isAllowedInRails,
  itemsBrokenByEdit,
  markersIn,
  mayHoldInlineTests,
  splitSource,
} from '../tests/index.ts';
import { allowedMarkers } from '../ticket/index.ts';
import { readEntry } from './copies.ts';
import { MAX_FILES_READ, type PathChange, pathsOf } from './file-index.ts';
import type { Policy } from './policy.ts';
import { type GuardedTree, undo } from './undo.ts';

const MAX_CHECKED_BYTES = 4 * MIB;
const MAX_REMEMBERED_MARKERS = 1000;

export interface ContentCheck {
  readonly violations: readonly string[];
  /** A sentence for each check that had to be skipped. */
  readonly unchecked: readonly string[];
  readonly undone: ReadonlySet<string>;
  /** The markers that calls have removed so far. A later call may put them elsewhere. */
  readonly removedMarkers: readonly RailMarker[];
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

async function changesCode({ path, before, after }: Edit): Promise<string | undefined> {
  const [was, is] = [await splitSource(path, before), await splitSource(path, after)];
  if (!was.isWellFormed || (is.isWellFormed && is.code === was.code)) return undefined;
  const what = is.isWellFormed ? 'changed outside its test items' : 'no longer parses';
  return `${path} ${what}, so the whole file has been put back. In P3 only items under #[cfg(test)] or #[test] may change; they may call what does not exist yet. If more must change now, propose it with adlc_propose.`;
}

/** What is wrong with an edit of a source file that may contain tests, if anything. */
async function inlineTestFault(policy: Policy, edit: Edit): Promise<string | undefined> {
  const { path, before, after } = edit;
  if (policy.railAccess(path) === 'test items') return changesCode(edit);
  const frozen = policy.active?.snapshot.context.freeze?.inline?.[path];
  const broken = frozen ? await itemsBrokenByEdit(frozen, path, before, after) : [];
  return broken.length === 0
    ? undefined
    : `${path} contains frozen tests, and ${listFirst(broken)} changed, so the whole file has been put back. Change the code, and keep those as they are. If one is wrong, propose the change with adlc_propose.`;
}

/** A file with nothing to check gets an empty `after`, so that many large files do not fill the memory. */
async function readEdits(
  { policy, index }: GuardedTree,
  changes: readonly PathChange[],
): Promise<(Edit & { readonly change: PathChange })[]> {
  const afters = changes.map(({ path, now }) => {
    const bytes = now && catching(isSystemError, () => readEntry(at(policy.ws, path), now));
    return bytes && (mayHoldInlineTests(path) || markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0));
  });
  const befores = await index.sourceCopies.read(
    changes.map(({ before }) => before?.copy),
    MAX_CHECKED_BYTES,
  );
  return changes.map((change, row) => ({ path: change.path, change, before: befores[row], after: afters[row] }));
}

/** Puts back each file whose new content breaks a rule. A file that git checked out is no edit of the model's. */
export async function undoForbiddenContent(
  tree: GuardedTree,
  changes: readonly PathChange[],
  isCheckedOut: (path: string) => boolean,
  removedEarlier: readonly RailMarker[],
): Promise<ContentCheck> {
  const { policy } = tree;
  const readable = changes
    .filter(({ now }) => !now || (now.isFile() && now.size <= MAX_CHECKED_BYTES))
    .slice(0, MAX_FILES_READ);
  const all = await readEdits(tree, readable);
  const uncopied = all.filter(({ change, before, after }) => change.before && !before && after?.length);
  const edits = all.filter((edit) => !uncopied.includes(edit));
  const declared: readonly string[] = policy.active ? allowedMarkers(policy.active.ticket) : [];
  const isAllowed = (path: string, marker: string): boolean =>
    declared.includes(marker) ||
    isCheckedOut(path) ||
    (isAllowedInRails(marker) && policy.railAccess(path) !== undefined);
  const { gained, removed } = gainedMarkers(edits, isAllowed, removedEarlier);

  const faults = new Map<string, string>();
  for (const edit of edits) {
    if (!mayHoldInlineTests(edit.path) || isCheckedOut(edit.path) || (edit.change.before && !edit.before)) continue;
    const fault = await inlineTestFault(policy, edit);
    if (fault) faults.set(edit.path, fault);
  }
  const markersOf = Map.groupBy(
    gained.filter(({ path }) => !faults.has(path)),
    ({ path }) => path,
  );
  const faulty = edits.filter(({ path }) => faults.has(path) || markersOf.has(path));
  const renamed = renamedTo(faulty, edits);
  const notes = faulty
    .filter(({ path }) => markersOf.has(path))
    .map(({ path, before }) => {
      const markers = [...new Set(markersOf.get(path)?.map(({ marker }) => marker))];
      return [path, { markers, replacedBy: before ? contentHash(before) : null }] as const;
    });
  const toUndo = [...faulty, ...renamed].map(({ change, before }) => ({ ...change, bytes: before }));
  if (toUndo.length > 0) await undo(tree, toUndo, new Map(notes));

  const undone = new Set(pathsOf(toUndo));
  const unread = changes.filter(({ now }) => now?.isFile()).length - readable.filter(({ now }) => now).length;
  return {
    undone,
    violations: [
      ...faults.values(),
      ...[...markersOf.values()].flat().map(markerViolation),
      ...renamed.map(({ path }) => `${path} is back under its old name.`),
    ],
    unchecked: [
      unread > 0 &&
        `${unread} changed files were too large or too many to check for suppressions now; the P4 gate will.`,
      uncopied.length > 0 &&
        `No earlier copy was kept of ${listFirst(pathsOf(uncopied))}, so the P4 gate will check for new suppressions there.`,
    ].filter((sentence) => sentence !== false),
    removedMarkers: removed.filter(({ path }) => !undone.has(path)).slice(-MAX_REMEMBERED_MARKERS),
  };
}
