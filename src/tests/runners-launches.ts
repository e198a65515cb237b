// Saves how a runner was launched, so that it can be started again later or in another folder.
import { basename, delimiter, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { stat } from '../repo/files.ts';
import type { Launch } from './runners/runner.ts';

/** A placeholder for the run's folder, so that a saved launch also works in a scratch copy. */
export const ROOT_MARK = '\0root\0';

/** Shells and runCommand set these by themselves. */
const AMBIENT = /^(_|PWD|OLDPWD|SHLVL|CI|ADLC_COMMAND_\w+)$/;

export interface Surroundings {
  readonly root: string;
  /** The folder with the listeners' files. */
  readonly scratch: string;
  readonly inherited: NodeJS.ProcessEnv;
  /** The variables that the listeners set. */
  readonly added: NodeJS.ProcessEnv;
}

/** Matches the folder, and not another whose name begins the same. */
export const folderPattern = (folder: string, then = ''): RegExp =>
  new RegExp(`(?<![\\w.-])${folder.replace(/[^\w/]/g, '\\$&')}(?![\\w.-])${then}`, 'g');

/** Undefined where the command did not set the variable itself. */
function ownValue(name: string, value: string, { scratch, inherited, added }: Surroundings): string | undefined {
  if (AMBIENT.test(name)) return undefined;
  const ours = added[name];
  const clean = (ours ? value.replace(ours, () => inherited[name] ?? '') : value)
    .split(delimiter)
    .filter((part) => !part.includes(scratch))
    .join(delimiter);
  return clean === inherited[name] || (clean === '' && value !== '') ? undefined : clean;
}

function mapLaunch({ argv, cwd, env }: Launch, change: (text: string) => string): Launch {
  const entries = Object.entries(env).map(([name, value]) => [name, value && change(value)]);
  return { argv: argv.map(change), cwd: change(cwd), env: Object.fromEntries(entries) };
}

export function keepLaunch(launch: Launch, surroundings: Surroundings): Launch {
  const own = Object.entries(launch.env)
    .map(([name, value]) => [name, value && ownValue(name, value, surroundings)])
    .filter(([name, value]) => value !== undefined && value !== surroundings.inherited[name as string]);
  const root = folderPattern(surroundings.root);
  return mapLaunch({ ...launch, env: Object.fromEntries(own) }, (text) => text.replace(root, ROOT_MARK));
}

/** `.test.js` of `a.test.js`, and `.js` of `a.js`. */
const endingOf = (path: string): string => /(\.(test|spec))?\.[^.]+$/.exec(basename(path))?.[0] ?? '';

/** Adapts a saved launch to `root`. If a shell glob listed its test files, `files` are added as that glob would. */
export function restoreLaunch(kept: Launch, root: string, files: readonly string[]): Launch {
  const launch = mapLaunch(kept, (text) => text.replaceAll(ROOT_MARK, () => root));
  const argv = [...launch.argv];
  const pathOf = (word: string): string => resolve(launch.cwd, word);
  for (const path of files.map((file) => join(root, file))) {
    if (argv.some((word) => pathOf(word) === path)) continue;
    const last = argv.findLastIndex(
      (word, index) =>
        index > 0 &&
        !/^(-r|-c|--(require|import|loader|config|file|ignore|exclude))$/.test(argv[index - 1] ?? '') &&
        dirname(pathOf(word)) === dirname(path) &&
        endingOf(word) === endingOf(path) &&
        !/[*?{]/.test(word),
    );
    if (last !== -1) argv.splice(last + 1, 0, isAbsolute(argv[last] ?? '') ? path : relative(launch.cwd, path));
  }
  // The glob would no longer list a deleted test file.
  const isGone = (word: string): boolean =>
    /^[^-*?{][^*?{]*\/[^*?{]*\.(test|spec)\.\w+$/.test(word) && !stat(pathOf(word));
  return { ...launch, argv: argv.filter((word) => !isGone(word)) };
}
