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
