// The classes of failure of `adlc-pi work`, with real pi processes.
import { expect, it, onTestFinished, vi } from 'vitest';
import { Backlog } from '../../scripts/harness/backlog.ts';
import { Night } from '../../src/flow/work/night.ts';
import { workRows } from '../../src/flow/work/overview.ts';
import { planWork } from '../../src/flow/work/plan.ts';
import { runAll } from '../../src/flow/work/schedule.ts';
import { TicketRun } from '../../src/flow/work/ticket-run.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';

async function backlogOf(...ids) {
  const tickets = Object.fromEntries(ids.map((id) => [id, { route: 'trivial' }]));
  const backlog = new Backlog(tickets, { test: 'true', review: { dryRounds: 1, concurrency: 1 } });
  backlog.model.dollarsPerReply = 0.5;
  await backlog.listen();
  onTestFinished(() => backlog.model.stop());
  const start = (...args) => backlog.start(['work', '--yes', '--json', ...args]);
  const read = ({ stdout }) => JSON.parse(stdout).tickets;
  return {
    backlog,
    ws: openWorkspace(backlog.project.dir, backlog.env),
    start,
    read,
    work: async (...args) => read(await start(...args).ended),
  };
}

it('reviewers wait out a limit where they stand, and count against the budget', async () => {
  const { backlog, work } = await backlogOf('a');
  const { model } = backlog;
  model.child = () =>
    model.childRequests.length <= 2 ? { httpError: 429, headers: { 'retry-after': '1' } } : undefined;
  // Three replies reach the review, so two lenses are paid for.
  expect(await work('--max-cost', '2.5')).toMatchObject([
    { phase: 'P5', cost: 2.5, cause: expect.stringContaining('$2.50') },
  ]);
  expect(model.childRequests).toHaveLength(4);
  expect(backlog.project.cli('work --list').stdout).toContain('at most $12.50');
});

it('a used-up plan holds every worker, shows until when, and ends in order at Ctrl-C', async () => {
  const { backlog, ws, start, read } = await backlogOf('a', 'b');
  let refused = 0;
  const { promise: isRefused, resolve } = Promise.withResolvers();
  backlog.instead = async ({ id, worktree }) => {
    if (!worktree.read(`lib/${id}.js`)) return id === 'a' ? undefined : isRefused;
    refused++;
    return { httpError: 429, headers: { 'retry-after': '7200' } };
  };
  const { child, ended } = start();
  const waiting = () => workRows(ws).filter(({ place }) => /waits until \d\d:\d\d \(429/.test(place)).length;
  await vi.waitUntil(() => waiting() > 0, { timeout: 90_000, interval: 200 });
  resolve(undefined);
  await vi.waitUntil(() => waiting() === 2, { timeout: 90_000, interval: 200 });
  child.kill('SIGINT');
  expect(read(await ended).map(({ cause }) => cause)).toEqual(['Interrupted.', 'Interrupted.']);
  expect([refused, backlog.project.git('show', 'adlc/a:lib/a.js')]).toEqual([1, "export const a = () => 'a';"]);
});

it('a refused key ends the run after one request', async () => {
  const { backlog, work } = await backlogOf('a', 'b');
  const instead = vi.fn(() => ({ httpError: 401 }));
  backlog.instead = instead;
  const cause = expect.stringMatching(/^The provider failed: 401/);
  expect(await work('--jobs', '1')).toMatchObject([{ cause }, { cause, branch: null }]);
  expect(instead).toHaveBeenCalledOnce();
});

it('a silent worker is started again, once', async () => {
  const { backlog, ws } = await backlogOf('a');
  backlog.instead = () => new Promise(() => {});
  const [run] = (await planWork(ws, [])).map((job) => new TicketRun(ws, job, new Night({ silenceMs: 2000 })));
  await runAll(ws, [run], 1);
  expect(run.snapshot.context.cause).toBe('pi has been silent for 2 seconds.');
  expect(backlog.project.read('.git/adlc-pi/work/a.log').match(/notice: pi has been silent/g)).toHaveLength(2);
});

it('a loop stops its ticket, though a number differs in each failing call; --until stops the next run', async () => {
  const { backlog, work } = await backlogOf('a');
  const instead = vi.fn(() => ['read', { path: `missing-${Date.now()}.md` }]);
  backlog.instead = instead;
  expect(await work()).toMatchObject([{ cause: expect.stringContaining('25 turns only repeated') }]);
  expect(instead).toHaveBeenCalledTimes(26);
  backlog.instead = () => new Promise(() => {});
  expect(await work('--until', '1s')).toMatchObject([{ cause: expect.stringMatching(/^The run ended at \d\d:/) }]);
});
