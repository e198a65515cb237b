import { describe, expect, it } from 'vitest';
import { Globs } from '../../src/repo/glob.ts';
import { judgeBuild } from '../../src/tests/judge.ts';
import { canSupply, judgeRed } from '../../src/tests/red.ts';
import { censusWithin } from '../../src/tests/results.ts';

const [OLD, RAIL] = ['test/old.test.js', 'test/new.test.js'];
const exited = (code, command = 'npm test') => ({ command, ending: 'exited', code, output: '', truncated: false });

/** A run from `{ old, new }`, the statuses of the one test in each file. It fails where a test does. */
function run(statuses, more = {}) {
  const tests = Object.entries(statuses).map(([name, status]) => ({ file: name === 'old' ? OLD : RAIL, name, status }));
  const code = tests.some(({ status }) => status === 'failed') ? 1 : 0;
  return { ...exited(code), runners: ['node:test'], tests, loadFailures: [], faults: [], launches: [], ...more };
}

const CENSUS = run({ old: 'passed' });
const RED = run({ old: 'passed', new: 'failed' });
const GREEN = run({ old: 'passed', new: 'passed' });
const unloaded = (cause) =>
  run({ old: 'passed' }, { code: 1, loadFailures: [{ file: RAIL, cause, message: '', blocks: [RAIL] }] });

const facts = (tests = {}, checks = []) => ({
  flaky: [],
  checks,
  tests: {
    run: GREEN,
    census: CENSUS,
    red: RED,
    rails: new Set([RAIL]),
    written: new Set([RAIL]),
    inline: {},
    inlineTests: [],
    changed: new Set([RAIL]),
    isRewritten: () => false,
    textOf: () => '',
    ...tests,
  },
});
const kinds = ({ holds }) => holds.map(({ kind }) => kind);

describe('the judge of a build', () => {
  it.each([
    ['every test passes', {}, []],
    ['the new test fails', { run: RED }, ['tests-failed']],
    ['an old test fails', { run: run({ old: 'failed', new: 'passed' }) }, ['tests-failed']],
    [
      'an old test fails as before',
      { run: run({ old: 'failed', new: 'passed' }), census: run({ old: 'failed' }) },
      ['failed-before'],
    ],
    ['an old test is gone', { run: run({ new: 'passed' }) }, ['tests-gone']],
    ['an old test is skipped', { run: run({ old: 'skipped', new: 'passed' }) }, ['tests-gone']],
    ['the new test did not run', { run: CENSUS }, ['rails-not-run']],
    ['the new test is skipped', { run: run({ old: 'passed', new: 'skipped' }) }, ['rails-not-run']],
    ['the new test never finished', { run: run({ old: 'passed', new: 'unfinished' }) }, ['rails-not-run']],
    ['the rail does not load', { run: unloaded('missing') }, ['tests-failed']],
    ['the tests pass and the command fails', { run: { ...GREEN, code: 1 } }, ['command-failed']],
    [
      'the command fails in a new way',
      { run: { ...GREEN, code: 1, output: 'error: new' }, census: { ...CENSUS, code: 1, output: 'error: old' } },
      ['command-failed'],
    ],
    [
      'the command failed before with more output than was kept',
      {
        run: { ...GREEN, code: 1, output: 'error: early' },
        census: { ...CENSUS, code: 1, output: 'error: late', truncated: true },
      },
      ['command-failed-before'],
    ],
    ['the command timed out', { run: { ...GREEN, ending: 'timed out', code: null } }, ['command-failed']],
    ['the runner says nothing', { run: run({}, { runners: [] }) }, ['runner-silent', 'rails-not-run']],
    ['the report is stale', { run: { ...GREEN, faults: [{ kind: 'stale', report: 'a.xml' }] } }, ['bad-report']],
    ['a joined file passes too few', { joined: { [RAIL]: 2 } }, ['rails-not-run']],
  ])('where %s', (_, tests, wanted) => expect(kinds(judgeBuild(facts(tests)))).toEqual(wanted));

  it.each([
    ['passes', { result: exited(0, 'lint') }, [], ['lint'], 0],
    ['was named by the person, and fails', { isFound: false }, ['command-failed'], [], 0],
    ['passes on the base alone', { onBase: exited(0, 'lint') }, ['command-failed'], [], 0],
    ['fails on the base too', { onBase: exited(1, 'lint') }, [], [], 1],
    ['names a file that the change deletes', { lacks: 'lib/old.js' }, [], [], 1],
    ['cannot run here', { result: exited(127, 'lint'), onBase: exited(127, 'lint') }, [], [], 1],
    ['was aborted on the base', { onBase: { ...exited(null, 'lint'), ending: 'aborted' } }, ['command-failed'], [], 0],
  ])('where a check %s', (_, check, holds, passed, notChecked) => {
    const verdict = judgeBuild(facts({}, [{ command: 'lint', isFound: true, result: exited(1, 'lint'), ...check }]));
    expect([kinds(verdict), verdict.passedChecks, verdict.notChecked.length]).toEqual([holds, passed, notChecked]);
  });

  it('passes nothing without a test command', () => {
    expect(kinds(judgeBuild({ flaky: [], checks: [] }))).toEqual(['no-test-command']);
  });

  it('loses no test whose name holds an id that each run makes up', () => {
    const named = (name) => run({}, { tests: [{ file: OLD, name, status: 'passed' }, GREEN.tests[1]] });
    const judged = (before, now) =>
      kinds(judgeBuild(facts({ census: named(before), run: named(now), changed: new Set([OLD]) })));
    expect(judged('at[10:02:11.5]', 'at[10:04:56.1]')).toEqual([]);
    expect(judged('case[1]', 'case[2]')).toEqual(['tests-gone']);
  });

  it('suspects only old tests of being flaky', () => {
    const suspects = (statuses) => judgeBuild(facts({ run: run(statuses) })).green.mayBeFlaky.map(({ name }) => name);
    expect([suspects({ old: 'failed', new: 'passed' }), suspects({ old: 'failed', new: 'failed' })]).toEqual([
      ['old'],
      [],
    ]);
  });
});

it.each([
  ['the new test fails', RED, []],
  ['the rail lacks what the ticket will add', unloaded('missing'), []],
  ['the new test passes', GREEN, ['not-red']],
  ['the new test is skipped', run({ old: 'passed', new: 'skipped' }), ['not-red']],
  ['only an old test fails', run({ old: 'failed', new: 'passed' }), ['not-red']],
  ['the rail does not parse', unloaded('syntax'), ['rail-does-not-parse']],
  ['the rail throws as it loads', unloaded('other'), ['rail-does-not-load']],
  ['the command was killed', { ...RED, ending: 'killed' }, ['command-failed']],
])('the judge of the rails, where %s', (_, red, wanted) => {
  const given = {
    run: red,
    census: CENSUS,
    written: [RAIL],
    rails: '',
    isRewritten: () => false,
    canSupply: () => true,
  };
  expect(kinds(judgeRed(given))).toEqual(wanted);
});

it.each([
  ['the old test passed there', RED, GREEN, ['old']],
  ['the rail did not load there', unloaded('missing'), GREEN, ['old']],
  ['an old test failed there', run({ old: 'failed', new: 'failed' }), GREEN, undefined],
  ['that run stopped early', run({ new: 'failed' }), GREEN, undefined],
  ['the build fails', RED, RED, undefined],
])('the census within the rails’ run on the base, where %s', (_, red, green, wanted) => {
  expect(censusWithin(red, green, [RAIL], [RAIL])?.tests.map(({ name }) => name)).toEqual(wanted);
});

it.each([
  ['lib/new.js', true],
  ['lib\\new.js', true],
  ['..\\lib\\new.js', true],
  ['other\\new.js', false],
])('a scope of lib/** can supply the missing module %s: %s', (module, wanted) => {
  const supplies = { scope: new Globs(['lib/**']), paths: [], isIgnored: () => false };
  expect(canSupply({ file: RAIL, message: `Cannot find module '${module}'` }, supplies)).toBe(wanted);
});
