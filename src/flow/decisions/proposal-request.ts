// Checks what the model proposes, and works out exactly what a yes would change.

import { isAbsolute, posix } from 'node:path';
import * as v from 'valibot';
import { keyOf, Policy, realEntry, realPath, resolveAsPi } from '../../guard/index.ts';
import {
  ADLC,
  AdlcError,
  at,
  contentHash,
  decode,
  Globs,
  IgnoreRules,
  isTrustRoot,
  isWithin,
  LENS_NOTES,
  LESSONS,
  listDisplaced,
  lstat,
  MIB,
  NonBlank,
  oneLine,
  parseWith,
  printable,
  readDisplaced,
  readFromDisk,
  specPathOf,
  type Workspace,
} from '../../repo/index.ts';
import { type ActiveTicket, allowedMarkers, MARKERS, rejectMisspellings, validateTicket } from '../../ticket/index.ts';

const MAX_REASON_CHARS = 2000;
const MAX_FILES = 100;
export const MAX_PROPOSED_BYTES = 4 * MIB;

const Text = v.optional(v.string());
const FileChange = v.strictObject({
  path: v.string(),
  content: Text,
  oldText: Text,
  newText: Text,
  delete: v.optional(v.boolean()),
});
// Some models fill every field, with "" in those that they do not use.
const Names = v.pipe(
  v.array(v.string()),
  v.filterItems((name) => name.trim() !== ''),
);
const Files = v.pipe(
  v.array(FileChange),
  v.maxLength(MAX_FILES),
  v.filterItems((change) => Object.values(change).some(Boolean)),
  v.checkItems(({ path }) => path.trim() !== '', 'needs a path'),
);
const Request = v.strictObject({
  reason: v.pipe(NonBlank, v.maxLength(MAX_REASON_CHARS)),
  scope: v.nullish(Names, []),
  markers: v.nullish(Names, []),
  files: v.nullish(Files, []),
});

export interface ProposedFile {
  readonly path: string;
  /** The hash of what it held when this was proposed; null where it did not exist. */
  readonly before: string | null;
  /** Null deletes it. */
  readonly content: string | null;
}

export interface ProposedChange {
  readonly scope: readonly string[];
  readonly markers: readonly string[];
  readonly files: readonly ProposedFile[];
}

export const hashOfText = (text: string | Buffer | null | undefined): string | null =>
  text === null || text === undefined ? null : contentHash(Buffer.from(text));

export const readProposed = (ws: Workspace, path: string): Buffer | undefined =>
  readFromDisk(ws, path, MAX_PROPOSED_BYTES);

function requireOpen(policy: Policy, path: string): void {
  const { ws, active } = policy;
  if (isAbsolute(path) || isWithin(path, '..')) throw new AdlcError(`${path} is outside the work tree.`);
  const isOwnSpec = path === specPathOf(active?.ticket.id ?? '');
  const parent = active?.ticket.sliceOf;
  if (typeof parent === 'string' && path === specPathOf(parent))
    throw new AdlcError(
      `${path} is the spec of ${parent}, which this slice is built to. Ask the person to pick that ticket with /adlc-ticket, and propose the change there.`,
    );
  const folded = ws.ignoresCase ? path.toLowerCase() : path;
  const isRoot = /(^|\/)\.git(\/|$)/.test(folded) || isTrustRoot(path, ws.ignoresCase);
  const isRecord = isWithin(folded, ADLC) && ![LESSONS, LENS_NOTES].some((folder) => isWithin(folded, folder));
  if (!isOwnSpec && (isRoot || isRecord || policy.rootKindOf(path) !== undefined))
    throw new AdlcError(`${path} is a trust root, which no proposal can change.`);
}

function contentOf(path: string, old: Buffer | undefined, change: v.InferOutput<typeof FileChange>): string | null {
  const { oldText, newText } = change;
  const isEdit = Boolean(oldText || newText);
  const content = change.content === '' && (isEdit || change.delete) ? undefined : change.content;
  const forms = [content !== undefined, isEdit, change.delete === true];
  if (forms.filter(Boolean).length !== 1 || (forms[1] && (!oldText || newText === undefined)))
    throw new AdlcError(`${path} needs exactly one of: content; oldText and newText; delete.`);
  if (content !== undefined) return content;
  if (!old) throw new AdlcError(`${path} does not exist.`);
  if (!oldText) return null;
  decode(old, path);
  // Read with its byte order mark, and matched with its own line ends, so that the rest of the file stays as it is.
  const text = old.toString();
  const inFile = (part: string): string => (text.includes('\r\n') ? part.replace(/\r?\n/g, '\r\n') : part);
  const start = text.indexOf(inFile(oldText));
  if (start < 0) throw new AdlcError(`oldText is missing from ${path}. Read the file again, and quote it exactly.`);
  if (text.includes(inFile(oldText), start + 1))
    throw new AdlcError(`oldText is ambiguous: ${path} has it more than once. Quote more.`);
  return text.slice(0, start) + inFile(newText ?? '') + text.slice(start + inFile(oldText).length);
}

/** The writes that were undone for markers which would now be allowed, where the file has not changed since. */
function undoneWrites(
  ws: Workspace,
  { snapshot }: ActiveTicket,
  allowed: readonly string[],
): { path: string; content: string }[] {
  const began = new Date((snapshot.context.base?.at ?? 0) * 1000).toISOString();
  const undone = listDisplaced(ws).filter(({ ts, markers }) => ts >= began && markers?.length);
  return [...Map.groupBy(undone, ({ path }) => path)].flatMap(([path, [newest]]) => {
    const comesBack =
      newest?.markers?.every((marker) => allowed.includes(marker)) &&
      newest.replacedBy === hashOfText(readProposed(ws, path));
    return newest && comesBack ? { path, content: readDisplaced(ws, newest.id).toString() } : [];
  });
}

function markerNamed(typed: string): string {
  const marker = MARKERS.find((known) => known === typed) ?? MARKERS.findLast((known) => typed.includes(known));
  if (marker) return marker;
  throw new AdlcError(`"${oneLine(typed)}" is not a marker. There are: ${MARKERS.join(', ')}.`);
}

/** Throws the reason where the proposal cannot be put to the person. Paths are read as pi reads them, from `cwd`. */
export function readRequest(
  ws: Workspace,
  active: ActiveTicket,
  input: unknown,
  cwd: string,
): { reason: string; change: ProposedChange } {
  const request = parseWith(Request, input, 'The proposal');
  const { ticket } = active;
  const policy = new Policy(ws, active, new IgnoreRules(ws));
  const check = (path: string): void => requireOpen(policy, path);
  for (const text of [...request.scope, ...request.files.map(({ path }) => path)])
    if (/[\n\t]/.test(text) || printable(text) !== text)
      throw new AdlcError(`${JSON.stringify(text)} holds a control character.`);
  for (const glob of request.scope)
    for (const { base } of new Globs([glob]).readings) check(posix.normalize(base || '.'));
  // An empty scope allows every file already.
  const scope = ticket.scope?.length ? [...new Set(request.scope).difference(new Set(ticket.scope))] : [];
  rejectMisspellings(
    validateTicket({ ...ticket, scope: [...(ticket.scope ?? []), ...scope] }, 'The proposal'),
    'The proposal',
  );
  const allowed = allowedMarkers(ticket);
  const markers = [...new Set(request.markers.map(markerNamed)).difference(new Set(allowed))];

  const contents = new Map<string, string | null>();
  for (const change of request.files) {
    const absolute = resolveAsPi(change.path, cwd);
    const path = keyOf(ws, realPath(absolute));
    for (const spelling of [keyOf(ws, realEntry(absolute)), path]) check(spelling);
    const stats = lstat(at(ws, path));
    if (stats && !stats.isFile()) throw new AdlcError(`${path} is not a file.`);
    // Several edits of one file apply in turn.
    const earlier = contents.get(path);
    const content = contentOf(
      path,
      typeof earlier === 'string' ? Buffer.from(earlier) : readProposed(ws, path),
      change,
    );
    if (Math.max(stats?.size ?? 0, content?.length ?? 0) > MAX_PROPOSED_BYTES)
      throw new AdlcError(`${path} is larger than ${MAX_PROPOSED_BYTES / MIB} MiB.`);
    contents.set(path, content);
  }
  for (const path of contents.keys())
    for (let folder = posix.dirname(path); folder !== '.'; folder = posix.dirname(folder))
      if (contents.has(folder) || lstat(at(ws, folder))?.isFile())
        throw new AdlcError(`${path} cannot be written, because ${folder} is a file.`);
  for (const { path, content } of markers.length > 0 ? undoneWrites(ws, active, [...allowed, ...markers]) : [])
    if (!contents.has(path)) contents.set(path, content);
  const files = [...contents]
    .map(([path, content]) => ({ path, before: hashOfText(readProposed(ws, path)), content }))
    .filter(({ before, content }) => before !== hashOfText(content));
  if (scope.length + markers.length + files.length === 0)
    throw new AdlcError('The proposal asks for nothing that the ticket lacks. Give scope, markers or files.');
  return {
    reason: oneLine(request.reason, MAX_REASON_CHARS),
    change: { scope: scope.sort(), markers: markers.sort(), files },
  };
}
