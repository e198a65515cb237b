// What a passed P4 gate records of its tests, for the reviewers and the person.

import { clip } from '../repo/index.ts';
import { buildInOldEntries, type Entry, STEP, type Step } from '../ticket/index.ts';
import type { CriterionEvidence } from './marks.ts';
import type { TestRun } from './run-tests.ts';
import type { TestResult, TestStatus } from './runners/runner.ts';

const MAX_LISTED = 30;
const MAX_RAIL_TEST_BYTES = 1000;
const MAX_NAME_CHARS = 200;

/** A test that the ticket wrote. `missing`: with the code from before the ticket, it gave no result. */
export interface OwnTest {
  readonly test: TestResult;
  readonly before: 'failed' | 'missing' | 'passed';
}

export interface RailTest {
  readonly id: string;
  readonly file: string;
  readonly before: OwnTest['before'];
  readonly after: TestStatus;
}

/** Tests of one file that had the same results. */
interface RailGroup extends Omit<RailTest, 'id'> {
  readonly names: readonly string[];
}

export interface ReachEvidence {
  /** How many mutants were tried, and how many were not. */
  readonly mutants?: string;
  /** Whole sentences, for "Not checked". */
  readonly gaps: readonly string[];
}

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
  /** The first of the tests that the ticket wrote, and the number of them all. */
  readonly rails?: readonly RailGroup[];
  readonly railCount?: number;
  readonly reach?: ReachEvidence;
  readonly criteria?: readonly CriterionEvidence[];
}

/** The ledger is committed, so a long list is cut. */
export const capped = (items: readonly string[]): readonly string[] =>
  items.length <= MAX_LISTED ? items : [...items.slice(0, MAX_LISTED - 1), `${items.length - MAX_LISTED + 1} more`];

function railGroups(own: readonly OwnTest[]): RailGroup[] {
  const groups = new Map<string, RailGroup & { names: string[] }>();
  let room = MAX_RAIL_TEST_BYTES;
  for (const { test, before } of own) {
    const head = { file: test.file ?? '', before, after: test.status };
    const [key, name] = [JSON.stringify(head), clip(test.name, MAX_NAME_CHARS)];
    room -= Buffer.byteLength(`${groups.has(key) ? '' : key}"${name}",`);
    if (room < 0) break;
    groups.set(key, { ...head, names: [...(groups.get(key)?.names ?? []), name] });
  }
  return [...groups.values()];
}

export const railTestsIn = (tests: TestEvidence | undefined): RailTest[] =>
  (tests?.rails ?? []).flatMap(({ names, file, before, after }) =>
    names.map((name) => ({ id: file ? `${file} > ${name}` : name, file, before, after })),
  );

export function testEvidence(
  run: TestRun,
  own: readonly OwnTest[],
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
    rails: railGroups(own),
    railCount: own.length,
  };
}

/** From a ticket's entries. Undefined where no test command ran, and in a record of version 0.1.0. */
export function latestTestEvidence(entries: readonly Entry[]): TestEvidence | undefined {
  const step = entries.findLast((entry) => entry.type === STEP && (entry as Step).event.type === 'gate.green');
  return ((step as Step | undefined)?.evidence?.build ?? buildInOldEntries(entries))?.tests as TestEvidence | undefined;
}
