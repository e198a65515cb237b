// Merging one commit into a clone's HEAD, also where that commit was rebased, amended or squashed since the last merge.

import { changeRepo, commitTreeOn } from './committing.ts';
import { isBinary, lstat, MAX_TEXT_BYTES, readBytes, writeAtomic } from './files.ts';
import { at, commitOf, git, gitList, type Repo } from './git.ts';
import { isChangelog } from './layout.ts';

/** git writes this name after the last marker of each conflict, which tells ours from markers in a test's data. */
const INCOMING = 'refs/adlc/incoming';
const CONFLICT = /^<{7} .*\r?\n([\s\S]*?)^\|{7} .*\r?\n([\s\S]*?)^={7}\r?\n([\s\S]*?)^>{7} .*\r?\n/gm;

/** Not the person, so that the gates count all that such a commit changes as upstream's. */
const UPSTREAM = { GIT_AUTHOR_NAME: 'upstream', GIT_AUTHOR_EMAIL: 'upstream@localhost' };

export interface Incoming {
  readonly commit: string;
  /** What HEAD has of the same line of work. Only the difference from these is merged, as in `rebase --onto`. */
  readonly earlier: readonly string[];
  /** Squashed copies of HEAD's own work that `commit` has, so that they are not merged a second time. */
  readonly copies: readonly string[];
  /** False for commits on the ticket's own branch. */
  readonly isUpstream: boolean;
}

export interface Conflict {
  readonly path: string;
  /** It is text, and stands between markers. */
  readonly isMarked: boolean;
}

const linesIn = (text: string): Set<string> => new Set(text.match(/\S.*/g));

/** Where both sides only added lines at one place, keeps both. In a changelog, a heading that both added is a conflict. */
function keepBoth(path: string, text: string): string {
  return text.replace(CONFLICT, (whole, ours: string, base: string, theirs: string) =>
    base === '' && (!isChangelog(path) || linesIn(ours).isDisjointFrom(linesIn(theirs))) ? ours + theirs : whole,
  );
}

/** `stages` are git's: 1 is the base, 2 is ours and 3 is theirs. Undefined where no conflict is left. */
function settle(repo: Repo, path: string, stages: string, keepsBoth: boolean): Conflict | undefined {
  const stats = lstat(at(repo, path));
  const bytes = stats?.isFile() ? readBytes(at(repo, path)) : undefined;
  if (!bytes || isBinary(bytes)) return { path, isMarked: false };
  const text = bytes.toString('latin1');
  const hasMarkers = (each: string): boolean => each.includes(`\n>>>>>>> ${INCOMING}`);
  const write = (next: string): void =>
    writeAtomic(at(repo, path), Buffer.from(next, 'latin1'), { mode: stats?.mode, durable: false });
  if (stages === '12' || stages === '13') {
    // git leaves no marker in a file that one side removed.
    const [kept, gone] = [text.replace(/(?<!\n)$/, '\n'), '(this side removed the file)\n'];
    write(
      `<<<<<<< HEAD\n${stages === '12' ? `${kept}=======\n${gone}` : `${gone}=======\n${kept}`}>>>>>>> ${INCOMING}\n`,
    );
    return { path, isMarked: true };
  }
  if (!hasMarkers(text)) return { path, isMarked: false };
  const joined = keepsBoth && stages === '123' ? keepBoth(path, text) : text;
  write(joined);
  return hasMarkers(joined) ? { path, isMarked: true } : undefined;
}

/**
 * Leaves the merge open, for `finishMerge` or `abortMerge`. Lines that both sides added to a changelog, or to a file for
 * which `keepsBoth` holds, are no conflict.
 */
export async function startMerge(
  repo: Repo,
  { commit, earlier, copies, isUpstream }: Incoming,
  keepsBoth: (path: string) => boolean = () => false,
): Promise<Conflict[]> {
  if (copies.length > 0) {
    const tied = await commitTreeOn(repo, 'HEAD', ['HEAD', ...copies], 'Note what was published');
    await changeRepo(repo, ['update-ref', 'HEAD', tied]);
  }
  const bridges: string[] = [];
  for (const old of earlier)
    bridges.push(isUpstream ? await commitTreeOn(repo, commit, [old], 'Move upstream', { env: UPSTREAM }) : old);
  await changeRepo(repo, ['update-ref', INCOMING, await commitTreeOn(repo, commit, [commit, ...bridges], 'Join')]);
  const settings = ['merge.conflictStyle=diff3', 'rerere.enabled=false', 'merge.directoryRenames=false'];
  const flags = ['--quiet', '--no-ff', '--no-commit', '--no-autostash', '--no-verify-signatures'];
  try {
    await changeRepo(repo, [...settings.flatMap((setting) => ['-c', setting]), 'merge', ...flags, INCOMING]);
    return [];
  } catch (error) {
    const stages = new Map<string, string>();
    for (const row of await gitList(repo, ['ls-files', '-z', '--unmerged'])) {
      const [, stage, path = ''] = /(\d)\t(.*)$/s.exec(row) ?? [];
      stages.set(path, `${stages.get(path) ?? ''}${stage}`);
    }
    if (stages.size === 0) throw error;
    const conflicts = [...stages].flatMap(
      ([path, sides]) => settle(repo, path, sides, isChangelog(path) || keepsBoth(path)) ?? [],
    );
    const input = [...stages.keys()].join('\0');
    await git(repo, ['update-index', '--add', '--remove', '-z', '--stdin'], { input, write: {} });
    return conflicts;
  }
}

/** Markers are committed with the rest. The P4 gate holds until they are gone. */
export const finishMerge = (repo: Repo, message: string): Promise<void> =>
  changeRepo(repo, ['commit', '--quiet', '--message', message]);

export const abortMerge = (repo: Repo): Promise<void> => changeRepo(repo, ['merge', '--abort']);

/** A merge of `startMerge` that a killed process left open. */
export const isOwnMerge = (repo: Repo, mergeHead: string | undefined): boolean =>
  mergeHead !== undefined && mergeHead === commitOf(repo, INCOMING);

/** The files that still have a marker from `startMerge`. */
export function filesInConflict(repo: Repo, paths: readonly string[]): string[] {
  return paths.filter((path) => {
    const stats = lstat(at(repo, path));
    return (
      stats?.isFile() && stats.size <= MAX_TEXT_BYTES && readBytes(at(repo, path))?.includes(`\n>>>>>>> ${INCOMING}`)
    );
  });
}
