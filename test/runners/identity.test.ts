import { expect, it } from 'vitest';
import { droppedTests, lostTests, Results } from '../../src/tests/results.ts';
import { withoutClock, withoutRetries, withoutTiming } from '../../src/tests/runners/identity.ts';
import { lacks, modulesOf } from '../tools.ts';
import { run, statuses } from './sample.ts';

it.each(['adds in 12ms', 'adds # in 12 ms', 'adds in 0sec', 'adds (1.5s)'])('%s is named adds', (name) => {
  expect(withoutTiming(name)).toBe('adds');
});

const now = new Date();
it.each([
  [`at[${now.toISOString()}]`, 'at[<time>]'],
  [`at[${now.toISOString().replace('T', ' ').replace('Z', '123+00:00')}-1]`, 'at[<time>-1]'],
  [`at ${now.toString().slice(4, 24)}`, 'at <time>'],
  [`at ${now.getTime()} and ${now.getTime() / 1000}`, 'at <time> and <time>'],
  ['at[2020-02-29T10:00:00Z] 1582970400', 'at[2020-02-29T10:00:00Z] 1582970400'],
])('masks only the present time: %#', (name, steady) => {
  expect(withoutClock({ name, status: 'passed' }).name).toBe(steady);
});

it.each([
  ['a:failed b:passed a:passed', 0, 'a:flaky b:passed'],
  ['a:failed a:failed a:failed', 1, 'a:failed'],
  ['a:failed a:passed b:failed', 1, 'a:flaky b:failed'],
  // Nothing else explains the exit code, so these are two tests.
  ['a:failed a:passed', 1, 'a:failed a:passed'],
  ['a:passed a:failed', 1, 'a:passed a:failed'],
  ['a:failed a:skipped', 0, 'a:failed a:skipped'],
])('%s with exit code %i is %s', (listed, code, joined) => {
  const results = listed.split(' ').map((word) => ({ name: word[0], status: word.slice(2) }));
  const words = withoutRetries(results, code).map(
    ({ name, status, isFlaky }) => `${name}:${isFlaky ? 'flaky' : status}`,
  );
  expect(words.join(' ')).toBe(joined);
});

it.skipIf(lacks('bats'))('bats --timing', async () => {
  const result = await run({ 'a.bats': '@test "adds" { true; }\n@test "later" { skip; }\n' }, 'bats --timing a.bats');
  expect(statuses(result)).toEqual({ adds: 'passed', later: 'skipped' });
});

it.skipIf(lacks('tape'))('names an assertion of tape after its test', async () => {
  const text = `const test = require('${modulesOf('tape')}/tape');
    test('adds', (t) => { t.equal(1, 1); t.equal(1, 2); t.end(); });
    test('multiplies', (t) => { t.equal(1, 1); t.comment('took ' + process.pid + 'ms'); t.ok(1); t.end(); });`;
  expect(statuses(await run({ 'a.js': text }, 'node a.js'))).toEqual({
    'adds > should be strictly equal': 'passed',
    'adds > should be strictly equal #2': 'failed',
    'multiplies > should be strictly equal': 'passed',
    'took > should be truthy': 'passed',
  });
});

it.each([
  ['a row is inserted', 'items0-a items1-b', 'items0-new items1-a items2-b', []],
  ['a row is removed', 'items0-a items1-b items2-c', 'items0-b items1-c', ['t[items0-a]']],
  ['a row with no other name is removed', 'items0 items1', 'items0', ['t[items1]']],
  ['a number is data', 'sha256-a', 'sha1-a', ['t[sha256-a]']],
])('the cases that pytest numbers, where %s', (_, old, later, lost) => {
  const [before, after] = [old, later].map((ids) => ({
    tests: ids.split(' ').map((id) => ({ file: 't.py', name: `t[${id}]`, status: 'passed' })),
  }));
  expect(lostTests(new Results(before), new Results(after), () => false).map(({ name }) => name)).toEqual(lost);
  expect(droppedTests(before, after, 't.py', '', '')).toEqual(lost.map((name) => `t.py > ${name}`));
});
