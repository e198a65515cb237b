// Tickets with only a title and prose, under `adlc-pi work` with real pi processes.
import { expect, it, onTestFinished } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { workRows } from '../../src/flow/work/overview.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { ran } from '../support.ts';

it('shapes loose tickets, stacks only the one that overlaps a change, and merges each with one answer', async () => {
  const loose = { scope: undefined, rails: undefined };
  const backlog = await new Backlog({ a: loose, b: loose, c: loose }, { review: { dryRounds: 1 } }).listen();
  onTestFinished(() => backlog.model.stop());
  // a may change lib/c.js, but does not.
  const scopes = { a: ['lib/a.js', 'lib/c.js'], b: ['lib/a.js', 'lib/b.js'], c: ['lib/c.js'] };
  backlog.instead = ({ id, shapes }) =>
    shapes ? ['adlc_ticket', { scope: scopes[id], rails: ticketFor(id).rails, route: 'bounded' }] : undefined;
  const { code, text } = await backlog.start(['work', '--yes', '--jobs', '1']).ended;
  expect(code, text).toBe(0);
  const { project } = backlog;
  expect(workRows(openWorkspace(project.dir, {})).map(({ id, waiting, builtOn }) => [id, waiting, ...builtOn])).toEqual(
    [
      ['a', 'acceptance'],
      ['b', 'acceptance', 'a'],
      ['c', 'acceptance'],
    ],
  );
  for (const id of ['a', 'b']) ran(project, `accept --ticket ${id} --merge --yes`);
  expect(ran(project, 'ticket show b --json').ticket).toMatchObject({
    ...ticketFor('b'),
    scope: scopes.b,
    completed: true,
  });
});
