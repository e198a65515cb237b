// Listing and searching the files that git shows: tracked, or untracked and not ignored.
import { git, gitList } from './git.ts';
import type { Repo } from './git-repo.ts';

/** Those at or below `path`. The root is the empty string. */
export async function listVisible(repo: Repo, path: string): Promise<string[]> {
  const args = ['ls-files', '-z', '--cached', '--others', '--exclude-standard', '--', `:(literal)${path || '.'}`];
  return [...new Set(await gitList(repo, args))].sort();
}

export interface Search {
  readonly pattern: string;
  readonly literal: boolean;
  readonly ignoreCase: boolean;
  readonly context: number;
  readonly pathspecs: readonly string[];
}

/** The first `maxBytes` of the matches. git follows no symlink here, and skips binary files. */
export function grepVisible(repo: Repo, search: Search, maxBytes: number, signal?: AbortSignal): Promise<string> {
  const args = [
    ...['-c', 'core.quotePath=false', 'grep', '--untracked', '--no-recurse-submodules', '--no-color', '--no-column'],
    ...['-nI', `--context=${search.context}`, search.literal ? '-F' : '-P', ...(search.ignoreCase ? ['-i'] : [])],
    ...['-e', search.pattern, '--', ...search.pathspecs],
  ];
  return git(repo, args, { firstBytes: maxBytes, mayExitOne: true, signal });
}

/** Those of `paths` that .gitattributes marks `linguist-generated`. */
export async function markedGenerated(repo: Repo, paths: readonly string[]): Promise<Set<string>> {
  const output = await git(repo, ['check-attr', '-z', '--stdin', 'linguist-generated'], { input: paths.join('\0') });
  const rows = [...output.matchAll(/([^\0]*)\0[^\0]*\0([^\0]*)\0/g)];
  return new Set(rows.flatMap(([, path = '', value]) => (value === 'set' || value === 'true' ? path : [])));
}
