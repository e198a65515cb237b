// Green: every rail ran to its end and passed, and no test that passed before the ticket was broken or lost.

import { isDeepStrictEqual } from 'node:util';
import type { FrozenItems } from '../../machines/vocabulary.ts';
import { failedCleanly, isTestFile, isTestPath, sha256, succeeded } from '../repo/index.ts';
import type { TestHold } from './holds.ts';
import { badReport } from './red.ts';
import { blames, excerptOf, failsAsBefore, filesOf, lostTests, Results } from './results.ts';
import { type TestRun, testId } from './run-tests.ts';
import type { TestResult } from './runners/runner.ts';
import { asksForSkip, plainTitles } from './test-source.ts';

export interface GreenFacts {
  readonly run: TestRun;
  readonly census: TestRun | undefined;
  /** The run that the rails froze on. A route with no P3 has none. */
  readonly red: TestRun | undefined;
  readonly rails: ReadonlySet<string>;
  /** The rails that P3 added, changed or deleted. */
  readonly written: ReadonlySet<string>;
  /** The files that joined the rails after P3, each with the number of its tests that must pass. */
  readonly joined?: Readonly<Record<string, number>>;
  readonly inline: Readonly<Record<string, FrozenItems>>;
  /** Of those items, the tests that every platform builds. */
  readonly inlineTests: readonly { readonly file: string; readonly name: string }[];
  readonly changed: ReadonlySet<string>;
  readonly isRewritten: (test: TestResult) => boolean;
  readonly textOf: (file: string) => string;
}

export interface Green {
  readonly holds: readonly TestHold[];
  /** The failing tests, where each of them passed before the ticket. */
  readonly mayBeFlaky: readonly TestResult[];
  /** Rail tests that skip themselves here, as they did at the freeze. */
  readonly skipped: readonly string[];
  /** Old tests that P3 renamed or removed. */
  readonly removed: readonly string[];
}

/** A result's name has the file's module before the item's name, and may have a generated case after it. */
const isItem = (test: TestResult, name: string): boolean => `::${test.name}::`.includes(`::${name}::`);

class Judge {
  readonly #facts: GreenFacts;
  readonly #census: Results;
  readonly #red: Results;
  readonly #now: Results;

  constructor(facts: GreenFacts) {
    this.#facts = facts;
    this.#census = new Results(facts.census);
    this.#red = new Results(facts.red);
    this.#now = new Results(facts.run);
  }

  /** A frozen item's hash, null for one that P3 removed, and undefined for any other test. */
  #itemOf(test: TestResult): string | null | undefined {
    const items = Object.entries(this.#facts.inline[test.file ?? ''] ?? {});
    return items.find(([name]) => isItem(test, name))?.[1];
  }

  #isWritten(test: TestResult): boolean {
    return this.#facts.written.has(test.file ?? '') || this.#itemOf(test) !== undefined;
  }

  /** Wherever it lives, a test that the rails turned red is theirs. */
  #isRailTest(test: TestResult): boolean {
    const turnedRed = this.#red.statusOf(test) === 'failed' && this.#census.statusOf(test) !== 'failed';
    return turnedRed || this.#facts.rails.has(test.file ?? '') || this.#itemOf(test) !== undefined;
  }

  #statusAtFreeze(test: TestResult): TestResult['status'] | undefined {
    return this.#red.statusOf(test) ?? (this.#isWritten(test) ? undefined : this.#census.statusOf(test));
  }

  #failedBefore(test: TestResult): boolean {
    const status = this.#census.statusOf(test);
    return (
      (status === 'failed' && !this.#facts.isRewritten(test)) ||
      (this.#census.blocked.has(test.file ?? '') && !this.#isWritten(test))
    );
  }

  /** What failed, and whether it did before the ticket too. */
  #failures(): { fresh?: TestHold; old?: TestHold; mayBeFlaky?: TestResult[] } {
    const { run, census, written } = this.#facts;
    const failed = this.#now.withStatus('failed');
    const tests = failed.filter((test) => !this.#failedBefore(test));
    const failures = run.loadFailures.filter(
      (failure) => !this.#census.hasLoadFailure(failure) || filesOf(failure).some((file) => written.has(file)),
    );
    if (tests.length + failures.length > 0) {
      const passedUntilNow = (test: TestResult): boolean =>
        this.#census.statusOf(test) === 'passed' && this.#red.statusOf(test) !== 'failed';
      const mayBeFlaky = failures.length === 0 && tests.every(passedUntilNow) ? tests : [];
      return { fresh: { kind: 'tests-failed', tests, failures }, mayBeFlaky };
    }
    const stillFailing = [
      ...failed.map(testId),
      ...run.loadFailures.map(({ file }) => file ?? 'a file that does not load'),
    ];
    if (stillFailing.length > 0) {
      const all = [...this.#census.withStatus('failed').map(testId), ...this.#census.blocked].sort();
      return {
        old: { kind: 'failed-before', census: sha256(all.join('\0')), tests: stillFailing },
      };
    }
    if (succeeded(run)) return {};
    const isOld = failsAsBefore(run, census) && !blames(run, [...written]) && !this.#census.withStatus('failed').length;
    return isOld
      ? { old: { kind: 'command-failed-before', result: excerptOf(run) } }
      : { fresh: { kind: 'command-failed', result: excerptOf(run) } };
  }

  /** The rail files that had tests at the freeze, or were kept from running then, and that pass none now. */
  #railFilesNotRun(): string[] {
    const { rails, written, inline, red, run } = this.#facts;
    const namesFiles = run.tests.length > 0 && run.tests.every(({ file }) => file !== undefined);
    const redSawNothing = red !== undefined && red.tests.length + red.loadFailures.length === 0;
    const ran = (results: Results, file: string): boolean =>
      results.inFile(file).some(({ status }) => status === 'passed' || status === 'failed');
    const mustRun = (file: string): boolean =>
      written.has(file) || file in inline
        ? ran(this.#red, file) || (redSawNothing && namesFiles && isTestFile(file)) || this.#waitedAtFreeze(file)
        : ran(this.#census, file);
    // A file may hold nothing but tests for another platform.
    const skipsItself = (file: string): boolean =>
      !ran(this.#red, file) &&
      !ran(this.#census, file) &&
      this.#now.inFile(file).length > 0 &&
      this.#now.withStatus('passed').some((test) => this.#isWritten(test));
    const passesTooFew = (file: string): boolean =>
      this.#now.inFile(file).filter(({ status }) => status === 'passed').length < (this.#facts.joined?.[file] ?? 0);
    return [...rails, ...Object.keys(inline)].filter(
      (file) => (mustRun(file) && !ran(this.#now, file) && !skipsItself(file)) || passesTooFew(file),
    );
  }

  #waitedAtFreeze(file: string): boolean {
    const { inline, inlineTests } = this.#facts;
    return this.#red.blocked.has(file) && (!(file in inline) || inlineTests.some((test) => test.file === file));
  }

  /** The rail tests that failed at the freeze, or could not be built then, and have no result now. */
  #railTestsGone(): TestResult[] {
    const gone = this.#red
      .withStatus('failed')
      .filter((test) => this.#isRailTest(test) && !this.#now.statusOf(test))
      // A test may generate its name, and then only their number tells.
      .filter(({ file }) => this.#now.inFile(file).length < this.#red.inFile(file).length);
    // A file that the command did not build at the freeze, as under a feature that is off, need not be built now.
    const wasBuilt = (file: string): boolean => this.#red.inFile(file).length > 0 || this.#red.blocked.has(file);
    const unbuilt = this.#facts.inlineTests.filter(
      ({ file, name }) =>
        wasBuilt(file) && !this.#now.tests.some((test) => (test.file ?? file) === file && isItem(test, name)),
    );
    return [...gone, ...(this.#now.tests.length > 0 ? unbuilt : [])].map((test) => ({ ...test, status: 'unfinished' }));
  }

  /** `own`: the rail skips it. `forced`: the build did. `unknown`: the rail did not load at the freeze, and shows no skip. */
  #skipKind(test: TestResult): 'own' | 'forced' | 'unknown' {
    const before = this.#statusAtFreeze(test);
    if (before !== undefined) return before === 'skipped' ? 'own' : 'forced';
    const { skippedBy, file } = test;
    if (skippedBy !== undefined) return skippedBy === file || isTestPath(skippedBy) ? 'own' : 'forced';
    const isOwn = this.#census.statusOf(test) === 'skipped' || asksForSkip(this.#facts.textOf(file ?? ''), test.name);
    return isOwn ? 'own' : 'unknown';
  }

  /** No run listed the tests of a rail that did not load at the freeze, so its text has to. */
  #declaredAndAbsent(): TestResult[] {
    return [...this.#red.blocked.intersection(this.#facts.written)].flatMap((file) => {
      const names = this.#now.inFile(file).map(({ name }) => name);
      return plainTitles(this.#facts.textOf(file))
        .filter((title) => names.length > 0 && !names.some((name) => name.includes(title)))
        .map((name): TestResult => ({ file, name, status: 'unfinished' }));
    });
  }

  verdict(): Green {
    const { run, census, red, changed } = this.#facts;
    const only = (hold: TestHold, mayBeFlaky: readonly TestResult[] = []): Green => ({
      holds: [hold],
      mayBeFlaky,
      skipped: [],
      removed: [],
    });
    if (!succeeded(run) && !failedCleanly(run)) return only({ kind: 'command-failed', result: excerptOf(run) });
    const { fresh, old, mayBeFlaky = [] } = this.#failures();
    // A failure may have stopped the run early, so what else is missing says nothing.
    if (fresh) return only(fresh, mayBeFlaky);

    const skips = Map.groupBy(
      this.#now.withStatus('skipped').filter((test) => this.#isRailTest(test)),
      (test) => this.#skipKind(test),
    );
    const unfinished = this.#now
      .withStatus('unfinished')
      .filter(
        (test) => (this.#isRailTest(test) && this.#statusAtFreeze(test) !== 'unfinished') || this.#isWritten(test),
      );
    const tests = [...unfinished, ...(skips.get('forced') ?? []), ...this.#railTestsGone()];
    const files = this.#railFilesNotRun().filter((file) => !tests.some((test) => test.file === file));
    const earlier = new Set([...(census?.runners ?? []), ...(red?.runners ?? [])]);
    const silent = [...earlier.difference(new Set(run.runners))];
    const hard: TestHold[] = [];
    // A suite may stop early by design, as a Go package does that finds no database. That is the person's to waive.
    const stoppedBefore = run.faults.every(
      (fault) => fault.kind === 'cut short' && census?.faults.some((earlier) => isDeepStrictEqual(earlier, fault)),
    );
    if (!stoppedBefore) hard.push(badReport(run));
    if (silent.length > 0) hard.push({ kind: 'runner-silent', runners: silent });
    if (tests.length + files.length > 0) hard.push({ kind: 'rails-not-run', files, tests });
    if (hard.length > 0) return { holds: hard, mayBeFlaky, skipped: [], removed: [] };

    const lost = lostTests(this.#census, this.#now, (file) => !changed.has(file));
    const isRemoved = (test: TestResult): boolean => this.#isWritten(test) && this.#red.statusOf(test) !== 'passed';
    const gone = lost.filter((test) => !isRemoved(test));
    const soft: TestHold[] = old ? [old] : [];
    if (run.faults.length > 0) soft.push({ kind: 'cut-short-before', faults: run.faults });
    const unexplained = [...(skips.get('unknown') ?? []), ...this.#declaredAndAbsent()];
    if (unexplained.length > 0) soft.push({ kind: 'rails-skipped', tests: unexplained });
    if (gone.length > 0)
      soft.push({
        kind: 'tests-gone',
        tests: gone.map((test) => ({ id: testId(test), status: this.#now.statusOf(test) })),
      });
    return {
      holds: soft,
      mayBeFlaky,
      skipped: (skips.get('own') ?? []).map(testId),
      removed: lost.filter((test) => isRemoved(test) && !this.#now.statusOf(test)).map(testId),
    };
  }
}

export const judgeGreen = (facts: GreenFacts): Green => new Judge(facts).verdict();
