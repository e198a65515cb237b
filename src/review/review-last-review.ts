// What has changed since the ticket's last review.
import { structuredPatch } from 'diff';
import { codeChanges, readFromDisk, readFromTree } from '../repo/checkpoint.ts';
import { MIB } from '../repo/files.ts';
import type { Tree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { baselineFor, type Change } from '../ticket/candidate.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { lastReviewOf } from '../ticket/state-findings.ts';
import type { Finding } from './findings.ts';
import { renderPatches } from './patch.ts';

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
): Promise<SinceLastReview | undefined> {
  const checkpoint = lastReviewOf(active.steps)?.checkpoint;
  const then = checkpoint && (await baselineFor(ws, active, checkpoint));
  if (!then?.complete) return undefined;
  const paths = codeChanges(ws, then.tree, change.tree).filter((path) => !change.leftOut.includes(path));
  return { tree: then.tree, paths, patch: (await renderPatches(ws, then.tree, change.tree, paths)).join('') };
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
