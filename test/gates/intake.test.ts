// From a request in someone's words to a ticket that can be built.
import { describe, expect, it } from 'vitest';
import { Backlog } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV } from '../../scripts/harness/project.ts';
import { draftTicket, triage } from '../../src/flow/decisions/triage.ts';
import { planWork } from '../../src/flow/work/plan.ts';
import { backstop } from '../../src/proof/ci/backstop.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { loadStore } from '../../src/ticket/store.ts';
import { applyChange, importRequests } from '../../src/ticket/store-changes.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { Engine } from '../engine.ts';
import { ran } from '../support.ts';

const LOOSE = { scope: undefined, rails: undefined };
const SHAPE = { scope: ['lib/a.js', 'docs/**'], rails: ['test/a.test.js'], route: 'bounded' };
const shardOf = (id) => `.adlc/tickets/${shardName(id)}`;

function checkoutOf(tickets) {
  const { project } = new Backlog(tickets, { test: '! ls test | grep -q ^a || ls lib | grep -q ^a' });
  const ws = openWorkspace(project.dir, CLEAN_ENV);
  return { project, ws, engine: new Engine(project) };
}

describe('a ticket with only a title and prose', () => {
  async function delegated(fields = {}) {
    const { project, engine } = checkoutOf({ a: { ...LOOSE, ...fields } });
    project.git('checkout', '-qb', 'work');
    await triage(engine.host, 'shape', 'a');
    return { project, engine, shape: (draft) => draftTicket({ ws: engine.ws }, draft) };
  }

  it('is planned for shaping, unless it needs no rails', async () => {
    const { ws } = checkoutOf({
      a: LOOSE,
      b: { rails: [], route: 'bounded' },
      c: { ...LOOSE, route: 'trivial' },
      d: {},
    });
    expect((await planWork(ws, [])).map(({ route }) => route)).toEqual(['shape', 'shape', 'trivial', 'bounded']);
  });

  it('keeps its words, shows its scope at acceptance, and passes CI with that shape and no wider one', async () => {
    const { project, engine, shape } = await delegated();
    const { ticket: before } = requireTicket(engine.ws);
    await shape({ ...SHAPE, scope: [`${engine.ws.root}/lib/a.js`, 'docs/**'], title: 'Less', body: 'Do nothing.' });
    expect(requireTicket(engine.ws).ticket).toEqual({ ...before, ...SHAPE });
    expect((await shape({ ...SHAPE, scope: ['lib/**'] })).ok).toBe(false);
    await engine.passes({ 'test/a.test.js': 'assert.equal(a(), 1);\n' });
    await engine.passes({ 'lib/a.js': 'a\n' });
    const dialog = await engine.accepted();
    expect(dialog).toContain('Chosen by the model:\n- Scope: lib/a.js, docs/**\n- Rails: test/a.test.js');
    expect(dialog).toContain('no exceptions');

    const remarks = async (fields) => {
      project.write({ [shardOf('a')]: { ...before, ...SHAPE, ...fields } }).commit('Work');
      return (await backstop(engine.ws, 'main', []))
        .filter(({ text }) => /edit of/.test(text))
        .map(({ level }) => level);
    };
    expect(await remarks({})).toEqual([]);
    for (const wider of [{ scope: ['lib/**'] }, { body: 'Less.' }, { allowedSuppressions: ['.skip('] }])
      expect(await remarks(wider)).toContain('error');
  });

  it('refuses a shape that could not be built, or that reaches too far', async () => {
    const { engine, shape } = await delegated();
    for (const [fields, cause] of [
      [{ scope: [] }, 'The scope is empty'],
      [{ scope: ['**'] }, 'reaches .adlc/config.json'],
      [{ scope: ['../other/**'] }, 'reaches ../other'],
      [{ scope: ['.pi/extensions/a.ts'] }, 'reaches .pi/extensions'],
      [{ rails: [] }, 'name their files as rails'],
      [{ rails: ['lib/**'] }, 'would freeze lib/a.js'],
    ])
      await expect(shape({ ...SHAPE, ...fields })).rejects.toThrow(cause);
    await shape({ scope: ['README.md'], rails: [], route: 'trivial' });
    expect(requireTicket(engine.ws).snapshot.value.ticket).toBe('build');
  });

  it('keeps the scope and the route that the person gave', async () => {
    const { engine, shape } = await delegated({ scope: ['lib/a.js'], route: 'substantial' });
    await shape({ ...SHAPE, scope: ['lib/**'], route: 'trivial' });
    const { ticket, snapshot } = requireTicket(engine.ws);
    expect([ticket.scope, ticket.rails, snapshot.value.ticket]).toEqual([['lib/a.js'], SHAPE.rails, 'interrogate']);
  });
});

it('imports each request once, also after it was done, archived, reworded or moved', () => {
  const { project, ws } = checkoutOf({});
  project.write({ 'TODO.md': '\uFEFF- [ ] One\r\n  More.\r\n- [ ] Two\r\n' });
  expect(ran(project, 'ticket import TODO.md')).toContain('Would create 2 tickets');
  expect(loadStore(ws).tickets).toEqual([]);
  ran(project, 'ticket import ./TODO.md --write');
  const [one, two] = loadStore(ws).tickets;
  expect(one).toEqual({ id: expect.stringMatching(/^one-/), title: 'One', body: 'More.', importedFrom: 'TODO.md#one' });
  applyChange(ws, { operation: 'archive', ticket: two });
  const again = [
    { title: 'One', body: 'Other words.', source: 'TODO.md#one' },
    { title: 'Two', body: '', source: 'docs/TODO.md#two' },
    { title: 'Three', body: '', source: 'TODO.md#three' },
  ];
  expect(importRequests(ws, again).map(({ isNew }) => isNew)).toEqual([false, false, true]);
  expect(loadStore(ws).tickets.map(({ title }) => title)).toEqual(['One', 'Three']);
});

describe('an unknown field', () => {
  it('is refused by name in a new ticket', () => {
    const { ws } = checkoutOf({});
    const create = (fields) => () =>
      applyChange(ws, { operation: 'create', ticket: { id: 'a', title: 'A', ...fields } });
    expect(create({ description: 'x' })).toThrow('"description" is not a field. Did you mean "body"?');
    expect(create({ rout: 'trivial' })).toThrow('Did you mean "route"?');
    expect(create({ owner: 'me' })).toThrow('"owner" is not a field. To keep');
    expect(create({ body: { text: 'x' } })).toThrow('needs "body" to be text');
    expect(create({ 'x-owner': 'me' })).not.toThrow();
  });

  it('stays in a stored ticket, which does not begin if the field was meant as one of ours', async () => {
    const { project, ws, engine } = checkoutOf({});
    const stored = { a: { description: 'x' }, b: { owner: 'me' } };
    for (const id of ['a', 'b']) project.write({ [shardOf(id)]: { id, title: id, ...stored[id] } });
    project.commit('By hand');
    expect((await planWork(ws, [])).map(({ cause }) => cause)).toEqual([expect.stringContaining('"body"'), undefined]);
    await expect(triage(engine.host, 'trivial', 'a')).rejects.toThrow('"description" is not a field');
    applyChange(ws, { operation: 'update', ticket: { id: 'b', title: 'New', owner: 'me' } });
    expect(loadStore(ws).tickets[1].owner).toBe('me');
  });

  it('is refused where one of our settings stands beside "pi"', async () => {
    const { project, ws } = checkoutOf({ a: {} });
    project.write({ '.adlc/config.json': { version: 1, securityMode: 'unsigned-fallback', tests: 'make check' } });
    await expect(planWork(ws, [])).rejects.toThrow(
      '"tests" stands beside "pi", where it does nothing. Write {"pi": {"test"',
    );
  });
});
