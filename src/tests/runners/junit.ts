// Any runner that writes JUnit XML: the file that the setting `report` names, or else those that the run wrote.

import { appendFileSync, readFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import {
  ancestorsOf,
  catching,
  childOf,
  isBadInput,
  isWithin,
  listDir,
  MIB,
  nameOf,
  parentOf,
  printable,
  readRange,
  SCRATCH,
  stampOf,
  stat,
} from '../../repo/index.ts';
import { withoutRetries } from './identity.ts';
import { type JunitCase, type JunitReport, mapJunit } from './junit-xml.ts';
import { fileFinder, memoize, splitLoadFailures } from './reports.ts';
import type { LoadFailure, ReportFault, Runner, TestResult } from './runner.ts';

// What Maven's and Gradle's reports leave out: the file of a class, and the tests that did not compile.

export const JVM_SOURCE = /\.(java|kt|groovy|scala)$/;
const TEST_SOURCE = /(^|\/)src\/\w*[tT]est\w*\//;
/** A compile error from Maven, javac or kotlinc, with its missing symbol. Gradle may put the task's name first. */
const COMPILE_ERROR =
  /^(?:\[ERROR\] |e: )(\S.*?\.(?:java|kt)): ?[[(]?\d+[,:] ?\d+[\])]?:? (.*(?:\n +symbol:.*)?)|^(?::[\w:-]+)?(\S.*?\.java):\d+: error: (.*)/gm;
const MISSING =
  /cannot find symbol|does not exist|cannot be applied|no suitable|incompatible types|does not override|unresolved reference|too many arguments|no parameter with name|type mismatch/i;
const SYNTAX = /expected|expecting|illegal (start|character)|end of file|unclosed|not a statement|syntax error/i;

export type ClassFinder = (classname: string, report: string) => string | undefined;

/** Finds the source of a class such as `com.shop.CartTest$Empty`. If two modules have it, prefers the report's. */
export function classFinder(root: string, sources: readonly string[]): ClassFinder {
  const byName = Map.groupBy(sources, (path) => nameOf(path).replace(JVM_SOURCE, ''));
  const tests = sources.filter((path) => TEST_SOURCE.test(path));
  const classesIn = memoize((path) => new Set(readFileSync(join(root, path), 'utf8').match(/(?<=\bclass )\w+/g)));
  // Outside Java, a class need not be named after its file.
  const declaring = memoize((name) => tests.filter((path) => classesIn(path).has(name)));
  return (classname, report) => {
    const parts = classname.replace(/\$.*/, '').split('.');
    const name = parts.pop() ?? '';
    const all = byName.get(name) ?? declaring(name);
    const inPackage = all.filter((path) => path.endsWith(`${parts.join('/')}/${nameOf(path)}`));
    const candidates = inPackage.length > 0 ? inPackage : all;
    const module = ancestorsOf(report).findLast((folder) => candidates.some((path) => isWithin(path, folder))) ?? '';
    return candidates.find((path) => isWithin(path, module));
  };
}

/** One error stops all the tests of its module. */
export function compileFailures(root: string, output: string, sources: readonly string[]): LoadFailure[] {
  if (sources.length === 0) return [];
  const fileNamed = fileFinder(root);
  const tests = sources.filter((path) => TEST_SOURCE.test(path));
  const failures = new Map<string, LoadFailure>();
  for (const match of printable(output).matchAll(COMPILE_ERROR)) {
    const [file, message] = [fileNamed(match[1] ?? match[3] ?? ''), match[2] ?? match[4] ?? ''];
    const cause = MISSING.test(message) ? 'missing' : SYNTAX.test(message) ? 'syntax' : 'other';
    if (file === undefined || failures.has(`${file} ${cause}`)) continue;
    const module = /^(.*\/)?src\//.exec(file)?.[0];
    const blocks = module === undefined ? [file] : tests.filter((path) => path.startsWith(module));
    failures.set(`${file} ${cause}`, { file, cause, message, blocks });
  }
  return [...failures.values()];
}

const MAX_REPORT_BYTES = 256 * MIB;
/** Skip dependencies, caches and build output: they are large, and may contain XML fixtures that are not results. */
const NOT_SEARCHED =
  /(^|\/)(node_modules|__pycache__|site-packages|\.(git|jj|adlc|gradle|m2|yarn|pnpm-store|cache|next|tox|nox|venv|\w+_cache))$|^vendor$|(^|\/)(target|build)\/(debug|release|(test-)?classes|resources|intermediates|surefire-reports\/junitreports)$/;
const GRADLE_REPORT = /(^|\/)build\/test-results\/.*TEST-[^/]*\.xml$/;

type Converter = (found: JunitCase) => TestResult;

function search(root: string): { xml: string[]; sources: string[] } {
  const [xml, sources, folders]: [string[], string[], string[]] = [[], [], ['', `${SCRATCH}/meson/meson-logs`]];
  for (const folder of folders) {
    // A container may own a folder, such as a database's volume.
    for (const entry of catching(isBadInput, () => listDir(join(root, folder))) ?? []) {
      const path = childOf(folder, entry.name);
      if (entry.isDirectory() && !NOT_SEARCHED.test(path)) folders.push(path);
      else if (entry.isFile() && path.endsWith('.xml')) xml.push(path);
      else if (entry.isFile() && JVM_SOURCE.test(path)) sources.push(path);
    }
  }
  return { xml: xml.sort(), sources };
}

/** Gradle skips a test task whose inputs and outputs are unchanged. One more blank line in an output makes it run. */
function outdateGradleReports(root: string, xml: readonly string[]): void {
  const reports = xml.filter((path) => GRADLE_REPORT.test(path) && stat(join(root, path)));
  const oneOfEachTask = new Map(reports.map((path) => [parentOf(path), path]));
  for (const path of oneOfEachTask.values()) catching(isBadInput, () => appendFileSync(join(root, path), '\n'));
}

const decode = (bytes: Buffer): string => bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8');

/** Its root is a suite, after any declarations and comments. An empty file can only be told by its name. */
function isReport(path: string): boolean {
  const start = decode(readRange(path, 0, MIB)).replace(/<!--.*?(-->|$)/gs, '');
  if (start.trim() === '' && /junit|test|report|result/i.test(basename(path))) return true;
  return /[\\/]TEST-[^\\/]*$/.test(path) || /^\s*(<[?!][^>]*>\s*)*<testsuites?[\s/>]/.test(start);
}

export function readReport(path: string, stampBefore: string | undefined, convert: Converter): JunitReport<TestResult> {
  const stats = stat(path);
  if (!stats?.isFile()) return { cases: [], fault: { kind: 'missing' } };
  if (stampOf(path) === stampBefore) return { cases: [], fault: { kind: 'stale' } };
  if (stats.size > MAX_REPORT_BYTES)
    return { cases: [], fault: { kind: 'malformed', detail: `it is larger than ${MAX_REPORT_BYTES / MIB} MiB` } };
  return mapJunit(decode(readFileSync(path)), convert);
}

/** The files that a dotted name such as `tests.test_cart.TestEmpty` may stand for, longest first. */
const pythonFiles = (name: string): string[] =>
  /^[^\s/]+$/.test(name)
    ? name.split('.').map((_, cut, parts) => `${parts.slice(0, parts.length - cut).join('/')}.py`)
    : [];

export function converterFor(root: string, report: string, classNamed: ClassFinder): Converter {
  const atRoot = fileFinder(root);
  // A runner that started in a package's folder gives paths from there, and writes its report below it.
  const folders = [...ancestorsOf(report).reverse(), ''];
  const find = (paths: readonly string[]): string | undefined =>
    paths.flatMap((path) => folders.map((folder) => atRoot(resolve(root, folder, path)))).find(Boolean);
  const fileOf = memoize((name) => find([name, ...pythonFiles(name)]) ?? classNamed(name, report));
  return ({ suites, classname, name, file: given, status, message, isFlaky }) => {
    // node:test calls every class "test", and nests suites instead.
    const groups = classname === '' || classname === 'test' ? suites : classname === name ? [] : [classname];
    // pytest reports a module that did not load as a test with no class.
    const wholeFile =
      status === 'failed' && groups.length <= 1 && !/\s/.test(name) && name.includes('.') && fileOf(name);
    if (wholeFile && /[/\\]|^$|^test$/.test(classname)) return { file: wholeFile, name: wholeFile, status, message };
    const file = (given && fileOf(given)) || (groups[0] && fileOf(groups[0])) || undefined;
    const names = [...groups.filter((group) => !(file && `/${file}`.endsWith(`/${group}`))), name].filter(Boolean);
    return { file, name: names.join(' > '), status, message, ...(isFlaky && { isFlaky }) };
  };
}

export const junit: Runner = {
  name: 'JUnit',
  isGeneric: true,
  listen({ root, report }) {
    const old = report === undefined ? search(root).xml : [report];
    outdateGradleReports(root, old);
    const stamps = new Map(old.map((path) => [path, stampOf(resolve(root, path))]));
    const isNewReport = (path: string): boolean =>
      stampOf(join(root, path)) !== stamps.get(path) && isReport(join(root, path));
    return {
      read({ code, output }) {
        const { xml, sources } = search(root);
        const reports = report === undefined ? xml.filter(isNewReport) : [report];
        const uncompiled = code === 0 ? [] : compileFailures(root, output, sources);
        if (reports.length === 0 && uncompiled.length === 0) return undefined;
        const classNamed = classFinder(root, sources);
        const faults: ReportFault[] = [];
        const results = reports.flatMap((path) => {
          const convert = converterFor(root, path, classNamed);
          const { cases, fault } = readReport(resolve(root, path), stamps.get(path), convert);
          // If the code did not compile, that explains the missing report.
          const isExplained = uncompiled.length > 0 && (fault?.kind === 'missing' || fault?.kind === 'stale');
          if (fault && !isExplained) faults.push({ ...fault, report: path });
          return cases;
        });
        const { tests, loadFailures } = splitLoadFailures(withoutRetries(results, code));
        return { tests, loadFailures: [...uncompiled, ...loadFailures], faults, launches: [] };
      },
    };
  },
};
