import { beforeAll, describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { Engine } from '../engine.ts';
import { BASE, OLD_RAIL, Project, RAIL, RAIL_TEXT, ran, SHOUT, TEST_COMMAND, TICKET } from '../support.ts';

async function finished(files = {}, options = {}) {
  const engine = await Engine.start({ ...BASE, ...files }, TICKET, options);
  await engine.passes({ [RAIL]: RAIL_TEXT });
  engine.project.write({ 'lib/shout.js': SHOUT });
  expect(await engine.next()).toBe(true);
  await engine.accepted();
  await engine.passes();
  return engine.project.commit('Shout');
}

function cloneOf(project, ...flags) {
  const clone = new Project(scratchFolder());
  clone.git(
    'clone',
    '-q',
    '-c',
    'user.name=Other',
    '-c',
    'user.email=other@example.com',
    ...flags,
    `file://${project.dir}`,
    '.',
  );
  return clone;
}

const VERIFY = 'verify --base origin/main';
const kindsOf = (project) => ran(project, `${VERIFY} --json`, 2).holds.map(({ kind }) => kind);

describe('in a clone of a finished ticket, verify', () => {
  const runs = new Project(scratchFolder());
  let origin: Project;
  beforeAll(async () => {
    origin = await finished(
      {},
      { settings: { test: `printf x >> ${runs.dir}/count; npm test`, checks: ['! grep -rw var lib'] } },
    );
  });

  /** A clone whose base branch has gained these files. */
  function withBase(files) {
    const clone = cloneOf(origin);
    clone.git('checkout', '-q', 'main');
    clone.write(files).commit('On main').git('update-ref', 'refs/remotes/origin/main', 'HEAD');
    clone.git('checkout', '-q', 'work');
    return clone;
  }
  const settings = (pi) => ({ '.adlc/config.json': { version: 1, pi: { test: 'npm test', ...pi } } });

  it('passes in two runs of the suite, whatever is uncommitted, and changes nothing', () => {
    const clone = cloneOf(origin).write({ 'lib/shout.js': 'broken' });
    runs.write({ count: '' });
    const text = ran(clone, VERIFY);
    expect(text).toMatch(/Run just now.*2 tests passed.*new tests of T1 fail.*Only on the record.*Accepted/s);
    expect([clone.git('status', '--porcelain', '--ignored').trim(), runs.read('count')]).toEqual([
      'M lib/shout.js',
      'xx',
    ]);
  });

  it.each([
    ['breaks the new test', { 'lib/shout.js': 'export const shout = () => 1;\n' }, ['tests-failed']],
    ['breaks an old test', { 'lib/greet.js': 'export const greet = () => 1;\n' }, ['tests-failed']],
    ['fails a check', { 'lib/more.js': 'var a;\n' }, ['command-failed']],
    [
      'narrows the test script',
      { 'package.json': { type: 'module', scripts: { test: `node --test ${OLD_RAIL}` } } },
      ['rails-not-run'],
    ],
    ['sets another test command', { ...settings({ test: 'true' }), 'lib/shout.js': '\n' }, ['tests-failed']],
  ])('fails a later commit that %s', (_, files, wanted) => {
    expect(kindsOf(cloneOf(origin).write(files).commit('Later'))).toEqual(wanted);
  });

  it('fails new tests that pass on the base', () => {
    const clone = withBase({ 'lib/shout.js': SHOUT });
    clone.git('merge', '-q', '--no-edit', 'main');
    expect(kindsOf(clone)).toEqual(['not-red']);
  });

  it.each([
    ['a shallow clone', () => cloneOf(origin, '--depth=1', '--no-single-branch'), VERIFY, /shallow/],
    ['a missing base', () => cloneOf(origin), 'verify --base nowhere', /"nowhere" is not a commit/],
    ['a ticket that is not on the branch', () => cloneOf(origin), 'verify --base HEAD --ticket T1', /No step of T1/],
    [
      'a failing install',
      () => withBase(settings({ work: { setup: 'echo offline; exit 9' } })),
      VERIFY,
      /install step.*offline/s,
    ],
    [
      'a broken workflow',
      () => withBase(settings({})).write({ '.github/workflows/ci.yml': 'jobs: [' }).commit('CI'),
      VERIFY,
      /ci\.yml/,
    ],
  ])('names %s, and exits 1', (_, prepare, args, cause) => expect(ran(prepare(), args, 1)).toMatch(cause));
});

it('verify counts a recorded waiver, and shows it', async () => {
  const project = await finished(
    { 'lib/greet.js': 'export const greet = () => 1;\n' },
    { settings: { test: TEST_COMMAND } },
  );
  expect(ran(cloneOf(project), `${VERIFY} --json`)).toMatchObject({
    passed: true,
    waived: [{ kind: 'failed-before' }],
  });
});

it('a check that reads what the build wrote counts in P4 and in verify', async () => {
  const scripts = { test: TEST_COMMAND, build: 'mkdir -p out; cat lib/*.js > out/all.js', lint: 'sh lint.sh' };
  const files = {
    'package.json': { type: 'module', scripts },
    'lint.sh': 'test -f out/all.js && ! grep -w var out/all.js\n',
    '.github/workflows/ci.yml': 'on: push\njobs:\n  a:\n    steps: [{run: npm run build}, {run: npm run lint}]\n',
  };
  const engine = await Engine.start({ ...BASE, ...files }, TICKET);
  await engine.passes({ [RAIL]: RAIL_TEXT });
  await engine.holds({ 'lib/shout.js': `${SHOUT}var a;\n` });
  await engine.passes({ 'lib/shout.js': SHOUT });
  await engine.accepted();
  await engine.passes();
  const clone = cloneOf(engine.project.commit('Shout'));
  expect(kindsOf(clone.write({ 'lib/more.js': 'var a;\n' }).commit('Later'))).toEqual(['command-failed']);
});
