// The other programs that some tests need. As vitest's global set-up, it says at the end which ones were missing.
import { spawnSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { CLEAN_ENV } from '../scripts/harness/project.ts';

export const PYTEST = '/usr/bin/python3 -m pytest';
const PROBES = {
  bwrap: 'bwrap --dev-bind / / true',
  tmux: 'tmux -V',
  ...Object.fromEntries(['git-crypt', 'git-lfs', 'ssh-keygen'].map((name) => [name, `command -v ${name}`])),
  pytest: `${PYTEST} --version`,
  go: 'go version',
  cargo: 'cargo --version',
  make: 'make --version',
  django: '/usr/bin/python3 -c "import django"',
  rspec: 'command -v rspec',
  minitest: 'ruby -rminitest -rrake -rtest/unit/version -e 0',
  phpunit: 'command -v phpunit',
  ctest: 'command -v ctest && command -v cc && command -v make',
  meson: 'command -v meson && command -v ninja',
  ...Object.fromEntries(
    ['bats', 'bun', 'deno', 'ava', 'playwright', 'tape', 'turbo', 'nx'].map((name) => [name, `command -v ${name}`]),
  ),
  actionlint: 'actionlint -version',
  gitea: 'command -v gitea',
  'github-openapi': `test -f '${process.env.ADLC_GITHUB_OPENAPI}'`,
};

/** A test that needs another program skips without it, unless ADLC_REQUIRED_TOOLS names it. */
export const lacks = (tool) =>
  !process.env.ADLC_REQUIRED_TOOLS?.split(',').includes(tool) &&
  spawnSync(PROBES[tool], { shell: true, env: CLEAN_ENV }).status !== 0;

/** The node_modules that holds a program on PATH, for a sample project to import it from. */
export const modulesOf = (tool) =>
  realpathSync(spawnSync(PROBES[tool], { shell: true, env: CLEAN_ENV, encoding: 'utf8' }).stdout.trim()).replace(
    /(?<=node_modules).*/,
    '',
  );

export function teardown() {
  for (const tool of Object.keys(PROBES).filter(lacks)) {
    console.warn(`The tests that need ${tool} are skipped, because \`${PROBES[tool]}\` fails here.`);
  }
}
