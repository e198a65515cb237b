// A throw-away copy of the project, so that an experiment never touches the person's files.

import {
  constants,
  copyFileSync,
  cpSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import {
  AdlcError,
  ancestorsOf,
  at,
  changedPaths,
  commitOf,
  currentBranch,
  fillSubmodules,
  Globs,
  git,
  gitList,
  isCache,
  isOurs,
  isTestPath,
  isWithin,
  listNames,
  lstat,
  MIB,
  modeOf,
  nameOf,
  parentOf,
  type Repo,
  readFromTree,
  remove,
  repoPath,
  SUBMODULE,
  SYMLINK,
  settingsOrDefaults,
  stat,
  type Tree,
  type Workspace,
  withTempFolder,
  workspaceAt,
  writeAtomic,
} from '../repo/index.ts';
import { copyFolder, copyLink, entriesIn, envInCopy, type FolderEntry, type Moves } from './relocate.ts';

const MAX_PROJECT_BYTES = 2048 * MIB;
const MAX_DEPENDENCY_BYTES = 4096 * MIB;
/** For each ignored file or folder that holds no dependencies. A larger one is left out. */
const MAX_IGNORED = { bytes: 64 * MIB, entries: 5000 };
const DEPENDENCIES = /(^|\/)(node_modules|\.?venv|vendor|\.yarn)$/;
const BUILD_OUTPUT = /(^|\/)(dist|build|out|lib|bin|obj|esm|cjs)$/;
const CACHES = /(^|\/)(target|__pycache__|\.(\w+_cache|cache|tox|nox|gradle|next|turbo|nx))$|\.tsbuildinfo$/;
/** Machine-learning packages hold gigabytes of these, and no test writes to one. */
const isLargeLibrary = ({ path, stats }: FolderEntry): boolean =>
  stats.size > 8 * MIB && /\.(so(\.\d+)*|dylib|dll|a)$/.test(path);

export interface ScratchCopy {
  readonly root: string;
  /** Variables to add to the environment of a command that runs there. */
  readonly env: NodeJS.ProcessEnv;
}

interface Plan {
  readonly ws: Workspace;
  readonly root: string;
  readonly moves: Moves;
  /** The work tree as it is, and as the copy is to be. */
  readonly current: Tree;
  readonly wanted: Tree;
  /** Called between files. It throws to give up. */
  readonly checkTime?: () => void;
}

function tooLarge(what: string, limit: number): never {
  throw new AdlcError(`${what} more than ${limit / MIB} MiB, which is too much for a scratch copy.`);
}

async function copyTree(
  { ws, root, moves, current, wanted, checkTime }: Plan,
  paths: readonly string[],
): Promise<void> {
  const differing = paths.filter((path) => wanted.get(path) !== current.get(path));
  const older = await readFromTree(ws, wanted, differing, 64 * MIB);
  let total = 0;
  for (const path of paths) {
    checkTime?.();
    const [mode, from, to] = [modeOf(wanted.get(path) ?? ''), at(ws, path), join(root, path)];
    const bytes = older.get(path);
    const size = bytes?.length ?? (wanted.get(path) === current.get(path) ? lstat(from)?.size : undefined);
    if (size === undefined || mode === SUBMODULE) continue;
    total += size;
    if (total > MAX_PROJECT_BYTES) tooLarge('The project holds', MAX_PROJECT_BYTES);
    mkdirSync(dirname(to), { recursive: true });
    if (mode === SYMLINK) copyLink(moves, from, to, bytes?.toString());
    else if (bytes) writeFileSync(to, bytes, { mode: mode === '100755' ? 0o755 : 0o644 });
    else copyFileSync(from, to, constants.COPYFILE_FICLONE);
  }
}

async function copyDependencies({ ws, root, moves, checkTime }: Plan, folders: readonly string[]): Promise<void> {
  let total = 0;
  for (const folder of folders) {
    const [from, to] = [realpathSync(at(ws, folder)), join(root, folder)];
    mkdirSync(dirname(to), { recursive: true });
    if (moves.get(from) !== to) {
      copyLink(moves, from, to, from);
      continue;
    }
    const { linked = [], copied = [] } = Object.groupBy(entriesIn(from), (entry) =>
      isLargeLibrary(entry) ? 'linked' : 'copied',
    );
    total += copied.reduce((sum, { stats }) => sum + stats.size, 0);
    if (total > MAX_DEPENDENCY_BYTES) tooLarge('The installed dependencies hold', MAX_DEPENDENCY_BYTES);
    await copyFolder(moves, from, to, copied, checkTime);
    for (const { path } of linked) symlinkSync(join(from, path), join(to, path));
  }
}

function entriesIfFew(folder: string): FolderEntry[] | undefined {
  const entries: FolderEntry[] = [];
  let bytes = 0;
  for (const entry of entriesIn(folder)) {
    bytes += entry.stats.size;
    if (entries.push(entry) > MAX_IGNORED.entries || bytes > MAX_IGNORED.bytes) return undefined;
  }
  return entries;
}

/** Settings, generated files and build output, less what may have been made from the code that the copy undoes. */
async function copyIgnored({ ws, root, moves, current, wanted }: Plan, ignored: readonly string[]): Promise<void> {
  const isCode = (path: string): boolean => !isOurs(path) && !isTestPath(path) && !path.endsWith('.md');
  const undone = changedPaths(wanted, current).filter(isCode);
  const firstEdit = undone.reduce((time, path) => Math.min(time, lstat(at(ws, path))?.mtimeMs ?? time), Infinity);
  const stemOf = (path: string): string => nameOf(path).replace(/(?<=.)(_pb2\w*)?\..*/, '');
  const stems = new Set(undone.map(stemOf));
  for (const path of ignored) {
    const [from, to] = [at(ws, path), join(root, path)];
    const stats = lstat(from);
    if (!stats || lstat(to) || ancestorsOf(path).some((folder) => lstat(join(root, folder))?.isDirectory() === false))
      continue;
    if (stats.isDirectory()) {
      if (BUILD_OUTPUT.test(path) && undone.some((file) => isWithin(file, parentOf(path)))) continue;
      const entries = entriesIfFew(from)?.filter((entry) => entry.kind !== 'file' || entry.stats.mtimeMs < firstEdit);
      if (entries) await copyFolder(moves, from, to, entries);
    } else if (!stems.has(stemOf(path)) && stats.size <= MAX_IGNORED.bytes) {
      mkdirSync(dirname(to), { recursive: true });
      if (stats.isSymbolicLink()) copyLink(moves, from, to);
      else if (stats.isFile()) copyFileSync(from, to, constants.COPYFILE_FICLONE);
    }
  }
}

/** A repository of a copy's own, for tests that ask git a question. It borrows the objects, and has no remote. */
export async function createRepository(ws: Workspace, root: string, commit: string | null): Promise<void> {
  const answer = await git(ws, ['rev-parse', '--show-object-format', '--git-common-dir']);
  const [format, folder = ''] = answer.split('\n');
  const common = resolve(ws.root, folder);
  const branch = commit === commitOf(ws, 'HEAD') && currentBranch(ws);
  const files = {
    HEAD: `${branch ? `ref: refs/heads/${branch}` : commit}\n`,
    config: `[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = ${format}\n`,
    'packed-refs': await git(ws, ['for-each-ref', '--format=%(objectname) %(refname)']),
    'objects/info/alternates': `${join(common, 'objects')}\n`,
  };
  for (const folder of ['refs', 'info', 'objects/info']) mkdirSync(join(root, '.git', folder), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(root, '.git', name), text);
  for (const name of ['shallow', 'info/exclude'])
    if (stat(join(common, name))) copyFileSync(join(common, name), join(root, '.git', name));
}

/** The outermost ignored paths. git also lists a folder that only holds ignored ones, and then what it holds. */
async function listIgnored(ws: Workspace): Promise<string[]> {
  const rows = await gitList(ws, ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory']);
  const paths = rows.map((path) => path.replace(/\/$/, '')).filter((path) => !isOurs(path));
  const isWhole = (path: string): boolean => isDependency(ws, path) || CACHES.test(path) || BUILD_OUTPUT.test(path);
  const parents = new Set(paths.flatMap(ancestorsOf));
  const wholes = new Set(paths.filter((path) => !parents.has(path) || isWhole(path)));
  return [...wholes].filter((path) => !CACHES.test(path) && !ancestorsOf(path).some((folder) => wholes.has(folder)));
}

const isDependency = (ws: Workspace, path: string): boolean =>
  stat(at(ws, path))?.isDirectory() === true &&
  (DEPENDENCIES.test(path) || stat(at(ws, `${path}/pyvenv.cfg`)) !== undefined);

async function fill(ws: Workspace, root: string, current: Tree, wanted: Tree, checkTime?: () => void): Promise<Moves> {
  const withMode = (tree: Tree, mode: string): string[] =>
    [...tree.keys()].filter((path) => tree.get(path)?.startsWith(mode));
  const ignored = await listIgnored(ws);
  // The pattern `node_modules/` does not ignore a link of that name, so the link is in the tree.
  const dependencies = new Set([
    ...[...ignored, ...withMode(current, SYMLINK)].filter((path) => isDependency(ws, path)),
    ...withMode(wanted, SUBMODULE).filter((path) => stat(at(ws, path))?.isDirectory()),
  ]);
  const moves = new Map([[realpathSync(ws.root), root]]);
  // A folder that is reached by two names is copied once.
  for (const path of dependencies) {
    const real = realpathSync(at(ws, path));
    if (!moves.has(real)) moves.set(real, join(root, path));
  }
  const plan = { ws, root, moves, current, wanted, checkTime };
  const ownOf = (all: readonly string[]): string[] => all.filter((path) => !isOurs(path) && !dependencies.has(path));
  await copyTree(plan, ownOf([...wanted.keys()]));
  await copyDependencies(plan, [...dependencies]);
  await copyIgnored(plan, ownOf(ignored));
  await createRepository(ws, root, commitOf(ws, 'HEAD'));
  for (const name of listNames(ws.gitDir ?? '').filter((file) => /^(index$|sharedindex\.)/.test(file)))
    copyFileSync(join(ws.gitDir ?? '', name), join(root, '.git', name));
  return moves;
}

function overwrite(root: string, path: string, bytes: Buffer, mode?: number): void {
  const target = join(root, path);
  const folder = ancestorsOf(path).findLast((ancestor) => stat(join(root, ancestor))) ?? '';
  if (repoPath(root, target) === undefined || repoPath(root, realpathSync(join(root, folder))) === undefined)
    throw new AdlcError(`${path} is outside the project.`);
  writeAtomic(target, bytes, { mode: mode ?? stat(target)?.mode, durable: false });
}

/** Runs `action` on a copy of the tree `wanted`, with `contents` laid over it. `current` is the work tree as it is. */
export function withCopy<T>(
  ws: Workspace,
  current: Tree,
  wanted: Tree,
  action: (copy: ScratchCopy) => Promise<T>,
  contents: ReadonlyMap<string, Buffer> = new Map(),
  checkTime?: () => void,
): Promise<T> {
  return withTempFolder('adlc-pi-copy-', async (folder) => {
    const root = join(folder, 'copy', basename(ws.root));
    mkdirSync(root, { recursive: true });
    const moves = await fill(ws, root, current, wanted, checkTime);
    for (const [path, bytes] of contents) overwrite(root, path, bytes);
    return action({ root, env: await envInCopy(moves, join(folder, 'python')) });
  });
}

// A commit, checked out and installed afresh. Unlike a scratch copy, it has nothing that only this checkout has.

/** The copy is a repository of its own. Its files come through the person's git, so that filters such as LFS apply. */
export function withCleanCopy<T>(ws: Workspace, commit: string, action: (copy: Workspace) => Promise<T>): Promise<T> {
  return withTempFolder('adlc-pi-clean-', async (folder) => {
    const root = join(folder, basename(ws.root));
    await createRepository(ws, root, commit);
    const settings = ['core.sparseCheckout', 'core.splitIndex', 'core.fsmonitor', 'submodule.recurse'];
    const args = [...settings.flatMap((name) => ['-c', `${name}=false`]), `--work-tree=${root}`];
    await git({ ...ws, indexFile: join(root, '.git', 'index') }, [...args, 'read-tree', '--reset', '-u', commit], {
      write: {},
    });
    const copy = workspaceAt(root, { ...ws.env, ADLC_TICKET: undefined }, ws.key);
    await fillSubmodules(ws, copy);
    return action(copy);
  });
}

/** No test should need the keys of a live system. */
const isEnvFile = (name: string): boolean => /^\.env($|\.)/.test(name) && !/prod|staging|\blive/i.test(name);

/**
 * The ignored files that belong to the machine, as its databases and compilers do: .env files outside ignored folders,
 * and those that `work.localFiles` names.
 */
export async function localSettings(ws: Workspace): Promise<string[]> {
  const list = (...args: string[]): Promise<string[]> =>
    gitList(ws, ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', ...args]);
  const named = new Globs(settingsOrDefaults(ws).work.localFiles, ws.ignoresCase);
  const folders = named.readings.map(({ base }) => `:(literal)${base || '.'}`);
  const paths = [
    ...(await list('--directory', '--', ':(glob)**/.env*')).filter((path) => isEnvFile(nameOf(path))),
    ...(folders.length > 0 ? await list('--', ...folders) : []).filter((path) => named.matches(path) && !isOurs(path)),
  ];
  return [...new Set(paths)].filter((path) => stat(at(ws, path))?.isFile());
}

/** A link is followed, since what it leads to is seldom in the copy. */
export function copyLocalSettings(from: Repo, to: Repo, paths: readonly string[]): void {
  for (const path of paths) overwrite(to.root, path, readFileSync(at(from, path)), stat(at(from, path))?.mode);
}

/** The ignored files that a checkout has, beside its dependencies and what it builds. */
export const otherIgnored = async (ws: Workspace): Promise<string[]> =>
  (await listIgnored(ws)).filter((path) => !isDependency(ws, path) && !BUILD_OUTPUT.test(path) && !isCache(path));

export function copyFiles(from: Repo, to: Repo, paths: readonly string[]): void {
  for (const path of paths) {
    remove(at(to, path));
    if (lstat(at(from, path))) cpSync(at(from, path), at(to, path), { recursive: true, verbatimSymlinks: true });
  }
}
