// `adlc/<id>` in the person's repository. A worker's commits stay in its own repository: the branch gets only their
// result, as one commit on what the ticket stands on. That commit is replaced each time, until someone else has it.

import {
  askGit,
  branchOf,
  changeRepo,
  commitOf,
  commitTreeOn,
  currentBranch,
  git,
  gitList,
  homeOf,
  isAncestor,
  isOurs,
  isRecord,
  mergeBase,
  parseIfJson,
  readBytes,
  readWorkRecord,
  requireCommit,
  sendCommit,
  signsCommits,
  type WorkRecord,
  type Workspace,
  workFile,
  worktreeOf,
  writeAtomic,
} from '../../repo/index.ts';
import { loadTicketState, stepsAt, type TicketState } from '../../ticket/index.ts';

/** What a ticket's work stands on. It is kept in the person's git folder, out of the worker's reach. */
export interface Footing {
  /** The ref that is brought in as it moves. */
  readonly follows?: string;
  /** Its commit, as last brought in. */
  readonly trunk: string;
  /** The same for each unmerged ticket that this one is built on. */
  readonly tickets: Readonly<Record<string, string>>;
  /** Commits that stay in the branch's history: pushed ones, other people's, and a slice's start. */
  readonly kept: readonly string[];
  /** The commits that were made for the branch, oldest first. */
  readonly published: readonly string[];
  /** What there was to bring in at the last attempt. */
  readonly tried?: string;
}

export const readFooting = (ws: Workspace, id: string): Footing | undefined =>
  parseIfJson(readBytes(workFile(ws, id, 'footing'))?.toString()) as Footing | undefined;

export function updateFooting(ws: Workspace, id: string, fields: Partial<Footing>): Footing {
  const footing = { trunk: '', tickets: {}, kept: [], published: [], ...readFooting(ws, id), ...fields };
  writeAtomic(workFile(ws, id, 'footing'), JSON.stringify(footing));
  return footing;
}

export const branchTip = (ws: Workspace, id: string): string | null => commitOf(ws, `refs/heads/${branchOf(id)}`);

export function checkedOutRef(home: Workspace): string | undefined {
  const branch = currentBranch(home);
  return branch === null ? undefined : `refs/heads/${branch}`;
}

/** Once the followed branch is deleted, the one that is checked out takes its place. */
export const trunkTip = (home: Workspace, footing: Footing | undefined): string =>
  (footing?.follows && commitOf(home, footing.follows)) || requireCommit(home, 'HEAD');

/** The ticket's branch on each remote, as last fetched. */
export const remoteTips = (home: Workspace, id: string): string[] =>
  askGit(home.root, ['for-each-ref', '--format=%(objectname)', `refs/remotes/*/${branchOf(id)}`])?.match(/\w+/g) ?? [];

export const stepIdsAt = (ws: Workspace, ref: string, id: string): unknown[] =>
  stepsAt(ws, ref, id).map((step) => step.id);

/**
 * The commit of the branch that `commit` has a copy of, after a squash, a rebase or an amendment. Of several with the
 * same last step it is the first, since a later one would count the work in between as undone.
 */
export function copiedInto(
  home: Workspace,
  id: string,
  { kept, published }: Footing,
  commit: string,
): string | undefined {
  const steps = stepIdsAt(home, commit, id);
  if (steps.length === 0) return undefined;
  const own = [...new Set([...kept.toReversed().filter((each) => !published.includes(each)), ...published])];
  const places = own.map((each) => steps.indexOf(stepIdsAt(home, each, id).at(-1)));
  return own[places.indexOf(Math.max(0, ...places))];
}

// Whether a ticket is merged. Its record travels with its code, so the answer lasts through a squash or a rebase.

/** Whether a commit of the person's has the work that `state` has reviewed. */
export function hasBuild(home: Workspace, id: string, { snapshot, steps }: TicketState, commit = 'HEAD'): boolean {
  if (!snapshot.hasTag('reviewed') && !snapshot.hasTag('finished')) return false;
  const step = steps.findLast(({ event }) => event.type === 'review.dry') ?? steps.at(-1);
  return step !== undefined && stepIdsAt(home, commit, id).includes(step.id);
}

/** Whether the person's HEAD has the ticket as done, with the work that its worktree has. */
export function hasLanded(home: Workspace, record: WorkRecord): boolean {
  if (record.path === home.root || !loadTicketState(home, record.id).snapshot.hasTag('finished')) return false;
  const worktree = worktreeOf(home, record);
  return !worktree || hasBuild(home, record.id, loadTicketState(worktree, record.id));
}

/** Whether a commit of the person's has the ticket, accepted or not. */
export function isMerged(home: Workspace, id: string, commit = 'HEAD'): boolean {
  const isDone = loadTicketState(home, id).snapshot.hasTag('finished');
  if (isDone && commitOf(home, commit) === commitOf(home, 'HEAD')) return true;
  const worktree = worktreeOf(home, readWorkRecord(home, id));
  if (worktree) return hasBuild(home, id, loadTicketState(worktree, id), commit);
  return stepsAt(home, commit, id).some(({ event }) => isRecord(event) && event.type === 'review.dry');
}

/** For work that began with no footing on record: on another machine, or in a worktree of version 0.2.0. */
export async function recoverFooting(
  home: Workspace,
  worktree: Workspace,
  id: string,
  follows = checkedOutRef(home),
): Promise<Partial<Footing>> {
  const head = commitOf(home, follows ?? 'HEAD') ?? 'HEAD';
  const { ticket, snapshot } = loadTicketState(worktree, id);
  const format = '--format=%H %(trailers:key=ADLC-Ticket,valueonly,separator=%x20)';
  const log = await git(worktree, ['log', '--topo-order', '--reverse', '--no-show-signature', format, `${head}..HEAD`]);
  const latest = new Map(Array.from(log.matchAll(/^(\w+) (.+)$/gm), ([, commit = '', other = '']) => [other, commit]));
  const others = [...latest].filter(([other]) => other !== id && other !== ticket?.sliceOf);
  const isOnOthers = ticket?.sliceOf !== undefined || others.some(([other]) => !isMerged(home, other, head));
  const [fork, began] = [mergeBase(worktree, 'HEAD', head), commitOf(worktree, snapshot.context.base?.commit ?? '')];
  // The person's branch may have been rewritten since, or be behind.
  const isLater = began && !isOnOthers && isAncestor(worktree, began, 'HEAD') && !isAncestor(worktree, began, head);
  return { follows, trunk: (isLater ? began : fork) ?? head, tickets: Object.fromEntries(others) };
}

/** Whether a commit is on a remote, or on a branch of the person's own. */
function isShared(home: Workspace, commit: string): boolean {
  const refs = askGit(home.root, [
    'for-each-ref',
    '--format=%(refname)',
    '--contains',
    commit,
    'refs/heads',
    'refs/remotes',
  ]);
  return (refs?.match(/.+/g) ?? []).some((ref) => !ref.startsWith('refs/heads/adlc/'));
}

/** Whether someone else has put commits on the branch that the worker's repository lacks. */
export function hasNewCommits(home: Workspace, worktree: Workspace, id: string): boolean {
  const [tip, footing] = [branchTip(home, id), readFooting(home, id)];
  return tip !== null && !footing?.published.includes(tip) && !isAncestor(worktree, tip, 'HEAD');
}

const treeOf = (ws: Workspace, commit: string): string | undefined =>
  askGit(ws.root, ['rev-parse', `${commit}^{tree}`]);

/** Several parents get a merge of their own where git can make one, because a rebase drops a merge with all it holds. */
async function joined(worktree: Workspace, parents: readonly string[], isSigned: boolean): Promise<readonly string[]> {
  const [first = '', second, ...rest] = parents;
  const tree = second && askGit(worktree.root, ['merge-tree', '--write-tree', first, second]);
  if (!second || !tree) return parents;
  const merge = await commitTreeOn(worktree, tree, [first, second], 'Merge what the ticket builds on', { isSigned });
  return joined(worktree, [merge, ...rest], isSigned);
}

export interface Publication {
  /** It is given the commit's files, without the lifecycle's own. */
  readonly message: (paths: readonly string[]) => string;
  /** Signs where the person's git does. A night's run does not, since signing may wait for a passphrase. */
  readonly isSigned?: boolean;
  /** Replaces the branch's commits even if their result is the same. */
  readonly isForced?: boolean;
}

/** Brings the branch up to the worker's last commit. It waits while the branch has commits yet to be brought in. */
export async function publish(worktree: Workspace, record: WorkRecord, publication: Publication): Promise<void> {
  const { id } = record;
  const footing = readFooting(worktree, id);
  const home = footing && homeOf(worktree, record);
  if (!footing || !home || hasNewCommits(home, worktree, id)) return;
  const tip = branchTip(home, id);
  const isKept = tip !== null && (!footing.published.includes(tip) || isShared(home, tip));
  const kept = [...new Set([...(isKept ? [tip] : []), ...footing.kept])];
  // A worker may have undone a merge, or made one itself.
  const bases = [...Object.values(footing.tickets), footing.trunk, trunkTip(home, footing)].flatMap(
    (base) => mergeBase(worktree, 'HEAD', base) ?? [],
  );
  const tree = treeOf(worktree, 'HEAD');
  const wanted = [...new Set([...kept, ...bases])];
  const needed = (await git(worktree, ['merge-base', '--independent', ...wanted])).split('\n');
  const parents = wanted.filter((commit) => needed.includes(commit));
  const isAsWanted = (commit: string): boolean =>
    treeOf(worktree, commit) === tree && parents.every((parent) => isAncestor(worktree, parent, commit));
  if (tip && !publication.isForced && isAsWanted(tip)) return;
  let commit = parents.find(isAsWanted);
  if (commit && !kept.includes(commit)) return;
  const isSigned = publication.isSigned === true && signsCommits(home);
  const published = [...footing.published];
  if (!commit) {
    const on = await joined(worktree, parents, isSigned);
    const changed = await gitList(worktree, ['diff-tree', '-r', '-z', '--name-only', on[0] ?? '', 'HEAD']);
    const message = publication.message(changed.filter((path) => !isOurs(path)));
    commit = await commitTreeOn(worktree, 'HEAD', on, message, { isSigned });
    published.push(commit);
  }
  await sendCommit(worktree, home, commit);
  updateFooting(home, id, { kept, published });
  // Unlike update-ref, this refuses a branch that the person has checked out.
  await changeRepo(home, ['branch', '--quiet', '--force', '--no-track', branchOf(id), commit]);
}
