import { symlinkSync } from 'node:fs';
import { delimiter, join, resolve } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { runTests, testId } from '../../src/tests/run-tests.ts';

const MODULES = resolve('node_modules');

function run(command, files) {
  const { dir } = Project.create({ 'package.json': {}, ...files });
  symlinkSync(MODULES, join(dir, 'node_modules'));
  const env = { PATH: `${join(MODULES, '.bin')}${delimiter}${process.env.PATH}` };
  return runTests(command, { cwd: dir, timeoutSeconds: 100, env });
}

const statuses = ({ tests }) => Object.fromEntries(tests.map((test) => [testId(test), test.status]));
const causes = ({ loadFailures }) => Object.fromEntries(loadFailures.map(({ file, cause }) => [file, cause]));

const ASSERT = "const assert = require('node:assert');";
const RUNNERS = {
  'node:test': {
    command: 'node --test test/*.js',
    head: `${ASSERT} const { describe, it, before } = require('node:test');`,
  },
  vitest: { command: 'vitest run --globals', head: `${ASSERT} const before = beforeAll;` },
  jest: { command: 'jest -i', head: `${ASSERT} const before = beforeAll;` },
  mocha: { command: 'mocha', head: ASSERT },
};

describe.each(Object.entries(RUNNERS))('%s', (runner, { command, head }) => {
  const file = (body) => `${head}\n${body}\n`;
  const PASSES = file("it('adds', () => {});");

  it('reads each test, behind a script that replaces NODE_OPTIONS', async () => {
    const result = await run('npm test', {
      'package.json': { scripts: { test: `NODE_OPTIONS=--no-warnings ${command}` } },
      'test/é a.test.js': file(`
        describe('sums', () => {
          it('adds', () => {});
          it('adds', () => {});
          describe('wrongly', () => { it('fails', () => assert.strictEqual(41, 42)); });
          it.skip('waits', () => {});
        });
        describe('hooked', () => { before(() => { throw new Error('no database'); }); it('queries', () => {}); });`),
    });
    expect(result, result.output).toMatchObject({ runners: [runner], faults: [], loadFailures: [] });
    expect(result.launches).toHaveLength(1);
    expect(statuses(result)).toMatchObject({
      'test/é a.test.js > sums > adds': 'passed',
      'test/é a.test.js > sums > adds #2': 'passed',
      'test/é a.test.js > sums > wrongly > fails': 'failed',
      'test/é a.test.js > sums > waits': 'skipped',
      'test/é a.test.js > hooked > queries': 'failed',
    });
    expect(result.tests.filter(({ name }) => name.startsWith('sums'))).toHaveLength(4);
    expect(result.tests.find(({ name }) => name.endsWith('fails')).message).toMatch(
      /41[\s\S]*[ (]test\/é a\.test\.js:6/,
    );
    expect(result.tests.some(({ message }) => message?.includes('no database'))).toBe(true);
  });

  it.each([
    ['syntax', "it('a', () => {})(}"],
    ['missing', "require('../src/none.js'); it('a', () => {});"],
    ['missing', "const { mul } = {}; describe('mul', () => { mul(); it('a', () => {}); });"],
    ['missing', "it('a', () => {}); require('../src/none.js');"],
    ['other', "throw new Error('no');"],
  ])('gives the cause "%s" for %s', async (cause, body) => {
    const result = await run(command, { 'test/a.test.js': file(body) });
    expect(result, result.output).toMatchObject({
      tests: [],
      faults: [],
      loadFailures: [{ blocks: ['test/a.test.js'] }],
    });
    expect(causes(result), result.loadFailures[0].message).toEqual({ 'test/a.test.js': cause });
  });

  it.each(["it('a', () => {}); it('b', () => process.exit(0));", "process.exit(0); it('a', () => {});"])(
    'does not take an early exit for a pass: %s',
    async (body) => {
      const { tests, faults, loadFailures, runners } = await run(command, { 'test/a.test.js': file(body) });
      expect(runners).toEqual([runner]);
      expect([...faults, ...loadFailures, ...tests.filter(({ status }) => status !== 'passed')]).not.toEqual([]);
    },
  );

  it('does not count a runner that a test starts', async () => {
    const result = await run(command, {
      'inner/b.cjs': "it('inner', () => {});",
      'inner/c.cjs': "require('node:test').it('inner', () => {});",
      'test/a.test.js': file(`it('starts others', function () {
        this?.timeout?.(60000);
        require('node:child_process').execSync('mocha inner/b.cjs && node inner/c.cjs');
      }, 60000);`),
    });
    expect(statuses(result)).toEqual({ 'test/a.test.js > starts others': 'passed' });
    expect(result.launches).toHaveLength(1);
  });

  it('names files from the root over several launches', async () => {
    const result = await run(`(cd a && ${command}) && cd b && ${command}`, {
      ...Object.fromEntries(['a', 'b'].map((name) => [`${name}/package.json`, {}])),
      'a/test/x.test.js': PASSES,
      'b/test/x.test.js': PASSES,
    });
    expect(statuses(result)).toEqual({ 'a/test/x.test.js > adds': 'passed', 'b/test/x.test.js > adds': 'passed' });
    expect(result.launches).toHaveLength(2);
  });
});

describe('starts that run no test', () => {
  it('are no launch', async () => {
    const command = 'vitest --version && jest --version && mocha --version && jest --listTests && node -e 0';
    expect(await run(command, {})).toMatchObject({ code: 0, runners: [], launches: [] });
  });

  it.each(['node --test', 'vitest run', 'jest', 'mocha'])(
    '%s with no files is a reading of no tests',
    async (command) => {
      const result = await run(command, {});
      expect(result).toMatchObject({ tests: [], faults: [] });
      expect(result.runners).toHaveLength(1);
    },
  );

  it.each(['vitest run', 'jest'])('%s with a broken configuration has a missing report', async (command) => {
    const result = await run(command, { 'vitest.config.js': 'throw 1', 'jest.config.js': 'throw new Error()' });
    expect(result.faults).toMatchObject([{ kind: 'missing' }]);
  });
});

describe("a project's own reporters", () => {
  const TEST = { 'a.test.js': "it('adds', () => {});" };
  it.each([
    ['node --test --test-reporter=junit', { 'a.test.js': "require('node:test').it('adds', () => {});" }, '<testcase'],
    [
      'vitest run',
      { ...TEST, 'vitest.config.mjs': "export default { test: { globals: true, reporters: ['tap-flat'] } };" },
      'ok 1 - a.test.js > adds',
    ],
    [
      'jest',
      {
        ...TEST,
        'package.json': { jest: { reporters: ['./own.js'] } },
        'own.js': "module.exports = class { onRunComplete() { console.log('own reporter'); } };",
      },
      'own reporter',
    ],
    ['mocha a.test.js', { ...TEST, '.mocharc.json': { reporter: 'tap', 'node-option': ['no-warnings'] } }, 'ok 1 adds'],
  ])('still work in %s', async (command, files, text) => {
    const result = await run(command, files);
    expect(result.output).toContain(text);
    expect(statuses(result)).toEqual({ 'a.test.js > adds': 'passed' });
    expect(result.launches).toHaveLength(1);
  });
});

it.each([
  ['vitest run --globals --retry 1', ''],
  ['jest', 'jest.retryTimes(1);'],
  ['mocha --retries 1 a.test.js', ''],
  ['mocha --retries 1 --parallel --jobs 2 a.test.js', ''],
])('%s reports a test that passed on its retry as flaky', async (command, head) => {
  const files = { 'a.test.js': `${head} let n = 0; it('flaky', () => { if (n++ === 0) throw new Error('once'); });` };
  expect((await run(command, files)).tests).toEqual([
    { file: 'a.test.js', name: 'flaky', status: 'passed', isFlaky: true },
  ]);
});

it("a mocha file that does not load blocks all of mocha's files", async () => {
  const result = await run('mocha', {
    'test/a.js': "it('a', () => {});",
    'test/b.mjs': "import { no } from 'node:fs';",
  });
  expect(result.loadFailures).toMatchObject([
    { file: 'test/b.mjs', cause: 'missing', blocks: ['test/a.js', 'test/b.mjs'] },
  ]);
});

it.each([
  ['vitest run --globals', "describe('a', () => { it('a', () => {}); }); describe('b', () => { require('./no'); });"],
  ['mocha --parallel --jobs 2', "require('./no');"],
])('%s tells a file that did not load from a failed test', async (command, text) => {
  const result = await run(command, { 'test/a.test.js': "it('a', () => {});", 'test/b.test.js': text });
  expect(statuses(result)).toEqual({ 'test/a.test.js > a': 'passed' });
  expect(result.loadFailures).toMatchObject([{ cause: 'missing' }]);
});

describe('node:test alone', () => {
  const IMPORT = "import { after, test } from 'node:test';\n";

  it('takes a file of bare assertions for one test', async () => {
    const result = await run('node --test', {
      'test/good.js': `${ASSERT} assert.ok(true);`,
      'test/bad.js': `${ASSERT} assert.ok(false);`,
      'test/early.js': 'process.exit(0);',
      'test/killed.js': "process.kill(process.pid, 'SIGKILL');",
      'test/empty.mjs': IMPORT,
      'exits.mjs': 'process.exit(0);',
      'test/between.mjs': `${IMPORT} await test('a', () => {}); await import('../exits.mjs'); test('b', () => {});`,
      'test/closes.mjs': `${IMPORT} test('a', () => {}); test.todo('b'); after(() => process.exit(0));`,
    });
    expect(statuses(result)).toEqual({
      'test/good.js > (the file)': 'passed',
      'test/bad.js > (the file)': 'failed',
      'test/early.js > (the file)': 'unfinished',
      'test/killed.js > (the file)': 'failed',
      'test/between.mjs > a': 'passed',
      'test/between.mjs > (the file)': 'unfinished',
      'test/closes.mjs > a': 'passed',
      'test/closes.mjs > b': 'skipped',
    });
  });

  it('reads files that node runs directly', async () => {
    const result = await run('node a.mjs && node all.mjs && node c.mjs', {
      'a.mjs': `${IMPORT} test('a', (t) => t.test('inner', () => {}));`,
      'all.mjs': "import './b.mjs';",
      'b.mjs': `${IMPORT} test('b', () => {});`,
      'c.mjs': `${IMPORT} import { no } from './b.mjs';`,
    });
    expect(statuses(result)).toEqual({ 'a.mjs > a': 'passed', 'a.mjs > a > inner': 'passed', 'b.mjs > b': 'passed' });
    expect(causes(result)).toEqual({ 'c.mjs': 'missing' });
  });

  it.each(['node --test --test-isolation=none', 'node --test --test-force-exit', 'node all.mjs'])(
    'reads %s',
    async (command) => {
      const result = await run(command, {
        'a.test.mjs': `${IMPORT} test('a', () => {});`,
        'all.mjs': "import { run } from 'node:test'; run({ files: ['a.test.mjs'] }).resume();",
      });
      expect(statuses(result)).toEqual({ 'a.test.mjs > a': 'passed' });
      expect(result.faults).toEqual([]);
    },
  );
});
