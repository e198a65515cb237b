// A bad night: 20 tickets in real pi, with faults drawn from a seed. SOAK_SEED draws others.
import fc from 'fast-check';
import { expect, it, onTestFinished } from 'vitest';
import { Backlog } from '../../scripts/harness/backlog.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { liveSessions } from '../../src/ticket/index.ts';

const SEED = Number(process.env.SOAK_SEED ?? 20);
const [PRICE, BUDGET, LENSES] = [0.01, 0.4, 5];
/** What each fault leaves of its ticket. */
const ENDINGS = {
  limit: null,
  outage: null,
  reviewersOutage: null,
  workerKilled: null,
  driverKilled: null,
  trunkMoves: null,
  trunkConflicts: null,
  stashHabit: null,
  loop: /in a loop/,
  spendthrift: /budget of \$0\.40/,
};

it(`every ticket ends at a decision or with a cause, within its budget, and nothing of the person's changes (seed ${SEED})`, async () => {
  // Each fault comes twice. The seed decides to which ticket, and at which of its turns.
  const kinds = Object.keys(ENDINGS).flatMap((kind) => [kind, kind]);
  const [[order, moments]] = fc.sample(
    fc.tuple(fc.shuffledSubarray(kinds, { minLength: 20 }), fc.array(fc.nat(2), { minLength: 20, maxLength: 20 })),
    { seed: SEED, numRuns: 1, unbiased: true },
  );
  const plans = Object.fromEntries(order.map((kind, n) => [`t${n}`, { kind, moment: moments[n], turns: 0 }]));
  const tickets = Object.keys(plans).map((id, n) => [id, { route: n % 7 === 0 ? 'bounded' : 'trivial' }]);
  const backlog = new Backlog(Object.fromEntries(tickets), { review: { dryRounds: 1 } }, { 'notes.md': 'first\n' });
  const { project, model } = backlog;
  model.dollarsPerReply = PRICE;
  await backlog.listen();
  onTestFinished(() => model.stop());

  project.write({ 'notes.md': 'stashed\n' }).git('stash', '--quiet');
  project.write({ 'staged.md': 'staged\n' }).git('add', 'staged.md');
  project.write({ 'notes.md': 'being typed\n', 'untracked.md': 'new\n' });
  const checkout = () => ({
    status: project.git('status', '--porcelain', '--branch'),
    changes: project.git('diff', 'HEAD') + project.read('untracked.md'),
    stash: project.git('stash', 'list', '--format=%H'),
    refs: project
      .git('for-each-ref')
      .split('\n')
      .filter((line) => !/refs\/heads\/(adlc\/|main$)/.test(line)),
  });
  const before = checkout();
  let trunk = project.git('rev-parse', 'main');
  const moveTrunk = (path) => {
    project.write({ [path]: '// From the trunk.\n' }).git('add', path);
    project.git('commit', '--quiet', '--message', `Add ${path}`, '--', path);
    trunk = project.git('rev-parse', 'main');
  };

  let driver: ReturnType<Backlog['start']>;
  let reviewersRefusals = 0;
  const faults = {
    limit: () => ({ httpError: 429, headers: { 'retry-after': '1' } }),
    outage: () => ({ httpError: 503 }),
    reviewersOutage() {
      reviewersRefusals = 2;
    },
    workerKilled({ worktree }) {
      for (const { pid } of liveSessions(openWorkspace(worktree.dir, {}))) process.kill(pid, 'SIGKILL');
    },
    driverKilled: () => void driver.child.kill('SIGKILL'),
    trunkMoves: ({ id }) => moveTrunk(`docs/${id}.md`),
    trunkConflicts: ({ id }) => moveTrunk(`lib/${id}.js`),
    stashHabit: () => ['bash', { command: 'git stash; git stash pop; git stash clear; git branch -f main' }],
    loop: () => ['read', { path: 'missing.md' }],
    spendthrift: (_, turn) => ['write', { path: '.adlc/scratch/note.txt', content: `${turn}\n` }],
  };
  model.child = () => (reviewersRefusals-- > 0 ? { httpError: 529 } : undefined);
  backlog.instead = (turn) => {
    const plan = plans[turn.id];
    const since = plan.turns++ - plan.moment;
    return since === 0 || (since > 0 && ENDINGS[plan.kind]) ? faults[plan.kind](turn, since) : undefined;
  };

  let ended: Awaited<typeof driver.ended>;
  do {
    driver = backlog.start(['work', '--yes', '--json', '--jobs', '3', '--max-cost', String(BUDGET)]);
    ended = await driver.ended;
  } while (ended.code === null);

  expect(ended.stdout, ended.text).toContain('"tickets"');
  const rows = JSON.parse(ended.stdout).tickets;
  expect(rows).toHaveLength(20);
  for (const { id, waiting, cause, cost } of rows) {
    const { kind, turns, moment } = plans[id];
    const story = `${id} (${kind} at turn ${moment}) ended with: ${cause}`;
    expect.soft(turns, story).toBeGreaterThan(moment);
    expect.soft(cost, story).toBeLessThanOrEqual(BUDGET + LENSES * PRICE);
    // A loop that a new driver takes up again meets the budget first.
    if (ENDINGS[kind]) expect.soft(cause, story).toMatch(new RegExp(`${ENDINGS[kind].source}|budget of`));
    else expect.soft([waiting, cause], story).toEqual(['acceptance', null]);
  }
  expect([checkout(), project.git('rev-parse', 'main')]).toEqual([before, trunk]);
}, 900_000);
