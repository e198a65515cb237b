// Finds a spec's acceptance criteria. One that names no way to check it is reported as a WISH.
import { stripVTControlCharacters } from 'node:util';
import { classifyLines } from '../base/markdown.ts';
import { oneLine, splitLines } from '../base/text.ts';

export interface Criterion {
  readonly line: number;
  readonly status: 'VERIFIED' | 'WISH';
  readonly text: string;
  readonly reason: string;
}

const CRITERIA_HEADING = /acceptance|criteria|requirements|definition of done|success/i;
const LIST_ITEM = /^\s*(?:[-*+•]|\d+[.)])\s+(?:\[[ xX]\]\s+)?(.*)$/;
const COMMAND_WORD =
  /\b(run|npm|npx|yarn|pnpm|node|python3?|pytest|curl|wget|make|cargo|go|sh|bash|git|docker|kubectl|jest|mocha|rspec|dotnet|ruby|java|test|check|verify|assert|exec|deploy|build|lint|ci)\b/i;

const PHRASES: readonly (readonly [RegExp, string])[] = [
  [/\.(test|spec)\.\w+|\btest_\w+\.py\b|\w_test\.(go|py)\b/i, 'names a test file'],
  [/\bverify:\s+\S|\bverified\sby\s+\S|\btest:\s*\S/i, 'names a verification method'],
  [/\bexit\scode\b/i, 'names an exit code'],
  [/\bassert\b/i, 'contains an assertion'],
];

function isCommand(span: string, before: string): boolean {
  if (/(^|\s)--?[a-z]|[|<>]|\w\(\)/i.test(span) || /\b(run|verified\svia)\s*$/i.test(before)) return true;
  const isBarePath = !/\s/.test(span) && /\/|\.\w+$/.test(span);
  return !isBarePath && COMMAND_WORD.test(span);
}

/** Why a criterion counts as checkable; undefined for a wish. */
export function verificationOf(text: string): string | undefined {
  const hasCommand = [...text.matchAll(/`([^`]+)`/g)].some((span) =>
    isCommand(span[1] ?? '', text.slice(Math.max(0, span.index - 20), span.index)),
  );
  return hasCommand ? 'contains backtick command' : PHRASES.find(([pattern]) => pattern.test(text))?.[1];
}

function proseLines(text: string): string[] {
  const lines = splitLines(text);
  const kinds = classifyLines(lines, 'text');
  return lines.map((line, index) => (kinds[index] === 'text' ? stripVTControlCharacters(line) : ''));
}

/** A heading’s level and text. A line all in bold counts as the deepest level. */
function headingAt(lines: readonly string[], index: number): { level: number; text: string } | undefined {
  const line = lines[index] ?? '';
  const hashes = /^ {0,3}(#{1,6})(?:\s|[A-Z])/.exec(line)?.[1];
  if (hashes) return { level: hashes.length, text: line };
  if (/^\s*(\*\*[^*]+\*\*|__[^_]+__):?\s*$/.test(line)) return { level: 7, text: line };
  const underline = /^ {0,3}(=|-)\1{2,}\s*$/.exec(lines[index + 1] ?? '')?.[1];
  return underline && /^\w/.test(line) && !LIST_ITEM.test(line)
    ? { level: underline === '=' ? 1 : 2, text: line }
    : undefined;
}

export function lintSpec(spec: string): Criterion[] {
  const lines = proseLines(spec);
  const found: { line: number; text: string }[] = [];
  let sectionLevel: number | undefined;
  let open: { text: string } | undefined;
  for (const [index, line] of lines.entries()) {
    const heading = headingAt(lines, index);
    // A subheading stays in the criteria section. A level-1 title may match by chance, so any heading ends it.
    if (heading && (sectionLevel === undefined || sectionLevel === 1 || heading.level <= sectionLevel))
      sectionLevel = CRITERIA_HEADING.test(heading.text) ? heading.level : undefined;
    const item = sectionLevel !== undefined && !heading ? LIST_ITEM.exec(line)?.[1] : undefined;
    const text = item ?? (/^\s*(MUST|SHOULD)\b/.test(line) ? line : undefined);
    if (text?.trim()) {
      found.push({ line: index + 1, text: text.trim() });
      open = item === undefined ? undefined : found.at(-1);
    } else if (open && !heading && /^\s+\S/.test(line)) open.text += ` ${line.trim()}`;
    else open = undefined;
  }
  return found.map(({ line, text }) => {
    const reason = verificationOf(text);
    return { line, status: reason ? 'VERIFIED' : 'WISH', text, reason: reason ?? 'no verification method' };
  });
}

export function specFaults(criteria: readonly Criterion[]): string[] {
  if (criteria.length === 0) return ['The spec has no criteria. List them under a heading "Acceptance criteria".'];
  return criteria
    .filter(({ status }) => status === 'WISH')
    .map(
      ({ line, text }) =>
        `Line ${line}, "${oneLine(text)}", names no way to check it. Add a test file, a command in backticks, or "verified by …".`,
    );
}

export function hasAlternatives(spec: string): boolean {
  const lines = proseLines(spec);
  const start = lines.findIndex((_, index) => /alternative/i.test(headingAt(lines, index)?.text ?? ''));
  const first = lines.findIndex((line, index) => index > start && /\w/.test(line));
  return start >= 0 && first >= 0 && (headingAt(lines, first)?.level ?? 8) > (headingAt(lines, start)?.level ?? 0);
}
