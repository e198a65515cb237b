import fc from 'fast-check';
import { expect, it } from 'vitest';
import { lintSpec } from '../../src/tests/spec-lint.ts';

const read = (body) => lintSpec(`## Criteria\n${body}`).map(({ line, status, text }) => `${line} ${status} ${text}`);

it.each([
  [
    '| # | Criterion | Verified by |\n|---|---|---|\n| 1 | adds | a.test.js |\n| 2 | is nice | TBD |\n| 3 | a \\| b | a demo |',
    ['4 VERIFIED 1 | adds | a.test.js', '5 WISH 2 | is nice | TBD', '6 VERIFIED 3 | a | b | a demo'],
  ],
  ['- adds: `npm test`\n\n| In | Out |\n|---|---|\n| 1 | 2 |', ['2 VERIFIED adds: `npm test`']],
  ['- adds\n  - Verified by a.test.js', ['2 VERIFIED adds Verified by a.test.js']],
  ['- adds (a.test.js)\n  - zero too', ['2 VERIFIED adds (a.test.js)', '3 VERIFIED zero too']],
  ['- Errors:\n\t- exit code 2\n\t- are kind', ['3 VERIFIED Errors: exit code 2', '4 WISH Errors: are kind']],
  ['- [x] adds\n\n  Check: `npm test`\n- [ ] is nice', ['2 VERIFIED adds Check: `npm test`', '5 WISH is nice']],
  ['<!--\n- nice\n-->\n- nice\n  ```\n  - nice\n  ```\n- nice', ['5 WISH nice', '9 WISH nice']],
  ['\n    - indented\n\n• pasted\n\n> - quoted', ['3 WISH indented', '5 WISH pasted', '7 WISH quoted']],
])('reads %j', (body, criteria) => {
  expect(read(body)).toEqual(criteria);
});

it('finds each criterion on its line, however the file was saved', () => {
  const filler = ['', '\nSome prose.\n', '\n```\n- wish\n```\n', '\n### More\n', '\n[a]: b\n', '\n---\n'];
  const part = fc.tuple(fc.constantFrom('- ', '* ', '1. ', '- [ ] '), fc.constantFrom(...filler));
  fc.assert(
    fc.property(fc.array(part), fc.constantFrom('\n', '\r\n'), fc.constantFrom('', '\uFEFF'), (parts, newline, bom) => {
      const lines = `## Criteria\n${parts.map(([bullet, rest]) => `${bullet}is nice\n${rest}`).join('')}`.split('\n');
      const expected = lines.flatMap((line, index) => (line.endsWith('is nice') ? index + 1 : []));
      expect(lintSpec(bom + lines.join(newline)).map(({ line }) => line)).toEqual(expected);
    }),
    { seed: 1 },
  );
});

it('reads nesting of any depth', () => {
  expect(read(`${'>'.repeat(20_000)} deep\n\n${'- '.repeat(20_000)}deep\n\n- nice`)).toEqual(['6 WISH nice']);
});
