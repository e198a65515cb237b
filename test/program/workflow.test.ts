// The workflow's own script, run with stand-ins for `gh` and the program.
import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { expect, it } from 'vitest';
import { CLEAN_ENV, Project, scratchFolder } from '../../scripts/harness/project.ts';
import { isInstalled } from '../../src/base/programs.ts';
import { workflowFor } from '../../src/setup/workflow.ts';

const GH = `#!/bin/bash
case "$*" in
  *--paginate*pulls/12/reviews*) jq -c "\${@: -1}" page-1 page-2 ;;
  *pulls/12\\ *) jq -c "\${@: -1}" pull ;;
  *) exit 1 ;;
esac`;
const PROGRAM = 'adlc-pi/node_modules/.bin/adlc-pi';
const review = (login, state) => ({ state, user: { login } });

it
  .skipIf(!isInstalled('jq', '.', CLEAN_ENV.PATH))
  .each([{ NUMBER: '12' }, { QUEUE_REF: 'refs/heads/gh-readonly-queue/main/pr-12-0a1b' }])(
  'with %j, it hands on the pull request and every page of its reviews',
  (env) => {
    const pull = { user: { login: 'cy' }, labels: [{ name: 'a' }] };
    const { dir } = new Project(scratchFolder()).write({
      gh: GH,
      [PROGRAM]: '#!/bin/sh\necho "[$ADLC_PR, $ADLC_PR_REVIEWS]"',
      pull,
      'page-1': [review('ann', 'APPROVED'), review('ann', 'COMMENTED')],
      'page-2': [review('bob', 'APPROVED')],
    });
    for (const path of ['gh', PROGRAM]) chmodSync(`${dir}/${path}`, 0o755);
    const script = workflowFor('./a.tgz').split('run: |\n')[1];
    const output = execFileSync('bash', ['-eo', 'pipefail', '-c', script], {
      cwd: dir,
      env: { ...env, PATH: `${dir}:${CLEAN_ENV.PATH}`, RUNNER_TEMP: dir },
    });
    expect(JSON.parse(output)).toEqual([pull, [review('ann', 'APPROVED'), review('bob', 'APPROVED')]]);
  },
);
