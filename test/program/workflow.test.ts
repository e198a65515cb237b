// The workflow's own script, run with a stand-in for `gh`.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { expect, it } from 'vitest';
import { parse } from 'yaml';
import { CLEAN_ENV, Project, scratchFolder } from '../../scripts/harness/project.ts';
import { logTo } from '../../src/flow/work/worker.ts';
import { isInstalled } from '../../src/repo/processes.ts';
import { workflowFor, workWorkflowFor } from '../../ui/setup/workflows.ts';

const GH = `#!/bin/bash
case "$*" in
  *--paginate*pulls/12/reviews*) jq -c "\${@: -1}" page-1 page-2 ;;
  *pulls/12\\ *) jq -c "\${@: -1}" pull ;;
  *) exit 1 ;;
esac`;
const STEPS = parse(workflowFor('./a.tgz')).jobs['rails-guard'].steps;
const review = (login, state) => ({ state, user: { login } });

it
  .skipIf(!isInstalled('jq', '.', CLEAN_ENV.PATH))
  .each([{ NUMBER: '12' }, { QUEUE_REF: 'refs/heads/gh-readonly-queue/main/pr-12-0a1b' }])(
  'with %j, it hands on the pull request and every page of its reviews',
  (env) => {
    const pull = { user: { login: 'cy' }, labels: [{ name: 'a' }] };
    const project = new Project(scratchFolder()).write({
      gh: GH,
      pull,
      'page-1': [review('ann', 'APPROVED'), review('ann', 'COMMENTED')],
      'page-2': [review('bob', 'APPROVED')],
    });
    const { dir } = project;
    chmodSync(`${dir}/gh`, 0o755);
    execFileSync('bash', ['-eo', 'pipefail', '-c', STEPS.find(({ id }) => id === 'pull').run], {
      cwd: dir,
      env: { ...env, PATH: `${dir}:${CLEAN_ENV.PATH}`, GITHUB_OUTPUT: 'outputs' },
    });
    const reviews = [review('ann', 'APPROVED'), review('bob', 'APPROVED')];
    expect(project.read('outputs')).toBe(`request=${JSON.stringify(pull)}\nreviews=${JSON.stringify(reviews)}\n`);
  },
);

it('runs verify last, with no token', () => {
  expect(STEPS.at(-1).run).toMatch(/adlc-pi" verify$/);
  expect(JSON.stringify(STEPS.at(-1))).not.toMatch(/token/i);
});

it.each([
  ['git+https://example.invalid/a.git#1', '--ignore-scripts --allow-git=all "$SOURCE"'],
  ['github:team/a#1', '--ignore-scripts --allow-git=all "$SOURCE"'],
  ['https://example.invalid/a.tgz', '--ignore-scripts --allow-remote=all "$SOURCE"'],
  ['./a.tgz', '--ignore-scripts "$SOURCE"'],
])('tells npm that it may fetch %s', (source, words) => {
  for (const workflow of [workflowFor(source), workWorkflowFor(source)]) expect(workflow).toContain(words);
});

it('a job of work starts from the trunk, ends before the runner’s limit, and keeps its log', () => {
  const { steps, strategy, 'timeout-minutes': limit } = parse(workWorkflowFor('./a.tgz')).jobs.work;
  const work = steps.find(({ run }) => run?.includes('adlc-pi work'));
  const [, hours, minutes] = /--until=(\d+)h(\d+)m/.exec(work.run);
  const ends = [hours * 60 + Number(minutes), work['timeout-minutes'], limit, 360];
  expect(ends).toEqual([...new Set(ends)].sort((a, b) => a - b));
  expect([steps[0].with.ref, strategy['max-parallel'], steps.at(-1).if]).toEqual([
    '${{ github.event.repository.default_branch }}',
    3,
    'always()',
  ]);
});

it('that log holds no token', () => {
  const project = new Project(scratchFolder());
  const token = `ghp_${'aB3dE6gH9'.repeat(4)}`;
  logTo(project.path('log'))('result', `It printed ${token}`);
  expect([project.read('log').includes('It printed'), project.read('log').includes(token)]).toEqual([true, false]);
});
