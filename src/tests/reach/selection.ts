// Running a few test files alone, by starting their runner as the whole suite's run saw it start.

import { basename, extname, join, relative, resolve } from 'node:path';
import { minimatch } from 'minimatch';
import { git, isWithin, nameOf, parentOf, splitNul, succeeded, type Workspace } from '../../repo/index.ts';
import { Results } from '../results.ts';
import { type KeptLaunch, ROOT_MARK, runAlone, runTests, type TestOptions, type TestRun } from '../run-tests.ts';
import type { TestResult } from '../runners/runner.ts';
import { languageOf, type SourceLanguage } from './syntax.ts';

/** Options whose value may look like a test's path. */
const TAKES_A_VALUE =
  /^(-[CRckmprt]|--?((test-)?reporter|mode|env|require|import|loader|config|file|ignore(-glob)?|exclude|deselect|dir|root|root[dD]ir|roots|projects?|cov|coverpkg|coverprofile|modfile|confcutdir|watch-files))$/;
const MAX_IGNORED_FILES = 500;

interface Arguments {
  readonly argv: readonly string[];
  /** The same, less the words that select tests. */
  readonly words: readonly string[];
  /** From the launch's folder. */
  readonly files: readonly string[];
  readonly others: readonly string[];
  readonly tests: readonly TestResult[];
}

/** A part of the suite would miss the project's coverage threshold, and measuring it takes time. */
const withoutCoverage = (words: readonly string[]): string[] =>
  words.filter((word) => !/^--(coverage(\..*=.*|=.*)?|experimental-test-coverage)$/.test(word));

const appended = ({ words, files }: Arguments): string[] => [...withoutCoverage(words), ...files];

/** By the runner's name: its language, and its arguments for a selection. */
const NARROWERS: Readonly<Record<string, readonly [SourceLanguage, (selection: Arguments) => string[]]>> = {
  'node:test': ['javascript', appended],
  vitest: ['javascript', (given) => [...appended(given), '--coverage.enabled=false']],
  jest: [
    'javascript',
    ({ words, files }) => [...withoutCoverage(words), '--coverage=false', '--runTestsByPath', ...files],
  ],
  // mocha adds its arguments to the files that its settings name.
  mocha: [
    'javascript',
    (given) => [
      ...appended({ ...given, words: given.words.filter((word) => word !== '--spec') }),
      ...given.others.slice(0, MAX_IGNORED_FILES).flatMap((file) => [`--ignore=${file}`, `--ignore=./${file}`]),
    ],
  ],
  ava: ['javascript', appended],
  bun: ['javascript', ({ words, files }) => [...withoutCoverage(words), ...files.map((file) => `./${file}`)]],
  pytest: ['python', appended],
  // Discovery and Django take no file names, but both filter by a test's dotted name.
  unittest: [
    'python',
    (given) =>
      given.argv.some((word) => !given.words.includes(word) && word.endsWith('.py'))
        ? appended(given)
        : [...given.argv, ...given.files.flatMap((file) => ['-k', `${basename(file, '.py')}.`])],
  ],
  go: [
    'go',
    ({ words, files, tests }) => [
      ...words.filter(
        (word, at) => at === 0 || !/^[^-].*\/|^\.$/.test(word) || TAKES_A_VALUE.test(words[at - 1] ?? ''),
      ),
      `-run=^(${[...new Set(tests.map(({ name }) => name.split(' > ')[0]))].join('|')})$`,
      ...new Set(files.map((file) => `./${parentOf(file)}`)),
    ],
  ],
  cargo: [
    'rust',
    ({ words, tests }) => [
      ...words,
      ...(words.includes('--') ? [] : ['--']),
      ...new Set(tests.flatMap(({ name }) => /\w+$/.exec(name) ?? [])),
    ],
  ],
};

export const testFilesOf = ({ tests }: TestRun): string[] => [...new Set(tests.flatMap(({ file }) => file ?? []))];

interface Narrowed {
  readonly launch: KeptLaunch;
  readonly files: readonly string[];
}

function narrow(launch: KeptLaunch, run: TestRun, wanted: readonly string[]): Narrowed | undefined {
  const [language, wordsFor] = NARROWERS[launch.runner] ?? [];
  if (!wordsFor) return undefined;
  // Any folder will do for the root, since only relative paths come of it.
  const absolute = (path: string): string => path.replace(ROOT_MARK, '/root');
  const cwd = absolute(launch.cwd);
  const fromCwd = (path: string): string => relative(cwd, resolve(cwd, absolute(path))).replaceAll('\\', '/');
  const local = (file: string): string => fromCwd(join('/root', file));
  const known = testFilesOf(run).filter((file) => languageOf(file) === language);
  // go and cargo name no files, and bun's verb is not the folder of that name.
  const first = { go: Infinity, cargo: Infinity, bun: launch.argv.indexOf('test') + 1 }[launch.runner] ?? 1;
  const selectors = new Map(
    launch.argv.flatMap((word, at) => {
      if (at < first || /^-|^$/.test(word) || TAKES_A_VALUE.test(launch.argv[at - 1] ?? '')) return [];
      const pattern = fromCwd(word.replace(/::.*/, ''));
      const selected = known.filter((file) => isWithin(local(file), pattern) || minimatch(local(file), pattern));
      return selected.length > 0 ? [[at, selected] as const] : [];
    }),
  );
  const selected = new Set(
    selectors.size > 0 ? [...selectors.values()].flat() : known.filter((file) => !local(file).startsWith('../')),
  );
  const files = wanted.filter((file) => selected.has(file));
  if (files.length === 0) return undefined;
  const argv = wordsFor({
    argv: launch.argv,
    words: launch.argv.filter((_, at) => !selectors.has(at)),
    files: files.map(local),
    others: known.filter((file) => !files.includes(file)).map(local),
    tests: run.tests.filter(({ file = '' }) => files.includes(file)),
  });
  return { launch: { ...launch, argv }, files };
}

/** `PYTHONPATH=src pytest` hides the plugin that reports the launch. A command as plain as that is its own launch. */
const launchesOf = ({ launches, runners, command }: TestRun): readonly KeptLaunch[] =>
  launches.length === 0 && runners.includes('pytest') && /^[\w=.,/: -]*\bpytest\b[\w=.,/: -]*$/.test(command)
    ? [{ runner: 'pytest', argv: ['env', ...command.trim().split(/ +/)], cwd: ROOT_MARK, env: {} }]
    : launches;

/** The launches that run these test files and no others. A file that none of them can select is left out. */
function launchesFor(run: TestRun, wanted: readonly string[]): Narrowed[] {
  const left = new Set(wanted);
  // In a workspace, the launch in a package's own folder is the one that ran its tests.
  return launchesOf(run)
    .toSorted((a, b) => b.cwd.length - a.cwd.length)
    .flatMap((launch) => {
      const narrowed = narrow(launch, run, [...left]);
      for (const file of narrowed?.files ?? []) left.delete(file);
      return narrowed ?? [];
    });
}

/** Some of the project's tests. */
export interface TestSelection {
  readonly files: readonly string[];
  /** `options` is asked before each launch, for the time that is left. */
  run(options: () => TestOptions): Promise<TestRun[]>;
  hasPassed(runs: readonly TestRun[]): boolean;
}

/** Judged test by test against the run `whole`, since an exit code may speak only of a coverage threshold. */
export function selectTests(whole: TestRun, wanted: readonly string[]): TestSelection {
  const launches = launchesFor(whole, wanted);
  const files = launches.flatMap((each) => each.files);
  const before = new Results(whole);
  const passes = (tests: readonly TestResult[], file: string): number =>
    tests.filter((test) => test.file === file && test.status === 'passed').length;
  return {
    files,
    async run(options) {
      const runs: TestRun[] = [];
      for (const { launch } of launches) runs.push(await runAlone(launch, [], options()));
      return runs;
    },
    hasPassed(runs) {
      const tests = runs.flatMap((run) => run.tests);
      return (
        runs.every((run) => run.ending === 'exited' && run.faults.length === 0) &&
        tests.every((test) => test.status !== 'failed' || before.statusOf(test) === 'failed') &&
        files.every((file) => passes(tests, file) >= passes(before.inFile(file), file))
      );
    },
  };
}

export const wholeCommand = (command: string): TestSelection => ({
  files: [],
  run: async (options) => [await runTests(command, options())],
  hasPassed: (runs) => runs.every(succeeded),
});

// The tests that can load a file: those that name it, or name a file that names it, and so on.

const MAX_DISTANCE = 6;
const ENTRY = /^(index|main|__init__|__main__)\./;

/** The words by which another file refers to this one. */
function namesOf(path: string): string[] {
  const [stem, folder] = [basename(path, extname(path)), nameOf(parentOf(path))];
  return (path.endsWith('.go') ? [folder] : ENTRY.test(nameOf(path)) ? [stem, folder] : [stem]).filter(Boolean);
}

/** The folder whose tests can load a file without naming it: a package's entry, its manifest, or a conftest.py. */
function servedBy(path: string): string | undefined {
  if (/(^|\/)(package\.json|conftest\.py)$|^[^/]*\.go$/.test(path)) return parentOf(path);
  return /(^|\/)index\.\w+$/.test(path) ? parentOf(path).replace(/(^|\/)(src|source|lib)$/, '') : undefined;
}

/** Nearest first. Names are matched as words, so it errs towards too many. */
export async function testsNear(ws: Workspace, run: TestRun, paths: readonly string[]): Promise<string[]> {
  const languages = new Set(paths.map(languageOf));
  const tests = new Set(testFilesOf(run).filter((file) => languages.has(languageOf(file))));
  const [seen, near] = [new Set(paths), new Set<string>()];
  let level = paths;
  for (let distance = 0; distance < MAX_DISTANCE && level.length > 0 && near.size < tests.size; distance++) {
    const input = level.flatMap(namesOf).join('\n');
    const found =
      input === ''
        ? []
        : splitNul(await git(ws, ['grep', '-lzwFI', '--untracked', '-f', '-'], { input, mayExitOne: true }));
    const folders = level.flatMap((path) => servedBy(path) ?? []);
    const packages = level.filter((path) => path.endsWith('.go')).map(parentOf);
    for (const test of tests) if (packages.includes(parentOf(test))) near.add(test);
    for (const test of found) if (tests.has(test)) near.add(test);
    for (const test of tests) if (folders.some((folder) => isWithin(test, folder))) near.add(test);
    level = found.filter(
      (path) =>
        !seen.has(path) && !tests.has(path) && (languages.has(languageOf(path)) || nameOf(path) === 'package.json'),
    );
    for (const path of level) seen.add(path);
  }
  return [...near];
}
