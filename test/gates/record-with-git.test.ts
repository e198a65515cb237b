import fc from 'fast-check';
import { beforeAll, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { backstop } from '../../src/proof/ci/backstop.ts';
import { append } from '../../src/ticket/append.ts';
import { verifyLedger } from '../../src/ticket/ledger.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { Engine } from '../engine.ts';
import { BASE, Project, ran, TOKEN, testFile, workspace } from '../support.ts';

const IDS = ['T1', 'T2', 'T3'];
const ticketOf = (id) => ({ id, title: id, scope: [`lib/${id}.js`], rails: [`rails/${id}.test.js`] });
let origin: Project;

/** Each ticket is built on a `main` of its own, in two commits, and kept as a tag. */
beforeAll(async () => {
  const engine = await Engine.start(BASE, ticketOf('T1'));
  const { project, ws, host } = engine;
  project.git('tag', 'start');
  project.git('checkout', '-qB', 'main');
  for (const id of IDS) {
    if (id !== 'T1') {
      applyChange(ws, { operation: 'create', ticket: ticketOf(id) });
      await triage(host, 'bounded', id);
    }
    const test = testFile(`import { id } from '../lib/${id}.js';`, `test('${id}', () => assert.equal(id, '${id}'));`);
    await engine.passes({ [`rails/${id}.test.js`]: test });
    project.commit(`Rails of ${id}`);
    await engine.passes({ [`lib/${id}.js`]: `export const id = '${id}';\n` });
    await engine.accepted();
    project.commit(`Code of ${id}`).git('tag', id);
    project.git('reset', '-q', '--hard', 'start');
  }
  origin = project;
}, 180_000);

function cloneAt(ref) {
  const clone = new Project(scratchFolder());
  clone.git('clone', '-q', origin.dir, '.');
  clone.configure().git('reset', '-q', '--hard', ref);
  clone.git('checkout', '-qb', 'change');
  return clone;
}

const remarks = async (project, level) =>
  (await backstop(workspace(project), 'main', [])).filter((remark) => remark.level === level).map(({ text }) => text);
const segmentsOf = (project, id) => project.git('ls-files', `.adlc/manifest.d/${id.toLowerCase()}-*`).split('\n');

const WAYS_IN = {
  merge: (project, id) => project.git('merge', '--no-ff', '--no-edit', id),
  pick: (project, id) => project.git('cherry-pick', `start..${id}`),
  rebase: (project, id) => {
    project.git('reset', '--hard', id);
    project.git('rebase', 'main');
  },
  squash: (project, id) => {
    project.git('merge', '--squash', id);
    project.commit(id);
  },
  amend: (project, id) => {
    project.git('cherry-pick', `${id}~`);
    project.git('cherry-pick', '-n', id);
    project.git('commit', '--amend', '--no-edit');
  },
};

it('tickets land and are reverted in any order and any way, with no conflict, and CI passes', async () => {
  const move = fc.record({ id: fc.constantFrom(...IDS), way: fc.constantFrom(...Object.keys(WAYS_IN)) });
  await fc.assert(
    fc.asyncProperty(fc.array(move, { minLength: 4, maxLength: 5 }), async (moves) => {
      const project = cloneAt('start');
      const [landed, reverted] = [new Map(), new Set()];
      for (const { id, way } of moves) {
        if (reverted.has(id)) continue;
        const before = project.git('rev-parse', 'HEAD');
        if (landed.has(id)) {
          const commits = project.git('rev-list', '--first-parent', landed.get(id)).split('\n');
          project.git('revert', '--no-edit', '-m', '1', ...commits);
          reverted.add(id);
        } else WAYS_IN[way](project, id);
        landed.set(id, `${before}..${project.git('rev-parse', 'HEAD')}`);
        expect([await remarks(project, 'error'), verifyLedger(workspace(project)).valid]).toEqual([[], true]);
        project.git('branch', '-f', 'main');
      }
    }),
    { numRuns: 6 },
  );
}, 180_000);

it.each([
  ['the record', (project) => project.git('rm', '-rq', '.adlc/evidence', ...segmentsOf(project, 'T1'))],
  ['the last segment', (project) => project.git('rm', '-q', segmentsOf(project, 'T1').at(-1))],
  [
    'the ticket, its record and its test',
    (project) => {
      project.git('rm', '-q', `.adlc/tickets/${shardName('T1')}`, 'rails/T1.test.js', ...segmentsOf(project, 'T1'));
      project.write({ 'lib/T1.js': `// Touched.\n${project.read('lib/T1.js')}` });
    },
  ],
])('removing %s while the code stays is no revert', async (_, remove) => {
  const project = cloneAt('T1');
  remove(project);
  expect(await remarks(project.commit('Hide'), 'error')).toContainEqual(expect.stringMatching(/rewritten or removed/));
});

it('reverting a commit that holds only entries hides them, and fails', async () => {
  const project = cloneAt('T1');
  append(workspace(project), [{ gate: 'note', ticket: 'T1' }]);
  project.commit('Note').git('revert', '--no-edit', 'HEAD');
  expect(await remarks(project, 'error')).toEqual([expect.stringMatching(/rewritten or removed/)]);
});

it('a ticket that is still being built gets a warning, and fails once it is marked completed', async () => {
  const project = cloneAt('start');
  project.git('merge', 'T1~');
  expect(await remarks(project, 'warning')).toEqual([expect.stringMatching(/T1 is still in P4/)]);
  project.write({ [`.adlc/tickets/${shardName('T1')}`]: { ...ticketOf('T1'), completed: true } }).commit('Close');
  expect(await remarks(project, 'error')).toEqual([expect.stringMatching(/no acceptance/)]);
});

it('one ticket that moves on in two clones merges', async () => {
  const [ours, theirs] = [cloneAt('T1~'), cloneAt('T1~')];
  for (const clone of [ours, theirs]) {
    ran(clone, 'rollback P3 --ticket T1 --yes');
    clone.commit('Back');
  }
  ours.git('pull', '--no-rebase', '--no-edit', theirs.dir, 'change');
  expect([ours.status('T1').phase, await remarks(ours, 'error')]).toEqual(['P3', []]);
});

it('a segment that is broken on the trunk spoils its own ticket only, and can be mended', async () => {
  const project = cloneAt('T1');
  const path = segmentsOf(project, 'T1').at(-1);
  const sound = project.read(path);
  project.write({ [path]: sound.replace('"ts":"20', '"ts":"19') }).commit('Break');
  project.git('branch', '-f', 'main');
  project.git('merge', '--no-edit', 'T2');
  expect([await remarks(project, 'error'), await remarks(project, 'warning')]).toEqual([
    [],
    [expect.stringContaining(path)],
  ]);
  ran(project, 'report --ticket T2');
  ran(project, 'report --ticket T1', 2);
  expect(ran(project, 'gate-manifest verify', 2)).toContain(path);
  expect(await remarks(project.write({ [path]: sound }).commit('Mend'), 'error')).toEqual([]);
});

it('verify masks a token that a failing test prints', () => {
  const project = cloneAt('T1').write({ 'lib/T1.js': `export const id = '${TOKEN}';\n` });
  const printed = ran(project.commit('Break'), 'verify --base origin/main', 2);
  expect([printed.includes(TOKEN), printed.includes('[redacted secret: github]')]).toEqual([false, true]);
});
