import fc from 'fast-check';
import { expect, it } from 'vitest';
import { cutLog } from '../../src/flow/forge/feedback.ts';
import { disarmed, requestOf } from '../../src/flow/forge/issues.ts';
import { quoted, replyIn } from '../../src/flow/forge/thread.ts';

it.each([
  ['Fixes #3 and closes a/b#4', 'Fixes ＃3 and closes a/b＃4'],
  ['closes !5, GH-6', 'closes ！5, GH‑6'],
  ['Resolves: https://example.com/a/b/issues/7', 'Resolves: https://example.com/a/b/issues∕7'],
  ['cc @someone [skip ci]', 'cc ＠someone ［skip ci]'],
  ['a@example.com, `@types/node`, `#3`, x!1, see https://example.com/a/b/issues/7', undefined],
])('%s is disarmed', (text, expected = text) => expect(disarmed(text)).toBe(expected));

it('nothing that is quoted closes an issue, or leaves its code block', () => {
  const words = fc.constantFrom('fixes', ' ', '#', '1', '@', 'a', '`', '```', '\n', '\u001b[0m', ':');
  fc.assert(
    fc.property(fc.array(words), (parts) => {
      const [fence, ...lines] = quoted(parts.join('')).split('\n');
      expect(lines.slice(0, -1).join('\n')).not.toContain(fence);
      expect(lines.join('\n')).not.toMatch(/fixes:?\s*#\d|(^|\s)@a/);
    }),
    { seed: 24, numRuns: 500 },
  );
});

it('an issue’s request leaves out what its page hides, and keeps the whole title', () => {
  const body = 'Seen<!-- hidden\r\nwords -->.\r\n`<!-- a -->`\r\n```html\r\n<!-- b -->\r\n```\r\n<!-- never closed';
  expect(requestOf({ number: 2, title: 'Like #1', body, url: 'u' })).toEqual({
    id: 'issue-2',
    title: 'Like ＃1',
    body: 'Like #1\n\nSeen.\n`<!-- a -->`\n```html\n<!-- b -->\n```',
    source: 'u',
  });
});

it.each([
  ['/adlc approve', { answer: 'yes', text: '' }],
  [' /Adlc Yes.\r\n\r\nOn Monday, someone wrote:\r\n> /adlc no', { answer: 'yes', text: '' }],
  ['`/adlc yes`', { answer: 'yes', text: '' }],
  ['/adlc no, keep it\nshort', { answer: 'no', text: 'keep it\nshort' }],
  ['/adlc nothing else', { answer: undefined, text: 'nothing else' }],
  ['> /adlc yes', undefined],
  ['Reply /adlc yes', undefined],
  ['/adlc-ticket new', undefined],
])('the reply %j', (body, expected) =>
  expect(replyIn({ id: '1', author: 'a', body })).toEqual(expected && { id: '1', author: 'a', ...expected }),
);

it('a job’s log is cut to the step that failed', () => {
  const lines = [
    '##[group]Run npm ci',
    'warning: error-ex is old',
    '##[group]Run npm run lint',
    '\u001b[31ma.js:1 unused\u001b[0m',
  ];
  const log = [...lines, '##[error]Process completed with exit code 1.', 'Post job cleanup.'].map(
    (line) => `2030-01-01T00:00:00.1234567Z ${line}`,
  );
  expect(cutLog(log.join('\r\n'))).toBe(
    '##[group]Run npm run lint\na.js:1 unused\n##[error]Process completed with exit code 1.',
  );
});
