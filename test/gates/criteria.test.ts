import { expect, it } from 'vitest';
import { advance } from '../../src/flow/advance.ts';
import { propose } from '../../src/flow/decisions/proposal.ts';
import { draftTicket } from '../../src/flow/decisions/triage.ts';
import { checkedReports } from '../../src/proof/report.ts';
import { judgeCommit } from '../../src/proof/verify.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { recordSteps } from '../../src/ticket/steps.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, RAIL, RAIL_TEXT, SHOUT, TEST_COMMAND, TICKET } from '../support.ts';

const SPEC = '.adlc/specs/T1.md';
const specOf = (...criteria) =>
  `# Shout\n\n## Acceptance criteria\n\n${criteria.map((text) => `- ${text}\n`).join('')}`;
const settings = { test: TEST_COMMAND };
const reportOf = async ({ ws }) => (await checkedReports(ws, ['T1']))[0];
const marksIn = ({ criteria }) => criteria.map(({ mark }) => mark).join('');
const TWO_TESTS = `${RAIL_TEXT}test('shouts nothing', () => assert.equal(shout(''), '!'));\n`;

const bounded = (...criteria) => Engine.start(BASE, { ...TICKET, body: specOf(...criteria) }, { settings });

async function awaitingApproval(...criteria) {
  const engine = await Engine.start(
    BASE,
    { ...TICKET, scope: ['lib/**', 'NOTES.txt', 'package.json'] },
    { route: 'substantial', settings },
  );
  await engine.passes({ [SPEC]: specOf(...criteria) });
  return engine;
}

async function building(engine) {
  await engine.passes();
  await engine.passes({ [RAIL]: RAIL_TEXT });
  engine.project.write({ 'lib/shout.js': SHOUT });
}

it('asks the model, and not the person, which tests of one file are whose', async () => {
  const engine = await bounded(
    `It shouts, verified by ${RAIL}`,
    `Even nothing, verified by ${RAIL}`,
    'It still greets',
  );
  const tie = (...ties) =>
    advance(engine.host, { mayWaive: () => true, ties: ties.map(([criterion, ...tests]) => ({ criterion, tests })) });
  const dialogs = engine.dialogs.length;
  engine.project.write({ [RAIL]: TWO_TESTS });
  expect((await tie()).text).toMatch(
    /adlc_advance takes ties[\s\S]*2\. Even nothing.*shares[\s\S]*3\. It still greets/,
  );
  expect((await tie(['7', 'shouts'])).text).toContain('"7" is not one criterion');
  expect((await tie(['1', `${RAIL} > shouts`], ['Even nothing', 'whispers'], ['3', 'greets'], [''])).text).toContain(
    'found under "whispers"',
  );
  expect(await tie(['2', 'shouts nothing'])).toMatchObject({ ok: true });
  expect(engine.dialogs).toHaveLength(dialogs);
  expect(engine.prompts.at(-1)).toMatch(/2\. Even nothing.*\n +- shouts nothing/);
  expect(await engine.passes({ 'lib/shout.js': SHOUT })).toContain('Criteria: ✓ ✓ =');
  expect(await reportOf(engine)).toMatchObject({ notChecked: ['No finished review is on the record.'] });
  applyChange(engine.ws, { operation: 'update', ticket: { ...TICKET, body: specOf('It flies') } });
  expect((await reportOf(engine)).criteria).toEqual([{ text: 'It flies' }]);
});

it('puts a criterion with nothing behind it to the person, and lists it as not checked', async () => {
  const engine = await bounded(
    `It shouts, verified by ${RAIL}`,
    'It throws, verified by rails/throws.test.js',
    'Check: `touch ran.log`',
  );
  expect(await engine.holds({ [RAIL]: RAIL_TEXT, 'rails/throws.test.js': '// To do.\n' })).toContain('"It throws');
  expect(engine.status.holds).toMatchObject([{ kind: 'criterion-untested' }]);
  expect(await engine.next()).toBe(true);
  await engine.passes({ 'lib/shout.js': SHOUT });
  const report = await reportOf(engine);
  expect([marksIn(report), engine.project.read('ran.log')]).toEqual(['✓??', undefined]);
  expect(report.notChecked.join()).toMatch(/2 of 3.*rails\/throws\.test\.js/);
});

it('runs every command that was approved, ticks only those that failed before, and so does verify', async () => {
  const engine = await awaitingApproval(
    'It is noted, and `touch never.log` is not run.\n  - Check: `grep -q loud NOTES.txt`\n  - Check: `test -f NOTES.txt`',
    `It shouts. Check: \`node --test ${RAIL}\``,
    'It prints. Check: `node lib/check.js | grep -q HI`',
    `It greets. Check: \`node --test ${OLD_RAIL}\``,
    `It whispers. Check: \`node --test --test-name-pattern=whispers ${RAIL}\``,
    'It is right. Check: `node lib/check.js`',
    'It is fine. Check: `npm run fine`',
  );
  await engine.next();
  expect(engine.dialogs.at(-1)).toContain('will run these commands:\n- grep -q loud NOTES.txt\n- test -f NOTES.txt\n');
  await building(engine);
  const manifest = { type: 'module', scripts: { test: TEST_COMMAND, fine: 'true' } };
  expect(await engine.holds({ 'lib/check.js': "console.log('HI');\n", 'package.json': manifest })).toContain(
    'grep -q loud NOTES.txt',
  );
  await engine.holds({ 'NOTES.txt': 'loud\n' });
  expect(await engine.next()).toBe(true);
  expect([marksIn(await reportOf(engine)), engine.project.read('never.log')]).toEqual(['✓✓✓=???', undefined]);
  const head = engine.project.commit('Work').git('rev-parse', 'HEAD');
  const { ran, reports } = await judgeCommit(engine.host, { head, base: 'main' });
  expect([marksIn(reports[0]), ran.join()]).toEqual([
    '✓✓✓=???',
    expect.stringContaining('T1: Criteria: ✓ ✓ ✓ = ? ? ?'),
  ]);
  engine.project.write({ [SPEC]: specOf('It flies, verified by anyone') });
  expect(await reportOf(engine)).toMatchObject({ stale: true, criteria: [] });
});

it('runs nothing where the approval did not list commands, as in version 0.1.0', async () => {
  const engine = await awaitingApproval('Check: `touch ran.log`');
  const active = requireTicket(engine.ws);
  await recordSteps(engine.ws, active, [{ type: 'person.approved', spec: active.snapshot.context.lintedSpec }]);
  await building(engine);
  await engine.passes();
  expect([engine.project.read('ran.log'), (await reportOf(engine)).criteria[0].checks]).toEqual([
    undefined,
    ['not-run'],
  ]);
});

it('runs a command that an amendment added, once the person has seen it', async () => {
  const engine = await awaitingApproval(`It shouts, verified by ${RAIL}`);
  await engine.next();
  await building(engine);
  const content = specOf('Check: `grep -q loud NOTES.txt`');
  await propose(engine.host, { reason: 'More.', files: [{ path: SPEC, content }] }, engine.project.dir);
  expect(engine.dialogs.at(-1)).toContain('for the P4 gate to run: grep -q loud NOTES.txt');
  expect(await engine.holds()).toContain('grep -q loud NOTES.txt');
});

it('marks a parent’s criteria by the ties of its slice', async () => {
  const engine = await awaitingApproval(`It shouts, verified by ${RAIL}`, `Even nothing, verified by ${RAIL}`);
  await engine.next();
  await draftTicket(engine.host, { title: 'Part', body: 'A part.', scope: ['lib/**'], rails: [RAIL] });
  await engine.passes();
  engine.project.write({ [RAIL]: TWO_TESTS });
  const ties = ['shouts', 'shouts nothing'].map((title, index) => ({ criterion: `${index + 1}`, tests: [title] }));
  expect(await advance(engine.host, { ties })).toMatchObject({ ok: true });
  await engine.passes({ 'lib/shout.js': SHOUT });
  await engine.accepted();
  await engine.passes();
  await engine.passes();
  expect(await engine.passes()).toContain('Criteria: ✓ ✓.');
});
