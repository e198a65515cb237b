// A report in words, for a terminal and for a pull request.

import { PHASE_NAMES, PHASES } from '../../machines/vocabulary.ts';
import {
  bullets,
  classifyLines,
  clip,
  codeBlock,
  joinBlocks,
  joinLines,
  listFirst,
  oneLine,
  plural,
  printable,
  shellQuote,
  splitLines,
} from '../repo/index.ts';
import { describeMark, markOf, type RailTest } from '../tests/index.ts';
import { describeShape, tokenCount } from '../ticket/index.ts';
import type { Exception, Report, ReportedFinding, ReportedTests } from './report.ts';

const MAX_OPEN_REQUEST_CHARS = 500;
const MAX_OPEN_CRITERIA = 12;

/** A line, or a line and those that belong under it. */
export type SectionItem = string | readonly string[];

export const linesOf = (item: SectionItem): string[] => [item].flat();

export interface Section {
  /** Always our own words. */
  readonly title: string;
  readonly items: readonly SectionItem[];
  /** Detail, which Markdown folds away. */
  readonly isDetail?: boolean;
  /** Its items are the lines of a quoted text. */
  readonly isQuote?: boolean;
}

export interface Page {
  readonly title: string;
  readonly verdict: string;
  readonly sections: readonly Section[];
  readonly footer: string;
}

const present = (...lines: readonly (string | false | null | undefined)[]): string[] =>
  lines.filter((line) => typeof line === 'string' && line !== '') as string[];

const sentence = (text: string): string => text.trim().replace(/(?<![.!?])$/, '.');

/** The way on from every stale record. */
export const reopenCommand = (id: string): string => `adlc-pi reopen --ticket ${shellQuote(id)}`;

function verdictOf({ verified, stale, acceptedAt, awaitsMerge, phase, exceptions }: Report): string {
  if (!verified) return 'NOT VERIFIED. The ledger cannot be trusted, so nothing from it is shown.';
  if (stale) return 'STALE. What follows is not about the files as they are now.';
  const excepted = exceptions.length === 0 ? 'no exceptions' : plural(exceptions.length, 'exception');
  if (acceptedAt) return `Accepted on ${acceptedAt.slice(0, 10)}, with ${excepted}.`;
  if (awaitsMerge) return `Tested and reviewed, with ${excepted}. It awaits the merge, which accepts it.`;
  if (phase === null || phase === 'done') return 'Not accepted.';
  return `Not accepted yet: in ${phase} (${PHASE_NAMES[phase]}), with ${excepted}.`;
}

const EXCEPTIONS: Readonly<Record<Exception['kind'], (exception: Exception) => string>> = {
  waiver: ({ what }) => `Waived: ${what}`,
  amendment: ({ what, reason }) => `Amended. ${what} The model’s reason: ${sentence(reason)}`,
  dismissal: ({ what, reason }) => `Finding dismissed: ${what}. Reason: ${sentence(reason)}`,
  override: ({ what, reason }) => `Overridden: ${what} Reason: ${sentence(reason)}`,
  'ticket-edit': ({ what }) => what,
};

function describeFinding(finding: ReportedFinding): SectionItem {
  const { id, title, severity, lens, file, line, advice, reproduced, others = [] } = finding;
  const [place, by] = [file && ` ${file}:${line}`, `${lens}${reproduced ? ', reproduced' : ''}`];
  const reworded = others.filter((view) => view.title !== title);
  return [
    id ? `${id} (${severity}, ${by})${place} ${title}` : `(${by})${place} ${sentence(title)} ${advice}`,
    ...reworded.map((view) => `Also (${view.lens}) ${view.file ?? file}:${view.line} ${view.title}`),
  ];
}

const describeCriteria = (criteria: Report['criteria']): SectionItem[] =>
  criteria.map((criterion) => [`${markOf(criterion)} ${criterion.text}`, describeMark(criterion)]);

const BEFORE: Readonly<Record<RailTest['before'], string>> = {
  failed: 'failed',
  missing: 'did not run',
  passed: 'passed',
};

function describeTests({
  perTest,
  commands,
  exitCode,
  runners,
  passed,
  rails,
  railCount,
  mutants,
}: ReportedTests): string[] {
  const quoted = commands.map((command) => `\`${command}\``);
  const [suite, checks] = exitCode === null ? [undefined, quoted] : [quoted[0], quoted.slice(1)];
  const before = [...Map.groupBy(rails, (test) => BEFORE[test.before])].map(([how, all]) => `${all.length} ${how}`);
  const named = rails.length < railCount ? ` Of the first ${rails.length},` : '';
  return present(
    suite && `Tests: ${perTest ? `${passed} passed (${runners.join(', ')}); ` : ''}${suite} exited with ${exitCode}.`,
    rails.length > 0 &&
      `New tests: ${railCount}, frozen.${named} ${named ? 'without' : 'Without'} the change, ${before.join(' and ')}.`,
    mutants,
    checks.length > 0 && `Other checks that passed: ${checks.join(', ')}.`,
  );
}

function listTests({ rails, railCount }: ReportedTests): SectionItem[] {
  const groups = Map.groupBy(
    rails,
    ({ file, before, after }) => `${file && `${file}: `}${BEFORE[before]} without the change, ${after} with it`,
  );
  const unnamed = railCount - rails.length;
  return [
    ...[...groups].map(([heading, all]) => [
      heading,
      ...all.map(({ id, file }) => (file ? id.slice(`${file} > `.length) : id)),
    ]),
    ...present(unnamed > 0 && `and ${unnamed} more, which the record counts but does not name`),
  ];
}

function describeReview({ review, findings }: Report): string | false {
  if (!review) return false;
  const { lenses, rounds, by, followsUp } = review;
  const counts = (['fixed', 'dismissed', 'follow-up', 'note'] as const).flatMap((state) => {
    const count = findings.filter((finding) => finding.state === state).length;
    if (count === 0) return [];
    return state === 'note' || state === 'follow-up' ? plural(count, state) : `${plural(count, 'finding')} ${state}`;
  });
  const how = `${plural(lenses.length, 'model reviewer')} (${lenses.join(', ')})`;
  const inRounds = rounds === null ? '' : ` after ${plural(rounds, 'round')}`;
  return present(
    `Review: ${how} left no finding open${inRounds}.`,
    followsUp && 'That covered what changed since an earlier review of the whole.',
    counts.length > 0 && `In all: ${counts.join(', ')}.`,
    by && `Model: ${by}.`,
  ).join(' ');
}

const priced = (cost: number | null | undefined): string =>
  cost ? ` (${cost < 0.005 ? 'under $0.01' : `$${cost.toFixed(2)}`})` : '';

function describeTokens({ tokens: { total, cost, byPhase } }: Report): string {
  if (total === 0) return 'Tokens: none are on the record.';
  const phases = PHASES.flatMap((phase) => {
    const spent = byPhase[phase];
    return spent ? `${PHASE_NAMES[phase]} ${tokenCount(spent.tokens)}${priced(spent.cost)}` : [];
  });
  return `Tokens: ${tokenCount(total)}${priced(cost)}, reviewers included: ${phases.join(', ')}.`;
}

/** The answers whose names say too little. */
const ANSWERS: Readonly<Record<string, string>> = {
  delegated: 'scope left to the model',
  delivered: 'sent out as a pull request',
  resumed: 'answered and resumed',
};

const SIGNATURES: Readonly<Record<Report['signature'], string>> = {
  valid: 'Its chain is whole and signed, and the signatures match the key.',
  unchecked: 'Its chain is whole and signed, but the signatures were not checked: ADLC_MANIFEST_KEY is not set.',
  none: 'Its chain is whole but unsigned: that shows a stray edit, but not a ledger that someone wrote anew.',
};

export function pageOf(report: Report): Page {
  const { ticket, tests, findings, criteria, route } = report;
  const head = { title: ticket.title, verdict: verdictOf(report) };
  const wayOn = report.stale && `To have it checked again, run \`${reopenCommand(ticket.id)}\`.`;
  const problems = {
    title: report.verified ? 'What changed' : 'What is wrong',
    items: present(...report.problems, wayOn),
  };
  if (!report.verified) return { ...head, sections: [problems], footer: `Ticket ${ticket.id}.` };

  const listed = (title: string, items: readonly string[]): string | false =>
    items.length > 0 && `${title}: ${listFirst(items, items.length)}.`;
  const found = (state: ReportedFinding['state']): SectionItem[] =>
    findings.filter((finding) => finding.state === state).map(describeFinding);
  const request = splitLines(ticket.body).filter((line) => line.trim() !== '');
  const isLong = ticket.body.length > MAX_OPEN_REQUEST_CHARS || request.length > 6;
  const sections: Section[] = [
    problems,
    { title: 'Open findings', items: found('open') },
    { title: 'Follow-ups: faults that are not this change’s to fix', items: found('follow-up') },
    { title: 'Exceptions', items: report.exceptions.map((each) => EXCEPTIONS[each.kind](each)) },
    { title: 'Not checked', items: report.notChecked },
    {
      title: 'Look at',
      items: present(
        listed('Old tests that the rails renamed or removed', tests.removed),
        listed('Files of old tests in which the rails changed or removed lines', tests.rewritten),
        listed('Files of old tests that the build changed', tests.changed),
        listed('Flaky, having failed once and passed once', tests.flaky),
        ...tests.markers.map((marker) => `Markers in the rails: ${marker}`),
      ),
    },
    { title: 'Request', items: request, isQuote: true, isDetail: isLong },
    { title: 'Asked on the way', items: report.replies.map(({ question, answer }) => [question, `Answer: ${answer}`]) },
    { title: 'Chosen by the model', items: report.shape ? describeShape(report.shape) : [] },
    { title: 'Criteria', items: describeCriteria(criteria), isDetail: criteria.length > MAX_OPEN_CRITERIA },
    { title: 'Results', items: present(...describeTests(tests), describeReview(report), describeTokens(report)) },
    { title: 'Behavior, before and after', items: present(...splitLines(report.behavior)), isQuote: true },
    { title: 'The new tests', items: listTests(tests), isDetail: true },
    { title: 'Found in review, and not found again', items: found('fixed'), isDetail: true },
    {
      title: 'Who answered',
      items: report.answers.map(
        ({ answer, who, via, at }) =>
          `${at.slice(0, 10)}: ${ANSWERS[answer] ?? answer}, by ${who} (${via === 'plan' ? 'on starting the unattended run' : via})`,
      ),
      isDetail: true,
    },
    { title: 'Minor notes of the review', items: found('note'), isDetail: true },
  ];
  const source = `From the ledger of ticket ${ticket.id}${route ? ` (${route} route)` : ''}.`;
  return {
    ...head,
    sections: sections.filter(({ items }) => items.length > 0),
    footer: `${source} ${SIGNATURES[report.signature]}`,
  };
}

/** For a terminal, under a heading of the caller's. Whoever shows it wraps the lines. */
export function plainText({ sections, footer }: Page): string {
  const whole = (line: string): string => oneLine(line, Number.POSITIVE_INFINITY);
  const blocks = sections.map(({ title, items, isQuote }) => {
    const lines = items.map((item) => linesOf(item).map(whole).join('\n    '));
    return joinLines(`${title}:`, isQuote ? lines.map((line) => `> ${line}`).join('\n') : bullets(lines, lines.length));
  });
  return joinBlocks(...blocks, whole(footer));
}

// Reports as the body of a pull request.

/** GitHub refuses a longer body. It counts characters, so counting bytes is on the safe side. */
export const MAX_BODY_BYTES = 65_536;

/** Ever tighter limits on a section's items and on a line's characters. The first that fits is used. */
const LIMITS = [
  [1000, 4000],
  [100, 1000],
  [30, 500],
  [10, 300],
  [3, 200],
] as const;
type Limits = (typeof LIMITS)[number];

const SEE_JSON = '`adlc-pi report --json` has all of it.';

/** What Markdown or GitHub would act on: markup, HTML, a mention, a reference, a link, an emoji or a formula. */
const ACTIVE = /[<&@#|[\]*_~\\]|\$(?!\d+\.\d\d$)|:\/\/|www\.|GH-\d|:[\w+-]+:/i;
const LIKE_A_PATH = /\w\w\.[a-z]{1,4}(:\d+)?$/;
/** A word between its punctuation. A call keeps its closing bracket. */
const WORD = /^([("]*)(.*?)([)".,;:]{0,4})$/s;
const CALL = /^([("]*)(.*?)([".,;:]{0,4})$/s;

/**
 * Any text as one line that renders as that text. A backslash does not stop a mention or a reference on GitHub, and a
 * code span stops everything, so each word that could act goes into one. The text's own code spans stay.
 */
export function inline(text: string, length = Number.POSITIVE_INFINITY): string {
  const pieces = clip(oneLine(text, Number.POSITIVE_INFINITY), length).match(/`[^`]+`|[^ `]+|[ `]/g) ?? [];
  const marked = pieces.map((piece) => {
    if (piece === '`') return 'ˋ';
    if (piece.startsWith('`')) return piece;
    const [, open = '', word = '', close = ''] = (/\w\(/.test(piece) ? CALL : WORD).exec(piece) ?? [];
    return ACTIVE.test(word) || ACTIVE.test(`${word}${close}`.replace(/\$\d+\.\d\d/, '')) || LIKE_A_PATH.test(word)
      ? `${open}\`${word}\`${close}`
      : piece;
  });
  // Two spans that touch would read as one longer delimiter. At the start of a line, some characters open a block.
  return marked
    .join('')
    .replaceAll('``', '')
    .replace(/^(?=[-+=>:])|(?<=^\d+)(?=[.)])/, '\\');
}

/** A quoted text keeps its code blocks. */
function quoteOf(lines: readonly string[], length: number): string {
  const kinds = classifyLines(lines, 'code');
  const blocks: { isCode: boolean; lines: string[] }[] = [];
  for (const [index, line] of lines.entries()) {
    if (kinds[index] === 'fence') continue;
    if (kinds[index] !== kinds[index - 1]) blocks.push({ isCode: kinds[index] === 'code', lines: [] });
    blocks.at(-1)?.lines.push(line);
  }
  const texts = blocks.map(({ isCode, lines }) => {
    if (!isCode) return lines.map((line) => inline(line, length)).join('  \n');
    return codeBlock(lines.map((line) => clip(printable(line), length)).join('\n'));
  });
  return texts.join('\n').replace(/^/gm, '> ');
}

function sectionText({ title, items, isDetail, isQuote }: Section, [most, length]: Limits): string {
  const shown = items.slice(0, most).map((item) => linesOf(item).slice(0, most));
  const bullet = (item: readonly string[]): string => `- ${item.map((line) => inline(line, length)).join('  \n  ')}`;
  const rest = items.flat().length - shown.flat().length;
  const isCut = shown.flat().some((line) => line.length > length);
  const body = joinBlocks(
    isQuote ? quoteOf(shown.flat(), length) : shown.map(bullet).join('\n'),
    rest > 0 && `Left out for length: ${plural(rest, 'more line')}. ${SEE_JSON}`,
    rest === 0 && isCut && `Left out for length: the end of a long line. ${SEE_JSON}`,
  );
  return isDetail ? `<details><summary>${title}</summary>\n\n${body}\n\n</details>` : `**${title}**\n\n${body}`;
}

const pageText = ({ title, verdict, sections, footer }: Page, limits: Limits): string =>
  joinBlocks(
    `## ${inline(title, 200)}`,
    `**${inline(verdict)}**`,
    ...sections.map((section) => sectionText(section, limits)),
    inline(footer, 2000),
  );

export function markdownOf(reports: readonly Report[], bytes: number = MAX_BODY_BYTES): string {
  const fits = (text: string): boolean => Buffer.byteLength(text) < bytes - 1;
  const pages = reports.map(pageOf);
  let texts: string[] = [];
  for (const limits of LIMITS) {
    texts = pages.map((page) => pageText(page, limits));
    if (fits(joinBlocks(...texts))) return joinBlocks(...texts);
  }
  const withRest = (count: number): string => {
    const rest = reports.slice(count);
    const doubtful = rest.filter(({ verified, stale }) => stale || !verified).length;
    const note = `Left out for length: ${plural(rest.length, 'more ticket')}, of which ${doubtful} stale or not verified.`;
    return joinBlocks(...texts.slice(0, count), `**${note}** ${SEE_JSON}`);
  };
  let count = 0;
  while (fits(withRest(count + 1))) count++;
  return withRest(count);
}
