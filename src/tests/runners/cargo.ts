// Reads `cargo test`: JSON from the compiler, and then the text of each target's test program.

import { basename, dirname, join, resolve } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { readBytes, repoPath, stat } from '../../repo/index.ts';
import { ask, eventOf, linesOf, memoize, type Recording, shimmedRunner, shorten, toMessage } from './reports.ts';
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

// Finds the files of a Rust target's modules, which cargo's output does not name.

interface Module {
  readonly file: string;
  /** Where the files of its own modules are. */
  readonly folder: string;
  readonly isInline?: boolean;
}

const MODULE = /((?:#\[[^\]]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(?:r#)?([\p{L}\p{N}_]+)\s*([;{])/gu;
const TEST_ATTRIBUTE = /#\[\s*(\w+::)*\w*test\w*\s*[\](]/;

const textOf = (file: string): string => readBytes(file)?.toString() ?? '';

/** The modules that a file declares in other files: each one's name, and its `#[path]` if it has one. */
function declarations(file: string): Map<string, string | undefined> {
  const code = textOf(file).replace(/^\s*\/\/.*/gm, '');
  const found = [...code.matchAll(MODULE)].filter((match) => match[3] === ';');
  return new Map(found.map(([, attributes = '', name = '']) => [name, /\bpath\s*=\s*"(.*?)"/.exec(attributes)?.[1]]));
}

function childOf(parent: Module, name: string, declared: ReadonlyMap<string, string | undefined>): Module {
  const path = declared.get(name);
  if (path) {
    const file = resolve(parent.isInline ? parent.folder : dirname(parent.file), path);
    return { file, folder: dirname(file) };
  }
  const folder = join(parent.folder, name);
  const file = declared.has(name) && [`${folder}.rs`, join(folder, 'mod.rs')].find((place) => stat(place));
  return file ? { file, folder } : { file: parent.file, folder, isInline: true };
}

/** For the target whose first file is `entry`, gives the file of a test such as `shapes::tests::adds`. */
export function moduleFileFinder(entry: string): (test: string) => string {
  const declaredIn = memoize(declarations);
  const parentPath = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('::')));
  const moduleAt = memoize((path): Module => {
    if (path === '') return { file: entry, folder: dirname(entry) };
    const parent = moduleAt(parentPath(path));
    return childOf(parent, path.replace(/^(.*::)?(r#)?/, ''), declaredIn(parent.file));
  });
  return (test) => moduleAt(parentPath(test)).file;
}

/** The target's files that contain tests. */
export function testFilesOf(entry: string, withDoctests: boolean): string[] {
  const modules = new Map<string, Module>([[entry, { file: entry, folder: dirname(entry) }]]);
  for (const module of modules.values()) {
    const declared = declarations(module.file);
    for (const name of declared.keys()) {
      const child = childOf(module, name, declared);
      if (!modules.has(child.file)) modules.set(child.file, child);
    }
  }
  return [...modules.keys()].filter((file) => {
    const text = textOf(file);
    return TEST_ATTRIBUTE.test(text) || (withDoctests && /^\s*\/\/[/!]\s*```/m.test(text));
  });
}

interface Target {
  readonly name: string;
  readonly kind: readonly string[];
  readonly src_path: string;
  readonly test: boolean;
  readonly doctest: boolean;
}

interface Diagnostic {
  readonly level: string;
  readonly message: string;
  readonly rendered: string;
  readonly code: { readonly code: string } | null;
  readonly spans: readonly { readonly file_name: string; readonly is_primary: boolean }[];
}

interface CargoEvent {
  readonly reason: string;
  readonly target: Target;
  readonly executable?: string | null;
  readonly message?: Diagnostic;
  readonly success?: boolean;
}

interface Metadata {
  readonly packages: readonly { readonly id: string; readonly name: string; readonly targets: readonly Target[] }[];
  readonly workspace_default_members?: readonly string[];
}

/** One target's test program, or one library's doctests. */
interface Suite {
  readonly target: Target;
  /** Absent for doctests. */
  readonly executable?: string;
  readonly tests: Map<string, TestStatus>;
  readonly messages: Map<string, string>;
  /** How many tests it announced. Absent for a program with a custom harness. */
  planned?: number;
  /** Runs that have begun and not ended. More than one means that a test has started a runner of its own. */
  open: number;
  /** The test that has begun and has no result yet, which is known only where tests run one at a time. */
  current?: string;
  /** The test whose output is being printed. */
  quoted?: string;
  /** The heading of the list that follows the last test. */
  listing?: string;
  hasFailed?: boolean;
  /** How many of its tests passed, by its own summary. */
  passed: number;
}

const STATUS: Readonly<Record<string, TestStatus>> = { ok: 'passed', FAILED: 'failed', ignored: 'skipped' };
const TEST_LINE =
  /test (\S+|\S.{0,300} - .{0,300}\(line \d+\))(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)/;
const TAKES_VALUE =
  /^(-[pFjZC]|--(package|exclude|bin|example|test|bench|features|jobs|profile|target|target-dir|manifest-path|color|config))$/;

function setResult(suite: Suite, name: string, text: string): void {
  const [, word = '', reason] = /^(ok|FAILED|ignored)(?:, (.*))?$/.exec(text) ?? [];
  suite.tests.set(name, STATUS[word] ?? 'unfinished');
  if (reason) suite.messages.set(name, reason);
  suite.current = word ? undefined : name;
}

function readSummary(suite: Suite, line: string): void {
  suite.passed += Number(/(\d+) passed/.exec(line)?.[1]);
  // A test's own output may have hidden its result. One that is not listed as a failure has passed.
  for (const [name, status] of suite.tests) if (status === 'unfinished') suite.tests.set(name, 'passed');
  Object.assign(suite, { current: undefined, quoted: undefined, listing: undefined });
}

function quote(suite: Suite, line: string): void {
  if (suite.quoted) suite.messages.set(suite.quoted, shorten(`${suite.messages.get(suite.quoted) ?? ''}${line}\n`));
}

function readProgress(suite: Suite, line: string): void {
  const test = line.includes(' ... ') && TEST_LINE.exec(line);
  const [name, rest] = test ? [test[1], test[2] ?? ''] : [line in STATUS && suite.current, line];
  if (name) setResult(suite, name, rest);
  // Without capture, a panic is printed as it happens, under the name of the test's thread.
  const panicked = /thread '([^']+)'(?: \(\d+\))? (?:panicked|has overflowed)/.exec(rest)?.[1];
  if (name || panicked) suite.quoted = panicked;
  quote(suite, rest);
}

/** After the last test come the output of each one that failed, and then their names. */
function readListing(suite: Suite, line: string): void {
  const heading = /^---- (.+) stdout ----$/.exec(line)?.[1];
  if (heading) suite.quoted = heading;
  else if (suite.quoted) quote(suite, line);
  else if (suite.listing === 'failures:' && suite.tests.has(line.slice(4))) suite.tests.set(line.slice(4), 'failed');
}

function readLine(suite: Suite, line: string): void {
  const planned = /^running (\d+) tests?$/.exec(line)?.[1];
  if (planned) {
    if (suite.open++ === 0) suite.planned = (suite.planned ?? 0) + Number(planned);
  } else if (suite.open > 0 && line.startsWith('test result: ')) {
    if (--suite.open === 0) readSummary(suite, line);
  } else if (!suite.listing && line.includes('error: test failed')) {
    Object.assign(suite, { hasFailed: true, quoted: undefined });
    // The test that crashed the program has left its own line unfinished.
    if (suite.open === 1) readProgress(suite, line.slice(0, line.indexOf('error: test failed')));
  } else if (suite.open === 1) {
    if (line === 'failures:' || line === 'successes:') Object.assign(suite, { listing: line, quoted: undefined });
    else (suite.listing ? readListing : readProgress)(suite, line);
  }
}

interface Output {
  readonly suites: Suite[];
  readonly errors: CargoEvent[];
  isBuilt?: boolean;
  /** What cargo itself said before the tests began. */
  text: string;
}

async function readOutput(path: string): Promise<Output> {
  const output: Output = { suites: [], errors: [], text: '' };
  const programs = new Map<string, CargoEvent>();
  const libraries = new Map<string, Target>();
  for await (const raw of linesOf(path)) {
    const line = stripVTControlCharacters(raw);
    if (!output.isBuilt) {
      const event = eventOf<CargoEvent>(line);
      if (event?.executable) programs.set(basename(event.executable), event);
      if (event?.target?.doctest) libraries.set(event.target.name.replaceAll('-', '_'), event.target);
      if (event?.message?.level === 'error') output.errors.push(event);
      if (event?.reason === 'build-finished') output.isBuilt = event.success;
      if (!event) output.text = shorten(`${output.text}${line}\n`);
      continue;
    }
    // A program that exits in mid-line leaves cargo's next heading on that line.
    const heading = / {5}Running .*[/\\]([\w-]+-[0-9a-f]{16})\b| {3}Doc-tests (\S+)$/.exec(line);
    const program = programs.get(heading?.[1] ?? '');
    const target = program?.target ?? libraries.get(heading?.[2]?.replaceAll('-', '_') ?? '');
    const suite = output.suites.at(-1);
    if (suite) readLine(suite, target ? line.slice(0, heading?.index) : line);
    if (!target) continue;
    const executable = program?.executable ?? undefined;
    output.suites.push({ target, executable, tests: new Map(), messages: new Map(), open: 0, passed: 0 });
  }
  return output;
}

/** rustc gives paths relative to the workspace root, which is one of the folders above the target. */
function locate(path: string, { src_path }: Target): string {
  for (let folder = dirname(src_path); folder !== dirname(folder); folder = dirname(folder)) {
    if (stat(resolve(folder, 'Cargo.toml')) && stat(resolve(folder, path))) return resolve(folder, path);
  }
  return src_path;
}

function splitArguments({ argv }: Launch): { own: string[]; forTests: string[] } {
  const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
  const own = argv.slice(argv.findIndex((word) => word === 'test' || word === 't') + 1, end);
  const filters = own.filter((word, at) => !word.startsWith('-') && !TAKES_VALUE.test(own[at - 1] ?? ''));
  return { own, forTests: [...filters, ...argv.slice(end + 1)] };
}

/** The files with tests in the targets that the launch asked for. One failed build keeps all of them from running. */
async function blockedFiles(launch: Launch, failed: readonly Target[], root: string): Promise<string[]> {
  const words = splitArguments(launch).own.flatMap((word) => word.split('='));
  const values = (...flags: string[]): string[] => words.filter((_, at) => flags.includes(words[at - 1] ?? ''));
  const manifest = values('--manifest-path').map((path) => `--manifest-path=${path}`);
  const text = await ask(launch, 'cargo', ['metadata', '--no-deps', '--offline', '--format-version=1', ...manifest]);
  const { packages = [], workspace_default_members: defaults }: Partial<Metadata> = eventOf<Metadata>(text) ?? {};
  const named = values('-p', '--package');
  const isAll = words.includes('--workspace') || words.includes('--all');
  const kinds = words.flatMap((word) => /^--(lib|bin|test|example|bench)(?:s|es)?$/.exec(word)?.[1] ?? []);
  const names = values('--bin', '--test', '--example', '--bench');
  const isAsked = ({ name, kind, test }: Target): boolean =>
    kinds.length === 0 || words.includes('--tests')
      ? test
      : names.includes(name) || kind.some((one) => words.includes(one === 'lib' ? '--lib' : `--${one}s`));
  const targets = packages
    .filter(({ id, name }) => (named.length > 0 ? named.includes(name) : isAll || (defaults?.includes(id) ?? true)))
    .filter(({ name }) => !values('--exclude').includes(name))
    .flatMap((member) => member.targets.filter(isAsked));
  const files = [...failed, ...targets].flatMap(({ src_path, doctest }) => testFilesOf(src_path, doctest));
  return [...new Set(files.flatMap((file) => repoPath(root, file) ?? []))];
}

async function loadFailures({ errors, text }: Output, launch: Launch, root: string): Promise<LoadFailure[]> {
  const targets = new Map(errors.map(({ target }) => [target.src_path, target]));
  const blocks = await blockedFiles(launch, [...targets.values()], root);
  const located = errors.flatMap(({ message, target }) => {
    const span = message?.spans.find(({ is_primary }) => is_primary);
    return message && span ? { message, file: repoPath(root, locate(span.file_name, target)) } : [];
  });
  if (located.length === 0) {
    const message = toMessage(errors.map((error) => error.message?.rendered).join('') + text);
    return [{ cause: 'other', message, blocks }];
  }
  return [...Map.groupBy(located, ({ file }) => file)].map(([file, found]) => {
    const causes = found.map(({ message }) =>
      causeOf(`error${message.code ? `[${message.code.code}]` : ''}: ${message.message}`),
    );
    // One missing name causes other errors too.
    const cause = (['syntax', 'missing'] as const).find((one) => causes.includes(one)) ?? 'other';
    const message = toMessage([...new Set(found.map((error) => error.message.rendered))].join(''));
    return { file, cause, message, blocks };
  });
}

/** Adds the tests that a program never reached, and fails the one that crashed it. */
async function addUnfinished(suite: Suite, launch: Launch): Promise<void> {
  const listed =
    suite.executable && (await ask(launch, suite.executable, ['--list', ...splitArguments(launch).forTests]));
  for (const [, name = ''] of listed?.matchAll(/^(.+): test$/gm) ?? []) {
    if (!suite.tests.has(name)) suite.tests.set(name, 'unfinished');
  }
  const left = [...suite.tests.keys()].filter((name) => suite.tests.get(name) === 'unfinished');
  // Tests start in name order, so the first one without a result was the one running.
  const crashed = left.findLast((name) => suite.messages.has(name)) ?? suite.current ?? left.sort()[0];
  if (!suite.hasFailed || !crashed) return;
  suite.tests.set(crashed, 'failed');
  if (!suite.messages.has(crashed)) suite.messages.set(crashed, 'Its test program crashed while it ran.');
}

/** Backtraces and thread numbers say nothing about the test. */
const tidy = (text: string): string =>
  toMessage(
    text.replace(/^stack backtrace:[\s\S]*|^note: run with `RUST_BACKTRACE.*/m, '').replace(/' \(\d+\) /g, "' "),
  );

function resultsOf({ target, executable, tests, messages }: Suite, root: string): TestResult[] {
  const fileOf = moduleFileFinder(target.src_path);
  const fromRoot = memoize((path) => repoPath(root, executable ? path : locate(path, target)));
  // Tests end in any order. Doctests of one item differ only by their line, which keeps them in order here.
  const ids = [...tests.keys()].sort(executable ? undefined : new Intl.Collator('en', { numeric: true }).compare);
  return ids.map((id) => {
    const [, path, item] = executable ? [] : (/^(.+?) - (.*?) ?\(line \d+\)$/.exec(id) ?? []);
    const [file, status] = [fromRoot(path ?? fileOf(id)), tests.get(id) ?? 'unfinished'];
    const message = status !== 'passed' && tidy(messages.get(id) ?? '');
    const name = path ? ['doctest', item].filter(Boolean).join(' > ') : id;
    return { file, name, status, ...(message && { message }), ...(status === 'skipped' && { skippedBy: file }) };
  });
}

/** False where the tests' own output garbled the list of results. */
const addsUp = ({ tests, planned, passed }: Suite): boolean =>
  tests.size === planned && [...tests.values()].filter((status) => status === 'passed').length === passed;

async function read({ launch, stdout, code }: Recording, root: string): Promise<Reading | undefined> {
  const output = await readOutput(stdout);
  const launches = [launch];
  if (output.isBuilt === false) {
    return { tests: [], loadFailures: await loadFailures(output, launch, root), faults: [], launches };
  }
  const suites = output.suites.filter(({ planned }) => planned !== undefined);
  if (suites.length === 0) return undefined;
  const faults: ReportFault[] = [];
  for (const suite of suites) {
    const report = `cargo's report of ${repoPath(root, suite.target.src_path)}`;
    if (suite.open > 0) {
      await addUnfinished(suite, launch);
      if (!suite.hasFailed && !suite.listing && code !== undefined) {
        faults.push({ kind: 'cut short', report, detail: 'its test program exited with 0' });
      }
    } else if (!addsUp(suite)) return undefined;
  }
  return { tests: suites.flatMap((suite) => resultsOf(suite, root)), loadFailures: [], faults, launches };
}

/** The verb may follow a toolchain and cargo's own options. */
export const cargo: Runner = shimmedRunner('cargo', '"test "*|"t "*|[+-]*" test "*', read);
