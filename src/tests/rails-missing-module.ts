// A rail may import what does not exist yet. It may not import what the ticket has no way to add, as with a wrong path.
import { posix } from 'node:path';
import { parentOf } from '../repo/base-paths.ts';
import type { Globs } from '../repo/glob.ts';
import { isManifest } from '../ticket/state-companions.ts';
import type { LoadFailure } from './runners/runner.ts';

const ENDINGS = ['', '.js', '.mjs', '.cjs', '.jsx', '.ts', '.mts', '.cts', '.tsx', '.json', '/index.js', '/index.ts'];

export interface Supplies {
  readonly scope: Globs;
  /** The repository's files. */
  readonly paths: readonly string[];
  /** An ignored file may be one that a build step makes. */
  isIgnored(path: string): boolean;
}

/** False only where the message names a module and it is certain that the scope cannot bring it. */
export function canSupply({ file, message }: LoadFailure, { scope, paths, isIgnored }: Supplies): boolean {
  const wanted = /(?:Cannot find (?:module|package)|No module named) '([^']+)'/.exec(message)?.[1];
  if (wanted === undefined || file === undefined) return true;
  const mayAdd = (path: string): boolean => scope.matches(path) || isIgnored(path);
  const mayAddScript = (path: string): boolean =>
    ENDINGS.some((ending) => mayAdd(path.replace(/\.[cm]?jsx?$/, '') + ending));
  if (wanted.startsWith('.')) return mayAddScript(posix.join(parentOf(file), wanted));
  if (/\/.*\.[cm]?[jt]sx?$/.test(wanted) && !/^\W/.test(wanted))
    return mayAddScript(wanted) || mayAddScript(`src/${wanted}`);
  // A bare name is a dependency, unless it is an alias or one of the repository's own folders.
  const [name = ''] = wanted.split(/[./]/);
  const isOwn = (path: string): boolean => path.split(/[./]/).includes(name);
  return (
    /^\W/.test(name) ||
    [...paths, ...scope.readings.map(({ pattern }) => pattern)].some(isOwn) ||
    paths.some((path) => isManifest(path) && scope.matches(path)) ||
    (file.endsWith('.py') && ['', 'src/', 'lib/'].some((folder) => scope.matches(`${folder}${name}.py`)))
  );
}
