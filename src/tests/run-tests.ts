// Runs a test command with every runner listening, and joins what they read.

import { mkdirSync, realpathSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, relative, resolve } from 'node:path';
import {
  type CommandOptions,
  type CommandResult,
  runCommand,
  shellQuote,
  stat,
  withTempFolder,
} from '../repo/index.ts';
import { bun } from './runners/bun.ts';
import { cargo } from './runners/cargo.ts';
import { ctest } from './runners/ctest.ts';
import { deno } from './runners/deno.ts';
import { go } from './runners/go.ts';
import { withoutClock } from './runners/identity.ts';
import { ava, jest, mocha, nodeTest, playwright, vitest } from './runners/javascript.ts';
import { junit } from './runners/junit.ts';
import { phpunit } from './runners/phpunit.ts';
import { pytest, unittest } from './runners/pytest.ts';
import { minitest, rspec } from './runners/ruby.ts';
import type { Launch, Listener, LoadFailure, Reading, ReportFault, Runner, TestResult } from './runners/runner.ts';
import { tap } from './runners/tap.ts';

// A new runner is one file in this folder that exports a `Runner`, and one entry in this list.

export const RUNNERS: readonly Runner[] = [
  ...[nodeTest, vitest, jest, mocha, ava, playwright, bun, deno],
  ...[pytest, unittest, rspec, minitest, phpunit, go, cargo, ctest],
  ...[junit, tap],
];

/** A task runner would replay an earlier run's output, and start no test. */
const NO_TASK_CACHE = { TURBO_FORCE: 'true', NX_SKIP_NX_CACHE: 'true' };

// Saves how a runner was launched, so that it can be started again later or in another folder.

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

// A runner that we read ourselves may print TAP or write JUnit as well. Its tests must count once.

export interface RunnerReading extends Reading {
  readonly runner: Runner;
}

const MAX_WORDS = 40;

const wordsOf = (text: string): string[] => (text.match(/[\p{L}\p{N}]+/gu) ?? []).slice(-MAX_WORDS);

/** A report may list groups and files as if they were tests. */
function titlesOf(readings: readonly Reading[]): Set<string> {
  const parts = new Set<string>();
  for (const { tests, loadFailures, groups = [] } of readings) {
    for (const group of groups) parts.add(group);
    for (const { file, name } of tests) for (const part of [file ?? name, ...name.split(/ > |::/)]) parts.add(part);
    for (const { blocks } of loadFailures) for (const file of blocks) parts.add(file);
  }
  return new Set(parts.values().map((part) => wordsOf(part).join(' ')));
}

/** Formats join a test's groups and title in their own ways, but all of them end with the title. */
function endsWithOneOf(titles: ReadonlySet<string>, { name }: TestResult): boolean {
  const words = wordsOf(name);
  return words.some((_, start) => titles.has(words.slice(start).join(' '))) || (words.length === 0 && titles.has(''));
}

/** `report` is the setting: a fault in the file that the person named always counts. */
export function withoutRepeats(readings: readonly RunnerReading[], report: string | undefined): RunnerReading[] {
  const kept = readings.filter(({ runner }) => !runner.isGeneric);
  for (const reading of readings.filter(({ runner }) => runner.isGeneric)) {
    const titles = titlesOf(kept);
    const fresh = reading.tests.filter((test) => !endsWithOneOf(titles, test));
    const known = kept.reduce((sum, { tests }) => sum + tests.length, 0);
    const isEmpty = reading.tests.length === 0;
    if (kept.length === 0 || (isEmpty && reading.faults.length > 0)) kept.push(reading);
    else if (fresh.some(({ status }) => status !== 'skipped')) {
      // One stream may mix two runners, but a few shared titles can be a coincidence.
      const holdsBoth = (reading.tests.length - fresh.length) * 2 > known;
      kept.push(holdsBoth ? { ...reading, tests: fresh } : reading);
    } else {
      const faults = reading.faults.filter((fault) => report !== undefined && fault.report.includes(report));
      if (faults.length > 0) kept.push({ ...reading, tests: [], loadFailures: [], faults });
    }
  }
  return kept;
}

const KEPT_OUTPUT = 256 * 1024;

/** `env` has only what the command itself set, and paths into the run's folder begin with ROOT_MARK. */
export interface KeptLaunch extends Launch {
  readonly runner: string;
}

/** Plain data, so that it can be kept as JSON. */
export interface TestRun extends CommandResult {
  /** The runners that were read test by test. With none, only the exit code is known. */
  readonly runners: readonly string[];
  /** No two have the same file and name. */
  readonly tests: readonly TestResult[];
  readonly loadFailures: readonly LoadFailure[];
  readonly faults: readonly ReportFault[];
  readonly launches: readonly KeptLaunch[];
}

export interface TestOptions extends CommandOptions {
  readonly report?: string;
}

export const testId = ({ file, name }: TestResult): string => (file === undefined ? name : `${file} > ${name}`);

/** Numbers the second and later tests of one file and name. */
function numbered(tests: readonly TestResult[]): TestResult[] {
  const counts = new Map<string, number>();
  return tests.map((test) => {
    let [unique, count] = [test, counts.get(testId(test)) ?? 1];
    while (counts.has(testId(unique))) unique = { ...test, name: `${test.name} #${++count}` };
    counts.set(testId(unique), 1).set(testId(test), count);
    return unique;
  });
}

/** Names and messages must be the same in the checkout and in a scratch copy. */
function withoutRoot(root: string): <T extends { readonly name?: string; readonly message?: string }>(item: T) => T {
  const [inside, itself] = [folderPattern(root, '[\\\\/]'), folderPattern(root)];
  const clean = (text: string): string =>
    text.replaceAll(`file://${root}`, root).replace(inside, '').replace(itself, '.');
  return (item) => {
    const { name, message } = item;
    if (!name?.includes(root) && !message?.includes(root)) return item;
    return { ...item, ...(name && { name: clean(name) }), ...(message && { message: clean(message) }) };
  };
}

/** `folder` is where the command starts. File paths are still relative to `options.cwd`. */
function runIn(folder: string, command: string, options: TestOptions): Promise<TestRun> {
  return withTempFolder('adlc-pi-run-', async (scratch) => {
    const root = realpathSync(options.cwd);
    const inherited = { ...process.env, ...options.env };
    const added: NodeJS.ProcessEnv = { ...NO_TASK_CACHE };
    const listeners = new Map<Runner, Listener>();
    for (const [index, runner] of RUNNERS.entries()) {
      const own = join(scratch, String(index));
      mkdirSync(own);
      const context = { root, folder: own, env: { ...inherited, ...added }, report: options.report };
      const listener = await runner.listen(context);
      listeners.set(runner, listener);
      Object.assign(added, listener.env);
    }
    const onStdout = (text: string): void => {
      for (const listener of listeners.values()) listener.onStdout?.(text);
      options.onStdout?.(text);
    };
    const result = await runCommand(command, { ...options, cwd: folder, env: { ...options.env, ...added }, onStdout });
    const all: RunnerReading[] = [];
    for (const [runner, listener] of listeners) {
      const reading = await listener.read(result);
      if (reading) all.push({ ...reading, runner });
    }
    const readings = withoutRepeats(all, options.report);
    const clean = withoutRoot(root);
    return {
      ...result,
      // Copied, since a slice would keep all of the output in memory.
      output: Buffer.from(result.output.slice(-KEPT_OUTPUT)).toString(),
      truncated: result.truncated || result.output.length > KEPT_OUTPUT,
      runners: readings.map(({ runner }) => runner.name),
      tests: numbered(
        readings
          .flatMap(({ tests }) => tests)
          .map(clean)
          .map(withoutClock),
      ),
      loadFailures: readings.flatMap(({ loadFailures }) => loadFailures).map(clean),
      faults: readings.flatMap(({ faults }) => faults),
      launches: readings.flatMap(({ runner, launches }) =>
        launches.map((launch) => ({ ...keepLaunch(launch, { root, scratch, inherited, added }), runner: runner.name })),
      ),
    };
  });
}

export const runTests = (command: string, options: TestOptions): Promise<TestRun> =>
  runIn(options.cwd, command, options);

/** Starts one runner alone, as an earlier run saw it start. `files` are test files that did not exist then. */
export function runAlone(launch: KeptLaunch, files: readonly string[], options: TestOptions): Promise<TestRun> {
  const { argv, cwd, env } = restoreLaunch(launch, realpathSync(options.cwd), files);
  return runIn(cwd, argv.map(shellQuote).join(' '), { ...options, env: { ...options.env, ...env } });
}
