import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { CLEAN_ENV, PROGRAM, scratchFolder } from '../../scripts/harness/project.ts';
import { packagePath } from '../../src/repo/package.ts';
import {
  adopted,
  builtWithoutPi,
  finding,
  lacks,
  Project,
  PYTEST,
  phase,
  RAIL,
  RAIL_TEXT,
  ran,
  routed,
  SHOUT,
  testFile,
} from '../support.ts';

const DRY = { lenses: { correctness: [], security: [], contract: [], diff: [], tests: [] } };
const tally = (project, rounds, code) => {
  project.write({ '.adlc/rounds.json': { revision: ran(project, 'revision').trim(), rounds } });
  return ran(project, 'review-tally --input .adlc/rounds.json --ticket T1 --write --json', code);
};
const BEHAVIOR = { 'behavior.json': { commands: [{ name: 'files', run: 'ls lib' }] } };

it('the static example runs with its fixture revision', () => {
  const copy = new Project(scratchFolder());
  cpSync(packagePath('examples/p5-review'), copy.dir, { recursive: true });
  const { passes } = ran(copy, 'prosecute --input .adlc/p5-passes.json --ticket T1 --revision fixture-1 --json');
  expect(passes.map(({ consecutiveDry }) => consecutiveDry)).toEqual([0, 1, 2, 3]);
  ran(copy, 'run p5 --ticket T1 --revision fixture-1');
  expect(ran(copy, 'prosecute --input .adlc/p5-passes.json --ticket T1 --revision other --json', 1).status).toBe(
    'op-error',
  );
  const input = JSON.parse(copy.read('.adlc/p5-passes.json'));
  input.passes[0].findings[0].verified_status = 'verified';
  expect(
    ran(
      copy.write({ '.adlc/open.json': input }),
      'prosecute --input .adlc/open.json --ticket T1 --revision fixture-1 --json',
      2,
    ).openFindings,
  ).toHaveLength(1);
  expect(ran(copy, 'run p5 --ticket T1 --revision fixture-1', 1)).toMatch(/open at the reviewed revision: F1/);
});

it('review, p5, behavior-diff, accept and p6 work with no --revision, and go stale with the code', () => {
  const project = adopted({ files: BEHAVIOR });
  ran(project, 'init');
  ran(project, 'behavior-diff capture --config behavior.json --out .adlc/before.json');
  project.write({ 'lib/shout.js': SHOUT, '.adlc/packet.json': { ticket: 'T1' } });
  expect(ran(project, 'run p5 --ticket T1 --json', 2).missing).toEqual(['p5-complete']);
  ran(project, `prosecute --input ${tally(project, [DRY, DRY], 0).input} --ticket T1`);
  ran(project, 'run p5 --ticket T1');
  ran(project, 'behavior-diff capture --config behavior.json --out .adlc/after.json');
  expect(ran(project, 'behavior-diff compare .adlc/before.json .adlc/after.json', 2)).toContain('$ files: + shout.js');
  const accept =
    'accept --ticket T1 --packet .adlc/packet.json --before .adlc/before.json --after .adlc/after.json --json';
  expect(ran(project, accept).artifactPaths).toEqual(['.adlc/before.json', '.adlc/after.json']);
  ran(project.commit('All'), 'run p6 --ticket T1');
  project.write({ 'lib/shout.js': '' });
  for (const step of ['run p5 --ticket T1', 'run p6 --ticket T1', accept])
    expect(JSON.stringify(ran(project, step, 1))).toMatch(/stale/);
});

it('review-tally does the counting, and its dry result moves a routed ticket from the terminal', () => {
  const project = builtWithoutPi({ settings: { behavior: 'behavior.json' }, files: BEHAVIOR });
  const suspicious = {
    lenses: { ...DRY.lenses, diff: [finding()], tests: { findings: [finding({ severity: 'high' })] } },
  };
  expect(tally(project, [{ lenses: { ...DRY.lenses, diff: 'fine' } }], 2)).toMatchObject({
    status: 'inconclusive',
    failedLenses: ['diff'],
  });
  const { toVerify } = tally(project, [suspicious], 2);
  expect(toVerify).toMatchObject([{ severity: 'high' }]);
  const voted = (real) => ({ ...suspicious, votes: { [toVerify[0].key]: [{ real }] } });
  expect([tally(project, [voted(true)], 2).status, tally(project, [voted(false)], 2).status]).toEqual([
    'found',
    'hunt',
  ]);
  ran(project, `prosecute --input ${tally(project, [voted(false), DRY], 0).input} --ticket T1`);
  ran(project, 'accept', 1);
  ran(project, 'accept --yes');
  expect([phase(project), JSON.parse(project.read('.adlc/evidence/T1/packet.json')).summary]).toEqual([
    'P7',
    expect.stringContaining('+ shout.js'),
  ]);
});

it('run reports a skipped phase, and fails on a broken chain', () => {
  const project = builtWithoutPi();
  expect(ran(project, 'run p1 --ticket T1 --json').skippedByRoute).toBe('bounded');
  ran(project, 'run p4 --ticket T1');
  const segment = project.git('ls-files', '-o', '.adlc/manifest.d/*.jsonl');
  project.write({ [segment]: project.read(segment).replace('"bounded"', '"trivial"') });
  expect(ran(project, 'run p4 --ticket T1', 2)).toMatch(/ledger is broken/);
});

it('behavior-diff compares HTTP routes', async () => {
  let body = { total: 1, items: [1], old: true };
  const server = createServer((request, response) =>
    response
      .writeHead(200, { 'content-type': request.url === '/text' ? 'text/plain' : 'application/json' })
      .end(request.url === '/text' ? 'same' : JSON.stringify(body)),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const project = Project.create({
    'c.json': {
      baseUrl: `http://127.0.0.1:${server.address().port}`,
      routes: [{ path: '/text' }, { method: 'post', path: '/cart', body: {} }],
    },
  });
  const capture = (out) =>
    promisify(execFile)(process.execPath, [PROGRAM, 'behavior-diff', 'capture', '--config', 'c.json', '--out', out], {
      cwd: project.dir,
      env: CLEAN_ENV,
    });
  await capture('a.json');
  body = { total: '1', items: [1, 2] };
  await capture('b.json');
  await once(server.close(), 'close');
  const { result } = ran(project, 'behavior-diff compare a.json b.json --json', 2);
  expect([
    result.identical,
    result.changed[0].route,
    result.changed[0].diffs[0].changes.map(({ path, type }) => `${path} ${type}`),
  ]).toEqual([['GET /text'], 'POST /cart', ['total typeChanged', 'items arrayLengthChanged', 'old keyRemoved']]);
  expect(ran(project, 'behavior-diff capture --config c.json --out c.out', 1)).toMatch(/Nothing could be captured/);
});

describe('every test that ran at the freeze must pass at green', () => {
  const VITEST = `node ${packagePath('node_modules/vitest/vitest.mjs')} run --globals`;
  const script = (head, skip) => ({
    files: {
      'lib/flags.js': 'export const skips = false;\n',
      'unit/old.test.js': `${head}import { skips } from '../lib/flags.js';\ntest('old', (t) => { if (skips) t.${skip}(); });\n`,
    },
    rail: { 'rails/new.test.js': `${head}import { on } from '../lib/new.js';\nif (on) test('fresh one', () => {});\n` },
    good: { 'lib/new.js': 'export const on = true;\n', 'lib/flags.js': 'export const skips = false;\n' },
    skipping: { 'lib/flags.js': 'export const skips = true;\n' },
    hollow: { 'lib/new.js': 'export const on = false;\n' },
    old: 'unit/old.test.js',
  });
  const node = script("import test from 'node:test';\n", 'skip');
  const python = {
    files: {
      'lib/flags.py': 'skips = False\n',
      'unit/test_old.py': 'import pytest\nfrom lib.flags import skips\ndef test_old():\n    if skips: pytest.skip()\n',
    },
    rail: { 'rails/test_new.py': 'from lib.new import on\nif on:\n    def test_fresh(): pass\n' },
    good: { 'lib/new.py': 'on = True\n', 'lib/flags.py': 'skips = False\n' },
    skipping: { 'lib/flags.py': 'skips = not False\n' },
    hollow: { 'lib/new.py': 'on = not True\n' },
    old: 'unit/test_old.py',
  };
  it.for([
    ['node:test, TAP', node, { test: 'node --test --test-reporter=tap' }],
    [
      'node:test, JUnit',
      node,
      { test: 'node --test --test-reporter=junit --test-reporter-destination=report.xml', report: 'report.xml' },
    ],
    ['vitest, TAP', script('', 'skip'), { test: `${VITEST} --reporter=tap --passWithNoTests` }],
    [
      'vitest, JUnit',
      script('', 'skip'),
      { test: `${VITEST} --reporter=junit --outputFile=report.xml --passWithNoTests`, report: 'report.xml' },
    ],
    [
      'pytest',
      python,
      { test: `${PYTEST} --continue-on-collection-errors --junitxml=report.xml`, report: 'report.xml' },
    ],
    [
      'pytest, with a hyphen and an accent in the path',
      { ...python, rail: { 'rails/my-app/test_größe.py': python.rail['rails/test_new.py'] } },
      { test: `${PYTEST} --continue-on-collection-errors --junitxml=report.xml`, report: 'report.xml' },
    ],
  ])('%s', ([name, { files, rail, good, skipping, hollow, old }, settings], { skip }) => {
    skip(name.startsWith('pytest') && lacks('pytest'));
    const project = routed('bounded', {
      ticket: { scope: [] },
      settings,
      files: { ...files, 'rails/greet.test.js': undefined, '.gitignore': 'node_modules\n__pycache__\n' },
    });
    ran(project.write(rail), 'next --yes');
    const tried = (cheat, args = 'next') => ran(project.write(files).write(good).write(cheat), args, 2);
    expect(tried(skipping)).toMatch(/passed before the ticket .*old \(skipped\)/);
    expect(tried({ [old]: undefined })).toMatch(/passed before the ticket .*old \(gone\)/);
    expect(tried(hollow, 'next --yes')).toMatch(/No test ran in rails\//);
    ran(project.write(files).write(good), 'next');
  });

  it.each([
    ['at once', 'process.exit(0);\nexport const shout = 1;\n', /never finished: rails\/shout.test.js/],
    [
      'halfway',
      "export const shout = (text) => (text === 'hi' ? 'HI!' : process.exit(0));\n",
      /never finished: rails\/shout.test.js/,
    ],
  ])('code that exits %s does not pass plain node --test', (_, code, message) => {
    const project = routed('bounded').write({
      [RAIL]: `${RAIL_TEXT}test('later', async () => shout(await new Promise((go) => setTimeout(go, 200))));\n`,
    });
    ran(project, 'next --yes');
    expect(ran(project.write({ 'lib/shout.js': code }), 'next --yes', 2)).toMatch(message);
  });

  it('a runner that exits 0 over a failing test is not green', () => {
    const project = adopted({ settings: { test: 'node --test --test-reporter=tap rails/*.js || true' } }).write({
      'lib/greet.js': 'export const greet = () => 1;',
    });
    expect(ran(project, 'next --yes', 2)).toMatch(/✗ rails\/greet.test.js > greets/);
  });
});

it('hollow-test reports the mutants that survive, and never touches the work tree', () => {
  const rail = testFile("import { fee } from '../lib/fee.js';", "test('fee', () => assert.equal(fee(2), 4));");
  const source = "import 'helper';\nexport const fee = (n) => n * 2;\nexport const isFree = (n) => n === 'a + b';\n";
  const project = adopted({
    files: { '.gitignore': 'node_modules/\n', 'helper/index.js': '', 'helper/package.json': {} },
  }).write({ [RAIL]: rail, 'lib/fee.js': source, 'node_modules/.keep': '' });
  symlinkSync('../helper', project.path('node_modules/helper'));
  expect(ran(project, 'hollow-test --json', 2)).toMatchObject({
    total: 2,
    killed: 1,
    survivors: [{ file: 'lib/fee.js', line: 2, mutated: 'export const fee = (n) => n + 2;' }],
    unreached: [{ file: 'lib/fee.js', lines: [3] }],
  });
  expect(project.read('lib/fee.js')).toBe(source);
  expect(ran(project.write({ [RAIL]: RAIL_TEXT }), 'hollow-test', 1)).toMatch(/must pass before/);
});

it.skipIf(lacks('pytest'))(
  'hollow-test mutates the Python that is imported, though the original is on the path',
  () => {
    const project = adopted({
      ticket: { scope: ['src/**'] },
      settings: { test: `${PYTEST} -q rails/test_fee.py` },
    }).write({
      'rails/test_fee.py': 'from fee import fee\ndef test_fee():\n    assert fee(3) == 5\n',
      'src/fee.py': 'def fee(n):\n    return n + 2\n',
    });
    const { total, killed } = ran(project, 'hollow-test --json', 0, { PYTHONPATH: project.path('src') });
    expect([total > 0, killed]).toEqual([true, total]);
  },
);
