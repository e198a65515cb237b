// The check around each call: take in the person's changes before it, and undo what was not allowed after it.

import pLimit from 'p-limit';
import type { RailMarker } from '../../machines/vocabulary.ts';
import {
  beginCall,
  IgnoreRules,
  isOurs,
  isWithin,
  log,
  nameOf,
  retryKeeping,
  type Workspace,
  watchReceipts,
} from '../repo/index.ts';
import { storePaths, type TicketState } from '../ticket/index.ts';
import { undoForbiddenContent } from './content-rules.ts';
import { withinFence } from './fence.ts';
import { FileIndex, type PathChange, pathsOf } from './file-index.ts';
import { type GitMark, gitEffects, keptNotice, markGit } from './git-effects.ts';
import { Policy } from './policy.ts';
import { describeUncopied, type GuardedTree, keepReplaced, undoFolderModes, undoGuarded } from './undo.ts';
import { Watcher } from './watcher.ts';

/** Above this many folders, a sweep is too slow to do unasked. */
const LARGE_TREE_FOLDERS = 1000;

/** What is known beforehand of what a call can do. */
export interface CallScope {
  /** The one file that it writes. */
  readonly target?: string;
  /** The files that a command names as ones that it writes or removes. */
  readonly named?: readonly string[];
  /** A shell command that may do more than write the files that it names. */
  readonly command?: string;
}

export interface CallEffects {
  readonly violations: readonly string[];
  /** Files changed against the scope or the phase. They may be the person's, so they stay. */
  readonly strays: readonly string[];
  /** A sentence for each check that had to be skipped. */
  readonly unchecked: readonly string[];
  readonly changed: readonly string[];
  /** When the call began, in seconds since the epoch. */
  readonly began: number;
}

interface WatchedTree extends GuardedTree {
  readonly watcher: Watcher;
  readonly hasStoreInAdlc: boolean;
}

interface RunningCall {
  readonly target: string | undefined;
  /** Violations that the check of a parallel call found while this one ran. */
  readonly shared: string[];
  readonly git: GitMark;
}

/** One or more calls that run at the same time. */
interface Batch {
  readonly tree: WatchedTree;
  readonly calls: Map<string, RunningCall>;
  readonly receipts: () => Set<string>;
  readonly end: () => void;
  /** False while, of the sources, only the calls' targets are up to date. */
  hasFreshSources: boolean;
}

/** Differs between two policies that put some path in different classes. */
function classesKey({ roots, rails, guardsRails, active }: Policy): string {
  const { snapshot } = active ?? {};
  const addsTests = snapshot?.context.mayAddTests && !snapshot.hasTag('paused');
  const build = snapshot && [snapshot.hasTag('builds'), addsTests, snapshot.context.freeze?.joined];
  return JSON.stringify([[...roots.keys()], guardsRails && rails.patterns, build]);
}

const isSource = (change: PathChange): boolean => change.class === 'source';

export class EffectCheck {
  /** Rails that changed between calls: by the person, or by a background job. */
  readonly changedBetweenCalls = new Set<string>();
  readonly #ws: Workspace;
  readonly #watches: boolean;
  readonly #notify: (text: string) => void;
  /** Calls end in any order, but checks run one at a time. */
  readonly #enqueue = pLimit(1);
  #tree: WatchedTree | undefined;
  #batch: Batch | undefined;
  #removedMarkers: readonly RailMarker[] = [];

  constructor(ws: Workspace, notify: (text: string) => void, watches = true) {
    this.#ws = ws;
    this.#notify = notify;
    this.#watches = watches;
  }

  /** The state from before the running calls. The files cannot be trusted until those calls have been checked. */
  get stateInForce(): TicketState | undefined {
    return this.#batch?.tree.policy.active;
  }

  /** The files that may differ from their last commit, as of the last check. */
  uncommitted(): string[] {
    const index = this.#tree?.index;
    const seen = index?.seen().filter((change) => isSource(change) || change.before?.author) ?? [];
    return pathsOf(seen).filter((path) => !index?.isHidden(path));
  }

  /** True only if the pointer, store, settings, ledger and handoff records are unchanged since this was last asked. */
  lifecycleFilesAreQuiet(): Promise<boolean> {
    return this.#enqueue(async () => {
      const tree = this.#tree;
      if (!tree || !(await tree.watcher.sync())) return false;
      const isQuiet = !tree.watcher.sawLifecycleFiles && tree.hasStoreInAdlc && !tree.index.hasLinks;
      tree.watcher.sawLifecycleFiles = this.#batch !== undefined;
      return isQuiet;
    });
  }

  async #build(state: TicketState): Promise<WatchedTree> {
    const ws = this.#ws;
    if (state.ticket?.id !== this.#tree?.policy.state.ticket?.id) this.#removedMarkers = [];
    this.#forget();
    const policy = new Policy(ws, state, new IgnoreRules(ws));
    const isEnforcing = state.snapshot.hasTag('enforcing');
    const watcher = new Watcher(ws, this.#watches && isEnforcing);
    const index = await FileIndex.build(policy, isEnforcing, watcher).catch((error) => {
      watcher.close();
      throw error;
    });
    const tree = { policy, index, watcher, hasStoreInAdlc: storePaths(ws).every(isOurs) };
    for (const sentence of describeUncopied(tree)) this.#notify(sentence);
    return tree;
  }

  #forget(): void {
    this.#tree?.watcher.close();
    this.#tree?.index.dispose();
    this.#tree = undefined;
  }

  /** Whatever has changed since the last check is the person's. */
  async #absorbPersonsChanges({ policy, index, watcher }: WatchedTree, target?: string, sweeps = false): Promise<void> {
    const events = watcher.take();
    let changes: PathChange[];
    if (events && !sweeps) changes = index.compare(events);
    else if (!watcher.isLive && target !== undefined) changes = index.compare([target, '.gitignore'], 'all');
    else changes = await index.sweep();
    for (const change of changes)
      if (change.class === 'guarded' && policy.guardedKindOf(change.path) === 'rail' && index.differs(change))
        this.changedBetweenCalls.add(change.path);
    index.absorb(changes, 'person');
  }

  async #catchUp(state: TicketState, target?: string, sweeps = false): Promise<WatchedTree> {
    const old = this.#tree;
    if (old && !old.index.isOutdated) await this.#absorbPersonsChanges(old, target, sweeps);
    const valid = old?.index.isOutdated ? undefined : old;
    if (state === valid?.policy.state) return valid;
    const policy = valid && new Policy(this.#ws, state, valid.policy.ignored);
    const keepsIndex = valid && policy && classesKey(policy) === classesKey(valid.policy);
    this.#tree = keepsIndex ? { ...valid, policy } : await this.#build(state);
    return this.#tree;
  }

  /** Takes in the person's changes now, so that the next call need not wait for it. */
  prepare(state: TicketState, sweeps = false): Promise<void> {
    return this.#enqueue(async () => {
      const isSmall = (this.#tree?.index.folderCount ?? 0) <= LARGE_TREE_FOLDERS;
      await this.#tree?.watcher.sync();
      if (!this.#batch) await this.#catchUp(state, undefined, sweeps && isSmall);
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
      if (!this.#batch) {
        retryKeeping();
        const receipts = watchReceipts(ws);
        if (!isSynced) await this.#tree?.watcher.sync();
        const tree = await this.#catchUp(state, target);
        const hasFreshSources = tree.watcher.isLive || target === undefined;
        this.#batch = { tree, calls: new Map(), receipts, end: beginCall(ws), hasFreshSources };
      } else if (!this.#batch.hasFreshSources) {
        const { index } = this.#batch.tree;
        const changes = target === undefined ? await index.sweep() : index.compare([target]);
        index.absorb(
          changes.filter((change) => isSource(change) && !index.named.has(change.path)),
          'person',
        );
        this.#batch.hasFreshSources = target === undefined;
      }
      const { tree, calls } = this.#batch;
      const { policy, index } = tree;
      calls.set(id, { target, shared: [], git: await markGit(ws, command) });
      const written = (target === undefined ? named : [target]).filter((path) => !policy.rootKindOf(path));
      index.expect(written, command === undefined ? 'model' : 'call');
      return { policy, alias: target === undefined ? undefined : index.aliasOf(target) };
    });
  }

  #leave(id: string): void {
    if (!this.#batch?.calls.delete(id) || this.#batch.calls.size > 0) return;
    this.#batch.tree.index.named.clear();
    this.#batch.end();
    this.#batch = undefined;
  }

  /** For a call that never ran. */
  cancel(id: string): Promise<void> {
    return this.#enqueue(() => this.#leave(id));
  }

  async #check(
    batch: Batch,
    call: RunningCall,
    target: string | undefined,
    onlyWritesNamedFiles: boolean,
  ): Promise<CallEffects> {
    const { tree, receipts } = batch;
    const { policy, index, watcher } = tree;
    const others = [...batch.calls.values()].filter((other) => other !== call);
    // When calls run in parallel, a write is blamed only for its own file, and no other call is blamed for that file.
    const onlyTarget = target !== undefined && (others.length > 0 || !batch.hasFreshSources);
    const isMine = (path: string): boolean =>
      path === target || !(onlyTarget || others.some((other) => other.target === path));
    if (!onlyTarget) await watcher.sync();
    const events = onlyTarget ? new Set<string>() : watcher.take();
    if (target !== undefined) events?.add(target);
    // A program can write in ways that raise no event, so every guarded file is looked at after one.
    const trustsWatcher = target !== undefined || onlyWritesNamedFiles;
    const found = events ? index.compare(events, trustsWatcher ? 'linked' : 'files') : await index.sweep();
    const folders = undoFolderModes(tree, found);

    const suspects = pathsOf(folders.changes.filter((change) => !isSource(change) && index.differs(change)));
    // A file that the call named is its own doing, so git need not be asked about it.
    const hasOthers = found.some((change) => isSource(change) && !(trustsWatcher && index.named.has(change.path)));
    const git = await gitEffects(policy.ws, policy.state, call.git, { guarded: suspects, hasOthers });
    const keptByGit = suspects.filter((path) => policy.guardedKindOf(path) && git.wasChangedByGit(path));
    const guarded = await undoGuarded(tree, folders.changes, { receipts, wasChangedByGit: git.wasChangedByGit });

    const showsInDiff = (path: string): boolean => nameOf(path) === '.gitignore' || !index.isHidden(path);
    const edits = guarded.changes
      .filter((change) => isSource(change) && isMine(change.path) && !policy.guardedKindOf(change.path))
      .filter((change) => showsInDiff(change.path) && index.differs(change));
    // What git took away counts too: a marker that goes into a stash may come out of it again.
    const content =
      edits.length > 0 ? await undoForbiddenContent(tree, edits, git.isCheckedOut, this.#removedMarkers) : undefined;
    const changes = content?.undone.size ? index.restat(guarded.changes) : guarded.changes;
    const notKept = keepReplaced(tree, changes);

    // A parallel command may still be writing, so its sources are left for its own check.
    const isLast = others.length === 0;
    const isFinal = (change: PathChange): boolean =>
      isLast || !isSource(change) || (target !== undefined && isWithin(target, change.path));
    index.absorb(changes.filter(isFinal), 'call');
    if (content && (isLast || target !== undefined)) this.#removedMarkers = content.removedMarkers;
    if (!isLast) watcher.keep(pathsOf(changes.filter(isSource)));

    const violations = [...folders.violations, ...guarded.violations, ...(content?.violations ?? [])];
    for (const other of others)
      if (target === undefined && other.target === undefined) other.shared.push(...violations);
    const changed = pathsOf(edits).filter((path) => !git.isCheckedOut(path) && !content?.undone.has(path));
    return {
      violations: [...new Set([...call.shared, ...violations])],
      strays: changed.filter((path) => policy.refusal(path)),
      unchecked: [...notKept, ...(content?.unchecked ?? []), ...keptNotice(call.git, keptByGit)],
      began: call.git.at,
      changed,
    };
  }

  /** For calls that were not checked: every copy is compared with the disk. */
  #keepAllReplaced({ tree }: Batch): void {
    keepReplaced(tree, tree.index.compare(pathsOf(tree.index.seen())));
  }

  /** Undefined for a call that was not opened. `target` is what it wrote in the end: another extension may change that. */
  close(id: string, target: string | undefined, onlyWritesNamedFiles = false): Promise<CallEffects | undefined> {
    return this.#enqueue(async () => {
      const batch = this.#batch;
      const call = batch?.calls.get(id);
      if (!batch || !call) return undefined;
      try {
        return await this.#check(batch, call, target === call.target ? target : undefined, onlyWritesNamedFiles);
      } catch (error) {
        batch.tree.index.isOutdated = true;
        this.#keepAllReplaced(batch);
        throw error;
      } finally {
        this.#leave(id);
      }
    });
  }

  dispose(): Promise<void> {
    return this.#enqueue(() => {
      if (this.#batch) this.#keepAllReplaced(this.#batch);
      retryKeeping();
      this.#batch?.end();
      this.#batch = undefined;
      this.#forget();
    });
  }
}

/** Runs project commands like a model's call: inside a worker's fence, not as the person, and with guarded files put back. */
export async function runGuarded<T>(
  ws: Workspace,
  state: TicketState,
  action: () => Promise<T>,
): Promise<{ result: T; violations: string[] }> {
  const policy = new Policy(ws, state, new IgnoreRules(ws));
  const index = await FileIndex.build(policy, false);
  const mark = await markGit(ws);
  const receipts = watchReceipts(ws);
  const endCall = beginCall(ws);
  try {
    const result = await withinFence(ws, action);
    const folders = undoFolderModes({ policy, index }, await index.sweep());
    const suspects = pathsOf(folders.changes.filter((change) => index.differs(change)));
    const { wasChangedByGit } = await gitEffects(ws, state, mark, { guarded: suspects, hasOthers: false });
    for (const notice of keptNotice(mark, suspects.filter(wasChangedByGit)))
      log(ws, 'advisory', notice, state.ticket?.id);
    const files = await undoGuarded({ policy, index }, folders.changes, { receipts, wasChangedByGit });
    return { result, violations: [...folders.violations, ...files.violations] };
  } finally {
    endCall();
    index.dispose();
  }
}
