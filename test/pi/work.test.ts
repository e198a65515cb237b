// `adlc-pi work` with real pi processes.
import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV, PROGRAM, scratchFolder } from '../../scripts/harness/project.ts';
import { listNames } from '../../src/repo/files.ts';
import { isAlive } from '../../src/repo/processes.ts';
import { lacks, Project, ran, submits } from '../support.ts';

/** One round of review keeps these tests short. */
async function backlogOf(tickets, settings = {}, files = {}) {
  const backlog = await new Backlog(tickets, { review: { dryRounds: 1 }, ...settings }, files).listen();
  onTestFinished(() => backlog.model.stop());
  const start = (...args) => backlog.start(['work', '--yes', '--json', ...args]);
  const read = ({ code, stdout, text }) => {
    expect(stdout, text).toContain('"tickets"');
    return { code, ...Object.fromEntries(JSON.parse(stdout).tickets.map((ticket) => [ticket.id, ticket])) };
  };
  return { backlog, project: backlog.project, start, read, work: async (...args) => read(await start(...args).ended) };
}

const firstTime = () => {
  const seen = new Set();
  return (key) => !seen.has(key) && seen.add(key);
};

it('builds in a fresh session on the phase’s model, hands off, and takes up a rejection', async () => {
  const { backlog, project, work } = await backlogOf({ a: {} }, { models: { P4: 'script/other' } });
  const [turns, isFirst] = [[], firstTime()];
  backlog.instead = ({ gate, request }) => {
    turns.push({ gate, ...request });
    backlog.model.percent = gate === 'build' && isFirst('full') ? 70 : 2;
  };
  project.write({ 'mine.txt': 'staged\n' }).git('add', 'mine.txt');
  const checkout = () => ['status --porcelain', 'rev-parse HEAD'].map((args) => project.git(...args.split(' ')));
  const before = checkout();
  expect(await work()).toMatchObject({
    code: 0,
    a: { branch: 'adlc/a', phase: 'P6', waiting: 'acceptance', cause: null },
  });
  expect(checkout()).toEqual(before);
  const builds = turns.filter(({ gate }) => gate === 'build');
  expect(builds[0].text).not.toContain('assert.equal');
  expect(builds.at(-1).text).toContain('You take over from an earlier session');
  expect([...new Set(turns.flatMap(({ gate, model }) => (gate ? `${gate} ${model}` : [])))]).toEqual([
    'rails scripted',
    'build other',
    'review scripted',
  ]);

  ran(project, ['accept', '--ticket', 'a', '--reject', 'Name it better.']);
  turns.length = 0;
  expect((await work()).a.waiting).toBe('acceptance');
  expect(turns[0].text).toContain('Name it better.');
  ran(project, 'accept --ticket a --merge --yes');
  expect([project.status('a').phase, project.git('status', '--porcelain')]).toEqual(['done', 'A  mine.txt']);
});

it('gives each ticket that stops its own cause, and decides nothing', async () => {
  const { backlog, project, work } = await backlogOf({
    asks: { edges: [{ to: 'late' }] },
    down: {},
    idle: {},
    killed: {},
    late: {},
    spends: {},
  });
  const replies = {
    asks: ['adlc_propose', { reason: 'More room.', scope: ['docs/**'] }],
    down: { httpError: 400 },
    idle: 'Nothing to do.',
    spends: ['bash', { command: 'true' }],
  };
  backlog.instead = ({ id, worktree }) => {
    if (id === 'killed') process.kill(worktree.status().sessions[0].pid, 'SIGKILL');
    return replies[id];
  };
  expect(await work('--max-tokens', '9000', '--jobs', '2')).toMatchObject({
    code: 2,
    asks: { waiting: 'blocked', cause: 'The model proposes an exception: More room.' },
    down: { cause: expect.stringMatching(/^The provider failed: 400/) },
    idle: { cause: expect.stringContaining('3 times with nothing changed'), tokens: 6000 },
    killed: { cause: expect.stringContaining('pi was killed by SIGKILL') },
    late: { branch: null, cause: 'It comes after asks, which is not built yet.' },
    spends: { cause: expect.stringContaining('budget of 9000 tokens') },
  });
  expect(project.status('asks').proposal.reason).toBe('More room.');
});

it('while a worker’s call runs, the person has authority and the model has none; Ctrl-C loses nothing', async () => {
  const { backlog, project, start, read, work } = await backlogOf({ a: {} });
  const step = `cd ${project.dir} && env -i PATH="$PATH" node ${PROGRAM} init`;
  let worktree: Project | undefined;
  backlog.instead = (turn) => {
    worktree = turn.worktree;
    return [
      'bash',
      { command: `mkdir -p test; (${step}) > test/said.txt 2>&1; sleep 300 & echo $! > test/pid.txt; wait` },
    ];
  };
  const { child, ended } = start();
  await vi.waitFor(() => expect(worktree?.read('test/pid.txt')).toMatch(/\d\n/), 90_000);
  expect(worktree.read('test/said.txt')).toContain('Only the person may');
  ran(project, 'init');
  expect((await work()).a.cause).toMatch(/^Another adlc-pi \(process \d+\) is working on a/);
  child.kill('SIGINT');
  expect(read(await ended)).toMatchObject({ code: 2, a: { phase: 'P3', cause: 'Interrupted.' } });
  expect(isAlive(Number(worktree.read('test/pid.txt')))).toBe(false);
  expect(project.git('show', 'adlc/a:test/said.txt')).toContain('Only the person may');
});

it.skipIf(lacks('tmux'))(
  'no dialog is answered in a worker; the viewer opens the waiver, and then takes keys again',
  async () => {
    const asks =
      "export default (pi) => pi.on('agent_start', async (_, { ui }) => ui.notify(`got ${await ui.confirm('May I?', '')}`));";
    const { backlog, project, work } = await backlogOf({ a: {} }, {}, { '.pi/extensions/asks.ts': asks });
    new Project(backlog.env.PI_CODING_AGENT_DIR).write({ 'trust.json': { [project.dir]: true } });
    backlog.model.child = () => submits({ gaps: [{ what: 'more tests', why_blocking: 'thin' }] });
    backlog.instead = ({ request }) => (request.text.includes('GATE FAILED') ? 'I disagree.' : undefined);
    expect((await work()).a).toMatchObject({ phase: 'P3', cause: 'A soft finding: rail-audit: more tests (thin)' });
    expect(
      project
        .read('.git/adlc-pi/work/a.log')
        .match(/dialog cancelled: .*|got \w+/g)
        .slice(0, 2),
    ).toEqual(['dialog cancelled: May I?', 'got false']);

    const socket = `${scratchFolder()}/tmux`;
    const tmux = (...args) =>
      execFileSync('tmux', ['-u', '-S', socket, ...args], { cwd: project.dir, env: CLEAN_ENV, encoding: 'utf8' });
    tmux(
      'new-session',
      '-d',
      '-x',
      '100',
      '-y',
      '30',
      `${process.execPath} ${PROGRAM} status; echo "ended $?"; sleep 120`,
    );
    onTestFinished(() => void tmux('kill-server'));
    for (const [screen, ...keys] of [
      [/P3 awaits a waiver/, 'Enter'],
      [/\[y\/N\]/, 'y', 'Enter'],
      [/Any key/, 'x'],
      [/P4 goes on at the next/, 'q'],
      [/ended 0/],
    ]) {
      await vi.waitFor(() => expect(tmux('capture-pane', '-p')).toMatch(screen), 30_000);
      if (keys.length > 0) tmux('send-keys', ...keys);
    }
  },
);

it('the slices that a worker drafts are built at the next run, and then their parent', async () => {
  const { backlog, project, work } = await backlogOf({
    whole: { route: 'substantial', scope: ['lib/**'], rails: ['test/**'] },
  });
  const isFirst = firstTime();
  const drafted = { title: 'part', body: 'part() exists.', scope: ['lib/part.js'], rails: ['test/part.test.js'] };
  backlog.instead = ({ id, gate, worktree }) => {
    if (gate === 'plan' && isFirst('slice')) return ['adlc_ticket', drafted];
    if (id === 'whole') return gate === 'build' ? ['adlc_advance', {}] : undefined;
    const [path, content] =
      gate === 'rails'
        ? [drafted.rails[0], "import test from 'node:test';\nimport '../lib/part.js';\ntest('loads', () => {});\n"]
        : [drafted.scope[0], 'export const part = 1;\n'];
    return ['rails', 'build'].includes(gate)
      ? worktree.read(path)
        ? ['adlc_advance', {}]
        : ['write', { path, content }]
      : undefined;
  };
  expect(await work()).toMatchObject({ code: 0, whole: { waiting: 'approval' } });
  ran(project, 'approve-spec --ticket whole --yes');
  expect(await work()).toMatchObject({ code: 0, whole: { waiting: 'slices' } });
  const { code, whole, ...slices } = await work();
  expect([code, whole, ...Object.values(slices)]).toMatchObject([
    0,
    { waiting: 'acceptance' },
    { waiting: 'acceptance' },
  ]);
  expect(ran(project, 'accept --ticket whole --yes', 1)).toContain('must be accepted first');
  for (const id of ['part', 'whole']) ran(project, `accept --ticket ${id} --merge --yes`);
  expect([project.read('lib/part.js'), project.git('branch'), project.status('whole').phase]).toEqual([
    'export const part = 1;\n',
    '* main',
    'done',
  ]);
}, 300_000);

it('killed at many points, it ends with the same branches, and passes each gate once', async () => {
  const { backlog, project, start, work } = await backlogOf(
    { a: { edges: [{ to: 'b' }] }, b: {} },
    { work: { setup: 'echo x > installed' } },
  );
  const progress = () => listNames(project.path('.git/adlc-pi/work')).length + turns;
  let [turns, kills] = [0, 0];
  backlog.instead = () => void turns++;
  // Each kill comes some time after the next sign of progress, so the points spread over the whole run on any machine.
  for (const delay of fc.sample(fc.noBias(fc.integer({ min: 0, max: 500 })), { seed: 15, numRuns: 12 })) {
    const [before, { child, ended }] = [progress(), start()];
    await vi.waitUntil(() => progress() > before || child.exitCode !== null, { timeout: 90_000, interval: 100 });
    await new Promise((resolve) => setTimeout(resolve, delay));
    child.kill('SIGKILL');
    if ((await ended).code === null) kills++;
  }
  expect(kills).toBeGreaterThan(3);
  const result = await work();
  expect(result).toMatchObject({ code: 0, a: { waiting: 'acceptance' }, b: { waiting: 'acceptance' } });
  const filesOf = (id) => [...ticketFor(id).scope, ...ticketFor(id).rails];
  for (const [id, files] of [
    ['a', filesOf('a')],
    ['b', [...filesOf('a'), ...filesOf('b')]],
  ]) {
    expect(project.git('diff', '--name-only', 'main', `adlc/${id}`, '--', ':!.adlc').split('\n')).toEqual(files.sort());
    const steps = project
      .git('grep', '-h', `"ticket":"${id}","format"`, `adlc/${id}`, '--', '.adlc/manifest.d')
      .split('\n');
    expect(steps.map((line) => JSON.parse(line).event.type)).toEqual([
      'ticket.opened',
      'person.triaged',
      'gate.railsRed',
      'gate.green',
      'review.dry',
    ]);
    expect(new Project(result[id].worktree).git('status', '--porcelain')).toBe('?? installed');
  }
}, 600_000);
