// Each kind of hold in words.
import { joinLines, oneLine, plural } from '../base/text.ts';
import { listTests, quoteMessages, quoteOutput } from '../rails/test-text.ts';
import { testId } from '../runners/run-tests.ts';
import type { ReportFault, TestResult } from '../runners/runner.ts';
import type { Hold, HoldOf } from './holds.ts';

const FAULTS: Readonly<Record<ReportFault['kind'], string>> = {
  'cut short': 'is cut short, so the run did not reach its end',
  stale: 'is stale: this run did not write it',
  malformed: 'is malformed',
  missing: 'is missing',
};

const describeFaults = (faults: readonly ReportFault[]): string =>
  faults
    .map(({ report, kind, detail }) => `${oneLine(report)} ${FAULTS[kind]}${detail ? ` (${oneLine(detail)})` : ''}.`)
    .join(' ');

const fate = (status: TestResult['status'] | undefined): string =>
  status === undefined ? 'gone' : status === 'skipped' ? 'skipped' : 'never finished';

const TEXTS: { readonly [K in Hold['kind']]: (hold: HoldOf<K>) => string } = {
  'no-test-command': () => 'There is no test command. Set "pi": {"test": "…"} in .adlc/config.json.',
  'command-failed': ({ result }) => quoteOutput(result),
  'bad-report': ({ faults }) => describeFaults(faults),
  'cut-short-before': ({ faults }) => `${describeFaults(faults)} It was so before the ticket too.`,
  'rail-does-not-parse': ({ failures }) =>
    `A rail that does not parse is not red, and once frozen it could never pass. Mend it.\n${quoteMessages([], failures)}`,
  'rail-does-not-load': ({ failures }) =>
    `A rail fails to load, and not for want of something that the ticket's scope can add. Mend it; if this error is the fault to be fixed, move the code that meets it into a test.\n${quoteMessages([], failures)}`,
  'not-red': ({ skipped, notRun, failed }) =>
    joinLines(
      failed
        ? 'No new or changed test fails with the code from before the ticket. Another failure, such as a linter’s or an old test’s, is not red.'
        : 'The rails pass already with the code from before the ticket, so they do not test the new behaviour. Only a refactoring may keep them so.',
      skipped.length > 0 && `A skipped test is not red: ${listTests(skipped)}.`,
      notRun.length > 0 && `The test command does not run ${listTests(notRun)}.`,
      failed && quoteOutput(failed),
    ),
  'tests-failed': ({ tests, failures }) =>
    `${[
      tests.length > 0 && `${plural(tests.length, 'test')} failed`,
      failures.length > 0 && `${plural(failures.length, 'test file')} did not load`,
    ]
      .filter(Boolean)
      .join(', and ')}.\n${quoteMessages(tests, failures)}`,
  'runner-silent': ({ runners }) =>
    `${runners.join(' and ')} gave results earlier in this ticket, and none now: its report is missing. The test command must still run it.`,
  'rails-not-run': ({ files, tests }) =>
    joinLines(
      'Every rail must run to its end and pass.',
      files.length > 0 && `No test ran in ${listTests(files)}.`,
      ...[...Map.groupBy(tests, ({ status }) => status)].map(
        ([status, group]) =>
          `${status === 'skipped' ? 'Skipped is not passed' : 'Did not run, or never finished'}: ${listTests(group.map(testId))}.`,
      ),
    ),
  'rails-skipped': ({ tests }) =>
    `These rail tests were skipped, though their file asks for no skip: ${listTests(tests.map(testId))}.`,
  'tests-gone': ({ tests }) =>
    `${plural(tests.length, 'test')} passed before the ticket and no longer ${tests.length === 1 ? 'does' : 'do'}: ${listTests(
      tests.map(({ id, status }) => `${id} (${fate(status)})`),
      20,
    )}. Bring back any that was not renamed or removed on purpose.`,
  'failed-before': ({ tests }) => `These tests failed before the ticket began, and still do: ${listTests(tests)}.`,
  'command-failed-before': ({ result }) =>
    `The test command failed before the ticket began too, and no single test says why. Now ${quoteOutput(result)}`,
};

export const describeHold = (hold: Hold): string => TEXTS[hold.kind](hold as never);
