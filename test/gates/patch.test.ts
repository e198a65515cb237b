// Evidence follows a ticket's patch, and a done ticket can be reopened.
import { describe, expect, it } from 'vitest';
import { Project, scratchFolder } from '../../scripts/harness/project.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { reopen, reopeningIn } from '../../src/flow/decisions/tickets.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { backstop } from '../../src/proof/ci/backstop.ts';
import { runPhase } from '../../src/proof/phase-evidence.ts';
import { checkedReports } from '../../src/proof/report.ts';
import { markdownOf } from '../../src/proof/report-text.ts';
import { changeOf } from '../../src/ticket/candidate.ts';
import { entriesFor, readLedger } from '../../src/ticket/ledger.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, RAIL, RAIL_TEXT, SHOUT, SPEC, TEST_COMMAND, TICKET, testFile } from '../support.ts';

const INDEX = 'lib/index.js';
const LINES = Array.from({ length: 12 }, (_, n) => `export const v${n} = ${n};\n`).join('');
const EXPORT = "export * from './shout.js';\n";
const HEADER = '// The exports.\n';

async function built() {
  const engine = await Engine.start({ ...BASE, [INDEX]: LINES }, TICKET, { settings: { test: TEST_COMMAND } });
  await engine.passes({ [RAIL]: RAIL_TEXT });
  await engine.passes({ 'lib/shout.js': SHOUT, [INDEX]: LINES + EXPORT });
  return engine;
}

async function finish(engine) {
  await engine.accepted();
  await engine.passes();
  engine.project.commit('Work');
  return engine;
}

/** A teammate's commit on a branch, which is `main` unless named. */
function theirs({ project }, files, branch = 'main') {
  const back = project.git('branch', '--show-current');
  project.git('checkout', '-q', branch);
  project.write(files).git('add', '-A');
  project.git('commit', '-qm', 'Theirs', '--author', 'Mate <mate@example.com>');
  project.git('checkout', '-q', back);
}

function cloneOf({ project }) {
  const clone = new Project(scratchFolder());
  clone.git('clone', '--quiet', `file://${project.dir}`, '.');
  return new Engine(clone.configure());
}

const reportOf = async ({ ws }) => (await checkedReports(ws, ['T1']))[0];
const lensRuns = ({ prompts }) => prompts.filter((prompt) => /adlc-prosecutor-(?!verifier)/.test(prompt));
const passing = async ({ ws }, ...phases) => {
  for (const phase of phases) expect(await runPhase(ws, phase, 'T1'), phase).toMatchObject({ ok: true });
};

describe('code that moves around a ticket', () => {
  it.each([
    ['a rebase', (engine) => [theirs(engine, { [INDEX]: HEADER + LINES }), engine.project.git('rebase', 'main')]],
    ['a merge', (engine) => [theirs(engine, { [INDEX]: HEADER + LINES }), engine.project.git('merge', 'main')]],
    [
      'a later commit on the trunk that has the work',
      (engine) => {
        engine.project.git('branch', '-f', 'main');
        theirs(engine, { [INDEX]: HEADER + LINES + EXPORT });
        engine.project.git('merge', 'main');
      },
    ],
  ])('by %s costs no review before the acceptance', async (_, move) => {
    const engine = await built();
    await engine.passes();
    engine.project.commit('Work');
    move(engine);
    expect(await reportOf(engine)).toMatchObject({ stale: false, notChecked: [expect.stringContaining('moved')] });
    expect((await accept(engine.host)).ok).toBe(true);
    expect([engine.status.phase, lensRuns(engine).length]).toEqual(['P7', 10]);
    expect(engine.dialogs.at(-1)).not.toContain(`+${HEADER}`);
    expect(await reportOf(engine)).toMatchObject({ stale: false, notChecked: [] });
    await passing(engine, 'P4', 'P5', 'P6');
  });

  it('costs no answer after the acceptance, unless the tests then fail', async () => {
    const engine = await built();
    await engine.accepted();
    engine.project.commit('Work');
    const asked = engine.dialogs.length;
    // The person does not waive the test that the trunk broke.
    engine.host.person.confirm = async () => false;
    theirs(engine, { 'lib/greet.js': 'export const greet = () => 0;\n' });
    engine.project.git('rebase', 'main');
    expect([await engine.next(), engine.status.phase]).toEqual([false, 'P4']);
    engine.project.commit('Record');
    theirs(engine, {
      'lib/greet.js': `// Mended.\n${BASE['lib/greet.js']}`,
      'rails/theirs.test.js': testFile('', "test('theirs', () => {});"),
    });
    engine.project.git('rebase', 'main');
    while (engine.status.phase !== 'done') expect(await engine.next()).toBe(true);
    expect([engine.dialogs.length, lensRuns(engine).length]).toEqual([asked, 10]);
  });

  it.each([
    ['its line moves', ({ project }) => project.write({ [INDEX]: EXPORT + LINES })],
    [
      'the ticket is edited',
      ({ ws }) => applyChange(ws, { operation: 'update', ticket: { ...TICKET, body: 'Be quiet.' } }),
    ],
  ])('is not what happens when %s: that needs a review', async (_, edit) => {
    const engine = await built();
    await engine.passes();
    edit(engine);
    expect([await engine.next(), await engine.next(), engine.status.phase]).toEqual([false, true, 'P5']);
  });

  it('leaves the report and CI good in a fresh clone, which names what no ticket changed', async () => {
    const engine = await finish(await built());
    theirs(engine, { [INDEX]: HEADER + LINES });
    engine.project.git('rebase', 'main');
    const clone = cloneOf(engine);
    expect([(await reportOf(clone)).stale, await backstop(clone.ws, 'origin/main', [])]).toEqual([false, []]);

    clone.project.write({ 'lib/other.js': '' }).commit('Other');
    expect(await reportOf(clone)).toMatchObject({
      stale: false,
      notChecked: expect.arrayContaining([expect.stringContaining('lib/other.js')]),
    });
    await expect(runPhase(clone.ws, 'P6', 'T1')).rejects.toThrow('lib/other.js');
    clone.project.write({ [INDEX]: `${HEADER}// Mine.\n${LINES}${EXPORT}` }).commit('Edit');
    expect(markdownOf([await reportOf(clone)])).toMatch(/STALE[\s\S]*index\.js[\s\S]*adlc-pi reopen --ticket T1/);
    expect((await backstop(clone.ws, 'origin/main', [])).map(({ file }) => file)).toEqual([INDEX, 'lib/other.js']);
  });

  it('leaves a squashed ticket good on the trunk, until its own lines change', async () => {
    const engine = await finish(await built());
    const { project } = engine;
    theirs(engine, { [INDEX]: HEADER + LINES });
    project.git('checkout', '-q', 'main');
    project.git('merge', '--squash', 'work');
    project.commit('Squashed').git('branch', '-D', 'work');
    theirs(engine, { [INDEX]: `// More.\n${HEADER}${LINES}${EXPORT}` });
    expect((await reportOf(cloneOf(engine))).stale).toBe(false);
    theirs(engine, { [INDEX]: HEADER + LINES });
    expect((await reportOf(engine)).problems).toEqual([`${INDEX} changed after the ticket was accepted.`]);
  });
});

it('the report names an old test whose expectation the rails changed', async () => {
  const engine = await Engine.start({ ...BASE, [OLD_RAIL]: `${BASE[OLD_RAIL]}// One.\n` }, TICKET, {
    settings: { test: TEST_COMMAND },
  });
  await engine.passes({ [RAIL]: RAIL_TEXT, [OLD_RAIL]: `${BASE[OLD_RAIL]}// Two.\n` });
  expect((await reportOf(engine)).tests.rewritten).toEqual([OLD_RAIL]);
});

describe('reopening', () => {
  it('asks nothing about a rail that only the trunk has changed, and the next step is then the model’s', async () => {
    const lines = Array.from({ length: 6 }, (_, n) => `// ${n}\n`).join('');
    const old = lines + BASE[OLD_RAIL];
    const engine = await Engine.start({ ...BASE, [OLD_RAIL]: old }, TICKET, { settings: { test: TEST_COMMAND } });
    await engine.passes({ [RAIL]: RAIL_TEXT, [OLD_RAIL]: `${old}// More.\n` });
    expect(engine.prompts.at(-1)).toContain('+// More.');
    await engine.passes({ 'lib/shout.js': SHOUT });
    await finish(engine);
    theirs(engine, { [OLD_RAIL]: HEADER + old });
    engine.project.git('rebase', '--quiet', 'main');
    engine.dialogs.length = 0;
    await reopen(engine.host, { ticket: 'T1', comment: 'Say what it does.', isDecided: true });
    expect([await engine.next(), engine.status.phase, engine.dialogs]).toEqual([true, 'P4', []]);
    await engine.passes({ 'lib/shout.js': `// Shouts.\n${SHOUT}` });
    await engine.passes();
    expect(engine.prompts.at(-1)).toContain('+// Shouts.');
    expect(engine.prompts.at(-1)).not.toContain('+// More.');
  });

  it('reviews what changed in one round, and leaves one good report', async () => {
    const engine = await finish(await built());
    expect(await reopeningIn(engine.ws, 'Say what it does.')).toMatchObject({
      ticket: 'T1',
      comment: 'Say what it does.',
    });
    for (const _ of ['first', 'again'])
      expect((await reopen(engine.host, { ticket: 'T1', comment: 'Say what it does.' })).ok).toBe(true);
    expect(requireTicket(engine.ws).steps.filter(({ event }) => event.type === 'person.reopened')).toHaveLength(1);
    await engine.passes({ 'lib/shout.js': `// Loud.\n${SHOUT}` });
    await finish(engine);
    const prompts = lensRuns(engine).slice(10);
    expect(prompts).toHaveLength(5);
    expect(prompts[0]).toMatch(/Say what it does\.[\s\S]*\/\/ Loud\./);
    expect(prompts[0]).not.toContain(EXPORT);
    expect(await reportOf(engine)).toMatchObject({
      stale: false,
      exceptions: [],
      notChecked: [],
      review: { rounds: 1 },
    });
    expect(await backstop(engine.ws, 'main', [])).toEqual([]);
    await passing(engine, 'P3', 'P4', 'P5', 'P6', 'P7');
  });

  it('after a merge, in another clone, takes up none of the work that came later', async () => {
    const engine = await finish(await built());
    const { project } = engine;
    project.git('checkout', '-qB', 'main');
    project.git('branch', '-D', 'work');
    project
      .write({ 'lib/later.js': '', 'NOTES.txt': '', 'rails/later.test.js': testFile('', "test('later', () => {});") })
      .commit('Later');
    const clone = cloneOf(engine);
    clone.project.git('checkout', '-qb', 'follow-up');
    await reopen(clone.host, { ticket: 'T1', comment: 'Say what it does.' });
    await clone.passes({ 'lib/shout.js': `// Loud.\n${SHOUT}` });
    expect((await changeOf(clone.ws, requireTicket(clone.ws))).paths).toEqual([INDEX, 'lib/shout.js', RAIL]);
    await finish(clone);
    expect([lensRuns(clone).length, clone.dialogs.length]).toEqual([5, 2]);
    expect(await reportOf(clone)).toMatchObject({ stale: false, notChecked: [] });
    expect((await backstop(clone.ws, 'origin/main', [])).filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('checks the person’s own edits, a rail’s too, but not a later ticket’s, and is finished after a kill', async () => {
    const engine = await finish(await built());
    const { project, ws, host } = engine;
    applyChange(ws, { operation: 'create', ticket: { ...TICKET, id: 'T2' } });
    await triage(host, 'trivial', 'T2');
    await engine.passes({ 'lib/second.js': '// Second.\n' });
    await finish(engine);
    project.write({ [RAIL]: `// By hand.\n${RAIL_TEXT}`, 'lib/mine.js': '// Mine.\n' }).commit('By hand');
    expect((await reportOf(engine)).stale).toBe(true);
    // A kill after the store was written leaves this.
    applyChange(ws, { operation: 'reopen', ticket: TICKET });
    await reopen(host, { ticket: 'T1', isDecided: true });
    expect(engine.dialogs.at(-1)).toContain(RAIL);
    await engine.passes();
    await finish(engine);
    expect(lensRuns(engine).at(-1)).toMatch(/Mine\.[\s\S]*By hand\./);
    expect(engine.dialogs.at(-1)).not.toContain('// Second.');
    expect([(await reportOf(engine)).stale, await backstop(ws, 'main', [])]).toEqual([false, []]);
  });

  it('is one round after a rejection too, and the phases pass once it is accepted', async () => {
    const engine = await built();
    await engine.passes();
    await reopen(engine.host, { ticket: 'T1', comment: 'Say what it does.' });
    expect((await runPhase(engine.ws, 'P4', 'T1')).ok).toBe(false);
    await engine.passes({ 'lib/shout.js': `// Loud.\n${SHOUT}` });
    await engine.accepted();
    expect(lensRuns(engine)).toHaveLength(15);
    await passing(engine, 'P4', 'P5', 'P6');
  });
});

it('the toolkit’s entries name only checks that ran, and count what happened', async () => {
  const engine = await Engine.start(BASE, TICKET, { route: 'substantial', settings: { test: TEST_COMMAND } });
  await engine.passes({ '.adlc/specs/T1.md': SPEC });
  engine.project.write({ '.adlc/specs/T1.md': `${SPEC}\nMore.\n` });
  while (engine.status.phase !== 'P3') await engine.next();
  engine.project.write({ [RAIL]: RAIL_TEXT });
  engine.host.models = undefined;
  expect(await engine.next()).toBe(true);
  const entries = entriesFor(readLedger(engine.ws), 'T1');
  expect(entries.map(({ gate }) => gate)).not.toContain('hollow-test');
  expect(entries.find(({ gate }) => gate === 'spec-approval').data).toMatchObject({ rounds: 2, questions: 1 });
  expect(await runPhase(engine.ws, 'P3', 'T1')).toMatchObject({
    ok: true,
    required: ['rails-red', 'rails-frozen'],
    waived: [expect.any(String)],
  });
});
