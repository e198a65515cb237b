import fc from 'fast-check';
import { expect, it } from 'vitest';
import { causesByNumber, causesByWords } from '../../src/review/causes.ts';
import { mergeAnswers } from '../../src/review/child.ts';
import { readFindings, wholeSentences } from '../../src/review/findings.ts';
import { isData, isProse, isSettings } from '../../src/review/proportion.ts';
import { tallyRounds } from '../../src/review/tally.ts';
import { gradeOf } from '../../src/review/verdicts.ts';
import { finding } from '../support.ts';

const [REAL, REFUTED, NOTE] = [{ real: true }, { real: false }, { real: true, severity: 'note' }];
const FOLLOW_UP = { real: true, severity: 'follow-up' };

it.each([
  [[], 'medium'],
  [[NOTE], 'note'],
  [[{ real: false, severity: 'note' }], undefined],
  [[{ real: true, severity: 'low' }], 'low'],
  [[REAL, REAL, NOTE], 'medium'],
  [[REAL, REFUTED], undefined],
  [[REAL, FOLLOW_UP, NOTE], 'follow-up'],
  [[FOLLOW_UP, NOTE, NOTE], 'note'],
  [[REAL, NOTE, REFUTED], 'note'],
  [[{ real: true, severity: 'high' }, { real: true, severity: 'low' }, REFUTED], 'high'],
])('the votes %j give the grade %s', (votes, grade) => {
  expect(gradeOf({ cause: [finding()], votes })).toBe(grade);
});

it('every claim is in exactly one cause, whatever the model that groups them says', () => {
  const claim = fc.record({
    lens: fc.constantFrom('diff', 'tests', 'contract'),
    line_start: fc.nat(2),
    severity: fc.constantFrom('high', 'low', 'follow-up'),
  });
  const property = fc.property(
    fc.array(claim),
    fc.array(fc.array(fc.integer({ min: -1, max: 12 }))),
    (claims, lists) => {
      const candidates = claims.map((each, n) => finding({ ...each, title: `Fault ${n}` }));
      for (const causes of [causesByWords(candidates), causesByNumber(candidates, lists)]) {
        expect(
          causes
            .flat()
            .map(({ title }) => title)
            .sort(),
        ).toEqual(candidates.map(({ title }) => title).sort());
        for (const cause of causes)
          expect(cause[0].severity === 'high').toBe(cause.some(({ severity }) => severity === 'high'));
      }
    },
  );
  fc.assert(property, { seed: 13 });
});

it.each([
  [{ lens: 'tests' }, 1],
  [{ lens: 'tests', title: 'No check' }, 1],
  [{ lens: 'tests', title: 'No check', line_start: 5, line_end: 5 }, 2],
  [{ lens: 'tests', title: 'The mark is doubled', body: 'A text that ends in one gets two.' }, 2],
  [{ lens: 'diff', title: 'No check' }, 2],
])('by its words alone, a second claim with %j makes %i causes', (other, count) => {
  expect(causesByWords([finding({ lens: 'diff' }), finding(other)])).toHaveLength(count);
});

it('a lens passes on its gravest suspicion, and any other is a note', () => {
  const given = ['low', 'high'].map((severity) => finding({ severity, suspicion: true }));
  const read = readFindings([...given, finding({ severity: 'Follow up' })]);
  expect(read.map(({ severity }) => severity)).toEqual(['note', 'high', 'follow-up']);
});

it('of several answers nothing is lost', () => {
  expect(mergeAnswers([{ findings: [1] }, [2], { findings: [] }])).toEqual({ findings: [1, 2] });
  expect(
    mergeAnswers([
      { real: true, reason: 'a' },
      { real: false, reason: 'b' },
    ]),
  ).toEqual({ real: true, reason: 'b' });
});

it('a long passage is cut only after a sentence', () => {
  expect(wholeSentences('One.\nIt calls a.b, e.g. twice. Then more.', 8)).toBe('One. It calls a.b, e.g. twice.');
  expect(wholeSentences('no end in sight', 4)).toBe('no end in sight');
});

it('prose is what only people read', () => {
  const prose = ['README.md', 'docs/a b.rst', 'LICENSE', 'CHANGELOG.txt'];
  const others = [
    'AGENTS.md',
    'pkg/CLAUDE.md',
    'skills/x/notes.md',
    'src/prompts/a.md',
    '.claude/commands/a.md',
    'requirements.txt',
    'docs/a.mdx',
    'test/expected.md',
  ];
  expect([...prose, ...others].filter(isProse)).toEqual(prose);
});

it('settings hold no code, and what CI runs is never only data', () => {
  const settings = [
    'package.json',
    'a/Cargo.toml',
    'yarn.lock',
    '.github/workflows/ci.yml',
    'a/tsconfig.json',
    '.nvmrc',
  ];
  const code = [
    'vite.config.js',
    'setup.py',
    'Makefile',
    'src/rates.json',
    'openapi.yaml',
    'test/a/package.json',
    '.husky/pre-commit',
  ];
  expect([...settings, ...code].filter(isSettings)).toEqual(settings);
  expect(['a/b.csv', 'a.js', 'a.sql', 'package.json', '.github/workflows/ci.yml'].filter(isData)).toEqual(['a/b.csv']);
});

it('the tally asks no vote for a note, briefs the next round, and merges survivors', () => {
  const none = { correctness: [], security: [], contract: [], diff: [], tests: [] };
  const tally = (...rounds) => tallyRounds({ rounds }, 'rounds.json', 2);
  const noted = { lenses: { ...none, diff: [finding({ severity: 'note', title: 'Short name' })] } };
  expect(tally(noted)).toMatchObject({
    status: 'hunt',
    notes: [{ title: 'Short name' }],
    brief: expect.stringContaining('Short name'),
  });
  const lenses = { ...none, diff: [finding()], security: [finding({ title: 'No check', severity: 'high' })] };
  const voted = (vote) => ({
    lenses,
    votes: Object.fromEntries(tally({ lenses }).toVerify.map(({ key }) => [key, [vote]])),
  });
  expect(tally(voted(REAL)).survivors).toMatchObject([{ title: 'No check', others: [{ lens: 'diff' }] }]);
  expect(tally({ lenses }).toVerify).toMatchObject([{ title: 'No check', others: [{ lens: 'diff' }] }]);
  expect(tally(noted, voted(NOTE)).status).toBe('dry');
  expect(tally(voted(FOLLOW_UP)).notes).toMatchObject([{ title: 'No check', followUp: { verified: true } }]);
});
