// Freezing the tests that P3 wrote inside source files, item by item, and telling whether they still stand.

import type { FrozenItems } from '../../machines/vocabulary.ts';
import { sha256, splitLines } from '../repo/index.ts';
import type { InlineParser, SplitSource, TestItem } from './rust-syntax.ts';

// Tests that live inside a source file. Another language is one more parser.

/** Each parser loads only when a file of its language changes. */
const PARSERS: Readonly<Record<string, () => Promise<{ parser: InlineParser }>>> = {
  '.rs': () => import('./rust.ts'),
};

const loaderFor = (path: string) => PARSERS[path.slice(path.lastIndexOf('.'))];

export const mayHoldInlineTests = (path: string): boolean => loaderFor(path) !== undefined;

export const inlineParserFor = async (path: string): Promise<InlineParser | undefined> =>
  (await loaderFor(path)?.())?.parser;

export const MAX_SOURCE_BYTES = 4 * 1024 * 1024;

const NO_SOURCE: SplitSource = { items: [], code: '', isWellFormed: true };

const hashOf = ({ text }: TestItem): string => sha256(text).slice(0, 16);

/** A file that is absent, or of a language with no parser, has no items. */
export async function splitSource(path: string, bytes: Buffer | undefined): Promise<SplitSource> {
  return (bytes && (await inlineParserFor(path))?.split(bytes.toString())) ?? NO_SOURCE;
}

/** The items that were added or changed, each with its hash, and those that were removed, with null. */
export function changedItems(before: SplitSource, after: SplitSource): FrozenItems {
  const old = new Map(before.items.map((item) => [item.name, hashOf(item)]));
  const written = after.items.filter((item) => old.get(item.name) !== hashOf(item));
  for (const { name } of after.items) old.delete(name);
  return Object.fromEntries([
    ...[...old.keys()].map((name) => [name, null]),
    ...written.map((item) => [item.name, hashOf(item)]),
  ]);
}

/** The names of the frozen items that a file no longer holds. */
export function brokenItems(frozen: FrozenItems, { items }: SplitSource): string[] {
  // Items of one name are numbered in order, so a new neighbour may change the number.
  const keyOf = (name: string, hash: string): string => `${name.replace(/ #\d+$/, '')}\0${hash}`;
  const present = new Set(items.map((item) => keyOf(item.name, hashOf(item))));
  return Object.entries(frozen).flatMap(([name, hash]) =>
    hash === null || present.has(keyOf(name, hash)) ? [] : name,
  );
}

/** The frozen items that an edit broke. A file in mid-edit may not parse, so there it is enough that their text is left. */
export async function itemsBrokenByEdit(
  frozen: FrozenItems,
  path: string,
  before: Buffer | undefined,
  after: Buffer | undefined,
): Promise<string[]> {
  const [was, is] = [await splitSource(path, before), await splitSource(path, after)];
  const brokenBefore = new Set(brokenItems(frozen, was));
  const broken = brokenItems(frozen, is).filter((name) => !brokenBefore.has(name));
  if (is.isWellFormed) return broken;
  const dense = (text: string): string => text.replace(/\s/g, '');
  const [lines, now] = [splitLines(String(before)), dense(String(after))];
  return was.items
    .filter(({ name }) => broken.includes(name))
    .filter(({ firstLine, lastLine }) => !now.includes(dense(lines.slice(firstLine - 1, lastLine).join(''))))
    .map(({ name }) => name);
}

/** Every source file whose frozen items are not all there, with their names. */
export async function brokenInlineTests(
  inline: Readonly<Record<string, FrozenItems>> | undefined,
  read: (path: string) => Buffer | undefined,
): Promise<{ path: string; names: string[] }[]> {
  const files = Object.entries(inline ?? {}).map(async ([path, frozen]) => ({
    path,
    names: brokenItems(frozen, await splitSource(path, read(path))),
  }));
  return (await Promise.all(files)).filter(({ names }) => names.length > 0);
}

/** What the build added or changed for tests alone, under a name that a frozen test uses; and its own `assert` macros. */
export function shadowingItems(frozen: FrozenItems, before: SplitSource, now: SplitSource): string[] {
  const used = new Set(
    now.items.filter(({ name }) => frozen[name]).flatMap(({ text }) => text.match(/\w+(?=!?\(|::)/g) ?? []),
  );
  const written = changedItems(before, now);
  const items = now.items
    .filter(({ name, isTest }) => !isTest && written[name] && !frozen[name])
    .map(({ name }) => name);
  const macros = ({ code }: SplitSource): string[] => code.match(/(?<=macro_rules! ?)(debug_)?assert\w*/g) ?? [];
  return [
    ...items.filter((name) => used.has(/(\w+)\W*$/.exec(name.replace(/ #\d+$/, ''))?.[1] ?? '')),
    ...macros(now).filter((name) => used.has(name) && !macros(before).includes(name)),
  ];
}
