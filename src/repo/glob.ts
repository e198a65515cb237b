// Globs as people type them, and as the ADLC toolkit reads them.

import { braceExpand, Minimatch } from 'minimatch';

/**
 * The ADLC toolkit's glob dialect: `**` + `/`, `**` and `*` are wildcards, and all else is literal.
 * It tracks the set of reachable positions, so no pattern can make it backtrack.
 */
export function matchesToolkitGlob(pattern: string, path: string): boolean {
  const tokens: readonly string[] = pattern.match(/\*\*\/|\*\*|\*|[^*]+/g) ?? [];
  if (!tokens.every((token) => token[0] === '*' || path.includes(token))) return false;
  if (/^[^*]*\*\*$/.test(pattern)) return path.startsWith(pattern.slice(0, -2));
  let positions = [0];
  for (const token of tokens) {
    const [first] = positions;
    if (first === undefined) return false;
    if (!token.startsWith('*')) {
      positions = positions.filter((at) => path.startsWith(token, at)).map((at) => at + token.length);
      continue;
    }
    const starts = new Set(positions);
    positions = [];
    for (let at = first, inSegment = false; at <= path.length; at++) {
      const followsSlash = path[at - 1] === '/';
      inSegment = starts.has(at) || (inSegment && !followsSlash);
      if (token === '**' || (token === '*' ? inSegment : starts.has(at) || followsSlash)) positions.push(at);
    }
  }
  return positions.includes(path.length);
}

const MAX_ALTERNATIVES = 256;
/** Turns off minimatch's syntax beyond `*`, `?` and `[…]`. */
export const PLAIN_GLOB = { nocomment: true, nonegate: true, nobrace: true, noext: true } as const;

export interface Glob {
  readonly pattern: string;
  /** The fixed folders (or file) that every match starts with; empty for the root. */
  readonly base: string;
  /** True when it matches everything below its base. */
  readonly coversBase: boolean;
  matches(path: string): boolean;
}

/** A pattern as a person means it: without stray spaces, backslashes, or a leading `./` or `/`. */
function tidy(pattern: string): string {
  const parts = pattern.trim().replaceAll('\\', '/').split('/');
  const path = parts.filter((part) => part !== '' && part !== '.').join('/');
  return path === '' && pattern.trim() !== '' ? '**' : path.normalize('NFC');
}

function compile(pattern: string, fold: (text: string) => string): Glob {
  const segments = pattern.split('/');
  const wild = segments.findIndex((segment) => /[*?[]/.test(segment));
  const base = (wild < 0 ? segments : segments.slice(0, wild)).join('/');
  const [folded, prefix] = [fold(pattern), fold(base)];
  const options = { ...PLAIN_GLOB, dot: true, platform: 'linux' } as const;
  const classes = /[?[]/.test(pattern) ? [new Minimatch(folded, options), new Minimatch(`${folded}/**`, options)] : [];
  // `src/*` means one level, as everywhere; `packages/*/test` names folders.
  const mayNameFolder = !segments.at(-1)?.includes('*');
  return {
    pattern,
    base,
    coversBase: wild < 0 || ['**', '**/*'].includes(segments.slice(wild).join('/')),
    matches: (path) =>
      path.startsWith(prefix) &&
      (matchesToolkitGlob(folded, path) ||
        (mayNameFolder && matchesToolkitGlob(`${folded}/**`, path)) ||
        classes.some((matcher, index) => (index === 0 || mayNameFolder) && matcher.match(path))),
  };
}

export class Globs {
  readonly readings: readonly Glob[];
  readonly #typed: readonly string[];
  readonly #fold: (text: string) => string;

  /** A path matches if the toolkit's dialect or the ordinary reading of any pattern does. */
  constructor(patterns: readonly string[], ignoreCase = false) {
    this.#fold = (text) => (ignoreCase ? text.toLowerCase() : text).normalize('NFC');
    const tidied = patterns.map(tidy).filter((pattern) => pattern !== '');
    const unspaced = tidied.map((pattern) => pattern.replace(/\{[^{}]*\}/g, (group) => group.replace(/\s*,\s*/g, ',')));
    const expanded = unspaced.flatMap((pattern) => braceExpand(pattern, { braceExpandMax: MAX_ALTERNATIVES }));
    this.readings = [...new Set([...expanded, ...tidied])].map((pattern) => compile(pattern, this.#fold));
    this.#typed = patterns.filter((pattern) => !tidied.includes(pattern)).map(this.#fold);
  }

  matching(path: string): Glob[] {
    const folded = this.#fold(path);
    return this.readings.filter((glob) => glob.matches(folded));
  }

  matches(path: string): boolean {
    const folded = this.#fold(path);
    return (
      this.readings.some((glob) => glob.matches(folded)) ||
      this.#typed.some((typed) => matchesToolkitGlob(typed, folded))
    );
  }
}
