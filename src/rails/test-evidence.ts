// What a passed P4 gate records of its tests, for the reviewers and the person.
import { isRecord } from '../base/json.ts';
import type { Entry } from '../ledger/entry.ts';
import type { TestRun } from '../runners/run-tests.ts';

const MAX_LISTED = 30;

export interface TestEvidence {
  /** The runners that were read test by test. With none, only the exit code was checked. */
  readonly runners: readonly string[];
  readonly passed: number;
  /** Rail tests that skip themselves here. */
  readonly skipped: readonly string[];
  /** Test files that P3 wrote and that the command does not run. */
  readonly notRun: readonly string[];
  /** Old tests that failed once, and passed when run again. */
  readonly flaky: readonly string[];
  /** Old tests that P3 renamed or removed. */
  readonly removed: readonly string[];
  /** Files of old tests, fixtures or snapshots that the build changed. */
  readonly changed: readonly string[];
}

/** The ledger is committed, so a long list is cut. */
const capped = (items: readonly string[]): readonly string[] =>
  items.length <= MAX_LISTED ? items : [...items.slice(0, MAX_LISTED - 1), `${items.length - MAX_LISTED + 1} more`];

export function testEvidence(
  run: TestRun,
  lists: Readonly<Record<'skipped' | 'flaky' | 'removed' | 'changed' | 'writtenTests', readonly string[]>>,
): TestEvidence {
  const files = new Set(run.tests.map(({ file }) => file));
  return {
    runners: run.runners,
    passed: run.tests.filter(({ status }) => status === 'passed').length,
    skipped: capped(lists.skipped),
    notRun: capped(
      files.size === 0 || files.has(undefined) ? [] : lists.writtenTests.filter((file) => !files.has(file)),
    ),
    flaky: capped(lists.flaky),
    removed: capped(lists.removed),
    changed: capped(lists.changed),
  };
}

/** From a ticket's entries. Undefined where no test command ran, and in a record of version 0.1.0. */
export function latestTestEvidence(entries: readonly Entry[]): TestEvidence | undefined {
  const data = entries.findLast(({ gate, content }) => gate === 'p4-build' && content !== undefined)?.data;
  return isRecord(data) && isRecord(data.tests) ? (data.tests as unknown as TestEvidence) : undefined;
}
