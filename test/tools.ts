// The other programs that some tests need. As vitest's global set-up, it says at the end which ones were missing.
import { spawnSync } from 'node:child_process';
import { CLEAN_ENV } from '../scripts/harness/project.ts';

export const PYTEST = '/usr/bin/python3 -m pytest';
const PROBES = {
  bwrap: 'bwrap --dev-bind / / true',
  tmux: 'tmux -V',
  pytest: `${PYTEST} --version`,
  go: 'go version',
  cargo: 'cargo --version',
  make: 'make --version',
  actionlint: 'actionlint -version',
};

/** A test that needs another program skips without it, unless ADLC_REQUIRED_TOOLS names it. */
export const lacks = (tool) =>
  !process.env.ADLC_REQUIRED_TOOLS?.split(',').includes(tool) &&
  spawnSync(PROBES[tool], { shell: true, env: CLEAN_ENV }).status !== 0;

export function teardown() {
  for (const tool of Object.keys(PROBES).filter(lacks)) {
    console.warn(`The tests that need ${tool} are skipped, because \`${PROBES[tool]}\` fails here.`);
  }
}
