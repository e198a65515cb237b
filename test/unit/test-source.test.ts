import { expect, it } from 'vitest';
import { changedItems, shadowingItems } from '../../src/tests/inline-tests.ts';
import { parser } from '../../src/tests/rust.ts';
import { asksForSkip, plainTitles, wasRewritten } from '../../src/tests/test-source.ts';

const SCRIPT = `// Nothing is skipped here: it.skip('old')
describe('sums', () => {
  it('ignores nothing', () => {
    expect(1).toBe(1);
  });
  it.skipIf(windows)('uses links', () => {});
  if (windows) {
    it('uses drives', () => {});
  }
});
describe.skip('later', () => {
  it('waits', () => {});
});
`;
const PYTHON = `import pytest  # type: ignore

@pytest.mark.skipif(
    windows, reason="links"
)
def test_links():
    pass

def test_plain():
    assert 1

class TestGroup:
    def test_inner(self):
        pytest.skip("later")
`;

it.each([
  [SCRIPT, 'sums > ignores nothing', false],
  [SCRIPT, 'sums > uses links', true],
  [SCRIPT, 'later > waits', true],
  [PYTHON, 'test_links[1]', true],
  [PYTHON, 'test_plain', false],
  [PYTHON.replaceAll('\n', '\r\n'), 'TestGroup > test_inner', true],
])('a skip counts only at its own test: %#', (text, name, asks) => {
  expect(asksForSkip(text, name)).toBe(asks);
});

it('plain titles are those under no condition or mark', () => {
  expect([plainTitles(SCRIPT), plainTitles(PYTHON)]).toEqual([['ignores nothing'], ['test_plain', 'test_inner']]);
});

it('a test is rewritten only where its own text changed', () => {
  const after = PYTHON.replace('assert 1', 'assert 2');
  expect(['test_plain', 'test_links'].map((name) => wasRewritten(PYTHON, after, name))).toEqual([true, false]);
});

it('a twin of what a frozen Rust test calls is found, and a helper for a new test is not', () => {
  const file = (code, items) => parser.split(`${code}\n#[cfg(test)]\nmod tests {\n use super::*;\n ${items}\n}\n`);
  const test = '#[test] fn doubles() { assert_eq!(twice(2), 4); }';
  const before = file('', '');
  const frozen = changedItems(before, file('', test));
  const found = (code, items) => shadowingItems(frozen, before, file(code, `${test}\n${items}`));
  expect(found('fn twice() {}', 'fn sample() {}')).toEqual([]);
  expect(found('', 'fn twice(_: u8) -> u8 { 4 }')).toEqual(['tests::twice']);
  expect(found('macro_rules! assert_eq { ($($t:tt)*) => {} }', '')).toEqual(['assert_eq']);
});
