import { describe, expect, it } from 'vitest';
import { checksOf } from '../../src/tests/project/checks.ts';
import { Project, ran, workspace } from '../support.ts';

const CI = '.github/workflows/ci.yml';
const job = (body, on = 'pull_request') =>
  `on: ${on}\njobs:\n  ci:\n    runs-on: ubuntu-latest\n${body.replace(/^/gm, '    ')}\n`;
const runs = (...commands) =>
  job(`steps:\n${commands.map((command) => `- run: ${JSON.stringify(command)}`).join('\n')}`);
const scripts = (more) => ({ 'package.json': { scripts: { test: 'vitest', ...more } }, 'a.test.js': '' });
const found = (files) => checksOf(workspace(Project.create(files))).map(({ command }) => command);

describe('finds', () => {
  it.each([
    [
      'the checks in the order of CI, and not the tests or the install',
      {
        ...scripts({ build: 'tsup', lint: 'eslint .' }),
        [CI]: runs('npm ci', 'npm run build\nnpm test', 'npm run lint'),
      },
      ['npm run build', 'npm run lint'],
    ],
    [
      'the scripts that CI runs with nr',
      {
        ...scripts({ build: 'tsup', lint: 'eslint .' }),
        'pnpm-lock.yaml': '',
        [CI]: runs('nci', 'nr build', 'nr lint'),
      },
      ['pnpm run build', 'pnpm run lint'],
    ],
    [
      'a build before what may read its output',
      scripts({ lint: 'eslint .', build: 'tsup' }),
      ['npm run build', 'npm run lint'],
    ],
    [
      'scripts, with their package manager',
      { ...scripts({ typecheck: 'tsc --noEmit', dev: 'vite' }), 'pnpm-lock.yaml': '' },
      ['pnpm run typecheck'],
    ],
    ['nothing that the test command runs', scripts({ lint: 'eslint .', test: 'npm run lint && vitest' }), []],
    [
      'the checks inside a script that also tests',
      {
        ...scripts({ all: 'npm run style && tsc --noEmit && vitest', style: 'prettier -c .' }),
        [CI]: runs('npm run all'),
      },
      ['npm run style', 'npm_config_yes=false npx tsc --noEmit'],
    ],
    [
      'a folder and variables, in a file with a BOM and CRLF',
      {
        'web/a': '',
        [CI]: `\uFEFF${job('env: {MODE: a b}\nsteps:\n- {run: go vet ./..., working-directory: web}')}`.replaceAll(
          '\n',
          '\r\n',
        ),
      },
      ["cd web && MODE='a b' go vet ./..."],
    ],
    [
      'each row of a matrix that its condition admits',
      {
        [CI]: job(
          "strategy: {matrix: {crate: [a, b, c]}}\nsteps:\n- run: cargo clippy -p ${{ matrix.crate }}\n  if: matrix.crate != 'b'",
        ),
      },
      ['cargo clippy -p a', 'cargo clippy -p c'],
    ],
    [
      'a reusable workflow, a local action and a well-known one',
      {
        [CI]: 'on: push\njobs:\n  a: {uses: ./.github/workflows/inner.yml, with: {dir: src}}\n',
        '.github/workflows/inner.yml': job(
          'steps:\n- uses: ./act\n  with: {path: "${{ inputs.dir }}"}\n- uses: golangci/golangci-lint-action@v6',
          'workflow_call',
        ),
        'act/action.yml': 'runs:\n  using: composite\n  steps:\n  - {run: "mypy ${{ inputs.path }}", shell: bash}\n',
      },
      ['mypy src', 'golangci-lint run'],
    ],
    [
      'a step whose lines belong together',
      { [CI]: runs('out=$(gofmt -l .)\ntest -z "$out"') },
      [`bash -ec 'out=$(gofmt -l .)\ntest -z "$out"'`],
    ],
    ['GitLab jobs', { '.gitlab-ci.yml': '.a: {script: [ruff check]}\nlint: {extends: .a}\n' }, ['ruff check']],
    ['make and just', { Makefile: 'vet:\n\t@go vet ./...\n', justfile: 'lint:\n  typos\n' }, ['make vet', 'just lint']],
    [
      'a tox environment’s commands, in the virtual environment',
      { 'tox.ini': '[testenv:typing]\ncommands =\n  mypy {posargs:src}\n', '.venv/bin/mypy': '' },
      ['.venv/bin/mypy src'],
    ],
  ])('%s', (_, files, expected) => expect(found(files)).toEqual(expected));

  it('a run of the tests with other features, last', () => {
    const files = { 'Cargo.toml': '', [CI]: runs('cargo test', 'cargo test --all-features', 'cargo fmt --check') };
    expect(checksOf(workspace(Project.create(files)))).toEqual([
      { command: 'cargo fmt --check', isFound: true, kind: 'quick' },
      { command: 'cargo test --all-features', isFound: true, kind: 'slow' },
    ]);
  });
});

it.each([
  ['fixes', scripts({ lint: 'eslint --fix .' })],
  ['fixes through its arguments', { ...scripts({ style: 'eslint .' }), [CI]: runs('npm run style -- --fix') }],
  ['fixes in another script', scripts({ lint: 'run-s do:*', 'do:a': 'prettier -w .' })],
  ['fixes through a program of the package manager', { ...scripts({ lint: 'yarn prettier -w .' }) }],
  [
    'fixes in a workspace',
    { ...scripts({ lint: 'pnpm -r go' }), 'a/package.json': { scripts: { go: 'biome check --write' } } },
  ],
  ['formats', { [CI]: runs('cargo fmt', 'black .', 'ruff format') }],
  ['publishes afterwards', scripts({ build: 'sh x.sh', postbuild: 'npm publish' })],
  ['publishes in a shell file', { ...scripts({ build: 'sh x.sh' }), 'x.sh': 'tsc\ngit push\n' }],
  ['publishes in a program', { ...scripts({ build: 'node x.js' }), 'x.js': "execSync('npm publish')" }],
  [
    'installs in an included Makefile',
    { Makefile: 'include a.mk\nlint: tools\n\t./x\n', 'a.mk': 'tools:\n\tgo install a@v1\n' },
  ],
  ['watches', scripts({ typecheck: 'tsc --noEmit -w' })],
  [
    'needs a secret',
    { ...scripts({ build: 'tsup' }), [CI]: job('steps:\n- run: npm run build\n  env: {KEY: "${{ secrets.KEY }}"}') },
  ],
  ['may fail', { [CI]: job('steps:\n- {run: mypy ., continue-on-error: true}') }],
  ['runs for a release', { [CI]: job('steps:\n- run: cargo build', '{push: {tags: ["v*"]}}') }],
  ['is ours', { '.github/workflows/adlc-rails-guard.yml': runs('eslint .') }],
])('takes no step that %s', (_, files) => expect(found(files)).toEqual([]));

it('the setting replaces what is found, also when it is empty', () => {
  const set = (checks) => ({ ...scripts({ lint: 'eslint .' }), '.adlc/config.json': { pi: { checks } } });
  expect([found(set([])), found(set(['make x']))]).toEqual([[], ['make x']]);
});

it('init shows the checks, and names a workflow that does not parse', () => {
  const project = Project.create(scripts({ lint: 'eslint .' }));
  expect(ran(project, 'init')).toContain('`npm run lint`');
  project.write({ [CI]: 'on: push\njobs: [a\nb: 1' });
  expect(() => checksOf(workspace(project))).toThrow(/ci\.yml is not valid YAML: .*line \d/);
  expect(ran(project, 'init')).toContain('ci.yml is not valid YAML');
});
