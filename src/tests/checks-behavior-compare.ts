import { diffLines } from 'diff';
import { canonical } from '../repo/base-hash.ts';
import { parseWith } from '../repo/base-schema.ts';
import { requireJson } from '../repo/files.ts';
import { isRecord, type JsonObject } from '../repo/json.ts';
import { bullets, joinLines, oneLine } from '../repo/text.ts';
import { Snapshot } from './behavior.ts';

const MAX_CHANGES = 50;

export interface Comparison {
  readonly identical: string[];
  readonly changed: { route: string; diffs: JsonObject[] }[];
  readonly unreachable: { route: string; error: string }[];
  readonly onlyInBefore: string[];
  readonly onlyInAfter: string[];
}

const kindOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

function jsonChanges(before: unknown, after: unknown, path: string): JsonObject[] {
  if (kindOf(before) !== kindOf(after)) return [{ path, type: 'typeChanged', before, after }];
  if (Array.isArray(before) && Array.isArray(after)) {
    const resized = { path, type: 'arrayLengthChanged', before: before.length, after: after.length };
    const length = before.length === after.length ? [] : [resized];
    const first = before.findIndex(
      (item, index) => index < after.length && canonical(item) !== canonical(after[index]),
    );
    return first < 0 ? length : [...length, ...jsonChanges(before[first], after[first], `${path}[${first}]`)];
  }
  if (!isRecord(before) || !isRecord(after))
    return before === after ? [] : [{ path, type: 'valueChanged', before, after }];
  return Object.keys({ ...before, ...after }).flatMap((key) => {
    const inner = path === '' ? key : `${path}.${key}`;
    if (!Object.hasOwn(after, key)) return [{ path: inner, type: 'keyRemoved', before: before[key] }];
    return Object.hasOwn(before, key)
      ? jsonChanges(before[key], after[key], inner)
      : [{ path: inner, type: 'keyAdded', after: after[key] }];
  });
}

function bodyDiff(before: unknown, after: unknown): JsonObject[] {
  if (canonical(before) === canonical(after)) return [];
  if ([before, after].some((body) => isRecord(body) && 'textHash' in body))
    return [{ field: 'body', type: 'text', before, after }];
  const changes = jsonChanges(before, after, '');
  const total = changes.length;
  return [{ field: 'body', type: 'json', changes: changes.slice(0, MAX_CHANGES), capped: total > MAX_CHANGES, total }];
}

const mediaTypeOf = (contentType: string): string | undefined => contentType.split(';')[0]?.trim().toLowerCase();

function diffsOf(before: JsonObject, after: JsonObject): JsonObject[] {
  const plain = (field: string, value: unknown): unknown =>
    field === 'contentType' ? mediaTypeOf(String(value ?? '')) : value;
  const failed = before.error !== undefined || after.error !== undefined;
  const fields = (failed ? ['error'] : ['status', 'contentType', 'exitCode', 'output']).filter(
    (field) => plain(field, before[field]) !== plain(field, after[field]),
  );
  return [
    ...fields.map((field) => ({ field, before: before[field] ?? null, after: after[field] ?? null })),
    ...(failed ? [] : bodyDiff(before.body, after.body)),
  ];
}

function observations(path: string): Map<string, JsonObject> {
  const { routes, commands = [] } = parseWith(Snapshot, requireJson(path), path);
  const named = [
    ...routes.map((route) => [`${route.method.toUpperCase()} ${route.path}`, route] as const),
    ...commands.map((command) => [`$ ${command.name}`, command] as const),
  ];
  // One route may be probed several times, with different bodies.
  const groups = [...Map.groupBy(named, ([key]) => key).values()];
  return new Map(
    groups.flatMap((group) =>
      group.map(([key, seen], index): [string, JsonObject] => [index === 0 ? key : `${key} #${index + 1}`, seen]),
    ),
  );
}

export function compareBehavior(beforePath: string, afterPath: string): Comparison {
  const [before, after] = [observations(beforePath), observations(afterPath)];
  const result: Comparison = {
    identical: [],
    changed: [],
    unreachable: [],
    onlyInBefore: [],
    onlyInAfter: [...after.keys()].filter((key) => !before.has(key)),
  };
  for (const [route, old] of before) {
    const now = after.get(route);
    const diffs = now ? diffsOf(old, now) : [];
    if (!now) result.onlyInBefore.push(route);
    else if (diffs.length > 0) result.changed.push({ route, diffs });
    else if (typeof now.error === 'string') result.unreachable.push({ route, error: now.error });
    else result.identical.push(route);
  }
  return result;
}

function describeDiff({ field, type, before, after, changes }: JsonObject): string {
  const arrow = (change: JsonObject): string =>
    `${JSON.stringify(change.before) ?? 'nothing'} → ${JSON.stringify(change.after) ?? 'nothing'}`;
  if (Array.isArray(changes)) return changes.map((change) => `${change.path || 'body'}: ${arrow(change)}`).join(', ');
  if (type === 'text') return 'the body’s text';
  const parts = field === 'output' ? diffLines(String(before), String(after), { maxEditLength: 200 }) : undefined;
  return (
    parts?.flatMap((part) => (part.added || part.removed ? `${part.added ? '+' : '-'} ${part.value}` : [])).join(' ') ??
    `${field} ${arrow({ before, after })}`
  );
}

export function describeComparison({ identical, changed, unreachable, onlyInBefore, onlyInAfter }: Comparison): string {
  const lines = [
    ...changed.map(({ route, diffs }) => `${route}: ${diffs.map(describeDiff).join('; ')}`),
    ...unreachable.map(({ route, error }) => `${route}: unreachable (${error})`),
    ...onlyInBefore.map((route) => `${route}: only before`),
    ...onlyInAfter.map((route) => `${route}: only after`),
  ];
  const heading = `${identical.length} identical, ${lines.length} not`;
  return joinLines(heading, bullets(lines.map((line) => oneLine(line, 400))));
}
