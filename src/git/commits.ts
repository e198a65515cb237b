// Commits with the files that each changed. Only commits and trees are read, so a partial clone fetches nothing.
import { git } from './git.ts';
import type { Repo } from './repo.ts';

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

async function log(repo: Repo, flags: readonly string[], revisions: readonly string[]): Promise<Commit[]> {
  const args = ['log', '-z', FORMAT, '--no-show-signature', '--ignore-missing', ...flags, '--stdin', '--'];
  const input = revisions.map((revision) => `${revision}\n`).join('');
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

type Revisions = readonly (string | null | undefined)[];

/** The commits that `tips` reach and `known` do not, parents first. `flags` may name more tips, such as `--all`. */
export function commitsBetween(repo: Repo, known: Revisions, tips: Revisions, ...flags: string[]): Promise<Commit[]> {
  const wanted = tips.flatMap((tip) => tip ?? []);
  if (wanted.length + flags.length === 0) return Promise.resolve([]);
  const revisions = [...wanted, ...known.flatMap((commit) => (commit ? `^${commit}` : []))];
  return log(repo, [...WITH_CHANGES, '--topo-order', '--reverse', ...flags], revisions);
}

/** The commit of every ref and every work tree, without its changes. */
export const allTips = (repo: Repo): Promise<Commit[]> => log(repo, ['--no-walk', '--all'], []);

/** The ids of the commits that were fetched or pushed, and that `known` do not reach. */
export async function sharedCommits(repo: Repo, known: Revisions): Promise<Set<string>> {
  const args = ['rev-list', '--ignore-missing', '--remotes', 'FETCH_HEAD', '--stdin', '--'];
  const input = known.map((commit) => (commit ? `^${commit}\n` : '')).join('');
  return new Set((await git(repo, args, { input })).match(/\w+/g));
}

export const pathsIn = (commits: readonly Commit[]): Set<string> =>
  new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => path)));
