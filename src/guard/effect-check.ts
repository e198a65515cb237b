// After a call: compare with the files from just before it, and undo what was not allowed.
import { lstat } from '../base/files.ts';
import { releaseMemory } from '../base/memory.ts';
import type { Standing } from '../lifecycle/standing.ts';
import { allowedMarkers } from '../tickets/terms.ts';
import { beginCall, watchReceipts } from '../workspace/authority.ts';
import { headMoves, reflogSize, rememberModelCommits } from '../workspace/upstream.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { Baseline } from './baseline.ts';
import type { Change } from './file-index.ts';
import { type GitEffects, gitEffects, isMerging, NO_GIT_EFFECTS } from './git-effects.ts';
import type { Policy } from './policy.ts';

/** Past this, looking at every file holds pi's one thread noticeably, and the first look leaves much to free. */
const LARGE_TREE_FILES = 5000;

export interface Effects {
  readonly violations: readonly string[];
  /** Files changed against the scope or the phase. They may be the person's, so they stay. */
  readonly strays: readonly string[];
  /** Coverage that was given up. */
  readonly unchecked: readonly string[];
  readonly changed: readonly string[];
}

interface Call {
  /** The one file that it writes, where that is known. */
  readonly target: string | undefined;
  /** Found while it ran, by the check of a call beside it. */
  readonly shared: string[];
}

/** The time in which one or more calls are in flight. */
interface Window {
  readonly baseline: Baseline;
  readonly calls: Map<string, Call>;
  readonly receipts: () => Set<string>;
  readonly end: () => void;
  readonly reflogAt: number;
  readonly wasMerging: boolean;
  /** False while only the targets of the calls so far have been brought up to date. */
  isTreeFresh: boolean;
}

export class EffectCheck {
  readonly #ws: Workspace;
  readonly #watches: boolean;
  readonly #notify: (text: string) => void;
  #baseline: Baseline | undefined;
  #window: Window | undefined;
  #queue: Promise<unknown> = Promise.resolve();
  /** Rails that changed between calls: by the person, or by a background job. */
  readonly changedBetweenCalls = new Set<string>();

  constructor(ws: Workspace, notify: (text: string) => void, watches = true) {
    this.#ws = ws;
    this.#notify = notify;
    this.#watches = watches;
  }

  /** Calls end in any order, but checks run one at a time. */
  #inTurn<T>(action: () => Promise<T> | T): Promise<T> {
    const result = this.#queue.then(action);
    this.#queue = result.catch(() => {});
    return result;
  }

  /** While calls are in flight the files may be mid-tampering, so the standing from before them holds. */
  get standingInForce(): Standing | undefined {
    return this.#window?.baseline.policy.active;
  }

  async #catchUp(standing: Standing, target: string | undefined, sweeps = false): Promise<Baseline> {
    let baseline = this.#baseline;
    if (baseline?.serves(standing)) {
      const events = await baseline.watcher.drain();
      const changes = sweeps ? baseline.guarded.changes(undefined) : baseline.guarded.reported(events);
      for (const change of changes) {
        if (baseline.guarded.index.alters(change) && baseline.policy.guardedKindOf(change.path) === 'rail')
          this.changedBetweenCalls.add(change.path);
      }
      baseline.guarded.index.absorb(changes);
      const suspects = sweeps
        ? undefined
        : baseline.watcher.isLive || target === undefined
          ? events
          : [target, '.gitignore'];
      baseline.absorbTree(baseline.tree?.index.changes(suspects) ?? []);
    }
    if (!baseline?.serves(standing)) {
      this.#forget();
      baseline = await Baseline.take(this.#ws, standing, this.#watches);
      if ((baseline.tree?.size ?? 0) > LARGE_TREE_FILES) await releaseMemory();
      for (const gap of baseline.gaps()) this.#notify(gap);
    }
    baseline.follow(standing);
    this.#baseline = baseline;
    return baseline;
  }

  #forget(): void {
    this.#baseline?.dispose();
    this.#baseline = undefined;
  }

  /** Takes in the person's changes now, so that the next call need not wait for it. */
  prepare(standing: Standing, sweeps = false): Promise<void> {
    return this.#inTurn(async () => {
      const isSmall = (this.#baseline?.tree?.size ?? 0) <= LARGE_TREE_FILES;
      if (!this.#window) await this.#catchUp(standing, undefined, sweeps && isSmall);
    });
  }

  /** `target` is the one file that the call writes, where that is known. */
  open(
    id: string,
    standing: Standing,
    target: string | undefined,
  ): Promise<{ policy: Policy; twin: string | undefined }> {
    return this.#inTurn(async () => {
      const ws = this.#ws;
      if (!this.#window) {
        const receipts = watchReceipts(ws);
        const baseline = await this.#catchUp(standing, target);
        const isTreeFresh = baseline.watcher.isLive || target === undefined;
        this.#window = {
          baseline,
          calls: new Map(),
          receipts,
          end: beginCall(ws),
          reflogAt: reflogSize(ws),
          wasMerging: target === undefined && isMerging(ws),
          isTreeFresh,
        };
      } else if (!this.#window.isTreeFresh) {
        const { baseline } = this.#window;
        baseline.absorbTree(baseline.tree?.index.changes(target === undefined ? undefined : [target]) ?? []);
        this.#window.isTreeFresh = target === undefined;
      }
      const { baseline, calls } = this.#window;
      calls.set(id, { target, shared: [] });
      if (target !== undefined) baseline.tree?.ensureCopy(target);
      return { policy: baseline.policy, twin: target === undefined ? undefined : baseline.guarded.twinOf(target) };
    });
  }

  #leave(id: string): void {
    if (!this.#window?.calls.delete(id) || this.#window.calls.size > 0) return;
    this.#window.end();
    this.#window = undefined;
  }

  /** For a call that never ran. */
  cancel(id: string): Promise<void> {
    return this.#inTurn(() => this.#leave(id));
  }

  /** Undefined for a call that was not opened. `target` is what it wrote in the end: another extension may have changed that. */
  close(id: string, target: string | undefined): Promise<Effects | undefined> {
    return this.#inTurn(async () => {
      const call = this.#window?.calls.get(id);
      if (!call || !this.#window) return undefined;
      try {
        return await this.#check(this.#window, call, target === call.target ? target : undefined);
      } catch (error) {
        this.#window.baseline.isOutdated = true;
        throw error;
      } finally {
        this.#leave(id);
      }
    });
  }

  async #gitEffects({ reflogAt, wasMerging, baseline }: Window, hasChanges: boolean): Promise<GitEffects> {
    const moves = headMoves(this.#ws, reflogAt);
    rememberModelCommits(this.#ws, moves);
    const mayHaveMoved =
      hasChanges && (wasMerging || moves.some(({ subject }) => !subject.startsWith('commit:')) || isMerging(this.#ws));
    return mayHaveMoved
      ? gitEffects(this.#ws, moves, wasMerging, baseline.policy.active?.snapshot.context.base?.at ?? 0)
      : NO_GIT_EFFECTS;
  }

  async #check(window: Window, call: Call, target: string | undefined): Promise<Effects> {
    const { baseline, calls } = window;
    const { guarded, tree, watcher, policy } = baseline;
    const others = [...calls.values()].filter((other) => other !== call);
    // Beside other calls, a write answers for its own file alone, and nothing else answers for that file.
    const isNarrow = target !== undefined && (others.length > 0 || (!watcher.isLive && !window.isTreeFresh));
    const events = isNarrow ? new Set([target]) : await watcher.drain();
    const isMine = ({ path }: Change): boolean => path === target || !others.some((other) => other.target === path);
    const inGuarded = target !== undefined && events ? guarded.reported([target, ...events]) : guarded.changes(events);
    const found = tree?.index.changes(target !== undefined && events ? [target, ...events] : events) ?? [];
    const git =
      target === undefined ? await this.#gitEffects(window, inGuarded.length + found.length > 0) : NO_GIT_EFFECTS;

    const undone = guarded.settle(inGuarded, { receipts: window.receipts, isFromGit: git.isUpstream });
    const refreshed = (changes: readonly Change[]): Change[] =>
      changes.map((change) => ({ ...change, now: lstat(guarded.index.absolute(change.path)) }));
    const changes = (undone.length > 0 ? refreshed(found) : found).filter(isMine);
    const edits = changes.filter(
      (change) =>
        (!isNarrow || change.path === target) &&
        !policy.guardedKindOf(change.path) &&
        !git.isCheckedOut(change.path) &&
        tree?.index.alters(change),
    );
    const markers =
      edits.length > 0 && policy.active
        ? await tree?.revertMarkers(edits, allowedMarkers(policy.active.ticket))
        : undefined;

    // What a command beside this one is still writing is no baseline yet.
    const isFinal = others.length === 0;
    const settled = isFinal
      ? changes
      : changes.filter(({ path, now }) => path === target || (now?.isDirectory() && target?.startsWith(`${path}/`)));
    baseline.absorbTree(markers?.reverted.size ? refreshed(settled) : settled);
    if (isFinal || target !== undefined) markers?.commit();
    if (!isFinal) watcher.keep(found.map(({ path }) => path));

    const violations = [...undone, ...(markers?.violations ?? [])];
    if (target === undefined)
      for (const other of others) if (other.target === undefined) other.shared.push(...violations);
    const kept = edits.filter(({ path }) => !markers?.reverted.has(path));
    return {
      violations: [...new Set([...call.shared, ...violations])],
      strays: kept.filter(({ path }) => policy.refusal(path)).map(({ path }) => path),
      unchecked: markers?.unchecked ?? [],
      changed: kept.map(({ path }) => path),
    };
  }

  dispose(): Promise<void> {
    return this.#inTurn(() => {
      this.#window?.end();
      this.#window = undefined;
      this.#forget();
    });
  }
}
