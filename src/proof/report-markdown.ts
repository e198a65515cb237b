// Reports as the body of a pull request.

import { classifyLines } from '../repo/markdown.ts';
import { clip, codeBlock, joinBlocks, oneLine, plural, printable } from '../repo/text.ts';
import type { Report } from './report.ts';
import { linesOf, type Page, pageOf, type Section } from './report-text.ts';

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

const fits = (text: string): boolean => Buffer.byteLength(text) < MAX_BODY_BYTES - 1;

export function markdownOf(reports: readonly Report[]): string {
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
