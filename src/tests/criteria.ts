// A ticket's criteria, the commands that check them, and the tests that they name.

import type { TicketContext } from '../../machines/vocabulary.ts';
import { catching, clip, isBadInput, isTestFile, isTestPath, nameOf, sha256, type Workspace } from '../repo/index.ts';
import { type ActiveTicket, bodyOf, readSpec, type Ticket } from '../ticket/index.ts';
import type { CriterionEvidence } from './evidence.ts';
import type { TestResult } from './runners/runner.ts';
import { checkCommandOf, lintSpec } from './spec-lint.ts';

// The tests that a criterion names: by their file, by their title, or by both.

export interface NamedTests {
  readonly byTitle: readonly TestResult[];
  /** The tests of a file that it names with none of their titles. */
  readonly byFile: readonly TestResult[];
  /** What it gives as a test or a test file, and the run does not have. */
  readonly missing: readonly string[];
}

/** What stands before these words describes the code, and may share a name with a test by chance. */
const METHOD = /\b(?:verified|tested|covered) (?:by|in|via|with)\b|\b(?:verify|test):(?!:)/i;
const QUOTED = /`([^`]+)`|"([^"]+)"|“([^”]+)”|(?<!\w)'([^']+)'/g;
const SEPARATOR = / > |::/;
/** `go test -run` and `pytest -k` take a part of a name. */
const FILTER = /(?<=\s-(?:run|k)[ =]['"^]*)\w+/g;
const TEST_FUNCTION = /^(test_|[tT]est[A-Z])\w*$/;

/** With no file beside it, a plain word such as `parse` may name the code as well as a test of it. */
const isTestTitle = (title: string): boolean => /\s|_|^([tT]est|Example|Fuzz)[A-Z]/.test(title);

/** A test's groups and title, and that title without the parameters of one case. */
const titlesOf = ({ name }: TestResult): string[] =>
  name.split(SEPARATOR).flatMap((title) => [title, title.replace(/(?<=\w)\[.*\]$/, '')]);

const spanOf = (match: RegExpExecArray): string => match.slice(1).find(Boolean) ?? '';
const partsOf = (span: string): string[] => [span, ...span.split(SEPARATOR)];
const wordsIn = (text: string): string[] =>
  (text.match(/[\p{L}\p{N}_./*-]+/gu) ?? []).map((word) => word.replace(/^\**(\.\/)?(?![._])|[.*]+$/g, ''));

/** Quotes also hold values and messages. `"title" in file`, `file: "title"` and `"file > title"` are sure to be titles. */
function titlesBeside(files: readonly string[], text: string): string[] {
  return [...text.matchAll(QUOTED)].flatMap((match) => {
    const [span, end] = [spanOf(match), match.index + match[0].length];
    const [first = '', ...rest] = span.split(SEPARATOR);
    if (files.includes(first)) return rest;
    const before =
      text
        .slice(0, match.index)
        .replace(/ (> |\()?$/, '')
        .split(' ')
        .at(-1) ?? '';
    const after = /^ in (\S+)/.exec(text.slice(end))?.[1] ?? '';
    const isCode = match[0].startsWith('`') && /[^\w\s:>]|\s-/.test(span);
    const isBeside = !before.endsWith(',') && files.includes(wordsIn(before)[0] ?? '');
    return !isCode && (isBeside || files.includes(wordsIn(after)[0] ?? '')) ? [first, ...rest] : [];
  });
}

export function testFinder(tests: readonly TestResult[]): (text: string) => NamedTests {
  const byFileName = Map.groupBy(tests, ({ file = '' }) => nameOf(file));
  const byTitle = Map.groupBy(
    tests.flatMap((test) => titlesOf(test).map((title) => ({ title, test }))),
    ({ title }) => title,
  );
  const inFile = (path: string): TestResult[] =>
    (byFileName.get(nameOf(path)) ?? []).filter(({ file }) => file && `/${file}`.endsWith(`/${path}`));
  const titled = (title: string): TestResult[] => (byTitle.get(title) ?? []).map(({ test }) => test);
  const hasFiles = tests.every(({ file }) => file !== undefined);

  return (whole) => {
    const method = METHOD.exec(whole);
    const text = whole.slice(method?.index ?? 0);
    const quoted = [...text.matchAll(QUOTED)].map(spanOf).flatMap(partsOf);
    const words = wordsIn(text.replace(QUOTED, (span) => (byTitle.has(span.slice(1, -1)) ? '' : span)));
    // A source file that holds tests is more often named for its code.
    const files = [...words, ...quoted].filter((path) => (method || isTestPath(path)) && inFile(path).length > 0);
    const filters: string[] = text.match(FILTER) ?? [];
    // Go writes a subtest as `TestParse/empty`, and Java a method as `ParseTest.empty`.
    const names = words.flatMap((word) =>
      /^[A-Z]\w+[./]\w/.test(word) && !isTestFile(word) ? word.split(/[./]/) : [word].filter(isTestTitle),
    );
    const lookUp = (title: string): TestResult[] =>
      filters.includes(title) && !byTitle.has(title) ? tests.filter(({ name }) => name.includes(title)) : titled(title);

    const titles = new Set([...quoted, ...names, ...filters]);
    const matched = new Map<TestResult, Set<string>>();
    for (const term of new Set([...files, ...titles]))
      for (const test of files.includes(term) ? inFile(term) : lookUp(term))
        matched.set(test, (matched.get(test) ?? new Set()).add(term));
    const candidates = [...matched].filter(([, terms]) =>
      [...terms].some((term) => files.includes(term) || filters.includes(term) || isTestTitle(term)),
    );
    // Names narrow each other: a file, a group and a title together mean that one test, and not the rest of the file.
    const kinds = [...new Map(candidates.map(([, terms]) => [[...terms].join('\0'), terms])).values()];
    const named = candidates.filter(
      ([, terms]) => !kinds.some((other) => other.size > terms.size && other.isSupersetOf(terms)),
    );
    const isByFile = (terms: Set<string>): boolean => [...terms].every((term) => files.includes(term));

    const meant = [
      ...(method || files.length > 0 ? names.filter((name) => TEST_FUNCTION.test(name)) : []),
      ...titlesBeside(files, text),
    ];
    const missingTitles = meant.filter((title) => lookUp(title).length === 0);
    const missingFiles = words.filter(
      (word) => hasFiles && isTestFile(word) && !word.includes('*') && !files.includes(word),
    );
    return {
      byTitle: named.flatMap(([test, terms]) => (isByFile(terms) ? [] : test)),
      // The other tests of its file do not stand in for one that is missing.
      byFile: named.flatMap(([test, terms]) => (isByFile(terms) && missingTitles.length === 0 ? test : [])),
      missing: tests.length === 0 ? [] : [...new Set([...missingTitles, ...missingFiles])],
    };
  };
}

const MAX_NAMED_TESTS = 3;
const MAX_NAME_CHARS = 120;

/** Those of the approved spec, and none if it has changed. A ticket with no spec may list some in its body. */
export function criteriaOf(ws: Workspace, ticket: Ticket, { approvedSpec }: TicketContext): string[] {
  const spec = approvedSpec === null ? undefined : catching(isBadInput, () => readSpec(ws, ticket.id));
  const source = approvedSpec === null ? bodyOf(ticket) : spec?.hash === approvedSpec ? spec.text : '';
  return lintSpec(source).map(({ text }) => text);
}

export const criterionKey = (text: string): string => sha256(text).slice(0, 12);

export const commandsIn = (criteria: readonly string[]): string[] => [
  ...new Set(criteria.flatMap((text) => checkCommandOf(text) ?? [])),
];

/** Only a spec whose approval listed its commands has any run. A slice leaves its parent's to the parent's gate. */
export function approvedCommands(ws: Workspace, { ticket, snapshot: { context } }: ActiveTicket): string[] {
  return context.runsChecks ? commandsIn(criteriaOf(ws, ticket, context)) : [];
}

/** What checked each criterion. `commands` are those that ran, and `own` the tests that the ticket wrote. */
export function criteriaEvidence(
  criteria: readonly string[],
  tests: readonly TestResult[],
  commands: readonly string[],
  own: ReadonlySet<TestResult>,
): CriterionEvidence[] {
  if (criteria.length === 0) return [];
  const find = testFinder(tests);
  const rank = (test: TestResult): number => (test.status !== 'passed' ? 0 : own.has(test) ? 1 : 2);
  const firstOf = (names: readonly string[]): string[] =>
    names.slice(0, MAX_NAMED_TESTS).map((name) => clip(name, MAX_NAME_CHARS));
  return criteria.map((text) => {
    const command = commands.find((each) => each === checkCommandOf(text));
    // A command that ran answers for the tests that it names, which the test command may not run at all.
    const { byTitle, byFile, missing } = find(command ? text.slice(0, text.lastIndexOf(command)) : text);
    const ran = byFile.filter(({ status }) => status !== 'skipped');
    const named = [...byTitle, ...ran].sort((a, b) => rank(a) - rank(b));
    const passed = named.filter(({ status }) => status === 'passed').length;
    return {
      key: criterionKey(text),
      passed,
      unpassed: named.length - passed || undefined,
      skipped: byFile.length - ran.length || undefined,
      missing: missing.length > 0 ? firstOf(missing) : undefined,
      tests: firstOf(named.map(({ name, status }) => (status === 'passed' ? name : `${name} (${status})`))),
      command,
    };
  });
}
