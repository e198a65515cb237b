import { expect, it } from 'vitest';
import { markCriteria } from '../../src/tests/criteria.ts';
import { describeMark, markOf } from '../../src/tests/marks.ts';
import { criterionKey, TestFinder } from '../../src/tests/ties.ts';

const TESTS = [
  ['test/a.test.js', 'parse > reads a name'],
  ['test/a.test.js', 'parse > fails'],
  ['test/a.test.js', 'adds 1 and 2'],
  ['test/a.test.js', 'later', 'skipped'],
  ['test/empty.test.js', '(the file)'],
  ['test/script.test.js', '(the file)'],
  ['test/old.test.js', 'old'],
  ['test/built.test.js', 'built'],
  ['tests/test_b.py', 'test_one[1]'],
  ['tests/test_b.py', 'test_one[2]'],
  ['flag_test.go', 'TestFlag > no_value'],
  ['src/lib.rs', 'tests::takes_none'],
  [undefined, 'greets twice'],
].map(([file, name, status = 'passed']) => ({ file, name, status }));
const TEXTS = {
  'test/empty.test.js': "import assert from 'node:assert';\n// assert later\n",
  'test/script.test.js': 'assert.equal(1, 1);',
  'test/c.bats': '@test "greets twice" {',
};
const paths = TESTS.flatMap(({ file }) => file ?? []);
const finder = new TestFinder({
  tests: TESTS,
  paths,
  written: ['test/c.bats'],
  isUnlisted: () => false,
  textOf: (file) => TEXTS[file] ?? '',
});
const before = ({ name }) => (name === 'built' ? undefined : name === 'old' ? 'passed' : 'failed');
const proofs = new Map(['fixed', 'passed', 'no-test', 'self-written'].map((proof) => [`run ${proof}`, proof]));

/** A criterion is its text, or the tests that were tied to it. */
function marked(criteria) {
  const texts = criteria.map((each, index) => (Array.isArray(each) ? `Criterion ${index}` : each));
  const ties = Object.fromEntries(
    criteria.flatMap((each, index) => (Array.isArray(each) ? [[criterionKey(texts[index]), each]] : [])),
  );
  return markCriteria(texts, { ties, finder, before, proofs });
}

it.each([
  [
    '`parse` reads, verified by **./test/a.test.js**',
    '✓ 3 tests passed: parse > reads a name; parse > fails; adds 1 and 2. Skipped: 1 test.',
  ],
  ['It fails ("fails" in a.test.js).', '✓ 1 test passed: parse > fails.'],
  ['verified by `test/a.test.js > parse > fails`', '✓ 1 test passed: parse > fails.'],
  ['verified by tests/test_b.py::test_one', '✓ 2 tests passed: test_one[1]; test_one[2].'],
  ['verified by TestFlag/no_value', '✓ 1 test passed: TestFlag > no_value.'],
  ['verified by a.test.js: "fails" and "adds 1 and 2", with "boom"', '✓ 2 tests passed: parse > fails; adds 1 and 2.'],
  ['verified by src/lib.rs', '✓ 1 test passed: tests::takes_none.'],
  ['verified by test/c.bats', '✓ 1 test passed: greets twice.'],
  ['verified by script.test.js', '✓ 1 test passed: (the file).'],
  [['a.test.js > adds %i and ${b}'], '✓ 1 test passed: adds 1 and 2.'],
  [['TestFlag > no value'], '✓ 1 test passed: TestFlag > no_value.'],
  ['verified by old.test.js', '= 1 test passed, as without the change: old.'],
  [['later'], '✗ 0 of 1 test passed. Not passed: later (skipped).'],
  [['fails', 'reads'], '? No test ran under the name "reads". 1 test passed: parse > fails.'],
  ['verified by empty.test.js', '? No test ran under the name "empty.test.js".'],
  ['verified by other/a.test.js', '? No test ran under the name "other/a.test.js".'],
  ['verified by built.test.js', '? The build itself wrote its tests, so they were never seen to fail.'],
  ['`parse` "fails" in src/lib.rs', '? No test or command is tied to this.'],
  ['Check: `run no-test`', '? Its command exits with 0, but runs no test.'],
])('%j is shown as %j', (criterion, shown) => {
  const [evidence] = marked([criterion]);
  expect(`${evidence.mark} ${describeMark(evidence)}`).toBe(shown);
});

it.each([
  [['A, verified by a.test.js', 'B, verified by a.test.js'], '??'],
  [[['fails'], ['fails']], '??'],
  [[['parse'], ['fails']], '✓✓'],
  [
    [
      ['fails', 'old'],
      ['adds 1 and 2', 'old'],
    ],
    '✓✓',
  ],
  [[['a.test.js'], 'Added later, verified by a.test.js'], '✓?'],
  [['Check: `run fixed`', 'Check: `run passed`', 'Check: `run self-written`', 'Check: `other`'], '✓=??'],
  [['A. Check: `run fixed`', 'B. Check: `run fixed`'], '??'],
])('%j get %s', (criteria, marks) => expect(marked(criteria).map(markOf).join('')).toBe(marks));

it('gives no tick to a record of version 0.2.0, and keeps what it says', () => {
  const old = { passed: 1, tests: ['adds'] };
  expect([markOf(old), describeMark(old)]).toEqual([
    '?',
    expect.stringContaining('1 test passed: adds. Version 0.2.0'),
  ]);
});
