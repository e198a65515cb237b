// Whether a formatter or a commit hook could have made one file from the other, with no change of meaning.
import { catching, isBadInput } from './errors.ts';
import { decode } from './files.ts';
import { canonical } from './hash.ts';
import { parseJson } from './json.ts';

/** The value in a `.json` file. Undefined for any other file, and for one that is not valid. */
export const jsonValueOf = (path: string, bytes: Buffer | undefined): unknown =>
  bytes && path.endsWith('.json') ? catching(isBadInput, () => parseJson(decode(bytes, path), path)) : undefined;

/** Whether both are the same JSON value, whatever their white space, escapes and order of keys. */
export function isReformatted(path: string, before: Buffer | undefined, after: Buffer | undefined): boolean {
  const value = jsonValueOf(path, before);
  return value !== undefined && canonical(value) === canonical(jsonValueOf(path, after));
}
