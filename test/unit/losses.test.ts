// What is refused in the person's own pi because nothing could undo it.
import { describe, expect, it } from 'vitest';
import { scratchFolder } from '../../scripts/harness/project.ts';
import { judgeScript } from '../../src/guard/before.ts';
import { Policy } from '../../src/guard/policy.ts';
import { readScript } from '../../src/guard/shell/script.ts';
import { IgnoreRules } from '../../src/repo/ignore-rules.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { adopted, BASE, Project, workspace } from '../support.ts';

function isLoss(project, command) {
  const ws = workspace(project);
  const policy = new Policy(ws, loadTicketState(ws), new IgnoreRules(ws));
  const refusal = judgeScript(policy, readScript(command, project.dir));
  return refusal ? refusal.kind === 'loss' || refusal.text : false;
}

describe('a push', () => {
  const project = adopted();
  const origin = new Project(scratchFolder());
  origin.git('init', '-q', '--bare');
  project.git('remote', 'add', 'origin', origin.dir);
  project.git('push', '-qu', 'origin', 'main');
  project.git('branch', '--track', 'topic', 'origin/main');
  project.git('config', 'alias.up', 'push -q');

  it.each([
    'git push',
    'git push -f origin',
    'git push origin HEAD',
    'git push origin topic:main',
    'git push origin +topic:refs/heads/main',
    'git push -o ci.skip origin topic main',
    'git push origin :main',
    'git push origin --delete main',
    'git push "$REMOTE" main',
    'git push origin "refs/heads/*:refs/heads/*"',
    'git push origin :',
    'git up origin main',
    'git -C lib push',
    'cd lib && timeout 9 env A=1 git push',
    'sh -c "git push"',
    'if npm test; then git push; fi',
    'git checkout lib/greet.js && git push',
    'git switch topic && git push --all',
    'git switch topic && git push --mirror',
    'git switch topic && git -c push.default=upstream push',
    'git switch topic && git -c remote.origin.push=HEAD:main push',
    'git switch topic && git checkout main && git merge topic && git push',
  ])('to the trunk is refused: %s', (command) => expect(isLoss(project, command)).toBe(true));

  it.each([
    'git push origin topic',
    'git push origin main:topic',
    'git push origin HEAD:feature/main',
    'git push origin HEAD:refs/for/main',
    'git push origin "$BRANCH"',
    'git push --dry-run',
    'git push --tags',
    'git checkout -b next && git push -u origin HEAD',
    'git branch -m next && git push -u origin HEAD',
    'git switch topic && git push',
    'git checkout "$BRANCH" && git push',
    'echo git push origin main',
    `git -C ${Project.create(BASE).dir} push origin main`,
  ])('elsewhere runs: %s', (command) => expect(isLoss(project, command)).toBe(false));

  it('runs with no ticket', () => expect(isLoss(Project.create(BASE), 'git push origin main')).toBe(false));

  it('goes by the setting baseBranch', () => {
    const other = adopted({ settings: { baseBranch: 'develop' } });
    other.git('branch', 'develop');
    expect(['develop', 'main'].map((name) => isLoss(other, `git push origin ${name}`))).toEqual([true, false]);
  });
});

describe('the person’s stash', () => {
  const project = adopted().write({ 'lib/greet.js': '// theirs\n' });
  project.git('stash', '-q');

  it.each([
    ['git stash drop', true],
    ['git stash drop -q stash@{0}', true],
    ['git stash drop 0', true],
    ['git stash clear', true],
    ['git update-ref -d refs/stash', true],
    ['git reflog expire --expire=now --all', true],
    ['git reflog delete stash@{0}', true],
    ['git stash; npm test; git stash drop', true],
    ['echo 1 > lib/greet.js; git stash; git stash drop stash@{1}', true],
    ['echo 1 > lib/greet.js; git stash; git stash drop', false],
    ['git stash apply && git stash drop', false],
    ['git stash pop', false],
    ['git stash list', false],
    ['git stash drop stash@{1}', false],
  ])('%s is refused: %s', (command, isRefused) => expect(isLoss(project, command)).toBe(isRefused));
});

describe('ignored files', () => {
  const made = ['dist/a.json', 'node_modules/a/a.json', 'es/a.js', 'es/a.d.ts', 'py/pyvenv.cfg', 'py/a.py', 'run.log'];
  const theirs = ['data/deep/dev.db', 'lib/.env'];
  const project = adopted({ files: { '.gitignore': 'dist/\nnode_modules/\nes/\npy/\n*.log\ndata/\n.env\n' } });
  project.write(Object.fromEntries([...made, ...theirs].map((path) => [path, 'x'])));

  it.each([
    ['rm -rf data', true],
    ['rm -r data/*', true],
    ['[ -d data ] && rm -rf data', true],
    ['rm -rf lib', true],
    ['git clean -fdx', true],
    ['git clean -fdX data', true],
    ['git clean -fdx -e data -e .env', false],
    ['git clean -ndx', false],
    ['git clean -fd', false],
    ['rm -rf dist node_modules es py run.log', false],
    ['rm data/deep/dev.db', false],
    ['mv data /tmp/aside', false],
  ])('%s is refused: %s', (command, isRefused) => expect(isLoss(project, command)).toBe(isRefused));
});
