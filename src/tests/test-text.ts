// Test runs in words.
import {
  type CommandResult,
  clip,
  describeEnding,
  fenced,
  joinLines,
  listFirst,
  oneLine,
  plural,
  printable,
} from '../repo/index.ts';
import type { TestEvidence } from './evidence.ts';
import { describeMarks } from './marks.ts';
import { testId } from './run-tests.ts';
import type { LoadFailure, TestResult } from './runners/runner.ts';

const QUOTED_TESTS = 10;
const QUOTED_CHARS = 1500;

export const EXIT_CODE_ONLY = 'The tests were checked by exit code only: their runner gave no result for each test.';

export const listTests = (ids: readonly string[], most?: number): string =>
  listFirst(
    ids.map((id) => oneLine(id)),
    most,
  );

export function quoteOutput(result: CommandResult): string {
  const hint = result.ending === 'timed out' ? ' ("timeoutSeconds" sets the limit)' : '';
  return joinLines(`${describeEnding(result)}${hint}.`, result.output && fenced('Its output', result.output));
}

/** Each test and each file that did not load, with its own message. */
export function quoteMessages(tests: readonly TestResult[], failures: readonly LoadFailure[] = []): string {
  const items = [
    ...failures.map(({ file, message }) => ({ title: `${file ?? 'A test file'} did not load`, message })),
    ...tests.map((test) => ({ title: testId(test), message: test.message ?? '' })),
  ];
  const quoted = items
    .slice(0, QUOTED_TESTS)
    .map(({ title, message }) =>
      joinLines(`✗ ${oneLine(title, 300)}`, clip(printable(message).trim(), QUOTED_CHARS).replace(/^(?=.)/gm, '    ')),
    );
  const rest = items.slice(QUOTED_TESTS).map(({ title }) => title);
  return fenced('The messages', joinLines(...quoted, rest.length > 0 && `Also: ${listTests(rest, 20)}`));
}

export function describeTests({
  runners,
  passed,
  skipped,
  notRun,
  flaky,
  removed,
  changed,
  criteria,
  reach,
}: TestEvidence): string {
  const listed = (title: string, items: readonly string[]): string | false =>
    items.length > 0 && `${title}: ${listTests(items, items.length)}.`;
  return joinLines(
    runners.length === 0 ? EXIT_CODE_ONLY : `${plural(passed, 'test')} passed (${runners.join(', ')}).`,
    criteria && describeMarks(criteria),
    listed('Rail tests that skip themselves here', skipped),
    listed('Rails that the command does not run', notRun),
    listed('Flaky, having failed once and passed once', flaky),
    listed('Old tests that the rails renamed or removed', removed),
    listed('Files of old tests that the build changed', changed),
    reach?.mutants,
    ...(reach?.gaps ?? []),
  );
}
