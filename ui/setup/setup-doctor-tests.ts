// `doctor --tests`: runs the test command as a gate would, and says what a gate would learn from it.
import { attempt } from '../../src/repo/errors.ts';
import { CONFIG } from '../../src/repo/layout.ts';
import { type CommandResult, describeEnding } from '../../src/repo/processes.ts';
import { loadSettings, reportPathOf } from '../../src/repo/settings.ts';
import { listFirst, oneLine, plural } from '../../src/repo/text.ts';
import type { Workspace } from '../../src/repo/workspace.ts';
import { testCommandOf } from '../../src/tests/project/test-command.ts';
import { runTests, type TestRun, testId } from '../../src/tests/run-tests.ts';
import type { LoadFailure, ReportFault, TestStatus } from '../../src/tests/runners/runner.ts';
import { type Diagnosis, error, ok, warning } from './doctor.ts';

const STATUSES = ['passed', 'failed', 'skipped', 'unfinished'] as const;
const QUOTED_OUTPUT = 300;

export interface TestSummary extends Pick<CommandResult, 'command' | 'ending' | 'code'>, Record<TestStatus, number> {
  /** False where only the exit code is known. */
  readonly perTest: boolean;
  readonly runners: readonly string[];
  readonly total: number;
  readonly loadFailures: readonly LoadFailure[];
  readonly faults: readonly ReportFault[];
}

function summarize({ command, ending, code, runners, tests, loadFailures, faults }: TestRun): TestSummary {
  const counts = Object.fromEntries(
    STATUSES.map((wanted) => [wanted, tests.filter(({ status }) => status === wanted).length]),
  ) as Record<TestStatus, number>;
  const perTest = runners.length > 0;
  return { command, ending, code, perTest, runners, total: tests.length, ...counts, loadFailures, faults };
}

function diagnoseEnding(run: TestRun): Diagnosis {
  const ending = oneLine(describeEnding(run), 400);
  if (run.ending === 'timed out') return error(ending, `Raise "timeoutSeconds" in ${CONFIG}, or leave watch mode off.`);
  if (run.ending === 'exited' && run.code === 0) return ok(ending);
  const failed = run.tests.filter(({ status }) => status === 'failed').map((test) => oneLine(testId(test)));
  const output = oneLine(run.output.slice(-QUOTED_OUTPUT), QUOTED_OUTPUT);
  const cause = failed.length > 0 ? ` Failed: ${listFirst(failed, 3)}` : output && ` Its output ends: ${output}`;
  return error(ending + cause, `Make the command pass, or set "pi": {"test": "…"} in ${CONFIG}.`);
}

function diagnoseResults(summary: TestSummary): Diagnosis {
  if (!summary.perTest)
    return warning(
      'checked by exit code only: no result of a single test was read',
      `Have the runner print TAP, or write JUnit XML to a file that "report" names in ${CONFIG}.`,
    );
  const shown = STATUSES.filter((status) => status !== 'unfinished' || summary.unfinished > 0);
  const counts = shown.map((status) => `${summary[status]} ${status}`).join(', ');
  const detail = `${plural(summary.total, 'test')} (${counts}), read one by one from ${summary.runners.join(', ')}`;
  return summary.total > 0 ? ok(detail) : warning(detail, 'Check that the command finds your tests.');
}

export async function tryTests(
  ws: Workspace,
  signal?: AbortSignal,
): Promise<{ checks: (Diagnosis & { name: string })[]; tests: TestSummary | null }> {
  const { value: command, error: problem } = attempt(() => testCommandOf(ws));
  if (!command) {
    const fix = problem ? `Correct ${CONFIG}.` : `Set "pi": {"test": "…"} in ${CONFIG}.`;
    return { checks: [{ name: 'test run', ...error(problem ?? 'there is no command to run', fix) }], tests: null };
  }
  const { timeoutSeconds } = loadSettings(ws);
  const run = await runTests(command, { cwd: ws.root, timeoutSeconds, report: reportPathOf(ws), signal });
  const tests = summarize(run);
  const checks = [
    { name: 'test run', ...diagnoseEnding(run) },
    { name: 'test results', ...diagnoseResults(tests) },
    ...run.loadFailures.slice(0, 5).map(({ file, message }) => ({
      name: 'test file',
      ...error(oneLine(`${file ?? 'a file'} did not load: ${message}`, 400), 'Mend it, so that its tests run.'),
    })),
    ...run.faults.map(({ report, kind, detail }) => ({
      name: 'test report',
      ...error(
        oneLine(`${report} is ${kind}${detail ? `: ${detail}` : ''}`, 400),
        'No gate passes on such a report. Have each run of the command write it anew, to its end.',
      ),
    })),
  ];
  return { checks, tests };
}
