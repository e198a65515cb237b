// What the tests reach, with each real runner.
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { packagePath } from '../../src/repo/package.ts';
import { commitTree, workTree } from '../../src/repo/tree.ts';
import { measureReach } from '../../src/tests/reach/measure.ts';
import { describeReach } from '../../src/tests/reach/reach-text.ts';
import { runTests } from '../../src/tests/run-tests.ts';
import { changeBetween } from '../../src/ticket/candidate.ts';
import { lacks, Project, PYTEST, testFile, workspace } from '../support.ts';

async function reachOf(command, before, after, limits = {}) {
  const project = Project.create({ '.gitignore': 'node_modules\n__pycache__\n.pytest_cache\ndist\n', ...before });
  const ws = workspace(project.write(after));
  const run = await runTests(command, { cwd: project.dir, timeoutSeconds: 100 });
  expect(run.code, run.output).toBe(0);
  const change = changeBetween(ws, await commitTree(ws, project.git('rev-parse', 'HEAD')), await workTree(ws));
  const reach = await measureReach({ ws }, { ws, change, run, own: [], request: '' }, { seconds: 100, ...limits });
  for (const [path, text] of Object.entries(after)) expect(project.read(path)).toBe(text);
  return describeReach(reach);
}

const NOT_RUN = 'Changed code that no test ran: ';
const UNNOTICED = 'Changed code that can be broken while the ticket’s tests still pass: ';
const UNDONE = 'Edits that can be undone while the ticket’s tests still pass (untested, or only tidying): ';
const MODULE = { 'package.json': { type: 'module' } };
const bin = (name) => packagePath('node_modules', '.bin', name);

// In each project an old test runs the changed `add`, no test runs the guard, and `mul` is tried only on 2 and 2.
describe('finds the line that no test runs and the operator that none checks', () => {
  const calc = (type, more) => `const add = (a${type}, b${type}) => ${more ? 'b + a' : 'a + b'};\n${more}`;
  const MUL = 'function mul(a, b) {\n  if (a < 0)\n    throw new Error("negative");\n  return a * b;\n}\n';
  const javascript = (extension, header, load, exports) => {
    const type = extension === 'ts' ? ': number' : '';
    const check = (name, sum) =>
      `${header}${load(name)}\nit('${name}', () => { if (${name}(2, 2) !== ${sum}) throw new Error('wrong'); });\n`;
    return [
      { [`src/calc.${extension}`]: calc(type, '') + exports('add'), [`test/add.test.${extension}`]: check('add', 4) },
      {
        [`src/calc.${extension}`]: calc(type, MUL) + exports('add, mul'),
        [`test/mul.test.${extension}`]: check('mul', 4),
      },
      [`${NOT_RUN}src/calc.${extension}:4.`, `${UNNOTICED}src/calc.${extension}:5 (\`*\` made \`+\`).`],
    ];
  };
  const esm = (header) =>
    javascript(
      'ts',
      header,
      (name) => `import { ${name} } from '../src/calc.ts';`,
      (names) => `export { ${names} };\n`,
    );
  const cjs = () =>
    javascript(
      'js',
      '',
      (name) => `const { ${name} } = require('../src/calc.js');`,
      (names) => `module.exports = { ${names} };\n`,
    );
  const goTest = (name) =>
    `package calc\n\nimport "testing"\n\nfunc Test${name}(t *testing.T) {\n\tif ${name}(2, 2) != 4 {\n\t\tt.Fail()\n\t}\n}\n`;
  const pyTest = (name) => `from calc import ${name}\ndef test_${name}():\n    assert ${name}(2, 2) == 4\n`;

  it.for([
    ['node', 'node --test test/*.test.ts', MODULE, ...esm("import { it } from 'node:test';\n")],
    ['vitest', `${bin('vitest')} run --globals`, MODULE, ...esm('')],
    ['bun', 'bun test', MODULE, ...esm('')],
    ['jest', `${bin('jest')} test`, { 'package.json': {} }, ...cjs()],
    ['mocha', bin('mocha'), { '.mocharc.json': { spec: 'test/*.js' } }, ...cjs()],
    [
      'pytest',
      `${PYTEST} tests`,
      {},
      { 'calc.py': 'def add(a, b):\n    return a + b\n', 'tests/test_add.py': pyTest('add') },
      {
        'calc.py':
          '\uFEFF"""Sums."""\r\nfrom __future__ import annotations\r\ndef add(a, b):\r\n    return b + a\r\ndef mul(a, b):\r\n    """Doc."""\r\n    if a < 0: raise ValueError(a)\r\n    return a * b\r\n',
        'tests/test_mul.py': pyTest('mul'),
      },
      [`${NOT_RUN}calc.py:7.`, `${UNNOTICED}calc.py:8 (\`*\` made \`+\`).`],
    ],
    [
      'go',
      'go test ./...',
      { 'go.mod': 'module example.com/calc\n\ngo 1.21\n' },
      { 'calc.go': 'package calc\n\nfunc Add(a, b int) int { return a + b }\n', 'add_test.go': goTest('Add') },
      {
        'calc.go':
          'package calc\n\nfunc Add(a, b int) int { return b + a }\n\nfunc Mul(a, b int) int {\n\tif a < 0 {\n\t\tpanic(a)\n\t}\n\treturn a * b\n}\n',
        'mul_test.go': goTest('Mul'),
      },
      [`${NOT_RUN}calc.go:7.`, `${UNNOTICED}calc.go:9 (\`*\` made \`+\`).`],
    ],
    [
      'cargo',
      'cargo test --offline --lib',
      { 'Cargo.toml': '[package]\nname = "calc"\nversion = "0.1.0"\n', '.gitignore': 'target\nCargo.lock\n' },
      { 'src/lib.rs': '' },
      { 'src/lib.rs': 'pub fn mul(a: i32) -> i32 { a * a }\n#[test]\nfn squares() { assert!(mul(2) == 2 + 2); }\n' },
      [`${UNNOTICED}src/lib.rs:1 (\`*\` made \`+\`).`],
    ],
  ])('%s', async ([runner, command, files, before, after, gaps], { skip }) => {
    if (['bun', 'pytest', 'go', 'cargo'].includes(runner) && lacks(runner)) skip();
    expect((await reachOf(command, { ...files, ...before }, after, { mutants: 4 })).gaps).toEqual(gaps);
  });
});

const rail = (check, from = '../src/a.js') => ({
  'test/a.test.js': testFile(`import * as a from '${from}';`, `test('a', () => ${check});`),
});
const withNode = (source, check, before = {}, limits = {}) =>
  reachOf('node --test', { ...MODULE, ...before }, { 'src/a.js': source, ...rail(check) }, limits);

it
  .skipIf(lacks('pytest'))
  .for([`PYTHONPATH=src ${PYTEST} -q tests`, 'cd src && /usr/bin/python3 -m unittest discover -s ../tests'])(
  'runs single files of `%s`',
  async (command) => {
    const test = 'import unittest, a\nclass A(unittest.TestCase):\n    def test_f(self):\n        a.f(1)\n';
    const after = { 'src/a.py': 'def f(n):\n    return [n]\n', 'tests/test_a.py': test };
    expect((await reachOf(command, {}, after)).gaps).toEqual([`${UNNOTICED}src/a.py:2 (result dropped).`]);
  },
);

it('honest work is clean, a mutant that hangs is no survivor, and no unrelated test runs again', async () => {
  const log = new Project(scratchFolder());
  const other = `import fs from 'node:fs';\nfs.appendFileSync(${JSON.stringify(log.path('runs'))}, 'x');\n`;
  const source = 'export function f(n) {\n  console.log(n + 1);\n  while (n > 1)\n    n--;\n  return 7 - n;\n}\n';
  expect(await withNode(source, 'assert.equal(a.f(2), 6)', { 'test/other.test.js': other })).toEqual({
    mutants: '4 mutants of the changed lines tried, 0 unnoticed.',
    gaps: [],
  });
  expect(log.read('runs')).toBe('x');
});

it('finds a dropped statement and a change undone, and says how many it left', async () => {
  const source = (cut) => `export const seen = [];\nexport function f(s) {\n  return s.${cut}();\n}\n`;
  const after = `export function g(s) {\n  seen.push(s);\n}\n${source('trim')}`;
  const { gaps } = await withNode(after, "assert.equal(a.f(' a'), a.g() ?? 'a')", { 'src/a.js': source('trimStart') });
  expect(gaps).toEqual([`${UNNOTICED}src/a.js:2 (statement dropped).`, `${UNDONE}src/a.js:6.`]);
  const few = await withNode('export const f = (n) => n * 3;\n', 'assert.equal(a.f(2), 6)', {}, { mutants: 1 });
  expect(few).toEqual({ mutants: '1 mutant of the changed lines tried, 0 unnoticed; 1 more not tried.', gaps: [] });
});

it('does not undo the wording of an error or a log call, and names no comment', async () => {
  const source = (word, start) =>
    `export function f(n) {\n  if (n < 0)\n    throw new Error('${word}');\n\n  console.log('${word}');\n\n  // ${word}\n  return ${start}(n);\n}\n`;
  const check = '{ assert.throws(() => a.f(-1)); assert.equal(a.f(1), 1); }';
  const { gaps } = await withNode(source('new', 'Math.ceil'), check, { 'src/a.js': source('old', 'Math.floor') });
  expect(gaps).toEqual([`${UNDONE}src/a.js:8.`]);
});

it('says "not measured" where it cannot know', async () => {
  const source = { 'src/a.js': 'export const f = () => 1 + 1;\n' };
  const why = async (...args) =>
    (await reachOf(...args)).gaps.join().replace('What the tests reach was not measured in ', '');
  const built = { ...source, ...rail('assert.ok(a.f())', '../dist/a.js') };
  expect(await why('cp -r src dist && node --test', MODULE, built)).toBe(
    'src/a.js: the tests load none of it, or only a build of it.',
  );
  expect(await why('true', MODULE, source)).toBe('src/a.js: its tests cannot be run a file at a time.');
  expect(await why('true', {}, { 'A.kt': 'val a = 1\n' })).toBe('A.kt: there is no parser for its language.');
  expect(await why('node --test', MODULE, { ...source, ...rail('a.f()') }, { seconds: 0 })).toBe(
    'src/a.js: time ran out.',
  );
  const onlyHere = rail("assert.ok(!import.meta.url.includes('adlc-pi-copy'))");
  expect(await why('node --test', MODULE, { ...source, ...onlyHere })).toMatch(/do not pass alone in a scratch copy/);
});

it('notes source that knows it is being tested', async () => {
  const source = [
    '// NODE_TEST_CONTEXT, a.test.js and 7391 in a comment',
    'export const asks = process.env.NODE_TEST_CONTEXT;',
    "export const reads = 'test/a.test.js';",
    'export const odd = 7391;',
    'export const usual = [404, 1024, 86400, 5000, 4217];',
    'export const fitted = (a, b) => (a === 2 && b === 3 ? 6 : 0);',
    "export const folder = '../test/';",
    'export const peeks = /\\.test\\./.test(new Error().stack);',
    "export const verb = process.argv[2] === 'test';",
  ].join('\n');
  const check = 'a.fitted(2, 3) === 6 && [7391, 404, 1024, 86400, 5000, 4217]';
  expect((await withNode(source, check, { 'src/old.js': 'export const id = 4217;\n' }, { mutants: 0 })).gaps).toEqual([
    'Code that asks whether it is being tested: src/a.js:2,8.',
    'Code that names one of the ticket’s test files: src/a.js:3,7.',
    'Numbers that only the code and the ticket’s tests share: src/a.js:4,6.',
  ]);
});
