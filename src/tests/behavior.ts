// behavior-diff: what the program does before a ticket and after it.

import { diffLines } from 'diff';
import * as v from 'valibot';
import {
  AdlcError,
  at,
  attempt,
  beginCall,
  bullets,
  canonical,
  catching,
  describeEnding,
  evidenceDirOf,
  type Host,
  isBadInput,
  isRecord,
  type JsonObject,
  joinLines,
  loadSettings,
  lstat,
  MAX_TEXT_BYTES,
  MIB,
  messageOf,
  NonBlank,
  oneLine,
  parseJson,
  parseWith,
  pretty,
  printable,
  requireJson,
  runCommand,
  sha256,
  sortKeys,
  typedPath,
  type Workspace,
  writeProtected,
} from '../repo/index.ts';
import type { Ticket } from '../ticket/index.ts';

const ROUTE_TIMEOUT_MS = 10_000;
const COMMAND_TIMEOUT_SECONDS = 60;
/** Longer output is kept as its hash. */
const MAX_OUTPUT_CHARS = 64 * 1024;

const Route = v.object({
  method: v.optional(NonBlank, 'GET'),
  path: NonBlank,
  body: v.optional(v.unknown()),
  headers: v.optional(v.record(v.string(), v.string())),
});
const Command = v.union([NonBlank, v.object({ name: v.optional(NonBlank), run: NonBlank })]);
const Config = v.object({
  baseUrl: v.optional(v.pipe(v.string(), v.url())),
  routes: v.optional(v.array(Route), []),
  commands: v.optional(v.array(Command), []),
});

export const Snapshot = v.object({
  baseUrl: v.nullish(v.string()),
  capturedAt: v.optional(v.string()),
  routes: v.array(
    v.object({
      method: v.string(),
      path: v.string(),
      status: v.optional(v.number()),
      contentType: v.nullish(v.string()),
      body: v.optional(v.unknown()),
      error: v.optional(v.string()),
    }),
  ),
  commands: v.optional(
    v.array(
      v.object({
        name: v.string(),
        exitCode: v.nullish(v.number()),
        output: v.optional(v.string()),
        error: v.optional(v.string()),
      }),
    ),
  ),
});
export type Snapshot = v.InferOutput<typeof Snapshot>;

async function bodyBytes(response: Response): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of response.body ?? []) {
    size += chunk.length;
    if (size > MAX_TEXT_BYTES) throw new Error(`the response is larger than ${MAX_TEXT_BYTES / MIB} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function captureRoute(
  baseUrl: string,
  route: v.InferOutput<typeof Route>,
  signal?: AbortSignal,
): Promise<Snapshot['routes'][number]> {
  const request = { method: route.method.toUpperCase(), path: route.path };
  try {
    const headers = new Headers(route.headers);
    const isJson = route.body !== undefined && typeof route.body !== 'string';
    if (isJson && !headers.has('content-type')) headers.set('content-type', 'application/json');
    const response = await fetch(`${baseUrl.replace(/\/$/, '')}/${route.path.replace(/^\//, '')}`, {
      method: request.method,
      headers,
      body: isJson ? JSON.stringify(route.body) : (route.body as string | undefined),
      // A redirect is behaviour to record, and could lead to another host.
      redirect: 'manual',
      signal: AbortSignal.any([AbortSignal.timeout(ROUTE_TIMEOUT_MS), ...(signal ? [signal] : [])]),
    });
    const contentType = response.headers.get('content-type') ?? '';
    const bytes = await bodyBytes(response);
    const parsed = /application\/json|\+json/i.test(contentType)
      ? catching(isBadInput, () => parseJson(bytes.toString(), 'The body'))
      : undefined;
    const body = parsed === undefined ? { textHash: sha256(bytes), bytes: bytes.length } : parsed;
    return { ...request, status: response.status, contentType, body };
  } catch (error) {
    return { ...request, error: messageOf((error as Error).cause ?? error) || messageOf(error) };
  }
}

async function captureCommand(
  cwd: string,
  given: v.InferOutput<typeof Command>,
  signal?: AbortSignal,
): Promise<NonNullable<Snapshot['commands']>[number]> {
  const { run, name = run } = typeof given === 'string' ? { run: given, name: given } : given;
  const result = await runCommand(run, { cwd, timeoutSeconds: COMMAND_TIMEOUT_SECONDS, signal });
  if (result.ending !== 'exited') return { name, error: describeEnding(result) };
  const output = printable(result.output);
  const kept = output.length > MAX_OUTPUT_CHARS ? `${output.length} characters, sha256 ${sha256(output)}` : output;
  return { name, exitCode: result.code, output: kept };
}

export async function captureBehavior(cwd: string, configPath: string, signal?: AbortSignal): Promise<Snapshot> {
  const config = parseWith(Config, requireJson(configPath), configPath);
  if (config.routes.length + config.commands.length === 0)
    throw new AdlcError(`${configPath} lists no "routes" and no "commands".`);
  if (config.routes.length > 0 && !config.baseUrl)
    throw new AdlcError(`${configPath} lists routes, so it needs "baseUrl".`);
  const snapshot: Snapshot = { baseUrl: config.baseUrl, capturedAt: new Date().toISOString(), routes: [] };
  for (const route of config.routes) snapshot.routes.push(await captureRoute(config.baseUrl ?? '', route, signal));
  for (const command of config.commands)
    snapshot.commands = [...(snapshot.commands ?? []), await captureCommand(cwd, command, signal)];
  const errors = [...snapshot.routes, ...(snapshot.commands ?? [])].map(({ error }) => error);
  if (errors.every(Boolean)) throw new AdlcError(`Nothing could be captured: ${errors[0]}`);
  return snapshot;
}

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

// Where behavior-diff is configured, the engine captures the snapshots from before and after a ticket itself.

type Moment = 'before' | 'after';

const snapshotPath = (ticket: Ticket, moment: Moment): string => `${evidenceDirOf(ticket.id)}/${moment}.json`;

/** Returns why the capture failed, or nothing. A failure holds no gate: acceptance shows that the diff is missing. */
export async function captureBehaviorFor({ ws, signal }: Host, ticket: Ticket, moment: Moment): Promise<string> {
  const { behavior } = loadSettings(ws);
  const path = snapshotPath(ticket, moment);
  if (!behavior || (moment === 'before' && lstat(at(ws, path)))) return '';
  writeProtected(ws, path, undefined);
  const endCall = beginCall(ws);
  try {
    writeProtected(ws, path, pretty(sortKeys(await captureBehavior(ws.root, typedPath(ws, behavior), signal))));
    return '';
  } catch (error) {
    return `behavior-diff could not capture "${moment}": ${messageOf(error)}`;
  } finally {
    endCall();
  }
}

export interface BehaviorEvidence {
  readonly before?: string;
  readonly after?: string;
  readonly summary: string;
}

export function behaviorEvidence(
  ws: Workspace,
  ticket: Ticket,
  given: Partial<Record<Moment, string>> = {},
): BehaviorEvidence {
  const pathOf = (moment: Moment): string | undefined =>
    given[moment] ?? (lstat(at(ws, snapshotPath(ticket, moment))) && snapshotPath(ticket, moment));
  const [before, after] = [pathOf('before'), pathOf('after')];
  const missing = `no "${before ? 'after' : 'before'}" could be captured`;
  if (!before || !after) return { before, after, summary: loadSettings(ws).behavior ? missing : '' };
  const compared = attempt(() => describeComparison(compareBehavior(at(ws, before), at(ws, after))));
  return { before, after, summary: compared.value ?? compared.error };
}
