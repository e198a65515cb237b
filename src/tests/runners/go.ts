// Reads `go test -json`. Its events name a package and no file, so the package's test files are read too.
import { join, resolve } from 'node:path';
import { readBytes, repoPath, stat } from '../../repo/index.ts';
import { ask, eventOf, linesOf, type Recording, shimmedRunner, shorten, toMessage } from './reports.ts';
import {
  causeOf,
  type Launch,
  type LoadFailure,
  type Reading,
  type ReportFault,
  type Runner,
  type TestResult,
  type TestStatus,
} from './runner.ts';

interface GoEvent {
  readonly Action: string;
  readonly Package?: string;
  readonly Test?: string;
  readonly Output?: string;
  readonly ImportPath?: string;
  readonly FailedBuild?: string;
}

interface GoTest {
  status: TestStatus;
  isRunning: boolean;
  /** It printed its own result. */
  hasVerdict?: boolean;
  output: string;
}

interface PackageRun {
  readonly tests: Map<string, GoTest>;
  output: string;
  ending?: string;
  /** Its test program printed its last line. */
  isComplete?: boolean;
  failedBuild?: string;
}

interface PackageSource {
  readonly folder: string;
  /** By test function. An example need not run: it does only if it has an output comment. */
  readonly declared: Map<string, { readonly file?: string; readonly mustRun: boolean }>;
}

const STATUS: Readonly<Record<string, TestStatus>> = { pass: 'passed', fail: 'failed', skip: 'skipped' };
const UNBUILT = /^FAIL\s+(\S+) \[\w+ failed\]$/m;
const COMMENT_OR_STRING = /\/\/.*|\/\*[\s\S]*?\*\/|`[^`]*`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'/g;
const TEST_FUNCTION = /^[ \t]*func\s+((Test|Fuzz|Example)(?!\p{Ll})[\p{L}\p{N}_]*)\s*\(([^)]*)/gmu;

export function testFunctions(source: string): { name: string; mustRun: boolean }[] {
  return [...source.replace(COMMENT_OR_STRING, ' ').matchAll(TEST_FUNCTION)]
    .filter(([, , , parameter = '']) => !/\bM\s*$/.test(parameter))
    .map(([, name = '', kind]) => ({ name, mustRun: kind !== 'Example' }));
}

function record(run: PackageRun, { Action, Test, Output = '', FailedBuild }: GoEvent): void {
  // If a program exits with 0 in mid-test, go reports the package's pass under that test's name.
  if (Test === undefined || (Action === 'pass' && !run.tests.get(Test)?.hasVerdict)) {
    run.output = shorten(run.output + Output);
    if (Output.endsWith('PASS\n') || Output === 'FAIL\n') run.isComplete = true;
    if (Action in STATUS)
      Object.assign(run, { ending: Action, failedBuild: FailedBuild ?? UNBUILT.exec(run.output)?.[1] });
    return;
  }
  const test = run.tests.get(Test) ?? { status: 'unfinished', isRunning: false, output: '' };
  run.tests.set(Test, test);
  if (Action === 'run' || Output.includes('--- PASS: ')) test.hasVerdict = Action !== 'run';
  if (/^(run|cont|pause|pass|fail|skip)$/.test(Action)) test.isRunning = Action === 'run' || Action === 'cont';
  else if (!/^\s*(=== [A-Z]+|--- [A-Z]+:|ok ) /.test(Output)) test.output = shorten(test.output + Output);
  // With -count a test runs several times, and one failure fails it.
  if (test.status !== 'failed') test.status = Action === 'run' ? 'unfinished' : (STATUS[Action] ?? test.status);
  if (test.status === 'passed') test.output = '';
}

/** Each package's run, and the compiler's errors by package. */
async function readEvents({ stdout, stderr }: Recording): Promise<[Map<string, PackageRun>, Map<string, string>]> {
  const runs = new Map<string, PackageRun>();
  const builds = new Map<string, string>();
  const addBuild = (name: string, text: string): unknown => builds.set(name, shorten((builds.get(name) ?? '') + text));
  for await (const line of linesOf(stdout)) {
    // Older versions of go report a failed build in plain text.
    const unbuilt = UNBUILT.exec(line)?.[1];
    const event = unbuilt ? { Action: 'fail', Package: unbuilt, Output: line } : eventOf<GoEvent>(line);
    if (event?.ImportPath) addBuild(event.ImportPath, event.Output ?? '');
    if (!event?.Package) continue;
    const run = runs.get(event.Package) ?? { tests: new Map(), output: '' };
    runs.set(event.Package, run);
    record(run, event);
  }
  // Before Go 1.24 the compiler's errors are on standard error, under a heading for each package.
  let building = '';
  for await (const line of linesOf(stderr)) {
    building = /^# ([^\s[]+?)(_test)?( |$)/.exec(line)?.[1] ?? building;
    for (const name of new Set([building, ''])) addBuild(name, `${line}\n`);
  }
  return [runs, builds];
}

/** The launch's flags of these names, each as `-name` or `-name=value`. */
function flagsOf({ argv }: Launch, withValue: string, switches = ''): string[] {
  return argv.flatMap((word, at) => {
    if (new RegExp(`^--?(${withValue})$`).test(word)) return `${word}=${argv[at + 1]}`;
    return new RegExp(`^--?(${withValue}|${switches})(=|$)`).test(word) ? word : [];
  });
}

/** Asks go which test files it builds on this platform and with these tags. */
async function readSources(launch: Launch, names: string[], root: string): Promise<Map<string, PackageSource>> {
  const files = ['Test', 'XTest', 'Invalid'].map((kind) => `{{range .${kind}GoFiles}}\t{{.}}{{end}}`).join('');
  const flags = flagsOf(launch, 'tags|mod|modfile|overlay', 'race|msan|asan');
  const packages = names.includes('command-line-arguments') ? launch.argv.filter((word) => /\.go$/.test(word)) : names;
  const args = ['list', '-e', '-find', ...flags, '-f', `{{.ImportPath}}\t{{.Dir}}${files}`, ...packages];
  const sources = new Map<string, PackageSource>();
  for (const line of (await ask(launch, 'go', args)).split('\n')) {
    const [name = '', folder = '', ...testFiles] = line.split('\t');
    const declared: PackageSource['declared'] = new Map();
    for (const path of testFiles.filter((file) => file.endsWith('_test.go')).map((file) => join(folder, file))) {
      const file = repoPath(root, path);
      for (const test of testFunctions(readBytes(path)?.toString() ?? '')) declared.set(test.name, { ...test, file });
    }
    sources.set(name, { folder, declared });
  }
  return sources;
}

function loadFailure(text: string, isBuild: boolean, cwd: string, root: string): Omit<LoadFailure, 'blocks'> {
  const lines = text.split('\n').filter((line) => !line.startsWith('# '));
  const message = toMessage(lines.join('\n'));
  if (!isBuild) return { cause: 'other', message };
  const [syntax, missing] = ['syntax', 'missing'].map((cause) => lines.find((line) => causeOf(line) === cause));
  const path = [syntax, missing, ...lines]
    .map((line) => /^(?:vet: )?(.+?\.go):\d+/.exec(line ?? '')?.[1])
    .find(Boolean);
  const cause = syntax ? 'syntax' : missing ? 'missing' : 'other';
  return { file: path && repoPath(root, resolve(cwd, path)), cause, message };
}

function resultOf(id: string, test: GoTest, run: PackageRun, root: string, source?: PackageSource): TestResult {
  const file = source?.declared.get(id.split('/')[0] ?? '')?.file;
  const name = id.replaceAll('/', ' > ');
  if (test.isRunning && run.ending === 'fail') {
    return { file, name, status: 'failed', message: toMessage(test.output + run.output) };
  }
  const message = test.status === 'passed' ? '' : toMessage(test.output);
  if (test.status !== 'skipped') return { file, name, status: test.status, ...(message && { message }) };
  // A skip is logged with the name of the file that called it, but not its folder.
  const caller = [...test.output.matchAll(/^\s+(\S+\.go):\d+:/gm)].at(-1)?.[1];
  const path = source && caller && join(source.folder, caller);
  return { file, name, status: 'skipped', message, skippedBy: path && stat(path) ? repoPath(root, path) : undefined };
}

async function read(recording: Recording, root: string): Promise<Reading | undefined> {
  const [runs, builds] = await readEvents(recording);
  if (runs.size === 0) return undefined;
  const { launch } = recording;
  const cwd = resolve(launch.cwd, flagsOf(launch, 'C')[0]?.replace(/^--?C=/, '') ?? '');
  const withTests = [...runs].filter(([, { ending }]) => ending !== 'skip');
  const names = withTests.map(([name]) => name);
  const sources = await readSources({ ...launch, cwd }, names, root);
  const isFiltered = /(^| )--?(test\.)?(run|skip)[= ]/.test([launch.env.GOFLAGS, ...launch.argv].join(' '));
  const tests: TestResult[] = [];
  const loadFailures: LoadFailure[] = [];
  const faults: ReportFault[] = [];
  for (const [name, run] of withTests) {
    const source = sources.get(name);
    const declared = [...(source?.declared ?? [])];
    if (run.ending === 'fail' && run.tests.size === 0) {
      const build = run.failedBuild && (builds.get(run.failedBuild) ?? builds.get(''));
      const blocks = [...new Set(declared.flatMap(([, { file }]) => file ?? []))];
      loadFailures.push({ ...loadFailure(build || run.output, Boolean(build), cwd, root), blocks });
      continue;
    }
    for (const [id, test] of run.tests) {
      if (!id.startsWith('Benchmark') || test.status === 'failed') tests.push(resultOf(id, test, run, root, source));
    }
    for (const [id, { file, mustRun }] of isFiltered ? [] : declared) {
      if (mustRun && !run.tests.has(id)) tests.push({ file, name: id, status: 'unfinished' });
    }
    if (run.ending === 'pass' && !run.isComplete && declared.length > 0) {
      faults.push({ kind: 'cut short', report: `go's report of ${name}`, detail: 'its test program exited with 0' });
    }
  }
  return { tests, loadFailures, faults, launches: [launch] };
}

export const go: Runner = shimmedRunner('go', '"test "*|-C*" test "*', read);
