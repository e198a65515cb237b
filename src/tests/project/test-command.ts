// Finds the commands that install a project's dependencies and run its tests.

import { ancestorsOf, isWithin, loadSettings, type Workspace } from '../../repo/index.ts';
import { type CiTest, ciTests } from './ci-tests.ts';
import { isUnsafe, lineOf, TEST_RUN } from './commands.ts';
import { LANGUAGES, type Language, NOT_OWN_TESTS, type Suite } from './languages.ts';
import { Folder, foldersWith, listFiles, PYTHON_MANIFESTS, pathWord } from './project.ts';
import { ScriptReader } from './scripts.ts';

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

const joined = (parts: readonly Pick<Found, 'folder' | 'command'>[]): string =>
  parts.map(({ folder, command }) => (folder.path === '' ? command : `(${folder.enter(command)})`)).join(' && ');

/** What CI runs, with the suites that it is silent on: it may start them in a way that cannot be followed. */
function withSuitesLeftOut(tests: readonly CiTest[], suites: readonly Found[]): string {
  const isCovered = ({ language, folder }: Found): boolean =>
    tests
      .flatMap(({ runs }) => runs)
      .some(
        (run) =>
          run.ecosystem === language.name && (isWithin(run.folder, folder.path) || isWithin(folder.path, run.folder)),
      );
  return joined([...tests, ...suites.filter((suite) => suite.hasTests && !suite.isGuess && !isCovered(suite))]);
}

/** The commands that may run the project's tests, the likeliest first: from its CI, then from its manifests. */
export function findTestCommands(ws: Workspace): string[] {
  const [root, files] = [new Folder(ws, ''), listFiles(ws)];
  const found = LANGUAGES.flatMap((language) => suitesOf(ws, language, files));
  const isAtRoot = ({ folder }: Found): boolean => folder.path === '';
  const caller = (suite: Found): Found | undefined =>
    found.find((other) => isAtRoot(other) && suite.language.call?.test(other.script ?? ''));
  // A manifest with no tests beside it is there for docs or tooling, unless nothing has tests yet.
  const tested = [...new Set(found.filter(({ hasTests }) => hasTests).map((suite) => caller(suite) ?? suite))];
  const suites = tested.length > 0 ? tested : found.filter(isAtRoot).slice(0, 1);
  const [only] = suites.length === 1 ? suites : [];
  const make = makeCommand(root);
  // Where there are several parts, `make check` is as likely to be the linter.
  const prefersMake = !(only && isAtRoot(only) && !only.isGuess) && (make === 'make test' || suites.length < 2);
  const { sure, doubtful } = ciTests(
    root,
    new ScriptReader(root, files),
    suites.map(({ command }) => command),
  );
  const commands = [
    sure.length > 0 && withSuitesLeftOut(sure, suites),
    prefersMake && make,
    joined(suites),
    ...(only?.others?.map((command) => joined([{ ...only, command }])) ?? []),
    ...doubtful.slice(0, 3).map((test) => joined([test])),
    make,
    /^\[(testenv\]|tool\.tox)/m.test(root.text('tox.ini', 'pyproject.toml')) && 'tox -e py',
  ];
  return [...new Set(commands.flatMap((command) => command || []))];
}

export const findTestCommand = (ws: Workspace): string | undefined => findTestCommands(ws)[0];

/** What can be told of a test command without running it. */
export function readTestCommand(ws: Workspace, command: string): { startsRunner: boolean; isSafe: boolean } {
  const root = new Folder(ws, '');
  const reached = new ScriptReader(root, listFiles(ws)).reach(command, root) ?? [];
  return { startsRunner: reached.some((each) => TEST_RUN.test(lineOf(each))), isSafe: !reached.some(isUnsafe) };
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
    ...(folder.inVirtualEnv('pytest') ? ['pytest'] : []),
  ];
  return env && wanted.length > 0 ? `python3 -m venv ${env} && ${env}/bin/pip install ${wanted.join(' ')}` : undefined;
}

/** Go, Cargo, Maven and Gradle fetch what they need as they test. */
export function findSetupCommand(ws: Workspace): string | undefined {
  const steps = foldersWith(ws, listFiles(ws), ['package.json', 'composer.json', ...PYTHON_MANIFESTS]).flatMap(
    (folder) =>
      [
        folder.has('.gitmodules') ? 'git submodule update --init --recursive' : undefined,
        forJavaScript(folder),
        forPython(folder),
        folder.has('composer.lock', 'vendor/composer') ? 'composer install --no-interaction' : undefined,
      ].flatMap((command) => (command ? (folder.path === '' ? command : `(${folder.enter(command)})`) : [])),
  );
  return steps.join(' && ') || undefined;
}

export const setupCommandOf = (ws: Workspace): string | undefined =>
  loadSettings(ws).work.setup ?? findSetupCommand(ws);
