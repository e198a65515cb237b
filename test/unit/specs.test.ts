import fc from 'fast-check';
import { expect, it } from 'vitest';
import { checkCommandsOf, lintSpec } from '../../src/tests/spec-lint.ts';

const read = (body) => lintSpec(`## Criteria\n${body}`).map(({ line, status, text }) => `${line} ${status} ${text}`);

it.each([
  [
    '| # | Criterion | Verified by |\n|---|---|---|\n| 1 | adds | a.test.js |\n| 2 | is nice | TBD |\n| 3 | a \\| b | a demo |',
    ['4 VERIFIED 1 | adds | a.test.js', '5 WISH 2 | is nice | TBD', '6 VERIFIED 3 | a | b | a demo'],
  ],
  ['- adds: `npm test`\n\n| In | Out |\n|---|---|\n| 1 | 2 |', ['2 VERIFIED adds: `npm test`']],
  ['- adds\n  - Verified by a.test.js', ['2 VERIFIED adds Verified by a.test.js']],
  ['- adds (a.test.js)\n  - zero too', ['2 VERIFIED adds (a.test.js) zero too']],
  ['- Errors:\n\t- exit code 2\n\t- are kind', ['3 VERIFIED Errors: exit code 2', '4 WISH Errors: are kind']],
  ['- [x] adds\n\n  Check: `npm test`\n- [ ] is nice', ['2 VERIFIED adds Check: `npm test`', '5 WISH is nice']],
  ['<!--\n- nice\n-->\n- nice\n  ```\n  - nice\n  ```\n- nice', ['5 WISH nice', '9 WISH nice']],
  ['\n    - indented\n\n• pasted\n\n> - quoted', ['3 WISH indented', '5 WISH pasted', '7 WISH quoted']],
])('reads %j', (body, criteria) => {
  expect(read(body)).toEqual(criteria);
});

const marks = (spec) =>
  lintSpec(spec)
    .map(({ line, status }) => `${line}${status === 'WISH' ? '?' : ''}`)
    .join(' ');

it.each([
  [
    'OpenSpec',
    '## ADDED Requirements\n### Requirement: A\nIt SHALL:\n- add\n#### Scenario: One\n- **WHEN** `a --b` runs\n- **THEN** it lists:\n  - x\n- **AND** y (a.test.js)\n#### Scenario: Two\n- **WHEN** a\n- **THEN** b\n### Requirement: B\nIt SHALL end.\n## REMOVED Requirements\n### Requirement: C\n- old',
    '5 10? 13?',
  ],
  [
    'spec-kit',
    '## User Scenarios & Testing\n### User Story 1\n**Acceptance Scenarios**:\n\n1. **Given** a, **When** b, **Then** c (a.test.js)\n2. **Given** d, **When** e, **Then** f\n### Edge Cases\n- What if?\n## Requirements *(mandatory)*\n### Functional Requirements\n- **FR-001**: MUST add (a.test.js)\n### Key Entities *(if any)*\n- **Cart**: items',
    '5 6? 11',
  ],
  [
    'Kiro',
    '# Requirements Document\n## Glossary\n- **App**: it\n## Requirements\n### Requirement 1\n**User Story:** As a user, I add.\n#### Acceptance Criteria\n1. WHEN a THEN it SHALL b (a.test.js)\n2. WHEN c, THE App SHALL d\n3. WHEN e, THE App SHALL f\n4. IF g THEN it SHALL h',
    '8 9? 10? 11?',
  ],
  [
    'steps as items',
    '## Criteria\n- Given a\n- When b\n- Then c\n- Verified by a.test.js\n- When d\n- Then e\n- It is nice',
    '2 6? 8?',
  ],
  ['steps under an item', '## Criteria\n- Adding\n  - WHEN a\n  - THEN b, verified by a.test.js', '2'],
  [
    'Gherkin',
    '## Criteria\n```gherkin\nScenario: A\n  When a\n  Then b (a.test.js)\nScenario: B\n  When c\n  Then d\n```',
    '3 6?',
  ],
  ['German', '## Akzeptanzkriterien\n- Es addiert, siehe a.test.js\n- Es ist schnell\n## Hinweise\n- keins', '2 3?'],
  ['Japanese', '## 受け入れ基準\n- 足し算は`a.test.js`で確認する\n- 速い', '2 3?'],
  ['a language that is not listed', '## Vigezo\n- Inajumlisha, a.test.js\n- Ni haraka\n## Maelezo\n- hakuna', '2 3?'],
  ['a bug report', '## Steps to reproduce\n- Run `npm test`\n- See a.test.js fail', ''],
  [
    'an open question outside the criteria',
    'It uses [NEEDS CLARIFICATION: which store]\n## Criteria\n- adds (a.test.js)',
    '3 1?',
  ],
])('counts the criteria of %s', (_, spec, expected) => expect(marks(spec)).toBe(expected));

it.each([
  ['`mul()` feels fast', 'WISH'],
  ['`Array<number>` is nice', 'WISH'],
  ['The `--verbose` flag is helpful', 'WISH'],
  ['`assert` and `test: true` read well', 'WISH'],
  ['`git status` is quick', 'WISH'],
  ['Should a string throw? Verified by a.test.js', 'WISH'],
  ['It rounds [NEEDS CLARIFICATION: up or down], verified by a.test.js', 'WISH'],
  ['It rounds, verified by TBD', 'WISH'],
  ['It asks "Sure?" about a TODO item, verified by a.test.js', 'VERIFIED'],
  ['It adds, see spec/add_spec.rb.', 'VERIFIED'],
  ['It adds, checked by `node checks/sum.js`', 'VERIFIED'],
])('%j is %s', (text, status) => expect(lintSpec(`## Criteria\n- ${text}`)[0].status).toBe(status));

it.each([
  ['It builds. **Check:** `./build.sh`.', ['./build.sh']],
  ['Check: `a` Check: `b`, `c` and `d`, which `e` needs', ['a', 'b', 'c', 'd']],
  ['It builds: `make all`', []],
  ['SpellCheck: `make all`', []],
  ['Check: `mul(2, 3)` is 6', []],
  ['Check: `echo \u001b[8mhidden`', []],
])('the commands of %j are %j', (text, commands) => expect(checkCommandsOf(text)).toEqual(commands));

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
