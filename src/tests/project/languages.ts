// How each ecosystem's manifests say that a folder has tests, and what starts them.

import { posix } from 'node:path';
import { askGit, isInstalled, SCRATCH, shellQuote } from '../../repo/index.ts';
import type { Ecosystem } from './commands.ts';
import { type Folder, PYTHON_MANIFESTS, packageManager, pathWord } from './project.ts';
import { denoTask } from './scripts.ts';

export interface Suite {
  readonly command: string;
  /** It also answers for the projects of its language in the folders below. */
  readonly coversBelow: boolean;
  /** Nothing but file names speaks for it, so a Makefile knows better. */
  readonly isGuess?: boolean;
  /** Other ways to start it, for a machine on which the first finds no test. */
  readonly others?: readonly string[];
  /** The text of a script that it runs, which may start another language's tests. */
  readonly script?: string;
}

export interface Language {
  readonly name: Ecosystem;
  readonly manifests: readonly string[];
  readonly testFile: RegExp;
  /** How a script starts this language's tests. */
  readonly call?: RegExp;
  suite(folder: Folder, below: readonly Folder[]): Suite | undefined;
  /** For tests that no file name shows. */
  hasOtherTests?(folder: Folder): boolean;
}

export const NOT_OWN_TESTS = /(^|\/)(docs?|examples?|samples?|fixtures?|testdata|vendor|third[_-]party|node_modules)\//;

function testScript(folder: Folder): string | undefined {
  const script = folder.value('package.json', 'scripts', 'test');
  const isPlaceholder = (text: string): boolean => /no test specified|^(echo [^&;|]*|true|exit 0|)$/.test(text.trim());
  return typeof script === 'string' && !isPlaceholder(script) ? script : undefined;
}

/** Yarn 1 has no command that passes over a package without tests, so its packages are found one by one. */
function workspaceCommand(folder: Folder, manager: string): string | undefined {
  if (manager === 'pnpm') return folder.has('pnpm-workspace.yaml') ? 'pnpm -r test' : undefined;
  if (!folder.value('package.json', 'workspaces')) return undefined;
  if (manager === 'yarn') return folder.has('.yarnrc.yml') ? 'yarn workspaces foreach -A run test' : undefined;
  return manager === 'bun' ? "bun run --filter '*' test" : 'npm test --workspaces --if-present';
}

const javascript: Language = {
  name: 'javascript',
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
  name: 'rust',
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
  name: 'go',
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
export function pytestCommand(folder: Folder): string {
  const inVirtualEnv = folder.inVirtualEnv('pytest');
  if (inVirtualEnv) return inVirtualEnv.replace(/pytest(\.exe)?$/, 'python -m pytest');
  const tool = (...keys: string[]): unknown => folder.value('pyproject.toml', 'tool', ...keys);
  const manager =
    ['uv', 'poetry', 'pdm'].find((name) => folder.nearest(`${name}.lock`)) ??
    ['uv', 'poetry'].find((name) => tool(name));
  if (manager) return `${manager} run pytest`;
  if (tool('hatch', 'envs', 'hatch-test')) return 'hatch test';
  if (tool('hatch', 'envs', 'default', 'scripts', 'test')) return 'hatch run test';
  const seesSystemPackages = /^include-system-site-packages = true/m.test(folder.text('.venv/pyvenv.cfg'));
  return seesSystemPackages ? `${folder.inVirtualEnv('python') ?? '.venv/bin/python'} -m pytest` : 'pytest';
}

export const pythonOf = (folder: Folder): string =>
  folder.inVirtualEnv('python') ?? (isInstalled('python', folder.ws.root, folder.ws.env.PATH) ? 'python' : 'python3');

const python: Language = {
  name: 'python',
  manifests: PYTHON_MANIFESTS,
  testFile: /(^|\/)test_[^/]*\.py$|_test\.py$|(^|\/)tests\.py$/,
  call: /\b(pytest|tox)\b/,
  suite(folder) {
    const config = folder.text('pyproject.toml', 'setup.cfg', 'tox.ini');
    const isConfigured = /^\[(tool[.:])?pytest/m.test(config) || folder.has('pytest.ini', 'conftest.py');
    const isNamed = isConfigured || config.includes('pytest');
    const interpreter = pythonOf(folder);
    if (!isNamed && folder.has('manage.py') && !folder.text('requirements.txt').includes('pytest'))
      return { command: `${interpreter} manage.py test`, coversBelow: true, isGuess: true };
    const names = ['.', 'tests', 'test'].flatMap((name) => folder.names(name));
    const isLikely = names.some((name) => name === 'pyproject.toml' || python.testFile.test(name));
    const start = ['tests', 'test'].find((name) => folder.has(name) && !folder.has(`${name}/__init__.py`));
    const others = [
      ...(folder.has('runtests.py') ? [`${interpreter} runtests.py`] : []),
      `${interpreter} -m pytest`,
      ...(isNamed ? [] : [`${interpreter} -m unittest discover${start ? ` -s ${start}` : ''}`]),
    ];
    return isNamed || isLikely
      ? { command: pytestCommand(folder), coversBelow: isConfigured, isGuess: !isNamed, others }
      : undefined;
  },
};

const GRADLE_FILES = ['build.gradle', 'build.gradle.kts', 'settings.gradle', 'settings.gradle.kts'];

const jvm: Language = {
  name: 'jvm',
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

const DENO_FILES = ['deno.json', 'deno.jsonc'];

const deno: Language = {
  name: 'javascript',
  manifests: DENO_FILES,
  testFile: javascript.testFile,
  suite(folder) {
    if (!folder.has(...DENO_FILES) || testScript(folder)) return undefined;
    return { command: denoTask(folder, 'test') ? 'deno task test' : 'deno test', coversBelow: true };
  },
};

const ruby: Language = {
  name: 'ruby',
  manifests: ['Gemfile', 'Rakefile', '.rspec'],
  testFile: /_(spec|test)\.rb$|(^|\/)test\/(.*\/)?(test|spec)_[^/]*\.rb$/,
  call: /\b(rspec|rake)\b/,
  suite(folder) {
    const hasTask = /TestTask|minitest\/test_task|task\W+test\b/.test(folder.text('Rakefile'));
    const usesRspec = folder.has('.rspec') || (folder.has('spec') && !hasTask);
    if (!folder.has(...ruby.manifests) || !(usesRspec || hasTask || folder.has('test'))) return undefined;
    if (!usesRspec && folder.has('bin/rails')) return { command: 'bin/rails test', coversBelow: true };
    const everyFile = `ruby -Ilib -Itest -e 'Dir["./test/**/{*_test,test_*}.rb"].sort.each { |file| require file }'`;
    const command = usesRspec ? 'rspec' : hasTask ? 'rake test' : everyFile;
    return {
      command: folder.has('Gemfile') ? `bundle exec ${command}` : command,
      coversBelow: true,
      others: [command],
    };
  },
};

const PHPUNIT_FILES = ['phpunit.xml', 'phpunit.xml.dist', 'phpunit.dist.xml'];

const php: Language = {
  name: 'php',
  manifests: ['composer.json', ...PHPUNIT_FILES],
  testFile: /Test\.php$/,
  call: /\b(phpunit|pest)\b/,
  suite(folder) {
    if (!folder.has(...php.manifests)) return undefined;
    const isConfigured = folder.has(...PHPUNIT_FILES);
    if (!isConfigured && folder.value('composer.json', 'scripts', 'test'))
      return { command: 'composer test', coversBelow: true };
    const tests = isConfigured ? '' : ` ${folder.has('test') ? 'test' : 'tests'}`;
    const command = (folder.has('tests/Pest.php') ? 'pest' : 'phpunit') + tests;
    return { command: `vendor/bin/${command}`, coversBelow: true, others: [command] };
  },
};

// A build folder holds absolute paths, so it must be one that git ignores and that a scratch copy leaves behind.

const SLOW_TESTS = /FUZZ|BENCH|PERF|CUDA|VALGRIND|INSTALL|DISABLE|SKIP|(^|_)NO_/i;

/** The flags that set, among the names that `pattern` finds, those that turn the tests on. */
function testSwitches(text: string, pattern: RegExp, value: string): string {
  const names = new Set(Array.from(text.matchAll(pattern), ([, name = '']) => name));
  return [...names]
    .filter((name) => /(^|[_-])(BUILD_?|ENABLE_|WITH_)?(UNIT_?)?TEST(S|ING)?$/i.test(name) && !SLOW_TESTS.test(name))
    .map((name) => ` -D${name}=${value}`)
    .join('');
}

function cmakeCommand(folder: Folder, build: string): string | undefined {
  const text = folder.text('CMakeLists.txt');
  if (!/\b(enable_testing|add_test|include *\( *CTest|add_subdirectory *\( *tests?)\b/i.test(text)) return undefined;
  const name = /^\s*project *\(\s*([\w-]+)/im.exec(text)?.[1] ?? '';
  // A switch need not be declared: an `if` may be all that names it.
  const switches = /^\s*(?:(?:cmake_dependent_)?option *\(|if *\((?=\s*[\w-]+\s*\)))\s*([\w-]+)/gim;
  const flags = testSwitches(text.replaceAll(/\$\{PROJECT_NAME\}/g, name), switches, 'ON');
  return `cmake -S . -B ${build}${flags} && cmake --build ${build} -j 4 && ctest --test-dir ${build} --output-on-failure`;
}

function mesonCommand(folder: Folder, build: string): string | undefined {
  if (!/\b(test *\(|subdir *\( *'tests?')/.test(folder.text('meson.build'))) return undefined;
  const options = folder.text('meson.options', 'meson_options.txt');
  const ofType = (type: string): RegExp =>
    new RegExp(`^\\s*option *\\(\\s*'([\\w-]+)'[^)]*?\\btype *: *'${type}'`, 'gm');
  const flags = testSwitches(options, ofType('boolean'), 'true') + testSwitches(options, ofType('feature'), 'enabled');
  return `meson setup ${build}${flags} && meson test -C ${build} --print-errorlogs`;
}

const c: Language = {
  name: 'c',
  manifests: ['CMakeLists.txt', 'meson.build'],
  testFile: /(^|\/)(tests?\/.*|[^/]*test[^/]*)\.(c|cc|cpp|cxx)$/i,
  call: /\b(ctest|meson test)\b/,
  suite(folder) {
    const build = (tool: string): string =>
      pathWord(posix.join(posix.relative(`/${folder.path}`, '/'), SCRATCH, folder.path, tool));
    const [command, ...others] = [
      cmakeCommand(folder, build('cmake')) ?? [],
      mesonCommand(folder, build('meson')) ?? [],
    ].flat();
    return command ? { command, coversBelow: true, others } : undefined;
  },
};

export const LANGUAGES = [javascript, deno, rust, go, python, ruby, php, jvm, c];
