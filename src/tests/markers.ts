// Markers that skip a test or silence a checker, and whether a change added one.

import type { RailMarker } from '../../machines/vocabulary.ts';
import {
  classifyLines,
  escapeName,
  isBinary,
  isCache,
  isTestPath,
  MIB,
  readFromDisk,
  readFromTree,
  splitLines,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import { MARKERS, type Marker } from '../ticket/index.ts';

export interface FoundMarker extends RailMarker {
  readonly lineNo: number;
  readonly marker: Marker;
}

/** `.only(` keeps other tests from running, so even P3 may not write it. */
export const isAllowedInRails = (marker: string): boolean => marker !== '.only(';

/** Languages with no such test functions, where `it.skip(1)` advances an iterator. */
const NO_TEST_FUNCTIONS = /\.(rs|java|kt|scala|cs|dart|go)$/;
const MODIFIERS = String.raw`(?:\.(?:describe|concurrent|sequential|serial|parallel|failing|fails|shuffle|step))*`;

function onTestFunction(word: string): (line: string, path: string) => boolean {
  const call = (names: string): RegExp =>
    new RegExp(String.raw`(?<![\w$.])(?:${names})${MODIFIERS}\.${word}(?:\(|\.(?:each|for)\b)`);
  const anywhere = call('it|test|describe|suite|specify|bench|Scenario|Feature|QUnit|unittest|Deno\\.test');
  const inTests = call('t|this|ctx|context');
  return (line, path) =>
    !NO_TEST_FUNCTIONS.test(path) &&
    (anywhere.test(line) ||
      (isTestPath(path) && inTests.test(line)) ||
      (word === 'skip' && line.includes('pytest.skip(')));
}

/** Any other marker is a plain substring. */
const SHAPES: Partial<Record<Marker, (line: string, path: string) => boolean>> = {
  '.skip(': onTestFunction('skip'),
  '.only(': onTestFunction('only'),
  xfail: (line) => /(?<![a-z])xfail/i.test(line) && line.includes('xfail'),
  't.Skip(': (line) => /\bt\.Skip(f|Now)?\(/.test(line),
  '#[ignore]': (line) => /#\[ignore(\]|\s*=)/.test(line),
};
const ANY_MARKER =
  /\.(skip|only|Skip)|xfail|@ts-|lint-disable|# noqa|#\[ignore|biome-ignore|# type: ignore|@Disabled|\/\/nolint/;

function operativeLines(path: string, text: string): string[] {
  const lines = splitLines(text);
  if (!/[^/]\.mdx$/i.test(path)) return lines;
  const kinds = classifyLines(lines, 'code');
  return lines.map((line, index) =>
    kinds[index] === 'code'
      ? ''
      : kinds[index] === 'fence'
        ? line
        : line.replace(/`[^`]*`/g, (span) => (span.includes('${') ? span : '')),
  );
}

/** Every operative marker, several to a line if need be. Markdown, backups and binary files have none. */
export function markersIn(path: string, bytes: Buffer | undefined): FoundMarker[] {
  if (!bytes || /[^/](\.(md|markdown|bak|orig|rej)|~)$/i.test(path)) return [];
  const text = bytes.toString();
  if (!ANY_MARKER.test(text) || isBinary(bytes)) return [];
  return operativeLines(path, text).flatMap((line, index) => {
    const found = ANY_MARKER.test(line)
      ? MARKERS.filter((marker) => SHAPES[marker]?.(line, path) ?? line.includes(marker))
      : [];
    return found.map((marker) => ({ path, lineNo: index + 1, marker, line: line.trim().slice(0, 500) }));
  });
}

export interface Edit {
  readonly path: string;
  readonly before: Buffer | undefined;
  readonly after: Buffer | undefined;
}

/** Takes from `from` one marker for each of `wanted` with the same key. Returns what is left of both. */
function cancel<T extends RailMarker>(
  wanted: readonly FoundMarker[],
  from: readonly T[],
  keyOf: (found: RailMarker) => string,
): [FoundMarker[], T[]] {
  const spare = Map.groupBy(from, keyOf);
  return [wanted.filter((found) => !spare.get(keyOf(found))?.pop()), [...spare.values()].flat()];
}

/**
 * The markers that edits `added`, and of those the first undeclared one of each line, `gained`.
 * One that was reworded in its file, moved to another with its line, or carried along
 * by a rename is not new. `removed` holds markers that may turn up: those taken out earlier, and those that P3 froze.
 */
export function gainedMarkers(
  edits: readonly Edit[],
  isDeclared: (path: string, marker: Marker) => boolean,
  removed: readonly RailMarker[] = [],
): { added: FoundMarker[]; gained: FoundMarker[]; removed: RailMarker[] } {
  const deleted = new Set(edits.filter(({ after }) => !after).map(({ path }) => path));
  const created = new Set(edits.filter(({ before }) => !before).map(({ path }) => path));
  const sameness: readonly ((found: RailMarker) => string)[] = [
    ({ path, marker, line }) => `${path}\0${marker}\0${line}`,
    ({ marker, line }) => `${marker}\0${line}`,
    ({ path, marker }) => `${deleted.has(path) || created.has(path) ? '' : path}\0${marker}`,
  ];
  const now = edits.flatMap(({ path, after }) => markersIn(path, after));
  const before = edits.flatMap(({ path, before: bytes }) => markersIn(path, bytes));
  const [fresh, gone] = sameness.reduce(([wanted, from], keyOf) => cancel(wanted, from, keyOf), [now, before] as [
    FoundMarker[],
    FoundMarker[],
  ]);
  const [added, stillRemoved] = cancel(fresh, removed, ({ marker, line }) => `${marker}\0${line}`);
  const undeclared = added.filter(({ path, marker }) => !isDeclared(path, marker));
  const gained = undeclared.filter(
    (found, index) => found.path !== undeclared[index - 1]?.path || found.lineNo !== undeclared[index - 1]?.lineNo,
  );
  return { added, gained, removed: [...stillRemoved, ...gone] };
}

export const describeMarker = ({ path, lineNo, marker }: FoundMarker): string =>
  `${escapeName(path)}:${lineNo} gained the undeclared suppression "${marker}"`;

export const MAX_SCANNED_BYTES = 16 * MIB;

async function editsSince(ws: Workspace, base: Tree, changed: readonly string[]): Promise<Edit[]> {
  const paths = changed.filter((path) => base.has(path) || !isCache(path));
  const marked = new Map(
    paths.flatMap((path) => {
      const bytes = readFromDisk(ws, path, MAX_SCANNED_BYTES);
      return bytes ? [[path, markersIn(path, bytes).length > 0 ? bytes : Buffer.alloc(0)] as const] : [];
    }),
  );
  if (![...marked.values()].some((bytes) => bytes.length > 0)) return [];
  const before = await readFromTree(ws, base, paths, MAX_SCANNED_BYTES);
  return paths.map((path) => ({ path, before: before.get(path), after: marked.get(path) }));
}

export const markersAddedSince = async (
  ws: Workspace,
  base: Tree,
  changed: readonly string[],
): Promise<FoundMarker[]> => gainedMarkers(await editsSince(ws, base, changed), () => true).added;

/** The markers that the files on disk have gained since a tree, and that neither the ticket nor its freeze allows. */
export async function markersGainedSince(
  ws: Workspace,
  base: Tree,
  changed: readonly string[],
  allowed: readonly string[],
  frozen?: readonly RailMarker[],
): Promise<FoundMarker[]> {
  return gainedMarkers(await editsSince(ws, base, changed), (_, marker) => allowed.includes(marker), frozen).gained;
}
