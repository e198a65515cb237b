// A snapshot of what a program does: its HTTP routes' responses and its commands' output.

import * as v from 'valibot';
import { sha256 } from '../repo/base-hash.ts';
import { NonBlank, parseWith } from '../repo/base-schema.ts';
import { AdlcError, catching, isBadInput, messageOf } from '../repo/errors.ts';
import { MAX_TEXT_BYTES, MIB, requireJson } from '../repo/files.ts';
import { parseJson } from '../repo/json.ts';
import { describeEnding, runCommand } from '../repo/processes.ts';
import { printable } from '../repo/text.ts';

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
