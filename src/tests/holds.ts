// The ways in which a run of the tests can hold a gate: each kind's evidence, what a waiver of it covers, and its words.
import type { Waiver } from '../../machines/vocabulary.ts';
import { type CommandResult, joinLines, oneLine, plural, sha256 } from '../repo/index.ts';
import { testId } from './run-tests.ts';
import type { LoadFailure, ReportFault, TestResult } from './runners/runner.ts';
import { listTests, quoteMessages, quoteOutput } from './test-text.ts';

export type TestHold =
  | { kind: 'no-test-command' }
  /** It timed out, could not start, or failed with no failing test to explain it. */
  | { kind: 'command-failed'; result: CommandResult }
  | { kind: 'bad-report'; faults: readonly ReportFault[] }
  | { kind: 'cut-short-before'; faults: readonly ReportFault[] }
  | { kind: 'rail-does-not-parse'; failures: readonly LoadFailure[] }
  /** It fails to load, and nothing that the ticket can add would mend that. */
  | { kind: 'rail-does-not-load'; failures: readonly LoadFailure[] }
  /** `failed` is the command, where it failed for a reason other than the rails' tests. */
  | { kind: 'not-red'; rails: string; skipped: readonly string[]; notRun: readonly string[]; failed?: CommandResult }
  | { kind: 'tests-failed'; tests: readonly TestResult[]; failures: readonly LoadFailure[] }
  | { kind: 'runner-silent'; runners: readonly string[] }
  | { kind: 'rails-not-run'; files: readonly string[]; tests: readonly TestResult[] }
  /** Skipped or left out, in a rail that did not load at the freeze and shows no skip of its own. */
  | { kind: 'rails-skipped'; tests: readonly TestResult[] }
  /** Each has its status now, or none if it is gone. */
  | { kind: 'tests-gone'; tests: readonly { id: string; status?: TestResult['status'] }[] }
  /** `census` names the failures from before the ticket as a whole, so that one waiver covers them all. */
  | { kind: 'failed-before'; census: string; tests: readonly string[] }
  | { kind: 'command-failed-before'; result: CommandResult };

type TestHoldOf<K extends TestHold['kind']> = Extract<TestHold, { kind: K }>;

export const digestOfAll = (items: readonly unknown[]): string => sha256(items.join('\0'));

/** A kind with a key can be waived. The key says what a waiver covers, and is on the record, so it must stay as it is. */
export const TEST_WAIVER_KEYS = {
  'no-test-command': () => 'no-test-command',
  'command-failed-before': () => 'red-before:command',
  'failed-before': ({ census }) => `red-before:${census}`,
  'cut-short-before': ({ faults }) =>
    `cut-short:${digestOfAll(faults.map(({ report, detail }) => `${report} ${detail}`))}`,
  'rail-does-not-load': ({ failures }) => `rail-load:${digestOfAll(failures.map(({ file }) => file))}`,
  'not-red': ({ rails }) => `rails-pass:${rails}`,
  'rails-skipped': ({ tests }) => `rails-skipped:${digestOfAll(tests.map(testId))}`,
  'tests-gone': ({ tests }) => `tests-gone:${digestOfAll(tests.map(({ id }) => id).sort())}`,
} satisfies { readonly [K in TestHold['kind']]?: (hold: TestHoldOf<K>) => string };

export const testWaiverKey = (hold: TestHold): string | undefined =>
  Object.hasOwn(TEST_WAIVER_KEYS, hold.kind) ? TEST_WAIVER_KEYS[hold.kind as 'not-red'](hold as never) : undefined;

/** Failures from before the ticket are waived once, although which they are may change with each pull. */
export const waiverFor = (waivers: readonly Waiver[], key: string | undefined): Waiver | undefined =>
  waivers.find((waiver) => waiver.key === key || [waiver.key, key].every((each) => each?.startsWith('red-before:')));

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

const SNAPSHOT_HINT =
  'The gate runs with CI=1, so a snapshot that does not exist yet fails too. Write it with the runner’s update flag; the person sees it at acceptance.';

const fate = (status: TestResult['status'] | undefined): string =>
  status === undefined ? 'gone' : status === 'skipped' ? 'skipped' : 'never finished';

/** How much of a list or a diff is shown. */
export interface Room {
  readonly items: number;
  readonly chars: number;
}

export const BRIEF: Room = { items: 20, chars: 4000 };
/** A dialog scrolls, and the person must be able to see what they waive. */
export const WHOLE: Room = { items: 1000, chars: Number.POSITIVE_INFINITY };

export const TEST_FACTS: { readonly [K in TestHold['kind']]: (hold: TestHoldOf<K>, room: Room) => string } = {
  'no-test-command': () => 'There is no test command.',
  'command-failed': ({ result }) => quoteOutput(result),
  'bad-report': ({ faults }) => describeFaults(faults),
  'cut-short-before': ({ faults }) => `${describeFaults(faults)} It was so before the ticket too.`,
  'rail-does-not-parse': ({ failures }) =>
    `A rail that does not parse is not red, and once frozen it could never pass. Mend it.\n${quoteMessages([], failures)}`,
  'rail-does-not-load': ({ failures }) =>
    `A rail fails to load, and adding a file or a name in the ticket's scope would not mend that.\n${quoteMessages([], failures)}`,
  'not-red': ({ skipped, notRun, failed }) =>
    joinLines(
      failed
        ? 'No new or changed test fails with the code from before the ticket. Another failure, such as a linter’s or an old test’s, is not red.'
        : 'The rails pass already with the code from before the ticket, so they do not test the new behaviour.',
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
      .join(
        ', and ',
      )}.\n${quoteMessages(tests, failures)}${tests.some(({ message }) => /snapshot/i.test(message ?? '')) ? `\n${SNAPSHOT_HINT}` : ''}`,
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
  'rails-skipped': ({ tests }, { items }) =>
    `These rail tests were skipped or left out, though their file asks for no skip: ${listTests(tests.map(testId), items)}.`,
  'tests-gone': ({ tests }, { items }) =>
    `${plural(tests.length, 'test')} passed before the ticket and no longer ${tests.length === 1 ? 'does' : 'do'}: ${listTests(
      tests.map(({ id, status }) => `${id} (${fate(status)})`),
      items,
    )}.`,
  'failed-before': ({ tests }, { items }) =>
    `These tests failed before the ticket began, and still do: ${listTests(tests, items)}.`,
  'command-failed-before': ({ result }) =>
    `The test command failed before the ticket began too, and no single test says why. Now ${quoteOutput(result)}`,
};

export const describeTestHold = (hold: TestHold): string => TEST_FACTS[hold.kind](hold as never, BRIEF);
