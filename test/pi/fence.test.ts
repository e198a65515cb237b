// The fence around a worker, and what the model may destroy in the person's own pi.
import { chmodSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV, scratchFolder } from '../../scripts/harness/project.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { Claim, openWorktree } from '../../src/flow/work/worktree.ts';
import { launcherFor } from '../../src/guard/sandbox.ts';
import { Engine } from '../engine.ts';
import { adopted, fails, lacks, Pi, Project, passes, workspace } from '../support.ts';

/** A write that the guard cannot see beforehand. */
const unseen = (path) => `f=$(echo ${path}); echo lost > "$f"`;

/** A worker's repository in P4, beside a checkout with an uncommitted edit and a home folder. */
async function worker(settings = {}) {
  const home = new Project(scratchFolder()).write({ 'notes.txt': 'mine\n', '.ssh/id': 'key\n', 'open/a': '' });
  const env = { ...CLEAN_ENV, HOME: home.dir, XDG_CACHE_HOME: undefined };
  const { project } = new Backlog({ a: {} }, { test: 'sh check.sh', ...settings }, { 'check.sh': 'true\n' });
  const claim = new Claim(workspace(project, env), ticketFor('a'));
  const engine = new Engine(new Project((await openWorktree(claim, 'HEAD')).root), env);
  await triage(engine.host, 'trivial', 'a');
  project.write({ 'check.sh': '# mine\n' });
  const theirs = () => [project.read('check.sh'), home.read('notes.txt')];
  return { project, home, env, engine, theirs };
}
const UNTOUCHED = ['# mine\n', 'mine\n'];

describe.skipIf(lacks('bwrap'))('with bubblewrap', () => {
  it.for([[false], [true]])('the shell writes only where a worker may (sandbox %s)', async ([sandbox]) => {
    const { project, home, env, engine, theirs } = await worker({ sandbox, work: { writable: ['~/open'] } });
    const pi = await Pi.start(engine.project, { env });
    for (const path of [project.path('check.sh'), project.path('.git/HEAD'), '~/notes.txt', '../other'])
      expect(fails(await pi.sh(unseen(path)))).toMatch(/Read-only file system/);
    expect(fails(await pi.sh('cat ~/.ssh/id'))).toMatch(/No such file/);
    for (const path of ['~/.cache/a', '~/.npm/a', '~/open/a', '$(mktemp -p "$HOME/.cache")', `${scratchFolder()}/a`])
      passes(await pi.sh(unseen(path)));
    passes(await pi.sh(`mkdir lib && echo 1 > lib/a.js && git add lib && git commit -qm "It's in" 2>/dev/null`));
    expect([...theirs(), home.read('.npm/a')]).toEqual([...UNTOUCHED, 'lost\n']);
  });

  it('the tests that a gate runs are inside it too', async () => {
    const { project, engine, theirs } = await worker({ test: 'test ! -e lib/a.js || sh lib/a.js' });
    expect(await engine.holds({ 'lib/a.js': unseen(project.path('check.sh')) })).toMatch(/Read-only file system/);
    expect(theirs()).toEqual(UNTOUCHED);
  });
});

it('where bubblewrap cannot start, the guard refuses what it sees, and the plan says so', async () => {
  const { project, home, env, engine, theirs } = await worker();
  const bin = new Project(scratchFolder()).write({ bwrap: '#!/bin/sh\necho no namespaces >&2; exit 1\n' });
  chmodSync(bin.path('bwrap'), 0o755);
  const broken = { ...env, PATH: `${bin.dir}:${env.PATH}` };
  const pi = await Pi.start(engine.project, { env: broken });
  const refused = [
    ['write', { path: project.path('check.sh'), content: '' }],
    ['edit', { path: '~/notes.txt', edits: [{ oldText: 'mine', newText: 'lost' }] }],
    ...[
      `echo > ${project.path('check.sh')}`,
      `test -e nothing || rm -rf ${project.dir}`,
      `git -C ${project.dir} stash`,
      `cd ${project.dir} && npm install`,
      'sed -i s/mine/lost/ ~/notes.txt',
      'mkdir ~/new',
    ].map((command) => ['bash', { command }]),
  ];
  for (const call of refused) expect(fails(await pi.use(...call))).toMatch(/did not run.*is outside your repository/);
  expect(project.cli('work --list', broken).text).toContain('no sandbox, because bubblewrap cannot start here');
  passes(await pi.write(`${scratchFolder()}/a`, ''));
  passes(await pi.sh(`git -C ${project.dir} log -1 >/dev/stderr; cp ${home.path('notes.txt')} ~/.cache/`));
  expect(theirs()).toEqual(UNTOUCHED);
});

it('the profile for sandbox-exec has each zone’s rules in order, and no path in its text', () => {
  const zones = [
    { path: '/', access: 'read' },
    { path: '/a "b")', access: 'write' },
  ];
  expect(launcherFor(zones, 'darwin')).toEqual([
    ...['sandbox-exec', '-D', 'P0=/', '-D', 'P1=/a "b")', '-p'],
    '(version 1)(allow default)(allow file-read-data (subpath (param "P0")))(deny file-write* (subpath (param "P0")))(allow file-read-data file-write* (subpath (param "P1")))',
  ]);
});

it('in the person’s pi, the model destroys its own stash and ignored files, and not theirs', async () => {
  const project = adopted({ files: { '.gitignore': 'data*/\n' } }).write({ 'lib/greet.js': '// theirs\n' });
  project.git('stash', '-qm', 'theirs');
  const pi = await Pi.start(project);
  passes(await pi.sh('echo 1 > lib/greet.js; git stash -q; mkdir data1; echo 1 | cp /dev/stdin data1/a.db'));
  project.write({ 'data2/a.db': 'theirs' });
  passes(await pi.sh('git stash drop && rm -rf data1'));
  for (const command of ['git stash drop', 'rm -rf data2'])
    expect(fails(await pi.sh(command))).toMatch(/no copy is kept/);
  expect([project.git('stash', 'list'), project.read('data2/a.db')]).toEqual([
    expect.stringMatching(/theirs$/),
    'theirs',
  ]);
});
