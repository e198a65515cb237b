// What the adapters share to read a runner's report.
import { createReadStream } from 'node:fs';
import { resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { repoPath } from '../../repo/base-paths.ts';
import { printable } from '../../repo/text.ts';
import type { Reading } from './runner.ts';

const MAX_MESSAGE = 2000;
const TEST_MARKS = [
  'ADLC_PI_IN_TEST',
  'PYTEST_CURRENT_TEST',
  'NODE_TEST_CONTEXT',
  'JEST_WORKER_ID',
  'VITEST_WORKER_ID',
];

/** Variables that mark a runner as started by a test. Those already set for the command are left out. */
export const testMarks = (env: Readonly<NodeJS.ProcessEnv>): string[] => TEST_MARKS.filter((name) => !env[name]);

/** Cached, because a large report names the same few files many times. */
export function memoize<T>(compute: (key: string) => T): (key: string) => T {
  const known = new Map<string, T>();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key) as T;
}

/** Gives a report's paths from the root, and undefined for those outside it. */
export const pathsFrom = (root: string): ((path: string) => string | undefined) =>
  memoize((path) => repoPath(root, resolve(root, path)));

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
