// The commands by which a project's CI runs its tests, as they would be typed on a developer's machine.

import { catching, isBadInput, isInstalled, shellQuote } from '../../repo/index.ts';
import { readCiSteps } from './ci-steps.ts';
import { type Ecosystem, isUnsafe, LINTER, lineOf, NEEDS_CI, TEST_RUN, TEST_RUNS, withLauncher } from './commands.ts';
import { pytestCommand, pythonOf } from './languages.ts';
import type { Folder } from './project.ts';
import { folderAt, launched, type Reached, type ScriptReader, statementsOf } from './scripts.ts';

const MAX_NESTING = 3;
const MAX_COMMANDS = 4;

/** One start of a test runner. */
interface RunnerStart {
  readonly ecosystem: Ecosystem;
  readonly folder: string;
  readonly tool: string;
  /** The arguments that choose among the tests. Empty where it runs them all. */
  readonly selection: string;
}

export interface CiTest {
  readonly command: string;
  readonly folder: Folder;
  /** None for a script that only its name speaks for. */
  readonly runs: readonly RunnerStart[];
  /** It needs a browser or a service, or runs only a share of the tests, or none. */
  readonly isSpecial: boolean;
}

const SPECIAL =
  /\b(e2e|browsers?|bench\w*|fuzz\w*|miri|wasm|integration|karma|cypress|playwright|nextest|llvm-cov|tarpaulin|nox|affected)\b| --(doc|no-run|shard|changed|ignored|splits|collect-only)\b| -(run|k|c|list)( |=|$)(?!\S*\.\w)/;
const SELECTING = /^(-[cmpP]|--(project|selectProjects|config\w*|testsuite|group|tag|package|test|manifest-path))$/;
const SELECTS = /^--(lib|bins|tests|examples|all-targets)$/;
/** The variables of a CI job that the tests may need, and that name nothing on the CI's own machine. */
const KEPT_VARIABLE = /^(DJANGO_SETTINGS_MODULE|PYTHONPATH|RAILS_ENV|NODE_ENV|NODE_OPTIONS|TZ)$/;
/** Flags that only make reports, which would be left among the project's files. */
const REPORTING =
  / (--?(cov(-report|-config|-fail-under)?|cover(profile|mode|pkg)|junit-?xml|log-junit|coverage-(clover|cobertura|html|xml))(=\S*| [^-\s]\S*)?|--?(cov-\w+|cover|coverage[\w.-]*)(=\S*)?|--testrunner[ =]xmlrunner\S*|--verbose|(-- )?--nocapture)(?= |$)/g;

function startOf(reached: Reached): RunnerStart[] {
  const [line, { folder }] = [lineOf(reached), reached];
  const ecosystem = (Object.keys(TEST_RUNS) as Ecosystem[]).find((name) => TEST_RUNS[name].test(line));
  if (!ecosystem) return [];
  const words = line
    .replace(REPORTING, '')
    .replace(/ (-\S+)=/g, ' $1 ')
    .split(' ');
  const tool = /\b(jest|vitest|mocha|ava|tape?|pytest|unittest|phpunit|rspec)\b/.exec(line)?.[0] ?? words[0] ?? '';
  const isChoice = (word: string, at: number): boolean =>
    SELECTS.test(word) ||
    (SELECTING.test(words[at - 1] ?? '') && word !== tool && /\D/.test(word)) ||
    (at > 0 &&
      !/^(-|\.(\/(\.\.\.)?)?$)/.test(word) &&
      !(at === 1 && word === 'test') &&
      (/[/*]/.test(word) || folder.has(word)));
  return [{ ecosystem, folder: folder.path, tool, selection: words.filter(isChoice).join(' ') }];
}

/** Without reports, and with this machine's Python. */
function localized(text: string, folder: Folder): string {
  const pytest = pytestCommand(folder);
  return text
    .replace(REPORTING, '')
    .replace(/^(npm|pnpm|yarn) run test$/, '$1 test')
    .replace(/(python\S* -m )?coverage run( (--(source|omit|include|rcfile) \S+|--\S+|-[ap]))*/, 'python')
    .replace(/^(uv|poetry|pdm|pipenv) run( \S+)*? (?=(python|pytest)\b)/, (launcher, name) =>
      folder.inVirtualEnv('python') ? '' : name === 'uv' ? 'uv run ' : launcher,
    )
    .replace(/^((?:\w+=\S* )*)(python\S* -m )?pytest\b/, (whole, env) =>
      /^(pytest|hatch)/.test(pytest) ? whole : env + pytest,
    )
    .replace(/^((?:\w+=\S* )*)python[\d.]* /, (_, env) => `${env}${pythonOf(folder)} `);
}

interface Place {
  readonly folder: Folder;
  readonly env: Readonly<Record<string, string>>;
  readonly isInPackage?: boolean;
  readonly depth: number;
}

/** Each statement that runs tests. One that cannot be run here as it is gives those of the scripts that it calls. */
function testsIn(reader: ScriptReader, source: string, start: Place): CiTest[] {
  const found: CiTest[] = [];
  let { folder, env } = start;
  for (const { text, commands, isSimple } of statementsOf(source) ?? []) {
    const [words = []] = commands;
    const [program = '', argument = '/'] = words;
    if (program === 'cd') {
      const next = folderAt(folder, argument);
      if (!next?.has('.')) break;
      folder = next;
    } else if (program === 'export') env = { ...env, ...Object.fromEntries([argument.split(/=(.*)/, 2)]) };
    if (!isSimple) continue;
    const own = localized(start.isInPackage ? withLauncher(text, program, folder) : text, folder);
    const [reached, scripts] = [reader.reach(own, folder) ?? [], reader.calledBy(words, folder)];
    const runs = reached.flatMap(startOf);
    // The linters of a script that does everything are checks, and would hide a failing test.
    const doesMore =
      scripts.some(({ name, kind }) => name !== 'test' && kind !== 'file') &&
      reached.some((each) => LINTER.test(lineOf(each)));
    const canRun =
      !doesMore &&
      !/[${]/.test(own.replace(/'[^']*'|"[^"$]*"/g, '')) &&
      !NEEDS_CI.test(own) &&
      !reached.some(isUnsafe) &&
      (program !== 'just' || isInstalled(program, folder.ws.root, folder.ws.env.PATH));
    const isNamed =
      launched(words)
        .slice(0, 3)
        .some((word) => /(^|[/:_-])(run_?)?tests?(\.\w+$|$|:)/.test(word)) &&
      (scripts.length > 0 || /^(python|node|ruby|php)|\//.test(program));
    if (canRun && (runs.length > 0 || isNamed)) {
      const kept = Object.entries(env).filter(
        ([name, value]) => KEPT_VARIABLE.test(name) && /^[^$]+$/.test(value ?? '') && !NEEDS_CI.test(value),
      );
      // A PYTHONPATH that is replaced would lose our hooks.
      const command = (kept.map(([name, value]) => `${name}=${shellQuote(value)} `).join('') + own).replace(
        /\bPYTHONPATH=\S+/,
        '$&:$PYTHONPATH',
      );
      const lines = reached.map(lineOf).filter((line) => TEST_RUN.test(line));
      const isSpecial = SPECIAL.test(own) || (lines.length > 0 && lines.every((line) => SPECIAL.test(line)));
      found.push({ command, folder, runs, isSpecial });
    } else if (start.depth < MAX_NESTING)
      for (const script of scripts) {
        const inner = { folder: script.folder, env, isInPackage: script.kind === 'package', depth: start.depth + 1 };
        found.push(...testsIn(reader, script.source, inner));
      }
  }
  return found;
}

/** CI runs the same tests in many ways. This keeps the plainest command for each set of tests. */
function plainest(tests: readonly CiTest[], usual: readonly string[]): CiTest[] {
  const rank = ({ command, runs }: CiTest): number =>
    usual.includes(command) ? 0 : command.length + (runs.some(({ selection }) => selection !== '') ? 1000 : 1);
  const kept: CiTest[] = [];
  const isCovered = (run: RunnerStart): boolean =>
    kept
      .flatMap(({ runs }) => runs)
      .some(
        ({ ecosystem, folder, tool, selection }) =>
          ecosystem === run.ecosystem &&
          folder === run.folder &&
          (tool === run.tool || ecosystem !== 'javascript') &&
          ['', run.selection].includes(selection),
      );
  for (const test of tests.toSorted((a, b) => rank(a) - rank(b))) if (!test.runs.every(isCovered)) kept.push(test);
  return kept.length > MAX_COMMANDS ? [] : tests.filter((test) => kept.includes(test));
}

/** `sure` are run together. Each of `doubtful` is a last resort. `usual` are the commands that the manifests give. */
export function ciTests(
  root: Folder,
  reader: ScriptReader,
  usual: readonly string[],
): Record<'sure' | 'doubtful', CiTest[]> {
  // A workflow that does not parse is reported with the checks.
  const steps = catching(isBadInput, () => readCiSteps(root.ws))?.filter(({ isExcluded }) => !isExcluded) ?? [];
  const inCi = steps.flatMap(({ script, folder: path, env }) => {
    const folder = folderAt(root, path);
    return folder?.has('.') ? testsIn(reader, script, { folder, env, depth: 0 }) : [];
  });
  const hasPython = inCi.some(({ runs }) => runs.some(({ ecosystem }) => ecosystem === 'python'));
  const inTox = hasPython ? [] : testsIn(reader, 'tox', { folder: root, env: {}, depth: 0 });
  // These depend on the steps before them, which configure a build or install one.
  const tests = [...inCi, ...inTox].filter(
    ({ runs }) => !runs.some(({ ecosystem }) => ecosystem === 'c' || ecosystem === 'jvm'),
  );
  // A script that tests and also audits or rewrites may have a part that only tests.
  const parts = usual.flatMap((command) => testsIn(reader, command, { folder: root, env: {}, depth: 0 }));
  const part = parts.length === 1 && usual.length === 1 ? parts : [];
  const isSure = ({ runs, isSpecial }: CiTest): boolean => runs.length > 0 && !isSpecial;
  const chosen = ({ runs }: CiTest): string => runs.map(({ ecosystem, selection }) => ecosystem + selection).join();
  const withoutCoverage = (test: CiTest): CiTest =>
    (/cov(erage)?\b/.test(test.command) && part.find((each) => chosen(each) === chosen(test))) || test;
  return {
    sure: [...new Set(plainest(tests.filter(isSure).map(withoutCoverage), usual))],
    doubtful: [...part, ...tests.filter((test) => !isSure(test))],
  };
}
