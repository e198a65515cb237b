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
