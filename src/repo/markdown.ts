// Reading Markdown, with the line on which each part begins.

import { createRequire } from 'node:module';
import { stripVTControlCharacters } from 'node:util';
import type { MarkedToken, Token } from 'marked';
import { splitLines } from './text.ts';

export type LineKind = 'text' | 'fence' | 'code';

/** Tells prose from fenced code, line by line. A fence that never closes runs to the end, or counts as prose. */
export function classifyLines(lines: readonly string[], unclosed: 'code' | 'text'): LineKind[] {
  const kinds: LineKind[] = [];
  let open: { run: string; at: number } | undefined;
  for (const [index, line] of lines.entries()) {
    const [, run = '', rest = ''] = /^ {0,3}(`{3,}|~{3,})(.*)$/.exec(line) ?? [];
    const closes = open && run[0] === open.run[0] && run.length >= open.run.length && rest.trim() === '';
    const opens = !open && run !== '' && !(run[0] === '`' && rest.includes('`'));
    kinds.push(opens || closes ? 'fence' : open ? 'code' : 'text');
    if (opens) open = { run, at: index };
    else if (closes) open = undefined;
  }
  return open && unclosed === 'text' ? kinds.fill('text', open.at) : kinds;
}

// A Markdown document as its headings, paragraphs, list items and tables, each with its line.

export interface TextLine {
  readonly line: number;
  readonly text: string;
}

export type Block =
  /** A line all in bold counts as a heading of level 7. */
  | { readonly kind: 'heading'; readonly line: number; readonly level: number; readonly text: string }
  | { readonly kind: 'paragraph'; readonly lines: readonly TextLine[] }
  | { readonly kind: 'item'; readonly blocks: readonly Block[] }
  | { readonly kind: 'table'; readonly header: readonly string[]; readonly rows: readonly Row[] };

export interface Row {
  readonly line: number;
  readonly cells: readonly string[];
}

const BOLD_LINE = /^(\*\*[^*]+\*\*|__[^_]+__):?\s*$/;
/** The parser recurses once for each level of nesting, so a line that opens this many is read as plain text. */
const TOO_DEEP = /^(?:[\s>]|[-*+] |\d+[.)] ){80,}/;

/** Fixes common Markdown typos and leftovers from pasting. Every line keeps its number. */
function tidy(source: string): string[] {
  const lines = splitLines(stripVTControlCharacters(source.replace(/^\uFEFF/, '')));
  const kinds = classifyLines(lines, 'text');
  return lines.map((line, index) => {
    if (kinds[index] !== 'text') return line;
    // A fence that never closes would hide the rest of the document.
    if (/^ {0,3}(`{3,}[^`]*$|~{3,})/.test(line)) return '';
    if (BOLD_LINE.test(line)) return `###### ${line}`;
    return line
      .replace(TOO_DEEP, '  ')
      .replace(/^(\s*)•\s/, '$1- ')
      .replace(/^(\s*(?:[-*+]|\d+[.)]|#{1,6}))\u00A0/, '$1 ')
      .replace(/^( {0,3}#{1,6})(?=[A-Z])/, '$1 ');
  });
}

/** Only blocks are parsed: the text within them stays as it was written. Most runs never need the parser. */
function lex(text: string): Token[] {
  const { Lexer }: typeof import('marked') = createRequire(import.meta.url)('marked');
  return new Lexer().blockTokens(text);
}

/** A document's top-level blocks, each with its source in `raw`. A line all in bold is a heading of depth 7. */
export const readTokens = (source: string): MarkedToken[] =>
  (lex(tidy(source).join('\n')) as MarkedToken[]).map((token) =>
    token.type === 'heading' && token.depth === 6 && BOLD_LINE.test(token.text)
      ? { ...token, depth: 7, raw: token.raw.replace('###### ', '') }
      : token,
  );

export function readBlocks(source: string): Block[] {
  const lines = tidy(source);
  const bare = (text = ''): string => text.replace(/\s/g, '');
  let next = 0;
  /** Tokens carry no position. They come in order, so each line is the next one of the source that ends like it. */
  const locate = (text: string): number => {
    const wanted = bare(text);
    let index = next;
    while (index < lines.length && !bare(lines[index]).endsWith(wanted)) index++;
    if (index < lines.length) next = index + 1;
    return next;
  };
  const located = (raw: string): TextLine[] =>
    raw.split('\n').flatMap((text) => (text.trim() === '' ? [] : { line: locate(text), text: text.trim() }));

  const read = (tokens: readonly Token[]): Block[] =>
    (tokens as MarkedToken[]).flatMap((token): Block | Block[] => {
      switch (token.type) {
        case 'heading':
          return {
            kind: 'heading',
            line: located(token.raw)[0]?.line ?? next,
            level: token.depth === 6 && BOLD_LINE.test(token.text) ? 7 : token.depth,
            text: token.text,
          };
        case 'paragraph':
        case 'text':
          return { kind: 'paragraph', lines: located(token.text) };
        case 'blockquote':
          return read(token.tokens);
        case 'list':
          return token.items.map((item) => ({ kind: 'item', blocks: read(item.tokens) }));
        case 'table': {
          const places = located(token.raw).slice(2);
          const rows = token.rows.map((row, index) => ({
            line: places[index]?.line ?? next,
            cells: row.map(({ text }) => text),
          }));
          return { kind: 'table', header: token.header.map(({ text }) => text), rows };
        }
        case 'code':
          // A list that is indented too far is still meant as a list.
          if (token.codeBlockStyle === 'indented') return read(lex(token.text));
          if (/^(gherkin|feature|cucumber)$/i.test(token.lang ?? ''))
            return { kind: 'paragraph', lines: located(token.raw).slice(1, -1) };
          located(token.raw);
          return [];
        case 'html':
          located(token.raw);
          return [];
        default:
          return [];
      }
    });
  return read(lex(lines.join('\n')));
}
