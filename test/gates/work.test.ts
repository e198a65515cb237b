// The plan, the worktrees and the merge of `adlc-pi work`. The gates run in this process, with no pi.
import { rmSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { ticketFor } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV, Project } from '../../scripts/harness/project.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { acceptAndMerge } from '../../src/flow/work/merge.ts';
import { Night } from '../../src/flow/work/night.ts';
import { planWork } from '../../src/flow/work/plan.ts';
import { runAll } from '../../src/flow/work/schedule.ts';
import { TicketRun } from '../../src/flow/work/ticket-run.ts';
import { Claim } from '../../src/flow/work/worktree.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { findSetupCommand } from '../../src/tests/project/test-command.ts';
import { applyChange, workspaceOfTicket } from '../../src/ticket/store-changes.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { stillFrame } from '../../ui/viewer/frame.ts';
import { plain } from '../../ui/viewer/line.ts';
import { readView } from '../../ui/viewer/view.ts';
import { built, checkoutOf, night } from '../checkout.ts';
import { Engine } from '../engine.ts';

const stateOf = (project) =>
  ['status --porcelain', 'rev-parse HEAD', 'worktree list'].map((args) => project.git(...args.split(' ')));

describe('the plan', () => {
  const planned = async (ws, ...ids) =>
    (await planWork(ws, ids)).map(({ ticket, route, after, cause }) => [ticket.id, cause ?? route, ...after]);

  it('follows the edges and routes, and names what it cannot take', async () => {
    const { ws } = checkoutOf({
      zeta: { edges: [{ to: 'alpha' }] },
      alpha: { route: 'trivial' },
      odd: { route: 'quick' },
      old: { completed: true },
    });
    applyChange(ws, { operation: 'create', ticket: ticketFor('fresh') });
    expect(await planned(ws)).toEqual([
      ['fresh', 'The ticket is not committed. Commit .adlc/ first.'],
      ['odd', expect.stringContaining('"quick" is not a route')],
      ['zeta', 'bounded'],
      ['alpha', 'trivial', 'zeta'],
    ]);
    expect(await planned(ws, 'ze')).toEqual([['zeta', 'bounded']]);
    await expect(planned(ws, 'zeat')).rejects.toThrow('Did you mean "zeta"?');
  });

  it('takes a ticket that is under way once its steps are committed', async () => {
    const { project, ws, host } = checkoutOf({ a: {} });
    await triage(host, 'substantial', 'a');
    expect(await planned(ws)).toEqual([['a', expect.stringContaining('under way in this checkout')]]);
    project.commit('Begin');
    expect(await planWork(ws, [])).toMatchObject([{ route: 'substantial', phase: 'P1', cause: undefined }]);
  });

  it('gives a cycle as the cause for the tickets that it holds up, and the others go on', async () => {
    const checkout = checkoutOf({ a: {}, b: {}, free: {} });
    const { project, ws } = checkout;
    const looped = { ...ticketFor('a'), edges: [{ to: 'a' }, { to: 'b' }] };
    project.write({ [`.adlc/tickets/${shardName('a')}`]: looped }).commit('Loop');
    const cause = '.adlc/tickets: the edges form a cycle among a, b.';
    expect(await planned(ws)).toEqual([
      ['free', 'bounded'],
      ['a', cause, 'a'],
      ['b', cause, 'a'],
    ]);
    await built(checkout, 'free');
    expect((await acceptAndMerge(checkout.host, 'free')).text).toContain('merged into main');
    expect(project.cli('ticket list')).toMatchObject({ code: 1, text: expect.stringContaining(cause) });
  });
});

it('tickets that overlap run in turn, and a foreign branch or a failing install step stops only its own ticket', async () => {
  const setup =
    'id=$(basename "$PWD"); echo "$id" >> ../order; sleep 0.2; echo "/$id" >> ../order; echo no network; exit 3';
  const { project, ws } = checkoutOf(
    { a: { scope: ['lib/**'] }, b: {}, taken: { scope: ['docs/**'] } },
    { work: { setup } },
  );
  project.git('branch', 'adlc/taken');
  const runs = (await planWork(ws, [])).map((job) => new TicketRun(ws, job, new Night()));
  await runAll(ws, runs, 3);
  const failed = expect.stringMatching(/^The install step .* exited 3\. no network$/);
  expect(runs.map(({ snapshot }) => snapshot.context.cause)).toEqual([
    failed,
    failed,
    expect.stringContaining('adlc/taken exists already'),
  ]);
  expect(new Project(new Claim(ws, ticketFor('a')).record.path).read('../order')).toBe('a\n/a\nb\n/b\n');
});

it('a worktree that was deleted by hand comes back from its branch, and so does one in another clone', async () => {
  const checkout = checkoutOf({ a: {} });
  rmSync((await built(checkout, 'a')).project.dir, { recursive: true });
  const clone = new Project(`${checkout.project.dir}-clone`);
  checkout.project.git('clone', '--quiet', '.', clone.dir);
  clone.git('branch', 'adlc/a', 'origin/adlc/a');
  for (const ws of [checkout.ws, openWorkspace(clone.dir, CLEAN_ENV)]) {
    const [run] = (await planWork(ws, [])).map((job) => new TicketRun(ws, job, new Night()));
    await runAll(ws, [run], 1);
    expect([run.snapshot.value, run.snapshot.context.cause]).toEqual(['waiting', null]);
  }
});

it('a ticket that only a worktree has is found by the start of its id, in any case', async () => {
  const checkout = checkoutOf({ 'slice-one': {}, 'slice-two': {} });
  const { project } = await built(checkout, 'slice-one');
  await built(checkout, 'slice-two');
  checkout.project.git('rm', '--quiet', '.adlc/tickets/slice-*');
  expect(workspaceOfTicket(checkout.ws, 'Slice-O').root).toBe(project.dir);
  expect(() => workspaceOfTicket(checkout.ws, 'slice')).toThrow('slice-one, slice-two');
});

it('a ticket that has begun and cannot be taken up shows the cause, until that is mended', async () => {
  const checkout = checkoutOf({ a: {} });
  const { project } = await built(checkout, 'a');
  project.git('switch', '--quiet', '--detach');
  expect((await night(checkout)).a.cause).toContain('is no longer on adlc/a');
  project.git('switch', '--quiet', 'adlc/a');
  expect((await night(checkout)).a).toMatchObject({ waiting: 'acceptance', cause: null });
});

it.each(['bounded', 'trivial'])(
  'a %s ticket that has written nothing yet takes in later commits, and the tickets that it overlaps',
  async (route) => {
    const checkout = checkoutOf(
      {
        a: { route: 'trivial' },
        b: { route, scope: ['lib/**'], rails: route === 'trivial' ? [] : ['test/b.test.js'] },
      },
      { work: { setup: 'echo installed >> "$PWD.installs"' } },
    );
    const first = await night(checkout);
    expect(first.b.cause).toContain('pi could not be started');
    const [a, b] = [first.a, first.b].map(({ worktree }) => new Engine(new Project(worktree)));
    await a.passes({ 'lib/a.js': 'a\n' });
    await a.passes();
    const config = JSON.parse(checkout.project.read('.adlc/config.json'));
    const mended = { ...config, pi: { ...config.pi, test: '! ls test | grep -q ^b || ls lib | grep -q ^b' } };
    checkout.project.write({ 'lib/later.js': 'later\n', '.adlc/config.json': mended }).commit('Later');

    expect((await night(checkout)).b.builtOn).toEqual(['a']);
    await night(checkout);
    expect(['lib/a.js', 'lib/later.js', '../b.installs'].map((path) => b.project.read(path))).toEqual([
      'a\n',
      'later\n',
      'installed\ninstalled\n',
    ]);
    if (route === 'bounded') await b.passes({ 'test/b.test.js': 'assert.equal(b(), 1);\n' });
    await b.passes({ 'lib/b.js': 'b\n' });
    checkout.project.write({ 'lib/last.js': '' }).commit('Last');
    await night(checkout);
    expect(b.project.read('lib/last.js')).toBe('');
    await b.passes();
    expect(b.prompts.at(-1)).toContain('lib/b.js');
    expect(b.prompts.at(-1)).not.toMatch(/lib\/(a|later|last)\.js/);
  },
);

describe('accept --merge', () => {
  it.each([
    ['a conflict', (project) => project.write({ 'lib/a.js': 'mine\n' }).commit('Mine'), 'a conflict in lib/a.js'],
    ['a failing test', (project) => project.write({ forbidden: '' }).commit('Forbid'), 'The merged tree fails'],
    ['an uncommitted file', (project) => project.write({ 'lib/a.js': 'mine\n' }), 'where you have uncommitted work'],
  ])('changes nothing at %s', async (_, change, cause) => {
    const checkout = checkoutOf({ a: {} }, { test: 'test ! -e forbidden || test ! -d lib' });
    const engine = await built(checkout, 'a');
    change(checkout.project);
    const before = stateOf(checkout.project);
    expect(await acceptAndMerge(checkout.host, 'a')).toEqual({ ok: false, text: expect.stringContaining(cause) });
    expect([stateOf(checkout.project), engine.project.status('a').waiting]).toEqual([before, 'acceptance']);
  });

  it('does not merge code that changed after the ticket was done', async () => {
    const checkout = checkoutOf({ a: {} });
    const engine = await built(checkout, 'a');
    await accept(engine.host, { commits: true });
    engine.project.write({ 'lib/a.js': 'later\n' });
    expect((await acceptAndMerge(checkout.host, 'a')).text).toContain('has changed since it was accepted');
    expect(checkout.project.read('lib/a.js')).toBeUndefined();
  });

  it('is what the viewer opens, in the order in which the tickets are built on each other', async () => {
    const checkout = checkoutOf({ z: { edges: [{ to: 'a' }] }, a: {} });
    const { project, ws, host } = checkout;
    await built(checkout, 'z');
    await built(checkout, 'a', { builtOn: ['z'] });
    expect(readView(ws).tabs.Work.map(({ decision }) => decision?.join(' '))).toEqual([
      'accept --ticket=z --merge',
      undefined,
    ]);
    expect(stillFrame(readView(ws), 80).map(plain).join('\n')).toMatch(/◆ z +P6 awaits acceptance +Add z\(\)/);
    expect((await acceptAndMerge(host, 'a')).text).toContain('z, which must be merged first');
    for (const id of ['z', 'a'])
      expect((await acceptAndMerge(host, id)).text).toBe(`${id} is accepted, and merged into main.`);
    expect([readView(ws).tabs.Work, project.git('branch'), project.read('lib/a.js')]).toEqual([[], '* main', 'a\n']);
  });
});

it.each([
  [{ 'package.json': {} }, undefined],
  [{ 'package.json': { devDependencies: {} } }, 'npm install --no-package-lock'],
  [
    { 'package.json': {}, 'pnpm-lock.yaml': '', 'a/package.json': { dependencies: {} } },
    'pnpm install --frozen-lockfile',
  ],
  [
    { 'pyproject.toml': '', 'uv.lock': '', 'my web/package.json': {}, 'my web/package-lock.json': {} },
    "uv sync --frozen && (cd 'my web' && npm ci)",
  ],
  [
    { 'requirements.txt': '', '.venv/pyvenv.cfg': '' },
    'python3 -m venv .venv && .venv/bin/pip install -r requirements.txt',
  ],
])('the install step of %j', (files, command) => {
  expect(findSetupCommand(openWorkspace(Project.create(files).dir, {}))).toBe(command);
});

it('an accepted ticket is reopened in its worktree, planned again, and merged with its later work', async () => {
  const checkout = checkoutOf({ a: {} });
  const engine = await built(checkout, 'a');
  await accept(engine.host);
  await engine.passes();
  expect(checkout.project.cli('reopen --ticket a --comment More --yes')).toMatchObject({ code: 0 });
  expect(await planWork(checkout.ws, [])).toMatchObject([{ phase: 'P4', waitsFor: undefined, cause: undefined }]);
  await engine.passes({ 'lib/a.js': 'more\n' });
  await engine.passes();
  expect((await acceptAndMerge(checkout.host, 'a')).ok).toBe(true);
  expect([checkout.project.read('lib/a.js'), checkout.project.cli('report --ticket a').code]).toEqual(['more\n', 0]);
});
