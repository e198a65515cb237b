// Running the project's tests and checks for a gate.
import { join } from 'node:path';
import { attempt } from '../../base/errors.ts';
import { readText } from '../../base/files.ts';
import { sha256 } from '../../base/hash.ts';
import { nameOf } from '../../base/paths.ts';
import { type CommandResult, describeEnding, failedCleanly, runCommand } from '../../base/run-command.ts';
import { clip, fenced, printable, splitLines } from '../../base/text.ts';
import { errorSignature } from '../../gates/flail.ts';
import { readTestResults, type TestResult, watchReport } from '../../gates/test-results.ts';
import { envInCopy, withCopy } from '../../gates/work-copy.ts';
import { shielded } from '../../guard/shield.ts';
import { fileNameOf } from '../../workspace/layout.ts';
import { readLocal, writeLocal } from '../../workspace/local-state.ts';
import { contentRevision } from '../../workspace/revision.ts';
import { loadSettings, reportPathOf } from '../../workspace/settings.ts';
import type { Change } from '../change.ts';
import type { Checking, GateRun } from '../gate-run.ts';

const FAILURE_LINE = /\b(not ok|FAIL(ED)?|ERROR|\w*Error|test at|location:|panicked)\b|[✖✗×●]/;
const NO_TESTS = /no tests? (files? )?(were )?(found|ran|collected)|could not find '|missing script/i;

export const NO_TEST_COMMAND = 'There is no test command. Set "pi": {"test": "…"} in .adlc/config.json.';

export interface SuiteRun extends CommandResult {
  /** Each test's result, where the runner gave TAP or a JUnit report. */
  readonly tests: readonly TestResult[] | undefined;
}

/** node:test can give TAP, and does when nothing else is asked of it. */
function envForResults(cwd: string, command: string): NodeJS.ProcessEnv {
  const script = /^(npm|pnpm|yarn) (run )?test\b/.test(command)
    ? attempt(() => JSON.parse(readText(join(cwd, 'package.json')) ?? '').scripts.test).value
    : '';
  const { NODE_OPTIONS = '' } = process.env;
  const whole = `${command} ${script} ${NODE_OPTIONS}`;
  return /\bnode [^&|;]*--test( |$)/.test(whole) && !whole.includes('--test-reporter')
    ? { NODE_OPTIONS: `${NODE_OPTIONS} --test-reporter=tap` }
    : {};
}

async function runIn(run: GateRun, check: Checking, command: string, cwd: string): Promise<SuiteRun> {
  const report = watchReport(cwd, reportPathOf(run.ws));
  const onOutput = (text: string): void => check.note(text.trimEnd().split('\n').at(-1) ?? '');
  const options = {
    cwd,
    env: { ...envForResults(cwd, command), ...(cwd !== run.ws.root && envInCopy(cwd)) },
    timeoutSeconds: loadSettings(run.ws).timeoutSeconds,
    signal: run.host.signal,
    onOutput,
  };
  // The command runs code that the model wrote, so it is watched like a call of the model's.
  const { result, violations } = await shielded(run.ws, run.active, () => runCommand(command, options));
  for (const violation of violations) check.fail(`While \`${command}\` ran, ${violation}`);
  check.note(describeEnding(result));
  return { ...result, tests: readTestResults(result, report(), cwd) };
}

export const runSuite = (run: GateRun, check: Checking, command: string): Promise<SuiteRun> =>
  runIn(run, check, command, run.ws.root);

/** The command's ending, its lines that name a failure, and its last lines. */
export function quoteFailure(result: CommandResult): string {
  const lines = splitLines(printable(result.output)).filter((line) => line.trim() !== '');
  const named = lines
    .slice(0, -40)
    .filter((line) => FAILURE_LINE.test(line))
    .slice(0, 20);
  const quoted = [...named, ...(lines.length > 40 ? ['…'] : []), ...lines.slice(-40)].map((line) => clip(line, 240));
  const hint = result.ending === 'timed out' ? ' ("timeoutSeconds" sets the limit)' : '';
  return `${describeEnding(result)}${hint}.${quoted.length > 0 ? `\n${fenced('Its output', quoted.join('\n'))}` : ''}`;
}

/** Whether the output blames one of these files. */
export function blames(result: CommandResult, paths: readonly string[]): boolean {
  const failures = splitLines(printable(result.output))
    .filter((line) => FAILURE_LINE.test(line))
    .join('\n');
  return paths.some((path) => failures.includes(nameOf(path)));
}

/** The lines that name a failure, without their numbers and paths. */
export const failureSignatures = ({ output }: CommandResult): string[] => [
  ...new Set(
    splitLines(printable(output))
      .filter((line) => FAILURE_LINE.test(line))
      .map((line) => errorSignature(line.slice(0, 500))),
  ),
];

export interface Before {
  /** For a runner that names no tests: how it failed. A copy can fail for reasons of its own. */
  readonly signatures?: readonly string[];
  readonly wasRed: boolean;
  /** The tests that failed, where the runner names them. */
  readonly failed?: readonly string[];
}

/** Runs the suite on a copy of the files as they were before the ticket. Only a failing gate pays for it, and once. */
export async function suiteBeforeTicket(
  run: GateRun,
  check: Checking,
  command: string,
  change: Change,
): Promise<Before> {
  const file = `before/${fileNameOf(run.active.ticket.id)}.json`;
  const key = sha256(`${command}\0${contentRevision(run.ws, change.baseline.tree)}`);
  const kept = readLocal<Before & { key: string }>(run.ws, file);
  if (kept?.key === key) return kept;
  check.note('running the tests as they were before the ticket');
  const result = await withCopy(run.ws, change.tree, change.baseline.tree, (folder) =>
    runIn(run, check, command, folder),
  ).catch(() => undefined);
  if (!result || result.ending === 'aborted') return { wasRed: false };
  const failed = result.tests?.filter(({ status }) => status === 'failed').map(({ id }) => id);
  const before = {
    wasRed: failedCleanly(result) && !NO_TESTS.test(result.output),
    failed,
    signatures: failureSignatures(result),
  };
  writeLocal(run.ws, file, { key, ...before });
  return before;
}
