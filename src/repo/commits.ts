// Where git stands, and the commits that led there.

import { join, resolve } from 'node:path';
import { lstat, readBytes, readText, stampOf } from './files.ts';
import { commitOf, currentBranch, git, type Repo } from './git.ts';

// The merge or rebase that git has stopped in the middle of, if any.

export interface GitOperation {
  readonly mergeHead?: string;
  /** This and the next two are set only during a rebase. */
  readonly onto?: string;
  readonly origHead?: string;
  readonly autostash?: string;
}

export function operationInProgress({ gitDir }: Repo): GitOperation {
  if (gitDir === null) return {};
  const idIn = (...parts: string[]): string | undefined =>
    lstat(join(gitDir, ...parts)) &&
    /^(?:commit )?([0-9a-f]{40,})$/m.exec(readBytes(join(gitDir, ...parts))?.toString() ?? '')?.[1];
  const rebase = ['rebase-merge', 'rebase-apply'].find((folder) => lstat(join(gitDir, folder)));
  return {
    // A squash merge leaves no MERGE_HEAD, but its message begins with the commit.
    mergeHead: idIn('MERGE_HEAD') ?? idIn('SQUASH_MSG'),
    ...(rebase && {
      onto: idIn(rebase, 'onto'),
      origHead: idIn(rebase, 'orig-head'),
      autostash: idIn(rebase, 'autostash'),
    }),
  };
}

export const isInProgress = ({ mergeHead, onto }: GitOperation): boolean =>
  mergeHead !== undefined || onto !== undefined;

export const REBASE_IN_PROGRESS =
  'A rebase has stopped halfway, so the ticket’s files may be missing for now. Finish it (git rebase --continue or --abort) first.';

// Commits with the files that each changed. Only commits and trees are read, so a partial clone fetches nothing.

export interface FileChange {
  readonly path: string;
  /** The file's entry in each parent, and in the commit. An absent file has none. */
  readonly before: readonly (string | undefined)[];
  readonly after: string | undefined;
}

export interface Commit {
  readonly id: string;
  readonly parents: readonly string[];
  /** Email addresses, and seconds since the epoch. A rebase or a cherry-pick keeps the author's. */
  readonly author: string;
  readonly authoredAt: number;
  readonly committer: string;
  readonly committedAt: number;
  readonly subject: string;
  /** For a merge, only the files that differ from every parent. */
  readonly changes: FileChange[];
}

const FORMAT = '--format=%H%n%P%n%ae%n%at%n%ce%n%ct%n%s';
/** These overrule the settings that would change what is listed. */
const WITH_CHANGES = ['--raw', '-c', '--root', '--no-abbrev', '--no-renames', '--ignore-submodules=none'];

/** A row is a colon for each parent, then the modes, then the ids, of the parents and the commit. */
function parseChange(row: string, path: string): FileChange {
  const words = row.replace(/^:+/, '').split(' ');
  const sides = (words.length - 1) / 2;
  const entries = words
    .slice(0, sides)
    .map((mode, side) => (Number(mode) ? `${mode}:${words[sides + side]}` : undefined));
  return { path, before: entries.slice(0, -1), after: entries.at(-1) };
}

type Revisions = readonly (string | null | undefined)[];

/** What `tips` reach and `known` do not, as `--stdin` takes it. */
const rangeOf = (known: Revisions, tips: Revisions): string =>
  [...tips.map((tip) => tip && `${tip}\n`), ...known.map((commit) => commit && `^${commit}\n`)].join('');

async function log(repo: Repo, flags: readonly string[], input = '', paths: readonly string[] = []): Promise<Commit[]> {
  const args = ['log', '-z', FORMAT, '--no-show-signature', '--ignore-missing', ...flags, '--stdin', '--', ...paths];
  const fields = (await git(repo, args, { input })).split('\0').values();
  const commits: Commit[] = [];
  for (const field of fields) {
    const text = field.trimStart();
    if (text.startsWith(':')) commits.at(-1)?.changes.push(parseChange(text, fields.next().value ?? ''));
    else if (text !== '') {
      const [id = '', parents = '', author = '', authoredAt, committer = '', committedAt, subject = ''] =
        text.split('\n');
      const times = { authoredAt: Number(authoredAt), committedAt: Number(committedAt) };
      commits.push({ id, parents: parents.match(/\w+/g) ?? [], author, committer, ...times, subject, changes: [] });
    }
  }
  return commits;
}

/** The commits that `tips` reach and `known` do not, parents first. `flags` may name more tips, such as `--all`. */
export function commitsBetween(repo: Repo, known: Revisions, tips: Revisions, ...flags: string[]): Promise<Commit[]> {
  if (!tips.some(Boolean) && flags.length === 0) return Promise.resolve([]);
  return log(repo, [...WITH_CHANGES, '--topo-order', '--reverse', ...flags], rangeOf(known, tips));
}

/** The commit of every ref and every work tree, without its changes. */
export const allTips = (repo: Repo): Promise<Commit[]> => log(repo, ['--no-walk', '--all']);

/** Those commits between `known` and `head` that add or remove a line matching `pattern` in `paths`, without changes. */
export const commitsMatching = (
  repo: Repo,
  known: Revisions,
  head: string,
  pattern: string,
  paths: readonly string[],
): Promise<Commit[]> => log(repo, ['--full-history', '--no-renames', `-G${pattern}`], rangeOf(known, [head]), paths);

/** The ids of the commits that were fetched or pushed, and that `known` do not reach. */
export async function sharedCommits(repo: Repo, known: Revisions): Promise<Set<string>> {
  const args = ['rev-list', '--ignore-missing', '--remotes', 'FETCH_HEAD', '--stdin', '--'];
  return new Set((await git(repo, args, { input: rangeOf(known, []) })).match(/\w+/g));
}

export const pathsIn = (commits: readonly Commit[]): Set<string> =>
  new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => path)));

/** By id, the parents of each commit that `tips` reach and `known` do not. Children come first. */
export async function commitGraph(repo: Repo, known: Revisions, tips: Revisions): Promise<Map<string, string[]>> {
  const args = ['rev-list', '--ignore-missing', '--parents', '--topo-order', '--stdin'];
  const rows = (await git(repo, args, { input: rangeOf(known, tips) })).match(/.+/g) ?? [];
  return new Map(rows.map((row) => row.split(' ')).map(([id = '', ...parents]) => [id, parents]));
}

/** The commits of `head` that repeat the patch of one that only `earlier` reaches, as a rebase makes them. */
export async function replayedCommits(repo: Repo, earlier: string, head: string): Promise<Set<string>> {
  const rows = await git(repo, [
    'rev-list',
    '--cherry-mark',
    '--right-only',
    '--no-merges',
    `${earlier}...${head}`,
    '--',
  ]);
  return new Set(rows.match(/(?<==)\w+/g));
}

/** The local and the remote branches, each by its name without the remote. */
export async function branchTips(repo: Repo): Promise<{ name: string; id: string }[]> {
  const format = '--format=%(objectname) %(refname) %(symref)';
  const rows = await git(repo, ['for-each-ref', format, 'refs/heads', 'refs/remotes']);
  const named = rows.matchAll(/^(\w+) refs\/(?:heads|remotes\/[^/]+)\/(\S+) $/gm);
  return Array.from(named, ([, id = '', name = '']) => ({ name, id }));
}

/** The lines that other local branches and the stash add to `paths`, in commits that HEAD does not reach. */
export async function linesAddedElsewhere(repo: Repo, paths: readonly string[]): Promise<string[]> {
  const stashes = (await git(repo, ['stash', 'list', '--format=%H'])).split('\n');
  const input = rangeOf(['HEAD'], stashes);
  const flags = ['--format=', '-c', '-U0', '--root', '--text', '--no-color', '--no-ext-diff', '--no-textconv'];
  const args = ['log', ...flags, '--full-history', '--ignore-missing', '--branches', '--stdin', '--', ...paths];
  const rows = (await git(repo, args, { input })).split('\n');
  return rows.filter((row) => row.startsWith('+')).map((row) => row.replace(/^[+ ]+/, ''));
}

// Where git stands. Whether that has changed is told from its files' times, with no process started.

export interface Position {
  readonly stamp: string;
  readonly head: string | null;
  readonly branch: string | null;
  readonly stash: string | null;
  readonly operation: GitOperation;
  readonly tips: readonly Commit[];
}

const OWN_FILES = ['HEAD', 'ORIG_HEAD', 'MERGE_HEAD', 'CHERRY_PICK_HEAD', 'REBASE_HEAD', 'info/sparse-checkout'];
const REF_TABLES = 'reftable/tables.list';

/** The git folder that all work trees of a repository share. */
export const commonDirOf = (gitDir: string): string =>
  lstat(join(gitDir, 'commondir')) ? resolve(gitDir, readText(join(gitDir, 'commondir'))?.trim() ?? '') : gitDir;

/** Changes with every commit, checkout, reset, merge, rebase and stash. */
export function positionStamp({ gitDir }: Repo): string {
  if (!gitDir) return '';
  const ref = /^ref: (.+)$/m.exec(readText(join(gitDir, 'HEAD')) ?? '')?.[1] ?? 'HEAD';
  const common = commonDirOf(gitDir);
  return [
    ...[...OWN_FILES, REF_TABLES].map((name) => join(gitDir, name)),
    ...[ref, 'refs/heads', 'refs/stash', REF_TABLES].map((name) => join(common, name)),
  ]
    .map((path) => stampOf(path))
    .join();
}

const latest = new WeakMap<Repo, Position>();

/** The stamp misses a move of a branch that is not checked out, so `tips` is sure only with `isFresh`. */
export async function positionOf(repo: Repo, isFresh = false): Promise<Position> {
  const stamp = positionStamp(repo);
  const known = latest.get(repo);
  if (known?.stamp === stamp && !isFresh) return known;
  const [head = null, stash = null] = repo.gitDir ? ['HEAD', 'refs/stash'].map((ref) => commitOf(repo, ref)) : [];
  const operation = operationInProgress(repo);
  const position = {
    stamp,
    head,
    stash,
    branch: currentBranch(repo),
    operation,
    tips: head ? await allTips(repo) : [],
  };
  latest.set(repo, position);
  return position;
}
