import { spawnSync } from 'node:child_process';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { inlineParserFor, mayHoldInlineTests } from '../../src/tests/inline-tests.ts';
import { parser } from '../../src/tests/rust.ts';
import { MAX_DEPTH, MAX_LENGTH } from '../../src/tests/rust-syntax.ts';
import { Project } from '../support.ts';

const { split, withTestsOf } = parser;
const names = (source) => split(source).items.map(({ name }) => name);
const texts = (source) => Object.fromEntries(split(source).items.map(({ name, text }) => [name, text]));
const inTests = (items) => `#[cfg(test)]\nmod tests {\n${items}\n}\n`;
const check = (property) => fc.assert(property, { seed: 7, numRuns: 200 });
const ADD = '/// Adds.\npub fn add(a: u8, b: u8) -> u8 { a + b }\n';

describe('split', () => {
  it('is found by the file’s name', async () => {
    expect([mayHoldInlineTests('src/a.rs'), mayHoldInlineTests('a.rs/b')]).toEqual([true, false]);
    expect([await inlineParserFor('a.rs'), await inlineParserFor('a.go')]).toEqual([parser, undefined]);
  });

  it('gives each item of a test module, and the code', () => {
    const source = `${ADD}\n// Tests.\n${inTests('use super::*;\n// Why.\n#[test]\nfn adds() {\n  f("a b", 1,); // so\n}')}`;
    const item = { isConditional: false, isTest: false, firstLine: 7, lastLine: 7 };
    expect(split(source)).toEqual({
      isWellFormed: true,
      code: '///Adds.pubfnadd(a:u8,b:u8)->u8{a+b}',
      items: [
        { ...item, name: 'tests::use super::*', text: '#[cfg(test)]usesuper::*;' },
        {
          ...item,
          name: 'tests::adds',
          isTest: true,
          text: '#[cfg(test)]#[test]fnadds(){f("a b",1);}',
          firstLine: 8,
          lastLine: 12,
        },
      ],
    });
    expect(split(`\uFEFF${source.replaceAll('\n', '\r\n')}`)).toEqual(split(source));
    expect(split(ADD + inTests('// none yet'))).toEqual(split(ADD));
  });

  it.each([
    ['#[cfg(all(test, unix))] fn a() {}', [['a', false, true]]],
    ['#[cfg(not(test))] fn a() {} #[cfg(any(test, unix))] fn b() {} #[cfg(feature = "test")] fn c() {}', []],
    ['#[cfg_attr(test, derive(Debug))] struct A;', []],
    ['#[tokio::test(flavor = "x")] async fn a() {}', [['a', true, false]]],
    ['#[test] #[cfg_attr(miri, ignore)] fn a() {}', [['a', true, true]]],
    ['#![cfg(test)]\nconst A: B = B { c: 1 };', [['A', false, false]]],
    ['#[cfg(unix)] mod a { mod b { #![cfg(test)] #[test] fn c() {} } }', [['a::b::c', true, true]]],
    [
      'impl<const N: usize> A<{ N }> { #[cfg(test)] pub(crate) const fn b() {} }',
      [['impl<const N:usize>A<{N}>::b', false, false]],
    ],
    ['#[cfg(test)] mod tests;', [['tests', false, false]]],
  ])('in %s finds %j', (source, expected) => {
    expect(split(source).items.map((item) => [item.name, item.isTest, item.isConditional])).toEqual(expected);
  });

  it('numbers duplicates, and keeps a nameless item’s name beside a new neighbour', () => {
    expect(names(inTests('#[cfg(unix)] fn a() {} #[cfg(windows)] fn a() {}'))).toEqual(['tests::a', 'tests::a #2']);
    const old = `case!(a, 1); case! { ${'b, '.repeat(50)} } const _: () = f(); impl A { fn b() {} } impl Eq for A {}`;
    const added = `case!(z, 1); case! { ${'b, '.repeat(51)} } const _: () = g(); impl A { fn z() {} }`;
    expect(names(inTests(old))).toHaveLength(5);
    expect(texts(inTests(`${added} ${old}`))).toMatchObject(texts(inTests(old)));
  });

  it('changes a text with whatever could switch the test off, and not with the crate’s lints', () => {
    const file = (at = -1, attribute = '') =>
      ['', 'mod a {', '#[cfg(test)] mod tests {', '#[test] fn b() {} } }']
        .map((part, index) => (index === at ? attribute : '') + part)
        .join('\n');
    const before = texts(file())['a::tests::b'];
    for (const change of [
      [0, '#![cfg(any())]'],
      [1, '#[cfg(any())]'],
      [2, '#[cfg(any())]'],
      [3, '#![cfg(any())]'],
      [3, '#[ignore]'],
      [3, '#[should_panic]'],
    ])
      expect(texts(file(...change))['a::tests::b']).toMatch(new RegExp(`^(?!${before.replace(/\W/g, '\\$&')}$).*fnb`));
    expect(texts(file(0, '#![deny(missing_docs)]'))['a::tests::b']).toBe(before);
  });

  it.each([
    ['an open brace', 'fn a() {'],
    ['a stray bracket', 'fn a() { ) }'],
    ['an open string', 'const A: &str = "a;'],
    ['an open comment', '/* /* */'],
    ['a missing semicolon', 'use a::b\n#[test] fn c() {}'],
    ['a lone attribute', '#[test]'],
    ['too deep a nesting', 'mod a {'.repeat(MAX_DEPTH + 1) + '}'.repeat(MAX_DEPTH + 1)],
    ['too large a size', ' '.repeat(MAX_LENGTH + 1)],
  ])('says that a file with %s is not well formed', (_, source) => {
    expect(split(source)).toMatchObject({ isWellFormed: false, items: [] });
    expect(withTestsOf(ADD, source)).toBe(ADD);
  });
});

describe('for any file', () => {
  const statement = fc.constantFrom(
    'let Some(x) = y else { return };',
    'if let A(x) = y && let B(z) = x {}',
    'let s = (cr#"a " } "#, c"}", br##"x"#}"##, r"\\", "\\" }", "// {");',
    "let c = ('}', '\\'', b'\"', '\\u{1_F}', '😀'); 'a: { break 'a; }",
    'let é = f::<{ N + 1 }>(async |x| x < 1, &raw const r#type);',
    '/* /* } */ #[test] */ m!(a ~ $ # @);',
    '// }\n',
  );
  const fn = fc.record({
    isTest: fc.boolean(),
    body: fc.array(statement, { maxLength: 3 }),
    gap: fc.constantFrom(' ', '\n', ' // c\n'),
  });
  const files = fc.array(fc.array(fn, { maxLength: 4 }), { maxLength: 3 });
  const print = (modules) =>
    modules
      .map(
        (fns, m) =>
          `mod m${m} {${fns.map(({ isTest, body, gap }, f) => `${isTest ? `#[test] fn t${f}` : `fn f${f}`}<'a>() { ${body.join(' ')} }${gap}`).join('')}}\n`,
      )
      .join('');

  it('no syntax in a body loses or shifts an item', () =>
    check(
      fc.property(files, (modules) => {
        expect(names(print(modules))).toEqual(
          modules.flatMap((fns, m) => fns.flatMap(({ isTest }, f) => (isTest ? [`m${m}::t${f}`] : []))),
        );
      }),
    ));

  it('withTestsOf has the code of one and the tests of the other', () =>
    check(
      fc.property(files, files, (a, b) => {
        const [base, other] = [print(a), print(b.slice(0, a.length))];
        expect(split(withTestsOf(base, other)).code).toBe(split(base).code);
        expect(texts(withTestsOf(base, other))).toEqual(texts(other));
      }),
    ));

  it('nothing throws', () => {
    const soup = fc.string({
      unit: fc.constantFrom(...'{}()[]#!;"\'<>\\\n ', 'mod a', 'fn ', 'impl ', '#[test]', '//', '/*', 'r#', 'pub'),
    });
    check(fc.property(soup, soup, (a, b) => void split(withTestsOf(a, b))));
  });
});

describe('withTestsOf', () => {
  const TESTS = inTests('use super::*;\n#[test]\nfn adds() { assert_eq!(add(1, 1), 2); }');

  it('keeps the layout and line endings of the base', () => {
    const saved = (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`;
    expect(withTestsOf(saved(ADD + inTests('fn old() {}')), `fn new() {}\n${TESTS}`)).toBe(saved(ADD + TESTS));
    expect(withTestsOf('', '#![cfg(test)]\nfn a() {}\n')).toBe('#![cfg(test)]\nfn a() {}\n');
  });

  it('keeps an impl for tests beside the impl of the same type', () => {
    const source = 'impl S { fn a() {} }\n#[cfg(test)]\nimpl S { fn b() {} }\n';
    expect(withTestsOf('impl S { fn a() {} }\n', source)).toBe(source);
  });

  it.skipIf(spawnSync('rustc', ['--version']).status !== 0)('gives a file that rustc compiles', () => {
    const base = `//! Docs.\n#![allow(unused)]\n${ADD}fn one() -> u8 { 1 }\nstruct S;\nimpl S { fn a() {} }\nmod m { fn b() {} } // end`;
    const other = `#[cfg(test)] macro_rules! two { () => { 2 } }\n${ADD}#[cfg(test)] fn one() -> u8 { 1 }
      struct S; impl S { #[cfg(test)] fn c() {} } mod m { #[test] fn d() { super::S::c(); two!(); } }
      mod fresh { pub fn e() {} #[test] fn f() { super::one(); } } ${TESTS}`;
    const merged = withTestsOf(base, other);
    const { dir } = Project.create({ 'lib.rs': merged });
    const run = spawnSync('rustc', ['--test', '--emit=metadata', 'lib.rs'], { cwd: dir, encoding: 'utf8' });
    expect([run.stderr, run.status]).toEqual(['', 0]);
    expect(names(merged)).toEqual(['two!', 'impl S::c', 'm::d', 'fresh::f', 'tests::use super::*', 'tests::adds']);
  });
});
