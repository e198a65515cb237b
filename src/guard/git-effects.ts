// The changes that git made during a call, at the person's word or by bringing in their commits. They are no edits.

import {
  at,
  attributeCall,
  type CallCommits,
  type CallStart,
  checkoutAbove,
  checkoutAt,
  commitOf,
  commitsBetween,
  commitTree,
  type GitOperation,
  gitList,
  isAncestor,
  isInLinkedWorkTree,
  listFirst,
  listWorkTree,
  lstat,
  nowInSeconds,
  pathsIn,
  positionOf,
  positionStamp,
  SUBMODULE,
  type Tree,
  uncommitted,
  type Workspace,
  workTree,
} from '../repo/index.ts';
import { idsWithSlices, isActive, type TicketState } from '../ticket/index.ts';
import { listStashes, rememberModelStashes } from './losses.ts';

export interface GitEffects {
  /** The file is as git left it, and not known to be the model's doing. It is not put back, even if it is guarded. */
  readonly wasChangedByGit: (path: string) => boolean;
  /** git changed it, or it equals the commit that is checked out. It is not checked for scope or new markers. */
  readonly isCheckedOut: (path: string) => boolean;
}

const NO_GIT_EFFECTS: GitEffects = { wasChangedByGit: () => false, isCheckedOut: () => false };

const CHANGES_GIT = /\bgit\b(?![./-]|\s+(status|diff|log|show|blame|grep|ls-files|ls-tree|rev-parse|describe)\b)/;

export interface GitMark extends CallStart {
  /** The uncommitted files, before a command that may stash them and merge them back in. */
  readonly dirty: ReadonlySet<string>;
  /** The stashes, before a command that may make one of the model's own. */
  readonly stashes?: readonly string[];
}

export async function markGit(ws: Workspace, text = ''): Promise<GitMark> {
  const command = CHANGES_GIT.test(text) ? text : undefined;
  const position = await positionOf(ws, command !== undefined);
  const mayStash = position.head && /\b(pull|merge|rebase)\b/.test(command ?? '');
  const dirty = new Set(mayStash ? (await uncommitted(ws, position.head)).map(([path]) => path) : []);
  // With --all a stash takes ignored files, of which no other copy is kept.
  const makesOwn = /stash/.test(command ?? '') && !/\bstash\b[^;&|\n]* (-[a-z]*a[a-z]*|--all)\b/.test(text);
  return { ...position, at: nowInSeconds(), command, dirty, stashes: makesOwn ? listStashes(ws) : undefined };
}

/** A rebase that stops has taken the ticket's commits away for now. These are the versions that it moves between. */
async function versionsInRebase(
  ws: Workspace,
  { onto, origHead, autostash }: GitOperation,
): Promise<(path: string, entry: string | undefined) => boolean> {
  const trees = await Promise.all([onto, origHead, autostash].flatMap((id) => (id ? commitTree(ws, id) : [])));
  const changes = (await commitsBetween(ws, [onto], [origHead])).flatMap((commit) => commit.changes);
  const between = new Set(changes.map(({ path, after }) => `${after} ${path}`));
  return (path, entry) => trees.some((tree) => tree.get(path) === entry) || between.has(`${entry} ${path}`);
}

/** A stash's third parent holds the untracked files. */
const stashTree = async (ws: Workspace, stash: string | null): Promise<Tree> =>
  new Map([...(await commitTree(ws, stash)), ...(await commitTree(ws, stash && commitOf(ws, `${stash}^3`)))]);

async function effectsOfMove(
  ws: Workspace,
  mark: GitMark,
  { made, written, isModels }: CallCommits,
  mayLeave: boolean,
): Promise<GitEffects> {
  const now = await positionOf(ws);
  const listing = await listWorkTree(ws);
  const [tree, committed, arrived] = await Promise.all([
    workTree(ws, listing),
    commitTree(ws, now.head),
    commitsBetween(ws, [mark.head], [now.head, now.operation.mergeHead, mark.operation.mergeHead]),
  ]);
  // An ignored file is in no tree, which says nothing about it.
  const isInTree = (path: string): boolean => tree.has(path) || !lstat(at(ws, path));
  const equals = (path: string, other: Tree): boolean => isInTree(path) && tree.get(path) === other.get(path);
  const conflicted = listing.unmerged;
  const isStaged = (path: string): boolean =>
    conflicted.has(path) ||
    ((conflicted.size > 0 || now.operation.mergeHead !== undefined) && equals(path, listing.index));
  const isAsCommitted = (path: string): boolean => !written.has(path) && equals(path, committed);

  const rebase = mark.operation.onto ? mark.operation : now.operation;
  const isOntoOwn = (await commitsBetween(ws, [rebase.origHead], [rebase.onto])).some(isModels);
  const isInPlay = await versionsInRebase(ws, isOntoOwn ? {} : rebase);
  const isRebased = (path: string): boolean => isInTree(path) && isInPlay(path, tree.get(path));

  let wasChangedByGit: (path: string) => boolean;
  if (mark.command === undefined || mayLeave) {
    const stashes = mark.stash === now.stash ? [null, null] : [mark.stash, now.stash];
    const [earlier, popped = new Map(), pushed = new Map()] = await Promise.all([
      commitTree(ws, mark.head),
      ...stashes.map((stash) => stashTree(ws, stash)),
    ]);
    const modelWrote = pathsIn(mayLeave ? arrived.filter(isModels) : []);
    wasChangedByGit = (path) =>
      !written.has(path) &&
      !modelWrote.has(path) &&
      ((earlier.get(path) !== committed.get(path) && (mark.command === undefined || isAsCommitted(path))) ||
        ((committed.has(path) || pushed.has(path)) && isAsCommitted(path)) ||
        (popped.has(path) && equals(path, popped)) ||
        (isStaged(path) && listing.index.has(path)) ||
        isRebased(path));
  } else {
    const madeIds = new Set(made.map(({ id }) => id));
    const isSwitch = now.branch !== mark.branch && !rebase.onto && !isAncestor(ws, mark.head ?? '', 'HEAD');
    const theirs = isSwitch ? [] : arrived.filter((commit) => !madeIds.has(commit.id) && !isModels(commit));
    const [brought, modelWrote] = [pathsIn(theirs), pathsIn(arrived.filter(isModels))];
    // A merge has nothing of its own to add to a file that only the other side changed.
    const starts = new Set(theirs.flatMap(({ changes }) => changes.map(({ path, before }) => `${before[0]} ${path}`)));
    for (const { path, before } of made.flatMap(({ changes }) => changes))
      if (before.length > 1 && starts.has(`${before[0]} ${path}`)) modelWrote.add(path);
    wasChangedByGit = (path) =>
      isRebased(path) ||
      (rebase.onto !== undefined && conflicted.has(path)) ||
      (brought.has(path) && !modelWrote.has(path) && (isAsCommitted(path) || isStaged(path) || mark.dirty.has(path)));
  }
  const amended = pathsIn(made.filter(({ parents }) => parents.length < 2));
  return {
    wasChangedByGit,
    isCheckedOut: (path) =>
      wasChangedByGit(path) || conflicted.has(path) || (!amended.has(path) && isAsCommitted(path)),
  };
}

/** The files of a linked work tree inside ours, and those of a submodule that is as our index has it. */
async function inOtherCheckouts(ws: Workspace, paths: readonly string[]): Promise<Set<string>> {
  const found = new Set<string>();
  for (const [folder, inside] of Map.groupBy(paths, (path) => checkoutAbove(ws, path))) {
    const nested = folder === undefined ? undefined : checkoutAt(ws, folder);
    if (!nested) continue;
    const rows = await gitList(ws, ['--literal-pathspecs', 'ls-files', '-z', '--stage', '--', `${folder}`]);
    const head = commitOf(nested, 'HEAD');
    const isRecorded = rows[0]?.startsWith(`${SUBMODULE} ${head} `);
    const edited = new Set(isRecorded ? (await uncommitted(nested, head)).map(([path]) => `${folder}/${path}`) : []);
    for (const path of inside)
      if (isRecorded ? !edited.has(path) : rows.length === 0 && isInLinkedWorkTree(ws, path)) found.add(path);
  }
  return found;
}

/**
 * A file counts as git's work only by its content, and only if git has moved: being staged, or changed during a merge,
 * proves nothing.
 */
export async function gitEffects(
  ws: Workspace,
  state: TicketState,
  mark: GitMark,
  changed: { readonly guarded: readonly string[]; readonly hasOthers: boolean },
): Promise<GitEffects> {
  const hasMoved = (changed.guarded.length > 0 || changed.hasOthers) && positionStamp(ws) !== mark.stamp;
  if (!ws.gitDir) return NO_GIT_EFFECTS;
  if (mark.stashes) rememberModelStashes(ws, mark.stashes);
  // The model's commits while the ticket is away are a side job, and are kept apart from the ticket's own.
  const ids = state.away ? [`${state.away} away`] : isActive(state) ? idsWithSlices(state) : [];
  const began = state.snapshot.context.base?.at ?? mark.at;
  const commits = (hasMoved || (mark.command && ids[0])) && (await attributeCall(ws, mark, ids, began));
  const mayLeave = !state.snapshot.hasTag('enforcing');
  const move = hasMoved && commits ? await effectsOfMove(ws, mark, commits, mayLeave) : NO_GIT_EFFECTS;
  const nested = await inOtherCheckouts(ws, changed.guarded);
  return { ...move, wasChangedByGit: (path) => nested.has(path) || move.wasChangedByGit(path) };
}

/** A sentence about the guarded files that stay although the model's own command did not ask git for them. */
export const keptNotice = ({ command }: GitMark, kept: readonly string[]): string[] =>
  command === undefined && kept.length > 0
    ? [
        `git changed ${listFirst(kept)} during this call. That may be the person’s doing, so it stays, and the gate compares the rails with their freeze.`,
      ]
    : [];
