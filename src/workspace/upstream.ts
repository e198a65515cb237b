// Which commits came from elsewhere, by pull, merge or rebase, and which are the ticket's own. HEAD's reflog tells.

import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { lstat, MIB, readBytes, readRange } from '../base/files.ts';
import { askGit, commitOf, currentBranch, git, gitList, isAncestor, mergeBase } from '../git/git.ts';
import { isRebaseMove } from '../git/operation.ts';
import type { Tree } from '../git/tree.ts';
import { commitTree } from '../git/tree.ts';
import { ROOT_LEDGER, SEGMENTS } from './layout.ts';
import { localPath, type Workspace } from './workspace.ts';

const MAX_REFLOG_BYTES = 8 * MIB;

export interface HeadMove {
  readonly from: string;
  readonly to: string;
  readonly at: number;
  readonly subject: string;
}

const reflogOf = (ws: Workspace): string => join(ws.gitDir ?? ws.local, 'logs', 'HEAD');
export const reflogSize = (ws: Workspace): number => lstat(reflogOf(ws))?.size ?? 0;

export function headMoves(ws: Workspace, fromByte = 0): HeadMove[] {
  const size = reflogSize(ws);
  if (size <= fromByte) return [];
  const text = readRange(reflogOf(ws), Math.max(fromByte, size - MAX_REFLOG_BYTES), size).toString();
  return [...text.matchAll(/^([0-9a-f]{40,}) ([0-9a-f]{40,}) [^\t\n]* (\d+) [+-]\d{4}\t(.*)$/gm)].map(
    ([, from = '', to = '', time, subject = '']) => ({ from, to, at: Number(time), subject }),
  );
}

const makesMerge = ({ subject }: HeadMove): boolean => /^commit \(merge\)|^(merge|pull)\b.*: Merge made/.test(subject);

const makesCommit = (move: HeadMove): boolean =>
  makesMerge(move) ||
  /^(commit|cherry-pick|revert|am)\b/.test(move.subject) ||
  isRebaseMove(move, 'pick|continue|squash|fixup|reword|edit');

/** The commit that a move brought in: by a pull, merge or rebase, or by a checkout or reset that only went forward. */
export function incomingTip(ws: Workspace, move: HeadMove): string | undefined {
  const { subject, from, to } = move;
  if (makesMerge(move)) return commitOf(ws, `${to}^2`) ?? undefined;
  if (/^(checkout|reset):/.test(subject)) return from !== to && isAncestor(ws, from, to) ? to : undefined;
  return /^(merge|pull)\b.*: Fast-forward/.test(subject) || isRebaseMove(move, 'start') ? to : undefined;
}

const linesOf = (ws: Workspace, args: readonly string[]): string[] =>
  askGit(ws.root, args)?.split('\n').filter(Boolean) ?? [];

/** Every ref's commit, and every work tree's. */
export const allTips = (ws: Workspace): string[] => linesOf(ws, ['rev-list', '--no-walk', '--all']);

/**
 * Records the commits that the model made, on any branch or work tree, so that merging one later does not pass it off
 * as upstream work. `tipsBefore` lists every ref's commit from before a call that ran git.
 */
export async function rememberModelCommits(
  ws: Workspace,
  moves: readonly HeadMove[],
  tipsBefore?: readonly string[],
): Promise<void> {
  const fetched = ['--remotes', '--tags', ...(tipsBefore && commitOf(ws, 'FETCH_HEAD') ? ['FETCH_HEAD'] : [])];
  const known = tipsBefore?.map((tip) => `^${tip}\n`).join('');
  const args = ['rev-list', '--all', '--stdin', '--not', ...fetched];
  const elsewhere = tipsBefore && (await git(ws, args, known).catch(() => ''));
  const made = new Set([...moves.filter(makesCommit).map(({ to }) => to), ...(elsewhere?.match(/\w+/g) ?? [])]);
  const now = Math.floor(Date.now() / 1000);
  if (made.size > 0)
    appendFileSync(localPath(ws, 'model-commits'), [...made].map((commit) => `${now} ${commit}\n`).join(''));
}

/** `since` leaves out what the model committed for earlier tickets, which may well be upstream by now. */
function modelCommits(ws: Workspace, since: number): Set<string> {
  const lines = (readBytes(localPath(ws, 'model-commits')) ?? '').toString().matchAll(/^(\d+) (\w+)$/gm);
  return new Set([...lines].filter(([, time]) => Number(time) >= since).map(([, , commit = '']) => commit));
}

const commitsBetween = (ws: Workspace, from: string, tip: string): string[] =>
  linesOf(ws, ['rev-list', tip, `^${from}`]);

export function holdsModelCommits(ws: Workspace, tip: string, from: string, since: number): boolean {
  const own = modelCommits(ws, since);
  return commitsBetween(ws, from, tip).some((commit) => own.has(commit));
}

function commitsMadeOn(ws: Workspace, moves: readonly HeadMove[], branches: ReadonlySet<string>): string[] {
  let branch = currentBranch(ws) ?? '';
  return moves.toReversed().flatMap((move) => {
    const isOwn = makesCommit(move) && branches.has(branch);
    branch = /^checkout: moving from (\S+) to /.exec(move.subject)?.[1] ?? branch;
    return isOwn ? move.to : [];
  });
}

/** The tree of `tip`, the tree of `from`, and the files that `tip` has changed since the two forked. */
export function incomingChange(ws: Workspace, tip: string, from: string): Promise<[Tree, Tree, string[]]> {
  const fork = mergeBase(ws, from, tip);
  const [command = '', ...rest] = fork ? ['diff-tree', '--no-renames', fork, tip] : ['ls-tree', tip];
  const paths = gitList(ws, [command, '-r', '-z', '--name-only', ...rest]);
  return Promise.all([commitTree(ws, tip), commitTree(ws, from), paths]);
}

export interface TicketBranches {
  readonly id: string;
  /** The branches that the ticket was worked on. */
  readonly branches: ReadonlySet<string>;
}

/** The upstream commits taken in since a moment, oldest first, each with the commit that HEAD was at. */
export function upstreamMerges(
  ws: Workspace,
  since: number,
  { id, branches }: TicketBranches,
): { tip: string; from: string }[] {
  const moves = headMoves(ws).filter((move) => move.at >= since);
  const own = new Set([...modelCommits(ws, since), ...commitsMadeOn(ws, moves, branches)]);
  // Commits that carry the ticket's own steps are its work, done in another clone.
  const carriesSteps = (range: string): boolean =>
    linesOf(ws, ['log', '-1', '--format=%H', `-S"ticket":${JSON.stringify(id)}`, range, '--', SEGMENTS, ROOT_LEDGER])
      .length > 0;
  return moves.flatMap((move) => {
    const { from } = move;
    const tip = incomingTip(ws, move);
    const arrived = tip && isAncestor(ws, tip, 'HEAD') ? commitsBetween(ws, from, tip) : [];
    return tip && arrived.length > 0 && !arrived.some((commit) => own.has(commit)) && !carriesSteps(`${from}..${tip}`)
      ? [{ tip, from }]
      : [];
  });
}
