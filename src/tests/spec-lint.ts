// Finds a spec's acceptance criteria. One that names no way to check it is reported as a WISH.
import { type Block, oneLine, printable, readBlocks, type TextLine } from '../repo/index.ts';

export interface Criterion {
  readonly line: number;
  readonly status: 'VERIFIED' | 'WISH';
  readonly text: string;
  readonly reason: string;
}

const CRITERIA_HEADING = /acceptance|criteria|requirements|definition of done|success/i;
const REQUIREMENT = /^(MUST|SHOULD)\b/;
/** A sub-item that says how its parent is checked, and is not a criterion itself. */
const METHOD = /^[*_]*(verif|(check|test|cover|prove)(s|e?d|n)?\b|run\b)|^`[^`]*`\.?$|^\S+$/i;
const METHOD_COLUMN = /verif|checked by/i;
const CRITERIA_COLUMN = /criteri|requirement|acceptance|verif|check|test/i;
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

/** The command of a criterion that ends in ``Check: `command` ``. A command with unprintable characters is ignored. */
export function checkCommandOf(text: string): string | undefined {
  const command = /(?<![^\s*_(])Check[*_]*:[*_]*\s*`([^`]+)`[.)\s]*$/.exec(text)?.[1]?.trim();
  return command && printable(command) === command ? command : undefined;
}

/** Why a criterion counts as checkable; undefined for a wish. */
export function verificationOf(text: string): string | undefined {
  const hasCommand = [...text.matchAll(/`([^`]+)`/g)].some((span) =>
    isCommand(span[1] ?? '', text.slice(Math.max(0, span.index - 20), span.index)),
  );
  return hasCommand || checkCommandOf(text)
    ? 'contains backtick command'
    : PHRASES.find(([pattern]) => pattern.test(text))?.[1];
}

function judged({ line, text }: TextLine, reason: string | undefined): Criterion {
  return { line, status: reason ? 'VERIFIED' : 'WISH', text, reason: reason ?? 'no verification method' };
}

const linesIn = (blocks: readonly Block[]): TextLine[] =>
  blocks.flatMap((block) => (block.kind === 'paragraph' ? block.lines : []));
const itemsIn = (blocks: readonly Block[]): (readonly Block[])[] =>
  blocks.flatMap((block) => (block.kind === 'item' ? [block.blocks] : []));
const joined = (lines: readonly TextLine[]): string => lines.map(({ text }) => text).join(' ');

/** A list item's criteria. Its check covers its sub-items. An item without one is a label, and each sub-item needs its own. */
function criteriaOfItem(blocks: readonly Block[], label = '', inherited?: string): Criterion[] {
  const lines = linesIn(blocks);
  const isApart = (line: TextLine): boolean => line !== lines[0] && REQUIREMENT.test(line.text);
  const isMethod = (item: readonly Block[]): boolean => {
    const text = joined(linesIn(item));
    return itemsIn(item).length === 0 && METHOD.test(text) && verificationOf(text) !== undefined;
  };
  const methods = itemsIn(blocks).filter(isMethod).flatMap(linesIn);
  const subItems = itemsIn(blocks).filter((item) => !isMethod(item));
  const text = joined([...lines.filter((line) => !isApart(line)), ...methods]).replace(/^\[[ xX]\]\s*/, '');
  const reason = verificationOf(text) ?? inherited;
  const line = (lines[0] ?? methods[0])?.line;
  const isLabel = !reason && subItems.length > 0;
  const prefix = isLabel && text ? `${label}${text.replace(/:$/, '')}: ` : label;
  return [
    ...(line && text && !isLabel ? [judged({ line, text: label + text }, reason)] : []),
    ...lines.filter(isApart).map((apart) => judged(apart, verificationOf(apart.text))),
    ...subItems.flatMap((item) => criteriaOfItem(item, prefix, reason)),
  ];
}

/** Each row is a criterion, unless nothing in the table mentions checks: then the rows are examples. */
function criteriaOfTable({ header, rows }: Extract<Block, { kind: 'table' }>): Criterion[] {
  const column = header.findIndex((name) => METHOD_COLUMN.test(name));
  const criteria = rows.flatMap(({ line, cells }) => {
    const text = cells.filter((cell) => cell !== '').join(' | ');
    const namesMethod = /^(?!(tbd|todo|none|n\/a|yes|no)\W*$).*\p{L}{2}/iu.test(cells[column] ?? '');
    const reason = cells.map(verificationOf).find(Boolean) ?? (namesMethod ? 'names a verification method' : undefined);
    return text === '' ? [] : judged({ line, text }, reason);
  });
  const speaksOfChecks =
    header.some((name) => CRITERIA_COLUMN.test(name)) || criteria.some(({ status }) => status === 'VERIFIED');
  return speaksOfChecks ? criteria : [];
}

export function lintSpec(spec: string): Criterion[] {
  let sectionLevel: number | undefined;
  return readBlocks(spec).flatMap((block) => {
    // A subheading stays in the criteria section. A level-1 title may match by chance, so any heading ends it.
    if (block.kind === 'heading' && (sectionLevel === undefined || sectionLevel === 1 || block.level <= sectionLevel))
      sectionLevel = CRITERIA_HEADING.test(block.text) ? block.level : undefined;
    if (sectionLevel !== undefined && block.kind === 'item') return criteriaOfItem(block.blocks);
    if (sectionLevel !== undefined && block.kind === 'table') return criteriaOfTable(block);
    const lines = block.kind === 'item' ? linesIn(block.blocks).slice(1) : linesIn([block]);
    return lines.filter(({ text }) => REQUIREMENT.test(text)).map((line) => judged(line, verificationOf(line.text)));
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
  const blocks = readBlocks(spec);
  return blocks.some((block, index) => {
    const first = blocks[index + 1];
    const isHeading = block.kind === 'heading' && /alternative/i.test(block.text);
    return isHeading && first !== undefined && (first.kind !== 'heading' || first.level > block.level);
  });
}
