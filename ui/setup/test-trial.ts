// `init` runs the test command that it has found, and tries the next likeliest where that shows no test.

import { offerCensus } from '../../src/flow/index.ts';
import {
  CONFIG,
  contentRevision,
  describeEnding,
  type Host,
  isBadInput,
  messageOf,
  oneLine,
  plural,
  reportPathOf,
  succeeded,
  workspaceAt,
  workTree,
} from '../../src/repo/index.ts';
import {
  findTestCommands,
  readTestCommand,
  runTests,
  type ScratchCopy,
  type TestRun,
  type TestStatus,
  withCopy,
} from '../../src/tests/index.ts';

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

const countOf = ({ tests }: TestRun, wanted: TestStatus): number =>
  tests.filter(({ status }) => status === wanted).length;

function trialOf(run: TestRun): CommandTrial {
  const { command } = run;
  const [passed, failed] = [countOf(run, 'passed'), countOf(run, 'failed')];
  const tests = plural(passed + failed, 'test');
  const ending = oneLine(describeEnding(run), 300);
  const unproven = (text: string): CommandTrial => ({ command, isProven: false, text });
  if (run.ending === 'timed out' || run.ending === 'aborted')
    return unproven(
      `It was stopped before its end, having ${passed + failed > 0 ? `run ${tests}` : 'shown no test'}. ${DOCTOR} runs all of it.`,
    );
  if (passed + failed === 0)
    return unproven(
      `No test was seen when it was run (${ending}). ${DOCTOR} says more. If it is the wrong command, set "test" in ${CONFIG}.`,
    );
  if (failed > 0 || !succeeded(run))
    return unproven(`It ran ${tests}, of which ${failed} failed (${ending}). ${DOCTOR} says more.`);
  return { command, isProven: true, text: `It ran ${tests}, read one by one.` };
}

/** A command that passes by leaving tests out is no better than one that fails. */
function isBetter(next: TestRun, best: TestRun | undefined): boolean {
  const [passed, before] = [countOf(next, 'passed'), best ? countOf(best, 'passed') : 0];
  if (before === 0) return passed > 0 && (succeeded(next) || best !== undefined) && passed > countOf(next, 'failed');
  return succeeded(next) && passed >= before + (best ? countOf(best, 'failed') : 0);
}

/** Undefined where no command is found. The commands run in a copy, since tests may write among the project's files. */
export async function tryTestCommands({ ws, signal, progress }: Host): Promise<CommandTrial | undefined> {
  const commands = findTestCommands(ws);
  const [first] = commands;
  if (first === undefined) return undefined;
  const notRun = (why: string): CommandTrial => ({
    command: first,
    isProven: false,
    text: `No test was seen, because it was not run. ${why} ${DOCTOR} runs it.`,
  });
  const safe = commands.filter((command) => readTestCommand(ws, command).isSafe).slice(0, MAX_TRIALS);
  const deadline = Date.now() + TRIAL_SECONDS * 1000;
  async function bestIn({ root: cwd, env }: ScratchCopy): Promise<TestRun | undefined> {
    let best: TestRun | undefined;
    for (const command of safe) {
      progress?.([`Trying \`${oneLine(command)}\``]);
      const timeoutSeconds = Math.max(5, Math.round((deadline - Date.now()) / 1000));
      const run = await runTests(command, { cwd, env, timeoutSeconds, report: reportPathOf(ws), signal });
      if (command === first || isBetter(run, best)) best = run;
      if (run.ending !== 'exited' || Date.now() > deadline || (best && trialOf(best).isProven)) break;
    }
    // Named by what the copy holds now. So where the tests leave files, the census still runs in the checkout.
    if (best && trialOf(best).isProven)
      offerCensus(ws, contentRevision(ws, await workTree(workspaceAt(cwd, ws.env, ws.key))), best);
    return best;
  }
  try {
    const tree = safe.length > 0 && (await workTree(ws));
    const best = tree && (await withCopy(ws, tree, tree, bestIn));
    return best ? trialOf(best) : notRun('It may install, publish or rewrite something.');
  } catch (error) {
    if (!isBadInput(error)) throw error;
    return notRun(messageOf(error));
  }
}
