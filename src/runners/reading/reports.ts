// What the readers of pytest's, go's and cargo's recordings share.
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { printable } from '../../base/text.ts';
import type { Reading } from '../runner.ts';

const MAX_MESSAGE = 2000;
const TEST_MARKS = [
  'ADLC_PI_IN_TEST',
  'PYTEST_CURRENT_TEST',
  'NODE_TEST_CONTEXT',
  'JEST_WORKER_ID',
  'VITEST_WORKER_ID',
];

/** The variables that show that a runner was started by a test, less those that the command starts with. */
export const testMarks = (env: Readonly<NodeJS.ProcessEnv>): string[] => TEST_MARKS.filter((name) => !env[name]);

export const linesOf = (path: string): AsyncIterable<string> =>
  createInterface({ input: createReadStream(path), crlfDelay: Number.POSITIVE_INFINITY });

/** Undefined for a line of plain text, or one that was cut off. */
export function eventOf<Event>(line: string): Event | undefined {
  try {
    return line.startsWith('{"') ? JSON.parse(line) : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps both ends of a long text: a crash gives its reason first, and a test that logs gives it last. */
export const shorten = (text: string): string =>
  text.length <= MAX_MESSAGE ? text : `${text.slice(0, MAX_MESSAGE / 2 - 1)}…${text.slice(-MAX_MESSAGE / 2)}`;

export const toMessage = (text: string): string => shorten(printable(text).trim()).toWellFormed();

export function joinReadings(all: readonly (Reading | undefined)[]): Reading | undefined {
  const readings = all.filter((reading) => reading !== undefined);
  if (readings.length === 0) return undefined;
  return {
    tests: readings.flatMap(({ tests }) => tests),
    loadFailures: readings.flatMap(({ loadFailures }) => loadFailures),
    faults: readings.flatMap(({ faults }) => faults),
    launches: readings.flatMap(({ launches }) => launches),
  };
}
