// Finds the commands that install a project's dependencies and run its tests.

import { posix } from 'node:path';
import { ancestorsOf, askGit, isWithin, loadSettings, shellQuote, type Workspace } from '../../repo/index.ts';
import { Folder, foldersWith, listFiles, PYTHON_MANIFESTS, pathWord } from './project.ts';

interface Suite {
  readonly command: string;
  /** It also answers for the projects of its language in the folders below. */
  readonly coversBelow: boolean;
  /** Nothing but file names speaks for it, so a Makefile knows better. */
  readonly isGuess?: boolean;
  /** The text of a script that it runs, which may start another language's tests. */
  readonly script?: string;
}

interface Language {
  readonly manifests: readonly string[];
  readonly testFile: RegExp;
  /** How a script starts this language's tests. */
  readonly call?: RegExp;
  suite(folder: Folder, below: readonly Folder[]): Suite | undefined;
  /** For tests that no file name shows. */
  hasOtherTests?(folder: Folder): boolean;
}

const NOT_OWN_TESTS = /(^|\/)(docs?|examples?|samples?|fixtures?|testdata|vendor|third[_-]party|node_modules)\//;

function testScript(folder: Folder): string | undefined {
  const script = folder.value('package.json', 'scripts', 'test');
  const isPlaceholder = (text: string): boolean => /no test specified|^(echo [^&;|]*|true|exit 0|)$/.test(text.trim());
  return typeof script === 'string' && !isPlaceholder(script) ? script : undefined;
}

const LOCK_FILES = {
  'pnpm-lock.yaml': 'pnpm',
  'yarn.lock': 'yarn',
  'bun.lock': 'bun',
  'bun.lockb': 'bun',
  'package-lock.json': 'npm',
  'pnpm-workspace.yaml': 'pnpm',
};

export function packageManager(folder: Folder): string {
  for (const place of folder.upwards()) {
    const declared = /^(pnpm|yarn|npm|bun)@/.exec(String(place.value('package.json', 'packageManager')))?.[1];
    const manager = declared ?? Object.entries(LOCK_FILES).find(([name]) => place.has(name))?.[1];
    if (manager) return manager;
  }
  return 'npm';
}

/** Yarn 1 has no command that passes over a package without tests, so its packages are found one by one. */
function workspaceCommand(folder: Folder, manager: string): string | undefined {
  if (manager === 'pnpm') return folder.has('pnpm-workspace.yaml') ? 'pnpm -r test' : undefined;
  if (!folder.value('package.json', 'workspaces')) return undefined;
  if (manager === 'yarn') return folder.has('.yarnrc.yml') ? 'yarn workspaces foreach -A run test' : undefined;
  return manager === 'bun' ? "bun run --filter '*' test" : 'npm test --workspaces --if-present';
}

const javascript: Language = {
  manifests: ['package.json', 'pnpm-workspace.yaml'],
  testFile: /((^|\/)(tests?|specs?|__tests__)\/.*|(^|[/._-])(tests?|spec))\.[cm]?[jt]sx?$/,
  hasOtherTests: (folder) =>
    /\b(jest|vitest|mocha|ava|tap|node --test)\b(?!.*passWithNoTests)/.test(testScript(folder) ?? ''),
  suite(folder, below) {
    const [script, manager] = [testScript(folder), packageManager(folder)];
    // `bun test` is bun's own runner, not the script.
    if (script) return { command: manager === 'bun' ? 'bun run test' : `${manager} test`, coversBelow: true, script };
    const all = below.some(testScript) && workspaceCommand(folder, manager);
    if (all) return { command: all, coversBelow: true };
    return manager === 'bun' ? { command: 'bun test', coversBelow: true, isGuess: true } : undefined;
  },
};

const rust: Language = {
  manifests: ['Cargo.toml'],
  testFile: /(^|\/)tests\/.*\.rs$/,
  call: /\bcargo (test|nextest)/,
  hasOtherTests: ({ ws, path }) =>
    askGit(ws.root, ['grep', '-qE', '--untracked', 'test]|cfg.test', '--', `${path && `${path}/`}*.rs`]) !== undefined,
  suite(folder) {
    if (!folder.has('Cargo.toml')) return undefined;
    const listed = (key: string): unknown => folder.value('Cargo.toml', 'workspace', key);
    const isWorkspace = listed('members') && !listed('default-members');
    return { command: isWorkspace ? 'cargo test --workspace' : 'cargo test', coversBelow: true };
  },
};

const go: Language = {
  manifests: ['go.mod', 'go.work'],
  testFile: /_test\.go$/,
  call: /\bgo test/,
  suite(folder) {
    const uses = folder
      .text('go.work')
      .replace(/\/\/.*/g, '')
      .matchAll(/^\s*use\s*(?:\(([^)]*)\)|(.+))/gm);
    const modules = [...uses].flatMap(([, block, line]) => (block ?? line ?? '').match(/"[^"]+"|\S+/g) ?? []);
    const patterns = modules.map((module) => shellQuote(`./${posix.join(module.replaceAll('"', ''), '...')}`));
    if (patterns.length > 0) return { command: `go test ${patterns.join(' ')}`, coversBelow: true };
    // `./...` stops at a folder that has a go.mod of its own.
    return folder.has('go.mod') ? { command: 'go test ./...', coversBelow: false } : undefined;
  },
};

/** An environment that is ready comes first, because `uv run` and its like install packages as they start. */
function pytestCommand(folder: Folder): string {
  const inVirtualEnv = folder.inVirtualEnv('pytest');
  if (inVirtualEnv) return inVirtualEnv.replace(/pytest$/, 'python -m pytest');
  const tool = (...keys: string[]): unknown => folder.value('pyproject.toml', 'tool', ...keys);
  const manager =
    ['uv', 'poetry', 'pdm'].find((name) => folder.nearest(`${name}.lock`)) ??
    ['uv', 'poetry'].find((name) => tool(name));
  if (manager) return `${manager} run pytest`;
  if (tool('hatch', 'envs', 'hatch-test')) return 'hatch test';
  if (tool('hatch', 'envs', 'default', 'scripts', 'test')) return 'hatch run test';
  const seesSystemPackages = /^include-system-site-packages = true/m.test(folder.text('.venv/pyvenv.cfg'));
  return seesSystemPackages ? '.venv/bin/python -m pytest' : 'pytest';
}

const python: Language = {
  manifests: PYTHON_MANIFESTS,
  testFile: /(^|\/)test_[^/]*\.py$|_test\.py$|(^|\/)tests\.py$/,
  call: /\b(pytest|tox)\b/,
  suite(folder) {
    const config = folder.text('pyproject.toml', 'setup.cfg', 'tox.ini');
    const isConfigured = /^\[(tool[.:])?pytest/m.test(config) || folder.has('pytest.ini', 'conftest.py');
    const isNamed = isConfigured || config.includes('pytest');
    const django = `${folder.inVirtualEnv('python') ?? 'python'} manage.py test`;
    if (!isNamed && folder.has('manage.py') && !folder.text('requirements.txt').includes('pytest'))
      return { command: django, coversBelow: true, isGuess: true };
    const names = ['.', 'tests', 'test'].flatMap((name) => folder.names(name));
    const isLikely = names.some((name) => name === 'pyproject.toml' || python.testFile.test(name));
    return isNamed || isLikely
      ? { command: pytestCommand(folder), coversBelow: isConfigured, isGuess: !isNamed }
      : undefined;
  },
};

const GRADLE_FILES = ['build.gradle', 'build.gradle.kts', 'settings.gradle', 'settings.gradle.kts'];

const jvm: Language = {
  manifests: ['pom.xml', ...GRADLE_FILES],
  testFile: /(^|\/)src\/\w*[tT]est\/.*\.(java|kt|groovy|scala)$/,
  call: /\b(mvn|gradle)w?\b/,
  suite(folder) {
    const program = (wrapper: string, plain: string): string => (folder.has(wrapper) ? `./${wrapper}` : plain);
    const suite = (command: string): Suite => ({ command, coversBelow: true, isGuess: true });
    if (folder.has('pom.xml') && !folder.has('gradlew')) return suite(`${program('mvnw', 'mvn')} test`);
    // Without cleanTest, Gradle skips tests that it deems up to date, and leaves their old reports.
    return folder.has(...GRADLE_FILES) ? suite(`${program('gradlew', 'gradle')} cleanTest test`) : undefined;
  },
};

const LANGUAGES = [javascript, rust, go, python, jvm];

interface Found extends Suite {
  readonly language: Language;
  readonly folder: Folder;
  readonly hasTests: boolean;
}

function suitesOf(ws: Workspace, language: Language, files: readonly string[]): Found[] {
  const folders = foldersWith(ws, files, language.manifests);
  const paths = new Set(folders.map(({ path }) => path));
  const tests = files.filter((file) => language.testFile.test(file) && !NOT_OWN_TESTS.test(file));
  const owners = [...new Set(tests.map((file) => ancestorsOf(file).findLast((path) => paths.has(path)) ?? ''))];
  const found: Found[] = [];
  for (const folder of folders) {
    if (found.some((outer) => outer.coversBelow && isWithin(folder.path, outer.folder.path))) continue;
    const below = folders.filter((other) => other !== folder && isWithin(other.path, folder.path));
    const suite = language.suite(folder, below);
    if (!suite) continue;
    const ownsTests = owners.some((owner) =>
      suite.coversBelow ? isWithin(owner, folder.path) : owner === folder.path,
    );
    const hasTests = folder.has(...language.manifests) && (ownsTests || language.hasOtherTests?.(folder) === true);
    found.push({ ...suite, language, folder, hasTests });
  }
  return found;
}

function makeCommand(root: Folder): string | undefined {
  const makefile = root.text('GNUmakefile', 'Makefile', 'makefile');
  const target = ['test', 'check'].find((name) => new RegExp(`^${name}\\s*:(?!=)`, 'm').test(makefile));
  return target && `make ${target}`;
}

export function findTestCommand(ws: Workspace): string | undefined {
  const files = listFiles(ws);
  const found = LANGUAGES.flatMap((language) => suitesOf(ws, language, files));
  const isAtRoot = ({ folder }: Found): boolean => folder.path === '';
  const caller = (suite: Found): Found | undefined =>
    found.find((other) => isAtRoot(other) && suite.language.call?.test(other.script ?? ''));
  // A manifest with no tests beside it is there for docs or tooling, unless nothing has tests yet.
  const tested = [...new Set(found.filter(({ hasTests }) => hasTests).map((suite) => caller(suite) ?? suite))];
  const suites = tested.length > 0 ? tested : found.filter(isAtRoot).slice(0, 1);
  const [first] = suites;
  if (first && suites.length === 1 && isAtRoot(first) && !first.isGuess) return first.command;
  const make = makeCommand(new Folder(ws, ''));
  // Where there are several parts, `make check` is as likely to be the linter.
  if (make === 'make test' || (make && suites.length < 2) || !first) return make;
  return suites
    .map((suite) => (isAtRoot(suite) ? suite.command : `(${suite.folder.enter(suite.command)})`))
    .join(' && ');
}

export const testCommandOf = (ws: Workspace): string | undefined => loadSettings(ws).test ?? findTestCommand(ws);

// Finds the command that installs a project's dependencies in a fresh checkout. It changes no lock file.

const JAVASCRIPT_LOCKS = {
  'pnpm-lock.yaml': 'pnpm install --frozen-lockfile',
  'yarn.lock': 'yarn install --frozen-lockfile',
  'bun.lock': 'bun install --frozen-lockfile',
  'bun.lockb': 'bun install --frozen-lockfile',
  'package-lock.json': 'npm ci',
  'npm-shrinkwrap.json': 'npm ci',
};

function forJavaScript(folder: Folder): string | undefined {
  if (folder.has('yarn.lock') && folder.has('.yarnrc.yml')) return 'yarn install --immutable';
  const locked = Object.entries(JAVASCRIPT_LOCKS).find(([name]) => folder.has(name))?.[1];
  const needsAny = ['dependencies', 'devDependencies', 'workspaces'].some((key) => folder.value('package.json', key));
  const isInsideAnother = folder.upwards().some((above) => above !== folder && above.has('package.json'));
  return locked ?? (needsAny && !isInsideAnother ? 'npm install --no-package-lock' : undefined);
}

/** Without a lock file, an environment is made only where the person has one, since their test command then names it. */
function forPython(folder: Folder): string | undefined {
  if (folder.has('uv.lock')) return 'uv sync --frozen';
  if (folder.has('poetry.lock')) return 'poetry install';
  const env = ['.venv', 'venv', 'env'].find((name) => folder.has(`${name}/pyvenv.cfg`));
  const wanted = [
    ...folder.names().flatMap((name) => (/^requirements.*\.txt$/.test(name) ? `-r ${pathWord(name)}` : [])),
    ...(folder.has('setup.py') || folder.value('pyproject.toml', 'project') ? ['-e .'] : []),
    ...(folder.has(`${env}/bin/pytest`) ? ['pytest'] : []),
  ];
  return env && wanted.length > 0 ? `python3 -m venv ${env} && ${env}/bin/pip install ${wanted.join(' ')}` : undefined;
}

/** Go, Cargo, Maven and Gradle fetch what they need as they test. */
export function findSetupCommand(ws: Workspace): string | undefined {
  const steps = foldersWith(ws, listFiles(ws), ['package.json', ...PYTHON_MANIFESTS]).flatMap((folder) =>
    [
      folder.has('.gitmodules') ? 'git submodule update --init --recursive' : undefined,
      forJavaScript(folder),
      forPython(folder),
    ].flatMap((command) => (command ? (folder.path === '' ? command : `(${folder.enter(command)})`) : [])),
  );
  return steps.join(' && ') || undefined;
}

export const setupCommandOf = (ws: Workspace): string | undefined =>
  loadSettings(ws).work.setup ?? findSetupCommand(ws);
