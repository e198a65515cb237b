// Whose a commit is: the model's, the ticket's or other people's. It is told from commits, trees and the work log.
// The guard asks about the commits of one call, and the gates about all since the ticket began.

import { appendFileSync, mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import {
  branchTips,
  type Commit,
  commitGraph,
  commitsBetween,
  commitsMatching,
  commonDirOf,
  type FileChange,
  type Position,
  pathsIn,
  replayedCommits,
  sharedCommits,
} from './commits.ts';
import { readBytes } from './files.ts';
import { askGit, commitOf, currentBranch, mergeBase, personEmail, splitNul } from './git.ts';
import { parseIfJson } from './json.ts';
import { fileNameOf, ROOT_LEDGER, SEGMENTS } from './layout.ts';
import { commitTree, entriesOnDisk } from './tree.ts';
import { findTrunk } from './trunk.ts';
import { localPath, type Workspace } from './workspace.ts';

// What git cannot tell afterwards about a ticket: the model's commits and edits, and when the ticket was put aside.

/** `at` is in seconds since the epoch. `left` and `resumed` name the commit that was checked out then. */
interface Note {
  readonly at: number;
  readonly commit?: string;
  readonly edited?: string;
  readonly left?: string;
  readonly resumed?: string;
}

/** A stretch of time in which the ticket was not active. */
export interface GitPause {
  readonly at: number;
  readonly left: string;
  readonly resumed: string;
}

export interface WorkLog {
  readonly commits: ReadonlySet<string>;
  /** When each file was first edited. */
  readonly edits: ReadonlyMap<string, number>;
  readonly pauses: readonly GitPause[];
}

export const nowInSeconds = (): number => Math.floor(Date.now() / 1000);

/** All work trees share the logs, since a slice may be built in another one. */
const logOf = ({ gitDir, local }: Workspace, ticket: string): string =>
  join(gitDir ? join(commonDirOf(gitDir), 'adlc-pi') : local, 'work-logs', `${fileNameOf(ticket)}.jsonl`);

function write(ws: Workspace, ticket: string, notes: readonly Note[]): void {
  if (notes.length === 0) return;
  mkdirSync(dirname(logOf(ws, ticket)), { recursive: true });
  appendFileSync(logOf(ws, ticket), notes.map((note) => `${JSON.stringify(note)}\n`).join(''));
}

export function noteCommits(ws: Workspace, ticket: string, commits: readonly Commit[]): void {
  const notes = commits.map(({ id }) => ({ at: nowInSeconds(), commit: id }));
  write(ws, ticket, notes);
}

export function noteEdits(ws: Workspace, ticket: string, paths: readonly string[], at: number): void {
  const notes = paths.map((edited) => ({ at, edited }));
  write(ws, ticket, notes);
}

/** What is uncommitted when a ticket is put aside stays its work, whoever commits it meanwhile. */
export function noteSwitch(ws: Workspace, from: string | undefined, to: string | undefined): void {
  const [head, at] = [from !== to && ws.gitDir && commitOf(ws, 'HEAD'), nowInSeconds()];
  if (!head) return;
  if (to) write(ws, to, [{ at, resumed: head }]);
  if (!from) return;
  const rows = splitNul(
    askGit(ws.root, ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all']) ?? '',
  );
  write(ws, from, [...rows.map((row) => ({ at, edited: row.slice(3) })), { at, left: head }]);
}

/** The pauses are those of the first ticket. `since` is when it began. */
export function readWorkLog(ws: Workspace, tickets: readonly string[], since: number): WorkLog {
  // Version 0.1.0 kept one list of the model's commits for all tickets.
  const old = [...(readBytes(localPath(ws, 'model-commits')) ?? '').toString().matchAll(/^(\d+) (\w+)$/gm)];
  const commits = new Set(old.filter(([, at]) => Number(at) >= since).map(([, , commit = '']) => commit));
  const edits = new Map<string, number>();
  const pauses: GitPause[] = [];
  for (const ticket of tickets) {
    let pause: Omit<GitPause, 'resumed'> | undefined;
    for (const line of readBytes(logOf(ws, ticket))?.toString().split('\n') ?? []) {
      const { at = 0, commit, edited, left, resumed } = (parseIfJson(line) ?? {}) as Partial<Note>;
      if (commit) commits.add(commit);
      if (edited) edits.set(edited, Math.min(at, edits.get(edited) ?? at));
      if (resumed && pause && ticket === tickets[0]) pauses.push({ ...pause, resumed });
      if (left || resumed) pause = left ? { at, left } : undefined;
    }
  }
  return { commits, edits, pauses };
}

/** Where git stood when a call began. */
export interface CallStart extends Position {
  readonly at: number;
  /** The call's command, if it may change git's state. Without one, what git did meanwhile may be the person's doing. */
  readonly command: string | undefined;
}

export interface CallCommits {
  /** Those made in this repository during the call, on any branch or work tree. */
  readonly made: readonly Commit[];
  /** The paths that they wrote. A merge, a rebase or a cherry-pick only repeats what was written earlier. */
  readonly written: ReadonlySet<string>;
  /** Whether the model made a commit in an earlier call. */
  readonly isModels: (commit: Commit) => boolean;
}

/**
 * Also notes what the model's command committed under the first of `tickets`, so that merging it later does not pass it
 * off as upstream work. `began` is when that ticket began.
 */
export async function attributeCall(
  ws: Workspace,
  start: CallStart,
  tickets: readonly string[],
  began: number,
): Promise<CallCommits> {
  const { at, command, tips } = start;
  const earlier = readWorkLog(ws, tickets, began).commits;
  const known = tips.map(({ id }) => id);
  const shared = await sharedCommits(ws, known);
  const pusher = /\bpush\b/.test(command ?? '') && personEmail(ws, 'COMMITTER');
  const made = (await commitsBetween(ws, known, [], command ? '--all' : 'HEAD')).filter(
    ({ id, committer, committedAt }) => !shared.has(id) || (committer === pusher && committedAt >= at),
  );
  if (command && tickets[0]) noteCommits(ws, tickets[0], made);
  const isNewWork = ({ parents, authoredAt, subject }: Commit): boolean =>
    parents.length < 2 &&
    authoredAt >= at &&
    !tips.some((tip) => tip.authoredAt === authoredAt && tip.subject === subject);
  return { made, written: pathsIn(made.filter(isNewWork)), isModels: ({ id }) => earlier.has(id) };
}

export interface TicketWork {
  /** The ticket, then its slices. */
  readonly ids: readonly string[];
  /** The branches that they were worked on. */
  readonly branches: ReadonlySet<string>;
  /** When it began, and the commit that was checked out then. */
  readonly began: { readonly commit: string | null; readonly at: number };
  /** Whether a path is in their scope or is a rail. */
  readonly covers: (path: string) => boolean;
  /** When it was last reopened, and which files were its own by then. */
  readonly reopened?: { readonly at: number; readonly ownFiles: ReadonlySet<string> };
}

export interface Upstream {
  /** The paths that other people's commits changed. */
  readonly paths: ReadonlySet<string>;
  /** The newest version of each that holds none of the ticket's work, where there is one. Undefined is a deletion. */
  readonly versions: ReadonlyMap<string, string | undefined>;
  /** Other people's changes to files that already had the ticket's work in them, oldest first. */
  readonly onTop: readonly FileChange[];
}

export const NO_UPSTREAM: Upstream = { paths: new Set(), versions: new Map(), onTop: [] };

/** A change that is `unsure` is named as upstream's, and still reviewed as the ticket's. */
type Whose = 'ours' | 'theirs' | 'unsure';

/** What was done to the ticket's own files before it was `reopenedAt` stays in its change, to be checked. */
function sortChanges(
  commits: readonly Commit[],
  whose: (commit: Commit, path: string) => Whose,
  reopenedAt = Number.NEGATIVE_INFINITY,
): Upstream {
  const onTop: FileChange[] = [];
  const paths = new Set<string>();
  const versions = new Map<string, string | undefined>();
  const holdsOurWork = new Set<string>();
  for (const commit of commits) {
    for (const change of commit.changes) {
      const { path, before, after } = change;
      const owner = whose(commit, path);
      if (owner !== 'ours') paths.add(path);
      if (owner === 'theirs' && !before.some((entry) => holdsOurWork.has(`${entry} ${path}`)))
        versions.set(path, after);
      else {
        holdsOurWork.add(`${after} ${path}`);
        if (owner === 'theirs' && before.length === 1 && commit.authoredAt > reopenedAt) onTop.push(change);
      }
    }
  }
  return { paths, versions, onTop };
}

/** For a pull request, where the base branch alone says what is upstream: what it has gained since `began`. */
export async function upstreamOn(ws: Workspace, began: string | null | undefined, trunk: string): Promise<Upstream> {
  const known = began && commitOf(ws, began);
  return known ? sortChanges(await commitsBetween(ws, [known], [trunk]), () => 'theirs') : NO_UPSTREAM;
}

type Known = readonly (string | null)[];

/** The commits that add a ticket's steps to the ledger, in whichever clone they were made. */
async function carryingSteps(ws: Workspace, ids: readonly string[], known: Known, head: string): Promise<Set<string>> {
  const quoted = ids.map((id) => JSON.stringify(id).replace(/[\\^$.*+?()[{|]/g, '\\$&'));
  const commits = await commitsMatching(ws, known, head, `"ticket":(${quoted.join('|')})`, [SEGMENTS, ROOT_LEDGER]);
  return new Set(commits.map(({ id }) => id));
}

/** The commits that `tips` reach. A tip that reaches any of `ours` is a copy of our own branch, and is left out. */
async function apartFromOurs(
  ws: Workspace,
  known: Known,
  tips: readonly string[],
  ours: ReadonlySet<string>,
): Promise<Set<string>> {
  if (tips.length === 0) return new Set();
  const graph = [...(await commitGraph(ws, known, tips))];
  const reachesOurs = new Set(ours);
  for (const [id, parents] of graph.toReversed())
    if (parents.some((parent) => reachesOurs.has(parent))) reachesOurs.add(id);
  const reached = new Set(tips.filter((tip) => !reachesOurs.has(tip)));
  for (const [id, parents] of graph) if (reached.has(id)) for (const parent of parents) reached.add(parent);
  return reached;
}

/** What a merge of the trunk, or a rebase onto it, has brought to the ticket's branch. */
interface FromTrunk {
  readonly commits: ReadonlySet<string>;
  readonly paths: ReadonlySet<string>;
  /** The files that both those commits and the model changed, and that the work tree changes further. */
  readonly builtOn: ReadonlySet<string>;
}

async function fromTrunk(
  ws: Workspace,
  known: Known,
  commits: readonly Commit[],
  ours: ReadonlySet<string>,
  work: TicketWork,
  log: WorkLog,
): Promise<FromTrunk> {
  const trunk = findTrunk(ws);
  const fork = trunk && trunk.name !== currentBranch(ws) && mergeBase(ws, 'HEAD', ...trunk.refs);
  if (!fork || !commits.some(({ id }) => id === fork))
    return { commits: new Set(), paths: new Set(), builtOn: new Set() };
  const onTrunk = await apartFromOurs(ws, known, [fork], ours);
  // A ticket that began on the trunk has surely left it only once it has a commit of its own.
  const leftAt = work.branches.has(trunk.name)
    ? Math.min(...commits.filter(({ id }) => ours.has(id)).map(({ authoredAt }) => authoredAt))
    : 0;
  const brought = commits.filter(({ id, committedAt }) => onTrunk.has(id) && committedAt >= leftAt);
  const paths = pathsIn(brought);
  const edited = [...paths].filter((path) => log.edits.has(path));
  const tree = await commitTree(ws, edited.length > 0 ? fork : null);
  const changedFurther = [...(await entriesOnDisk(ws, edited, tree))].filter(
    ([path, entry]) => (entry ?? undefined) !== tree.get(path),
  );
  return {
    commits: new Set(brought.map(({ id }) => id)),
    paths,
    builtOn: new Set(changedFurther.map(([path]) => path)),
  };
}

/** What other people's commits have changed between `from` and `head`. A commit is the ticket's unless shown not to be. */
export async function upstreamSince(
  ws: Workspace,
  from: string | null,
  head: string,
  work: TicketWork,
): Promise<Upstream> {
  const known = [from, work.began.commit];
  const commits = await commitsBetween(ws, known, [head]);
  if (commits.length === 0) return NO_UPSTREAM;
  const log = readWorkLog(ws, work.ids, work.began.at);
  const [withSteps, shared, branches] = await Promise.all([
    carryingSteps(ws, work.ids, known, head),
    sharedCommits(ws, known),
    branchTips(ws),
  ]);
  const ours = new Set([...log.commits, ...withSteps]);
  const ownBranches = new Set([...work.branches, currentBranch(ws)]);
  const otherTips = [
    ...branches.filter(({ name }) => !ownBranches.has(name)).map(({ id }) => id),
    ...commits.flatMap(({ parents }) => parents.slice(1)),
  ];
  const [elsewhere, trunk] = await Promise.all([
    apartFromOurs(ws, known, otherTips, ours),
    fromTrunk(ws, known, commits, ours, work, log),
  ]);
  const replayed = from && trunk.paths.size > 0 ? await replayedCommits(ws, from, head) : new Set();
  const sideJobs = new Set<string>();
  for (const { at, left, resumed } of log.pauses)
    for (const { id, authoredAt } of await commitsBetween(ws, [left, ...known], [resumed]))
      if (authoredAt >= at) sideJobs.add(id);
  const people = new Set([
    personEmail(ws, 'AUTHOR'),
    ...commits.filter(({ id }) => ours.has(id)).map(({ author }) => author),
  ]);

  const { reopened } = work;
  const whose = ({ id, author, authoredAt, committer, committedAt }: Commit, path: string): Whose => {
    if (reopened && authoredAt <= reopened.at && !reopened.ownFiles.has(path) && !log.commits.has(id)) return 'theirs';
    // A commit that `from` had already, rebased over the trunk's change to the same file.
    if (replayed.has(id) && trunk.paths.has(path)) return 'theirs';
    if (log.commits.has(id) || (withSteps.has(id) && !sideJobs.has(id))) return 'ours';
    const isStranger = !people.has(author);
    if (isStranger && (shared.has(id) || author !== committer)) return 'theirs';
    // Both sides changed the file, and the ticket's change still lies on top of the trunk's.
    if (trunk.commits.has(id) && trunk.builtOn.has(path)) return 'theirs';
    const isElsewhere = elsewhere.has(id) || trunk.commits.has(id);
    // While the ticket was done it counted as put aside, but these are the later edits that it was reopened for.
    if (reopened?.ownFiles.has(path) && authoredAt <= reopened.at && !isElsewhere) return 'ours';
    const isApart = isElsewhere || sideJobs.has(id);
    if (!isApart && !shared.has(id)) return 'ours';
    // The person may have committed the model's edit, on any branch.
    if (committedAt >= (log.edits.get(path) ?? Number.POSITIVE_INFINITY)) return 'unsure';
    // On the ticket's own branch, a commit that the person pushed looks the same as one that they pulled.
    return (isApart && !withSteps.has(id)) || !work.covers(path) ? 'theirs' : 'unsure';
  };
  return sortChanges(commits, whose, reopened?.at);
}
