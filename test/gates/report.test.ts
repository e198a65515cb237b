import { cpSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Project, scratchFolder } from '../../scripts/harness/project.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { historyOf } from '../../src/proof/history.ts';
import { runPhase } from '../../src/proof/phase-evidence.ts';
import { checkedReports, reportOf, ticketsOnBranch } from '../../src/proof/report.ts';
import { markdownOf } from '../../src/proof/report-text.ts';
import { packagePath } from '../../src/repo/package.ts';
import { openWorkspace, workspaceAt } from '../../src/repo/workspace.ts';
import { append } from '../../src/ticket/append.ts';
import { readLedger } from '../../src/ticket/ledger.ts';
import { addSpend } from '../../src/ticket/local-record.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { recordSteps } from '../../src/ticket/steps.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { Engine } from '../engine.ts';
import { BASE, RAIL, RAIL_TEXT, SHOUT, TEST_COMMAND, TICKET, testFile } from '../support.ts';

const start = (route, files = {}) =>
  Engine.start({ ...BASE, ...files }, TICKET, { route, settings: { test: TEST_COMMAND } });
const reportIn = async (ws, id = 'T1') => (await checkedReports(ws, [id]))[0];

async function finish(engine) {
  await engine.accepted();
  await engine.passes();
  engine.project.commit('Work');
  return engine;
}

async function bounded(files) {
  const engine = await start('bounded', files);
  addSpend(engine.ws, 'T1', 'P3', { tokens: 1000, cost: 0.25 });
  await engine.passes({ [RAIL]: RAIL_TEXT });
  addSpend(engine.ws, 'T1', 'P4', { tokens: 500, cost: 0.5 });
  await engine.passes({ 'lib/shout.js': SHOUT });
  return finish(engine);
}

function cloneOf({ project }, ...flags) {
  const clone = new Project(scratchFolder());
  clone.git('clone', '--quiet', ...flags, `file://${project.dir}`, '.');
  return clone.configure();
}

describe('a report', () => {
  it('gives a clone the tests, the review and the tokens, and does not vouch for what changed', async () => {
    const clone = cloneOf(await bounded());
    const ws = openWorkspace(clone.dir, {});
    expect(await reportIn(ws)).toMatchObject({
      phase: 'done',
      verified: true,
      stale: false,
      signature: 'none',
      tests: { perTest: true, passed: 2, rails: [{ id: `${RAIL} > shouts`, before: 'missing', after: 'passed' }] },
      review: { lenses: ['contract', 'correctness', 'diff', 'security', 'tests'], rounds: 2 },
      exceptions: [],
      notChecked: [],
      tokens: { total: 1500, cost: 0.75, byPhase: { P3: { tokens: 1000, cost: 0.25 } } },
    });
    const summary = join(scratchFolder(), 'summary.md');
    expect(clone.cli('rails-guard-ci', { GITHUB_STEP_SUMMARY: summary }).code).toBe(0);
    const { code, stdout } = clone.cli('report');
    expect([code, stdout]).toEqual([0, new Project('/').read(summary)]);
    expect(stdout).toMatch(/^## Shout\n\n\*\*Accepted on .* no exceptions[\s\S]*1\.5k \(\$0\.75\)[\s\S]*unsigned/);

    clone.write({ 'NOTES.txt': 'not the ticket’s\n' });
    expect((await reportIn(ws)).stale).toBe(false);
    clone.write({ 'lib/shout.js': undefined });
    expect((await reportIn(ws)).problems).toEqual(['lib/shout.js changed after the ticket was accepted.']);
    const ledger = clone.git('ls-files', '.adlc/manifest.d/*.jsonl');
    clone.write({ [ledger]: clone.read(ledger).replace('"passed":2', '"passed":9') });
    expect(await reportIn(ws)).toMatchObject({ verified: false, tests: { passed: 0 }, review: null });
    expect(clone.cli('report')).toMatchObject({ code: 2, stdout: expect.stringContaining('NOT VERIFIED') });
  });

  it('covers each ticket of the branch, and lets a later one, stacked on it, change an earlier one’s file', async () => {
    const engine = await bounded();
    const { ws, project, host } = engine;
    project.git('checkout', '-qb', 'stacked');
    applyChange(ws, { operation: 'create', ticket: { ...TICKET, id: 'T2' } });
    await triage(host, 'trivial', 'T2');
    await engine.passes({ 'lib/shout.js': `// Loud.\n${SHOUT}` });
    expect((await reportIn(ws)).stale).toBe(true);
    await engine.passes();
    expect((await accept(host)).text).toContain('gh pr create --fill --body-file -');
    expect(await ticketsOnBranch(ws)).toEqual(['T1', 'T2']);
    expect(await ticketsOnBranch(ws, 'HEAD')).toEqual(['T2']);
    const { stale, tickets } = JSON.parse(project.cli('report --json').stdout);
    expect([stale, tickets[1].notChecked]).toEqual([false, [expect.stringContaining('trivial route')]]);

    // T1 is merged on the remote, and the local trunk has not been pulled.
    project.git('update-ref', 'refs/remotes/origin/main', 'work');
    expect(await ticketsOnBranch(ws)).toEqual(['T2']);
    await engine.passes();
    project.commit('More').git('checkout', '-qB', 'main');
    expect(await ticketsOnBranch(ws)).toEqual(['T2']);
  });

  it('does not call a suite green whose old failure was waived', async () => {
    const engine = await start('trivial', { 'rails/old.test.js': testFile('', "test('old', () => assert.fail());") });
    engine.project.write({ 'lib/shout.js': SHOUT });
    await engine.next();
    expect(await engine.accepted()).toMatch(/Waived: These tests failed before.* > old\.[\s\S]*exited with 1\./);
  });

  it('names a check that could not be run', async () => {
    const engine = await start('trivial');
    const active = requireTicket(engine.ws);
    const build = { commands: [], exitCode: 0, notChecked: ['`lint` cannot run here.'] };
    await recordSteps(engine.ws, active, [{ type: 'gate.green', revision: 'r' }], { evidence: { build } });
    expect((await reportIn(engine.ws)).notChecked).toContain('`lint` cannot run here.');
  });

  it('says that a command which found no test checked nothing', async () => {
    const engine = await Engine.start(BASE, TICKET, { route: 'trivial', settings: { test: 'node --test none/*.js' } });
    engine.project.write({ 'lib/shout.js': SHOUT });
    await engine.passes();
    expect((await reportIn(engine.ws)).notChecked).toContain('The test command showed no passing test.');
  });

  it('says whether the signatures were checked', async () => {
    const project = Project.create({ '.adlc/tickets.json': { tickets: [TICKET] } });
    const keyed = (key) => openWorkspace(project.dir, { ADLC_MANIFEST_KEY: key });
    append(keyed('right'), [{ gate: 'note', ticket: 'T1' }]);
    const reports = await Promise.all(['right', undefined, 'wrong'].map((key) => reportIn(keyed(key))));
    expect(reports.map(({ verified, signature }) => verified && signature)).toEqual(['valid', 'unchecked', false]);
  });

  it('of a record of version 0.1.0 says what that lacks', () => {
    const ws = workspaceAt(scratchFolder(), {});
    const fixtures = packagePath('test', 'fixtures', 'format-1');
    const pages = readdirSync(fixtures).map((name) => {
      const own = workspaceAt(join(ws.root, name), {});
      cpSync(join(fixtures, name), join(own.root, '.adlc/manifest.d'), { recursive: true });
      return [name, markdownOf([reportOf(own, TICKET, historyOf(readLedger(own), 'T1'))])];
    });
    expect(Object.fromEntries(pages)['substantial-done']).toMatch(
      /Accepted on[\s\S]*Version 0\.1\.0 wrote this record[\s\S]*5 model reviewers.*2 rounds[\s\S]*Tokens: none/,
    );
  });
});

describe('the record', () => {
  const DATA = Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`rails/data/${n}.txt`, `${n}\n`]));
  const frozenIn = (project) => project.cli('rails-guard --ticket T1').text;

  it('is at most 16 KB in 6 files, and still answers for every rail in any clone', async () => {
    const engine = await bounded(DATA);
    const files = engine.project.git('diff', '--name-only', 'main', '--', '.adlc').split('\n');
    expect(files).toHaveLength(6);
    expect(files.reduce((sum, path) => sum + statSync(engine.project.path(path)).size, 0)).toBeLessThan(16 * 1024);
    for (const phase of ['P3', 'P4', 'P5', 'P6']) expect((await runPhase(engine.ws, phase, 'T1')).ok).toBe(true);

    expect(cloneOf(engine, '--depth=1').cli('run p4 --ticket T1').code).toBe(0);
    const clone = cloneOf(engine);
    expect(frozenIn(clone)).toContain('202 rails unchanged');
    clone.write({ 'rails/data/7.txt': 'weaker\n' }).commit('Weaken');
    expect(clone.cli('run p4 --ticket T1')).toMatchObject({
      code: 1,
      text: expect.stringContaining('rails/data/7.txt'),
    });
    expect(clone.cli('rails-guard-ci')).toMatchObject({ code: 2, text: expect.stringContaining('rails/data/7.txt') });
  });

  it('passes CI after a rebase onto a trunk that changed and added unlisted rails', async () => {
    const engine = await bounded(DATA);
    const { project } = engine;
    project.git('checkout', '-q', 'main');
    project.write({ 'rails/data/7.txt': 'theirs\n', 'rails/data/new.txt': '' }).commit('Upstream');
    project.git('rebase', 'main', 'work');
    const clone = cloneOf(engine);
    expect([clone.cli('rails-guard-ci').code, clone.cli('report').code]).toEqual([0, 0]);
    expect(clone.write({ 'rails/data/8.txt': undefined }).commit('Drop').cli('rails-guard-ci').code).toBe(2);
  });

  it('holds a build that changed a rail which the ledger does not list', async () => {
    const engine = await start('trivial', DATA);
    expect(await engine.holds({ 'lib/a.js': '', 'rails/data/7.txt': '' })).toContain('rails/data/7.txt differs');
    expect(await engine.holds({ 'rails/data/7.txt': undefined })).toContain('rails/data/7.txt was deleted');
    await engine.passes({ 'rails/data/7.txt': '7\n' });
  });
});
