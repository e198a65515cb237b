// After a call: compare with the files from just before it, and undo what was not allowed.

import { isWithin } from '../base/paths.ts';
import { type GitOperation, isInProgress, operationInProgress } from '../git/operation.ts';
import { headMoves, rememberModelCommits } from '../workspace/upstream.ts';
import type { Baseline } from './baseline.ts';
import { contentRules } from './content-rules.ts';
import type { Change } from './file-index.ts';
import { pathsOf } from './file-index.ts';
import { type GitEffects, gitEffects, NO_GIT_EFFECTS } from './git-effects.ts';

export interface Effects {
  readonly violations: readonly string[];
  /** Files changed against the scope or the phase. They may be the person's, so they stay. */
  readonly strays: readonly string[];
  /** A sentence for each check that had to be skipped. */
  readonly unchecked: readonly string[];
  readonly changed: readonly string[];
}

export interface Call {
  /** The one file that it writes, where that is known. */
  readonly target: string | undefined;
  /** Violations that the check of a parallel call found while this one ran. */
  readonly shared: string[];
  /** Every ref's commit, noted for a command that runs git. */
  readonly tipsBefore?: readonly string[];
}

/** The time in which one or more calls are in flight. */
export interface Window {
  readonly baseline: Baseline;
  readonly calls: Map<string, Call>;
  readonly receipts: () => Set<string>;
  readonly end: () => void;
  readonly reflogAt: number;
  operationBefore: GitOperation;
  /** False while only the targets of the calls so far have been brought up to date. */
  isTreeFresh: boolean;
}

async function movedByGit(
  { reflogAt, operationBefore, baseline }: Window,
  call: Call,
  hasChanges: boolean,
): Promise<GitEffects> {
  const { ws, active } = baseline.policy;
  const moves = headMoves(ws, reflogAt);
  await rememberModelCommits(ws, moves, call.tipsBefore);
  const mayHaveMoved =
    hasChanges &&
    (isInProgress(operationBefore) ||
      moves.some(({ subject }) => !subject.startsWith('commit:')) ||
      isInProgress(operationInProgress(ws)));
  return mayHaveMoved ? gitEffects(ws, moves, operationBefore, active?.snapshot.context.base?.at ?? 0) : NO_GIT_EFFECTS;
}

/**
 * `target` is the one file that the call wrote, where that is known. `isPlain` marks a command that can only have
 * written in ways that the watcher sees; after any other, every guarded file is looked at.
 */
export async function checkCall(
  window: Window,
  call: Call,
  target: string | undefined,
  isPlain: boolean,
): Promise<Effects> {
  const { baseline, calls } = window;
  const { guarded, tree, watcher, policy } = baseline;
  const others = [...calls.values()].filter((other) => other !== call);
  // When calls run in parallel, a write is blamed only for its own file, and no other call is blamed for that file.
  const isNarrow = target !== undefined && (others.length > 0 || !window.isTreeFresh);
  if (!isNarrow) await watcher.sync();
  const events = isNarrow ? new Set<string>() : watcher.take();
  if (target !== undefined) events?.add(target);
  const trustsWatcher = target !== undefined || isPlain;
  const inGuarded = trustsWatcher ? guarded.reported(events) : guarded.changes(events);
  const found = (await tree?.index.changes(events)) ?? [];
  const git = trustsWatcher ? NO_GIT_EFFECTS : await movedByGit(window, call, inGuarded.length + found.length > 0);

  const undone = guarded.settle(inGuarded, { receipts: window.receipts, isFromGit: git.isUpstream });
  const isMine = ({ path }: Change): boolean =>
    path === target || !(isNarrow || others.some((other) => other.target === path));
  const changes = tree && undone.length > 0 ? tree.index.restat(found) : found;
  const altered = changes.filter(
    (change) => isMine(change) && !policy.guardedKindOf(change.path) && tree?.index.alters(change),
  );
  const edits = altered.filter(({ path }) => !git.isCheckedOut(path));
  // What git took away counts too: a marker that goes into a stash may come out of it again.
  const markers = altered.length > 0 ? await tree?.revert(altered, contentRules(policy, git.isCheckedOut)) : undefined;

  const unkept = baseline.keepReplaced(changes);

  // A parallel command may still be writing, so its changes do not enter the baseline yet.
  const isLast = others.length === 0;
  const settled = isLast ? changes : changes.filter(({ path }) => target !== undefined && isWithin(target, path));
  baseline.absorbTree(tree && markers?.reverted.size ? tree.index.restat(settled) : settled, 'call');
  if (isLast || target !== undefined) markers?.commit();
  if (!isLast) watcher.keep(pathsOf(found));

  const violations = [...undone, ...(markers?.violations ?? [])];
  for (const other of others) if (target === undefined && other.target === undefined) other.shared.push(...violations);
  const changed = edits.map(({ path }) => path).filter((path) => !markers?.reverted.has(path));
  return {
    violations: [...new Set([...call.shared, ...violations])],
    strays: changed.filter((path) => policy.refusal(path)),
    unchecked: [...unkept, ...(markers?.unchecked ?? [])],
    changed,
  };
}
