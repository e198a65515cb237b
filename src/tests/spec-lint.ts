// Finds a spec's acceptance criteria. One that names no way to check it is reported as a WISH.
import { type Block, isTestFile, oneLine, printable, readBlocks, type TextLine } from '../repo/index.ts';
import {
  CRITERIA_HEADING,
  GIVEN,
  LATER_STEP,
  OTHER_HEADING,
  PLAN_HEADING,
  SCENARIO,
  THEN,
  WHEN,
} from './spec-words.ts';

export interface Criterion {
  readonly line: number;
  readonly status: 'VERIFIED' | 'WISH';
  readonly text: string;
  readonly reason: string;
}

// Whether a criterion can be checked.

/** What follows these words says how a criterion is checked. What stands before them describes the code. */
export const METHOD = /\b(?:verified|tested|covered|checked) (?:by|in|via|with)\b|\b(?:verify|test):(?!:)/i;
const CODE = /`([^`]+)`/g;
const CHECK = /(?<![^\s*_(|])Check[*_]*:[*_]*\s*(`[^`]+`(?:[\s,;]*(?:and|then|&&)?\s*`[^`]+`)*)/g;
const COMMAND =
  /^(\$ )?(\w+=\S* )*(\.\/\S|test -|(pytest|jest|vitest|mocha|rspec|phpunit|tsc|tox|ctest|make)( |$)|(npm|npx|yarn|pnpm|bun|deno|node|python3?|uv|ruff|mypy|eslint|curl|just|cargo|go|sh|bash|grep|docker|kubectl|dotnet|ruby|bundle|php|composer|java|mvn|gradle) \S)/;
const NEEDS_CLARIFICATION = /\[NEEDS CLARIFICATION/i;
const UNSETTLED = /\bTB[DC]\b|\bTODO:|(\bby|[:|])\s+TODO\W*$|[?？][*_)\]]*(\s|$)/;
const OPEN_QUESTION = 'an open question';

const PHRASES: readonly (readonly [RegExp, string])[] = [
  [/\bverify:\s+\S|\bverified\s(by|via)\s+\S|\btest:\s*\S/i, 'names a verification method'],
  [/\bexit\scode\b/i, 'names an exit code'],
  [/\bassert\b/i, 'contains an assertion'],
];

export const codeSpansIn = (text: string): string[] => [...text.matchAll(CODE)].map(([, span = '']) => span.trim());

export const withoutChecks = (text: string): string => text.replace(CHECK, '');

/** Each ``Check: `command` `` of a criterion. A function call, or a span with unprintable characters, is no command. */
export const checkCommandsOf = (text: string): string[] =>
  [...text.matchAll(CHECK)]
    .flatMap(([, spans = '']) => codeSpansIn(spans))
    .filter((command) => printable(command) === command && !/^([\w.]+\(|$)/.test(command));

const namesTestFile = (text: string): boolean =>
  (text.match(/[\w./-]+/g) ?? []).some((word) => isTestFile(word.replace(/\.+$/, '')));

/** Why a criterion counts as checkable; undefined for a wish. */
function verificationOf(text: string): string | undefined {
  if (checkCommandsOf(text).length > 0 || codeSpansIn(text).some((span) => COMMAND.test(span)))
    return 'contains backtick command';
  if (namesTestFile(text)) return 'names a test file';
  return PHRASES.find(([pattern]) => pattern.test(text.replace(CODE, 'code')))?.[1];
}

function judged({ line, text }: TextLine, reason = verificationOf(text)): Criterion {
  const prose = text.replace(/`[^`]+`|"[^"]+"|“[^”]+”|「[^」]+」|(?<!\w)'[^']+'/g, 'value');
  if (NEEDS_CLARIFICATION.test(prose) || UNSETTLED.test(prose))
    return { line, status: 'WISH', text, reason: OPEN_QUESTION };
  return { line, status: reason ? 'VERIFIED' : 'WISH', text, reason: reason ?? 'no verification method' };
}

// Where the criteria are.

const REQUIREMENT = /^(MUST|SHOULD)\b/;
/** An item that says how another is checked, and is not a criterion itself. */
const METHOD_ITEM = /^[*_]*(verif|(check|test|cover|prove)(s|e?d|n)?\b|run\b)|^`[^`]*`\.?$|^\S+$/i;
const METHOD_COLUMN = /verif|checked by/i;
const CRITERIA_COLUMN = /criteri|requirement|acceptance|verif|check|test/i;

interface Section extends TextLine {
  readonly level: number;
  readonly blocks: Block[];
  readonly sections: Section[];
}

function outlineOf(spec: string): Section {
  const root: Section = { line: 0, text: '', level: 0, blocks: [], sections: [] };
  const open = [root];
  for (const block of readBlocks(spec)) {
    if (block.kind !== 'heading') {
      open.at(-1)?.blocks.push(block);
      continue;
    }
    const section: Section = { ...block, blocks: [], sections: [] };
    open.length = open.findLastIndex(({ level }) => level < block.level) + 1;
    open.at(-1)?.sections.push(section);
    open.push(section);
  }
  return root;
}

const linesIn = (blocks: readonly Block[]): TextLine[] =>
  blocks.flatMap((block) => (block.kind === 'paragraph' ? block.lines : []));
const itemsIn = (blocks: readonly Block[]): (readonly Block[])[] =>
  blocks.flatMap((block) => (block.kind === 'item' ? [block.blocks] : []));
const allLinesIn = (blocks: readonly Block[]): TextLine[] =>
  blocks.flatMap((block) => (block.kind === 'item' ? allLinesIn(block.blocks) : linesIn([block])));
const allLinesOf = ({ line, text, blocks, sections }: Section): TextLine[] => [
  { line, text },
  ...allLinesIn(blocks),
  ...sections.flatMap(allLinesOf),
];

const joined = (lines: readonly TextLine[]): TextLine => ({
  line: lines[0]?.line ?? 0,
  text: lines.map(({ text }) => text.replace(/^\[[ xX]\]\s*/, '')).join(' '),
});

/** A heading or a step without its number, emphasis or emoji. */
const bare = (text: string): string => text.replace(/^\[[ xX]\]|[*_]/g, '').replace(/^\P{L}+/u, '');
const isMethod = (text: string): boolean => METHOD_ITEM.test(text) && verificationOf(text) !== undefined;
const isStep = (text: string): boolean => [GIVEN, WHEN, THEN].some((step) => step.test(bare(text)));

/** Whether a line is a further step of the scenario that `earlier` began. */
function continues(earlier: readonly TextLine[], text: string): boolean {
  const [first, step] = [bare(earlier[0]?.text ?? ''), bare(text)];
  if (![SCENARIO, GIVEN, WHEN].some((start) => start.test(first))) return false;
  if (THEN.test(step) || LATER_STEP.test(step) || (isMethod(text) && !isStep(text))) return true;
  const isWhole = (line: TextLine): boolean => line.text.split(/[\s,*_]+/).some((word) => THEN.test(word));
  return isStep(text) && !earlier.some(isWhole) && !(WHEN.test(first) && WHEN.test(step));
}

/** An item is one criterion with its steps and the sub-items that share its check. Without a check, it is their label. */
function criteriaOfItem(blocks: readonly Block[], label = ''): Criterion[] {
  const [first, ...rest] = linesIn(blocks);
  const { apart = [], own = [] } = Object.groupBy(rest, ({ text }) => (REQUIREMENT.test(text) ? 'apart' : 'own'));
  const textOf = (item: readonly Block[]): string => joined(allLinesIn(item)).text;
  const [head, items] = [first ? [first, ...own] : [], itemsIn(blocks)];
  const isScenario = items.map(textOf).some((text) => THEN.test(bare(text)));
  const hasCheck = verificationOf(joined(head).text) !== undefined || items.map(textOf).some(isMethod);
  const isPart = (item: readonly Block[]): boolean =>
    isScenario || isMethod(textOf(item)) || (hasCheck && verificationOf(textOf(item)) === undefined);
  const { line, text } = joined([...head, ...items.filter(isPart).flatMap(allLinesIn)]);
  const subItems = items.filter((item) => !isPart(item));
  const isLabel = !hasCheck && subItems.length > 0;
  const prefix = isLabel && text ? `${label}${text.replace(/:$/, '')}: ` : label;
  return [
    ...(text && !isLabel ? [judged({ line, text: label + text })] : []),
    ...apart.map((each) => judged(each)),
    ...subItems.flatMap((item) => criteriaOfItem(item, prefix)),
  ];
}

/** Each row is a criterion, unless nothing in the table mentions checks: then the rows are examples. */
function criteriaOfTable({ header, rows }: Extract<Block, { kind: 'table' }>): Criterion[] {
  const column = header.findIndex((name) => METHOD_COLUMN.test(name));
  const criteria = rows.flatMap(({ line, cells }) => {
    const text = cells.filter((cell) => cell !== '').join(' | ');
    const namesMethod = /^(?!(tbd|todo|none|n\/a|yes|no)\W*$).*\p{L}{2}/iu.test(cells[column] ?? '');
    const reason = verificationOf(text) ?? (namesMethod ? 'names a verification method' : undefined);
    return text === '' ? [] : judged({ line, text }, reason);
  });
  const speaksOfChecks =
    header.some((name) => CRITERIA_COLUMN.test(name)) || criteria.some(({ status }) => status === 'VERIFIED');
  return speaksOfChecks ? criteria : [];
}

/** A line that starts with MUST or SHOULD counts wherever it stands. */
const requirementsIn = (blocks: readonly Block[]): Criterion[] =>
  blocks
    .flatMap((block) => (block.kind === 'item' ? linesIn(block.blocks).slice(1) : linesIn([block])))
    .flatMap((line) => (REQUIREMENT.test(line.text) ? judged(line) : []));

/** The blocks of a section of criteria. The steps of a scenario may be separate items, or lines of a paragraph. */
function criteriaOfBlocks(blocks: readonly Block[]): Criterion[] {
  const runs: { block: Block; steps: TextLine[]; parts: number }[] = [];
  const add = (block: Block, lines: TextLine[], isWrapped = false): void => {
    const [last, { text }] = [runs.at(-1), joined(lines)];
    const starts = isStep(text) || SCENARIO.test(bare(text));
    if (
      last &&
      (continues(last.steps, text) || (isWrapped && !starts && last.steps.some((step) => isStep(step.text))))
    ) {
      last.steps.push(...lines);
      last.parts++;
    } else runs.push({ block, steps: lines, parts: 1 });
  };
  for (const block of blocks)
    if (block.kind === 'paragraph')
      for (const [index, line] of block.lines.entries()) add({ ...block, lines: [line] }, [line], index > 0);
    else add(block, allLinesIn([block]));
  return runs.flatMap(({ block, steps, parts }) => {
    if (block.kind === 'table') return criteriaOfTable(block);
    if (block.kind === 'item') return parts > 1 ? judged(joined(steps)) : criteriaOfItem(block.blocks);
    const words = joined(steps).text.split(/[\s,*_]+/);
    const isScenario = steps.some(({ text }) => isStep(text)) && words.some((word) => THEN.test(word));
    return isScenario ? judged(joined(steps)) : requirementsIn([{ kind: 'paragraph', lines: steps }]);
  });
}

function criteriaOfSection(section: Section, opens: (section: Section) => boolean, isInside = false): Criterion[] {
  const { blocks, sections, level } = section;
  const title = bare(section.text);
  if (level > 1 && OTHER_HEADING.test(title)) return requirementsIn(blocks);
  if (level > 1 && SCENARIO.test(title) && (isInside || allLinesOf(section).some(({ text }) => isStep(text))))
    return [judged(joined(allLinesOf(section)))];
  const isOpen = isInside || opens(section);
  // A subheading stays in the criteria section. A level-1 title may match by chance, so any heading ends it.
  const nested = sections.flatMap((each) => criteriaOfSection(each, opens, isOpen && level > 1));
  // In OpenSpec a requirement is the sum of its scenarios, and stands for itself only where it has none.
  const isRequirement = /^Requirement:/i.test(title);
  if (isRequirement && sections.some(({ text }) => SCENARIO.test(bare(text)))) return nested;
  const found = [...(isOpen ? criteriaOfBlocks(blocks) : requirementsIn(blocks)), ...nested];
  return isRequirement && found.length === 0 ? [judged(joined(allLinesOf(section)))] : found;
}

const hasKnownHeading = ({ text }: Section): boolean => CRITERIA_HEADING.test(text);

/** Under a heading in a language that we do not know, criteria show by the checks that they name. */
function namesChecks({ level, text, blocks }: Section): boolean {
  const rows = blocks.flatMap((block) =>
    block.kind === 'table' ? block.rows.map(({ cells }) => cells.join(' ')) : [],
  );
  const texts = [...rows, ...itemsIn(blocks).map((item) => joined(allLinesIn(item)).text)];
  const endsInTestFile = (each: string): boolean => namesTestFile(each.replace(/^\S+/, '').slice(-100));
  return (
    level > 0 &&
    !PLAN_HEADING.test(bare(text)) &&
    texts.some((each) => checkCommandsOf(each).length > 0 || /\bverified by\b/i.test(each) || endsInTestFile(each))
  );
}

export function lintSpec(spec: string): Criterion[] {
  const outline = outlineOf(spec);
  const known = criteriaOfSection(outline, hasKnownHeading);
  const criteria = known.length > 0 ? known : criteriaOfSection(outline, namesChecks);
  // spec-kit's marker may stand anywhere, and says that the spec is not ready.
  const questions = allLinesOf(outline).filter(
    ({ text }) =>
      NEEDS_CLARIFICATION.test(text.replace(CODE, '')) &&
      !/^(\[[ xX]\] )?No \[/.test(text) &&
      !criteria.some((criterion) => criterion.text.includes(joined([{ line: 0, text }]).text)),
  );
  return [...criteria, ...questions.map((line) => judged(line))];
}

export function specFaults(criteria: readonly Criterion[]): string[] {
  if (criteria.length === 0) return ['The spec has no criteria. List them under a heading "Acceptance criteria".'];
  return criteria
    .filter(({ status }) => status === 'WISH')
    .map(({ line, text, reason }) =>
      reason === OPEN_QUESTION
        ? `Line ${line}, "${oneLine(text)}", is an open question. Settle it, and state what must be true.`
        : `Line ${line}, "${oneLine(text)}", names no way to check it. Add "verified by <test file>", or Check: \`command\`.`,
    );
}

export function hasAlternatives(spec: string): boolean {
  const hasSome = ({ text, blocks, sections }: Section): boolean =>
    (/alternativ/i.test(text) && blocks.length + sections.length > 0) || sections.some(hasSome);
  return hasSome(outlineOf(spec));
}
