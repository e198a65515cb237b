import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Globs, matchesToolkitGlob } from '../../src/repo/glob.ts';

const text = (...pieces) => fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));
const patterns = text('a', 'b', '/', '*', '**', '**/', '.', '?', '[', '{');
const paths = text('a', 'b', '/', '.', '?', '[', '{');

it('the toolkit’s dialect agrees with its definition as a regular expression', () => {
  const wildcards = { '**/': '(?:.*/)?', '**': '.*', '*': '[^/]*' };
  fc.assert(
    fc.property(patterns, paths, (pattern, path) => {
      const expected = new RegExp(
        `^${pattern.replace(/\*\*\/|\*\*|\*|[.?[{]/g, (token) => wildcards[token] ?? `\\${token}`)}$`,
      ).test(path);
      expect(matchesToolkitGlob(pattern, path)).toBe(expected);
    }),
    { numRuns: 5000 },
  );
});

it('our reading matches whatever the toolkit’s does', () => {
  fc.assert(
    fc.property(
      patterns,
      paths,
      (pattern, path) => !matchesToolkitGlob(pattern, path) || new Globs([pattern]).matches(path),
    ),
    { numRuns: 3000 },
  );
});

it('no pattern makes it backtrack', () => {
  expect(matchesToolkitGlob(`${'*a'.repeat(200)}b`, `b${'a'.repeat(1000)}`)).toBe(false);
});

it.each([
  ['lib', 'lib/a/b.js', true],
  ['lib/', 'lib/a.js', true],
  ['./lib/**', 'lib/.hidden', true],
  ['/lib/*.js', 'lib/a.js', true],
  ['lib\\deep\\**', 'lib/deep/a.js', true],
  ['  lib/** ', 'lib/a.js', true],
  ['lib/*.{js, ts}', 'lib/a.ts', true],
  ['lib/v[12]/*.js', 'lib/v2/a.js', true],
  ['app/[id]/(auth)/*', 'app/[id]/(auth)/page.ts', true],
  ['packages/*/test', 'packages/a/test/x/y.js', true],
  ['caf\u0065\u0301/**', 'caf\u00e9/a.js', true],
  ['.', 'a/b', true],
  ['lib', 'library/a.js', false],
  ['lib/*', 'lib/a/b.js', false],
  ['*.js', 'lib/a.js', false],
  ['LIB/**', 'lib/a.js', false],
  ['!lib', 'other', false],
  ['', 'a', false],
])('%j against %j is %s', (pattern, path, expected) => {
  expect(new Globs([pattern]).matches(path)).toBe(expected);
});

it('ignores case where the file system does', () => {
  expect(new Globs(['Rails/**'], true).matches('RAILS/a.js')).toBe(true);
});
