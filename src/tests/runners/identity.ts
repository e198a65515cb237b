// A test is the same test in every run, though its name holds a duration or the time, or a report lists each try.
import type { TestResult } from './runner.ts';

const TIMING = /( #)?( in)? [([]?\d+(\.\d+)? ?(ms|s|sec)[)\]]?$/;

/** As bats and others add it to a line of TAP: `adds in 12ms`, `adds # in 12 ms`, `adds (12ms)`. */
export const withoutTiming = (name: string): string => name.replace(TIMING, '');

const TIME = '<time>';
/** Wide enough for any time zone, and for "yesterday" and "tomorrow". */
const NEAR_MS = 2 * 24 * 60 * 60 * 1000;
/** ISO 8601 with Go's additions, JavaScript's own format, or seconds since 1970 with any finer digits. */
const MOMENT =
  /(\d{4}-\d\d-\d\d)(?:[T _]\d\d:\d\d[\d:.]*(?:Z|[ _]?[+-][\d:]{4,5}(?:[ _]\w+[ _]m=[+\d.]+)?)?)?|(\w{3} \d\d \d{4}) \d\d:\d\d:\d\d|(?<![\d.])(\d{10})(?:\.\d+|(?:\d{3}){0,3})(?!\d)/g;

/** Masks the present time in a name. Any other time is the test's own data, and tells it from its neighbours. */
export function withoutClock(test: TestResult): TestResult {
  const name = test.name.replace(MOMENT, (text, iso, written, seconds) => {
    const time = seconds ? seconds * 1000 : Date.parse(iso ?? written);
    return Math.abs(time - Date.now()) < NEAR_MS ? TIME : text;
  });
  return name === test.name ? test : { ...test, name };
}

const GENERATED = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|0x[\da-f]{8,}|\d\d:\d\d:\d\d[\d.]*/gi;

/** pytest names a list or an object by its row in the table, from 0, as in `test_join[items3-a]`. */
const ROW = /(?<=[[-])([A-Za-z_]+)(\d+)(?=[\]-])/g;
const columnOf = (name: string, argument = ''): string => `${name.split('[', 1)[0]}[${argument}`;

/**
 * Says of a lost test whether one of `arrived` is the same, but for what a run made up: times, UUIDs, addresses and
 * rows' numbers. Each of `arrived` answers for one test.
 */
export function findsSuccessor(
  arrived: readonly TestResult[],
  before: readonly TestResult[],
): (lost: TestResult) => boolean {
  const numbered = new Set<string>();
  for (const { name } of before.filter((test) => test.name.endsWith(']')))
    for (const [, argument, row] of name.matchAll(ROW)) if (row === '0') numbered.add(columnOf(name, argument));
  const shapeOf = ({ name }: TestResult): string =>
    name
      .replace(MOMENT, TIME)
      .replace(GENERATED, TIME)
      .replace(ROW, (text, argument) => (numbered.has(columnOf(name, argument)) ? argument : text));
  const byShape = Map.groupBy(arrived, shapeOf);
  return (lost) => byShape.get(shapeOf(lost))?.pop() !== undefined;
}

/**
 * Joins a failure with the next result of the same name. Two tests may share a name too, so a pass is taken for a
 * retry only if the command's exit code is explained without that failure.
 */
export function withoutRetries(results: readonly TestResult[], code: number | null): readonly TestResult[] {
  const tests: TestResult[] = [];
  const failedAt = new Map<string, number>();
  for (const test of results) {
    const id = `${test.file}\0${test.name}`;
    const at = test.status === 'skipped' ? undefined : failedAt.get(id);
    if (at === undefined) tests.push(test);
    else tests[at] = test.status === 'passed' ? { ...test, isFlaky: true } : test;
    if (test.status === 'failed') failedAt.set(id, at ?? tests.length - 1);
    else if (at !== undefined) failedAt.delete(id);
  }
  return code === 0 || failedAt.size > 0 ? tests : results;
}
