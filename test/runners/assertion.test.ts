import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { isAssertion } from '../../src/tests/runners/runner.ts';
import { lacks, PYTEST } from '../tools.ts';
import { runIn } from './sample.ts';

const ASSERTS = [
  'assert.equal(1, 2)',
  'assert.throws(() => {})',
  'assert.doesNotThrow(() => null.x)',
  "assert.ok(false, 'my words')",
];
const MATCHERS = [
  'expect(1).toBe(2)',
  'expect(() => {}).toThrow()',
  'expect(() => null.x).not.toThrow()',
  'expect(Promise.resolve(1)).rejects.toThrow()',
];
const CRASHES = ['null.x', 'assertEqual(1, 2)', "JSON.parse('<')", "Promise.reject(new Error('expected a file'))"];

const javascript = (command, head, checks) => ({
  command,
  checks,
  crashes: CRASHES,
  files: (tests) => ({
    'package.json': {},
    'test/a.test.js': `const assert = require('node:assert');${head}\n${tests}`,
  }),
  test: (name, body) => `it('${name}', () => ${body});`,
});

const RUNNERS = {
  'node:test': javascript('node --test test/a.test.js', "const { it } = require('node:test');", ASSERTS),
  mocha: javascript('node_modules/.bin/mocha', '', ASSERTS),
  jest: javascript('node_modules/.bin/jest -i', '', [...ASSERTS, ...MATCHERS]),
  vitest: javascript('node_modules/.bin/vitest run --globals', '', [...ASSERTS, ...MATCHERS]),
  pytest: {
    command: PYTEST,
    checks: ['assert 1 == 2', "assert False, 'my words'", 'pytest.raises(KeyError, lambda: 1)'],
    crashes: ['None.x', "{}['assert']", 'next(iter([]))', "request.getfixturevalue('absent')"],
    files: (tests) => ({ 'test_a.py': `import pytest\n${tests}` }),
    test: (name, body) => `def test_${name}(request): ${body}`,
  },
  go: {
    command: 'go test ./...',
    checks: ['t.Errorf("got 1, want 2")'],
    crashes: ['var m map[int]int; m[0] = 1'],
    files: (tests) => ({ 'go.mod': 'module a\n', 'a_test.go': `package a\nimport "testing"\n${tests}` }),
    test: (name, body) => `func Test_${name}(t *testing.T) { ${body} }`,
  },
  cargo: {
    command: 'cargo test --offline',
    checks: ['assert_eq!(1, 2)', 'assert!(false, "my words")'],
    crashes: ['None::<u8>.unwrap()', 'todo!()', 'Vec::<u8>::new()[0]'],
    files: (tests) => ({
      'Cargo.toml': '[package]\nname = "a"\nversion = "0.1.0"\n',
      'src/lib.rs': '',
      'tests/a.rs': tests,
    }),
    test: (name, body) => `#[test] fn ${name}() { ${body}; }`,
  },
};

for (const [runner, { command, checks, crashes, files, test }] of Object.entries(RUNNERS)) {
  const isMissing = ['pytest', 'go', 'cargo'].includes(runner) && lacks(runner);
  it.skipIf(isMissing)(`${runner}: a failed check is an assertion, and a crash is not`, async () => {
    const tests = [
      ...checks.map((body, n) => test(`check${n}`, body)),
      ...crashes.map((body, n) => test(`crash${n}`, body)),
    ];
    const project = Project.create(files(`${tests.join('\n')}\n`));
    if (command.startsWith('node_modules')) symlinkSync(resolve('node_modules'), join(project.dir, 'node_modules'));
    const failed = (await runIn(project, command)).tests.filter(({ status }) => status === 'failed');
    expect(failed).toHaveLength(tests.length);
    expect(failed.filter(({ name, message }) => isAssertion(message) !== name.includes('check'))).toEqual([]);
  });
}
