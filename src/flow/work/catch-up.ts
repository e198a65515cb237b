// Bringing into a ticket's repository what has moved: the trunk, the tickets that it is built on, and its own branch.

import { ticketMeta } from '../../../machines/snapshot.ts';
import {
  AdlcError,
  abortMerge,
  branchOf,
  changeRepo,
  filesInConflict,
  fillSubmodules,
  findTrunk,
  finishMerge,
  git,
  gitList,
  type Incoming,
  isAncestor,
  isOurs,
  joinLines,
  listFirst,
  mergeBase,
  readWorkRecord,
  refreshClone,
  shellQuote,
  startMerge,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import { changeOf, loadTicketState, ownershipOf, requireTicket } from '../../ticket/index.ts';
import { describeHold } from '../gates/holds.ts';
import {
  branchTip,
  copiedInto,
  type Footing,
  hasBuild,
  isMerged,
  readFooting,
  remoteTips,
  trunkTip,
  updateFooting,
} from './branch.ts';
import { isBuilt, waitOf } from './overview.ts';
import { type Claim, commitWork, uncommittedWork } from './worktree.ts';

interface Source extends Incoming {
  /** The ref, as the person would name it. */
  readonly name: string;
  readonly isTrunk?: boolean;
  /** The commit of the ticket's branch that it has under another id. */
  readonly copied?: string;
  /** How the footing changes once it is in. */
  readonly noted: (footing: Footing) => Partial<Footing>;
}

/** Commits that the person or a teammate has put on the ticket's branch. Another machine's own build of it is left out. */
function ownBranch(home: Workspace, id: string, footing: Footing): Source[] {
  const [local, own] = [branchTip(home, id), [...footing.published, ...footing.kept]];
  return [...new Set([local, ...remoteTips(home, id)])].flatMap((commit): Source[] => {
    if (!commit || own.includes(commit)) return [];
    const copied = copiedInto(home, id, footing, commit);
    if (!copied && commit !== local) return [];
    const isRewritten = copied !== undefined && !own.some((each) => isAncestor(home, each, commit));
    const noted = ({ kept, published }: Footing): Partial<Footing> =>
      isRewritten ? { kept: [commit], published: [...new Set([...kept, ...published])] } : { kept: [commit, ...kept] };
    return [
      {
        name: commit,
        commit,
        earlier: [],
        copies: [],
        copied: isRewritten ? copied : undefined,
        isUpstream: false,
        noted,
      },
    ];
  });
}

function baseTicket(home: Workspace, id: string, footing: Footing): Source[] {
  const [commit, worktree] = [branchTip(home, id), worktreeOf(home, readWorkRecord(home, id))];
  const earlier = footing.tickets[id];
  if (!commit || commit === earlier || isMerged(home, id, trunkTip(home, footing))) return [];
  if (worktree && !isBuilt(loadTicketState(worktree, id))) return [];
  return [
    {
      name: branchOf(id),
      commit,
      earlier: earlier ? [earlier] : [],
      // It may stand on a trunk that has been rewritten since.
      copies: earlier ? [] : [readFooting(home, id)?.trunk ?? []].flat(),
      isUpstream: true,
      noted: ({ tickets }) => ({ tickets: { ...tickets, [id]: commit } }),
    },
  ];
}

/** The trunk at `commit`, which by now also holds those of the ticket's bases that are merged. */
export function trunkAt(home: Workspace, footing: Footing, commit: string): Source {
  const merged = Object.entries(footing.tickets).filter(([id]) => isMerged(home, id, commit));
  return {
    name: footing.follows?.replace(/^refs\/\w+\//, '') ?? commit,
    commit,
    earlier: [footing.trunk, ...merged.map(([, tip]) => tip)],
    copies: [],
    isUpstream: true,
    isTrunk: true,
    noted: ({ tickets }) => ({
      trunk: commit,
      tickets: Object.fromEntries(Object.entries(tickets).filter(([id]) => !merged.some(([each]) => each === id))),
    }),
  };
}

function trunk(home: Workspace, footing: Footing): Source[] {
  const commit = trunkTip(home, footing);
  if (commit === footing.trunk) return [];
  // The person's branch is only behind if the remote's trunk has what it lacks. Following it would undo that work.
  const isPullDue =
    !isAncestor(home, footing.trunk, commit) &&
    findTrunk(home)?.refs.some((ref) => ref.startsWith('refs/remotes/') && isAncestor(home, footing.trunk, ref));
  return isPullDue ? [] : [trunkAt(home, footing, commit)];
}

/** The known bases come before the trunk, since each has resolved its own conflicts with it. */
const sourcesOf = (home: Workspace, id: string, footing: Footing, bases: readonly string[] = []): Source[] => [
  ...ownBranch(home, id, footing),
  ...Object.keys(footing.tickets).flatMap((base) => baseTicket(home, base, footing)),
  ...trunk(home, footing),
  ...bases.flatMap((base) => (Object.hasOwn(footing.tickets, base) ? [] : baseTicket(home, base, footing))),
];

const nameOfAll = (sources: readonly Source[]): string => sources.map(({ commit }) => commit).join();

/** Whether a ticket that awaits acceptance has something new to bring in. */
export function isBehind(home: Workspace, id: string): boolean {
  const [footing, worktree] = [readFooting(home, id), worktreeOf(home, readWorkRecord(home, id))];
  const state = worktree && loadTicketState(worktree, id);
  if (!footing || !state || ticketMeta(state.snapshot).waitsFor !== 'acceptance') return false;
  const sources = sourcesOf(home, id, footing);
  return sources.length > 0 && nameOfAll(sources) !== footing.tried && !hasBuild(home, id, state);
}

/** Adds the ticket's own published commits that `source` has. Undefined if there is nothing to merge. */
export async function toMerge(clone: Workspace, source: Source, footing: Footing): Promise<Incoming | undefined> {
  const { commit, copied } = source;
  const isRewound = source.earlier.some((old) => old !== commit && isAncestor(clone, commit, old));
  if (!isRewound && isAncestor(clone, commit, 'HEAD')) return undefined;
  if (copied) return { ...source, earlier: [copied], copies: [copied] };
  const arriving = new Set((await git(clone, ['rev-list', commit, '^HEAD'])).split('\n'));
  const copies = [...source.copies, ...footing.published].filter((each) => arriving.has(each));
  // A worker may have undone an earlier merge.
  return { ...source, copies, earlier: source.earlier.flatMap((old) => mergeBase(clone, 'HEAD', old) ?? []) };
}

/** For the model's first prompt. Empty where no conflict is left. */
export async function conflictNotice(worktree: Workspace, id: string): Promise<string> {
  const active = requireTicket(worktree, id);
  const paths = active.snapshot.hasTag('builds')
    ? filesInConflict(worktree, (await changeOf(worktree, active)).paths)
    : [];
  return joinLines(...paths.map((path) => describeHold({ kind: 'conflict', path })));
}

/** What the person runs to resolve a conflict that the model cannot. */
const mergeCommand = ({ root }: Workspace, ref: string): string =>
  `git -C ${shellQuote(root)} merge ${shellQuote(ref)}`;

/** Returns the files that are left in conflict for the model, or undefined if the merge is put off until after the review. */
async function bringIn(
  claim: Claim,
  worktree: Workspace,
  source: Source,
  incoming: Incoming,
): Promise<string[] | undefined> {
  // So a ticket that has yet to begin gets a base that other machines have too.
  if (['HEAD', ...incoming.earlier].every((old) => isAncestor(worktree, old, incoming.commit))) {
    await changeRepo(worktree, ['merge', '--quiet', '--ff-only', '--no-verify-signatures', incoming.commit]);
    return [];
  }
  const active = requireTicket(worktree, claim.record.id);
  const { freeze, reviewedPatch } = active.snapshot.context;
  const ownership = ownershipOf(worktree, active);
  const isRail = (path: string): boolean => freeze !== null && ownership.rails.has(path);
  const mayWait = source.isTrunk && reviewedPatch === null;
  const conflicts = await startMerge(worktree, incoming, isRail);
  const stuck = conflicts.filter(({ path, isMarked }) => !(isMarked && freeze && ownership.covers(path)));
  // Before the review, a change among the frozen rails would cost the person a waiver.
  const changed = await gitList(worktree, ['diff-index', '--cached', '-z', '--name-only', 'HEAD']);
  if (stuck.length === 0 && !(mayWait && changed.some(isRail))) {
    await finishMerge(worktree, `Bring in ${source.name}`);
    return conflicts.map(({ path }) => path);
  }
  await abortMerge(worktree);
  if (mayWait && !stuck.some(({ path }) => isOurs(path))) return undefined;
  throw new AdlcError(
    `${source.name} conflicts in ${listFirst(stuck.map(({ path }) => path))}, which the model cannot resolve. Run \`${mergeCommand(worktree, source.name)}\`.`,
  );
}

/**
 * `bases` are more tickets to build on. A conflict in the ticket's own files is left between markers, for the model.
 * Where anything came in, the record's stage goes back to before the install step.
 */
export async function catchUp(claim: Claim, worktree: Workspace, bases: readonly string[] = []): Promise<string[]> {
  const { home } = claim;
  const { id } = claim.record;
  const state = requireTicket(worktree, id);
  const wait = state.steps.length > 0 ? waitOf(worktree, state)?.for : undefined;
  let footing = readFooting(home, id);
  // An open question is about the files as they are.
  if (!footing || (wait && !['acceptance', 'slices'].includes(wait)) || hasBuild(home, id, state)) return [];
  const sources = sourcesOf(home, id, footing, bases);
  if (sources.length === 0) return [];
  if (wait === 'acceptance') footing = updateFooting(home, id, { tried: nameOfAll(sources) });
  await refreshClone(home, worktree, branchOf(id));
  const conflicts: string[] = [];
  for (const source of sources) {
    const incoming = await toMerge(worktree, source, footing);
    if (incoming && claim.record.stage === 'installed') {
      await commitWork(worktree, claim.record, ticketMeta(state.snapshot).pill);
      if ((await uncommittedWork(worktree, claim.record)).length > 0) return [];
      claim.update({ stage: 'filled' });
      // All that is left is what the install step changed, and that runs again.
      await changeRepo(worktree, ['reset', '--quiet', '--hard', '--no-recurse-submodules']);
    }
    const left = incoming ? await bringIn(claim, worktree, source, incoming) : [];
    if (!left) continue;
    conflicts.push(...left);
    footing = updateFooting(home, id, source.noted(readFooting(home, id) ?? footing));
    claim.update({ builtOn: [...new Set([...claim.record.builtOn, ...Object.keys(footing.tickets)])] });
  }
  await fillSubmodules(home, worktree);
  return conflicts;
}
