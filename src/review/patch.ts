// Patches for people and reviewers to read. git makes the diffs; this file decides what is shown, and how.

import { createTwoFilesPatch, FILE_HEADERS_ONLY } from 'diff';
import {
  AdlcError,
  at,
  blobOf,
  clip,
  diffTexts,
  type Hunk,
  isBinary,
  lstat,
  MIB,
  markedGenerated,
  modeOf,
  nameOf,
  readFromDisk,
  readFromTree,
  readRange,
  SUBMODULE,
  sameOnDisk,
  type TextPair,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import { isLockFile } from '../ticket/index.ts';
import { isData } from './proportion.ts';

export const MAX_PATCH_BYTES = 16 * MIB;
/** All the text that is compared, which includes the files that are then only named. */
const MAX_COMPARED_BYTES = 256 * MIB;
/** Enough of a file to tell whether it is binary or generated. */
const START_BYTES = 8000;
/** Past this many edits, `plainDiff` shows a text as replaced whole, which is quick to make and hides nothing. */
const MAX_EDITS = 2000;
const MAX_REVIEWED_DATA_CHARS = 32_000;
/** How much is shown of a data file that is too large. */
const DATA_START = { lines: 20, chars: 160 };

/** A file as one tree has it. */
export interface FileVersion {
  readonly path: string;
  readonly entry: string;
  readonly size: number;
  /** Its first bytes. Undefined where the content is not available: it was too large, or was not kept. */
  readonly start: Buffer | undefined;
  /** Undefined for a file that is binary, too large or not available. */
  text(): string | undefined;
}

export interface PatchStyle {
  readonly lineNumbers?: boolean;
  readonly findsRenames?: boolean;
  /** A longer change to a data file is shown by its beginning. */
  readonly maxDataChars?: number;
  /** What to call a file that is named and not shown. */
  readonly kindOf?: (old: FileVersion | undefined, now: FileVersion | undefined) => 'lock' | 'generated' | undefined;
}

/** Files on disk are read one at a time, since a change may hold gigabytes of images. */
async function versionsIn(ws: Workspace, tree: Tree, paths: readonly string[]): Promise<Map<string, FileVersion>> {
  const onDisk = await sameOnDisk(ws, tree, paths);
  const elsewhere = paths.filter((path) => !onDisk.has(path));
  const stored = await readFromTree(ws, tree, elsewhere, MAX_PATCH_BYTES);
  const versions = new Map<string, FileVersion>();
  for (const path of paths) {
    const entry = tree.get(path);
    if (entry === undefined) continue;
    const stats = onDisk.has(path) ? lstat(at(ws, path)) : undefined;
    const read = (): Buffer | undefined => (stats ? readFromDisk(ws, path, MAX_PATCH_BYTES) : stored.get(path));
    const size = stats?.size ?? read()?.length ?? 0;
    const start = stats?.isFile() ? readRange(at(ws, path), 0, Math.min(size, START_BYTES)) : read();
    const text = (): string | undefined => (start && isBinary(start) ? undefined : read()?.toString());
    versions.set(path, { path, entry, size, start, text });
  }
  return versions;
}

const tooMuchText = (path: string): AdlcError =>
  new AdlcError(
    `The change is over ${MAX_PATCH_BYTES / MIB} MiB of text (at ${path}). Have git ignore generated files, or slice the ticket.`,
  );

/** A removed or added file that is not text stands as its id, so that git still finds it if it moved unchanged. */
function* textPairs(
  paths: readonly string[],
  before: ReadonlyMap<string, FileVersion>,
  after: ReadonlyMap<string, FileVersion>,
): Generator<TextPair> {
  let total = 0;
  for (const path of paths) {
    const [old, now] = [before.get(path), after.get(path)];
    const textOf = (version?: FileVersion): string | undefined =>
      version && (version.text() ?? (old && now ? '' : blobOf(version.entry)));
    const pair = [path, textOf(old), textOf(now)] as const;
    total += (pair[1]?.length ?? 0) + (pair[2]?.length ?? 0);
    if (total > MAX_COMPARED_BYTES) throw tooMuchText(path);
    yield pair;
  }
}

/** Each line that is in the file now gets its number there. */
function numbered({ newStart, lines }: Hunk): string[] {
  const width = String(newStart + lines.length).length;
  let next = newStart;
  return lines.map((line) => `${String(/^[ +]/.test(line) ? next++ : '').padStart(width)} ${line}`);
}

function patchLines(
  old: FileVersion | undefined,
  now: FileVersion | undefined,
  hunks: readonly Hunk[],
  { lineNumbers, kindOf, maxDataChars = MAX_PATCH_BYTES }: PatchStyle,
): string[] {
  const header = [`--- ${old ? `a/${old.path}` : '/dev/null'}`, `+++ ${now ? `b/${now.path}` : '/dev/null'}`];
  if (old && now && modeOf(old.entry) !== modeOf(now.entry))
    header.push(`mode ${modeOf(old.entry)} became ${modeOf(now.entry)}`);
  if (old && now && old.path !== now.path) {
    header.push(`renamed from ${old.path}`);
    if (blobOf(old.entry) === blobOf(now.entry)) return [...header, 'content unchanged'];
  }
  if ([old, now].some((version) => version?.entry.startsWith(SUBMODULE)))
    return [...header, `submodule ${old?.entry} became ${now?.entry}`];
  const start = (now ?? old)?.start;
  const kind = start && isBinary(start) ? 'binary' : kindOf?.(old, now);
  if (kind) return [...header, `${kind} file, ${now?.size ?? 0} bytes`];
  const isTooLarge = now !== undefined && now.size > MAX_PATCH_BYTES;
  const changed = hunks.flatMap(({ lines }) => lines);
  if (isData((now ?? old)?.path ?? '') && (isTooLarge || changed.join().length > maxDataChars)) {
    const lines = isTooLarge
      ? String(start ?? '')
          .split('\n')
          .map((line) => ` ${line}`)
      : changed;
    const beginning = lines.slice(0, DATA_START.lines).map((line) => clip(line, DATA_START.chars));
    return [...header, ...beginning, `the rest is left out: data file, ${now?.size ?? 0} bytes`];
  }
  if (isTooLarge) throw tooMuchText(now.path);
  if (now && !start) return [...header, 'its content is not available'];
  if (old && !old.start) header.push('its earlier content is not available');
  return start
    ? [...header, ...hunks.flatMap((hunk) => [hunk.header, ...(lineNumbers ? numbered(hunk) : hunk.lines)])]
    : header;
}

/** A patch for each path, in the order given. A renamed file has one, under its new path. */
export async function patchesByPath(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
  style: PatchStyle = {},
): Promise<Map<string, string>> {
  const patches = new Map<string, string>();
  if (paths.length === 0) return patches;
  const [was, is] = await Promise.all([versionsIn(ws, before, paths), versionsIn(ws, after, paths)]);
  const diffs = await diffTexts(textPairs(paths, was, is), style);
  const moved = new Set([...diffs].flatMap(([path, { oldPath }]) => (oldPath === path ? [] : oldPath)));
  let total = 0;
  for (const path of paths.filter((path) => !moved.has(path))) {
    const { oldPath = path, hunks = [] } = diffs.get(path) ?? {};
    const patch = `${patchLines(was.get(oldPath), is.get(path), hunks, style).join('\n')}\n`;
    total += patch.length;
    if (total > MAX_PATCH_BYTES) throw tooMuchText(path);
    patches.set(path, patch);
  }
  return patches;
}

/** One plain unified diff for each path. */
export const renderPatches = async (
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<string[]> => [...(await patchesByPath(ws, before, after, paths)).values()];

/** A unified diff between two texts, for a dialog. Undefined stands for a file that does not exist. */
export function plainDiff(path: string, before: string | undefined, after: string | undefined): string {
  const [from, to] = [
    before === undefined ? '/dev/null' : `a/${path}`,
    after === undefined ? '/dev/null' : `b/${path}`,
  ];
  const options = { maxEditLength: MAX_EDITS, stripTrailingCr: true, headerOptions: FILE_HEADERS_ONLY };
  const marked = (sign: string, text = ''): string =>
    text && `${sign}${text.replace(/\r?\n$/, '').replace(/\r?\n/g, `\n${sign}`)}\n`;
  return (
    createTwoFilesPatch(from, to, before ?? '', after ?? '', undefined, undefined, options) ??
    `--- ${from}\n+++ ${to}\n@@ whole file @@\n${marked('-', before)}${marked('+', after)}`
  );
}

/** Packs patches into parts of at most `limit` characters. A patch that is too long continues in the next part. */
export function splitPatches(patches: readonly string[], limit: number): string[] {
  const parts = [''];
  const add = (piece: string): void => {
    const last = parts.length - 1;
    if (parts[last] === '' || (parts[last]?.length ?? 0) + piece.length <= limit) parts[last] += piece;
    else parts.push(piece);
  };
  for (const patch of patches) {
    const continued = `${patch
      .split('\n', 2)
      .join('\n')
      .slice(0, limit / 4)}\n(continued)\n`;
    for (let start = 0, heading = ''; start < patch.length; heading = continued) {
      const most = start + limit - heading.length;
      const lineEnd = patch.lastIndexOf('\n', most - 1) + 1;
      const end = most >= patch.length ? patch.length : lineEnd > start ? lineEnd : most;
      add(heading + patch.slice(start, end));
      start = end;
    }
  }
  return parts;
}

/** The file is named, and its content is not shown, or only its beginning. */
export const isUnreadPatch = (patch: string): boolean =>
  /\n((binary|lock|generated|the rest is left out: data) file, \d+ bytes|its content is not available)\n$/.test(patch);

// The change as reviewers read it: numbered lines, renames as renames, and no files that a program wrote.

const GENERATED_NAME = /\.min\.(js|css)$|\.[cm]?(js|css)\.map$/;
const GENERATED_HEADER = /^\W*(@generated\b|.*\bgenerated\b.*\bdo not edit\b)/im;
/** A new file is shown up to this size whatever it says of itself, or one comment would hide code from the review. */
const MAX_SHOWN_GENERATED_BYTES = 16 * 1024;

const saysGenerated = ({ path, start }: FileVersion): boolean =>
  GENERATED_NAME.test(path) || GENERATED_HEADER.test(start?.toString('utf8', 0, 500) ?? '');

export async function reviewPatches(
  ws: Workspace,
  before: Tree,
  after: Tree,
  paths: readonly string[],
): Promise<{ paths: string[]; patches: string[] }> {
  const marked = await markedGenerated(ws, paths);
  const attributesChanged = paths.some((path) => nameOf(path) === '.gitattributes');
  const kindOf: PatchStyle['kindOf'] = (old, now) => {
    const path = (now ?? old)?.path ?? '';
    if (isLockFile(path)) return 'lock';
    const isGenerated =
      (marked.has(path) && !attributesChanged) ||
      (old
        ? saysGenerated(old) && (!now || saysGenerated(now))
        : now && now.size > MAX_SHOWN_GENERATED_BYTES && (marked.has(path) || saysGenerated(now)));
    return isGenerated ? 'generated' : undefined;
  };
  const patches = await patchesByPath(ws, before, after, paths, {
    lineNumbers: true,
    findsRenames: true,
    maxDataChars: MAX_REVIEWED_DATA_CHARS,
    kindOf,
  });
  return { paths: [...patches.keys()], patches: [...patches.values()] };
}
