// Which commits came from elsewhere, by pull, merge or rebase, and which are the ticket's own. HEAD's reflog tells.
import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { lstat, MIB, readBytes, readRange } from '../base/files.ts';
import { askGit, currentBranch, gitList, isAncestor, mergeBase } from './git.ts';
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

const makesMerge = ({ subject }: HeadMove): boolean =>
  /^commit \(merge\)|^(merge|pull)\b[^:]*: Merge made/.test(subject);

export const makesCommit = (move: HeadMove): boolean =>
  makesMerge(move) ||
  /^(commit|cherry-pick|revert|am)\b|^(rebase|pull)\b[^:]*\((pick|continue|squash|fixup|reword|edit)\)/.test(
    move.subject,
  );

/** The commit that a move brought in, if it was a pull, merge or rebase. */
export function incomingTip(ws: Workspace, move: HeadMove): string | undefined {
  if (makesMerge(move)) return askGit(ws.root, ['rev-parse', '--verify', '--quiet', `${move.to}^2`]);
  return /^(merge|pull)\b[^:]*: Fast-forward|^(rebase|pull)\b[^:]*\(start\)/.test(move.subject) ? move.to : undefined;
}

/** What the model commits is the ticket's own on any branch, so it cannot be merged in as upstream's. */
export function rememberModelCommits(ws: Workspace, moves: readonly HeadMove[]): void {
  const made = moves.filter(makesCommit).map(({ to }) => `${to}\n`);
  if (made.length > 0) appendFileSync(localPath(ws, 'model-commits'), made.join(''));
}

const modelCommits = (ws: Workspace): Set<string> =>
  new Set(readBytes(localPath(ws, 'model-commits'))?.toString().split('\n'));

const commitsBetween = (ws: Workspace, from: string, tip: string): string[] =>
  askGit(ws.root, ['rev-list', tip, `^${from}`])
    ?.split('\n')
    .filter(Boolean) ?? [];

/** `since` leaves out what the model committed for earlier tickets, which may well be upstream by now. */
export function holdsModelCommits(ws: Workspace, tip: string, from: string, since: number): boolean {
  const own = ownCommits(
    ws,
    headMoves(ws).filter((move) => move.at >= since),
    new Set(),
  );
  return commitsBetween(ws, from, tip).some((commit) => own.has(commit));
}

function ownCommits(ws: Workspace, moves: readonly HeadMove[], branches: ReadonlySet<string>): Set<string> {
  const byModel = modelCommits(ws);
  const own = new Set<string>();
  let branch = currentBranch(ws) ?? '';
  for (const move of moves.toReversed()) {
    if (makesCommit(move) && (byModel.has(move.to) || branches.has(branch))) own.add(move.to);
    branch = /^checkout: moving from (\S+) to /.exec(move.subject)?.[1] ?? branch;
  }
  return own;
}

/** The files that `tip` changed since it parted from `commit`. */
export async function filesBroughtBy(ws: Workspace, tip: string, commit: string | null): Promise<string[]> {
  const parted = commit && mergeBase(ws, commit, tip);
  return gitList(
    ws,
    parted
      ? ['diff-tree', '-r', '-z', '--name-only', '--no-renames', parted, tip]
      : ['ls-tree', '-r', '-z', '--name-only', tip],
  );
}

/** The upstream commits taken in since a moment, oldest first. `branches` are those that the ticket was worked on. */
export function upstreamTips(ws: Workspace, since: number, branches: ReadonlySet<string>): string[] {
  const moves = headMoves(ws).filter((move) => move.at >= since);
  const arrivals = moves.flatMap((move) => {
    const tip = incomingTip(ws, move);
    return tip && isAncestor(ws, tip, 'HEAD') ? [{ tip, from: move.from }] : [];
  });
  if (arrivals.length === 0) return [];
  const own = ownCommits(ws, moves, branches);
  return arrivals.flatMap(({ tip, from }) => {
    const arrived = commitsBetween(ws, from, tip);
    return arrived.length > 0 && !arrived.some((commit) => own.has(commit)) ? [tip] : [];
  });
}
