// What `adlc-pi work` finds out before a model starts: whether the tests run for a worker, and which tickets overlap.
import { symlinkSync } from 'node:fs';
import { expect, it } from 'vitest';
import { Backlog } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV, Project, scratchFolder } from '../../scripts/harness/project.ts';
import { Night } from '../../src/flow/work/night.ts';
import { collisionTest } from '../../src/flow/work/overlap.ts';
import { workRows } from '../../src/flow/work/overview.ts';
import { planWork } from '../../src/flow/work/plan.ts';
import { runAll } from '../../src/flow/work/schedule.ts';
import { TicketRun } from '../../src/flow/work/ticket-run.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';

const NO_PI = expect.stringContaining('pi could not be started');
const IGNORES = { '.gitignore': '.env*\nlocal/\n*.log\n' };

/** No pi is on the PATH, so a ticket stops where a model would start. */
async function night(project) {
  const ws = openWorkspace(project.dir, { ...CLEAN_ENV, PATH: '/usr/bin:/bin' });
  const shared = new Night({});
  await runAll(
    ws,
    (await planWork(ws, [])).map((job) => new TicketRun(ws, job, shared)),
    2,
  );
  return workRows(ws);
}

it('brings .env files but not those of production, and runs the tests once for all tickets', async () => {
  const { project } = new Backlog({ a: {}, b: {} }, { test: 'echo ran >> runs.log; cat .env .env.test' }, IGNORES);
  const elsewhere = new Project(scratchFolder()).write({ env: 'B=2\n' });
  project.write({ '.env': 'A=1\n', '.env.production': 'C=3\n' });
  symlinkSync(`${elsewhere.dir}/env`, `${project.dir}/.env.test`);
  const rows = await night(project);
  expect(rows.map(({ cause }) => cause)).toEqual([NO_PI, NO_PI]);
  const inWorkers = (path) => rows.map(({ worktree }) => new Project(worktree).read(path) ?? '').join('');
  expect(['.env', '.env.test', '.env.production', 'runs.log'].map(inWorkers)).toEqual([
    'A=1\nA=1\n',
    'B=2\nB=2\n',
    '',
    'ran\n',
  ]);
  expect(project.read('runs.log')).toBeUndefined();
});

it('stops every ticket where the tests pass only in the checkout, says why, and goes on once that is mended', async () => {
  const { project } = new Backlog({ a: {}, b: {}, c: {} }, { test: 'cat local/key' }, IGNORES);
  project.write({ 'local/key': 'key\n', 'notes.txt': '' });
  const rows = await night(project);
  const why =
    /no token was spent.*No such file.*uncommitted notes\.txt.*the ignored local \(name it in work\.localFiles\)/;
  expect(rows.map(({ cause }) => cause)).toEqual(Array(3).fill(expect.stringMatching(why)));
  expect(rows[2].worktree).toBe(null);
  const config = JSON.parse(project.read('.adlc/config.json'));
  project
    .write({ '.adlc/config.json': { ...config, pi: { ...config.pi, work: { localFiles: ['local/'] } } } })
    .commit('Mend');
  expect((await night(project)).map(({ cause }) => cause)).toEqual([NO_PI, NO_PI, NO_PI]);
});

it.each([
  ['fails in the checkout too', 'false'],
  ['fails once by chance', 'ls | grep -q log$ || ! echo > once.log'],
])('goes on where the suite %s', async (_, test) => {
  const { project } = new Backlog({ a: {} }, { test }, IGNORES);
  project.write({ 'once.log': '' });
  expect((await night(project))[0].cause).toEqual(NO_PI);
});

it('two tickets overlap only where they may change the same file', async () => {
  const { project } = new Backlog({}, {}, { 'lib/a.js': '', 'lib/b.js': '', 'CHANGELOG.md': '' });
  for (const text of ['1', '2', '3']) project.write({ 'lib/a.js': text, 'lib/b.js': text }).commit('Together');
  const collides = await collisionTest(openWorkspace(project.dir, CLEAN_ENV));
  const job = (scope, rails = ['test/**'], route = 'bounded') => ({ ticket: { scope, rails }, route });
  for (const [a, b, expected] of [
    [job(['lib/a.js']), job(['lib/b.js']), false],
    [job(['lib/a.js', 'CHANGELOG.md']), job(['lib/b.js', 'CHANGELOG.md']), false],
    [job(['lib/*.js']), job(['lib/*.md']), false],
    [job([], [], 'shape'), job(['lib/**']), false],
    [job(['lib/new.js', 'x', 'y']), job(['./lib/new.js', 'z']), true],
    [job(['lib/**']), job(['**/a.js']), true],
    [job(['new']), job(['new/*.js']), true],
    [job([]), job(['docs/**']), true],
    [job(['lib/a.js'], ['test/all.test.js']), job(['lib/b.js'], ['test/all.test.js']), true],
  ])
    expect([collides(a, b), collides(b, a)], JSON.stringify([a, b])).toEqual([expected, expected]);
});
