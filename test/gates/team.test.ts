// Tickets beside other people: their branches, their approvals and their formatters.

import { spawnSync } from 'node:child_process';
import { expect, it } from 'vitest';
import { CLEAN_ENV, Project } from '../../scripts/harness/project.ts';
import { next, rollback } from '../../src/flow/next.ts';
import { backstop } from '../../src/proof/ci/backstop.ts';
import { sortKeys } from '../../src/repo/json.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { readFindingsFile, recordFinding } from '../../src/review/findings-file.ts';
import { takeFreeze } from '../../src/tests/freeze.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { recordSteps } from '../../src/ticket/steps.ts';
import { init } from '../../ui/setup/init.ts';
import { Engine } from '../engine.ts';

const RAIL = 'rails/all.sh';
const check = (name) => `test -f lib/${name} || exit 1\n`;
const OLD = check('old');
const FILES = { 'lib/old': '', [RAIL]: OLD, 'rails/other.sh': 'true\n' };
const TERMS = { scope: ['lib/**'], rails: ['rails/**'] };

async function built(prepare) {
  const engine = await Engine.start(FILES, TERMS, { settings: { test: `sh ${RAIL}` }, prepare });
  await engine.passes({ [RAIL]: OLD + check('ours') });
  await engine.passes({ 'lib/ours': 'one\n' });
  return engine;
}

/** The remark on a ticket that is still being built. It names no file. */
const UNDER_WAY = 'warning undefined';

async function remarks(project, files = {}, env = {}) {
  project.write(files).commit('Work');
  const found = await backstop(openWorkspace(project.dir, env), 'main', []);
  return found.map(({ level, file }) => `${level} ${file}`);
}

function onMain(project, files) {
  project.commit('Work').git('checkout', '-q', 'main');
  project.write(files).commit('Upstream').git('checkout', '-q', 'work');
}

it('a rail may be merged with the base branch’s tests, even in a squash, but not weakened', async () => {
  const { project } = await built();
  onMain(project, { [RAIL]: OLD + check('theirs') });
  project.git('merge', '-q', '-s', 'ours', '--no-edit', 'main');
  expect(await remarks(project)).toEqual([`warning ${RAIL}`, UNDER_WAY]);
  project.git('reset', '--soft', 'main');
  expect(await remarks(project, { [RAIL]: OLD + check('theirs') + check('ours') })).toEqual([UNDER_WAY]);
  expect(await remarks(project, { [RAIL]: OLD + check('theirs') })).toEqual([`error ${RAIL}`, UNDER_WAY]);
  expect(await remarks(project, { [RAIL]: check('theirs') + check('ours') })).toEqual([`error ${RAIL}`, UNDER_WAY]);
});

it('P3 excuses the base ticket’s rails that it wrote, and no others', async () => {
  const engine = await Engine.start(FILES, TERMS, {
    settings: { test: `sh ${RAIL}` },
    prepare: (project) => project.write({ '.adlc/tickets.json': { tickets: [{ id: 'T0', title: 'Old', ...TERMS }] } }),
  });
  await engine.passes({ [RAIL]: OLD + check('ours') });
  const { project, ws } = engine;
  expect(await remarks(project)).toEqual([`warning ${RAIL}`, UNDER_WAY]);
  const active = requireTicket(ws);
  project.write({ 'rails/other.sh': '', [RAIL]: '' });
  const freeze = await takeFreeze(ws, active.ticket, active.snapshot.context.freeze);
  await recordSteps(ws, active, [{ type: 'person.waived', waivers: [], freeze }]);
  expect(await remarks(project)).toEqual([`error ${RAIL}`, 'error rails/other.sh', UNDER_WAY]);
});

it('source that differs from what was accepted is named, and the base branch’s changes are not', async () => {
  const engine = await built();
  await engine.accepted();
  const { project } = engine;
  onMain(project, { 'lib/old': 'new\n' });
  project.git('merge', '-q', '--no-edit', 'main');
  expect(await remarks(project)).toEqual([]);
  expect(await remarks(project, { 'lib/ours': 'two\n', 'lib/more': '' })).toEqual([
    'warning lib/ours',
    'warning lib/more',
  ]);
});

it('the record holds after every JSON file is sorted and indented again', async () => {
  const engine = await built();
  await engine.accepted();
  const { project } = engine;
  for (const path of project.commit('Work').git('ls-files', '*.json').split('\n'))
    project.write({ [path]: JSON.stringify(sortKeys(JSON.parse(project.read(path))), null, '\t') });
  expect(await remarks(project)).toEqual([]);
  expect(project.cli('run p6 --ticket T1')).toMatchObject({ code: 0 });
});

it('a spec freezes with no white space left for a commit hook to trim', async () => {
  const engine = await Engine.start(FILES, TERMS, { route: 'substantial', settings: { test: `sh ${RAIL}` } });
  await engine.passes({ '.adlc/specs/T1.md': '## Criteria \r\n\r\n- voilà: exit code 0' });
  expect(engine.project.read('.adlc/specs/T1.md')).toBe('## Criteria\r\n\r\n- voilà: exit code 0\r\n');
});

it('a review with no model cannot run, and a rollback of the files closes the findings', async () => {
  const { ws, host, project } = await built();
  await expect(next({ ws })).rejects.toThrow(/needs a model/);
  const finding = { id: 'F1', lens: 'diff', severity: 'high', file: 'lib/ours', line: 1, title: 'Bad', advice: '' };
  await recordSteps(ws, requireTicket(ws), [{ type: 'review.found', findings: [finding], maxRounds: 5 }]);
  const open = () => requireTicket(ws).snapshot.context.findings.length;
  await rollback(host, { phase: 'P4' });
  expect(open()).toBe(1);
  await rollback(host, { phase: 'P3', files: true });
  expect([open(), project.read('lib/ours')]).toEqual([0, undefined]);
});

function setUp(files) {
  const project = Project.create(files);
  init(openWorkspace(project.dir, {}));
  project.commit('Set up').git('checkout', '-qb', 'work');
  return project;
}

it('a trust root needs its own owner, by the base branch’s file, in a merge queue too', async () => {
  const project = setUp({ CODEOWNERS: '* @ann\n/.adlc/ @bob\n' });
  const by = (...reviews) => ({
    ADLC_PR: JSON.stringify({ user: { login: 'cy' }, labels: [{ name: 'trust-root-change' }] }),
    ADLC_PR_REVIEWS: JSON.stringify(reviews.map(([login, state = 'APPROVED']) => ({ user: { login }, state }))),
  });
  const files = { '.adlc/config.json': {}, '.github/CODEOWNERS': '* @bob\n' };
  const levels = async (env) => (await remarks(project, files, env)).map((remark) => remark.split(' ')[0]);
  expect(await levels(by(['Bob']))).toEqual(['warning', 'error']);
  expect(await levels(by(['ann'], ['bob'], ['bob', 'CHANGES_REQUESTED']))).toEqual(['error', 'warning']);
});

it('with no ticket, a suppression passes if it gives its reason', async () => {
  const files = { 'a.ts': '// @ts-ignore the types lag\n', 'b.ts': '// @ts-ignore\n' };
  expect(await remarks(setUp({ 'README.md': '' }), files)).toEqual(['warning a.ts', 'error b.ts']);
});

it('findings from two branches merge', () => {
  const project = setUp({ 'README.md': '' });
  for (const branch of ['left', 'right']) {
    project.git('checkout', '-qb', branch, 'main');
    recordFinding(openWorkspace(project.dir, {}), { file: 'a', desc: branch });
    project.commit(branch);
  }
  project.git('merge', '-q', '--no-edit', 'left');
  const clone = project.write({ '.adlc/findings.jsonl': undefined });
  expect(readFindingsFile(openWorkspace(clone.dir, {})).findings.map(({ desc }) => desc)).toEqual(['left', 'right']);
});

it('init keeps formatters off .adlc/, and folds away the record alone', () => {
  const project = setUp({ 'biome.json': {}, '.prettierignore': 'dist\r\nout' });
  expect(init(openWorkspace(project.dir, {})).scaffold).toMatchObject({ created: [], updated: [] });
  expect(project.read('.prettierignore')).toBe('dist\r\nout\r\n\r\n# ADLC record\r\n.adlc/\r\n');
  expect(spawnSync('biome', ['check', '--write', '.'], { cwd: project.dir, env: CLEAN_ENV }).status).toBe(0);
  expect(project.git('status', '--porcelain', '.adlc')).toBe('');
  expect(project.git('ls-files', '.adlc/biome.json')).toBe('.adlc/biome.json');
  const isGenerated = (path) => project.git('check-attr', 'linguist-generated', `.adlc/${path}`).endsWith(': set');
  const record = ['manifest.d/a.jsonl', 'tickets/a.json', 'tickets.json', 'evidence/T1/packet.json'];
  expect([...record, 'specs/a.md', 'lessons/a.md', 'config.json'].filter(isGenerated)).toEqual(record);
  expect(project.git('check-attr', 'text', '.adlc/manifest.d/a.jsonl')).toMatch(/: unset$/);
});

it('init names a formatter that only the person can keep off .adlc/', () => {
  const project = setUp({ 'dprint.json': {}, 'deno.json': { exclude: ['.adlc/'] } });
  expect(init(openWorkspace(project.dir, {})).scaffold.warnings.filter((text) => text.includes('formatter'))).toEqual([
    expect.stringContaining('"excludes" in dprint.json'),
  ]);
});
