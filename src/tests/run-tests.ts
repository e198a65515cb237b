// Runs a test command with every runner listening, and joins what they read.
import { mkdirSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { withTempFolder } from '../repo/base-temp-folder.ts';
import { type CommandOptions, type CommandResult, runCommand } from '../repo/processes.ts';
import { shellQuote } from '../repo/text.ts';
import { RUNNERS } from './adapters-index.ts';
import type { Launch, Listener, LoadFailure, ReportFault, Runner, TestResult } from './runners/runner.ts';
import { folderPattern, keepLaunch, restoreLaunch } from './runners-launches.ts';
import { type RunnerReading, withoutRepeats } from './runners-repeats.ts';

export { ROOT_MARK } from './runners-launches.ts';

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
    const added: NodeJS.ProcessEnv = {};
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
      tests: numbered(readings.flatMap(({ tests }) => tests).map(clean)),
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
