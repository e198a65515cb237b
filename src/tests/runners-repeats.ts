// A runner that we read ourselves may print TAP or write JUnit as well. Its tests must count once.
import type { Reading, Runner, TestResult } from './runners/runner.ts';

export interface RunnerReading extends Reading {
  readonly runner: Runner;
}

const MAX_WORDS = 40;

const wordsOf = (text: string): string[] => (text.match(/[\p{L}\p{N}]+/gu) ?? []).slice(-MAX_WORDS);

/** A report may list groups and files as if they were tests. */
function titlesOf(readings: readonly Reading[]): Set<string> {
  const parts = new Set<string>();
  for (const { tests, loadFailures, groups = [] } of readings) {
    for (const group of groups) parts.add(group);
    for (const { file, name } of tests) for (const part of [file ?? name, ...name.split(/ > |::/)]) parts.add(part);
    for (const { blocks } of loadFailures) for (const file of blocks) parts.add(file);
  }
  return new Set(parts.values().map((part) => wordsOf(part).join(' ')));
}

/** Formats join a test's groups and title in their own ways, but all of them end with the title. */
function endsWithOneOf(titles: ReadonlySet<string>, { name }: TestResult): boolean {
  const words = wordsOf(name);
  return words.some((_, start) => titles.has(words.slice(start).join(' '))) || (words.length === 0 && titles.has(''));
}

/** `report` is the setting: a fault in the file that the person named always counts. */
export function withoutRepeats(readings: readonly RunnerReading[], report: string | undefined): RunnerReading[] {
  const kept = readings.filter(({ runner }) => !runner.isGeneric);
  for (const reading of readings.filter(({ runner }) => runner.isGeneric)) {
    const titles = titlesOf(kept);
    const fresh = reading.tests.filter((test) => !endsWithOneOf(titles, test));
    const known = kept.reduce((sum, { tests }) => sum + tests.length, 0);
    const isEmpty = reading.tests.length === 0;
    if (kept.length === 0 || (isEmpty && reading.faults.length > 0)) kept.push(reading);
    else if (fresh.some(({ status }) => status !== 'skipped')) {
      // One stream may mix two runners, but a few shared titles can be a coincidence.
      const holdsBoth = (reading.tests.length - fresh.length) * 2 > known;
      kept.push(holdsBoth ? { ...reading, tests: fresh } : reading);
    } else {
      const faults = reading.faults.filter((fault) => report !== undefined && fault.report.includes(report));
      if (faults.length > 0) kept.push({ ...reading, tests: [], loadFailures: [], faults });
    }
  }
  return kept;
}
