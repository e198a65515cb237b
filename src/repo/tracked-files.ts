// A copy of git's index. It says what the committed files held when it was taken, and lets git find what has changed since.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { lstat, parentOf } from './files.ts';
import { asCheckedOut, at, commitOf, git, gitBytes, gitList, type Repo } from './git.ts';
import { SUBMODULE } from './tree.ts';

export interface TrackedFiles {
  /** The folders that hold tracked files, the root included. */
  readonly folders: ReadonlySet<string>;
  /** Tracked files that have no entry: they are staged or unmerged, or git was told not to look at them. */
  readonly unsure: ReadonlySet<string>;
  /** Whether git trusts the executable bit here. */
  readonly hasModes: boolean;
  entryOf(path: string): { mode: number; blob: string } | undefined;
  below(folder: string): Iterable<string>;
  /** Tracked files whose stats have moved, and whatever is untracked, ignored or not. An untracked folder is one path. */
  suspects(): Promise<string[]>;
  /** The bytes that a file had on disk, which a filter or CRLF may have made differ from its blob's. */
  asOnDisk(path: string, blob: Buffer): Promise<Buffer>;
}

// A row is `<flag> <mode> <id> <stage>\t<path>\0`, and rows are sorted by their paths' bytes. They stay in one string,
// with a character for each byte: at 100,000 files, a string or two for each would grow pi's heap for good.
const BEFORE_MODE = 'H '.length;
const BEFORE_ID = 'H 100644 '.length;
const AFTER_ID = ' 0\t'.length;

const decoded = (bytes: string): string => Buffer.from(bytes, 'latin1').toString();
/** On macOS a name may be on disk in either Unicode form, and git stores the composed one. */
const encoded = (path: string): string =>
  Buffer.from(process.platform === 'darwin' ? path.normalize() : path).toString('latin1');

/** Copies the index to `indexFile`. Undefined where nothing is committed. */
export async function readTrackedFiles(checkout: Repo, indexFile: string): Promise<TrackedFiles | undefined> {
  const index = checkout.gitDir && join(checkout.gitDir, 'index');
  const head = index && lstat(index) && commitOf(checkout, 'HEAD');
  if (!index || !head) return undefined;
  // Git tells by the index's own time which files changed too soon for their stats to show it.
  cpSync(index, indexFile, { preserveTimestamps: true });
  const repo = { ...checkout, indexFile };
  const [rows, staged, fileMode] = await Promise.all([
    gitBytes(repo, ['ls-files', '-z', '--stage', '-v']).then((bytes) => bytes.toString('latin1')),
    gitList(repo, ['diff-index', '-z', '--cached', '--name-only', '--ignore-submodules', head]),
    git(repo, ['config', '--type=bool', '--default=true', 'core.fileMode']),
  ]);
  const idEnd = rows.indexOf(' ', BEFORE_ID);
  const starts: number[] = [];
  for (let start = 0; start < rows.length; start = rows.indexOf('\0', start) + 1) starts.push(start);
  const startOf = (row: number): number => starts[row] ?? rows.length;
  const pathAt = (row: number): string => rows.slice(startOf(row) + idEnd + AFTER_ID, startOf(row + 1) - 1);

  const [folders, unsure] = [new Set(['']), new Set(staged)];
  let [lastFolder, isPresent] = ['', true];
  for (let row = 0; row < starts.length; row++) {
    const [path, isPlain] = [pathAt(row), rows[startOf(row)] === 'H'];
    if (parentOf(path) !== lastFolder || (isPlain && !isPresent)) {
      lastFolder = parentOf(path);
      // Most of a sparse checkout is not there.
      isPresent = isPlain || lstat(at(repo, decoded(lastFolder))) !== undefined;
      for (let folder = decoded(lastFolder); isPresent && !folders.has(folder); folder = parentOf(folder))
        folders.add(folder);
    }
    if (!isPlain && isPresent) unsure.add(decoded(path));
  }

  const firstRowFrom = (wanted: string): number => {
    let [low, high] = [0, starts.length];
    while (low < high) {
      const row = (low + high) >> 1;
      if (pathAt(row) < wanted) low = row + 1;
      else high = row;
    }
    return low;
  };

  const entryOf: TrackedFiles['entryOf'] = (path) => {
    const wanted = encoded(path);
    const row = firstRowFrom(wanted);
    const start = startOf(row);
    const mode = rows.slice(start + BEFORE_MODE, start + BEFORE_ID - 1);
    if (pathAt(row) !== wanted || rows[start] !== 'H' || mode === SUBMODULE || unsure.has(path)) return undefined;
    return { mode: Number.parseInt(mode, 8), blob: rows.slice(start + BEFORE_ID, start + idEnd) };
  };

  return {
    folders,
    unsure,
    hasModes: fileMode.trim() === 'true',
    entryOf,
    *below(folder) {
      const prefix = folder === '' ? '' : `${encoded(folder)}/`;
      for (let row = firstRowFrom(prefix); row < starts.length && pathAt(row).startsWith(prefix); row++)
        yield decoded(pathAt(row));
    },
    async suspects() {
      const lists = await Promise.all([
        gitList(repo, ['diff-files', '-z', '--name-only', '--ignore-submodules']),
        gitList(repo, ['ls-files', '-z', '--others', '--directory']),
      ]);
      return lists.flat().map((path) => path.replace(/\/$/, ''));
    },
    async asOnDisk(path, blob) {
      const stats = await git(repo, ['ls-files', '--debug', '--', `:(literal)${path}`]);
      if (Number(/^ {2}size: (\d+)/m.exec(stats)?.[1]) === blob.length) return blob;
      return asCheckedOut(repo, path, `${entryOf(path)?.blob}`);
    },
  };
}
