import pLimit from 'p-limit';
import type { TicketState } from '../state/ticket-state.ts';
import { beginCall, watchReceipts } from '../workspace/authority.ts';
import { retryKeeping } from '../workspace/displaced.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { checkCall, type Effects, type Window } from './after.ts';
import { Baseline } from './baseline.ts';
import { markGit } from './git-effects.ts';
import type { Policy } from './policy.ts';

/** Above this many folders, a sweep is too slow to do unasked. */
const LARGE_TREE_FOLDERS = 1000;

/** What is known beforehand of what a call can do. */
export interface CallScope {
  /** The one file that it writes. */
  readonly target?: string;
  /** The files that a command names as ones that it writes or removes. */
  readonly named?: readonly string[];
  /** A shell command that may do more than write files in plain ways. */
  readonly command?: string;
}

export class EffectCheck {
  readonly #ws: Workspace;
  readonly #watches: boolean;
  readonly #notify: (text: string) => void;
  #baseline: Baseline | undefined;
  #window: Window | undefined;
  /** Calls end in any order, but checks run one at a time. */
  readonly #enqueue = pLimit(1);
  /** Rails that changed between calls: by the person, or by a background job. */
  readonly changedBetweenCalls = new Set<string>();

  constructor(ws: Workspace, notify: (text: string) => void, watches = true) {
    this.#ws = ws;
    this.#notify = notify;
    this.#watches = watches;
  }

  /** The state from before the running calls. The files cannot be trusted until those calls have been checked. */
  get stateInForce(): TicketState | undefined {
    return this.#window?.baseline.policy.active;
  }

  /** The files that may differ from their last commit, as of the last look. */
  uncommitted(): string[] {
    const index = this.#baseline?.tree?.index;
    return index ? [...index.known.keys()].filter((path) => !index.isHidden(path)) : [];
  }

  /** True only if the pointer, store, settings, ledger and handoff records are unchanged since this was last asked. */
  lifecycleFilesAreQuiet(): Promise<boolean> {
    return this.#enqueue(async () => {
      const baseline = this.#baseline;
      if (!baseline || !(await baseline.watcher.sync())) return false;
      const { watcher, guarded } = baseline;
      const isQuiet = !watcher.sawLifecycleFiles && guarded.isAllWatched;
      watcher.sawLifecycleFiles = this.#window !== undefined;
      return isQuiet;
    });
  }

  async #catchUp(state: TicketState, target: string | undefined, sweeps = false): Promise<Baseline> {
    let baseline = this.#baseline;
    if (baseline?.isValidFor(state)) {
      const events = baseline.watcher.take();
      const changes = sweeps ? baseline.guarded.changes(undefined) : baseline.guarded.reported(events);
      for (const change of changes) {
        if (baseline.guarded.index.alters(change) && baseline.policy.guardedKindOf(change.path) === 'rail')
          this.changedBetweenCalls.add(change.path);
      }
      baseline.guarded.index.absorb(changes);
      const suspects = baseline.watcher.isLive || target === undefined ? events : [target, '.gitignore'];
      baseline.absorbTree((await baseline.tree?.index.changes(sweeps ? undefined : suspects)) ?? [], 'person');
    }
    if (!baseline?.isValidFor(state)) {
      this.#forget();
      baseline = await Baseline.take(this.#ws, state, this.#watches);
      for (const gap of baseline.gaps()) this.#notify(gap);
    }
    baseline.follow(state);
    this.#baseline = baseline;
    return baseline;
  }

  #forget(): void {
    this.#baseline?.dispose();
    this.#baseline = undefined;
  }

  /** Takes in the person's changes now, so that the next call need not wait for it. */
  prepare(state: TicketState, sweeps = false): Promise<void> {
    return this.#enqueue(async () => {
      const isSmall = (this.#baseline?.tree?.index.folders.size ?? 0) <= LARGE_TREE_FOLDERS;
      await this.#baseline?.watcher.sync();
      if (!this.#window) await this.#catchUp(state, undefined, sweeps && isSmall);
    });
  }

  /** `isSynced` says that no file has changed, and nothing has been awaited, since `lifecycleFilesAreQuiet`. */
  open(
    id: string,
    state: TicketState,
    { target, named = [], command }: CallScope,
    isSynced = false,
  ): Promise<{ policy: Policy; alias: string | undefined }> {
    return this.#enqueue(async () => {
      const ws = this.#ws;
      if (!this.#window) {
        retryKeeping();
        const receipts = watchReceipts(ws);
        if (!isSynced) await this.#baseline?.watcher.sync();
        const baseline = await this.#catchUp(state, target);
        const isTreeFresh = baseline.watcher.isLive || target === undefined;
        this.#window = {
          baseline,
          calls: new Map(),
          receipts,
          end: beginCall(ws),
          isTreeFresh,
        };
      } else if (!this.#window.isTreeFresh) {
        const { baseline } = this.#window;
        const changes = (await baseline.tree?.index.changes(target === undefined ? undefined : [target])) ?? [];
        const unnamed = changes.filter(({ path }) => !baseline.tree?.index.named.has(path));
        baseline.absorbTree(unnamed, 'person');
        this.#window.isTreeFresh = target === undefined;
      }
      const { baseline, calls } = this.#window;
      calls.set(id, { target, shared: [], git: await markGit(ws, command) });
      const written = target === undefined ? named : [target];
      baseline.tree?.index.expect(
        written.filter((path) => !baseline.policy.rootKindOf(path)),
        command === undefined ? 'model' : 'call',
      );
      return { policy: baseline.policy, alias: target === undefined ? undefined : baseline.guarded.aliasOf(target) };
    });
  }

  #leave(id: string): void {
    if (!this.#window?.calls.delete(id) || this.#window.calls.size > 0) return;
    this.#window.baseline.tree?.index.named.clear();
    this.#window.end();
    this.#window = undefined;
  }

  /** For a call that never ran. */
  cancel(id: string): Promise<void> {
    return this.#enqueue(() => this.#leave(id));
  }

  /** Undefined for a call that was not opened. `target` is what it wrote in the end: another extension may have changed that. */
  close(id: string, target: string | undefined, isPlain = false): Promise<Effects | undefined> {
    return this.#enqueue(async () => {
      const call = this.#window?.calls.get(id);
      if (!call || !this.#window) return undefined;
      try {
        return await checkCall(this.#window, call, target === call.target ? target : undefined, isPlain);
      } catch (error) {
        this.#window.baseline.isOutdated = true;
        this.#window.baseline.keepReplaced();
        throw error;
      } finally {
        this.#leave(id);
      }
    });
  }

  dispose(): Promise<void> {
    return this.#enqueue(() => {
      this.#window?.baseline.keepReplaced();
      retryKeeping();
      this.#window?.end();
      this.#window = undefined;
      this.#forget();
    });
  }
}
