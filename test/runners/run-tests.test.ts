import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { ROOT_MARK, runAlone, runTests, testId } from '../../src/tests/run-tests.ts';
import { causeOf } from '../../src/tests/runners/runner.ts';

const tests = (body) => `const { describe, test } = require('node:test');\n${body}\n`;
const options = ({ dir }, more) => ({ cwd: dir, timeoutSeconds: 100, ...more });
const run = (command, files, more) => runTests(command, options(Project.create(files), more));
const ids = (result) => result.tests.map(testId);

it('numbers tests of one name, and takes the root out of names and messages', async () => {
  const result = await run('node --test', {
    'a.test.js': tests(`for (const name of ['a', 'a #2', 'a', 'a']) test(name, () => {});
      test('in ' + __filename, () => { throw new Error('under ' + __dirname); });`),
  });
  expect(result.tests.map(({ name }) => name)).toEqual(['a', 'a #2', 'a #3', 'a #4', 'in a.test.js']);
  expect(result.tests[4].message).toMatch(/^Error: under \.\nat .*\(a\.test\.js:3:\d+\)$/);
});

it('keeps only the end of the output, and still reads the tests', async () => {
  const result = await run('node --test', { 'a.test.js': tests("test('a', () => console.log('x'.repeat(1e6)));") });
  expect(result.output).toHaveLength(256 * 1024);
  expect(result).toMatchObject({ truncated: true, tests: [{ name: 'a', status: 'passed' }] });
});

it("keeps the ledger's key from the command", async () => {
  process.env.ADLC_MANIFEST_KEY = 'secret';
  const result = await run('echo "[$ADLC_MANIFEST_KEY]"', {}).finally(() => delete process.env.ADLC_MANIFEST_KEY);
  expect(result).toMatchObject({ output: '[]\n', runners: [] });
});

it('removes the folder that a killed run left', async () => {
  const left = 'adlc-pi-run-999999999-1.abc';
  mkdirSync(join(tmpdir(), left));
  writeFileSync(join(tmpdir(), left, 'report'), '');
  await run('true', {});
  expect(readdirSync(tmpdir())).not.toContain(left);
});

describe('TAP and JUnit', () => {
  const FILES = { 'a.test.js': tests("describe('sums', () => test('adds #1', () => {})); describe.skip('later');") };
  const OTHER = "printf 'TAP version 13\\n1..1\\nnot ok 1 - the script\\n'";

  it.each(['tap', 'junit --test-reporter-destination=out.xml'])('are dropped where they repeat: %s', async (flags) => {
    const result = await run(`node --test --test-reporter=${flags}`, FILES);
    expect(result.runners).toEqual(['node:test']);
    expect(ids(result)).toEqual(['a.test.js > sums > adds #1']);
  });

  it.each(['spec', 'tap'])('are kept from a second runner, beside a %s report', async (reporter) => {
    const result = await run(`node --test --test-reporter=${reporter}; ${OTHER}`, FILES);
    expect(result.runners).toEqual(['node:test', 'TAP']);
    expect(ids(result)).toEqual(['a.test.js > sums > adds #1', 'the script']);
  });

  it('keep the fault of the report that the settings name', async () => {
    const { faults } = await run('node --test', FILES, { report: 'out.xml' });
    expect(faults).toMatchObject([{ kind: 'missing', report: 'out.xml' }]);
  });
});

describe('a launch', () => {
  const COMMAND =
    'cd app && CI=true DATA="$PWD/data" NODE_OPTIONS="$NODE_OPTIONS --no-warnings" node --test test/*.test.js';
  const FILES = { 'app/test/a.test.js': tests("test('a', () => {});") };

  it('holds only what the command set', async () => {
    const { launches } = await run(COMMAND, FILES, { env: { TOKEN: 'secret' } });
    expect(launches).toEqual([
      {
        runner: 'node:test',
        argv: [process.execPath, '--test', 'test/a.test.js'],
        cwd: `${ROOT_MARK}/app`,
        env: { DATA: `${ROOT_MARK}/app/data`, NODE_OPTIONS: '--no-warnings' },
      },
    ]);
  });

  it('starts again in a copy, with the new files that its glob would list', async () => {
    const [launch] = JSON.parse(
      JSON.stringify((await run(COMMAND, { ...FILES, 'app/test/gone.test.js': '' })).launches),
    );
    const added = {
      "app/test/b's.test.js": tests("test('reads ' + process.env.DATA, () => {});"),
      'app/test/helper.js': 'throw new Error();',
      'app/other/c.test.js': tests("test('c', () => {});"),
    };
    const result = await runAlone(launch, Object.keys(added), options(Project.create({ ...FILES, ...added })));
    expect(ids(result).sort()).toEqual(['app/test/a.test.js > a', "app/test/b's.test.js > reads app/data"]);
    expect(result.code).toBe(0);
  });
});

it.each([
  ["a.ts(1,9): error TS1005: ';' expected.", 'syntax'],
  [`a.ts(1,10): error TS2305: Module '"./calc"' has no exported member 'mul'.`, 'missing'],
  ["a.ts(1,10): error TS2322: Type 'string' is not assignable to type 'number'.", 'other'],
  ["SyntaxError: Named export 'mul' not found. The requested module './calc.cjs' is a CommonJS module", 'missing'],
  ['Error: Failed to load url ../src/mul.js (resolved id: ../src/mul.js)', 'missing'],
  ['ReferenceError: mull is not defined', 'other'],
])('the cause of %s is %s', (message, cause) => {
  expect(causeOf(message)).toBe(cause);
});
