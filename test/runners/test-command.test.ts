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
  ['python manage.py test', { 'manage.py': '', 'requirements.txt': 'django', 'app/tests.py': '' }],
  ['./mvnw test', { 'pom.xml': '', mvnw: '', 'core/pom.xml': '', 'core/src/test/java/ATest.java': '' }],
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
