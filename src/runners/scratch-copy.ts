// A throw-away copy of the project, so that an experiment never touches the person's files.
import { constants, copyFileSync, mkdirSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { AdlcError, attempt } from '../base/errors.ts';
import { listDir, listNames, lstat, MIB, writeAtomic } from '../base/files.ts';
import { repoPath } from '../base/paths.ts';
import { withTempFolder } from '../base/temp-folder.ts';
import { readFromDisk, readFromTree } from '../workspace/checkpoint.ts';
import { gitList } from '../workspace/git.ts';
import { isOurs } from '../workspace/layout.ts';
import { modeOf, SUBMODULE, SYMLINK, type Tree } from '../workspace/tree.ts';
import { at, type Workspace } from '../workspace/workspace.ts';

const PREFIX = 'adlc-pi-copy-';
const MAX_COPY_BYTES = 2048 * MIB;
const DEPENDENCIES = /(^|\/)(node_modules|\.?venv|vendor|\.yarn)\/$/;

/** Links each installed package. One that is a folder of this repository is linked to its copy. */
function linkDependencies(ws: Workspace, folder: string, copy: string): void {
  mkdirSync(join(copy, folder), { recursive: true });
  for (const entry of listDir(at(ws, folder))) {
    const path = `${folder}${entry.name}`;
    const target = entry.isSymbolicLink()
      ? repoPath(ws.root, attempt(() => realpathSync(at(ws, path))).value ?? at(ws, path))
      : undefined;
    if (entry.name.startsWith('@')) linkDependencies(ws, `${path}/`, copy);
    else if (!/^\.(cache|vite)/.test(entry.name))
      symlinkSync(
        target !== undefined && !target.includes('node_modules') && target !== path ? join(copy, target) : at(ws, path),
        join(copy, path),
        'junction',
      );
  }
}

async function fill(ws: Workspace, copy: string, current: Tree, wanted: Tree): Promise<void> {
  const paths = [...wanted.keys()].filter((path) => !isOurs(path));
  const older = await readFromTree(
    ws,
    wanted,
    paths.filter((path) => wanted.get(path) !== current.get(path)),
    64 * MIB,
  );
  const ignored = (
    await gitList(ws, ['ls-files', '-z', '--others', '--ignored', '--exclude-standard', '--directory'])
  ).filter((path) => !isOurs(path));
  const smallIgnored = ignored.filter(
    (path) =>
      !path.endsWith('/') &&
      !wanted.has(path) &&
      lstat(at(ws, path))?.isFile() &&
      (lstat(at(ws, path))?.size ?? 0) < MIB,
  );
  let total = 0;
  for (const path of [...paths, ...smallIgnored]) {
    const [mode, target] = [modeOf(wanted.get(path) ?? ''), join(copy, path)];
    const bytes = older.get(path);
    const size = bytes?.length ?? (wanted.get(path) === current.get(path) ? lstat(at(ws, path))?.size : undefined);
    if (size === undefined) continue;
    total += size;
    if (total > MAX_COPY_BYTES)
      throw new AdlcError(`The project is larger than ${MAX_COPY_BYTES / MIB} MiB, too large to copy.`);
    mkdirSync(dirname(target), { recursive: true });
    if (mode === SUBMODULE) symlinkSync(at(ws, path), target, 'junction');
    else if (mode === SYMLINK) symlinkSync(bytes ?? readFromDisk(ws, path, MIB) ?? '', target);
    else if (bytes) writeFileSync(target, bytes, { mode: mode === '100755' ? 0o755 : 0o644 });
    else copyFileSync(at(ws, path), target, constants.COPYFILE_FICLONE);
  }
  for (const folder of ignored.filter((path) => DEPENDENCIES.test(path))) linkDependencies(ws, folder, copy);
}

export interface ScratchCopy {
  readonly root: string;
  /** Variables to add to the environment of a command that runs there. */
  readonly env: NodeJS.ProcessEnv;
}

/** Runs `action` on a copy of the tree `wanted`, with `contents` laid over it. `current` is the work tree as it is. */
export function withCopy<T>(
  ws: Workspace,
  current: Tree,
  wanted: Tree,
  action: (copy: ScratchCopy) => Promise<T>,
  contents: ReadonlyMap<string, Buffer> = new Map(),
): Promise<T> {
  return withTempFolder(PREFIX, async (root) => {
    await fill(ws, root, current, wanted);
    for (const [path, bytes] of contents) writeAtomic(join(root, path), bytes, { durable: false });
    const PYTHONPATH = [join(root, 'src'), root, process.env.PYTHONPATH].filter(Boolean).join(delimiter);
    return action({ root, env: { PYTHONPATH } });
  });
}
