import fc from 'fast-check';
import stringWidth from 'string-width';
import { expect, it } from 'vitest';
import { fit, plain, span, widthOf, wrap } from '../../ui/viewer/line.ts';

const texts = fc.string({ unit: fc.constantFrom('a', 'word', ' ', '  ', '日', '😀', 'e\u0301', '\n'), maxLength: 40 });
const check = (property) => fc.assert(property, { seed: 7, numRuns: 300 });

it.each([
  ['one two three', 7, 9, ['one two', 'three']],
  ['  an indent stays', 11, 9, ['  an indent', 'stays']],
  ['a\n\nb', 5, 9, ['a', '', 'b']],
  ['abcdefgh', 3, 9, ['abc', 'def', 'gh']],
  ['日本語です', 5, 9, ['日本', '語で', 'す']],
  ['one two three four', 5, 2, ['one', 'two…']],
])('wraps %j to %i columns and at most %i lines', (text, width, most, lines) => {
  expect(wrap(text, width, most)).toEqual(lines);
});

it('wrapping loses nothing but spaces, and no line is too wide', () =>
  check(
    fc.property(texts, fc.integer({ min: 2, max: 30 }), (text, width) => {
      const lines = wrap(text, width);
      expect(lines.join('').replace(/\s/g, '')).toBe(text.replace(/\s/g, ''));
      expect(lines.filter((line) => stringWidth(line) > width)).toEqual([]);
    }),
  ));

it('cuts a line after its last span that fits', () => {
  expect(plain(fit([span('e\u0301 '), span('one two three')], 10))).toBe('e\u0301 one two…');
});

it('a fitted line has exactly the width that was asked for', () =>
  check(
    fc.property(fc.array(texts, { maxLength: 3 }), fc.integer({ min: 0, max: 30 }), (parts, width) => {
      expect(
        widthOf(
          fit(
            parts.map((text) => span(text)),
            width,
          ),
        ),
      ).toBe(width);
    }),
  ));
