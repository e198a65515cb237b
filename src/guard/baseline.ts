// The state of the files that a call is compared with, kept in step with the person's changes between calls.

import { nameOf } from '../base/paths.ts';
import { listFirst } from '../base/text.ts';
import { IgnoreRules } from '../git/ignore-rules.ts';
import type { TicketState } from '../state/ticket-state.ts';
import type { Workspace } from '../workspace/workspace.ts';
import type { Author, Change } from './file-index.ts';
import { GuardedFiles } from './guarded-files.ts';
import { Policy } from './policy.ts';
import { TreeFiles } from './tree-files.ts';
import { TreeIndex } from './tree-index.ts';
import { Watcher } from './watcher.ts';

const guardedSetOf = ({ roots, rails, guardsRails, active }: Policy): string =>
  JSON.stringify([
    [...roots.keys()],
    guardsRails && rails.patterns,
    active && [active.snapshot.context.mayAddTests, active.snapshot.context.freeze?.joined],
  ]);

export class Baseline {
  policy: Policy;
  guarded: GuardedFiles;
  /** Absent where no ticket is enforced. */
  readonly tree: TreeFiles | undefined;
  readonly watcher: Watcher;
  /** The ignore rules have changed, and with them which files count. */
  isOutdated = false;
  #state: TicketState;

  private constructor(policy: Policy, state: TicketState, watcher: Watcher, tree: TreeFiles | undefined) {
    this.policy = policy;
    this.#state = state;
    this.watcher = watcher;
    this.tree = tree;
    this.guarded = new GuardedFiles(policy, watcher);
  }

  static async take(ws: Workspace, state: TicketState, watches: boolean): Promise<Baseline> {
    const ignored = new IgnoreRules(ws);
    const isEnforcing = state.snapshot.hasTag('enforcing');
    const watcher = new Watcher(ws, watches && isEnforcing);
    const index = isEnforcing ? new TreeIndex(ws, ignored, watcher) : undefined;
    try {
      await index?.scan();
      const tree = index && new TreeFiles(ws, index);
      return new Baseline(new Policy(ws, state, ignored), state, watcher, tree);
    } catch (error) {
      watcher.close();
      index?.dispose();
      throw error;
    }
  }

  isValidFor(state: TicketState): boolean {
    return !this.isOutdated && state.snapshot.hasTag('enforcing') === (this.tree !== undefined);
  }

  follow(state: TicketState): void {
    if (state === this.#state) return;
    const policy = new Policy(this.policy.ws, state, this.policy.ignored);
    if (guardedSetOf(policy) !== guardedSetOf(this.policy)) {
      this.guarded.index.dispose();
      this.guarded = new GuardedFiles(policy, this.watcher);
    }
    this.policy = policy;
    this.#state = state;
  }

  absorbTree(changes: readonly Change[], author: Exclude<Author, 'model'>): void {
    const { tree } = this;
    if (changes.some((change) => nameOf(change.path) === '.gitignore' && tree?.index.differs(change)))
      this.isOutdated = true;
    tree?.index.absorb(changes, author);
  }

  /** Keeps what a call replaced. Without `changes`, as after a check that failed, every copy is compared. */
  keepReplaced(changes?: readonly Change[]): string[] {
    const { tree, policy } = this;
    return (
      tree?.keepReplaced(changes ?? tree.index.compare(tree.index.known.keys()), policy.active?.ticket.id ?? '') ?? []
    );
  }

  /** What the guard cannot put back here, in words. */
  gaps(): string[] {
    const [huge, uncopied] = [this.guarded.uncopied(), this.tree?.uncopiedCount() ?? 0];
    return [
      huge.length > 0 && `Too large to keep a copy of: ${listFirst(huge)}. A change there is reported, but not undone.`,
      uncopied > 0 &&
        `${uncopied} files are too large or too many to keep copies of. What a call overwrites there is not kept, and a suppression added to one is caught at the P4 gate, not at once.`,
    ].filter((gap) => gap !== false);
  }

  dispose(): void {
    this.watcher.close();
    this.guarded.index.dispose();
    this.tree?.index.dispose();
  }
}
