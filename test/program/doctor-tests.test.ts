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

it('says where only the exit code is known', () => {
  expect(ran(withSettings({ test: 'true' }), 'doctor --tests')).toContain('checked by exit code only');
});

it('fails on a report that the command did not write', () => {
  const { checks, tests } = doctor(withSettings({ test: 'true', report: 'out.xml' }), 2);
  expect(tests.faults).toMatchObject([{ kind: 'missing' }]);
  expect(checks.at(-1)).toMatchObject({ level: 'error', detail: expect.stringContaining('out.xml is missing') });
});

it.each([{}, { test: 1 }])('fails where %j gives no command', (settings) => {
  expect(doctor(withSettings(settings), 2).tests).toBeNull();
});
