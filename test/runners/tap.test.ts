import fc from 'fast-check';
import { expect, it } from 'vitest';
import { packagePath } from '../../src/repo/package.ts';
import { tap } from '../../src/tests/runners/tap.ts';
import { Project, testFile } from '../support.ts';
import { readWith, summary } from './read-with.ts';

async function read(...chunks) {
  const listener = await tap.listen({ root: '/none' });
  for (const chunk of chunks) listener.onStdout(chunk);
  return listener.read();
}

it('reads the subtests, skips and messages of node:test', async () => {
  const { dir } = Project.create({
    'a.test.mjs': testFile(
      "import { describe } from 'node:test';",
      "describe('cart', () => { describe('empty', () => test('costs # nothing', () => {})); test('adds', () => assert.equal(1, 2, 'wrong sum')); });",
      "test('later', { skip: 'not yet' }, () => {});",
      "test('parent', async (t) => { await t.test('child', () => {}); throw new Error('by itself'); });",
    ),
  });
  const reading = await readWith(tap, dir, 'node --test --test-reporter=tap');
  expect(summary(reading)).toEqual([
    '?: cart > empty > costs # nothing: passed',
    '?: cart > adds: failed',
    '?: later: skipped',
    '?: parent > child: passed',
    '?: parent: failed',
  ]);
  expect(reading.tests.map(({ message }) => message)).toEqual([
    undefined,
    expect.stringContaining('wrong sum'),
    'not yet',
    undefined,
    expect.stringContaining('by itself'),
  ]);
  expect(reading.faults).toEqual([]);
});

it.each(['tap', 'tap-flat'])('takes the file from the names that vitest’s %s reporter gives', async (reporter) => {
  const { dir } = Project.create({
    'a b.test.js':
      "describe('sum', () => { it('adds', () => {}); it('fails', () => expect(1).toBe(2)); it.todo('x'); });",
  });
  const reading = await readWith(
    tap,
    dir,
    `${packagePath('node_modules/.bin/vitest')} run --globals --reporter=${reporter}`,
  );
  expect(summary(reading)).toEqual([
    'a b.test.js: sum > adds: passed',
    'a b.test.js: sum > fails: failed',
    'a b.test.js: sum > x: skipped',
  ]);
  expect(reading.tests[1].message).toContain('expected 1 to be 2');
  expect(reading.faults).toEqual([]);
});

it('TAP inside a diagnostic is not a result', async () => {
  const output =
    'TAP version 13\n# Subtest: group\n    not ok 1 - inner\n      ---\n      error: |\n        ok 9 - quoted\n      ...\n    ok 2 - later # SKIP\n    1..2\nnot ok 1 - group\n1..1\n';
  const reading = await read(output);
  expect(summary(reading)).toEqual(['?: group > inner: failed', '?: group > later: skipped']);
  expect(reading.tests[0].message).toBe('error: |\n  ok 9 - quoted');
});

it('reads several streams among other output, with colours, CRLF and comments as messages', async () => {
  const reading = await read(
    '> lint\n1..2\r\n\u001B[32mok 1 a\u001B[0m\r\nnot ok 2 b\r\n# got 3\r\nok done\n',
    'ok 1 c\nnot ok 2 d # TODO soon\n1..2\nprogress\r50%\nTAP version 14\nok\n1..1\n1..1\nok - e',
  );
  expect(reading.tests.map(({ name, status, message }) => [name, status, message])).toEqual([
    ['a', 'passed', undefined],
    ['b', 'failed', 'got 3'],
    ['c', 'passed', undefined],
    ['d', 'skipped', 'soon'],
    ['test 1', 'passed', undefined],
    ['e', 'passed', undefined],
  ]);
  expect(reading.faults).toEqual([]);
});

it.each([
  ['1..3\nok 1\nnot ok 2\n', 'cut short', 'it planned 3 tests and reported 2'],
  ['TAP version 13\nok 1\n', 'cut short', 'it ends with no plan'],
  ['TAP version 13\n', 'cut short', 'it ends with no plan'],
  ['ok 1\nBail out! no database\n', 'cut short', 'Bail out! no database'],
  ['1..1\n# Subtest: a\n    1..2\n    ok 1\nok 1 a\n', 'cut short', 'it planned 2 tests and reported 1'],
  ['1..2\nok 1\n1..1\nok 1\n', 'cut short', 'it planned 2 tests and reported 1'],
  ['ok 1\n1..1\nok 1\n', 'cut short', 'it ends with no plan'],
  ['ok 1\nok 2\n1..1\n', 'malformed', 'it planned 1 tests and reported 2'],
])('%j is %s', async (output, kind, detail) => {
  expect((await read(output)).faults).toEqual([{ kind, report: 'the TAP output', detail }]);
});

it.each(['ok  \texample.com/a\t0.1s\n1..1\n', 'ok\nok 1 file copied\n', '1..5\n', ''])(
  '%j is not TAP',
  async (output) => {
    expect(await read(output)).toBeUndefined();
  },
);

it('reads results that come before more output than a command keeps', async () => {
  const { dir } = Project.create({});
  const command = `printf '1..2\\nok 1 first\\n'; head -c 40000000 /dev/zero; printf '\\nok 2 last\\n'`;
  expect(summary(await readWith(tap, dir, command))).toEqual(['?: first: passed', '?: last: passed']);
});

it('any output reads the same wherever it is split, and never throws', async () => {
  const pieces = [
    '\n',
    '\n',
    '\n    ',
    'ok 1',
    'ok',
    'not ok',
    ' {',
    '}',
    '  ---',
    '  ...',
    '1..1',
    '1..0',
    '# Subtest: a',
  ];
  const text = fc
    .array(
      fc.oneof(fc.constantFrom(...pieces, 'Bail out!', 'TAP version 14'), fc.string({ unit: 'binary', maxLength: 2 })),
      { maxLength: 60, size: 'max' },
    )
    .map((parts) => `1..1\n${parts.join('')}`);
  await fc.assert(
    fc.asyncProperty(text, fc.nat(100), async (output, cut) => {
      expect(await read(output.slice(0, cut), output.slice(cut))).toEqual(await read(output));
    }),
    { numRuns: 1000 },
  );
});
