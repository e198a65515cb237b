// Red: with the code from before the ticket, do the new rails fail, and for the right reason?

import { posix } from 'node:path';
import { failedCleanly, type Globs, isTestFile, joinLines, parentOf, succeeded } from '../repo/index.ts';
import { isManifest } from '../ticket/index.ts';
import type { TestHold } from './holds.ts';
import { blames, excerptOf, filesOf, outputLines, Results, reachesOtherFiles, wasRed } from './results.ts';
import { type TestRun, testId } from './run-tests.ts';
import { causeOf, type LoadFailure, type TestResult } from './runners/runner.ts';
import { EXIT_CODE_ONLY, listTests } from './test-text.ts';

export interface RedFacts {
  readonly run: TestRun;
  readonly census: TestRun | undefined;
  /** The files in which P3 wrote tests or their support. */
  readonly written: readonly string[];
  /** Names their content, which is what a waiver covers. */
  readonly rails: string;
  readonly isRewritten: (test: TestResult) => boolean;
  /** Whether the ticket is able to add what a file lacks. */
  readonly canSupply: (failure: LoadFailure) => boolean;
}

export interface Red {
  readonly holds: readonly TestHold[];
  /** The tests that fail because of the rails. */
  readonly failing: readonly TestResult[];
  /** The files that wait for something that the ticket will add. */
  readonly waiting: readonly LoadFailure[];
  /** Test files that P3 wrote and that the command does not run. */
  readonly notRun: readonly string[];
}

/** The output as a load failure, where no runner gave one. */
const outputFailure = (run: TestRun): LoadFailure => ({
  cause: causeOf(run.output),
  message: outputLines(run).slice(-30).join('\n'),
  blocks: [],
});

const isTypeError = (output: string): boolean =>
  causeOf(output) === 'missing' || (causeOf(output) === 'other' && /\berror TS\d+:/.test(output));

function byExitCode({ run, census, written, rails }: RedFacts): TestHold[] {
  const notRed: TestHold = {
    kind: 'not-red',
    rails,
    skipped: [],
    notRun: [],
    failed: succeeded(run) ? undefined : excerptOf(run),
  };
  if (succeeded(run)) return [notRed];
  const failure = outputFailure(run);
  if (failure.cause === 'syntax' && !wasRed(census)) return [{ kind: 'rail-does-not-parse', failures: [failure] }];
  // A runner that gave results before and gives none now was stopped by an earlier step, such as a compiler.
  if (census?.tests.length) return failure.cause === 'missing' ? [] : [notRed];
  return wasRed(census) && !blames(run, written) ? [notRed] : [];
}

export function judgeRed(facts: RedFacts): Red {
  const { run, written, rails } = facts;
  const nothing = { failing: [], waiting: [], notRun: [] };
  if (!succeeded(run) && !failedCleanly(run))
    return { ...nothing, holds: [{ kind: 'command-failed', result: excerptOf(run) }] };
  if (run.tests.length + run.loadFailures.length === 0 && (run.runners.length === 0 || failedCleanly(run)))
    return { ...nothing, holds: run.faults.length > 0 && succeeded(run) ? [badReport(run)] : byExitCode(facts) };

  const [before, now] = [new Results(facts.census), new Results(run)];
  const isWritten = (file: string | undefined): boolean => file !== undefined && written.includes(file);
  const isSilent = (file: string): boolean => now.inFile(file).length === 0 && !now.blocked.has(file);
  const reachesOthers = reachesOtherFiles(now, written);
  const failing = now
    .withStatus('failed')
    .filter((test) =>
      before.statusOf(test) === 'failed' ? facts.isRewritten(test) : reachesOthers || isWritten(test.file),
    );
  const failures = run.loadFailures.filter((failure) => isWritten(failure.file) || !before.hasLoadFailure(failure));
  const unparsed = failures.filter(({ cause }) => cause === 'syntax');
  const waiting = failures.filter((failure) => failure.cause === 'missing' && facts.canSupply(failure));
  const unexplained = failures.filter((failure) => !waiting.includes(failure));
  const namesFiles = run.tests.every(({ file }) => file !== undefined);
  const blamed = new Set(failures.flatMap(filesOf));
  const notRun = namesFiles ? written.filter((file) => isTestFile(file) && isSilent(file) && !blamed.has(file)) : [];
  const verdict = (...holds: TestHold[]): Red => ({ holds, failing, waiting, notRun });

  if (unparsed.length > 0) return verdict({ kind: 'rail-does-not-parse', failures: unparsed });
  if (unexplained.length > 0) return verdict({ kind: 'rail-does-not-load', failures: unexplained });
  if (failing.length + waiting.length > 0) return verdict();
  if (run.faults.length > 0) return verdict(badReport(run));
  // Type tests and the like are run by a step that names no tests.
  if (failedCleanly(run) && blames(run, notRun) && isTypeError(run.output)) return verdict();
  const skipped = now.withStatus('skipped').filter((test) => isWritten(test.file) && !before.statusOf(test));
  return verdict({
    kind: 'not-red',
    rails,
    skipped: skipped.map(testId),
    notRun,
    failed: succeeded(run) ? undefined : excerptOf(run),
  });
}

export const badReport = ({ faults }: TestRun): TestHold => ({ kind: 'bad-report', faults });

export function describeRed({ run, holds, failing, waiting, notRun }: Red & { run: TestRun }): string {
  const waitingFiles = [...new Set(waiting.map(({ file }) => file ?? 'a test file'))];
  return joinLines(
    failing.length > 0 && `Red: ${listTests(failing.map(testId), 5)}.`,
    waiting.length > 0 && `Fails because the code does not exist yet: ${listTests(waitingFiles, 5)}.`,
    holds.length + failing.length + waiting.length === 0 && EXIT_CODE_ONLY,
    holds.length === 0 && notRun.length > 0 && `Not run by \`${run.command}\`, so not checked: ${listTests(notRun)}.`,
  );
}

// A rail may import what does not exist yet. It may not import what the ticket has no way to add, as with a wrong path.

const ENDINGS = ['', '.js', '.mjs', '.cjs', '.jsx', '.ts', '.mts', '.cts', '.tsx', '.json', '/index.js', '/index.ts'];

export interface Supplies {
  readonly scope: Globs;
  /** The repository's files. */
  readonly paths: readonly string[];
  /** An ignored file may be one that a build step makes. */
  isIgnored(path: string): boolean;
}

/** False only where the message names a module and it is certain that the scope cannot bring it. */
export function canSupply({ file, message }: LoadFailure, { scope, paths, isIgnored }: Supplies): boolean {
  const wanted = /(?:Cannot find (?:module|package)|No module named) '([^']+)'/
    .exec(message)?.[1]
    ?.replaceAll('\\', '/');
  if (wanted === undefined || file === undefined) return true;
  const mayAdd = (path: string): boolean => scope.matches(path) || isIgnored(path);
  const mayAddScript = (path: string): boolean =>
    ENDINGS.some((ending) => mayAdd(path.replace(/\.[cm]?jsx?$/, '') + ending));
  // A path on a Windows drive was not made relative, so nothing is certain.
  if (/^[a-z]:/i.test(wanted)) return true;
  if (wanted.startsWith('.')) return mayAddScript(posix.join(parentOf(file), wanted));
  if (/\/.*\.[cm]?[jt]sx?$/.test(wanted) && !/^\W/.test(wanted))
    return mayAddScript(wanted) || mayAddScript(`src/${wanted}`);
  // A bare name is a dependency, unless it is an alias or one of the repository's own folders.
  const [name = ''] = wanted.split(/[./]/);
  const isOwn = (path: string): boolean => path.split(/[./]/).includes(name);
  return (
    /^\W/.test(name) ||
    [...paths, ...scope.readings.map(({ pattern }) => pattern)].some(isOwn) ||
    paths.some((path) => isManifest(path) && scope.matches(path)) ||
    (file.endsWith('.py') && ['', 'src/', 'lib/'].some((folder) => scope.matches(`${folder}${name}.py`)))
  );
}
