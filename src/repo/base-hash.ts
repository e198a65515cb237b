import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import { isRecord } from './json.ts';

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
