// Where a ticket stands on the forge, and so whether it needs a run. This only reads, and needs no worktree.

import { type LifecycleSnapshot, ticketMeta } from '../../../machines/snapshot.ts';
import type { Wait } from '../../../machines/vocabulary.ts';
import {
  askGit,
  commitOf,
  isAncestor,
  listFirst,
  readWorkRecord,
  shellQuote,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import {
  type ActiveTicket,
  hasStepAt,
  isActive,
  loadTicketState,
  replay,
  type Step,
  stepsAt,
  type Ticket,
} from '../../ticket/index.ts';
import { branchTip } from '../work/branch.ts';
import { wasClosed } from '../work/overview.ts';
import { type ChangeRequest, changesAsked } from './feedback.ts';
import type { FailedCheck, Forge, Pull } from './forge.ts';
import { basesOn, findPull, mergedTarget, reportedStep, targetOf } from './pulls.ts';
import { onOrigin, type Remote } from './remote.ts';
import { type ForgeReply, type MayWrite, Thread } from './thread.ts';

/** What the tickets of one run share. */
export interface ForgeLink {
  readonly home: Workspace;
  readonly forge: Forge;
  readonly remote: Remote;
  /** `--pr`: branches are pushed, and become pull requests. */
  readonly delivers: boolean;
  /** `--watch`: this machine is there for the next step too. */
  readonly watches: boolean;
}

export interface TrackedTicket {
  readonly ticket: Ticket;
  /** Its own issue, or for a slice its parent's. */
  readonly issue?: number;
  /** The label that it was taken for, and the issue's last change. */
  readonly labelled?: { readonly label: string; readonly updatedAt: number };
}

export type News =
  | { readonly kind: 'changes'; readonly request: ChangeRequest }
  | { readonly kind: 'checks'; readonly failed: readonly FailedCheck[] }
  | { readonly kind: 'outdated' }
  /** To a question, or to a stop. */
  | { readonly kind: 'reply' | 'advice'; readonly reply: ForgeReply };

export interface Standing {
  readonly isDue: boolean;
  /** Names what has happened on the forge that calls for a run. Each is acted on once. */
  readonly key?: string;
  readonly news?: News;
  /** Why it cannot go on. */
  readonly cause?: string;
  readonly pull?: Pull;
  /** Where it stands, for a ticket that has no worktree here. */
  readonly snapshot?: LifecycleSnapshot;
}

const ASKED_ON_FORGE: readonly (Wait | undefined)[] = ['approval', 'proposal', 'resume', 'waiver'];

export const isAskedOnForge = (snapshot: LifecycleSnapshot): boolean =>
  ASKED_ON_FORGE.includes(ticketMeta(snapshot).waitsFor);
export const questionKey = (steps: readonly Step[]): string => `question:${steps.at(-1)?.id}`;
export const stopKey = (steps: readonly Step[]): string => `stop:${steps.at(-1)?.id ?? 'start'}`;

export function ticketInWorktree(home: Workspace, id: string): ActiveTicket | undefined {
  const worktree = worktreeOf(home, readWorkRecord(home, id));
  const state = worktree && loadTicketState(worktree, id);
  return state && isActive(state) ? state : undefined;
}

/** Another machine's steps, where it has gone on from all that this one has. */
export function stepsAhead({ home, remote }: ForgeLink, id: string, own: readonly Step[]): Step[] | undefined {
  const tip = remote.tipOf(id);
  const theirs = tip ? stepsAt(home, tip, id) : [];
  const goesOn = own.length === 0 || theirs.some((step) => step.id === own.at(-1)?.id);
  return goesOn && theirs.length > own.length ? theirs : undefined;
}

/** Why the pull request cannot be merged as it is: it conflicts, or still holds a ticket that the trunk has now. */
function outdatedBy({ home, remote }: ForgeLink, pull: Pull, tip: string, hasMergedBase: boolean): string | undefined {
  const base = commitOf(home, hasMergedBase ? remote.trunkRef : onOrigin(pull.base));
  if (!base || isAncestor(home, base, tip)) return undefined;
  return hasMergedBase || askGit(home.root, ['merge-tree', '--write-tree', base, tip]) === undefined ? base : undefined;
}

async function standingOfFinished(
  link: ForgeLink,
  { ticket: { id }, labelled }: TrackedTicket,
  steps: readonly Step[],
  pull: Pull | undefined,
  mayWrite: MayWrite,
): Promise<Standing> {
  const { home, forge, remote } = link;
  const [tip, own, last] = [remote.tipOf(id), branchTip(home, id), steps.at(-1)];
  const active = ticketInWorktree(home, id);
  const bases = active
    ? basesOn(home, remote, active)
    : { merged: [(pull && mergedTarget(home, remote, pull)) ?? []].flat(), open: [] };
  // What the forge has refused is tried again once someone has commented.
  const attempt = `${last?.id}:${labelled?.updatedAt}:${pull?.updatedAt}`;
  const due = (key: string, news?: News): Standing => ({ isDue: true, key, news, pull });
  if (!tip || !hasStepAt(home, tip, last))
    return tip && own && !isAncestor(home, tip, own)
      ? due(`moved:${tip}`, { kind: 'outdated' })
      : due(`push:${attempt}`);
  if (!pull) {
    if (bases.merged.length > 0 && bases.open.length === 0) return due(`moved:${bases.merged}`, { kind: 'outdated' });
    const target = targetOf(home, remote, bases.open);
    return target ? due(`open:${target}:${attempt}`) : { isDue: false, cause: waitsForBases(bases.open) };
  }
  if (reportedStep(pull) !== last?.id) return due(`report:${attempt}`);
  const thread = await Thread.read(forge, pull.number, mayWrite);
  const request = await changesAsked(forge, pull, thread, steps, mayWrite);
  if (request) return due(request.heard.join(), { kind: 'changes', request });
  const moved = outdatedBy(link, pull, tip, bases.merged.length > 0);
  if (moved) return due(`moved:${moved}`, { kind: 'outdated' });
  if (pull.base.startsWith('adlc/') && bases.merged.length > 0 && bases.open.length === 0) return due('retarget');
  const failed = await forge.failedChecks(tip);
  if (failed.length === 0) return { isDue: false, pull };
  const hasGivenUp = thread.has(stopKey(steps)) && !replay(steps).can({ type: 'pull.checksFailed', report: '' });
  return hasGivenUp
    ? { isDue: false, pull, cause: checksKeepFailing(failed) }
    : due(`checks:${tip}`, { kind: 'checks', failed });
}

export const waitsForBases = (bases: readonly string[]): string =>
  `It is built on ${listFirst(bases)}, so its pull request waits until that is merged.`;

export const checksKeepFailing = (failed: readonly FailedCheck[]): string =>
  `The model has had its tries, and ${listFirst(failed.map(({ name }) => name))} still fails.`;

function whyEnded(
  { home, remote }: ForgeLink,
  id: string,
  pull: Pull,
  snapshot?: LifecycleSnapshot,
): string | undefined {
  if (pull.state === 'merged')
    return snapshot && !snapshot.hasTag('finished')
      ? `${pull.url} was merged while the ticket was in ${ticketMeta(snapshot).pill}. Pull, and finish it with \`adlc-pi work\`.`
      : undefined;
  if (remote.tipOf(id)) return wasClosed(pull);
  const wayOn = branchTip(home, id)
    ? `\`adlc-pi pr --ticket ${shellQuote(id)}\` sends it again.`
    : 'To have it built afresh, put the label on again.';
  return `Its pull request was closed, and its branch deleted. ${wayOn}`;
}

export async function standingOf(link: ForgeLink, tracked: TrackedTicket, mayWrite: MayWrite): Promise<Standing> {
  const { home, forge, delivers } = link;
  const { id, sliceOf } = tracked.ticket;
  const own = ticketInWorktree(home, id)?.steps ?? [];
  const steps = stepsAhead(link, id, own) ?? own;
  const snapshot = replay(steps);
  const mayHavePull =
    delivers && !sliceOf && (steps.length === 0 || steps.some(({ event }) => event.type === 'review.dry'));
  const pull = mayHavePull ? await findPull(link, id, steps) : undefined;
  const known = { pull, snapshot: steps.length > 0 ? snapshot : undefined };
  if (pull && pull.state !== 'open') return { ...known, isDue: false, cause: whyEnded(link, id, pull, known.snapshot) };
  if (snapshot.hasTag('finished'))
    return delivers && !sliceOf
      ? { ...known, ...(await standingOfFinished(link, tracked, steps, pull, mayWrite)) }
      : { ...known, isDue: false };

  const [isAsked, record] = [isAskedOnForge(snapshot), readWorkRecord(home, id)];
  const [key, place] = isAsked
    ? [questionKey(steps), tracked.issue ?? pull?.number]
    : [stopKey(steps), record || steps.length > 0 ? (pull?.number ?? tracked.issue) : undefined];
  const thread = place === undefined ? undefined : await Thread.read(forge, place, mayWrite);
  const reply = thread?.replyTo(key);
  if (reply)
    return { ...known, isDue: true, key: `reply:${reply.id}`, news: { kind: isAsked ? 'reply' : 'advice', reply } };
  if (isAsked && thread) return { ...known, isDue: !thread.has(key), key };
  // Here the person has run `work` again. Another machine would only pay for the same stop, at every run.
  return !record && thread?.has(key)
    ? { ...known, isDue: false, cause: `It has stopped. Reply \`/adlc yes\` on #${place} to have it go on.` }
    : { ...known, isDue: true };
}
