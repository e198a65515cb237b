// Read-only questions to git. Nothing here touches the person's index, stash or refs.
import { execFile, spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { AdlcError } from '../base/errors.ts';
import { MIB, readText } from '../base/files.ts';
import type { Repo } from './repo.ts';

const MAX_OUTPUT_BYTES = 1024 * MIB;

const optionsFor = (cwd: string, indexFile?: string) => ({
  cwd,
  maxBuffer: MAX_OUTPUT_BYTES,
  env: { ...process.env, GIT_OPTIONAL_LOCKS: '0', LC_ALL: 'C', ...(indexFile && { GIT_INDEX_FILE: indexFile }) },
});

// Without this, `git diff` rewrites the index to refresh it.
const SETTINGS = ['-c', 'diff.autoRefreshIndex=false'];

async function run(repo: Repo, args: readonly string[], input: string | Buffer, encoding: 'utf8' | 'buffer') {
  if (!repo.gitDir) throw new AdlcError(`${repo.root} is not a git repository. Run \`git init\` there.`);
  const running = promisify(execFile)('git', [...SETTINGS, ...args], {
    ...optionsFor(repo.root, repo.indexFile),
    encoding,
  });
  // git may exit before it reads its input. The exit code then says whether it failed.
  running.child.stdin?.on('error', () => {}).end(input);
  const { stdout } = await running.catch((cause) => {
    throw new AdlcError(`git ${args[0]} failed: ${cause.stderr?.toString().trim() || cause.message}`, { cause });
  });
  return stdout;
}

export const gitBytes = (repo: Repo, args: readonly string[], input = ''): Promise<Buffer> =>
  run(repo, args, input, 'buffer') as Promise<Buffer>;

/** The output is decoded as it arrives, because the memory of a large buffer is not given back to the system. */
export const git = (repo: Repo, args: readonly string[], input: string | Buffer = ''): Promise<string> =>
  run(repo, args, input, 'utf8') as Promise<string>;

/** For output that may be too long to want whole. It rejects with Node's own error, which holds what was read. */
export const gitStart = (
  repo: Repo,
  args: readonly string[],
  limits: { maxBuffer: number; signal?: AbortSignal },
): Promise<{ stdout: string }> =>
  promisify(execFile)('git', [...SETTINGS, ...args], { ...optionsFor(repo.root), ...limits });

export const splitNul = (text: string): string[] => text.split('\0').filter((field) => field !== '');

export const gitList = async (repo: Repo, args: readonly string[]): Promise<string[]> =>
  splitNul(await git(repo, args));

/** For short questions, where a failure is the answer "no". */
export function askGit(cwd: string, args: readonly string[]): string | undefined {
  const run = spawnSync('git', [...SETTINGS, ...args], { ...optionsFor(cwd), encoding: 'utf8' });
  return run.status === 0 ? run.stdout.replace(/\n$/, '') : undefined;
}

export function gitNow(repo: Repo, args: readonly string[], input = ''): Buffer {
  const run = spawnSync('git', [...SETTINGS, ...args], { ...optionsFor(repo.root), input });
  if (run.status === 0) return run.stdout;
  throw new AdlcError(`git ${args[0]} failed: ${run.error?.message ?? String(run.stderr).trim()}`);
}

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
  const output = await gitBytes(repo, ['cat-file', '--batch'], `${names.join('\n')}\n`);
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

/** The size in bytes of the object that each line names, in order; NaN for one that is missing. */
export async function objectSizes(repo: Repo, idLines: string | Buffer): Promise<number[]> {
  if (idLines.length === 0) return [];
  const output = await git(repo, ['cat-file', '--buffer', '--batch-check=%(objectsize)'], idLines);
  return Array.from(output.matchAll(/.+/g), ([line]) => Number(line));
}

export const personName = (repo: Repo): string => askGit(repo.root, ['config', 'user.name']) || 'the person';
