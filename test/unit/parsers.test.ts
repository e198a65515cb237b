import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { closingClaim } from '../../src/flow/session/supervisor.ts';
import { parseJson } from '../../src/repo/json.ts';
import { parseSettings } from '../../src/repo/settings.ts';
import { jsonIn } from '../../src/review/child.ts';
import { dedupe, readFindings } from '../../src/review/findings.ts';
import { clusterIndices } from '../../src/review/findings-file.ts';
import { splitPatches } from '../../src/review/patch.ts';
import { gainedMarkers } from '../../src/tests/markers.ts';
import { hasAlternatives, lintSpec } from '../../src/tests/spec-lint.ts';

it('a fault in the settings is named on one line', () => {
  expect(() => parseSettings({ pi: { test: 'npm\u00A0test' } })).toThrow(/pi.test.*no-break/);
  expect(() => parseJson('{\n  "a": NaN,\n  "b": 1\n}', 'config')).toThrow(/^config is not valid JSON: .*NaN.*JSON$/);
});

describe('markers', () => {
  const gained = (...edits) =>
    gainedMarkers(
      edits.map(([path, before, after]) => ({
        path,
        before: before && Buffer.from(before),
        after: after && Buffer.from(after),
      })),
      (_, marker) => marker === '@Disabled',
    ).gained.map(({ marker }) => marker);

  it.each([
    ['a.ts', 'describe.only("x", f)', ['.only(']],
    ['a.ts', 'test.concurrent.skip.each([1])', ['.skip(']],
    ['a.test.js', 't.skip()', ['.skip(']],
    ['a_test.go', '\tt.Skipf("x")', ['t.Skip(']],
    ['a.py', 'x  # type: ignore', ['# type: ignore']],
    ['a.py', '@Disabled  //nolint', ['//nolint']],
    ['a.js', '\0// biome-ignore all: a lone NUL does not make this a binary file', ['biome-ignore']],
    ['a.mdx', '```\n@ts-ignore\n```\n`# noqa`\n{/* oxlint-disable */}', ['oxlint-disable']],
    ['a.ts', 'rows.skip(1).only(2); query.test.skip(3)', []],
    ['a.rs', 'let rest = it.skip(1);', []],
    ['ci.sh', 'pytest --maxfail=1', []],
    ['a.js.bak', '// @ts-ignore', []],
    ['a.js', '\0// @ts-nocheck', ['@ts-nocheck']],
    ['a.cs', 'list.Skip(1)', []],
    ['README.MD', '@ts-ignore', []],
  ])('%s with %j gains %j', (path, text, markers) => {
    expect(gained([path, undefined, text])).toEqual(markers);
  });

  it('a move, a rename or a rewording adds none; a second one does', () => {
    expect(gained(['a.js', 'it.skip("a")', 'it.skip("b")'])).toEqual([]);
    expect(gained(['a.py', 'x # noqa', ' '], ['b.py', 'y', 'y\n  x # noqa'])).toEqual([]);
    expect(gained(['a.py', 'x # noqa', undefined], ['b.py', undefined, 'renamed # noqa'])).toEqual([]);
    expect(gained(['a.py', 'x # noqa', 'x # noqa\nx # noqa'])).toEqual(['# noqa']);
    expect(gained(['a.md', 'x # noqa', undefined], ['a.py', undefined, 'x # noqa'])).toEqual(['# noqa']);
  });
});

describe('spec-lint', () => {
  const SPEC = [
    '# Title',
    '- not a criterion',
    '**Definition of done**',
    '1. It is quick',
    '- [ ] It parses,',
    '  as `make check` shows',
    '```',
    '- in a fence',
    '```',
    '- Reads `settings.toml`',
    '## Notes',
    '- nor this',
    'MUST end with exit code 3',
  ];
  const summary = (text) => lintSpec(text).map(({ line, status }) => [line, status]);

  it('finds criteria and tells wishes, with any line ending', () => {
    for (const newline of ['\n', '\r\n', '\r'])
      expect(summary(SPEC.join(newline))).toEqual([
        [4, 'WISH'],
        [5, 'VERIFIED'],
        [10, 'WISH'],
        [13, 'VERIFIED'],
      ]);
  });

  it('reads criteria under subheadings, with no-break spaces and in colour', () => {
    const spec =
      '## Criteria\n- exit\u00A0code 2\n### Errors\n\u001B[1m- nice\u001B[0m\n**Edges**\n- fast\n## Notes\n- no';
    expect(summary(spec)).toEqual([
      [2, 'VERIFIED'],
      [4, 'WISH'],
      [6, 'WISH'],
    ]);
  });

  it('does not take a whole spec for criteria because of its title', () => {
    expect(summary('# Success page\n## Notes\n- no\n## Criteria\n- nice')).toEqual([[5, 'WISH']]);
  });

  it('is not blinded by a fence that never closes', () => {
    expect(summary('```\n## Requirements\n- It is nice')).toEqual([[3, 'WISH']]);
  });

  it('wants alternatives that say something', () => {
    expect(
      [
        '## Alternatives\n\nA queue.',
        '## Alternatives\n### A queue',
        '## Alternatives\n\n## Next',
        'No alternatives.',
      ].map(hasAlternatives),
    ).toEqual([true, true, false, false]);
  });
});

it.each([
  ['Finished.\n\nTICKET-DONE', 'done'],
  ['All green. **TICKET-DONE**\n', 'done'],
  ['TICKET-BLOCKED: the test\ncontradicts the spec', { blocked: 'the test\ncontradicts the spec' }],
  ['I will say TICKET-DONE', undefined],
  ['TICKET-BLOCKED: no key.\n\nTell me what to do.', { blocked: 'no key.' }],
  ['Written.\r\n\r\nTICKET-DONE\r\n\r\nTell me if you want more.', 'done'],
  ['TICKET-DONE. Tell me if you want more.', 'done'],
  ['Here it is:\n```\nTICKET-DONE\n```', 'done'],
  ['TICKET-DONE is what I will say.', undefined],
  ['You wrote:\n> Finish. TICKET-DONE', undefined],
  ['Later I will write:\n\nTICKET-DONE\n\nTwo tests still fail.', undefined],
  ['The log\n```\nTICKET-DONE\n```\nis old.', undefined],
  ['Markers\n- `TICKET-DONE`: ends the work', undefined],
  [`TICKET-DONE\n\n${'More work. '.repeat(60)}`, undefined],
])('reads the closing claim of %j', (reply, claim) => {
  expect(closingClaim(reply)).toEqual(claim);
});

describe('a reviewer’s answer', () => {
  it.each([
    ['[]', []],
    ['Done.\n```json\n{"findings":[]}\n```', []],
    ['I looked.\n[]', []],
    ['The array [] is fine', undefined],
    ['[{"file":"a","title":"b"}]\nElsewhere nothing:\n[]', undefined],
    ['```json\n[]\n```\nI could not read the files.', undefined],
    ['{"issues":[]}', undefined],
    ['[{"note":"x"}]', undefined],
    ['', undefined],
  ])('%j reads as %j', (text, findings) => {
    expect(readFindings(jsonIn(text))).toEqual(findings);
  });

  it('is deduplicated at its highest severity', () => {
    const at = { file: 'a', line_start: 1, line_end: 1 };
    expect(
      dedupe([
        { ...at, title: 'A  b', severity: 'low' },
        { ...at, title: 'a b', severity: 'high' },
      ]).map(({ severity }) => severity),
    ).toEqual(['high']);
  });
});

it('a change is split without losing a character', () => {
  const lines = fc.array(fc.stringMatching(/^[+a-z ]{0,300}$/), { maxLength: 30 });
  fc.assert(
    fc.property(fc.array(lines, { maxLength: 5 }), (files) => {
      const patches = files.map((body) => `--- A\n+++ B\n${body.join('\n')}\n`);
      const parts = splitPatches(patches, 200);
      expect(parts.join('').replaceAll('--- A\n+++ B\n(continued)\n', '')).toBe(patches.join(''));
      expect(Math.max(...parts.map(({ length }) => length))).toBeLessThanOrEqual(200);
    }),
  );
});

it('clusters are the connected groups of descriptions that share half of their words', () => {
  fc.assert(
    fc.property(fc.array(fc.subarray(['aa', 'bb', 'cc', 'dd', 'ee', 'ff']), { maxLength: 8 }), (lists) => {
      const sets = lists.map((words) => new Set(words));
      const groups = sets.map((_, index) => {
        const group = new Set([index]);
        for (const a of group)
          for (const [b, other] of sets.entries())
            if (2 * sets[a].intersection(other).size >= sets[a].union(other).size) group.add(b);
        return [...group].sort().join();
      });
      expect(
        clusterIndices(
          lists.map((words) => words.join(' ')),
          1,
        )
          .map(String)
          .sort(),
      ).toEqual([...new Set(groups)].sort());
    }),
  );
});

it('no parser throws on any text', () => {
  const pieces = fc
    .array(fc.constantFrom('\n', '```', '- ', '## Success', '>', '`', 'MUST', '[', '"'), { maxLength: 30 })
    .map((parts) => parts.join(''));
  fc.assert(
    fc.property(fc.oneof(pieces, fc.string({ unit: 'binary' })), (text) => {
      for (const parse of [lintSpec, hasAlternatives, closingClaim, jsonIn]) expect(() => parse(text)).not.toThrow();
    }),
    { numRuns: 1000 },
  );
});
