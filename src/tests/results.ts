// The results of test runs: looking them up, comparing them with the census, and keeping them.

import {
  type CommandResult,
  clip,
  errorSignature,
  failedCleanly,
  fileNameOf,
  listNames,
  localPath,
  nameOf,
  printable,
  readLocal,
  remove,
  sha256,
  splitLines,
  succeeded,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import type { OwnTest } from './evidence.ts';
import { type TestRun, testId } from './run-tests.ts';
import { findsSuccessor } from './runners/identity.ts';
import type { LoadFailure, TestResult, TestStatus } from './runners/runner.ts';

export const filesOf = ({ file, blocks }: LoadFailure): string[] => [...(file === undefined ? [] : [file]), ...blocks];

/** One run's results, to be looked up by test and by file. */
export class Results {
  readonly tests: readonly TestResult[];
  /** The files whose tests could not load. */
  readonly blocked: ReadonlySet<string>;
  readonly #byId: ReadonlyMap<string, TestResult>;
  readonly #byFile: ReadonlyMap<string | undefined, TestResult[]>;
  readonly #loadFailures: readonly LoadFailure[];

  constructor(run: TestRun | undefined) {
    this.tests = run?.tests ?? [];
    this.#loadFailures = run?.loadFailures ?? [];
    this.blocked = new Set(this.#loadFailures.flatMap(({ blocks }) => blocks));
    this.#byId = new Map(this.tests.map((test) => [testId(test), test]));
    this.#byFile = Map.groupBy(this.tests, ({ file }) => file);
  }

  statusOf(test: TestResult): TestStatus | undefined {
    return this.#byId.get(testId(test))?.status;
  }

  inFile(file: string | undefined): readonly TestResult[] {
    return this.#byFile.get(file) ?? [];
  }

  withStatus(status: TestStatus): TestResult[] {
    return this.tests.filter((test) => test.status === status);
  }

  /** Whether the same file was blamed in this run too. */
  hasLoadFailure({ file }: LoadFailure): boolean {
    return this.#loadFailures.some((failure) => failure.file === file);
  }
}

/**
 * The tests that passed before and do not now, failures aside. A name that a test generates may change from run to
 * run, so a file that `isUnchanged` and passes as many tests as before has lost none. Nor is a test lost that only moved.
 */
export function lostTests(before: Results, now: Results, isUnchanged: (file: string) => boolean): TestResult[] {
  const passing = (results: Results): Map<string | undefined, TestResult[]> =>
    Map.groupBy(results.withStatus('passed'), ({ file }) => file);
  const passingNow = passing(now);
  const hasSuccessor = findsSuccessor(
    now.withStatus('passed').filter((test) => before.statusOf(test) === undefined),
    before.tests,
  );
  return [...passing(before)].flatMap(([file, tests]) => {
    const keptCount = file !== undefined && isUnchanged(file) && (passingNow.get(file)?.length ?? 0) >= tests.length;
    return tests.filter((test) => {
      const status = now.statusOf(test);
      return status === undefined ? !keptCount && !hasSuccessor(test) : !['passed', 'failed'].includes(status);
    });
  });
}

/** A fixture or a table of cases turns tests red that live in other files. It shows as a written file with no tests. */
export const reachesOtherFiles = (run: Results, written: readonly string[]): boolean =>
  written.some((file) => run.inFile(file).length === 0 && !run.blocked.has(file));

/** A run of the rails on the base, without the old tests that failed in files which the rails cannot have reached. */
export function withoutChanceFailures(red: TestRun, census: TestRun | undefined, written: readonly string[]): TestRun {
  if (reachesOtherFiles(new Results(red), written)) return red;
  const before = new Results(census);
  const isChance = (test: TestResult): boolean =>
    test.status === 'failed' && before.statusOf(test) === 'passed' && !written.includes(test.file ?? '');
  return { ...red, tests: red.tests.filter((test) => !isChance(test)) };
}

/**
 * The census, read from a run of the rails on the base, which saves a run. That is sure only where every old test
 * outside the rails' files passed there, and where `green` has no failure to ask about.
 */
export function censusWithin(
  red: TestRun,
  green: TestRun,
  written: readonly string[],
  changed: readonly string[],
): TestRun | undefined {
  const [onBase, isWritten] = [new Results(red), ({ file }: TestResult): boolean => written.includes(file ?? '')];
  const isWhole =
    succeeded(green) &&
    red.runners.length > 0 &&
    red.faults.length === 0 &&
    red.loadFailures.every(
      (failure) => filesOf(failure).length > 0 && filesOf(failure).every((file) => written.includes(file)),
    ) &&
    red.tests.every((test) => isWritten(test) || test.status === 'passed' || test.status === 'skipped') &&
    green.tests.every((test) => changed.includes(test.file ?? '') || onBase.statusOf(test));
  const tests = red.tests.filter((test) => !isWritten(test) || test.status === 'passed');
  return isWhole ? { ...red, tests, loadFailures: [] } : undefined;
}

/** The old tests that a rewritten file no longer has. Where it does not load yet, its text has to tell. */
export function droppedTests(
  census: TestRun | undefined,
  red: TestRun | undefined,
  file: string,
  before: string,
  after: string,
): string[] {
  const own = (run: TestRun | undefined): TestResult[] => run?.tests.filter((test) => test.file === file) ?? [];
  const names = new Set(own(red).map(({ name }) => name));
  const oldNames = new Set(own(census).map(({ name }) => name));
  const hasSuccessor = findsSuccessor(
    own(red).filter(({ name }) => !oldNames.has(name)),
    own(census),
  );
  const leftText = (name: string): boolean =>
    name.split(/ > |::|\[/).some((part) => before.includes(part) && !after.includes(part));
  return own(census)
    .filter((test) => (names.size > 0 ? !names.has(test.name) && !hasSuccessor(test) : leftText(test.name)))
    .map(testId);
}

/** The tests of a run that the ticket's rails added or turned red. `files` are those that P3 or a proposal wrote. */
export function ownTests(now: TestRun, census: Results, red: Results, files: ReadonlySet<string>): OwnTest[] {
  return now.tests.flatMap((test) => {
    const [old, atFreeze] = [census.statusOf(test), red.statusOf(test)];
    const isWritten = test.file === undefined ? atFreeze !== undefined : files.has(test.file);
    const isOwn =
      atFreeze === 'failed' ? old !== 'failed' || (isWritten && test.status === 'passed') : isWritten && !old;
    return isOwn ? { test, before: atFreeze === 'failed' || atFreeze === 'passed' ? atFreeze : 'missing' } : [];
  });
}

// All that can be told from the output of a command whose tests cannot be read one by one.

const FAILURE_LINE = /\b(not ok|FAIL(ED)?|ERROR|error|\w*Error|test at|location:|panicked)\b|[✖✗×●]/;
const LAST_LINES = 40;
const NO_TESTS = /no tests? (files? )?(were )?(found|ran|collected)|could not find '|missing script/i;

export const outputLines = ({ output }: CommandResult): string[] =>
  splitLines(printable(output)).filter((line) => line.trim() !== '');

const isFailureLine = (line: string): boolean => FAILURE_LINE.test(line);

/** Evidence for a failure that no test explains: the lines that name a failure, and the last lines. */
export function excerptOf(result: CommandResult): CommandResult {
  const { command, ending, code } = result;
  const lines = outputLines(result);
  const truncated = lines.length > LAST_LINES;
  const named = lines.slice(0, -LAST_LINES).filter(isFailureLine).slice(0, 20);
  const kept = [...named, ...(truncated ? ['…'] : []), ...lines.slice(-LAST_LINES)];
  return { command, ending, code, truncated, output: kept.map((line) => clip(line, 240)).join('\n') };
}

/** Whether a line that names a failure also names one of these files. */
export function blames(result: CommandResult, paths: readonly string[]): boolean {
  const failures = outputLines(result).filter(isFailureLine).join('\n');
  return paths.some((path) => failures.includes(nameOf(path)));
}

/** A project with no test yet is not red, though its runner exits with an error. */
export const wasRed = (result: CommandResult | undefined): result is CommandResult =>
  result !== undefined && failedCleanly(result) && !NO_TESTS.test(result.output);

/** A scratch copy can fail for reasons of its own, so it matters that the failure lines are the same. */
export function failsAsBefore(result: CommandResult, before: CommandResult | undefined): boolean {
  const signatures = (run: CommandResult): Set<string> =>
    new Set(
      outputLines(run)
        .filter(isFailureLine)
        .map((line) => errorSignature(line.slice(0, 500))),
    );
  // Where only the end of the old output was kept, a line that it lacks need not be new.
  return wasRed(before) && (before.truncated || signatures(result).isSubsetOf(signatures(before)));
}

// A ticket's latest test runs, each under a key made from the content that it ran on, so that none is run twice.

export type RunRole = 'census' | 'red' | 'proposed' | 'green' | 'checks' | 'criteria' | 'pre-commit' | 'reach';

const folderOf = (ticket: string): string => `runs/${fileNameOf(ticket)}`;

export const runKey = (...parts: readonly unknown[]): string => sha256(JSON.stringify(parts)).slice(0, 32);

export const readRun = <T>(ws: Workspace, ticket: string, role: RunRole, key: string): T | undefined =>
  /^[0-9a-f]+$/.test(key) ? readLocal<T>(ws, `${folderOf(ticket)}/${role}-${key}.json`) : undefined;

/** The ticket's one kept run in that role, whatever it ran on. */
export function latestRun<T>(ws: Workspace, ticket: string, role: RunRole): T | undefined {
  const name = listNames(localPath(ws, folderOf(ticket))).find((file) => file.startsWith(`${role}-`));
  return name === undefined ? undefined : readLocal<T>(ws, `${folderOf(ticket)}/${name}`);
}

/** It takes the place of the ticket's earlier run in that role. */
export function keepRun(ws: Workspace, ticket: string, role: RunRole, key: string, run: object): void {
  const [folder, name] = [folderOf(ticket), `${role}-${key}.json`];
  writeLocal(ws, `${folder}/${name}`, run);
  for (const other of listNames(localPath(ws, folder)))
    if (other !== name && other.startsWith(`${role}-`)) remove(localPath(ws, folder, other));
}

export const forgetRuns = (ws: Workspace, ticket: string): void => remove(localPath(ws, folderOf(ticket)));
