// A tree maps each path to `<mode>:<blob id>`, whether it comes from a commit or from the files on disk.

import { mkdirSync, readlinkSync, type Stats, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { lstat, MIB } from './files.ts';
import { askGit, at, checkoutAt, commitOf, git, gitList, type Repo, splitNul } from './git.ts';
import { byUnits, sha256 } from './json.ts';
import { withTempFolder } from './processes.ts';

export type Tree = ReadonlyMap<string, string>;
/** What differs from a tree. Null is a file that is gone. */
export type Overlay = [path: string, entry: string | null][];

export const SYMLINK = '120000';
export const SUBMODULE = '160000';
/** A changed file above this size is identified by its size and time, not read. */
const MAX_HASHED_BYTES = 256 * MIB;

export const modeOf = (entry: string): string => entry.slice(0, 6);
export const blobOf = (entry: string): string => entry.slice(7);
/** A submodule with uncommitted files has `+<digest of their overlay>` after its commit. */
export const submoduleParts = (entry: string): string[] => blobOf(entry).split('+');
export const fileMode = (stats: Stats): string => (stats.mode & 0o111 ? '100755' : '100644');

export async function commitTree(repo: Repo, commit: string | null): Promise<Map<string, string>> {
  const rows = commit ? await gitList(repo, ['ls-tree', '-r', '-z', commit]) : [];
  return new Map(
    rows.map((row) => {
      const tab = row.indexOf('\t');
      return [row.slice(tab + 1), `${modeOf(row)}:${row.slice(row.lastIndexOf(' ', tab) + 1, tab)}`];
    }),
  );
}

export interface Listing {
  readonly index: Tree;
  /** Tracked paths whose files may differ from the index. */
  readonly modified: ReadonlySet<string>;
  /** Tracked paths that git was told not to look at, and submodules, which it does not look into. */
  readonly hidden: readonly string[];
  readonly untracked: readonly string[];
  /** The paths with a conflict. */
  readonly unmerged: ReadonlySet<string>;
}

export const listUntracked = (repo: Repo): Promise<string[]> =>
  gitList(repo, ['ls-files', '-z', '--others', '--exclude-standard']);

/** `flag` is from `ls-files -v`. A missing skip-worktree file is outside a sparse checkout, and not deleted. */
const isHidden = (repo: Repo, flag: string, path: string): boolean =>
  flag === 'h' || (flag !== 'H' && lstat(at(repo, path)) !== undefined);

/** The tracked files that a sparse checkout leaves out. */
export function leftOutPaths(repo: Repo): Set<string> {
  const isSparse = askGit(repo.root, ['config', '--bool', 'core.sparseCheckout']) === 'true';
  const rows = isSparse ? splitNul(askGit(repo.root, ['ls-files', '-z', '-t']) ?? '') : [];
  return new Set(rows.filter((row) => row.startsWith('S ')).map((row) => row.slice(2)));
}

export async function listWorkTree(repo: Repo): Promise<Listing> {
  const [rows, modified, untracked] = await Promise.all([
    gitList(repo, ['ls-files', '-z', '--stage', '-v']),
    gitList(repo, ['ls-files', '-z', '--modified']),
    listUntracked(repo),
  ]);
  const index = new Map<string, string>();
  const hidden: string[] = [];
  const unmerged = new Set<string>();
  for (const row of rows) {
    const tab = row.indexOf('\t');
    const path = row.slice(tab + 1);
    index.set(path, `${row.slice(2, 8)}:${row.slice(9, tab - 2)}`);
    if (row[0] === 'M') unmerged.add(path);
    else if (row.startsWith(SUBMODULE, 2) || isHidden(repo, row[0] ?? '', path)) hidden.push(path);
  }
  return { index, modified: new Set([...modified, ...unmerged]), hidden, untracked, unmerged };
}

/** Blob ids as `git add` would make them, filters included. */
export async function hashFiles(repo: Repo, paths: readonly string[], ...flags: string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const quoted = paths.map((path) => `"${path.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`);
  const input = `${quoted.join('\n')}\n`;
  return (await git(repo, ['hash-object', ...flags, '--stdin-paths'], { input })).trimEnd().split('\n');
}

const hashLink = async (repo: Repo, path: string): Promise<string> =>
  (await git(repo, ['hash-object', '--stdin'], { input: readlinkSync(at(repo, path)) })).trim();

async function submoduleEntry(repo: Repo, path: string): Promise<string | undefined> {
  const nested = checkoutAt(repo, path);
  const head = nested && commitOf(nested, 'HEAD');
  if (!head) return undefined;
  const overlay = await uncommitted(nested, head);
  return `${SUBMODULE}:${head}${overlay.length > 0 ? `+${sha256(JSON.stringify(overlay))}` : ''}`;
}

/** What `git add` would stage for each path; null for one that is gone. `known` is what git has for it so far. */
export async function entriesOnDisk(
  repo: Repo,
  paths: Iterable<string>,
  known: Tree,
): Promise<Map<string, string | null>> {
  const entries = new Map<string, string | null>();
  const files = new Map<string, string>();
  for (const path of new Set(paths)) {
    const stats = lstat(at(repo, path));
    const old = known.get(path);
    if (stats?.isSymbolicLink()) entries.set(path, `${SYMLINK}:${await hashLink(repo, path)}`);
    else if (stats?.isDirectory() && old?.startsWith(SUBMODULE))
      entries.set(path, (await submoduleEntry(repo, path)) ?? old);
    else if (!stats?.isFile()) entries.set(path, null);
    else if (stats.size > MAX_HASHED_BYTES) entries.set(path, `${fileMode(stats)}:${stats.size}@${stats.mtimeMs}`);
    else files.set(path, fileMode(stats));
  }
  const oldMode = (path: string): string => modeOf(known.get(path) ?? '100644');
  const keepsModes =
    [...files].some(([path, mode]) => mode !== oldMode(path)) &&
    askGit(repo.root, ['config', '--bool', 'core.fileMode']) === 'false';
  const ids = await hashFiles(repo, [...files.keys()]);
  for (const [position, [path, mode]] of [...files].entries())
    entries.set(path, `${keepsModes ? oldMode(path) : mode}:${ids[position]}`);
  return entries;
}

export function overlaid(
  tree: Map<string, string>,
  entries: Iterable<readonly [string, string | null | undefined]>,
): Map<string, string> {
  for (const [path, entry] of entries) {
    if (entry) tree.set(path, entry);
    else tree.delete(path);
  }
  return tree;
}

/** The tree that `git add -A` would stage now. Committing does not change it. */
export async function workTree(repo: Repo, listing?: Listing): Promise<Map<string, string>> {
  const { index, modified, hidden, untracked } = listing ?? (await listWorkTree(repo));
  return overlaid(new Map(index), await entriesOnDisk(repo, [...modified, ...hidden, ...untracked], index));
}

/** How the work tree differs from a commit, tracked paths first, without holding either whole. */
export async function uncommitted(repo: Repo, commit: string | null): Promise<Overlay> {
  if (!commit) return [...(await workTree(repo))];
  const [raw, staged, untracked] = await Promise.all([
    git(repo, ['diff-index', '-z', '--no-renames', '--no-abbrev', '--ignore-submodules=dirty', commit]),
    git(repo, ['ls-files', '-z', '--stage', '-v']),
    listUntracked(repo),
  ]);
  const committed = new Map<string, string>();
  const known = new Map<string, string>();
  for (const [, oldMode, mode, oldId, id, path = ''] of raw.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0/g)) {
    if (Number(oldMode) !== 0) committed.set(path, `${oldMode}:${oldId}`);
    known.set(path, /^0+$/.test(id ?? '') ? `${oldMode}:${oldId}` : `${mode}:${id}`);
  }
  for (const [, flag = '', mode, id, path = ''] of staged.matchAll(
    /(?:^|\0)([^HM]|H(?= 160000)) (\d+) (\w+) \d\t([^\0]*)/g,
  )) {
    if (known.has(path) || !(mode === SUBMODULE || isHidden(repo, flag, path))) continue;
    for (const side of [known, committed]) side.set(path, `${mode}:${id}`);
  }
  const entries = await entriesOnDisk(repo, [...known.keys(), ...untracked], known);
  const differing = [...entries].filter(([path, entry]) => entry !== (committed.get(path) ?? null));
  // With autocrlf, git leaves alone a file that was committed with CRLF. hash-object does not know that.
  const edited = differing.flatMap(([path, entry]) =>
    committed.has(path) && /^100\d+:\w+$/.test(entry ?? '') ? path : [],
  );
  const asIs = await hashFiles(repo, edited, '--no-filters');
  const same = new Set(
    edited.filter((path, row) => `${modeOf(entries.get(path) ?? '')}:${asIs[row]}` === committed.get(path)),
  );
  return differing.filter(([path]) => !same.has(path));
}

/** The paths that differ, sorted. */
export function changedPaths(before: Tree, after: Tree): string[] {
  const paths: string[] = [];
  for (const [path, entry] of after) if (before.get(path) !== entry) paths.push(path);
  for (const path of before.keys()) if (!after.has(path)) paths.push(path);
  return paths.sort(byUnits);
}

// git's diff of two sets of texts, with renames. It runs outside the repository, and with none of the person's settings.

export interface Hunk {
  readonly header: string;
  readonly newStart: number;
  readonly lines: readonly string[];
}

export interface TextDiff {
  /** The file's own path, unless it was renamed. */
  readonly oldPath: string;
  readonly hunks: readonly Hunk[];
}

/** A file's text on each side. Undefined where it does not exist. */
export type TextPair = readonly [path: string, before: string | undefined, after: string | undefined];

/** With more removed and added files than this, only one that moved unchanged is found as a rename. */
const MAX_RENAME_CANDIDATES = 1000;

const withoutSettings = (folder: string): NodeJS.ProcessEnv => ({
  ...Object.fromEntries(
    Object.keys(process.env).flatMap((name) => (name.startsWith('GIT_') ? [[name, undefined]] : [])),
  ),
  HOME: folder,
  XDG_CONFIG_HOME: folder,
  GIT_DIR: join(folder, 'none'),
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_ATTR_NOSYSTEM: '1',
});

function parseHunk(text: string): Hunk {
  const [range = '', ...lines] = text.split('\n');
  const [, oldStart, oldLines = 1, newStart, newLines = 1] = /^-(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?/.exec(range) ?? [];
  return { header: `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`, newStart: Number(newStart), lines };
}

/** By path. Files that differ only in CRLF are left out, and so is the old path of a renamed one. */
export function diffTexts(pairs: Iterable<TextPair>, { findsRenames = false } = {}): Promise<Map<string, TextDiff>> {
  return withTempFolder('adlc-pi-diff-', async (root) => {
    for (const side of ['a', 'b']) mkdirSync(join(root, side));
    // The files are named by number, so that no path needs quoting or collides with another.
    const paths: string[] = [];
    for (const [path, before, after] of pairs) {
      for (const [side, text] of Object.entries({ a: before, b: after }))
        if (text !== undefined) writeFileSync(join(root, side, String(paths.length)), text.replaceAll('\r\n', '\n'));
      paths.push(path);
    }
    const renames = findsRenames ? ['--find-renames', `-l${MAX_RENAME_CANDIDATES}`] : ['--no-renames'];
    const args = ['diff', '--no-index', '--no-prefix', '--text', ...renames, 'a', 'b'];
    const output = await git({ root }, args, { env: withoutSettings(root), mayExitOne: true });
    const diffs = new Map<string, TextDiff>();
    for (const section of `\n${output.slice(0, -1)}`.split('\ndiff --git ').slice(1)) {
      const [header = '', ...hunks] = section.split('\n@@ ');
      const [oldPath = '', path = ''] = header.match(/\d+/g)?.map((number) => paths[Number(number)]) ?? [];
      diffs.set(path, { oldPath, hunks: hunks.map(parseHunk) });
    }
    return diffs;
  });
}
