// What the adapters share to read a runner's report.

import { execFile } from 'node:child_process';
import { copyFileSync, createReadStream, existsSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import {
  isInstalled,
  listNames,
  packagePath,
  printable,
  readText,
  repoPath,
  shellQuote,
  stat,
  writeAtomic,
} from '../../repo/index.ts';
import {
  causeOf,
  type Launch,
  type LoadFailure,
  type Reading,
  type RunContext,
  type Runner,
  type TestResult,
} from './runner.ts';

const MAX_MESSAGE = 2000;
const TEST_MARKS = [
  'ADLC_PI_IN_TEST',
  'PYTEST_CURRENT_TEST',
  'NODE_TEST_CONTEXT',
  'JEST_WORKER_ID',
  'VITEST_WORKER_ID',
];

/** Variables that mark a runner as started by a test. Those already set for the command are left out. */
export const testMarks = (env: Readonly<NodeJS.ProcessEnv>): string[] => TEST_MARKS.filter((name) => !env[name]);

/** A hook that is copied into the run's own folder finds its settings, and writes its reports, beside itself. */
export function copyHook(name: string, folder: string): string {
  copyFileSync(packagePath('src', 'tests', 'runners', 'hooks', name), join(folder, name));
  return join(folder, name);
}

/** Cached, because a large report names the same few files many times. */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const known = new Map<string, T>();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key) as T;
}

/** Gives a report's paths from the root, and undefined for those outside it. */
export const pathsFrom = (root: string): ((path: string) => string | undefined) =>
  memoize((path) => repoPath(root, resolve(root, path)));

export const linesOf = (path: string): AsyncIterable<string> =>
  createInterface({ input: createReadStream(path), crlfDelay: Number.POSITIVE_INFINITY });

/** Undefined for a line of plain text, or one that was cut off. */
export function eventOf<Event>(line: string): Event | undefined {
  try {
    return line.startsWith('{"') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps both ends of a long text: a crash gives its reason first, and a test that logs gives it last. */
export const shorten = (text: string): string =>
  text.length <= MAX_MESSAGE ? text : `${text.slice(0, MAX_MESSAGE / 2 - 1)}…${text.slice(-MAX_MESSAGE / 2)}`;

export const toMessage = (text: string): string => shorten(printable(text).trim()).toWellFormed();

export function joinReadings(all: readonly (Reading | undefined)[]): Reading | undefined {
  const readings = all.filter((reading) => reading !== undefined);
  if (readings.length === 0) return undefined;
  return {
    tests: readings.flatMap(({ tests }) => tests),
    loadFailures: readings.flatMap(({ loadFailures }) => loadFailures),
    faults: readings.flatMap(({ faults }) => faults),
    launches: readings.flatMap(({ launches }) => launches),
  };
}

// Records a tool that takes no test options from the environment, through a wrapper of the same name on PATH.

/** One start of the tool, as hooks/record.mjs saved it. */
export interface Recording {
  readonly launch: Launch;
  /** The files with its output. */
  readonly stdout: string;
  readonly stderr: string;
  /** Undefined where it was stopped before it ended. */
  readonly code?: number;
}

type Reader = (recording: Recording, root: string) => Promise<Reading | undefined>;

function script(tool: string, testCall: string, bin: string, reports: string, marks: readonly string[]): string {
  const record = [process.execPath, packagePath('src', 'tests', 'runners', 'hooks', 'record.mjs'), reports, tool];
  // A script of `bun run` may call `bun test`, so there the wrapper stays on PATH.
  const passOn = tool === 'bun' ? 'real=$(command -v bun); PATH=$whole; exec "$real" "$@"' : `exec ${tool} "$@"`;
  return `#!/bin/sh
bin=${shellQuote(bin)} whole=$PATH
PATH=":$PATH:"
while :; do case $PATH in *":$bin:"*) PATH="\${PATH%%":$bin:"*}:\${PATH#*":$bin:"}" ;; *) break ;; esac; done
PATH=\${PATH#:}
PATH=\${PATH%:}
[ -z "${marks.map((name) => `$${name}`).join('')}" ] && case "$* " in ${testCall}) exec ${record.map(shellQuote).join(' ')} "$@" ;; esac
${passOn}
`;
}

/** Puts the wrapper first on PATH, but only if the tool is installed, so that `command -v` still tells the truth. */
export function installShim(
  tool: string,
  { root, folder, env }: RunContext,
  text: (bin: string) => string,
): NodeJS.ProcessEnv {
  if (process.platform === 'win32' || !isInstalled(tool, root, env.PATH)) return {};
  const bin = join(folder, 'bin');
  writeAtomic(join(bin, tool), text(bin), { mode: 0o755, durable: false });
  return { PATH: `${bin}${delimiter}${env.PATH}` };
}

/** `testCall` is a shell `case` pattern for the arguments, each followed by a space, of a call that runs tests. */
export const shimmedRunner = (tool: 'go' | 'cargo' | 'bun' | 'deno', testCall: string, read: Reader): Runner => ({
  name: tool,
  listen: (context) => ({
    env: installShim(tool, context, (bin) => script(tool, testCall, bin, context.folder, testMarks(context.env))),
    async read() {
      const readings: (Reading | undefined)[] = [];
      for (const name of listNames(context.folder)) {
        const path = (file: string): string => join(context.folder, name, file);
        if (!stat(path('stderr'))) continue;
        const code = readText(path('code'));
        const launch: Launch = JSON.parse(readText(path('launch')) ?? '');
        const recording = { launch, stdout: path('stdout'), stderr: path('stderr'), code: code ? +code : undefined };
        readings.push(await read(recording, context.root));
      }
      return joinReadings(readings);
    },
  }),
});

/** Runs a program in the launch's folder and environment, and returns its output even if it fails. */
export function ask({ cwd, env }: Launch, program: string, args: readonly string[]): Promise<string> {
  const options = { cwd, env: { ...env, ADLC_PI_IN_TEST: '1' }, maxBuffer: 2 ** 28, timeout: 60_000 };
  return new Promise((resolve) => execFile(program, args, options, (_error, stdout) => resolve(stdout)));
}

// TAP and JUnit give names without saying which of them are files, so we look them up.

/** Looks up the file that a name stands for, once for each name. */
export const fileFinder = (root: string): ((name: string) => string | undefined) => {
  const find = memoize((name) => {
    const path = resolve(root, name.replace(/^file:\/\//, ''));
    // A title may not be a valid path. `stat` would throw on it, while `existsSync` returns false.
    return existsSync(path) && stat(path)?.isFile() ? repoPath(root, path) : undefined;
  });
  return (name) => (name.length <= 255 && /\.[a-z]\w*$/i.test(name) ? find(name) : undefined);
};

/** Runners report a file that did not load as one failed test, named after the file. */
function asLoadFailure({ file, name, status, message = '' }: TestResult): LoadFailure | undefined {
  if (status !== 'failed' || file === undefined || name !== file) return undefined;
  const cause = causeOf(message);
  return cause === 'other' ? undefined : { file, cause, message, blocks: [file] };
}

export const splitLoadFailures = (results: readonly TestResult[]): Pick<Reading, 'tests' | 'loadFailures'> => ({
  tests: results.filter((result) => !asLoadFailure(result)),
  loadFailures: results.flatMap((result) => asLoadFailure(result) ?? []),
});
