// What Maven's and Gradle's reports leave out: the file of a class, and the tests that did not compile.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ancestorsOf, isWithin, nameOf } from '../../repo/base-paths.ts';
import { printable } from '../../repo/text.ts';
import { fileFinder } from './reading-named-files.ts';
import { memoize } from './reports.ts';
import type { LoadFailure } from './runner.ts';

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
