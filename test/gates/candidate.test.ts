// The gates judge what would be committed, and hold what passes only through something else.
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { advance } from '../../src/flow/advance.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { changeOf, rememberIgnoredWrites } from '../../src/ticket/candidate.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { initAndTry } from '../../ui/setup/init.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, Project, RAIL, RAIL_TEXT, SHOUT, TEST_COMMAND, TICKET, testFile } from '../support.ts';

async function building(files = {}, options = {}) {
  const engine = await Engine.start({ ...BASE, ...files }, TICKET, options);
  await engine.passes({ [RAIL]: RAIL_TEXT });
  return engine;
}

async function holdsOf(engine, files = {}) {
  engine.project.write(files);
  return (await advance(engine.host)).holds;
}
const kindsOf = async (engine, files) => (await holdsOf(engine, files)).map(({ kind }) => kind);
const changed = ({ ws }) => changeOf(ws, requireTicket(ws));
const viaHelper = (from) => `import { mark } from '${from}';\n${SHOUT.replace('!`', '${mark}`')}`;
const MARK = "export const mark = '!';\n";

it('a found build leaves no output among the ticket’s files', async () => {
  const scripts = { test: TEST_COMMAND, build: 'mkdir -p out && cp lib/*.js out' };
  const engine = await building({ 'package.json': { type: 'module', scripts } });
  await engine.passes({ 'lib/shout.js': SHOUT });
  expect((await changed(engine)).paths).toEqual(['lib/shout.js', RAIL]);
});

describe('what was uncommitted when the ticket began', () => {
  it('is the ticket’s where it lies in scope, so the rails are red without it', async () => {
    const engine = await Engine.start(BASE, TICKET, { dirty: { 'lib/shout.js': SHOUT, 'NOTES.txt': 'mine\n' } });
    await engine.passes({ [RAIL]: RAIL_TEXT });
    await engine.passes();
    expect(await changed(engine)).toMatchObject({ paths: ['lib/shout.js', RAIL], leftOut: ['NOTES.txt'] });
  });

  it('holds a build that needs it, and names it', async () => {
    const engine = await building({}, { dirty: { 'mine/mark.js': MARK, 'mine/other.js': '\n' } });
    expect(await holdsOf(engine, { 'lib/shout.js': viaHelper('../mine/mark.js') })).toMatchObject([
      { kind: 'needs-uncommitted', waivable: false, evidence: { uncommitted: ['mine/mark.js'] } },
    ]);
    await engine.passes({ 'lib/shout.js': SHOUT });
    engine.project.write({ 'mine/other.js': '// The person goes on typing.\n' });
    expect(await engine.accepted()).not.toContain('typing');
  });

  it('is built on where an earlier ticket was accepted and not committed', async () => {
    const engine = await building();
    await engine.passes({ 'lib/shout.js': SHOUT });
    await engine.accepted();
    await engine.passes();
    applyChange(engine.ws, { operation: 'create', ticket: { ...TICKET, id: 'T2' } });
    await triage(engine.host, 'trivial', 'T2');
    await engine.passes({ 'lib/loud.js': "export * from './shout.js';\n" });
    expect(await changed(engine)).toMatchObject({ paths: ['lib/loud.js'], leftOut: [] });
  });
});

describe('a build is held', () => {
  const IGNORES = { '.gitignore': 'node_modules/\n*.local.js\n' };

  it('that needs an ignored file which it wrote, but not one from before', async () => {
    const engine = await building(IGNORES, { dirty: { 'lib/old.local.js': MARK } });
    rememberIgnoredWrites(engine.ws, 'T1', [{ path: 'lib/new.local.js', isNew: true }]);
    expect(
      await holdsOf(engine, { 'lib/new.local.js': MARK, 'lib/shout.js': viaHelper('./new.local.js') }),
    ).toMatchObject([{ kind: 'needs-uncommitted', evidence: { ignored: ['lib/new.local.js'] } }]);
    await engine.passes({ 'lib/shout.js': viaHelper('./old.local.js') });
  });

  it('that imports an installed package until a manifest declares it, or edits one until it is installed again', async () => {
    const index = 'node_modules/mark/index.js';
    const engine = await building(IGNORES, {
      dirty: { 'node_modules/mark/package.json': { type: 'module' }, [index]: MARK },
    });
    rememberIgnoredWrites(engine.ws, 'T1', [{ path: index, isNew: false }]);
    expect(await kindsOf(engine, { 'lib/shout.js': viaHelper('mark') })).toEqual([
      'package-edited',
      'package-undeclared',
    ]);
    await engine.passes({ [index]: `${MARK}\n`, 'lib/package.json': { type: 'module', dependencies: { mark: '1' } } });
  });

  it('by a check of the project’s CI, unless that fails on the base too', async () => {
    const scripts = { test: TEST_COMMAND, lint: '! grep -rw var lib', typecheck: 'exit 3' };
    const workflow = 'on: push\njobs:\n  ci:\n    steps:\n      - run: npm run lint\n      - run: npm run typecheck\n';
    const engine = await building({
      'package.json': { type: 'module', scripts },
      '.github/workflows/ci.yml': workflow,
    });
    expect(await holdsOf(engine, { 'lib/shout.js': SHOUT.replace('const', 'var') })).toMatchObject([
      { kind: 'command-failed', evidence: { result: { command: 'npm run lint' } } },
    ]);
    expect(await engine.passes({ 'lib/shout.js': SHOUT })).toContain(
      '`npm run typecheck` fails without this change too',
    );
  });

  it('where two old tests flake in turn, since the command never exits with 0', async () => {
    const count = `${scratchFolder()}/count`;
    const flaky = (name, turn) =>
      testFile(
        "import fs from 'node:fs';",
        `test('${name}', () => assert.notEqual(fs.statSync('${count}').size % 2, fs.existsSync('lib/shout.js') ? ${turn} : 2));`,
      );
    const files = { 'rails/a.test.js': flaky('a', 0), 'rails/b.test.js': flaky('b', 1) };
    const engine = await building(files, { settings: { test: `printf x >> ${count}; ${TEST_COMMAND}` } });
    expect(await kindsOf(engine, { 'lib/shout.js': SHOUT })).toEqual(['tests-failed']);
  });
});

it('an old test that failed by chance at the freeze is not the ticket’s', async () => {
  const weather = testFile(
    "import fs from 'node:fs';",
    "test('online', () => assert.ok(!fs.existsSync('storm.log')));",
  );
  const engine = await Engine.start({ ...BASE, 'rails/net.test.js': weather }, TICKET);
  await engine.passes({ [RAIL]: RAIL_TEXT, 'storm.log': '' });
  engine.project.git('clean', '-fxq', 'storm.log');
  await engine.passes({ 'lib/shout.js': SHOUT });
  expect(JSON.parse(engine.project.cli('report --json').stdout).tests.rails.map(({ file }) => file)).toEqual([RAIL]);
});

it('new entries in a rail’s own snapshot file are no exception, and a changed old one is', async () => {
  const snapshot = 'rails/__snapshots__/greet.test.js.snap';
  const entry = (name, value) => `exports[\`${name} 1\`] = \`${value}\`;\n\n`;
  const engine = await Engine.start({ ...BASE, [snapshot]: entry('greets', 'hello') }, TICKET);
  await engine.passes({ [OLD_RAIL]: `${BASE[OLD_RAIL]}test('shouts', () => import('../lib/shout.js'));\n` });
  expect(await kindsOf(engine, { 'lib/shout.js': SHOUT, [snapshot]: entry('greets', 'bye') })).toEqual(['snapshot']);
  await engine.passes({ [snapshot]: entry('a shout', 'HI!') + entry('greets', 'hello') });
  expect([engine.status.waivers, engine.ci().code]).toEqual([[], 0]);
});

it('a tree that was just proved green is not run again as the next census', async () => {
  const engine = await building({}, { settings: { test: `printf x >> runs.log; ${TEST_COMMAND}` } });
  await engine.passes({ 'lib/shout.js': SHOUT });
  await engine.accepted();
  await engine.passes();
  engine.project.commit('Shout');
  applyChange(engine.ws, { operation: 'create', ticket: { ...TICKET, id: 'T2' } });
  await triage(engine.host, 'trivial', 'T2');
  await engine.passes({ 'lib/loud.js': '\n' });
  expect(engine.project.read('runs.log')).toBe('xxxx');
});

it.each([
  ['is the first census', 'runs.log', undefined],
  ['is no census where it leaves a file that git sees', 'runs.txt', 'x'],
])('the run that init makes in a copy %s', async (_, log, inCheckout) => {
  const manifest = { type: 'module', scripts: { test: `printf x >> ${log} && ${TEST_COMMAND}` } };
  const { host, project, ws } = new Engine(Project.create({ ...BASE, 'package.json': manifest }));
  expect((await initAndTry(host)).notes).toContain('It ran 1 test, read one by one.');
  project.commit('Set up');
  applyChange(ws, { operation: 'create', ticket: TICKET });
  expect((await triage(host, 'bounded', 'T1')).ok).toBe(true);
  expect(project.read(log)).toBe(inCheckout);
});
