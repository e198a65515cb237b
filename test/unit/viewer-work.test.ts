import { expect, it } from 'vitest';
import { startOf } from '../../ui/viewer/app.ts';
import { plain } from '../../ui/viewer/line.ts';
import { workItems } from '../../ui/viewer/tabs.ts';

const PHASES = { acceptance: 'P6', merge: 'done', approval: 'P1' };
const row = (id, waitsFor, builtOn = []) => ({
  id,
  title: id,
  isAccepted: waitsFor === 'merge',
  phase: PHASES[waitsFor] ?? 'P4',
  place: 'here',
  waitsFor,
  isRunning: waitsFor === null,
  cause: null,
  tokens: 0,
  builtOn,
});

it.each([
  ['acceptance', 'acceptance', undefined],
  [null, 'acceptance', undefined],
  ['merge', 'acceptance', 'next --ticket=b'],
  ['merge', 'merge', undefined],
  ['acceptance', 'approval', 'next --ticket=b'],
])('on a ticket that waits for %s, one that waits for %s opens %s', (first, second, opens) => {
  const [, { decision, line }] = workItems([row('a', first), row('b', second, ['a'])]);
  expect([decision?.join(' '), plain(line).includes('here, after a')]).toEqual([opens, opens === undefined]);
});

it('opens on the first decision, even beside a ticket of the person’s own, and passes one that was put off', () => {
  const viewOf = (...rows) => ({ status: { ticket: { id: 'own' } }, tabs: { Work: workItems(rows) } });
  const view = viewOf(row('a', null), row('b', 'acceptance', ['merged']), row('c', 'approval'));
  const opened = [undefined, ['accept', '--ticket=b', '--merge'], ['next', '--ticket=c'], ['next', '--ticket=gone']];
  expect(opened.map((decision) => startOf(view, decision))).toMatchObject(
    [1, 2, 1, 1].map((at) => ({ tab: 'Work', row: at })),
  );
  expect(startOf(viewOf(row('a', null))).tab).toBe('Timeline');
});
