// The project's formatter, hooks and commit habits, and a commit that is finished by asking again.
import { chmodSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { advance } from '../../src/flow/advance.ts';
import { propose } from '../../src/flow/decisions/proposal.ts';
import { commitMessage } from '../../src/repo/commit-message.ts';
import { Engine } from '../engine.ts';
import { BASE, Project, RAIL, RAIL_TEXT, ran, SHOUT, TICKET, workspace } from '../support.ts';

const TRIM =
  'for f; do sed "s/ *$//" "$f" > "$f.log"; cmp -s "$f" "$f.log" || { cat "$f.log" > "$f"; did=1; }; rm "$f.log"; done\n';
const FILES = { 'lib/a.txt': 'old\n', 'lib/messy.txt': 'messy  \n', 'mine.txt': 'one\n', 'trim.sh': TRIM };
/** As the pre-commit framework does, it fails when it has mended a file. */
const MENDS_AND_FAILS = 'set -- $(git diff --cached --name-only -- lib rails)\n. ./trim.sh\ntest -z "$did"';

const start = (settings) =>
  Engine.start(FILES, { scope: ['lib/**'] }, { route: 'trivial', settings: { test: 'true', ...settings } });

function hook(project, name, body) {
  project.write({ [`.git/hooks/${name}`]: `#!/bin/sh\n${body}\n` });
  chmodSync(project.path(`.git/hooks/${name}`), 0o755);
}

describe('before the tests', () => {
  it('the formatter takes the ticket’s files, but not one that the project does not keep formatted', async () => {
    const engine = await start({ format: 'sh trim.sh' });
    await engine.passes({ 'lib/a.txt': 'old\nnew  \n', 'lib/b.txt': 'b  \n', 'lib/messy.txt': 'messy  \nmore\n' });
    expect(['a', 'b', 'messy'].map((name) => engine.project.read(`lib/${name}.txt`))).toEqual([
      'old\nnew\n',
      'b\n',
      'messy  \nmore\n',
    ]);
  });

  it('a hook mends the ticket’s files, and cannot reach the person’s files, index or stash', async () => {
    const { project, host } = await start();
    project.write({ 'mine.txt': 'stashed\n' }).git('stash', '-q', '--', 'mine.txt');
    project.write({ 'mine.txt': 'staged\n' }).git('add', 'mine.txt');
    project.write({ 'mine.txt': 'edited\n', 'lib/a.txt': 'new  \n' });
    hook(project, 'pre-commit', `git stash clear; git rm -qf mine.txt\n${MENDS_AND_FAILS}`);
    const { holds } = await advance(host);
    expect(holds.map(({ kind }) => kind)).not.toContain('hook-refused');
    expect([project.read('lib/a.txt'), project.read('mine.txt')]).toEqual(['new\n', 'edited\n']);
    expect(['stash:mine.txt', ':mine.txt'].map((name) => project.git('show', name).trim())).toEqual([
      'stashed',
      'staged',
    ]);
  });

  it('a hook’s refusal holds the gate with its words, also for files that are committed already', async () => {
    const engine = await start();
    const { project, host } = engine;
    project.write({ 'lib/a.txt': 'debugger\n' }).commit('Work');
    hook(project, 'pre-commit', '! git diff --cached | grep +debugger');
    expect((await advance(host)).holds).toMatchObject([
      { kind: 'hook-refused', waivable: true, message: expect.stringContaining('+debugger') },
    ]);
    await engine.passes({ 'lib/a.txt': 'new\n' });
  });

  it('a hook does not run again on content that it passed', async () => {
    const engine = await start({ checks: ['false'] });
    const { project } = engine;
    hook(project, 'pre-commit', `echo ran >> ${project.path('.git/runs')}`);
    project.write({ 'lib/a.txt': 'new\n' });
    for (const _ of [1, 2]) expect((await advance(engine.host)).ok).toBe(false);
    expect(project.read('.git/runs')).toBe('ran\n');
  });

  it('a hook mends the rails before they freeze, proposed ones too, and its refusal holds nothing then', async () => {
    const engine = await Engine.start({ ...BASE, 'trim.sh': TRIM }, TICKET);
    hook(engine.project, 'pre-commit', `${MENDS_AND_FAILS} && test -f lib/shout.js`);
    await engine.passes({ [RAIL]: RAIL_TEXT.replace('\n', '  \n') });
    expect(engine.project.read(RAIL)).toBe(RAIL_TEXT);
    const files = [{ path: RAIL, content: `${RAIL_TEXT}// More.  \n` }];
    await propose(engine.host, { reason: 'More.', files }, engine.project.dir);
    expect(engine.project.read(RAIL)).toBe(`${RAIL_TEXT}// More.\n`);
    await engine.passes({ 'lib/shout.js': SHOUT });
  });
});

describe('accept --commit', () => {
  async function reviewed(text = 'new\n') {
    const engine = await start();
    await engine.passes({ 'lib/a.txt': text, 'lib/b.txt': 'b\n' });
    await engine.passes();
    return engine.project;
  }
  const ACCEPT = 'accept --commit --yes';
  const commits = (project) => Number(project.git('rev-list', '--count', 'main..HEAD'));

  function finishes(project, args = ACCEPT) {
    for (const _ of [1, 2]) ran(project, args);
    expect([commits(project), project.git('status', '--porcelain')]).toEqual([1, '']);
  }

  it.each([
    ['a locked index', '.git/index.lock', ''],
    ['a merge in progress', '.git/MERGE_HEAD', `${'a'.repeat(40)}\n`],
  ])('exits 2 on %s, commits nothing, and is finished later', async (_, path, content) => {
    const project = (await reviewed()).write({ [path]: content });
    ran(project, ACCEPT, 2);
    expect([commits(project), project.git('diff', '--cached', '--name-only')]).toEqual([0, '']);
    finishes(project.write({ [path]: undefined }));
  });

  it.each(['pre-commit', 'post-commit'])('is finished after a kill during %s', async (name) => {
    const project = await reviewed();
    hook(project, name, 'rm "$0"; kill -9 $(ps -o ppid= -p $PPID)');
    expect(project.cli(ACCEPT).code).not.toBe(0);
    finishes(project);
  });

  it('says so when the commit is made and the index is locked after it', async () => {
    const project = await reviewed();
    hook(project, 'post-commit', ': > .git/index.lock');
    expect(ran(project, ACCEPT, 2)).toContain('Committed as');
    finishes(project.write({ '.git/index.lock': undefined }));
  });

  it('takes the person’s message after a refusal, and never an edit made since', async () => {
    const project = await reviewed();
    hook(project, 'commit-msg', 'grep -q ^Mine "$1"');
    ran(project, ACCEPT, 2);
    const again = ['accept', '--message', 'Mine', '--yes'];
    expect(ran(project.write({ 'lib/a.txt': 'unreviewed\n' }), again, 2)).toContain('lib/a.txt');
    finishes(project.write({ 'lib/a.txt': 'new\n' }), again);
    expect(project.git('log', '-1', '--format=%B').trim()).toBe('Mine\n\nADLC-Ticket: T1');
  });

  it('tries again after a hook that mends and fails, and names what it changed', async () => {
    const project = await reviewed('new  \n');
    hook(project, 'pre-commit', MENDS_AND_FAILS);
    expect(ran(project, ACCEPT)).toContain('changed or added lib/a.txt');
    expect(project.git('show', 'HEAD:lib/a.txt').trim()).toBe('new');
  });

  it('commits a ticket that was only accepted', async () => {
    const project = await reviewed();
    ran(project, 'accept --yes');
    finishes(project);
  });
});

describe('the message', () => {
  const COMMITLINT = { 'commitlint.config.js': "export default { extends: ['@commitlint/config-conventional'] };" };
  const RULES = {
    '.commitlintrc.yml': 'rules:\n  type-enum: [2, always, [feature, bugfix]]\n  scope-empty:\n  - 2\n  - never\n',
  };
  const SIGNED = '\n\nSigned-off-by: A <a@example.com>';

  it.each([
    [{}, [], 'Add a thing.', 'Add a thing'],
    [COMMITLINT, [], 'API calls crash', 'fix: api calls crash'],
    [COMMITLINT, [], 'docs: say more', 'docs: say more'],
    [COMMITLINT, [], 'Word '.repeat(16), `feat: word${' Word'.repeat(12)}`],
    [RULES, [], 'Fix it', 'bugfix(net): Fix it'],
    [{}, ['feat(a): one', 'fix(b): two'], 'Shout', 'feat(net): shout'],
    [{}, ['io: one', 'os: two'], 'Close it', 'net: close it'],
    [{}, ['[AB-1] One', '[AB-2] Two'], 'Shout', '[AB-7] Shout'],
  ])('with %j and the log %j, "%s" is "%s"', (files, log, title, subject) => {
    const project = Project.create({ a: '', ...files });
    for (const message of log) project.git('commit', '--allow-empty', '-qm', message);
    const lines = commitMessage(workspace(project), { id: 'AB-7', title, paths: ['src/net/a.js'] }).split('\n');
    expect([lines[0], lines.at(-2)]).toEqual([subject, 'ADLC-Ticket: AB-7']);
  });

  it('is signed off where the log is, in one block of trailers', () => {
    const project = Project.create({ a: '' });
    for (const subject of ['One', 'Two']) project.git('commit', '--allow-empty', '-qm', subject + SIGNED);
    expect(commitMessage(workspace(project), { id: 'T1', title: 'A', message: 'Mine\n\nRefs: 1' })).toMatch(
      /^Mine\n\nRefs: 1\nADLC-Ticket: T1\nSigned-off-by: .+ <.+>\n$/,
    );
  });
});
