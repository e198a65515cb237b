import { expect, it } from 'vitest';
import { Project, scratchFolder } from '../../scripts/harness/project.ts';
import { baseToJudge, findTrunk, forkPoint } from '../../src/repo/trunk.ts';
import { workspaceAt } from '../../src/repo/workspace.ts';

const wsOf = (project, env = {}) => workspaceAt(project.dir, env);
const headOf = (project) => project.git('rev-parse', 'HEAD');

function cloneOf(origin, ...flags) {
  const clone = new Project(scratchFolder());
  clone.git('clone', '-q', ...flags, `file://${origin.dir}`, '.');
  return clone.configure();
}

function branch(project, name) {
  project.git('checkout', '-qb', name);
  return project.commit(`On ${name}`);
}

it('is the setting, else origin/HEAD, else main', () => {
  const origin = branch(Project.create({ a: '' }), 'stable');
  const clone = branch(cloneOf(origin), 'work');
  expect([forkPoint(wsOf(clone)), baseToJudge(wsOf(clone))]).toEqual([headOf(origin), 'origin/stable']);
  for (const baseBranch of ['main', 'origin/main'])
    expect(baseToJudge(wsOf(clone.write({ '.adlc/config.json': { pi: { baseBranch } } })))).toBe('origin/main');
  clone.write({ '.adlc/config.json': undefined });
  clone.git('symbolic-ref', 'refs/remotes/origin/HEAD', 'refs/remotes/origin/gone');
  expect(findTrunk(wsOf(clone)).name).toBe('main');
});

it('is left at the later fork, whether the local trunk is behind the remote’s or ahead of it', () => {
  const origin = Project.create({ a: '' });
  const clone = cloneOf(origin);
  origin.commit('A teammate’s');
  branch(clone, 'work').git('pull', '-q', '--rebase', 'origin', 'main');
  expect([forkPoint(wsOf(clone)), baseToJudge(wsOf(clone))]).toEqual([headOf(origin), 'origin/main']);
  const ahead = headOf(clone.commit('Not pushed'));
  clone.git('branch', '-f', 'main');
  clone.commit('More');
  expect([forkPoint(wsOf(clone)), baseToJudge(wsOf(clone))]).toEqual([ahead, 'main']);
});

it('is not the branch being judged, though origin/HEAD names it', () => {
  const clone = cloneOf(branch(Project.create({ a: '' }), 'work'));
  expect(baseToJudge(wsOf(clone))).toBe('origin/main');
  clone.git('checkout', '-q', '--detach');
  expect(baseToJudge(wsOf(clone))).toBe('origin/main');
  expect(findTrunk(wsOf(cloneOf(branch(Project.create({ a: '' }), 'develop')))).name).toBe('develop');
});

it('gives way to CI’s variables', () => {
  const project = Project.create({ a: '' });
  const envs = [
    { RAILS_BASE: 'abc', BASE_REF: 'x' },
    { BASE_REF: 'x', GITHUB_BASE_REF: 'y' },
    { GITHUB_BASE_REF: 'y' },
  ];
  expect(envs.map((env) => baseToJudge(wsOf(project, env)))).toEqual(['abc', 'origin/x', 'origin/y']);
});

it('names a shallow clone and a missing base as the cause', () => {
  const origin = Project.create({ a: '' });
  expect(() => baseToJudge(wsOf(origin))).toThrow(/origin\/main does not exist/);
  branch(origin, 'work');
  expect(() => baseToJudge(wsOf(cloneOf(origin, '--depth=1')))).toThrow(/no base branch.*shallow clone/);
  expect(() => forkPoint(wsOf(cloneOf(origin, '--depth=1', '--no-single-branch')))).toThrow(
    /no history.*shallow clone/,
  );
  expect(() => forkPoint(wsOf(origin), 'nowhere')).toThrow(/"nowhere" is not a commit/);
  origin.write({ '.adlc/config.json': { pi: { baseBranch: 'nowhere' } } });
  expect(() => forkPoint(wsOf(origin))).toThrow(/"nowhere" as the base branch/);
});
