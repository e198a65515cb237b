// JSON: reading it strictly, checking it against a schema, and hashing it.

import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import * as v from 'valibot';
import { AdlcError, catching, messageOf } from './errors.ts';
import { oneLine } from './text.ts';

export type JsonObject = Record<string, unknown>;

const MAX_NESTING = 100;

export const isRecord = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export const isText = (value: unknown): value is string => typeof value === 'string' && value.trim() !== '';

export const isStrings = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === 'string');

export const pretty = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

/** For text that a crash may have cut short. Undefined when it is not JSON. */
export const parseIfJson = (text = ''): unknown => catching(isSyntaxError, () => JSON.parse(text));
const isSyntaxError = (error: unknown): boolean => error instanceof SyntaxError;

/** JSON.parse keeps the last of two equal keys in silence, which after a bad merge can drop a ticket's rails. */
function checkStructure(text: string, name: string): void {
  const open: Set<string>[] = [];
  for (const [token, key, colon] of text.matchAll(/("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}[\]]/g)) {
    if (key && colon) {
      if (open.at(-1)?.has(key)) throw new AdlcError(`${name} has the key ${key} twice in one object. Keep one.`);
      open.at(-1)?.add(key);
    } else if (token === '{' || token === '[') {
      if (open.push(new Set()) > MAX_NESTING) throw new AdlcError(`${name} nests deeper than ${MAX_NESTING} levels.`);
    } else if (!key) open.pop();
  }
}

export function parseJson(text: string, name: string): unknown {
  if (text.trim() === '') throw new AdlcError(`${name} is empty; it must hold JSON.`);
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch (error) {
    throw new AdlcError(`${name} is not valid JSON: ${oneLine(messageOf(error), 300)}`, { cause: error });
  }
  checkStructure(text, name);
  return value;
}

export const sha256 = (data: string | Uint8Array): string => hash('sha256', data);

export const hmac = (key: string, text: string): string => createHmac('sha256', key).update(text).digest('hex');

export function signs(key: string, text: string, signature: unknown): boolean {
  const expected = Buffer.from(hmac(key, text));
  const given = Buffer.from(typeof signature === 'string' ? signature : '');
  return given.length === expected.length && timingSafeEqual(given, expected);
}

type Order = (a: string, b: string) => number;
export const byUnits: Order = (a, b) => (a < b ? -1 : a > b ? 1 : 0);
export const byBytes: Order = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));

export function sortKeys(value: unknown, order: Order = byUnits): unknown {
  if (Array.isArray(value)) return value.map((item) => sortKeys(item, order));
  if (!isRecord(value)) return value;
  const keys = Object.keys(value).sort(order);
  return Object.fromEntries(keys.map((key) => [key, sortKeys(value[key], order)]));
}

export const canonical = (value: unknown, order?: Order): string => JSON.stringify(sortKeys(value, order));

/** The same for a text file in a CRLF checkout and in an LF clone. */
export function contentHash(bytes: Buffer): string {
  if (bytes.includes(0) || !bytes.includes('\r\n')) return sha256(bytes);
  return sha256(Buffer.from(bytes.toString('latin1').replaceAll('\r\n', '\n'), 'latin1'));
}

export const NonBlank = v.pipe(v.string(), v.regex(/\S/, 'must not be blank'));

/** Throws an error that names each faulty field of the file `name`. */
export function parseWith<S extends v.GenericSchema>(schema: S, value: unknown, name: string): v.InferOutput<S> {
  const result = v.safeParse(schema, value);
  if (result.success) return result.output;
  const faults = result.issues.map((issue) => `${name}: ${v.getDotPath(issue) ?? 'the file'}: ${issue.message}`);
  throw new AdlcError(faults.slice(0, 20).join('\n'));
}

/** Undefined for a value that does not fit. */
export function readWith<S extends v.GenericSchema>(schema: S, value: unknown): v.InferOutput<S> | undefined {
  const result = v.safeParse(schema, value);
  return result.success ? result.output : undefined;
}
