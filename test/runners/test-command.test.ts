// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the expressions of a workflow
import { expect, it } from 'vitest';
import { findTestCommand } from '../../src/tests/project/test-command.ts';
import { Project, workspace } from '../support.ts';

const script = (test, more = {}) => ({ scripts: { test }, ...more });
const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([path, content]) => [`${folder}/${path}`, content]));
const JS = { 'package.json': script('vitest run'), 'src/a.test.ts': '' };
const PYTHON = { 'pyproject.toml': '[project]\nname = "a"\n', 'tests/test_a.py': '' };
const GO = { 'go.mod': '', 'a_test.go': '' };
const RUST = { 'Cargo.toml': '', 'src/lib.rs': '#[test]\nfn a() {}\n' };
const MEMBERS = { ...under('packages/a', JS), 'packages/b/package.json': {} };
const WORKSPACES = { 'package.json': { workspaces: ['packages/*'] }, ...MEMBERS };

it.each([
  ['npm test', { 'package.json': script('x') }],
  ['npm test', { 'package.json': '\uFEFF{"scripts":\r\n{"test": "x"}}' }],
  ['pnpm test', { 'package.json': script('x'), 'pnpm-lock.yaml': '' }],
  ['yarn test', { 'package.json': script('x', { packageManager: 'yarn@4.0.0' }) }],
  ['bun run test', { ...JS, 'bun.lock': '' }],
  ['bun test', { ...JS, 'package.json': {}, 'bun.lock': '' }],
  ['make test', { 'package.json': script('echo "Error: no test specified"'), Makefile: 'test: build\n' }],
  ['pytest', { 'tests/test_a.py': '' }],
  ['cargo test', { 'Cargo.toml': '' }],
  ['go test ./...', { 'go.mod': '' }],
  ['go test ./...', { ...GO, Makefile: 'test:\n' }],
  [undefined, { Makefile: 'test := 1\n' }],
  [undefined, { 'package.json': '{' }],
  ['.venv/bin/python -m pytest', { ...PYTHON, 'uv.lock': '', '.venv/bin/pytest': '' }],
  ['uv run pytest', { ...PYTHON, 'uv.lock': '' }],
  ['poetry run pytest', { ...PYTHON, 'pyproject.toml': '[tool.poetry]\n' }],
  ['pdm run pytest', { ...PYTHON, 'pdm.lock': '' }],
  ['hatch test', { ...PYTHON, 'pyproject.toml': '[tool.hatch.envs.hatch-test]\n' }],
  [
    '.venv/bin/python manage.py test',
    { '.venv/bin/python': '', 'manage.py': '', 'requirements.txt': 'django', 'app/tests.py': '' },
  ],
  ['./mvnw test', { 'pom.xml': '', mvnw: '', 'core/pom.xml': '', 'core/src/test/java/ATest.java': '' }],
  ['bundle exec rspec', { Gemfile: '', 'spec/a_spec.rb': '' }],
  ['rake test', { Rakefile: 'Rake::TestTask.new', 'test/a_test.rb': '' }],
  ['bin/rails test', { Gemfile: '', 'bin/rails': '', 'test/a_test.rb': '' }],
  ['vendor/bin/phpunit', { 'composer.json': {}, 'phpunit.xml.dist': '', 'tests/ATest.php': '' }],
  ['deno task test', { 'deno.jsonc': '{ // tasks\n"tasks": { "test": "deno test -A" } }', 'a_test.ts': '' }],
  [
    '.venv/bin/python ./runtests.py',
    {
      ...PYTHON,
      '.venv/bin/python': '',
      'tox.ini': '[testenv]\ncommands = coverage run -p ./runtests.py --testrunner xmlrunner.X {posargs}',
    },
  ],
  ['deno test', { 'deno.json': {}, 'a_test.ts': '' }],
  ['pytest tests', { ...PYTHON, 'tox.ini': '[testenv]\r\ncommands = pytest --cov a {posargs:tests}\r\n' }],
  [
    'cmake -S . -B .adlc/scratch/cmake -DA_BUILD_TESTS=ON && cmake --build .adlc/scratch/cmake -j 4 && ctest --test-dir .adlc/scratch/cmake --output-on-failure',
    {
      'CMakeLists.txt': 'option(A_BUILD_TESTS "" OFF)\noption(A_FUZZ_TESTS "" OFF)\nenable_testing()',
      'test.c': '',
      Makefile: 'test:\n\t./demo',
    },
  ],
  [
    'meson setup .adlc/scratch/meson && meson test -C .adlc/scratch/meson --print-errorlogs',
    { 'meson.build': "subdir('tests')", 'tests/a.c': '' },
  ],
  [
    'cmake -S . -B .adlc/scratch/cmake -DENABLE_TESTS=ON && cmake --build .adlc/scratch/cmake -j 4 && ctest --test-dir .adlc/scratch/cmake --output-on-failure',
    { 'CMakeLists.txt': 'if(ENABLE_TESTS)\nenable_testing()\nendif()\nif(TEST a)\nendif()', 'test.c': '' },
  ],
  [
    'meson setup .adlc/scratch/meson -Dtests=true -Dunit-tests=enabled && meson test -C .adlc/scratch/meson --print-errorlogs',
    {
      'meson.build': "subdir('tests')",
      'meson_options.txt':
        "option('tests', type: 'boolean')\noption('unit-tests',\n  type : 'feature')\noption('only_test', type: 'string')",
      'tests/a.c': '',
    },
  ],
  ['./gradlew cleanTest test', { 'settings.gradle.kts': '', gradlew: '' }],
])('finds %s in %j', (command, files) => {
  expect(findTestCommand(workspace(Project.create(files)))).toBe(command);
});

it.each([
  ['npm test', { ...MEMBERS, 'package.json': script('turbo test') }],
  ['npm test --workspaces --if-present', WORKSPACES],
  ['pnpm -r test', { ...MEMBERS, 'pnpm-workspace.yaml': '' }],
  ['yarn workspaces foreach -A run test', { ...WORKSPACES, 'yarn.lock': '', '.yarnrc.yml': '' }],
  ['(cd packages/a && yarn test)', { ...WORKSPACES, 'yarn.lock': '' }],
  ['cargo test --workspace', { 'Cargo.toml': '[workspace]\nmembers = ["a"]\n', ...under('a', RUST) }],
  [
    'go test ./... ./b/...',
    { ...GO, ...under('b', GO), 'go.work': 'go 1.22\r\nuse (\r\n  . // root\r\n  ./b\r\n)\r\n' },
  ],
  ['go test ./... && (cd b && go test ./...)', { ...GO, ...under('b', GO) }],
  ['cargo test && pytest', { ...RUST, ...PYTHON }],
  ['npm test', { ...RUST, 'package.json': script('cargo test') }],
  ['make test', { ...JS, ...GO, Makefile: 'test:\n' }],
  [
    "(cd 'front énd' && npm test) && (cd backend && ../.venv/bin/python -m pytest)",
    { ...under('front énd', JS), ...under('backend', PYTHON), 'pyproject.toml': '', '.venv/bin/pytest': '' },
  ],
])('joins the parts of a repository as %s', (command, files) => {
  expect(findTestCommand(workspace(Project.create(files)))).toBe(command);
});

it.each([
  ['go test ./...', { ...GO, 'package.json': script('markdownlint .') }],
  ['cargo test', { ...RUST, 'pyproject.toml': '[tool.codespell]\n' }],
  ['npm test', { ...JS, ...under('examples/a', GO), ...under('test/fixtures/b', PYTHON), ...under('docs', RUST) }],
  ['pytest', { ...PYTHON, '.gitignore': 'out/\n', ...under('out', GO) }],
])('passes over tooling, examples and ignored folders, and finds %s', (command, files) => {
  expect(findTestCommand(workspace(Project.create(files)))).toBe(command);
});

const workflow = (...steps) => ({
  '.github/workflows/ci.yml': {
    on: 'push',
    jobs: { test: { steps: steps.map((step) => (step.run ? step : { run: step })) } },
  },
});
const SCRIPTS = {
  'package.json': { scripts: { test: 'node demo.js', unit: 'vitest run src', dom: 'jest', e2e: 'playwright test' } },
};
const VENV = { ...PYTHON, '.venv/bin/python': '', '.gitignore': '.venv\n' };

it.each([
  ['npm run unit', SCRIPTS, ['npm ci', 'npm run unit', 'npm run e2e']],
  ['npm run unit && npm run dom', SCRIPTS, ['npm run unit\nnpm run dom']],
  ['npm test', JS, ['npm run test -- --coverage', 'npm run test']],
  ['npm test', JS, ['npx vitest --shard ${{ matrix.shard }}/4', 'npx vitest && npm publish || true']],
  ['npm test', JS, [{ run: 'npx jest', env: { KEY: '${{ secrets.KEY }}' } }]],
  ['npm test', { 'package.json': { scripts: { test: 'mocha', cov: 'c8 mocha' } } }, ['npm run cov']],
  [
    'pytest -q',
    { ...PYTHON, 'tox.toml': '[env_run_base]\ncommands = [["pytest", "-q", "--basetemp={env_tmp_dir}"]]' },
    ['tox'],
  ],
  ['npx playwright test', { 'package.json': {} }, ['npx playwright test']],
  ['go test -race ./...', GO, ['go test -race -coverprofile=c.out -covermode atomic ./...', 'go test -bench . ./...']],
  ['make unit', { ...GO, Makefile: 'unit:\n\tgo test -tags x ./...\n' }, ['make unit']],
  [
    'go test -tags x ./...',
    { ...GO, Makefile: 'all:\n\tgo install x@latest\n\tgo test -tags x ./...\n' },
    ['make all'],
  ],
  ['cargo test', RUST, ['cargo test --all-features', 'cargo test --doc', 'cargo test --verbose']],
  ['cargo test', RUST, ['cargo nextest run']],
  ['.venv/bin/python -m unittest discover', VENV, ['coverage run --source a -m unittest discover']],
  [
    'PYTHONPATH=src:$PYTHONPATH .venv/bin/python runtests.py',
    VENV,
    [{ run: 'python3.12 runtests.py', env: { PYTHONPATH: 'src', DATABASE_URL: 'postgres://localhost' } }],
  ],
  ['composer check', { 'composer.json': { scripts: { check: ['@unit'], unit: 'phpunit' } } }, ['composer check']],
  ['bundle exec rake', { Gemfile: '', 'spec/a_spec.rb': '' }, ['bundle exec rake']],
  ['deno test -A', { 'deno.json': {}, 'a_test.ts': '' }, ['deno test -A --coverage=out']],
  ['./run-tests.sh', { 'run-tests.sh': './a.out\n' }, ['./run-tests.sh']],
  [
    '(cd web && npx jest) && go test ./...',
    { ...GO, ...under('web', JS) },
    ['cd web && npx jest', 'docker run a go test'],
  ],
])('takes %s from CI: %#', (command, files, steps) => {
  expect(findTestCommand(workspace(Project.create({ ...files, ...workflow(...steps) })))).toBe(command);
});
