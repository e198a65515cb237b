import fc from 'fast-check';
import { expect, it } from 'vitest';
import { faultsOf, gradeOf, wholeSentences } from '../../src/review/findings.ts';
import { isProse } from '../../src/review/subject.ts';
import { tallyRounds } from '../../src/review/tally.ts';
import { finding } from '../support.ts';

const [REAL, REFUTED, NOTE] = [{ real: true }, { real: false }, { real: true, severity: 'note' }];

it.each([
  [[], 'medium'],
  [[NOTE], 'note'],
  [[{ real: false, severity: 'note' }], undefined],
  [[{ real: true, severity: 'low' }], 'low'],
  [[REAL, REAL, NOTE], 'medium'],
  [[REAL, NOTE, REFUTED], 'note'],
  [[{ real: true, severity: 'high' }, { real: true, severity: 'low' }, REFUTED], 'high'],
])('the votes %j give the grade %s', (votes, grade) => {
  expect(gradeOf({ candidate: finding(), votes })).toBe(grade);
});

it('faults hold every verdict once, and share no line', () => {
  const place = fc.tuple(fc.constantFrom('a', 'b'), fc.nat(30), fc.nat(4));
  const linesOf = ({ candidate: { file, line_start, line_end } }) =>
    line_start === 0 ? [] : Array.from({ length: line_end - line_start + 1 }, (_, n) => `${file}:${line_start + n}`);
  const property = fc.property(fc.array(place), (places) => {
    const verdicts = places.map(([file, line_start, more]) => ({
      candidate: finding({ file, line_start, line_end: line_start + more }),
      votes: [],
    }));
    const faults = faultsOf(verdicts);
    const lines = faults.flatMap((fault) => [...new Set(fault.flatMap(linesOf))]);
    expect([faults.flat().length, new Set(lines).size]).toEqual([verdicts.length, lines.length]);
    for (const fault of faults.filter(({ length }) => length > 1))
      for (const verdict of fault)
        expect(
          fault.some((other) => other !== verdict && linesOf(other).some((line) => linesOf(verdict).includes(line))),
        ).toBe(true);
  });
  fc.assert(property, { seed: 13 });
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
  expect(tally(noted, voted(NOTE)).status).toBe('dry');
});
