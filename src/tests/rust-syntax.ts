// Rust source as tokens and items.

import { sha256 } from '../repo/index.ts';

// Splits Rust into token trees. Unlike a full grammar, these find where an item ends even if its body is half written
// or uses new syntax, so neither can change a frozen test's hash.

export interface Token {
  readonly kind: 'word' | 'literal' | 'sign' | 'comment' | 'doc' | 'group';
  /** For a group, its opening bracket. */
  readonly text: string;
  readonly start: number;
  readonly end: number;
  /** The tokens between a group's brackets. */
  readonly inside: readonly Token[];
}

export const MAX_LENGTH = 4 * 1024 * 1024;
export const MAX_DEPTH = 200;

/** The source is not Rust, or is beyond the limits. */
export class Malformed extends Error {}

const CLOSERS: Readonly<Record<string, string>> = { '(': ')', '[': ']', '{': '}' };
const NOTHING: readonly Token[] = [];
const LEXEME = new RegExp(
  [
    /(?<space>[\s\u0085\u200E\u200F]+)/,
    /(?<comment>\/\/[^\n]*|\/\*|^#!(?!\s*\[)[^\n]*)/,
    /(?<string>[bc]?r#*"|[bc]?")/,
    /(?<character>b?'(?:[^'\\\n]|\\.[^'\n]{0,16})')/u,
    /(?<word>'?(?:r#)?\p{XID_Continue}+)/u,
    /->|./u,
  ]
    .map(({ source }) => source)
    .join('|'),
  'uy',
);

function endOfBlockComment(source: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0; ) {
    const mark = marks.exec(source);
    if (!mark) throw new Malformed('A comment is not closed.');
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

function endOfString(source: string, from: number, opener: string): number {
  const isRaw = opener.includes('r');
  const closer = `"${opener.replace(/[^#]/g, '')}`;
  let end = isRaw ? source.indexOf(closer, from) : from;
  while (!isRaw && end < source.length && source[end] !== '"') end += source[end] === '\\' ? 2 : 1;
  if (end < 0 || end >= source.length) throw new Malformed('A string is not closed.');
  return end + closer.length;
}

function tokenAt(source: string, start: number): Token | number {
  LEXEME.lastIndex = start;
  const { 0: lexeme, groups = {} } = LEXEME.exec(source) as RegExpExecArray;
  let end = start + lexeme.length;
  if (groups.space) return end;
  if (groups.string) end = endOfString(source, end, lexeme);
  if (lexeme === '/*') end = endOfBlockComment(source, end);
  const text = source.slice(start, end);
  const token = (kind: Token['kind']): Token => ({ kind, text, start, end, inside: NOTHING });
  if (groups.comment) return token(/^(\/\/\/(?!\/)|\/\*\*(?![*/])|\/[/*]!)/.test(text) ? 'doc' : 'comment');
  return token(groups.word ? 'word' : groups.string || groups.character ? 'literal' : 'sign');
}

export function tokenize(source: string): Token[] {
  if (source.length > MAX_LENGTH) throw new Malformed('The file is too large.');
  const open: { bracket: Token; outer: Token[] }[] = [];
  let tokens: Token[] = [];
  for (let position = 0; position < source.length; ) {
    const token = tokenAt(source, position);
    position = typeof token === 'number' ? token : token.end;
    if (typeof token === 'number') continue;
    if (token.kind === 'sign' && token.text in CLOSERS) {
      if (open.push({ bracket: token, outer: tokens }) > MAX_DEPTH) throw new Malformed('Brackets nest too deeply.');
      tokens = [];
    } else if (token.kind === 'sign' && ')]}'.includes(token.text)) {
      const group = open.pop();
      if (!group || CLOSERS[group.bracket.text] !== token.text) throw new Malformed('A bracket has no partner.');
      group.outer.push({ ...group.bracket, kind: 'group', end: token.end, inside: tokens });
      tokens = group.outer;
    } else tokens.push(token);
  }
  if (open.length > 0) throw new Malformed('A bracket is not closed.');
  return tokens;
}

export const isComment = ({ kind }: Token): boolean => kind === 'comment' || kind === 'doc';

export const withoutComments = (tokens: readonly Token[]): Token[] => tokens.filter((token) => !isComment(token));

/** The tokens as text, without what rustfmt may change: white space, and the comma that ends a list. */
export function compact(tokens: readonly Token[], { comments = false, wordGap = '' } = {}): string {
  const code = withoutComments(tokens);
  const endsList = (next: Token | undefined): boolean => next === undefined || next.text === '>';
  const trailingCommas = new Set(code.filter((token, index) => token.text === ',' && endsList(code[index + 1])));
  return (comments ? tokens : code)
    .map((token, index, all) => {
      if (trailingCommas.has(token)) return '';
      if (isComment(token)) return token.text.replace(/\s+/g, '');
      if (token.kind === 'group')
        return `${token.text}${compact(token.inside, { comments, wordGap })}${CLOSERS[token.text]}`;
      return token.kind === 'word' && all[index - 1]?.kind === 'word' ? wordGap + token.text : token.text;
    })
    .join('');
}

// Parses Rust's items from token trees. Function bodies, types and expressions stay as tokens.

/** The tokens between an attribute's square brackets. */
export type Attribute = readonly Token[];

export interface RustItem {
  /** The keyword, as in `fn` or `mod`. Empty for comments that stand alone. */
  readonly kind: string;
  readonly name: string;
  /** Its outer attributes, then the inner ones at the top of its body. */
  readonly attributes: readonly Attribute[];
  /** All its tokens, with the comments directly above it and at the end of its last line. */
  readonly tokens: readonly Token[];
  /** Its tokens after the attributes, without comments. */
  readonly syntax: readonly Token[];
  /** Where the item before it ends, so that the items of a body leave no gap. */
  readonly start: number;
  readonly end: number;
  /** For a module, an impl or a trait. */
  readonly body?: Body;
}

export interface Body {
  readonly attributes: readonly Attribute[];
  /** The inner attributes and inner doc comments, which must stay first. */
  readonly preamble: readonly Token[];
  readonly items: readonly RustItem[];
  /** The range that the items fill. */
  readonly start: number;
  readonly end: number;
}

const NAMED = new Set(['fn', 'mod', 'struct', 'enum', 'union', 'trait', 'type', 'const', 'static', 'macro']);
const MODIFIERS = new Set(['pub', 'default', 'async', 'unsafe', 'safe', 'auto', 'gen', 'extern']);
/** Braces in these belong to an expression or a list, and do not end the item. */
const ENDS_AT_SEMICOLON = new Set(['const', 'static', 'type', 'use']);
const CONTAINS_ITEMS = new Set(['mod', 'impl', 'trait']);
const MAX_NAME_LENGTH = 80;

/** The index of the keyword, past `pub(crate) const unsafe extern "C"` and the like. */
function keywordIndex(code: readonly Token[], from: number): number {
  const isModifier = (index: number): boolean => {
    const [token, next] = [code[index], code[index + 1]?.text ?? ''];
    if (token?.text === 'const') return next === 'fn' || next === 'trait' || next === 'impl' || MODIFIERS.has(next);
    return token !== undefined && (MODIFIERS.has(token.text) || token.text === '(' || token.kind === 'literal');
  };
  let index = from;
  while (isModifier(index)) index++;
  return index;
}

/** The index just past the item whose keyword is at `from`. */
function endIndex(code: readonly Token[], from: number): number {
  const mayEndAtBrace = !ENDS_AT_SEMICOLON.has(code[from]?.text ?? '');
  let angles = 0;
  for (let index = from; index < code.length; index++) {
    const text = code[index]?.text;
    if (text === ';') return index + 1;
    if (text === '{' && mayEndAtBrace && angles === 0) return index + (code[index + 1]?.text === ';' ? 2 : 1);
    // An attribute here belongs to the next item, so this one lacks its end.
    if (text === '#' && angles === 0) break;
    if (text === '<') angles++;
    if (text === '>' && angles > 0) angles--;
  }
  throw new Malformed('An item has no end.');
}

/** An item with no name is named by its text, since its position changes when a neighbour is added. */
function nameFromText(tokens: readonly Token[]): string {
  const text = compact(tokens, { wordGap: ' ' }).replace(/;$/, '');
  if (text.length <= MAX_NAME_LENGTH && !text.includes('\n')) return text;
  const digest = sha256(text).slice(0, 8);
  return `${text.slice(0, MAX_NAME_LENGTH).replaceAll('\n', ' ').toWellFormed()}… ${digest}`;
}

/** `syntax` starts at the keyword. */
function nameOf(syntax: readonly Token[]): string {
  const [keyword = '', second = '', third = ''] = syntax.slice(0, 3).map(({ text }) => text);
  if (keyword === 'macro_rules') return `${third}!`;
  if (keyword === 'impl') return nameFromText(syntax.slice(0, -1));
  if (!NAMED.has(keyword) || second === '_') return nameFromText(syntax);
  return second === 'mut' ? third : second;
}

/** The attributes that start at `from` with these signs, and the index after them. */
function attributesAt(code: readonly Token[], from: number, signs: string): [Attribute[], number] {
  const attributes: Attribute[] = [];
  let index = from;
  for (; [...`${signs}[`].every((sign, offset) => code[index + offset]?.text === sign); index += signs.length + 1)
    attributes.push(withoutComments(code[index + signs.length]?.inside ?? []));
  return [attributes, index];
}

function parseBody(source: string, tokens: readonly Token[], opensAt: number): Body {
  const code = withoutComments(tokens);
  const [innerAttributes, firstItem] = attributesAt(code, 0, '#!');
  const isInner = (token: Token): boolean =>
    token === code[firstItem - 1] || (token.kind === 'doc' && token.text[2] === '!');
  let taken = tokens.findLastIndex((token) => token.start < (code[firstItem]?.start ?? Infinity) && isInner(token)) + 1;
  const preamble = tokens.slice(0, taken);
  const start = preamble.at(-1)?.end ?? opensAt;
  const items: RustItem[] = [];

  const breaksBefore = (index: number): number =>
    source.slice(tokens[index - 1]?.end ?? opensAt, tokens[index]?.start).split('\n').length - 1;
  const take = (until: number, item: Omit<RustItem, 'tokens' | 'start' | 'end'>): void => {
    const own = tokens.slice(taken, until);
    const last = own.at(-1);
    if (last) items.push({ ...item, tokens: own, start: items.at(-1)?.end ?? start, end: last.end });
    taken = until;
  };
  const takeComments = (until: number): void => take(until, { kind: '', name: '', attributes: [], syntax: [] });

  for (let index = firstItem; index < code.length; ) {
    const [attributes, afterAttributes] = attributesAt(code, index, '#');
    const keyword = keywordIndex(code, afterAttributes);
    const end = endIndex(code, keyword);
    const kind = code[keyword]?.text ?? '';

    // A doc comment belongs to the next item at any distance; a plain comment only if no blank line follows it.
    let first = taken;
    while (tokens[first]?.kind === 'comment') first++;
    while (first > taken && breaksBefore(first) < 2) first--;
    takeComments(first);

    const last = code[end - 1] as Token;
    let until = tokens.indexOf(last, taken) + 1;
    while (tokens[until]?.kind === 'comment' && breaksBefore(until) === 0) until++;
    const body =
      CONTAINS_ITEMS.has(kind) && last.text === '{' ? parseBody(source, last.inside, last.start + 1) : undefined;
    take(until, {
      kind,
      name: nameOf(code.slice(keyword, end)),
      attributes: [...attributes, ...(body?.attributes ?? [])],
      syntax: code.slice(afterAttributes, end),
      body,
    });
    index = end;
  }
  takeComments(tokens.length);
  return { attributes: innerAttributes, preamble, items, start, end: items.at(-1)?.end ?? start };
}

/** Throws Malformed. */
export const parseFile = (source: string): Body => parseBody(source, tokenize(source), 0);

// What a language's parser tells about the tests inside a source file.

export interface TestItem {
  /** Unique in its file, and steady while the item keeps its name: `tests::multiplies`. */
  readonly name: string;
  /** A test itself, as opposed to a helper or an import among the tests. */
  readonly isTest: boolean;
  /** Built only under a condition beyond testing, such as a platform or a feature. */
  readonly isConditional: boolean;
  /** Its text with its attributes and those of the test modules around it, less white space. */
  readonly text: string;
  readonly firstLine: number;
  readonly lastLine: number;
}

export interface SplitSource {
  readonly items: readonly TestItem[];
  /** All that is not a test item, less white space. */
  readonly code: string;
  /** False for a file so broken, as in mid-edit, that its items cannot be told apart. */
  readonly isWellFormed: boolean;
}

export interface InlineParser {
  split(text: string): SplitSource;
  /** The code of `base` with the test items of `other`. */
  withTestsOf(base: string, other: string): string;
}
