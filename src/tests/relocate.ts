// Copying installed dependencies, and pointing their links and environment at the copy.

import { constants, mkdirSync, readFileSync, readlinkSync, type Stats, symlinkSync } from 'node:fs';
import { copyFile, utimes } from 'node:fs/promises';
import { delimiter, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import {
  childOf,
  isBinary,
  listDir,
  lstat,
  MIB,
  repoPath,
  runCommand,
  stat,
  succeeded,
  writeAtomic,
} from '../repo/index.ts';

const PARALLEL_COPIES = 8;
/** Caches may hold what was built from other code, and git's own files lead back to the checkout. */
const NEVER_COPIED = /(^|\/)(\.git|\.cache|\.vite(st|-temp)?|[^/]*\.tsbuildinfo)$/;
/** Launchers and editable installs, into which an installer writes absolute paths. */
const HOLDS_PATHS =
  /(^|\/)(\.bin\/[^/]+|site-packages\/(_[^/]*\.py|[^/]*\.(pth|egg-link)|[^/]*\/direct_url\.json))$|^(bin|Scripts)\/[^/]+$|^\.(modules\.yaml|pnpm-workspace-state[^/]*)$/;

/** Each original folder and its copy. The first is the project's root. */
export type Moves = ReadonlyMap<string, string>;

export interface FolderEntry {
  /** From the folder that is copied. */
  readonly path: string;
  readonly stats: Pick<Stats, 'size' | 'mtimeMs'>;
  readonly kind: 'file' | 'link' | 'folder';
}

/** Folders come before what they hold. Links are not followed. */
export function* entriesIn(root: string): Generator<FolderEntry> {
  const folders = [''];
  for (const folder of folders) {
    for (const { name } of listDir(join(root, folder))) {
      const path = childOf(folder, name);
      const stats = NEVER_COPIED.test(path) ? undefined : lstat(join(root, path));
      const kind = stats?.isFile() ? 'file' : stats?.isSymbolicLink() ? 'link' : stats?.isDirectory() && 'folder';
      if (kind === 'folder') folders.push(path);
      if (stats && kind) yield { path, kind, stats: { size: stats.size, mtimeMs: stats.mtimeMs } };
    }
  }
}

const innermostFirst = (moves: Moves): [string, string][] => [...moves].sort(([a], [b]) => b.length - a.length);

/** Undefined for a path outside all the originals. */
export function movedPath(moves: Moves, absolute: string): string | undefined {
  for (const [from, to] of innermostFirst(moves)) {
    const path = repoPath(from, absolute);
    if (path !== undefined) return join(to, path);
  }
  return undefined;
}

function movedText(moves: Moves, text: string): string {
  const spellings = new Map(
    innermostFirst(moves).flatMap(([from, to]) => [
      [pathToFileURL(from).href, pathToFileURL(to).href] as const,
      [from, to] as const,
    ]),
  );
  const anyOf = [...spellings.keys()].map((from) => from.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')).join('|');
  return text.replace(new RegExp(`(?<![\\w.-])(${anyOf})(?![\\w.-])`, 'g'), (from) => spellings.get(from) ?? from);
}

/** Makes at `to` the link that holds `text` at `from`. It leaves the copy only where the original left the project. */
export function copyLink(moves: Moves, from: string, to: string, text: string = readlinkSync(from)): void {
  const target = resolve(dirname(from), text);
  const moved = movedPath(moves, target);
  const isSame = moved === resolve(dirname(to), text);
  const type = stat(target)?.isDirectory() ? 'junction' : 'file';
  symlinkSync(isSame ? text : moved === undefined ? target : relative(dirname(to), moved) || '.', to, type);
}

async function copyEntry(moves: Moves, from: string, to: string, { path, stats }: FolderEntry): Promise<void> {
  await copyFile(from, to, constants.COPYFILE_FICLONE);
  if (stats.size < MIB && HOLDS_PATHS.test(path)) {
    const bytes = readFileSync(from);
    const text = isBinary(bytes) ? undefined : movedText(moves, bytes.toString());
    if (text !== undefined && text !== bytes.toString())
      return writeAtomic(to, text, { mode: stat(to)?.mode, durable: false });
  }
  // Python trusts its bytecode, and make its output, by the time of each file.
  await utimes(to, stats.mtimeMs / 1000, stats.mtimeMs / 1000);
}

/** Files are cloned where the file system can. A hard link would be cheaper, but a write would go through it. */
export async function copyFolder(
  moves: Moves,
  from: string,
  to: string,
  entries: readonly FolderEntry[],
  checkTime?: () => void,
): Promise<void> {
  mkdirSync(to, { recursive: true });
  for (const { path, kind } of entries) {
    if (kind === 'folder') mkdirSync(join(to, path), { recursive: true });
    else if (kind === 'link' && !lstat(join(to, path))) copyLink(moves, join(from, path), join(to, path));
  }
  const files = entries.filter(({ kind, path }) => kind === 'file' && !lstat(join(to, path))).values();
  const work = async (): Promise<void> => {
    for (const entry of files) {
      checkTime?.();
      await copyEntry(moves, join(from, entry.path), join(to, entry.path), entry);
    }
  };
  // All must have stopped before a failure lets the caller remove the folder.
  for (const result of await Promise.allSettled(Array.from({ length: PARALLEL_COPIES }, work)))
    if (result.status === 'rejected') throw result.reason;
}

// The variables that make the tools in a scratch copy use the copy's code, and leave the checkout's alone.

/**
 * An interpreter outside the project is not copied, and its editable installs name the checkout. Python runs this
 * file at start-up, after they have added their folders (`.pth` files) and their import hooks (setuptools, hatch).
 */
const siteCustomize = (original: string, copy: string): string => `
import importlib.machinery, importlib.util, os, sys

ORIGINAL, COPY = ${JSON.stringify(original)}, ${JSON.stringify(copy)}

def within(path, folder):
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)

def moved(path):
    if not os.path.isabs(path) or not within(path, ORIGINAL) or within(path, COPY):
        return path
    if any(within(path, prefix) and within(prefix, ORIGINAL) for prefix in (sys.prefix, sys.base_prefix)):
        return path
    return os.path.normpath(os.path.join(COPY, os.path.relpath(os.path.realpath(path), ORIGINAL)))

class Redirected:
    def __init__(self, finder):
        self.finder = finder

    def __getattr__(self, name):
        return getattr(self.finder, name)

    def find_spec(self, name, path=None, target=None):
        spec = self.finder.find_spec(name, path, target)
        if spec is None or not spec.origin or moved(spec.origin) == spec.origin:
            return spec
        origin = moved(spec.origin)
        return importlib.util.spec_from_file_location(name, origin) if os.path.exists(origin) else None

here = os.path.dirname(__file__)
sys.path[:] = [moved(path) for path in sys.path if path != here]
sys.meta_path[:] = [
    Redirected(finder) if "editable" in getattr(finder, "__module__", "") else finder for finder in sys.meta_path
]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        for package, path in getattr(module, "MAPPING", {}).items():
            module.MAPPING[package] = moved(path)
        for paths in getattr(module, "NAMESPACES", {}).values():
            paths[:] = map(moved, paths)

# This file hides the interpreter's own one.
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
`;

/** Such as PATH and VIRTUAL_ENV, where they name something that was copied. */
function movedVariables(moves: Moves): NodeJS.ProcessEnv {
  const move = (path: string): string => {
    const moved = isAbsolute(path) && path.length < 256 && movedPath(moves, path);
    return moved && lstat(moved) ? moved : path;
  };
  return Object.fromEntries(
    Object.entries(process.env)
      .map(([name, value = '']) => [name, value.split(delimiter).map(move).join(delimiter)] as const)
      .filter(([name, value]) => value !== process.env[name]),
  );
}

/** Poetry names an environment after the project's path, so in a copy it would make an empty one. */
async function poetryEnvironment(cwd: string): Promise<string | undefined> {
  let path = '';
  const onStdout = (text: string): void => {
    path += text;
  };
  const result = await runCommand('poetry env info --path', { cwd, timeoutSeconds: 30, onStdout });
  return succeeded(result) ? path.trim() : undefined;
}

/** `folder` is for files that the variables name. */
export async function envInCopy(moves: Moves, folder: string): Promise<NodeJS.ProcessEnv> {
  const [original = '', copy = ''] = moves.entries().next().value ?? [];
  const env = movedVariables(moves);
  const has = (path: string): boolean => lstat(join(copy, path)) !== undefined;
  writeAtomic(join(folder, 'sitecustomize.py'), siteCustomize(original, copy), { durable: false });
  env.PYTHONPATH = [folder, env.PYTHONPATH ?? process.env.PYTHONPATH].filter(Boolean).join(delimiter);
  // `uv run` would first install the copy into the environment, which may be the person's own.
  if (has('.venv') || process.env.VIRTUAL_ENV || process.env.UV_PROJECT_ENVIRONMENT) env.UV_NO_SYNC = '1';
  if (has('poetry.lock') && !has('.venv') && !process.env.VIRTUAL_ENV)
    env.VIRTUAL_ENV = await poetryEnvironment(original);
  // In a target folder that both share, cargo takes what it built from the one for the other.
  env.CARGO_TARGET_DIR = env.CARGO_BUILD_BUILD_DIR = join(copy, 'target');
  return env;
}
