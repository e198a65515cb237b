import fc from 'fast-check';
import { expect, it } from 'vitest';
import { readRequests } from '../../src/ticket/request-list.ts';

const read = (text, by) => readRequests(text, 'TODO.md', by).map(({ title, body }) => (body ? [title, body] : title));

const FILES = {
  'boxes, however they are typed': [
    '# Plans\n\nIn no order.\n\n- [ ] One\n- [x] no\n* [X] no\n- [] Two\n- [-] no\n- ~~no~~\n- ✅ no\n\n[ ] Three\n',
    ['One', 'Two', 'Three'],
  ],
  'numbers, with text and code under an item': [
    '1. One\n   More.\n\n   ```js\n   - [ ] code\n   ```\n2. Two\n   - a detail\n',
    [
      ['One', 'More.\n\n```js\n- [ ] code\n```'],
      ['Two', '- a detail'],
    ],
  ],
  'a wrapped sentence, a bold beginning and a link': [
    '- Fix the crash when\n  the file is empty\n- **Speed**: it is slow\n- [Docs](https://example.com/1)\n',
    ['Fix the crash when the file is empty', ['Speed', 'it is slow'], ['Docs', '[Docs](https://example.com/1)']],
  ],
  'lists in groups': [
    '# TODO\n## Bugs\nThe worst first:\n- One\n## Parser\n- [ ] Two\n- Lexer\n  - [ ] Three\n  - [x] no\n## Done ✅\n- no\n',
    ['One', ['Two', 'Listed under: Parser'], ['Three', 'Listed under: Parser > Lexer']],
  ],
  'an open item with boxes of its own': ['- [ ] One\n  - [x] a\n  - [ ] b\n', [['One', '- [x] a\n- [ ] b']]],
  'headings over prose, steps and criteria': [
    '# Sprint 4\n\nIntro.\n\n## One\n\nIt crashes:\n\n1. Run it\n\n## Two\n\nAcceptance criteria:\n- [ ] a\n\n## ~~no~~\n\nOld.\n\n## Three\n',
    [['One', 'It crashes:\n\n1. Run it'], ['Two', 'Acceptance criteria:\n- [ ] a'], 'Three'],
  ],
  'issues pasted with their template': [
    '## One\n### Describe the bug\nBad.\n### Steps\n1. a\n## Two\n**Expected**\nGood.\n',
    [
      ['One', '### Describe the bug\nBad.\n### Steps\n1. a'],
      ['Two', '**Expected**\nGood.'],
    ],
  ],
  'headings in groups': [
    '# Backlog\n## Parser\n### One\nA.\n## Features\n### Two\nB.\n',
    [
      ['One', 'A.'],
      ['Two', 'B.'],
    ],
  ],
  'numbered headings over their steps, and one over its fields': [
    '## Soon (done)\n### 1. no\n- [ ] a\n## Later\n### 2. no\n- [x] a\n### 3. One\n- [ ] a\n### Two\n- **Problem**: b\n## Recently completed\n- no\n',
    [
      ['3. One', '- [ ] a'],
      ['Two', '- **Problem**: b'],
    ],
  ],
  'one request': ['# One\n\nA.\n', [['One', 'A.']]],
  'front matter and a comment': ['---\ntags:\n  - no\n---\n<!--\n- no\n-->\n- One\n', ['One']],
  'nothing open': ['- [x] no\n', []],
};

it.each(Object.entries(FILES))('reads %s, with LF or CRLF', (_, [text, expected]) => {
  expect(read(text)).toEqual(expected);
  expect(read(text.replaceAll('\n', '\r\n'))).toEqual(expected);
});

it('reads by items or by headings where it is told to', () => {
  expect(read('## A\nSee:\n- One\n## B\n- Two\n', 'items').map(([title]) => title)).toEqual(['One', 'Two']);
  expect(read('## A\n- [ ] a\n## B\n- b\n', 'headings').map(([title]) => title)).toEqual(['A', 'B']);
});

it('keeps the whole of a long line, and tells two items with one title apart', () => {
  const line = 'word '.repeat(40).trim();
  expect(read(`- ${line}`)).toEqual([[`${line.slice(0, 119)}…`, line]]);
  expect(readRequests('- [x] Größe\n- [ ] Größe\n', 'a.md')[0].source).toBe('a.md#größe#2');
});

it('refuses a file with no list and no heading, and one past the limits', () => {
  expect(() => read('One\nTwo\n')).toThrow('TODO.md has no requests');
  expect(() => read('- a\n'.repeat(1001))).toThrow('The limit is 1000');
  expect(() => read('a'.repeat(2 ** 20 + 1))).toThrow('larger than 1 MiB');
});

it('finds exactly the open items of any list', () => {
  const item = fc.tuple(
    fc.constantFrom('- ', '* ', '1. '),
    fc.constantFrom('', '[ ] ', '[x] '),
    fc.constantFrom('\n', '\n\n'),
  );
  fc.assert(
    fc.property(fc.array(item, { minLength: 1 }), (items) => {
      const text = items.map(([bullet, box, end], n) => `${bullet}${box}Item ${n}${end}`).join('');
      expect(read(text)).toEqual(items.flatMap(([, box], n) => (box === '[x] ' ? [] : `Item ${n}`)));
    }),
    { seed: 1 },
  );
});
