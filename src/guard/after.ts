// After a call: compare with the files from just before it, and undo what was not allowed.

import { isWithin } from '../base/paths.ts';
import type { Baseline } from './baseline.ts';
import { contentRules } from './content-rules.ts';
import type { Change } from './file-index.ts';
import { pathsOf } from './file-index.ts';
import type { GitMark } from './git-effects.ts';
import { gitEffects, keptNotice } from './git-effects.ts';

export interface Effects {
  readonly violations: readonly string[];
  /** Files changed against the scope or the phase. They may be the person's, so they stay. */
  readonly strays: readonly string[];
  /** A sentence for each check that had to be skipped. */
  readonly unchecked: readonly string[];
  readonly changed: readonly string[];
  /** When the call began, in seconds since the epoch. */
  readonly began: number;
}

export interface Call {
  /** The one file that it writes, where that is known. */
  readonly target: string | undefined;
  /** Violations that the check of a parallel call found while this one ran. */
  readonly shared: string[];
  readonly git: GitMark;
}

/** The time in which one or more calls are in flight. */
export interface Window {
  readonly baseline: Baseline;
  readonly calls: Map<string, Call>;
  readonly receipts: () => Set<string>;
  readonly end: () => void;
  /** False while only the targets of the calls so far have been brought up to date. */
  isTreeFresh: boolean;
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
  const suspects = pathsOf(inGuarded.filter((change) => guarded.index.alters(change)));
  // What a plain write names is its own doing, so git need not be asked about it.
  const hasOthers = found.some(({ path }) => !(trustsWatcher && tree?.index.named.has(path)));
  const git = await gitEffects(policy.ws, policy.state, call.git, { guarded: suspects, hasOthers });
  const kept = suspects.filter((path) => policy.guardedKindOf(path) && git.wasChangedByGit(path));

  const undone = guarded.settle(inGuarded, { receipts: window.receipts, isFromGit: git.wasChangedByGit });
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
    unchecked: [...unkept, ...(markers?.unchecked ?? []), ...keptNotice(call.git, kept)],
    began: call.git.at,
    changed,
  };
}
