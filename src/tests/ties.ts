// Which tests are whose. A criterion's tests are those that the model tied to it, or else those that it names exactly.

import type { Ties } from '../../machines/vocabulary.ts';
import { isTestFile, isTestPath, nameOf, sha256 } from '../repo/index.ts';
import { testId } from './run-tests.ts';
import type { TestResult } from './runners/runner.ts';
import { METHOD, withoutChecks } from './spec-lint.ts';
import { declaredTitles, hasAssertion, hasCode, plainTitle } from './test-source.ts';

export const criterionKey = (text: string): string => sha256(text).slice(0, 12);

const SEPARATOR = / [>›] |::/;
const TOKEN = /`([^`]+)`|"([^"]+)"|“([^”]+)”|(?<!\w)'([^']+)'|[\w./-]+(?:::\w+)*/g;
const TEST_FUNCTION = /^(test_|[tT]est[A-Z])\w*(\/\w+)*$/;
/** What a table of cases fills into a title. */
const PLACEHOLDER = /%[a-z#]|\$\{[^}]*\}|\$\w+/;
/** node:test's name for a file that ran without declaring a test. */
const WHOLE_FILE = '(the file)';

const partsOf = (name: string): string[] => name.split(SEPARATOR).map(plainTitle);

/** A file that declares no test is one only if it asserts something. */
export const isRealTest = ({ name, file = '' }: TestResult, textOf: (file: string) => string): boolean =>
  name !== WHOLE_FILE || hasAssertion(textOf(file));

export interface KnownTests {
  readonly tests: readonly TestResult[];
  /** The repository's files, and those of them that the ticket wrote as rails. */
  readonly paths: Iterable<string>;
  readonly written: readonly string[];
  /** Whether a file may hold tests that no run could list yet, so that its text has to tell. */
  readonly isUnlisted: (file: string) => boolean;
  readonly textOf: (file: string) => string;
}

/** A reference is `file > title`, a file or a title. A group's title stands for its tests. */
export class TestFinder {
  readonly #known: KnownTests;
  readonly #paths: ReadonlyMap<string, string[]>;
  readonly #tests: ReadonlyMap<string | undefined, TestResult[]>;
  readonly #titles = new Map<string, ReadonlySet<string>>();

  constructor(known: KnownTests) {
    this.#known = known;
    this.#paths = Map.groupBy(new Set([...known.paths, ...known.written]), nameOf);
    const tests = known.tests.filter((test) => isRealTest(test, known.textOf));
    this.#tests = Map.groupBy(tests, (test) => this.fileOf(test));
  }

  #declares(file: string, title: string): boolean {
    if (!this.#titles.has(file)) this.#titles.set(file, declaredTitles(this.#known.textOf(file)));
    return this.#titles.get(file)?.has(title) === true;
  }

  /** Where the runner names no file, it is the rail that has the test's title. */
  fileOf({ file, name }: TestResult): string | undefined {
    return file ?? this.#known.written.find((path) => this.#declares(path, partsOf(name).at(-1) ?? ''));
  }

  #filesAt(word: string): string[] {
    const path = word.replaceAll('\\', '/').replace(/^\.\//, '');
    const all = (this.#paths.get(nameOf(path)) ?? []).filter((each) => `/${each}`.endsWith(`/${path}`));
    const written = all.filter((each) => this.#known.written.includes(each));
    return all.includes(path) ? [path] : written.length > 0 ? written : all;
  }

  /** `files` is undefined where the reference names none. */
  parse(reference: string): { files?: string[]; titles: string[] } {
    const [first = '', ...rest] = reference.trim().split(SEPARATOR);
    const files = this.#filesAt(first);
    const isFile = files.length > 0 || (isTestFile(first) && !/\s/.test(first));
    return isFile ? { files, titles: rest } : { titles: [first, ...rest] };
  }

  #titled(files: readonly (string | undefined)[], titles: readonly string[]): TestResult[] {
    const wanted = titles.map(plainTitle);
    const listed = files.flatMap((file) => this.#tests.get(file) ?? []);
    const matching = (isSame: (part: string, index: number) => boolean): TestResult[] =>
      listed.filter(
        ({ name }) =>
          partsOf(name).reduce((at, part) => at + Number(at < wanted.length && isSame(part, at)), 0) === wanted.length,
      );
    const exact = matching((part, at) => [part, part.replace(/(?<=\w)\[.*\]$/, '')].includes(wanted[at] ?? ''));
    const patterns = wanted.map((title) => {
      const pieces = title.split(PLACEHOLDER).map((piece) => piece.replace(/[^\w\s]/g, '\\$&'));
      return new RegExp(`^${pieces.join('.*')}$`);
    });
    const inText = (file: string | undefined): boolean =>
      file !== undefined &&
      !this.#tests.has(file) &&
      this.#known.isUnlisted(file) &&
      hasCode(this.#known.textOf(file)) &&
      wanted.every((title) => this.#declares(file, title));
    return [
      ...(exact.length > 0 ? exact : matching((part, at) => patterns[at]?.test(part) === true)),
      ...files.filter(inText).map((file): TestResult => ({ file, name: titles.join(' > '), status: 'unfinished' })),
    ];
  }

  find(reference: string): TestResult[] {
    const { files, titles } = this.parse(reference);
    // Go writes a subtest as `TestParse/empty`, and Java a method as `ParseTest.empty`.
    const spellings = [titles, titles.flatMap((title) => (/\s/.test(title) ? title : title.split(/[./#]/)))];
    // Another file may have a test of the same title, so the ticket's own come first.
    for (const place of files ? [files] : [this.#known.written, [...this.#tests.keys()]])
      for (const spelling of spellings) {
        const found = this.#titled(place, spelling);
        if (found.length > 0) return found;
      }
    return [];
  }

  /** The test files that a criterion names, and the titles that it quotes beside them or after "verified by". */
  referencesIn(criterion: string): string[] {
    const text = withoutChecks(criterion);
    const method = METHOD.exec(text);
    const tokens = [...text.slice(method?.index ?? 0).matchAll(TOKEN)].map(([word, ...quoted]) => {
      const span = quoted.find(Boolean);
      return { text: span ?? word.replace(/\.+$/, ''), isQuoted: span !== undefined };
    });
    // A source file that holds tests is more often named for its code.
    const holdsTests = (file: string): boolean =>
      (method !== null || isTestPath(file)) && (this.#tests.has(file) || this.#known.written.includes(file));
    const isPlace = ({ text: word }: { text: string }): boolean => {
      const { files } = this.parse(word);
      return files !== undefined && (files.some(holdsTests) || isTestFile(word.split(SEPARATOR)[0] ?? ''));
    };
    const first = tokens.findIndex(isPlace);
    if (!method && first < 0) return [];
    const named = tokens.slice(method ? 0 : tokens[first - 1]?.text === 'in' ? Math.max(0, first - 2) : first);
    const places = [...new Set(named.filter(isPlace).map((token) => token.text))];
    // Quotes hold values and messages too. A title follows its file, "by", "test" or another title, or is "in" a file.
    const titles: typeof named = [];
    for (const [index, token] of named.entries()) {
      const before = named.slice(0, index).findLast(({ text }) => text !== 'and');
      const follows = !before || isPlace(before) || titles.includes(before) || /^(by|tests?)$/i.test(before.text);
      const isTitle = token.isQuoted && (follows || named[index + 1]?.text === 'in');
      if (!isPlace(token) && (isTitle || TEST_FUNCTION.test(token.text))) titles.push(token);
    }
    const file = places.length === 1 && !SEPARATOR.test(places[0] ?? '') ? `${places[0]} > ` : '';
    return [...(file && titles.length > 0 ? [] : places), ...titles.map((token) => file + token.text)];
  }
}

export interface Tie {
  readonly text: string;
  readonly references: readonly string[];
  /** Those of them that no test answers to. */
  readonly missing: readonly string[];
  /** The tests that are this criterion's, and no other's. */
  readonly own: readonly TestResult[];
  /** It has tests, and each is another criterion's too. */
  readonly isShared: boolean;
}

/**
 * Where criteria share a test, it belongs to the one that has the fewest. A whole file counts only where no other
 * criterion has a test in it, or where the P3 gate accepted that already (`isFrozen`).
 */
export function tieCriteria(criteria: readonly string[], ties: Ties, finder: TestFinder, isFrozen: boolean): Tie[] {
  const claims = criteria.map((text) => {
    const given = ties[criterionKey(text)];
    const references = given ?? finder.referencesIn(text);
    const found = references.map((reference) => ({ reference, tests: finder.find(reference) }));
    const files = new Set(found.flatMap(({ tests }) => tests.map((test) => finder.fileOf(test))));
    return { text, references, found, files, isSettled: isFrozen && given !== undefined };
  });
  const held = claims.map((claim) => {
    const isTaken = (test: TestResult): boolean =>
      claims.some((other) => other !== claim && other.files.has(finder.fileOf(test)));
    const tests = claim.found.flatMap(({ reference, tests }) =>
      claim.isSettled || finder.parse(reference).titles.length > 0 ? tests : tests.filter((test) => !isTaken(test)),
    );
    return new Map(tests.map((test) => [testId(test), test]));
  });
  return claims.map(({ text, references, found, files }, index) => {
    const mine = held[index] ?? new Map<string, TestResult>();
    const rivals = held.filter((other) => other !== mine && other.size <= mine.size);
    const own = [...mine].flatMap(([id, test]) => (rivals.some((other) => other.has(id)) ? [] : test));
    const missing = found.flatMap(({ reference, tests }) => (tests.length === 0 ? reference : []));
    return { text, references, missing, own, isShared: own.length === 0 && files.size > 0 };
  });
}
