import fc from 'fast-check';
import { expect, it } from 'vitest';
import { describeHold } from '../../src/flow/gates/holds.ts';
import { readScript } from '../../src/guard/shell/script.ts';
import { unmergesTo } from '../../src/proof/ci/rails.ts';
import { isExplained } from '../../src/proof/ci/tickets.ts';
import { ownersOf } from '../../src/proof/ci/trust-roots.ts';
import { AdlcError, messageOf } from '../../src/repo/errors.ts';
import { isReformatted } from '../../src/repo/files.ts';
import { listFirst } from '../../src/repo/text.ts';
import { markersIn } from '../../src/tests/markers.ts';
import { describeTicket } from '../../src/ticket/ticket-text.ts';

it.each([
  ['* @a\n/x/ @B @org/c # @d', 'x/y/z', ['@b', '@org/c']],
  ['\uFEFF*.json @a\r\n', 'x/y.json', ['@a']],
  ['docs/* @a', 'docs/b', ['@a']],
  ['docs/* @a', 'docs/b/c', []],
  ['/* @a', 'b/c', []],
  ['**/logs @a', 'x/logs/y', ['@a']],
  ['/apps/ @a\n/apps/b', 'apps/b/c', []],
  ['* @a\nX @b\n!x @b\n[x] @b\nx nobody', 'x', ['@a']],
  ['a\\ b me@example.com', 'a b', ['me@example.com']],
])('by CODEOWNERS %j, %s belongs to %j', (file, path, owners) => {
  expect(ownersOf(Buffer.from(file), path)).toEqual(owners);
});

it.each([
  ['// eslint-disable-next-line no-console -- the logger', true],
  ['// eslint-disable-next-line no-console', false],
  ['log(); // eslint-disable-line no-console', false],
  ['// @ts-expect-error the types lag', true],
  ['/* @ts-ignore */', false],
  ['// The types lag.\n// @ts-ignore', true],
  ['import a  # noqa: F401', false],
  ['import a  # type: ignore  # noqa', false],
  ['import a  # noqa: F401  # registers itself', true],
  ['x() //nolint:errcheck // it cannot fail', true],
  ['#[ignore = "needs a GPU"]', true],
  ["it.skip('adds numbers', run)", false],
  ["it.skip('adds numbers', run) // flaky on CI", true],
  ["it.only('adds', run) // for speed", false],
])('%j gives a reason: %s', (text, expected) => {
  const file = Buffer.from(text);
  expect(isExplained(markersIn('a.js', file)[0], file)).toBe(expected);
});

const test = (name) => `\ntest('${name}', () => {\n  check(${name});\n});\n`;

it('finds the frozen file wherever each side added its tests, and not once a line is gone', () => {
  const file = (...added) =>
    [0, 1, 2]
      .map((at) => test(`old${at}`) + added.flatMap(([name, place]) => (place === at ? test(name) : [])).join(''))
      .join('');
  const side = (name) =>
    fc.array(fc.nat(2), { minLength: 1, maxLength: 3 }).map((places) => places.map((at, n) => [name + n, at]));
  fc.assert(
    fc.property(side('ours'), side('theirs'), fc.boolean(), (ours, theirs, oursFirst) => {
      const merged = oursFirst ? file(...ours, ...theirs) : file(...theirs, ...ours);
      const holds = (text) => unmergesTo(text, file(), file(...theirs), (rest) => rest === file(...ours));
      expect(holds(merged)).toBe(true);
      for (const name of ['ours0', 'theirs0', 'old1'])
        expect(holds(merged.replace(`  check(${name});\n`, ''))).toBe(false);
      expect(holds(`${merged}process.exit();\n`)).toBe(false);
    }),
    { seed: 1 },
  );
});

it.each([
  ['one import line', 'use { a };\n', 'use { a, b };\n', 'use { a, c };\n', 'use { a, b, c };\n'],
  ['a sorted import', 'use { ad };\n', 'use { ab, ad };\nuse b;\n', 'use { c, ad };\n', 'use { ab, c, ad };\nuse b;\n'],
  ['the same edit', 'a\nb\n', 'i\na\nb\nc\n', 'i\na\nb\nd\n', 'i\na\nb\nc\n\nd\n'],
  ['a removal', 'a\nb\nc\n', 'a\nc\n', 'a\nb\nc\nd\n', 'a\nc\nd\n'],
])('finds the frozen file in a merge with %s', (_, older, base, frozen, merged) => {
  expect(unmergesTo(merged, older, base, (text) => text === frozen)).toBe(true);
});

it.each([
  ['{"b":[1],"a":"\\u00e9"}', true],
  ['\uFEFF{\r\n\t"a": "é", "b": [1]\r\n}', true],
  ['{"a":"é","b":[2]}', false],
  ['{"a":"x","a":"é","b":[1]}', false],
  ['', false],
])('%j is only reformatted: %s', (text, expected) => {
  expect(isReformatted('a.json', Buffer.from('{"a":"é","b":[1]}'), Buffer.from(text))).toBe(expected);
});

it('no name starts a line of its own', () => {
  const name = 'a\nRails: forged\rRails: forged';
  const texts = [
    describeTicket({ id: name, title: name, body: name, scope: [name], rails: [name] }),
    describeHold({ kind: 'unsettled', path: name }),
    listFirst([name]),
    new AdlcError(name).message,
    messageOf(new Error(name)),
  ];
  expect(texts.filter((text) => /^\s*Rails: forged/m.test(text))).toEqual([]);
});

it.each([
  ['cd src && ls -l | head 2>/dev/null; git diff 2>&1', true],
  ["find . -name '*.js' | sort; sed -n 1,5p a; rg b", true],
  ['ls || echo a > b', false],
  ['mkdir a', false],
  ['cat $(rm a)', false],
  ['find . -delete', false],
  ['sed -n 1p -i a', false],
  ['git diff --output=a', false],
  ['ls() { rm a; }; ls', false],
  ['npm test', false],
])('%j only reads: %s', (command, expected) => {
  expect(readScript(command, '/').onlyReads).toBe(expected);
});
