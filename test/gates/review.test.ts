import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { advance } from '../../src/flow/advance.ts';
import { accept } from '../../src/flow/decisions/acceptance.ts';
import { dismiss, next, rollback } from '../../src/flow/next.ts';
import { Policy } from '../../src/guard/policy.ts';
import { runPhase } from '../../src/proof/phase-evidence.ts';
import { checkedReports } from '../../src/proof/report.ts';
import { listDisplaced } from '../../src/repo/displaced.ts';
import { IgnoreRules } from '../../src/repo/ignore-rules.ts';
import { restoreFrozenRails } from '../../src/tests/rails-guard.ts';
import { findingsOf } from '../../src/ticket/history.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { loadStore } from '../../src/ticket/store.ts';
import { Engine } from '../engine.ts';
import { BASE, finding, OLD_RAIL, RAIL, RAIL_TEXT, SHOUT, SPEC, testFile } from '../support.ts';

const PROOF = 'test/null.test.js';
const OLD = 'test/old.test.js';
const shoutTest = (body) => testFile("import { shout } from '../lib/shout.js';", `test('takes null', ${body});`);
const FAILING = shoutTest('() => assert.doesNotThrow(() => shout(null))');
const FIXED = { 'lib/shout.js': SHOUT.replace('text.to', "(text ?? '').to") };
const REAL = { real: true, reason: 'traced', repro: 'shout(null)' };
const REFUTED = { real: false, reason: 'never null', repro: '' };
const OUTAGE = { error: '429 Too Many Requests' };

const start = (options, ticket) =>
  Engine.start(
    { ...BASE, [OLD]: testFile('', "test('stands', () => {});") },
    { scope: ['lib/**'], rails: ['rails/**'], ...ticket },
    { ...options, settings: { test: 'node --test rails/*.test.js test/*.test.js', ...options?.settings } },
  );

function script(engine, answers) {
  const entries = Object.entries(answers).map(([role, answer]) => [`adlc-prosecutor-${role}`, answer]);
  engine.answers = Object.fromEntries(entries);
  return engine;
}

async function inReview(answers, options) {
  const engine = await start(options);
  if (options?.route !== 'trivial') await engine.passes({ [RAIL]: RAIL_TEXT });
  await engine.passes({ 'lib/shout.js': SHOUT, ...options?.build });
  engine.prompts.length = 0;
  return script(engine, answers);
}

const TRIVIAL = { route: 'trivial' };
const proving = (test = { path: PROOF, content: FAILING }) => ({ diff: [finding()], verifier: { ...REAL, test } });
const asked = ({ prompts }, role) => prompts.filter((prompt) => prompt.includes(`# adlc-prosecutor-${role}`));
const fates = ({ ws }) =>
  findingsOf(requireTicket(ws).snapshot.context).map(({ title, state, reproduced }) => [title, state, reproduced]);
const reportOn = async ({ ws }) => (await checkedReports(ws, ['T1']))[0];
const refusal = ({ ws }, path) => new Policy(ws, requireTicket(ws), new IgnoreRules(ws)).refusal(path)?.kind;

describe('a verifier’s test', () => {
  it('that fails by an assertion is a rail for the guard, the P4 gate and CI', async () => {
    const engine = await inReview(proving());
    expect(await engine.holds()).toMatch(/F1 \[medium, diff, reproduced\][\s\S]*test\/null.test.js fails on this/);
    expect([engine.project.read(PROOF), refusal(engine, PROOF)]).toEqual([FAILING, 'rail']);
    expect(await engine.holds()).toContain('takes null');
    expect(await engine.holds({ [PROOF]: '' })).toContain(PROOF);
    expect((await restoreFrozenRails(engine.ws)).text).toBe(`Back as frozen: ${PROOF}.`);
    expect(
      await engine.holds({ 'lib/shout.js': `${SHOUT}if (process.argv[1].includes('null')) process.exit(0);\n` }),
    ).toContain(PROOF);
    await engine.passes(FIXED);
    expect(await script(engine, {}).accepted()).toContain('F1 (medium, diff, reproduced)');
    expect(fates(engine)).toEqual([['Null text throws', 'fixed', true]]);
    expect(asked(engine, 'security').at(-1)).toMatch(
      /F1 lib\/shout.js:1 Null text throws[\s\S]*since the last review[\s\S]*text \?\? ''[\s\S]*The change \(/,
    );
    expect(engine.ci().code).toBe(0);
    engine.project.write({ [PROOF]: '' });
    expect(engine.ci()).toMatchObject({ code: 2 });
  });

  it('is formatted before it freezes, and goes out with a dismissal', async () => {
    const engine = await inReview(proving(), { ...TRIVIAL, settings: { format: "sed -i 's/takes/accepts/'" } });
    await engine.holds();
    expect(engine.project.read(PROOF)).toContain('accepts null');
    expect((await dismiss(engine.host, { finding: 'F1', reason: 'typed' })).text).toContain(
      `Taken out of the rails: ${PROOF}`,
    );
    expect([engine.project.read(PROOF), listDisplaced(engine.ws)[0].path]).toEqual([undefined, PROOF]);
    await engine.passes();
    await engine.passes();
    expect(fates(engine)).toEqual([['Null text throws', 'dismissed', true]]);
  });

  it('outlives a rollback to P3, and can still be dismissed', async () => {
    const engine = await inReview(proving());
    await engine.holds();
    await rollback(engine.host, { phase: 'P3' });
    await engine.passes();
    expect(refusal(engine, PROOF)).toBe('rail');
    await dismiss(engine.host, { finding: 'F1', reason: 'typed' });
    await engine.passes({ 'lib/shout.js': SHOUT });
  });

  it('goes with the code in a rollback of the files', async () => {
    const engine = await inReview(proving(), TRIVIAL);
    await engine.holds();
    await rollback(engine.host, { phase: 'P4', files: true });
    expect([engine.project.read(PROOF), fates(engine)]).toEqual([undefined, [['Null text throws', 'fixed', true]]]);
    await engine.passes({ 'lib/shout.js': SHOUT });
  });

  it('that proves nothing is sent back once with the reason, and nothing is written', async () => {
    const outside = scratchFolder();
    const cases = [
      [PROOF, shoutTest("() => assert.equal(shout('a'), 'A!')"), 'It passed'],
      [PROOF, shoutTest('() => shout(null)'), 'did not fail by an assertion'],
      [PROOF, `${FAILING})(`, 'did not load'],
      [PROOF, `${FAILING}// LINT\n`, 'fails a check of the project'],
      ['test/deep/null.test.js', FAILING, 'does not pick up'],
      [PROOF, FAILING.replace("test('", "test.only('"), 'holds the marker'],
      [OLD, FAILING, 'is taken'],
      ['../null.test.js', FAILING, 'plain name'],
      [join(outside, 'null.test.js'), FAILING, 'plain name'],
      ['test/*.test.js', FAILING, 'plain name'],
      ['test/link/null.test.js', FAILING, 'through a link'],
      ...['.adlc/test/a.test.js', '.pi/extensions/a.test.js', '.git/a.test.js', 'out/a.test.js', 'lib/new.js'].map(
        (path) => [path, FAILING, 'no place for a test'],
      ),
    ];
    const prepare = ({ dir }) => {
      mkdirSync(join(dir, 'test'), { recursive: true });
      symlinkSync(outside, join(dir, 'test/link'));
    };
    const caseOf = (prompt) => Number(/"title": "Case (\d+)"/.exec(prompt)[1]);
    const verifier = (prompt) => {
      const [path, content] = cases[caseOf(prompt)];
      return prompt.includes('Why its test was not kept') ? REFUTED : { ...REAL, test: { path, content } };
    };
    const diff = cases.map((_, index) => finding({ title: `Case ${index}` }));
    const settings = { review: { dryRounds: 1 }, checks: ['! grep -qs LINT test/*.js'] };
    const engine = await inReview({ diff, verifier }, { ...TRIVIAL, prepare, settings });
    await engine.passes();
    const retries = asked(engine, 'verifier').filter((prompt) => prompt.includes('Why its test was not kept'));
    const reasons = retries
      .sort((a, b) => caseOf(a) - caseOf(b))
      .map((prompt) => prompt.split('Why its test was not kept')[1].split('Answer once more')[0]);
    expect(reasons).toEqual(cases.map(([, , reason]) => expect.stringContaining(reason)));
    expect(engine.project.git('status', '--porcelain', '--', ':!.adlc').trim()).toBe('?? lib/shout.js');
  });

  it('may be mended in the second answer, and no two findings get one path', async () => {
    const verifier = (prompt) => ({
      ...REAL,
      test: { path: /another finding|more\.test/.test(prompt) ? 'test/more.test.js' : PROOF, content: FAILING },
    });
    const engine = await inReview({ diff: [finding(), finding({ title: 'Other', line_start: 5 })], verifier }, TRIVIAL);
    await engine.holds();
    expect(engine.status.findings.flatMap(({ tests }) => tests).sort()).toEqual(['test/more.test.js', PROOF]);
  });

  it('is shown to its verifier with both results, and is no proof unless that is the claim', async () => {
    const breaks = testFile(
      "import { greet } from '../lib/greet.js';",
      "test('is kind', () => assert.equal(greet(null), 'hello'));",
    );
    const verifier = (prompt) =>
      prompt.includes('Your earlier answer')
        ? { ...REAL, confirmed: prompt.includes('"title": "Related"') }
        : { ...REAL, test: { path: `test/${/"title": "(\w+)"/.exec(prompt)[1]}.test.js`, content: breaks } };
    const diff = ['Related', 'Unrelated'].map((title) => finding({ title }));
    const build = { 'lib/greet.js': "export const greet = (name = 'hello') => name;\n" };
    const engine = await inReview({ diff, verifier }, { ...TRIVIAL, build });
    await engine.holds();
    expect(asked(engine, 'verifier').at(-1)).toMatch(
      /Its test, with the change[\s\S]*It failed[\s\S]*is kind[\s\S]*before the change[\s\S]*It passed/,
    );
    expect(engine.status.findings.map(({ tests }) => tests)).toEqual([['test/Related.test.js'], undefined]);
  });

  it('is proof where only the type check fails on it', async () => {
    const types = { 'lib/count.ts': 'export const count = (items: string[]): number => items.length;\n' };
    const content = "import { count } from '../lib/count.ts';\ncount(Object.freeze(['a']));\n";
    const settings = {
      test: "node --test rails/*.test.js 'test/*.test.[jt]s'",
      checks: ['tsc --noEmit --allowImportingTsExtensions $(find lib test -name "*.ts")'],
    };
    const test = { path: 'test/count.test.ts', content };
    const engine = await inReview(proving(test), { ...TRIVIAL, settings, build: types });
    expect(await engine.holds()).toContain('test/count.test.ts fails on this');
    expect(await engine.holds()).toContain('TS4104');
    await engine.passes({ 'lib/count.ts': types['lib/count.ts'].replace('string[]', 'readonly string[]') });
  });
});

describe('a follow-up', () => {
  it('is verified once, holds nothing, leads the acceptance, and becomes a ticket with its test', async () => {
    const diff = [finding({ severity: 'note', title: 'Short name', line_start: 9 }), finding()];
    const verifier = { ...REAL, severity: 'follow-up', test: { path: PROOF, content: FAILING } };
    const engine = await inReview({ diff, verifier }, TRIVIAL);
    await engine.passes();
    expect([asked(engine, 'verifier').length, engine.project.read(PROOF)]).toEqual([2, undefined]);
    expect((await reportOn(engine)).findings).toMatchObject([
      { state: 'follow-up', reproduced: true },
      { state: 'note' },
    ]);

    const offers = [];
    const choose = async (title, options) => {
      offers.push(options.filter((option) => option.startsWith('Make a ticket')).length);
      expect(title.split('file changed')[0]).toMatch(/Follow-ups.*:\n- .*Null text throws/);
      return options.find((option) => option.startsWith('Make a ticket')) ?? 'Accept and commit';
    };
    expect((await accept({ ...engine.host, person: { ...engine.host.person, choose } })).ok).toBe(true);
    const made = loadStore(engine.ws).tickets.filter(({ id }) => id !== 'T1');
    expect([offers, made]).toMatchObject([
      [1, 0],
      [{ title: 'Null text throws', rails: [PROOF], body: expect.stringContaining(FAILING) }],
    ]);
    expect([engine.status.phase, engine.project.git('status', '--porcelain')]).toEqual(['done', '']);
    expect(engine.project.cli('rails-guard-ci --base main').code).toBe(0);
  });
});

describe('a cause', () => {
  it('has one verifier wherever it shows, two on one line stay two, and the report has them all', async () => {
    const engine = await inReview(
      {
        correctness: [finding({ severity: 'high' })],
        contract: [finding({ title: 'A caller crashes', file: 'lib/greet.js', body: 'It passes null.' })],
        security: [finding({ title: 'Escapes are passed on' })],
        verifier: REAL,
      },
      TRIVIAL,
    );
    engine.answers['adlc-gate-causes'] = { causes: [{ cause: 'null', claims: [1, 3] }] };
    expect(await engine.holds()).toMatch(
      /2 findings survived[\s\S]*Also \[contract\] lib\/greet.js:1: A caller crashes/,
    );
    expect(asked(engine, 'verifier').map((prompt) => prompt.includes('A caller crashes'))).toEqual([true, false]);
    expect(engine.project.cli('report').stdout).toMatch(
      /Null text throws[\s\S]*A caller crashes[\s\S]*Escapes are passed on/,
    );
  });
});

describe('findings and notes', () => {
  it('one fault is one finding with each view whole, and one dismissal settles them all', async () => {
    const body = `${'This sentence is long enough to matter. '.repeat(30)}It ends here.`;
    const engine = await inReview(
      {
        correctness: [finding({ line_end: 3, body })],
        security: [finding({ title: 'No check', severity: 'high', line_start: 3, line_end: 4 })],
        verifier: { ...REAL, severity: 'low' },
      },
      TRIVIAL,
    );
    engine.answers['adlc-gate-causes'] = { causes: [{ cause: 'null', claims: [1, 2] }] };
    expect(await engine.holds()).toMatch(
      /1 finding survived[\s\S]*No check[\s\S]*Also \[correctness\] line 1: [\s\S]*It ends here\./,
    );
    await dismiss(engine.host, { finding: 'F1', reason: 'typed' });
    await engine.passes();
    await engine.passes();
    expect(asked(engine, 'verifier')).toHaveLength(1);
  });

  it('notes of gates, lenses and verifiers hold nothing, and are shown at acceptance', async () => {
    const engine = await start();
    engine.answers['adlc-gate-rail'] = { gaps: [{ what: 'No empty text', why_blocking: '', severity: 'note' }] };
    await engine.passes({ [RAIL]: RAIL_TEXT });
    await engine.passes({ 'lib/shout.js': SHOUT });
    const diff = [finding({ severity: 'note', title: 'Short name', line_start: 9 }), finding()];
    const dialog = await script(engine, { diff, verifier: { ...REAL, severity: 'note' } }).accepted();
    expect(dialog).toMatch(/\(rail-audit\) No empty text[\s\S]*Short name[\s\S]*Null text throws/);
    expect(fates(engine).map(([, state]) => state)).toEqual(['note', 'note', 'note']);
    expect(asked(engine, 'verifier').join()).not.toContain('Short name');
    expect(asked(engine, 'tests').map((prompt) => prompt.includes('Short name (diff lens): kept as a note'))).toEqual([
      false,
      true,
    ]);
  });

  it('the verifier hears when a new complaint is about lines that were reviewed, and the grade stays its own', async () => {
    const lines = (second) => ({
      'lib/two.js': `export const a = 1;\nexport const b = ${second};\nexport const c = 3;\n`,
    });
    const at = (title, line) => finding({ file: 'lib/two.js', title, line_start: line, line_end: line });
    const engine = await inReview({ diff: [at('Unfixed', 3)], verifier: REAL }, { ...TRIVIAL, build: lines(2) });
    await engine.holds();
    await engine.passes(lines(22));
    await script(engine, { diff: [at('Old line', 1), at('New line', 2), at('Unfixed', 3)], verifier: REAL }).holds();
    const told = asked(engine, 'verifier').filter((prompt) => prompt.includes('were already reviewed'));
    expect(told.map((prompt) => /"title": "(.*)"/.exec(prompt)[1])).toEqual(['Old line']);
    expect(engine.status.findings.map(({ id, severity }) => `${id} ${severity}`)).toEqual([
      'F2 medium',
      'F3 medium',
      'F1 medium',
    ]);
  });

  it('after a finding of the tests lens new test files may be added, and freeze at the P4 gate', async () => {
    const engine = await inReview({ diff: [finding()], verifier: REAL });
    const added = ['rails/more.test.js', 'test/more.test.js'];
    const refusals = () => [...added, RAIL, OLD_RAIL, OLD, 'rails/data.json'].map((path) => refusal(engine, path));
    await engine.holds();
    expect(refusals()).toEqual(['rail', 'scope', 'rail', 'rail', 'scope', 'rail']);
    await engine.passes();
    expect(await script(engine, { diff: [finding()], tests: [finding()], verifier: REAL }).holds()).toContain(
      'A new test file may be added',
    );
    expect(refusals()).toEqual([undefined, undefined, 'rail', 'rail', 'scope', 'rail']);
    await engine.passes({ ...FIXED, ...Object.fromEntries(added.map((path) => [path, FAILING])) });
    await rollback(engine.host, { phase: 'P4' });
    expect(refusals().slice(0, 2)).toEqual(['rail', 'rail']);
    await engine.passes();
    await script(engine, {}).accepted();
    expect(engine.ci().code).toBe(0);
  });
});

describe('an unfinished review', () => {
  it('repeats no finished lens or verifier, and an outage makes no finding', async () => {
    const diff = [finding(), finding({ title: 'Other', line_start: 5 })];
    const engine = await inReview({ diff, tests: OUTAGE }, TRIVIAL);
    expect(await engine.holds()).toMatch(/the tests lens failed[\s\S]*2 unverified candidates[\s\S]*Null text throws/);
    script(engine, { verifier: (prompt) => (prompt.includes('"Other"') ? OUTAGE : REAL) });
    expect(await engine.holds()).toMatch(/a verifier failed.*429/);
    expect([engine.status.phase, engine.project.read('.adlc/findings.jsonl')]).toEqual(['P5', undefined]);
    expect(await script(engine, { verifier: REFUTED }).holds()).toContain('1 finding survived');
    expect(['diff', 'security', 'tests', 'verifier'].map((role) => asked(engine, role).length)).toEqual([1, 1, 2, 3]);
  });

  it('goes on without a lens that cannot finish, which the person may waive with no model at hand', async () => {
    const engine = await inReview({ security: { unfinished: 'it refused' } }, TRIVIAL);
    expect(await engine.holds()).toMatch(
      /The security lens could not finish: it refused[\s\S]*another model[\s\S]*waive it/,
    );
    expect(['security', 'diff'].map((role) => asked(engine, role).length)).toEqual([1, 2]);
    expect((await next({ ...engine.host, models: undefined })).ok).toBe(true);
    expect(await reportOn(engine)).toMatchObject({
      phase: 'P6',
      review: { lenses: ['contract', 'correctness', 'diff', 'tests'] },
      exceptions: [{ what: expect.stringContaining('security lens could not finish') }],
      notChecked: expect.arrayContaining([expect.stringContaining('security')]),
    });
  });

  it('asks before it takes over 40 model runs, for its lenses or for its verifiers', async () => {
    const diff = Array.from({ length: 65 }, (_, n) => finding({ title: `Claim ${n}` }));
    const engine = await inReview({ diff, verifier: REFUTED }, { ...TRIVIAL, settings: { review: { dryRounds: 9 } } });
    expect([await engine.holds(), engine.prompts.length]).toEqual([expect.stringContaining('45 model runs'), 0]);
    expect((await next({ ...engine.host, models: undefined })).ok).toBe(true);
    expect([await engine.holds(), engine.prompts.length]).toEqual([expect.stringContaining('110 model runs'), 5]);
    expect([await engine.next(), engine.prompts.length]).toEqual([true, 110]);
    expect(engine.dialogs.at(-1)).toMatch(/^Run a review this large\?/);
    expect(await reportOn(engine)).toMatchObject({ phase: 'P6', exceptions: [] });
  });

  it('keeps a candidate through an abort and a change to the code', async () => {
    const engine = await inReview({}, TRIVIAL);
    const abort = new AbortController();
    script(engine, { diff: [finding()], verifier: () => abort.abort() ?? OUTAGE });
    expect((await advance({ ...engine.host, signal: abort.signal })).text).toContain('aborted');
    await engine.holds({ 'lib/shout.js': `${SHOUT}// touched\n` });
    await engine.passes();
    expect(await script(engine, { verifier: REAL }).holds()).toContain('Null text throws');
  });
});

it('after a small fix to a large change, the lenses get the prompt that they had, and the fix beside it', async () => {
  const long = (first) => ({ 'lib/long.js': `export const a = ${first};\n${'// filler\n'.repeat(2000)}` });
  const engine = await inReview({ diff: [finding()], verifier: REAL }, { ...TRIVIAL, build: long(1) });
  await engine.holds();
  await engine.passes(long(2));
  await engine.holds();
  await engine.passes(FIXED);
  await script(engine, {}).passes();
  const parts = asked(engine, 'security').map((prompt) => prompt.split('# adlc-prosecutor-security'));
  expect([parts.length, new Set(parts.map(([head]) => head)).size]).toEqual([4, 1]);
  expect(parts.at(-1)[1]).toMatch(/\+export const a = 2[\s\S]*text \?\? ''[\s\S]*F1 lib\/shout.js:1 Null text throws/);
});

it('the premortem’s gaps go to the model once, and what is left to the person', async () => {
  const engine = await start({ route: 'substantial' });
  engine.answers['adlc-gate-premortem'] = { gaps: [{ what: 'Empty text', why_blocking: 'unspecified' }] };
  expect(await engine.holds({ '.adlc/specs/T1.md': SPEC })).toContain('Empty text');
  await engine.passes({ '.adlc/specs/T1.md': `${SPEC}\nMended.\n` });
  await engine.next();
  expect(engine.dialogs.at(-1)).toMatch(/Premortem:\n- Empty text/);
});

it.each([
  ['docs/guide.md', {}, 1],
  ['tsconfig.json', {}, 2],
  ['docs/guide.md', { dryRounds: 2 }, 10],
])('a change to %s with %j has %i reviewers', async (path, review, count) => {
  const engine = await start({ ...TRIVIAL, settings: { review, checks: [] } }, { scope: [] });
  await engine.passes({ [path]: '{}\n' });
  await engine.accepted();
  const { ok, proseOnly = false } = await runPhase(engine.ws, 'P5', 'T1');
  expect([engine.prompts.length, ok, proseOnly]).toEqual([count, true, count === 1]);
});
