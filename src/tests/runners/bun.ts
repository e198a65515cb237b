// `bun test`, from what it prints. Its JUnit report has no messages, and leaves out a file that does not load.
import { resolve } from 'node:path';
import { printable } from '../../repo/index.ts';
import { fileFinder, linesOf, shimmedRunner, shorten, toMessage } from './reports.ts';
import { causeOf, type LoadFailure, type Runner, type TestResult } from './runner.ts';

const RESULT = /(?:\((pass|fail|skip|todo)\)|^([✓✗»✎])) (.*?)( \(attempt \d+\))?(?: \[[\d.]+m?s\])?$/;
const STATUS: Readonly<Record<string, TestResult['status']>> = {
  pass: 'passed',
  '✓': 'passed',
  fail: 'failed',
  '✗': 'failed',
};
/** The quoted source above an error. */
const EXCERPT = /^\s*(\d+ \|.*|\^)$/gm;

export const bun: Runner = shimmedRunner('bun', '"test "*|"--bun test "*', async ({ launch, stderr }, root) => {
  const fileNamed = fileFinder(root);
  const [tests, loadFailures]: [TestResult[], LoadFailure[]] = [[], []];
  let [text, isRepeating, passes] = ['', false, -1];
  let file: string | undefined;
  const message = (): string => toMessage(text.replace(EXCERPT, '').replace(/^\s*error: expect/, 'Error: expect'));
  for await (const raw of linesOf(stderr)) {
    const line = printable(raw);
    const heading = fileNamed(resolve(launch.cwd, /^(?:::group::)?(.*):$/.exec(line)?.[1] ?? ''));
    const [, word, sign, name, isRetry] = RESULT.exec(line) ?? [];
    isRepeating ||= /^\d+ tests? (skipped|failed|todo):$/.test(line);
    passes = Number(/^ *(\d+) pass$/.exec(line)?.[1] ?? passes);
    if (heading) file = heading;
    else if (name !== undefined && !isRepeating) {
      const status = STATUS[word ?? sign ?? ''] ?? 'skipped';
      tests.push({
        file,
        name,
        status,
        ...(status === 'failed' ? { message: message() } : isRetry && { isFlaky: true }),
      });
    } else if (/^-{31}$/.test(line) && text.startsWith('# Unhandled error between tests\n-')) {
      text = text.replace(/^.*\n.*\n/, '');
      if (!file || tests.at(-1)?.file === file)
        tests.push({ file, name: '(the file)', status: 'failed', message: message() });
      else loadFailures.push({ file, cause: causeOf(text), message: message(), blocks: [file] });
    } else {
      text = shorten(`${line.startsWith('# Unhandled error') ? '' : text}${line}\n`);
      continue;
    }
    text = '';
  }
  // With --dots or --only-failures it counts tests that it does not name.
  if (passes > tests.filter(({ status }) => status === 'passed').length || (passes < 0 && file === undefined))
    return undefined;
  return {
    tests,
    loadFailures,
    faults: passes < 0 ? [{ kind: 'cut short', report: "bun's output" }] : [],
    launches: [launch],
  };
});
