// What formatters and commit hooks do to a file, with no change of meaning.

import { canonical } from './base-hash.ts';
import { catching, isBadInput } from './errors.ts';
import { decode } from './files.ts';
import { parseJson } from './json.ts';

/** The value in a `.json` file. Undefined for any other file, and for one that is not valid. */
export const jsonValueOf = (path: string, bytes: Buffer | undefined): unknown =>
  bytes && path.endsWith('.json') ? catching(isBadInput, () => parseJson(decode(bytes, path), path)) : undefined;

/** Text as commit hooks want it: no line ends in a space, and one line break ends the file. */
export const trimmedForHooks = (text: string): string =>
  text.replace(/(?<![ \t])[ \t]+$/gm, '').replace(/(?<![\r\n])[\r\n]*$/, text.includes('\r\n') ? '\r\n' : '\n');

/** Whether both are the same JSON value, whatever their white space, escapes and order of keys. */
export function isReformatted(path: string, before: Buffer | undefined, after: Buffer | undefined): boolean {
  const value = jsonValueOf(path, before);
  return value !== undefined && canonical(value) === canonical(jsonValueOf(path, after));
}
