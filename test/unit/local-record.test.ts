import { expect, it } from 'vitest';
import { hiddenCode } from '../../src/ticket/candidate.ts';
import { addSpend, markSpendRecorded, spendOf, unrecordedSpend } from '../../src/ticket/local-record.ts';
import { modelStrays } from '../../src/ticket/ownership.ts';
import { adopted, workspace } from '../support.ts';

it('what 0.1.0 and 0.2.0 counted is counted once, before and after the next step', () => {
  const ws = workspace(
    adopted().write({
      '.git/adlc-pi/spend/T1.json': { P3: 700, P4: 150 },
      '.git/adlc-pi/unrecorded-spend/T1.json': { P4: { tokens: 50, cost: 0.5 } },
      '.git/adlc-pi/strays/T1.json': ['NOTES.txt'],
      '.git/adlc-pi/hidden-code/T1.json': ['out/a.js'],
      'out/a.js': '',
    }),
  );
  const [ticket, steps] = [{ id: 'T1' }, [{ spent: { P4: { tokens: 100, cost: 1 } } }]];
  addSpend(ws, 'T1', 'P4', { tokens: 5, cost: 0.25 });
  const all = { P3: { tokens: 700 }, P4: { tokens: 155, cost: 1.75 } };
  expect(spendOf(ws, { ticket, steps })).toEqual(all);
  const later = [...steps, { spent: unrecordedSpend(ws, 'T1', steps) }];
  markSpendRecorded(ws, 'T1');
  expect([spendOf(ws, { ticket, steps: later }), unrecordedSpend(ws, 'T1', later)]).toEqual([all, undefined]);
  expect([[...modelStrays(ws, 'T1')], hiddenCode(ws, 'T1')]).toEqual([['NOTES.txt'], ['out/a.js']]);
});
