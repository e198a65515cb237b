// `init` runs the test command that it has found, and tries the next likeliest where that shows no test.

import {
  CONFIG,
  describeEnding,
  type Host,
  loadSettings,
  oneLine,
  plural,
  reportPathOf,
  succeeded,
} from '../../src/repo/index.ts';
import { findTestCommands, readTestCommand, runTests, type TestRun } from '../../src/tests/index.ts';

/** Setting up must stay quick. `doctor --tests` has no such limit. */
const TRIAL_SECONDS = 25;
const MAX_TRIALS = 4;
const DOCTOR = '`adlc-pi doctor --tests`';

export interface CommandTrial {
  readonly command: string;
  readonly isProven: boolean;
  /** What came of running it. */
  readonly text: string;
}

const testsRun = ({ tests }: TestRun): number =>
  tests.filter(({ status }) => status === 'passed' || status === 'failed').length;

function describe(run: TestRun): string {
  const count = testsRun(run);
  const failed = run.tests.filter(({ status }) => status === 'failed').length;
  if (run.ending === 'timed out' || run.ending === 'aborted')
    return `The test command was stopped before its end, having ${count > 0 ? `run ${plural(count, 'test')}` : 'shown no test'}. ${DOCTOR} runs all of it.`;
  const ending = oneLine(describeEnding(run), 300);
  if (count === 0)
    return `No test was seen when it was run: ${ending} ${DOCTOR} says more. If it is the wrong command, set "test" in ${CONFIG}.`;
  const outcome = succeeded(run) && failed === 0 ? '' : `, of which ${failed} failed: ${ending}`;
  return `It ran ${plural(count, 'test')}, read one by one${outcome || '.'}`;
}

/** Undefined where no command is found. */
export async function tryTestCommands({ ws, signal, progress }: Host): Promise<CommandTrial | undefined> {
  const [first, ...others] = findTestCommands(ws);
  if (first === undefined) return undefined;
  const isSafe = (command: string): boolean => readTestCommand(ws, command).isSafe;
  if (!isSafe(first)) {
    const text = `No test was seen: the command may install, publish or rewrite something, so it was not run. ${DOCTOR} runs it.`;
    return { command: first, isProven: false, text };
  }
  const deadline = Date.now() + Math.min(TRIAL_SECONDS, loadSettings(ws).timeoutSeconds) * 1000;
  const run = (command: string): Promise<TestRun> => {
    progress?.([`Trying \`${oneLine(command)}\``]);
    const timeoutSeconds = Math.max(1, Math.round((deadline - Date.now()) / 1000));
    return runTests(command, { cwd: ws.root, timeoutSeconds, report: reportPathOf(ws), signal });
  };
  let best = await run(first);
  for (const command of others.filter(isSafe).slice(0, MAX_TRIALS - 1)) {
    if (best.ending !== 'exited' || (testsRun(best) > 0 && succeeded(best)) || Date.now() > deadline) break;
    const next = await run(command);
    // A command that passes by leaving tests out is no better than one that fails.
    const isBetter = testsRun(best) === 0 || (succeeded(next) && testsRun(next) >= testsRun(best));
    if (isBetter && testsRun(next) > 0) best = next;
  }
  return { command: best.command, isProven: best.ending === 'exited' && testsRun(best) > 0, text: describe(best) };
}
