// Whose change it is: which commits since a ticket began are other people's work, told from commits and trees.

import { type Commit, commitsBetween, type FileChange, sharedCommits } from '../git/commits.ts';
import { askGit, commitOf, currentBranch, git } from '../git/git.ts';
import { ROOT_LEDGER, SEGMENTS } from './layout.ts';
import { readWorkLog } from './work-log.ts';
import type { Workspace } from './workspace.ts';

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

const idsIn = (output: string): string[] => output.match(/\w+/g) ?? [];

/** The commits that add a ticket's steps to the ledger, in whichever clone they were made. */
async function carryingSteps(ws: Workspace, ids: readonly string[], range: readonly string[]): Promise<string[]> {
  const quoted = ids.map((id) => JSON.stringify(id).replace(/[\\^$.*+?()[{|]/g, '\\$&'));
  const pattern = `"ticket":(${quoted.join('|')})`;
  const flags = ['--format=%H', '--no-show-signature', '--full-history', '--no-renames', `-G${pattern}`];
  return idsIn(await git(ws, ['log', ...flags, '--ignore-missing', ...range, '--', SEGMENTS, ROOT_LEDGER]));
}

/** What the other branches, and the merged ones, reach. A branch that holds any of `ours` is a copy of our own. */
async function onOtherBranches(
  ws: Workspace,
  commits: readonly Commit[],
  ours: ReadonlySet<string>,
  branches: ReadonlySet<string | null>,
  excluded: readonly string[],
): Promise<Set<string>> {
  const rows = await git(ws, [
    'for-each-ref',
    '--format=%(objectname) %(refname) %(symref)',
    'refs/heads',
    'refs/remotes',
  ]);
  const named = [...rows.matchAll(/^(\w+) refs\/(?:heads|remotes\/[^/]+)\/(\S+) $/gm)];
  const tips = [
    ...named.filter(([, , name = '']) => !branches.has(name)).map(([, id = '']) => id),
    ...commits.flatMap(({ parents }) => parents.slice(1)),
  ];
  if (tips.length === 0) return new Set();
  const args = ['rev-list', '--ignore-missing', '--parents', '--topo-order', '--stdin'];
  const graph = (await git(ws, args, { input: `${[...tips, ...excluded].join('\n')}\n` }))
    .trimEnd()
    .split('\n')
    .map(idsIn);
  const holdsOurs = new Set(ours);
  for (const [id = '', ...parents] of graph.toReversed())
    if (parents.some((parent) => holdsOurs.has(parent))) holdsOurs.add(id);
  const reached = new Set(tips.filter((tip) => !holdsOurs.has(tip)));
  for (const [id = '', ...parents] of graph) if (reached.has(id)) for (const parent of parents) reached.add(parent);
  return reached;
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
  const excluded = known.flatMap((commit) => (commit ? `^${commit}` : []));
  const log = readWorkLog(ws, work.ids, work.began.at);
  const withSteps = new Set(await carryingSteps(ws, work.ids, [head, ...excluded]));
  const ours = new Set([...log.commits, ...withSteps]);
  const branches = new Set([...work.branches, currentBranch(ws)]);
  const elsewhere = await onOtherBranches(ws, commits, ours, branches, excluded);
  const shared = await sharedCommits(ws, known);
  const sideJobs = new Set<string>();
  for (const { at, left, resumed } of log.pauses)
    for (const { id, authoredAt } of await commitsBetween(ws, [left, ...known], [resumed]))
      if (authoredAt >= at) sideJobs.add(id);
  const people = new Set([
    /<(.*)>/.exec(askGit(ws.root, ['var', 'GIT_AUTHOR_IDENT']) ?? '')?.[1],
    ...commits.filter(({ id }) => ours.has(id)).map(({ author }) => author),
  ]);

  const { reopened } = work;
  const whose = ({ id, author, authoredAt, committer, committedAt }: Commit, path: string): Whose => {
    if (reopened && authoredAt <= reopened.at && !reopened.ownFiles.has(path) && !log.commits.has(id)) return 'theirs';
    if (log.commits.has(id) || (withSteps.has(id) && !sideJobs.has(id))) return 'ours';
    const isStranger = !people.has(author);
    if (isStranger && (shared.has(id) || author !== committer)) return 'theirs';
    // While the ticket was done it counted as put aside, but these are the later edits that it was reopened for.
    if (reopened?.ownFiles.has(path) && authoredAt <= reopened.at && !elsewhere.has(id)) return 'ours';
    if (!(elsewhere.has(id) || sideJobs.has(id) || shared.has(id))) return 'ours';
    // The person may have committed the model's edit, on any branch.
    if (committedAt >= (log.edits.get(path) ?? Number.POSITIVE_INFINITY)) return 'unsure';
    // On the ticket's own branch, a commit that the person pushed looks the same as one that they pulled.
    const isApart = (elsewhere.has(id) || sideJobs.has(id)) && !withSteps.has(id);
    return isApart || !work.covers(path) ? 'theirs' : 'unsure';
  };
  return sortChanges(commits, whose, reopened?.at);
}
