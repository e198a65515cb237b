import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { Project, ran } from '../support.ts';

const withSettings = (pi, files = {}) => Project.create({ '.adlc/config.json': { pi }, ...files });
const doctor = (project, code) => ran(project, 'doctor --tests --json', code);

it('runs nothing without --tests, and names the flag', () => {
  const project = withSettings({ test: 'touch ran' });
  expect(ran(project, 'doctor')).toContain('doctor --tests');
  expect(existsSync(join(project.dir, 'ran'))).toBe(false);
});

it('counts the tests that it reads, and names one that failed', () => {
  const tests = "import { it } from 'node:test';\nit('a', () => {});\nit('b', () => { throw 1; });\nit.skip('c');\n";
  const project = withSettings({ test: 'node --test' }, { 'a.test.mjs': tests });
  const { checks, tests: summary } = doctor(project, 2);
  expect(summary).toMatchObject({ perTest: true, code: 1, total: 3, passed: 1, failed: 1, skipped: 1, faults: [] });
  expect(checks.slice(-2).map(({ detail }) => detail)).toEqual([
    expect.stringContaining('Failed: a.test.mjs > b'),
    '3 tests (1 passed, 1 failed, 1 skipped), read one by one from node:test',
  ]);
});

it('quotes the last words of a command that fails, however they are padded', () => {
  const { checks } = doctor(withSettings({ test: "printf '3 errors%400s' ''; exit 1" }), 2);
  expect(checks.at(-2).detail).toMatch(/Its output ends: 3 errors$/);
});

it('gives no tick to a program that runs no test', () => {
  const { checks } = doctor(withSettings({ test: 'true' }), 0);
  expect(checks.filter(({ name }) => name.startsWith('test ')).map(({ level }) => level)).toEqual(
    Array(3).fill('warning'),
  );
  expect(checks.at(-1).detail).toContain('checked by exit code only');
});

it.each([
  [
    'npm test',
    'It ran 1 test',
    { 'package.json': { scripts: { test: 'node --test' } }, 'a.test.js': "require('node:test')('a');" },
  ],
  ['npm test', 'No test was seen when it was run', { 'package.json': { scripts: { test: 'node -e 0' } } }],
  ['npm test', 'it was not run', { 'package.json': { scripts: { test: 'eslint --fix && node --test' } } }],
  [
    'node --test',
    'It ran 1 test',
    { 'package.json': { scripts: { test: 'node --test && npm audit' } }, 'a.test.js': "require('node:test')('a');" },
  ],
  [
    'sh test.sh',
    'It ran 1 test',
    {
      'package.json': { scripts: { test: 'node -e 0' } },
      '.gitlab-ci.yml': { unit: { script: 'sh test.sh' } },
      'test.sh': 'touch left; echo 1..1; echo ok 1',
    },
  ],
])('init finds %s, and says: %s', (command, words, files) => {
  const project = Project.create(files);
  expect(ran(project, 'init')).toContain(words);
  expect(JSON.parse(project.read('.adlc/config.json')).pi.test).toBe(command);
  expect(existsSync(join(project.dir, 'left'))).toBe(false);
  expect(ran(project, 'init')).not.toContain(words);
});

it('fails on a report that the command did not write', () => {
  const { checks, tests } = doctor(withSettings({ test: 'true', report: 'out.xml' }), 2);
  expect(tests.faults).toMatchObject([{ kind: 'missing' }]);
  expect(checks.at(-1)).toMatchObject({ level: 'error', detail: expect.stringContaining('out.xml is missing') });
});

it.each([{}, { test: 1 }])('fails where %j gives no command', (settings) => {
  expect(doctor(withSettings(settings), 2).tests).toBeNull();
});
