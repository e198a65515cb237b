// A shell word's value, where it can be known without running anything.

import { isAbsolute, resolve } from 'node:path';
import { braceExpand, Minimatch } from 'minimatch';
import type { Word, WordPart } from 'unbash';
import { catching, isSystemError, listNames, lstat, PLAIN_GLOB } from '../../repo/index.ts';

const MAX_EXPANSIONS = 1000;

/** Undefined stands for a value that only running the command would tell. */
export type ShellValue = string | undefined;

export interface Scope {
  cwd: ShellValue;
  variables: Map<string, ShellValue>;
}

interface Piece {
  readonly text: string;
  readonly isPattern?: boolean;
}

function pieceOf(part: WordPart, scope: Scope, quoted: boolean): Piece[] | undefined {
  switch (part.type) {
    case 'Literal':
    case 'SingleQuoted':
    case 'AnsiCQuoted':
      return [{ text: part.value }];
    case 'Glob':
      return [{ text: part.text, isPattern: true }];
    case 'BraceExpansion':
      return /[$`'"\\]/.test(part.text) ? undefined : [{ text: part.text, isPattern: true }];
    case 'DoubleQuoted':
      return piecesOf(part.parts, scope, true);
    case 'SimpleExpansion':
    case 'ParameterExpansion': {
      const name = /^\$\{?(\w+)\}?$/.exec(part.text)?.[1];
      const text = name === 'PWD' ? scope.cwd : scope.variables.get(name ?? '');
      // Unquoted, such a value would be split or expanded again.
      return text === undefined || (!quoted && /[\s*?[]|^$/.test(text)) ? undefined : [{ text }];
    }
    default:
      return undefined;
  }
}

function piecesOf(parts: readonly WordPart[], scope: Scope, quoted: boolean): Piece[] | undefined {
  const pieces = parts.map((part) => pieceOf(part, scope, quoted));
  return pieces.includes(undefined) ? undefined : pieces.flatMap((list) => list ?? []);
}

function piecesOfWord(word: Word, scope: Scope, quoted: boolean): Piece[] | undefined {
  const pieces = word.parts ? piecesOf(word.parts, scope, quoted) : [{ text: word.value }];
  if (!pieces || !word.text.startsWith('~')) return pieces;
  const home = /^~(\/|$)/.test(word.text) ? scope.variables.get('HOME') : undefined;
  return home === undefined ? undefined : [{ text: home + (pieces[0]?.text.slice(1) ?? '') }, ...pieces.slice(1)];
}

/** As in an assignment: no splitting and no globs. */
export const plainValue = (word: Word, scope: Scope): ShellValue =>
  piecesOfWord(word, scope, true)
    ?.map(({ text }) => text)
    .join('');

function expandGlob(pattern: string, cwd: string): string[] {
  const [first = '', ...rest] = pattern.split('/');
  const step = (paths: string[], segment: string, isFirst = false): string[] => {
    const extend = (path: string, name: string): string => (isFirst ? name : `${path}/${name}`);
    if (!/[*?[]/.test(segment)) return paths.map((path) => extend(path, segment));
    const matcher = new Minimatch(segment, { ...PLAIN_GLOB, noglobstar: true });
    return paths
      .flatMap((path) =>
        (catching(isSystemError, () => listNames(resolve(cwd, isFirst ? '.' : `${path}/`))) ?? [])
          .filter((name) => matcher.match(name))
          .map((name) => extend(path, name)),
      )
      .slice(0, MAX_EXPANSIONS);
  };
  return rest
    .reduce((paths, segment) => step(paths, segment), step([''], first, true))
    .filter((path) => catching(isSystemError, () => lstat(resolve(cwd, path))));
}

/** The arguments that a word becomes. */
export function expand(word: Word, scope: Scope): ShellValue[] {
  const pieces = piecesOfWord(word, scope, false);
  const text = pieces?.map((piece) => piece.text).join('');
  if (text === undefined || !pieces?.some(({ isPattern }) => isPattern)) return [text];
  if (pieces.some((piece) => !piece.isPattern && /[*?[{\\]/.test(piece.text))) return [undefined];
  return braceExpand(text, { braceExpandMax: 64 }).flatMap((pattern): ShellValue[] => {
    if (!/[*?[]/.test(pattern)) return [pattern];
    const matches = scope.cwd === undefined && !isAbsolute(pattern) ? [] : expandGlob(pattern, scope.cwd ?? '/');
    // An earlier command may yet create what the pattern matches.
    return matches.length > 0 ? matches : [undefined];
  });
}
