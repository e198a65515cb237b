// A worker's repository, and what reaches the person's from it.
import { execFileSync } from 'node:child_process';
import { chmodSync, statSync } from 'node:fs';
import { describe, expect, it, vi } from 'vitest';
import { ticketFor } from '../../scripts/harness/backlog.ts';
import { Project, scratchFolder } from '../../scripts/harness/project.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { acceptAndMerge } from '../../src/flow/work/merge.ts';
import { Claim } from '../../src/flow/work/worktree.ts';
import { noteCommits } from '../../src/repo/attribution.ts';
import { createClone } from '../../src/repo/clone.ts';
import { begun, built, checkoutAt, checkoutOf, night } from '../checkout.ts';
import { Engine } from '../engine.ts';
import { lacks } from '../tools.ts';

const merges = async ({ host }, id) =>
  expect((await acceptAndMerge(host, id)).text).toBe(`${id} is accepted, and merged into main.`);

function withOrigin({ project }) {
  const origin = new Project(scratchFolder());
  origin.git('init', '--quiet', '--bare', '--initial-branch=main');
  project.git('remote', 'add', 'origin', origin.dir);
  project.git('push', '--quiet', '--set-upstream', 'origin', 'main');
  return origin;
}

function cloneOf({ dir }, ...flags) {
  const project = new Project(scratchFolder());
  project.git('clone', '--quiet', ...flags, `file://${dir}`, '.');
  return checkoutAt(project.configure());
}

it('a worker’s git changes nothing of the person’s, cannot push, and outlives their gc', async () => {
  const checkout = checkoutOf({ a: {} }, {}, { 'notes.txt': 'old\n' });
  const [{ project }, origin] = [checkout, withOrigin(checkout)];
  project.write({ 'notes.txt': 'half done\n' }).git('stash');
  project.write({ 'dropped.txt': 'only here\n' }).commit('Dropped later');
  const worker = (await begun(checkout, 'a')).project;
  const theirs = () => [
    project.git('for-each-ref'),
    project.git('stash', 'list'),
    project.read('.git/config'),
    origin.git('for-each-ref'),
  ];
  const before = theirs();
  for (const args of ['stash clear', 'branch -f main HEAD~1', 'tag v9', 'config user.name Worker', 'gc -q'])
    worker.git(...args.split(' '));
  for (const place of ['origin', origin.dir, project.dir])
    expect(() => worker.git('push', place, 'HEAD:refs/heads/x')).toThrow();
  expect(theirs()).toEqual(before);

  for (const args of ['reset -q --hard HEAD~1', 'stash clear', 'reflog expire --expire=now --all', 'gc -q --prune=now'])
    project.git(...args.split(' '));
  expect([worker.git('show', 'HEAD:dropped.txt'), worker.git('fsck', '--no-dangling')]).toEqual(['only here', '']);
});

it('the branch is one commit with nothing that was removed again, until it is pushed or committed on', async () => {
  const checkout = checkoutOf({ a: { scope: ['lib/**'] } });
  const { project } = checkout;
  withOrigin(checkout);
  const engine = await begun(checkout, 'a');
  const log = () => project.git('log', '--format=%an: %s', 'main..adlc/a').split('\n');
  engine.project.write({ 'lib/scratch.txt': 'gone-by-morning\n', 'lib/.env': 'A=b\n' }).commit('wip');
  noteCommits(engine.ws, 'a', [{ id: engine.project.git('rev-parse', 'HEAD') }]);
  await engine.stop();
  expect(project.git('ls-tree', '--name-only', 'adlc/a:lib')).toBe('scratch.txt');
  engine.project.write({ 'lib/scratch.txt': undefined, 'lib/.env': undefined, 'lib/a.js': 'a\n' });
  await engine.stop();
  expect([log(), project.git('log', '--all', '-Sgone-by-morning')]).toEqual([['Sample: Add a()'], '']);

  project.git('push', '--quiet', 'origin', 'adlc/a');
  const mate = cloneOf({ dir: project.git('remote', 'get-url', 'origin') }, '--branch=adlc/a').project;
  mate.git('config', 'user.name', 'Mate');
  mate.write({ 'lib/mate.js': 'mate\n' }).commit('Add more').git('push', '--quiet');
  engine.project.write({ 'lib/a.js': 'later\n' });
  project.git('fetch', '--quiet');
  await night(checkout);
  project.git('push', '--quiet', 'origin', 'adlc/a');
  expect(['lib/a.js', 'lib/mate.js'].map((path) => project.git('show', `adlc/a:${path}`))).toEqual(['later', 'mate']);
  expect(log()).toEqual(['Sample: Add a()', 'Mate: Add more', 'Sample: Add a()']);
});

it('a commit of the branch that the person has amended is taken up, and stays', async () => {
  const checkout = checkoutOf({ a: {} });
  const { project } = checkout;
  const engine = await begun(checkout, 'a');
  engine.project.write({ 'lib/a.js': 'a\n' });
  await engine.stop();
  project.git('switch', '--quiet', 'adlc/a');
  project.write({ 'lib/a.js': 'amended\n' }).git('commit', '--quiet', '--all', '--amend', '--message=Mine');
  project.git('switch', '--quiet', 'main');
  await night(checkout);
  expect([engine.project.read('lib/a.js'), project.git('log', '--format=%s', 'main..adlc/a')]).toEqual([
    'amended\n',
    'Mine',
  ]);
});

it('a ticket that another machine has pushed, or merged, is not built again', async () => {
  const checkout = checkoutOf({ a: {}, b: {} });
  const there = cloneOf(withOrigin(checkout));
  await built(there, 'a');
  await built(there, 'b');
  await merges(there, 'b');
  there.project.git('push', '--quiet', 'origin', 'main', 'adlc/a');
  checkout.project.git('fetch', '--quiet');
  expect(await night(checkout)).toMatchObject({
    a: { waiting: 'acceptance', cause: null },
    b: { worktree: null, cause: 'origin/main has its work already. Pull or merge that.' },
  });
  expect(checkout.project.git('rev-parse', 'adlc/a')).toBe(there.project.git('rev-parse', 'adlc/a'));
  await merges(checkout, 'a');
});

it('a linked worktree of version 0.2.0 becomes a repository, with its uncommitted work, and goes on', async () => {
  const checkout = checkoutOf({ a: { scope: ['lib/**'] } });
  const { project, ws } = checkout;
  const claim = new Claim(ws, ticketFor('a'));
  project.git('worktree', 'add', '--quiet', '-b', 'adlc/a', claim.record.path);
  claim.release({ stage: 'installed' });
  const linked = new Engine(new Project(claim.record.path));
  await triage(linked.host, 'trivial', 'a');
  linked.project.write({ 'lib/scratch.txt': 'gone-by-morning\n' }).commit('wip');
  linked.project.write({ 'lib/scratch.txt': undefined }).commit('wip');
  await linked.passes({ 'lib/a.js': 'a\n' });
  await linked.passes();
  project.write({ 'lib/other.js': '' }).git('add', '--all');
  project.git('commit', '--quiet', '--amend', '--no-edit');

  expect((await night(checkout)).a).toMatchObject({ waiting: 'acceptance', cause: null });
  expect(statSync(linked.project.path('.git')).isDirectory()).toBe(true);
  expect([
    project.git('log', '--all', '-Sgone-by-morning'),
    project.git('rev-list', '--count', 'main..adlc/a'),
  ]).toEqual(['', '1']);
  await merges(checkout, 'a');
  expect([project.read('lib/a.js'), project.git('branch')]).toEqual(['a\n', '* main']);
});

describe('a checkout', () => {
  const copyOf = async ({ project, ws }) =>
    new Project((await createClone(ws, scratchFolder(), project.git('rev-parse', 'HEAD'))).root);

  it.skipIf(lacks('git-crypt'))('with git-crypt is readable to its worker, and lands encrypted', async () => {
    const checkout = checkoutOf({ a: { scope: ['lib/**'] } }, { test: 'grep -q plain lib/old.key' });
    const { project } = checkout;
    project.git('crypt', 'init');
    project.write({ '.gitattributes': 'lib/*.key filter=git-crypt\n', 'lib/old.key': 'plain\n' }).commit('Encrypt');
    await built(checkout, 'a', { files: { 'lib/old.key': 'plain, and longer\n' } });
    await merges(checkout, 'a');
    expect(project.read('lib/old.key')).toBe('plain, and longer\n');
    expect(project.git('cat-file', 'blob', 'HEAD:lib/old.key')).toContain('GITCRYPT');
  });

  it.skipIf(lacks('git-lfs'))('with LFS gives its worker the files, and gets the new ones', async () => {
    const checkout = checkoutOf({ a: { scope: ['lib/**'] } }, { test: 'grep -q large lib/old.bin' });
    const { project } = checkout;
    project.git('lfs', 'install', '--local');
    project.write({ '.gitattributes': '*.bin filter=lfs -text\n', 'lib/old.bin': 'large\n' }).commit('Track');
    await built(checkout, 'a', { files: { 'lib/new.bin': 'larger\n' } });
    await merges(checkout, 'a');
    expect([project.read('lib/new.bin'), project.git('show', 'HEAD:lib/new.bin')]).toEqual([
      'larger\n',
      expect.stringContaining('oid sha256'),
    ]);
  });

  it('with a submodule gives it to its worker, and to the merge', async () => {
    const checkout = checkoutOf({ a: {} }, { test: 'test -e vendor/lib/file.txt' });
    const { dir } = Project.create({ 'file.txt': 'shared\n' });
    checkout.project.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '--quiet', dir, 'vendor/lib');
    checkout.project.commit('Add a submodule');
    await built(checkout, 'a');
    await merges(checkout, 'a');
  });

  it('with a submodule takes no ticket that changed files inside it', async () => {
    const checkout = checkoutOf({ a: { scope: ['lib/**', 'vendor/**'] } });
    const { dir } = Project.create({ 'file.txt': 'shared\n' });
    checkout.project.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '--quiet', dir, 'vendor/lib');
    const head = checkout.project.commit('Add a submodule').git('rev-parse', 'HEAD');
    const { project } = await built(checkout, 'a', { files: { 'vendor/lib/file.txt': 'changed\n' } });
    expect((await acceptAndMerge(checkout.host, 'a')).text).toContain('vendor/lib/file.txt inside a submodule');
    expect([checkout.project.git('rev-parse', 'HEAD'), project.read('vendor/lib/file.txt')]).toEqual([
      head,
      'changed\n',
    ]);
  });

  it('keeps the forge’s token from a filter that a worker has set', async () => {
    const worker = await begun(checkoutOf({ a: {} }), 'a');
    const seen = worker.project.path('.git/seen');
    worker.project.git('config', 'filter.own.clean', `echo "[$GITEA_TOKEN]" >> ${seen}; cat`);
    worker.project.write({ '.git/info/attributes': 'lib/* filter=own\n', 'lib/a.js': 'a\n' });
    vi.stubEnv('GITEA_TOKEN', 'made-up-token');
    await worker.stop().finally(vi.unstubAllEnvs);
    expect(worker.project.read('.git/seen')).toMatch(/^(\[\]\n)+$/);
  });

  it('that is shallow, partial and sparse has its ticket built and merged', async () => {
    const { project } = checkoutOf({ a: {} }, {}, { 'far/file.txt': 'far\n' });
    project.git('config', 'uploadpack.allowFilter', 'true');
    const checkout = cloneOf(project, '--depth=1', '--filter=blob:none', '--sparse');
    checkout.project.git('sparse-checkout', 'set', '.adlc', 'lib');
    expect((await built(checkout, 'a')).project.read('far/file.txt')).toBeUndefined();
    await merges(checkout, 'a');
    expect(checkout.project.git('ls-tree', '--name-only', 'HEAD', 'far', 'lib')).toBe('far\nlib');
  });

  it('lends its worker the hooks that judge a commit, and no credential', async () => {
    const checkout = checkoutOf({});
    const { project } = checkout;
    for (const name of ['pre-commit', 'post-commit']) {
      project.write({ [`.git/hooks/${name}`]: '#!/bin/sh\nexit 1\n' });
      chmodSync(project.path(`.git/hooks/${name}`), 0o755);
    }
    project.git('config', 'http.extraHeader', 'Authorization: made-up');
    const copy = await copyOf(checkout);
    expect(() => copy.commit('Refused')).toThrow();
    expect([copy.read('.git/hooks/post-commit'), copy.git('config', '--list')]).toEqual([
      undefined,
      expect.not.stringContaining('made-up'),
    ]);
  });

  it.skipIf(lacks('ssh-keygen'))('that signs has the commit that lands signed, and no other', async () => {
    const checkout = checkoutOf({ a: {} });
    const [{ project }, key] = [checkout, `${scratchFolder()}/key`];
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
    for (const setting of [
      ['gpg.format', 'ssh'],
      ['user.signingKey', key],
      ['commit.gpgSign', 'true'],
    ])
      project.git('config', ...setting);
    const isSigned = (ref) => project.git('cat-file', 'commit', ref).includes('gpgsig');
    await built(checkout, 'a');
    expect(isSigned('adlc/a')).toBe(false);
    expect(project.cli('accept --ticket a --commit --yes').code).toBe(0);
    expect(isSigned('adlc/a')).toBe(true);
    await merges(checkout, 'a');
    expect(isSigned('main')).toBe(true);
  });
});
