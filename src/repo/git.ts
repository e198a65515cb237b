// The two ways to start git, `git` and `gitSync`, and short questions about a repository.

import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join, resolve } from 'node:path';
import { AdlcError, catching, isBadInput } from './errors.ts';
import { ancestorsOf, lstat, MIB, readText } from './files.ts';
import { WITHOUT_FORGE_TOKENS } from './processes.ts';

export interface Repo {
  readonly root: string;
  /** This work tree's own git folder; null outside a repository. */
  readonly gitDir: string | null;
  readonly env: Readonly<NodeJS.ProcessEnv>;
  readonly ignoresCase: boolean;
  /** An index for git to read in place of the person's. */
  readonly indexFile?: string;
}

/** The absolute form of a repository path. */
export const at = (repo: Repo, path: string): string => resolve(repo.root, path);

/** In the git folder of a clone of ours, the file of the settings that it took from the person's. */
export const CLONE_SETTINGS = 'inherited';

const MAX_OUTPUT_BYTES = 1024 * MIB;
const MAX_ERROR_CHARS = 2000;

/** The folder that git runs in. A `Repo` will do. */
type Place = Pick<Repo, 'root'> & Partial<Repo>;

export interface GitWrite {
  /** Off by default, because a hook may rewrite files that were reviewed. */
  readonly runsHooks?: boolean;
  /** Signs if the person's git does. Off by default, because signing may wait for a passphrase. */
  readonly isSigned?: boolean;
  /** Stays in our process group, so that a hook or a signing key can ask the person, and Ctrl-C stops it. */
  readonly keepsTerminal?: boolean;
}

export interface GitOptions {
  readonly input?: string | Buffer;
  /** Added to the environment. Undefined removes a variable. */
  readonly env?: NodeJS.ProcessEnv;
  readonly signal?: AbortSignal;
  /** For commands such as `grep` and `diff`, whose exit code 1 is an answer. */
  readonly mayExitOne?: boolean;
  /** Stops git once it has printed this much, and returns that much. */
  readonly firstBytes?: number;
  /** For a command that changes the repository. Without it, git is kept from even refreshing the index. */
  readonly write?: GitWrite;
}

function invocation({ root, gitDir, indexFile }: Place, args: readonly string[], { write, env }: GitOptions) {
  if (gitDir === null) throw new AdlcError(`${root} is not a git repository. Run \`git init\` there.`);
  const settings = write
    ? [
        'gc.auto=0',
        'maintenance.auto=false',
        ...(write.runsHooks ? [] : ['core.hooksPath=/dev/null']),
        ...(write.isSigned ? [] : ['commit.gpgSign=false']),
      ]
    : ['diff.autoRefreshIndex=false'];
  return {
    argv: [...settings.flatMap((setting) => ['-c', setting]), ...args],
    cwd: root,
    env: {
      ...process.env,
      // Hooks and filters are the project's code, which must not be able to sign the ledger.
      ADLC_MANIFEST_KEY: undefined,
      // In a clone of ours a model may have set the filters, and there is no remote that could need a token.
      ...((write?.runsHooks || lstat(join(root, '.git', CLONE_SETTINGS))) && WITHOUT_FORGE_TOKENS),
      ...(!write && { GIT_OPTIONAL_LOCKS: '0', LC_ALL: 'C' }),
      ...(indexFile && { GIT_INDEX_FILE: indexFile }),
      ...env,
    },
  };
}

const failure = (args: readonly string[], said: string): AdlcError =>
  new AdlcError(`git ${args.find((arg) => /^\w[\w-]*$/.test(arg))} failed: ${said.trim().slice(-MAX_ERROR_CHARS)}`);

/** Returns the output in pieces: text where there is an `encoding`, and else bytes. */
async function start<Piece extends string | Buffer>(
  place: Place,
  args: readonly string[],
  options: GitOptions,
  encoding?: 'utf8',
): Promise<Piece[]> {
  const { input, signal, write, mayExitOne, firstBytes } = options;
  const { argv, ...where } = invocation(place, args, options);
  // In a process group of its own, git ends its write even if we are interrupted or killed.
  const child = spawn('git', argv, {
    ...where,
    signal,
    detached: write && !write.keepsTerminal && process.platform !== 'win32',
  });
  const pieces: Piece[] = [];
  let [room, complaint] = [firstBytes ?? MAX_OUTPUT_BYTES, ''];
  (encoding ? child.stdout.setEncoding(encoding) : child.stdout).on('data', (piece: Piece) => {
    if (room > 0) pieces.push(piece.slice(0, room) as Piece);
    room -= Buffer.byteLength(piece);
    if (room < 0) child.kill();
  });
  child.stderr.setEncoding('utf8').on('data', (text) => (complaint = (complaint + text).slice(-MAX_ERROR_CHARS)));
  // git may exit before it reads its input. The exit code then says whether it failed.
  child.stdin.on('error', () => {}).end(input);
  const [code] = await once(child, 'close').catch((error) => Promise.reject(failure(args, error.message)));
  if (room < 0 && firstBytes === undefined) throw failure(args, `It printed over ${MAX_OUTPUT_BYTES / MIB} MiB.`);
  if (code === 0 || room < 0 || (code === 1 && mayExitOne)) return pieces;
  // A merge or a commit that is refused says why on either stream.
  throw failure(args, write ? pieces.join('') + complaint : complaint);
}

/** The output is decoded as it arrives, because the memory of a large buffer is not given back to the system. */
export const git = async (place: Place, args: readonly string[], options: GitOptions = {}): Promise<string> =>
  (await start<string>(place, args, options, 'utf8')).join('');

export const gitBytes = async (place: Place, args: readonly string[], options: GitOptions = {}): Promise<Buffer> =>
  Buffer.concat(await start<Buffer>(place, args, options));

export const splitNul = (text: string): string[] => text.split('\0').filter((field) => field !== '');

export const gitList = async (place: Place, args: readonly string[]): Promise<string[]> =>
  splitNul(await git(place, args));

/** For callers that cannot await. */
export function gitSync(
  place: Place,
  args: readonly string[],
  options: Pick<GitOptions, 'input' | 'env'> = {},
): Buffer {
  const { argv, ...where } = invocation(place, args, options);
  const run = spawnSync('git', argv, { ...where, input: options.input, maxBuffer: MAX_OUTPUT_BYTES });
  if (run.status === 0) return run.stdout;
  throw failure(args, run.error?.message ?? String(run.stderr));
}

/** For short questions, where a failure is the answer "no". */
export const askGit = (cwd: string, args: readonly string[]): string | undefined =>
  catching(isBadInput, () => String(gitSync({ root: cwd }, args)).replace(/\n$/, ''));

export const commitOf = (repo: Pick<Repo, 'root'>, ref: string): string | null =>
  askGit(repo.root, ['rev-parse', '--verify', '--quiet', '--end-of-options', `${ref}^{commit}`]) ?? null;

/** A sentence to add to an error about missing history. Empty in a full clone. */
export const shallowHint = (repo: Repo): string =>
  askGit(repo.root, ['rev-parse', '--is-shallow-repository']) === 'true'
    ? ' This is a shallow clone: fetch the full history (`git fetch --unshallow`, or `fetch-depth: 0` in CI).'
    : '';

export function requireCommit(repo: Repo, ref: string): string {
  const commit = commitOf(repo, ref);
  if (commit) return commit;
  const advice = shallowHint(repo) || ' Check its name, or fetch it (`fetch-depth: 0` in CI).';
  throw new AdlcError(`"${ref}" is not a commit in this repository.${advice}`);
}

/** Given several `others`, the latest commit that `commit` shares with any of them. */
export const mergeBase = (repo: Repo, commit: string, ...others: string[]): string | undefined =>
  askGit(repo.root, ['merge-base', commit, ...others]);

export const isAncestor = (repo: Repo, older: string, newer: string): boolean =>
  askGit(repo.root, ['merge-base', '--is-ancestor', older, newer]) !== undefined;

/** Null on a detached HEAD. */
export function currentBranch(repo: Repo): string | null {
  if (!repo.gitDir) return null;
  const name = /^ref: refs\/heads\/(.+)$/m.exec(readText(join(repo.gitDir, 'HEAD')) ?? '')?.[1] ?? null;
  // A reftable repository keeps a placeholder in HEAD.
  return name === '.invalid' ? (askGit(repo.root, ['symbolic-ref', '--short', '-q', 'HEAD']) ?? null) : name;
}

/** The objects that exist, by the names given. */
export async function readObjects(repo: Repo, names: readonly string[]): Promise<Map<string, Buffer>> {
  const objects = new Map<string, Buffer>();
  if (names.length === 0) return objects;
  const output = await gitBytes(repo, ['cat-file', '--batch'], { input: `${names.join('\n')}\n` });
  let offset = 0;
  for (const name of names) {
    const headerEnd = output.indexOf(10, offset);
    const size = /^[0-9a-f]+ \w+ (\d+)$/.exec(output.toString('utf8', offset, headerEnd))?.[1];
    offset = headerEnd + 1;
    if (size === undefined) continue;
    objects.set(name, output.subarray(offset, offset + Number(size)));
    offset += Number(size) + 1;
  }
  return objects;
}

/** A blob as git would write it at `path`, with filters and line ends applied. */
export const asCheckedOut = (repo: Repo, path: string, blob: string): Promise<Buffer> =>
  gitBytes(repo, ['cat-file', '--filters', `--path=${path}`, blob]);

/** The size in bytes of the object that each line names, in order; NaN for one that is missing. */
export async function objectSizes(repo: Repo, idLines: string | Buffer): Promise<number[]> {
  if (idLines.length === 0) return [];
  const output = await git(repo, ['cat-file', '--buffer', '--batch-check=%(objectsize)'], { input: idLines });
  return Array.from(output.matchAll(/.+/g), ([line]) => Number(line));
}

/** The address that the person's commits get. */
export const personEmail = (repo: Repo, role: 'AUTHOR' | 'COMMITTER'): string | undefined =>
  /<(.*)>/.exec(askGit(repo.root, ['var', `GIT_${role}_IDENT`]) ?? '')?.[1];

export const personName = (repo: Repo): string => askGit(repo.root, ['config', 'user.name']) || 'the person';

// Checkouts inside the work tree: submodules, and linked work trees that were put there.

export function gitDirAt(folder: string): string | undefined {
  const dotGit = join(folder, '.git');
  if (!lstat(dotGit)?.isFile()) return lstat(join(dotGit, 'HEAD')) && dotGit;
  const target = /^gitdir: (.+)$/m.exec(readText(dotGit) ?? '')?.[1];
  return target && resolve(folder, target.trim());
}

/** Undefined for a plain folder, and for a submodule that is not checked out. */
export function checkoutAt(repo: Repo, folder: string): Repo | undefined {
  const gitDir = gitDirAt(at(repo, folder));
  return gitDir && lstat(join(gitDir, 'HEAD')) ? { ...repo, root: at(repo, folder), gitDir } : undefined;
}

/** The outermost folder above a path that is a checkout of its own. */
export const checkoutAbove = (repo: Repo, path: string): string | undefined =>
  ancestorsOf(path).find((folder) => checkoutAt(repo, folder));

export const isInLinkedWorkTree = (repo: Repo, path: string): boolean =>
  ancestorsOf(path).some((folder) => {
    const gitDir = checkoutAt(repo, folder)?.gitDir;
    return gitDir && lstat(join(gitDir, 'commondir'));
  });

// Listing and searching the files that git shows: tracked, or untracked and not ignored.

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

// Reads a commit's files without awaiting, for the replay of a ticket, which every tool call may need.

const MAX_FILE_BYTES = MIB;
const BATCH_BYTES = 32 * MIB;

/** The wanted files of at most 1 MiB, in git's order. Only one batch of them is in memory at a time. */
export function* smallFilesAt(
  repo: Repo,
  commit: string,
  isWanted: (path: string) => boolean,
): Generator<[path: string, bytes: Buffer]> {
  let total = 0;
  const files = splitNul(String(gitSync(repo, ['ls-tree', '-r', '-l', '-z', commit]))).flatMap((row) => {
    const [, id, bytes, path = ''] = /^\d+ blob (\w+) +(\d+)\t(.*)$/s.exec(row) ?? [];
    const size = Number(bytes);
    if (!(size <= MAX_FILE_BYTES && isWanted(path))) return [];
    total += size;
    return { id, size, path, batch: Math.floor(total / BATCH_BYTES) };
  });
  for (const batch of Map.groupBy(files, (file) => file.batch).values()) {
    const output = gitSync(repo, ['cat-file', '--batch'], { input: `${batch.map(({ id }) => id).join('\n')}\n` });
    let end = -1;
    for (const { path, size } of batch) {
      const start = output.indexOf('\n', end + 1) + 1;
      end = start + size;
      yield [path, output.subarray(start, end)];
    }
  }
}
