import { expect, it } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { pickTicket, putAside } from '../../src/flow/decisions/tickets.ts';
import { runGuarded } from '../../src/guard/effect-check.ts';
import { noteEdits } from '../../src/repo/attribution.ts';
import { readFromTree } from '../../src/repo/checkpoint.ts';
import { changeOf, scan } from '../../src/ticket/candidate.ts';
import { loadTicketState, requireTicket } from '../../src/ticket/state.ts';
import { Engine } from '../engine.ts';

const FILES = { 'lib/a.js': 'a\n', 'lib/b.js': 'b\n', 'rails/a.test.js': '// rail\n', 'NOTES.txt': 'notes\n' };
const TICKET = { scope: ['lib/**'], rails: ['rails/**'] };

function start(prepare = (_project) => {}) {
  return Engine.start(FILES, TICKET, {
    route: 'trivial',
    settings: { test: 'true' },
    prepare(project) {
      project.git('config', 'core.logAllRefUpdates', 'false');
      project.git('reflog', 'expire', '--expire=all', '--all');
      prepare(project);
    },
  });
}

const changed = async ({ ws }) => (await changeOf(ws, requireTicket(ws))).paths;

it('a merged branch is not the ticket’s, and a copy of its own branch is', async () => {
  const engine = await start();
  const { project } = engine;
  project.write({ 'lib/a.js': 'ours\n' }).commit('Build').git('branch', 'backup');
  project.git('checkout', '-q', 'main');
  project.write({ 'lib/b.js': 'theirs\n' }).commit('Theirs').git('checkout', '-q', 'work');
  project.git('merge', '--no-edit', 'main');
  expect(await changed(engine)).toEqual(['lib/a.js']);
});

it('a commit made with the ticket off is not its work, but for what the ticket left uncommitted', async () => {
  const engine = await start();
  engine.project.write({ 'lib/a.js': 'ours\n' });
  putAside(engine.host);
  engine.project.write({ 'NOTES.txt': 'a side job\n' }).commit('Everything');
  await pickTicket(engine.host, 'T1');
  expect(await changed(engine)).toEqual(['lib/a.js']);
});

it('a ticket is away on a branch that lacks it, and broken where its file was lost', async () => {
  const { project, ws } = await start();
  project.commit('Begin').git('checkout', '-q', 'main');
  const { away, snapshot } = loadTicketState(ws);
  expect([away, snapshot.context.cause, snapshot.hasTag('locked')]).toEqual(['T1', 'T1 is on the branch work.', false]);
  project.git('checkout', '-q', 'work');
  expect(loadTicketState(ws).snapshot.hasTag('enforcing')).toBe(true);
  project.git('rm', '-rq', '.adlc/tickets');
  expect(loadTicketState(ws).snapshot.hasTag('locked')).toBe(true);
});

it('during a gate, a cherry-pick stands, and a rail that is edited and committed is put back', async () => {
  const { project, ws } = await start();
  const rail = 'rails/a.test.js';
  project.commit('Begin').git('checkout', '-qb', 'fix', 'main');
  project.write({ [rail]: '// fixed\n' }).git('commit', '-qam', 'Fix');
  project.git('checkout', '-q', 'work');
  const during = async (action) => (await runGuarded(ws, requireTicket(ws), async () => action())).violations.length;
  expect(await during(() => project.git('cherry-pick', 'fix'))).toBe(0);
  expect(await during(() => project.write({ [rail]: '' }).commit('Tidy'))).toBe(1);
  expect(project.read(rail)).toBe('// fixed\n');
});

it('a change inside a submodule is the ticket’s, and so is one from before it began', async () => {
  const engine = await start((project) => {
    const library = Project.create({ 'one.js': '1\n', 'two.js': '2\n' });
    project.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', library.dir, 'lib/sub');
    project.write({ 'lib/sub/one.js': 'earlier\n' });
  });
  const before = await scan(engine.ws);
  engine.project.write({ 'lib/sub/two.js': 'now\n' });
  expect(await changed(engine)).toEqual(['lib/sub/one.js', 'lib/sub/two.js']);
  expect((await scan(engine.ws)).revision).not.toBe(before.revision);
});

const LINES = 'line\n'.repeat(10);
const withLines = (project) => project.write({ 'lib/a.js': LINES, 'NOTES.txt': LINES });

async function baseVersion({ ws }, path) {
  const { baseline } = await changeOf(ws, requireTicket(ws));
  return String((await readFromTree(ws, baseline.tree, [path], 1000)).get(path));
}

function commitOnMain(project, files) {
  project.git('checkout', '-q', 'main');
  project.write(files).git('commit', '-qm', 'On main', ...Object.keys(files));
  project.git('checkout', '-q', 'work');
}

it.for(['rebase', 'merge'])(
  'after a %s, a file that both sides changed is based on the trunk’s latest',
  async (verb) => {
    const engine = await start(withLines);
    noteEdits(engine.ws, 'T1', ['lib/a.js'], 0);
    engine.project.write({ 'lib/a.js': `${LINES}ours\n` }).commit('Build');
    for (const top of ['one', 'two']) commitOnMain(engine.project, { 'lib/a.js': `${top}\n${LINES}` });
    engine.project.git(verb, 'main');
    expect([await changed(engine), await baseVersion(engine, 'lib/a.js')]).toEqual([['lib/a.js'], `two\n${LINES}`]);
  },
);

it('the model’s edit is still the ticket’s after the person commits it on the trunk', async () => {
  const engine = await start();
  noteEdits(engine.ws, 'T1', ['lib/a.js'], 0);
  commitOnMain(engine.project, { 'lib/a.js': 'ours\n' });
  engine.project.git('merge', 'main');
  expect([await changed(engine), await baseVersion(engine, 'lib/a.js')]).toEqual([['lib/a.js'], 'a\n']);
});

it('a commit from before the ticket does not become its work by a rebase', async () => {
  const engine = await start((project) => {
    withLines(project).commit('Lines').git('checkout', '-qb', 'earlier');
    project.write({ 'NOTES.txt': `${LINES}earlier\n` }).commit('Earlier');
  });
  engine.project.write({ 'lib/b.js': 'ours\n' }).commit('Build');
  commitOnMain(engine.project, { 'NOTES.txt': `theirs\n${LINES}` });
  engine.project.git('rebase', 'main');
  expect(await changed(engine)).toEqual(['lib/b.js']);
});
