import fc from 'fast-check';
import { marked } from 'marked';
import { describe, expect, it } from 'vitest';
import { historyOf } from '../../src/proof/history.ts';
import { reportOf } from '../../src/proof/report.ts';
import { inline, MAX_BODY_BYTES, markdownOf } from '../../src/proof/report-text.ts';

const EMPTY = reportOf({}, { id: 'T1', title: 'Title' }, historyOf(undefined, 'T1'));

/** A report with this text in every place that a person's or a model's words can reach. */
function reportWith(text, count = 1) {
  const many = (item) => Array(count).fill(item);
  const finding = { id: 'F1', title: text, severity: 'low', lens: 'diff', file: text, line: 1, advice: text };
  return {
    ...EMPTY,
    ticket: { id: text, title: text, body: `x\n${text.replace(/```|~~~/g, '')}` },
    problems: [text],
    criteria: many({ text, passed: 1, tests: [text] }),
    tests: {
      ...EMPTY.tests,
      commands: [text, text],
      exitCode: 0,
      railCount: count,
      rails: many({ id: text, file: '', before: 'failed', after: 'passed' }),
      flaky: [text],
    },
    review: { lenses: [text], rounds: 2, by: text },
    findings: ['open', 'fixed', 'note'].flatMap((state) => many({ ...finding, state })),
    exceptions: many({ kind: 'amendment', what: text, reason: text }),
  };
}

const PIECES = [
  ...[
    '<img src=x>',
    '<!--',
    '</details>',
    '@team',
    'a@b.co',
    '#12',
    'GH-3',
    '&#64;x',
    ':tada:',
    '$x$',
    '$1.00',
    'www.a.io',
  ],
  ...[
    'http://a.io',
    '[a](b)',
    '![a][b]',
    '[^1]',
    '[ ]',
    '## ',
    '---',
    '===',
    '- ',
    '+ ',
    '1. ',
    '2) ',
    '> ',
    '```',
    '~~~',
    '**',
  ],
  ...[
    '`',
    '`',
    '`',
    '\\',
    '|',
    '_',
    '*',
    '(',
    ')',
    '"',
    '.',
    ':',
    ' ',
    ' ',
    '    ',
    '\n',
    '\n\n',
    '\r',
    '\u2028',
    '\u001b[1m',
    'a',
    'b.js',
  ],
];
const hostile = fc.array(fc.constantFrom(...PIECES), { maxLength: 10 }).map((pieces) => pieces.join(''));

/** The tags of the rendered page, and its text outside code. */
function rendered(markdown) {
  const html = marked.parse(markdown).replace(/<code>[^<]*<\/code>/g, ' ');
  return {
    tags: html.match(/<[^>]*>/g).filter((tag) => tag !== '<br>'),
    text: html.replace(/<[^>]*>|&\w+;|&#39;/g, ' '),
  };
}

describe('Markdown', () => {
  it('has the same elements whatever the words are, and no live mention or reference', () => {
    const plain = rendered(markdownOf([reportWith('word')])).tags;
    fc.assert(
      fc.property(hostile, fc.constantFrom('', 'a '), (text, lead) => {
        const { tags, text: live } = rendered(markdownOf([reportWith(`${lead}${text}z`)]));
        expect(tags).toEqual(plain);
        expect(live).not.toMatch(/@|#|GH-\d|:tada:|\$x|www\.|:\/\//);
      }),
      { numRuns: 500 },
    );
  });

  it('keeps a request’s code blocks as code, inside its quote', () => {
    const page = (body) => markdownOf([{ ...EMPTY, ticket: { ...EMPTY.ticket, body } }]);
    expect(page('Like so:\n\n~~~js\nif (a)\n  b(`@c`);\n~~~\nAsk @ann')).toContain(
      '> Like so:\n> ```\n> if (a)\n>   b(`@c`);\n> ```\n> Ask `@ann`\n',
    );
    const outside = (body) => rendered(page(`a\nb\nc\nd\ne\nf\n${body}z`));
    const ours = ({ tags }) => tags.filter((tag) => !/^<\/?(p|pre)>$/.test(tag));
    const plain = ours(outside(''));
    fc.assert(
      fc.property(hostile, fc.constantFrom('```\n', '~~~~\n'), hostile, (before, fence, after) => {
        const shown = outside(`${before}\n${fence}${after}`);
        expect(ours(shown)).toEqual(plain);
        expect(shown.text).not.toMatch(/@|#|www\./);
      }),
      { numRuns: 200 },
    );
  });

  it('leaves ordinary words and code spans as they are', () => {
    expect(inline('mul(2, 3) is 6, as `a * b` (see src/mul.js). Ask @ann about snake_case, for $0.25.')).toBe(
      'mul(2, 3) is 6, as `a * b` (see `src/mul.js`). Ask `@ann` about `snake_case`, for $0.25.',
    );
    expect(inline('Add Parser::set_short(false), (as_asked).')).toBe('Add `Parser::set_short(false)`, (`as_asked`).');
  });

  it.each([
    ['lines', [reportWith('é'.repeat(300), 2000)], /Left out for length: \d+ more lines/],
    ['a long line', [reportWith('@a '.repeat(50_000))], /Left out for length: the end of a long line/],
    [
      'tickets',
      Array(200).fill({ ...reportWith('word'), stale: true }),
      /Left out for length: (\d+) more tickets, of which \1 stale/,
    ],
  ])('fits in a pull request, and says that it left out %s', (_, reports, note) => {
    const text = markdownOf(reports);
    expect(Buffer.byteLength(text)).toBeLessThan(MAX_BODY_BYTES);
    expect(text).toMatch(note);
    expect(text.split('<details>').length).toBe(text.split('</details>').length);
  });
});
