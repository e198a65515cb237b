import { chmodSync, readdirSync, readlinkSync, statSync, symlinkSync } from 'node:fs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Project } from '../../scripts/harness/project.ts';
import { putAside } from '../../src/flow/decisions/tickets.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { baselineOf, readFromTree, restoreFromTree, takeCheckpoint } from '../../src/repo/checkpoint.ts';
import { changedPaths, workTree } from '../../src/repo/tree.ts';
import { workspaceAt } from '../../src/repo/workspace.ts';
import { renderPatches } from '../../src/review/patch.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { pruneCopies } from '../../src/ticket/unused-copies.ts';
import { Engine } from '../engine.ts';

it('a restore gives back the very bytes, through filters and CRLF, and git’s own files stay as they are', async () => {
  const project = Project.create({ '.gitattributes': '*.secret filter=swap\n*.txt text eol=lf\n' });
  for (const side of ['clean', 'smudge']) project.git('config', `filter.swap.${side}`, 'tr ab ba');
  project.write({ 'old.secret': 'aab\n', 'run.sh': 'true\n' }).commit('More');
  const files = { 'old.secret': 'aab\n', 'new.secret': 'abb\n', 'mixed.txt': 'a\r\nb\n', 'run.sh': 'true\n' };
  symlinkSync('mixed.txt', project.write(files).path('link'));
  const gitFiles = () => [project.git('count-objects'), project.git('for-each-ref'), project.read('.git/index')];
  const [ws, before] = [workspaceAt(project.dir, {}), gitFiles()];

  const { tree } = await baselineOf(ws, await takeCheckpoint(ws), undefined);
  project.write({ 'old.secret': 'x\n', 'new.secret': undefined, 'mixed.txt': 'y\n', link: undefined, added: 'z\n' });
  chmodSync(project.path('run.sh'), 0o755);
  const now = await workTree(ws);
  expect(String((await readFromTree(ws, now, ['added'], 100)).get('added'))).toBe('z\n');
  expect(await renderPatches(ws, tree, now, changedPaths(tree, now))).toHaveLength(6);

  expect(await restoreFromTree(ws, tree, changedPaths(tree, now))).toEqual([]);
  expect(Object.keys(files).map((path) => project.read(path))).toEqual(Object.values(files));
  expect([readlinkSync(project.path('link')), statSync(project.path('run.sh')).mode & 0o111]).toEqual(['mixed.txt', 0]);
  expect([project.read('added'), ...gitFiles()]).toEqual([undefined, ...before]);
});

const start = () =>
  Engine.start(
    { 'lib/a.js': 'a\n' },
    { scope: ['lib/**'], rails: [] },
    { route: 'trivial', settings: { test: 'true' } },
  );
const copies = ({ project }) =>
  readdirSync(project.path('.git/adlc-pi/blobs')).map((name) => project.read(`.git/adlc-pi/blobs/${name}`));

async function finish(engine) {
  await engine.passes({ 'lib/a.js': 'built\n' });
  expect(copies(engine)).toContain('built\n');
  for (let steps = 0; steps < 4 && engine.status.phase !== 'done'; steps++) await engine.next();
  expect(engine.status.phase).toBe('done');
}

it('a done ticket’s copies go at once, and its lists after a month', async () => {
  const engine = await start();
  await finish(engine);
  expect(copies(engine)).toEqual([]);
  const { checkpoint } = requireTicket(engine.ws, 'T1').steps.findLast((step) => step.checkpoint?.overlay);
  engine.project.write({ 'lib/a.js': 'later\n' });
  const { tree, complete } = await baselineOf(engine.ws, checkpoint, undefined);
  expect(complete).toBe(true);

  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 31 * 24 * 3600 * 1000 });
  onTestFinished(() => vi.useRealTimers());
  await pruneCopies(engine.ws);
  expect((await baselineOf(engine.ws, checkpoint, undefined)).complete).toBe(false);
  const gone = new Map(tree).set('lib/a.js', `100644:${'1'.repeat(40)}`);
  expect(await restoreFromTree(engine.ws, gone, ['lib/a.js'])).toEqual(['lib/a.js']);
  expect(engine.project.read('lib/a.js')).toBe('later\n');
});

it.for([
  ['here', (project) => project.commit('Begin')],
  ['on another branch', (project) => project.commit('Begin').git('checkout', '-qb', 'next', 'main')],
  ['in an older stash', (project) => [project.git('stash', '-u'), project.write({ x: '' }).git('stash', '-u')]],
])('the copies of a ticket that is open %s stay', async ([, leave]) => {
  const engine = await start();
  await engine.passes({ 'lib/a.js': 'unfinished\n' });
  putAside(engine.host);
  leave(engine.project);
  applyChange(engine.ws, { operation: 'create', ticket: { id: 'T2', title: 'Next', scope: ['lib/**'], rails: [] } });
  await triage(engine.host, 'trivial', 'T2');
  engine.project.write({ 'lib/a.js': 'unneeded\n' });
  await takeCheckpoint(engine.ws);
  await pruneCopies(engine.ws);
  expect(copies(engine)).toEqual(['unfinished\n']);
});
