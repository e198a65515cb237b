import fc from 'fast-check';
import { marked } from 'marked';
import { describe, expect, it } from 'vitest';
import { historyOf } from '../../src/proof/history.ts';
import { reportOf } from '../../src/proof/report.ts';
import { inline, MAX_BODY_BYTES, markdownOf, pageOf } from '../../src/proof/report-text.ts';
import { criteriaEvidence } from '../../src/tests/criteria.ts';
import { checkCommandOf } from '../../src/tests/spec-lint.ts';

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

it.each([
  ['It builds. Check: `make all`', 'make all'],
  ['It builds. **Check:** `./build.sh`.', './build.sh'],
  ['Check: `make all`, and then look', undefined],
  ['It builds: `make all`', undefined],
  ['SpellCheck: `make all`', undefined],
  ['Check: `echo \u001b[8mhidden`', undefined],
])('the command of %j is %j', (text, command) => expect(checkCommandOf(text)).toBe(command));

describe('a criterion', () => {
  const TESTS = [
    ['test/a.test.js', 'parse > reads a name'],
    ['test/a.test.js', 'parse > fails'],
    ['test/a.test.js', 'later', 'skipped'],
    ['tests/test_b.py', 'test_one[1]'],
    ['tests/test_b.py', 'test_one[2]'],
    ['tests/test_b.py', 'test_two'],
    ['flag_test.go', 'TestFlag > short'],
    ['flag_test.go', 'TestFlag > long'],
    ['flag_test.go', 'ExampleParse'],
    ['src/lib.rs', 'tests::takes_none'],
    ['test/d.test.js', 'sets test_mode'],
  ].map(([file, name, status = 'passed']) => ({ file, name, status }));
  const COMMAND = 'node --test e2e/c.test.js';
  const A = '2 tests passed: parse > reads a name; parse > fails. Skipped: 1 test.';
  const UNTIED = 'No test or command is tied to this.';

  function shown(texts, tests = TESTS) {
    const criteria = criteriaEvidence(texts, tests, [COMMAND], new Set()).map((each, n) => ({
      ...each,
      text: texts[n],
    }));
    const { items } = pageOf({ ...EMPTY, criteria }).sections.find(({ title }) => title === 'Criteria');
    return items.map(([text, result]) => `${text[0]} ${result}`);
  }

  it.each([
    ['verified by test/a.test.js', `✓ ${A}`],
    ['`parse` reads, verified by **./test/a.test.js**', `✓ ${A}`],
    ['verified by a.test.js, "boom" being the message', `✓ ${A}`],
    ['verified by "fails" in a.test.js.', '✓ 1 test passed: parse > fails.'],
    ['verified by `test/a.test.js > parse > fails`', '✓ 1 test passed: parse > fails.'],
    ['verified by "sets test_mode"', '✓ 1 test passed: sets test_mode.'],
    ['verified by "reads a name"', '✓ 1 test passed: parse > reads a name.'],
    ['verified by "later" in a.test.js', '✗ 0 of 1 test passed. Not passed: later (skipped).'],
    ['verified by tests/test_b.py::test_one', '✓ 2 tests passed: test_one[1]; test_one[2].'],
    ['verified by `tests/test_b.py::test_one[2]`', '✓ 1 test passed: test_one[2].'],
    ['verified by `pytest tests/test_b.py -k two`', '✓ 1 test passed: test_two.'],
    ['verified by TestFlag and ExampleParse', '✓ 3 tests passed: TestFlag > short; TestFlag > long; ExampleParse.'],
    ['verified by TestFlag/long', '✓ 1 test passed: TestFlag > long.'],
    ['verified by `go test -run TestFl ./...`', '✓ 2 tests passed: TestFlag > short; TestFlag > long.'],
    ['verified by src/lib.rs and test_two', '✓ 2 tests passed: test_two; tests::takes_none.'],
    [`\`TestClient\` starts. Check: \`${COMMAND}\``, '✓ Its command exited with 0.'],
    ['`parse` works, verified by eye', `? ${UNTIED}`],
    ['src/lib.rs has docs, verified by eye', `? ${UNTIED}`],
    ['src/lib.rs has docs: run `cargo doc`', `? ${UNTIED}`],
    ['verified by test/*.test.js', `? ${UNTIED}`],
    ['verified by other/a.test.js', '? No test ran under the name "other/a.test.js".'],
    ['It reads (tests/test_b.py::test_three)', '? No test ran under the name "test_three".'],
    ['verified by TestNone in `flag_test.go`', '? No test ran under the name "TestNone".'],
    ['verified by "reads a date" in a.test.js', '? No test ran under the name "reads a date".'],
    ['verified by `test/a.test.js`: "reads a date"', '? No test ran under the name "reads a date".'],
    ['verified by `takes_some` in src/lib.rs', '? No test ran under the name "takes_some".'],
    ['verified by test_two and test_six', '? No test ran under the name "test_six". 1 test passed: test_two.'],
  ])('%j is shown as %j', (text, result) => expect(shown([text])).toEqual([result]));

  it('does not repeat a list of tests', () => {
    expect(shown(['A, verified by TestFlag', 'B, verified by TestFlag'])[1]).toBe('✓ 2 tests passed, named above.');
  });

  it('calls no test missing where the runner names none', () => {
    expect(shown(['verified by TestFlag in flag_test.go'], [])).toEqual([`? ${UNTIED}`]);
  });
});
