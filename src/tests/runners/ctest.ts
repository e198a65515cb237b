// CTest, from what it prints: `make test` starts it by its full path, and only versions from 3.21 write JUnit.
import { printable } from '../../repo/index.ts';
import { fileFinder, toMessage } from './reports.ts';
import { causeOf, type LoadFailure, type Reading, type Runner, type TestResult } from './runner.ts';

/** A result, and what --output-on-failure prints after it. */
const RESULT =
  /^ *(?:\d+\/\d+)? +Test +#(\d+): (.+?) \.+ *(?:\*\*\*)?([A-Z].*(?:\n\].*)?) [\d.]+ sec$((?:\n(?! *(?:Start +\d+:|(?:\d+\/\d+)? +Test +#)|\d+% tests passed).*){0,60})/gm;
const BUILD_ERROR = /^(.+?):\d+:\d+: (?:fatal )?error: .*|undefined (?:reference|symbol).*/im;

function testsIn(output: string): TestResult[] {
  // With --repeat, a test has one result for each try.
  const tests = new Map<string, TestResult>();
  for (const [, number = '', name = '', words = '', printed] of output.matchAll(RESULT)) {
    const status = words.startsWith('Passed') ? 'passed' : /^Skipped|\(Disabled\)/.test(words) ? 'skipped' : 'failed';
    const isRetry = status === 'passed' && tests.get(number)?.status === 'failed';
    const more = status === 'failed' ? { message: toMessage(words.trim() + printed) } : isRetry && { isFlaky: true };
    tests.set(number, { name, status, ...more });
  }
  return [...tests.values()];
}

/** Only the first error says why: the rest may follow from it. CTest knows no test's file, so it blocks none. */
function buildFailure(root: string, output: string): LoadFailure[] {
  const [message, path = ''] = (/CMakeFiles\/\S+\.dir\//.test(output) && BUILD_ERROR.exec(output)) || [];
  return message ? [{ file: fileFinder(root)(path), cause: causeOf(message), message, blocks: [] }] : [];
}

export const ctest: Runner = {
  name: 'CTest',
  listen: ({ root }) => ({
    read({ command, output, code }): Reading | undefined {
      if (!/Test project |CMakeFiles/.test(output)) return undefined;
      const [before = '', ...runs] = printable(output).split(/^Test project /m);
      const loadFailures =
        runs.length === 0 && code !== 0 && /\bctest\b/.test(command) ? buildFailure(root, before) : [];
      if (runs.length + loadFailures.length === 0) return undefined;
      const isCut = runs.some((run) => /Start +\d+:/.test(run) && !/^\d+% tests passed/m.test(run));
      const faults = isCut ? [{ kind: 'cut short', report: "CTest's output" } as const] : [];
      return { tests: runs.flatMap(testsIn), loadFailures, faults, launches: [] };
    },
  }),
};
