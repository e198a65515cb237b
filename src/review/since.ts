// What has changed since the ticket's last review.

import { structuredPatch } from 'diff';
import {
  codeChanges,
  fenced,
  fileNameOf,
  joinBlocks,
  localPath,
  MIB,
  readFromDisk,
  readFromTree,
  readLocal,
  remove,
  type Tree,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import { type ActiveTicket, baselineFor, type Change, lastReviewOf, type Step } from '../ticket/index.ts';
import type { Finding } from './findings.ts';
import { reviewPatches } from './patch.ts';
import type { Subject } from './subject.ts';

const MAX_EDITS = 2000;

export interface SinceLastReview {
  /** The files as that review left them. */
  readonly tree: Tree;
  readonly paths: readonly string[];
  readonly patch: string;
}

/** Undefined before the first review, and in a clone that lacks the files of the last one. */
export async function sinceLastReview(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  reworked?: readonly string[],
  step: Step | undefined = lastReviewOf(active.steps),
): Promise<SinceLastReview | undefined> {
  const checkpoint = step?.checkpoint;
  const then = checkpoint && (await baselineFor(ws, active, checkpoint));
  if (!then?.complete) return undefined;
  // A file that the trunk has touched differs too, though the ticket's own change in it may be as it was reviewed.
  const own = step?.event.type === 'review.dry' ? reworked : undefined;
  const paths = codeChanges(ws, then.tree, change.tree).filter(
    (path) => !change.leftOut.includes(path) && (!own || own.includes(path)),
  );
  return { tree: then.tree, paths, patch: (await reviewPatches(ws, then.tree, change.tree, paths)).patches.join('') };
}

/** Whether the last review saw a finding's lines as they are now. In doubt it did not. */
export async function wasReviewed(ws: Workspace, since: SinceLastReview, finding: Finding): Promise<boolean> {
  const { file, line_start, line_end } = finding;
  if (!since.paths.includes(file)) return since.tree.has(file);
  const [before, now] = [(await readFromTree(ws, since.tree, [file], MIB)).get(file), readFromDisk(ws, file, MIB)];
  if (!before || !now || line_start === 0) return false;
  const options = { context: 0, maxEditLength: MAX_EDITS, stripTrailingCr: true };
  const hunks = structuredPatch('', '', String(before), String(now), '', '', options)?.hunks;
  // Lines that were only removed touch those on both sides of the gap.
  const touches = ({ newStart, newLines }: { newStart: number; newLines: number }): boolean =>
    newLines === 0
      ? newStart - 1 <= line_end && newStart >= line_start
      : newStart <= line_end && newStart + newLines > line_start;
  return hunks !== undefined && !hunks.some(touches);
}

// After a small fix to a large change, reviewers get the prompt of the review before, which a provider's cache still
// holds, and the fix beside it.

/** Every reviewer gets the fix afresh, so it pays only for a change this many times as long. */
const LEAST_RATIO = 10;
/** The earlier prompt may already fill its share of a small window. */
const MAX_UPDATE_CHARS = 12_000;

interface Shown {
  readonly subject: Subject;
  /** The id of that review's step. */
  readonly step: string | undefined;
}

const shownFile = ({ ticket }: ActiveTicket): string => `reviews/${fileNameOf(ticket.id)}.shown.json`;

/** `reviewed` is the ticket after a review with findings, of code that stayed as it was meanwhile. */
export function keepShown(ws: Workspace, reviewed: ActiveTicket, subject: Subject): void {
  if (!subject.update)
    writeLocal(ws, shownFile(reviewed), { subject, step: reviewed.steps.at(-1)?.id } satisfies Shown);
}

export const forgetShown = (ws: Workspace, active: ActiveTicket): void => remove(localPath(ws, shownFile(active)));

export async function cheapestForm(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  fresh: Subject,
): Promise<Subject> {
  const shown = readLocal<Shown>(ws, shownFile(active));
  const step = shown?.subject.terms === fresh.terms && active.steps.find(({ id }) => id === shown.step);
  const since = step && (await sinceLastReview(ws, active, change, undefined, step));
  const room = Math.min(fresh.patches.join('').length / LEAST_RATIO, MAX_UPDATE_CHARS);
  if (!shown || !since || since.patch.length + fresh.history.length > room) return fresh;
  const update = joinBlocks(
    since.patch
      ? `The change above is as an earlier review saw it. This was changed since, and the tests pass. Read it first.\n${fenced('What changed since', since.patch)}`
      : 'Nothing has changed since the last review.',
    fresh.history,
  );
  return { ...shown.subject, paths: fresh.paths, unread: fresh.unread, update };
}
