// What a test file's own text says about one test, for the cases in which no run can tell.
import { splitLines } from '../repo/index.ts';

const SKIP_SYNTAX =
  /\.(skip|skipIf|runIf|todo|Skip|Skipf|SkipNow)\b|\b(skip|todo)\s*:|\bx(it|describe|test)\(|@.*\b(skip|xfail)|(skipTest|importorskip|xfail|assume\w+)\(|#\[.*\bignore\b|@(Disabled|Enabled|Ignore)/;
const DECLARATION = /^\s*(?:(?:it|test)\(\s*(['"])([\w ,.()-]+)\1\s*,|(?:async )?def (test_\w+))/;
const GROUP = /^\s*((describe|suite|context)\(|class Test)/;

const indentOf = (line: string): number => line.search(/\S/);
const codeLines = (text: string): string[] =>
  splitLines(text.replace(/^\s*\/\*[\s\S]*?\*\//gm, '')).filter((line) => !/^\s*(\/\/|#(?!\[)|$)/.test(line));

/** The lines that open the blocks around a line, innermost first. */
function enclosing(lines: readonly string[], at: number): number[] {
  const outer = lines.findLastIndex((line, index) => index < at && indentOf(line) < indentOf(lines[at] ?? ''));
  return outer < 0 ? [] : [outer, ...enclosing(lines, outer)];
}

/** A line with the decorators or attributes above it. */
function headOf(lines: readonly string[], at: number): string[] {
  const indent = indentOf(lines[at] ?? '');
  const belongs = (line: string): boolean => indentOf(line) > indent || /^\s*(@|#\[|\)+\]?$)/.test(line);
  const above = lines.slice(lines.findLastIndex((line, index) => index < at && !belongs(line)) + 1, at + 1);
  return above.slice(above.findIndex((line) => indentOf(line) === indent && !/^\s*\)/.test(line)));
}

/** The test's lines, after those that open its groups. Undefined where its title is generated, or is not there. */
export function sourceOfTest(text: string, name: string): string | undefined {
  const lines = codeLines(text);
  const titles = name
    .replace(/\[.*/s, '')
    .split(/ > |::/)
    .reverse();
  const declares = (title: string) => (line: string) =>
    [`'${title}'`, `"${title}"`, `\`${title}\``, ` ${title}(`].some((form) => line.includes(form));
  const at = titles.map((title) => lines.findIndex(declares(title))).find((index) => index >= 0);
  if (at === undefined) return undefined;
  const isNext = (line: string): boolean => indentOf(line) <= indentOf(lines[at] ?? '') && !/^\s*[)}\]]/.test(line);
  const end = lines.findIndex((line, index) => index > at && isNext(line));
  const heads = [...enclosing(lines, at).reverse(), at].flatMap((index) => headOf(lines, index));
  return [...heads, ...lines.slice(at + 1, end < 0 ? undefined : end)].join('\n');
}

/** Whether the file itself asks for this test to be skipped. */
export function asksForSkip(text: string, name: string): boolean {
  const fileWide = codeLines(text).filter((line) => /^pytestmark\b|this\.skip\(\)/.test(line));
  return fileWide.length > 0 || SKIP_SYNTAX.test(sourceOfTest(text, name) ?? codeLines(text).join('\n'));
}

/** The titles of the tests that a file declares plainly: under no condition, loop or mark. Each must have a result. */
export function plainTitles(text: string): string[] {
  const lines = /^pytestmark\b/m.test(text) ? [] : codeLines(text);
  return lines.flatMap((line, at) => {
    const [, , title, name] = DECLARATION.exec(line) ?? [];
    if (title === undefined && name === undefined) return [];
    const around = enclosing(lines, at);
    const isPlain =
      around.every((index) => GROUP.test(lines[index] ?? '')) &&
      [at, ...around].every((index) => headOf(lines, index).length === 1);
    return isPlain ? (title ?? name ?? '').trim() : [];
  });
}

/** Go writes a title's spaces as underscores, and a string in the source has its escapes. */
export const plainTitle = (title: string): string => title.replaceAll('\\', '').replaceAll('_', ' ').trim();

const TITLE =
  /(['"`])((?:\\.|(?!\1)[^\\\n])+)\1|\b(?:def|func(?: \([^)\n]*\))?|fn|fun|function|void|class|mod|sub) +(\w+)|\b(?:describe|TEST\w*)[ (](\w+)(?:, *(\w+))?/g;

/** All that could be the title of a test or a group: each string, and each declared name. */
export const declaredTitles = (text: string): Set<string> =>
  new Set(
    [...codeLines(text).join('\n').matchAll(TITLE)].flatMap((match) => match.slice(2).filter(Boolean).map(plainTitle)),
  );

const IMPORT = /^\s*(import|from|use|package|require)\b|= require\(/;

/** Whether a file has more than comments and imports. */
export const hasCode = (text: string): boolean => codeLines(text).some((line) => !IMPORT.test(line));

export const hasAssertion = (text: string): boolean =>
  codeLines(text).some((line) => !IMPORT.test(line) && /assert|expect|equal|\b(ok|throws?|exit(Code)?)\b/i.test(line));

/** Whether P3 changed this very test, and not only its file. */
export function wasRewritten(before: string, after: string, name: string): boolean {
  const [old, now] = [before, after].map((text) => sourceOfTest(text, name)?.replace(/[\s;,'"]/g, ''));
  return old !== undefined && now !== undefined && old !== now;
}
