// Parses Rust's items from token trees. Function bodies, types and expressions stay as tokens.
import { sha256 } from '../repo/base-hash.ts';
import { compact, Malformed, type Token, tokenize, withoutComments } from './rails-rust-tokens.ts';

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
