// `rails-guard`: have the work tree or the index changed a rail, or gained a suppression, since a base?

import type { Freeze } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  at,
  attempt,
  canonical,
  changedPaths,
  codeChanges,
  commitTree,
  Globs,
  IgnoreRules,
  joinLines,
  keepDisplaced,
  listFirst,
  listWorkTree,
  MAX_RESTORED_BYTES,
  MIB,
  type Outcome,
  readFromDisk,
  readFromTree,
  requirePerson,
  restoreFromTree,
  type Tree,
  type Workspace,
  workTree,
  writeAtomic,
} from '../repo/index.ts';
import { baselineFor, Rails, requireTicket } from '../ticket/index.ts';
import { differingKeys, hashRails, isFrozenContent, railsOf } from './freeze.ts';
import { brokenInlineTests, inlineParserFor, MAX_SOURCE_BYTES } from './inline-tests.ts';
import { markersGainedSince } from './markers.ts';

export type RailViolation =
  | { readonly file: string; readonly type: 'rail-edit'; readonly globs: readonly string[] }
  | {
      readonly file: string;
      readonly type: 'suppression';
      readonly marker: string;
      readonly lineNo: number;
      readonly line: string;
    };

export function isVersionBump(path: string, before: Buffer | undefined, after: Buffer | undefined): boolean {
  const unversioned = (bytes: Buffer | undefined): string | undefined =>
    attempt(() => canonical({ ...JSON.parse(String(bytes)), version: undefined })).value;
  return (
    /(^|\/)(package|plugin|marketplace)\.json$/.test(path) &&
    unversioned(before) !== undefined &&
    unversioned(before) === unversioned(after)
  );
}

export interface RailsCheck {
  readonly base: string;
  readonly globs: readonly string[];
  readonly allowed: readonly string[];
  /** Rails written on this branch differ from the base by design: their freeze is what they must match. */
  readonly freeze?: Freeze | null;
}

export async function guardRails(
  ws: Workspace,
  { base, globs, allowed, freeze }: RailsCheck,
): Promise<{ violations: RailViolation[]; railFiles: string[] }> {
  const listing = await listWorkTree(ws);
  const [before, tree] = await Promise.all([commitTree(ws, base), workTree(ws, listing)]);
  const rails = new Rails(ws, [...globs, ...(freeze?.support ?? [])], new IgnoreRules(ws));
  const staged = changedPaths(before, listing.index).filter((path) => listing.index.get(path) !== tree.get(path));
  const differing = freeze
    ? differingKeys(freeze.rails, hashRails(ws, rails, freeze.rails))
    : [...changedPaths(before, tree), ...staged];
  const changed = [...new Set(differing)].filter((path) => rails.has(path));
  const old = await readFromTree(ws, before, changed, MIB);
  const edits = changed.filter((path) => !isVersionBump(path, old.get(path), readFromDisk(ws, path, MIB)));
  const markers = await markersGainedSince(ws, before, codeChanges(ws, before, tree), allowed, freeze?.markers);
  const inline = await brokenInlineTests(freeze?.inline, (path) => readFromDisk(ws, path, MAX_SOURCE_BYTES));
  return {
    railFiles: [...tree.keys()].filter((path) => rails.has(path)),
    violations: [
      ...[...edits, ...inline.map(({ path }) => path)].map(
        (file): RailViolation => ({
          file,
          type: 'rail-edit',
          globs: globs.filter((glob) => new Globs([glob], ws.ignoresCase).matches(file)),
        }),
      ),
      ...markers.map(
        ({ path, marker, lineNo, line }): RailViolation => ({ file: path, type: 'suppression', marker, lineNo, line }),
      ),
    ],
  };
}

// Putting frozen rails back, for the person.

/** Gives a source file the tests that a tree has for it, and keeps its code. */
async function restoreTestItems(ws: Workspace, tree: Tree, path: string): Promise<boolean> {
  const frozen = (await readFromTree(ws, tree, [path], MAX_SOURCE_BYTES)).get(path);
  const parser = await inlineParserFor(path);
  if (!frozen || !parser) return false;
  const text = parser.withTestsOf(String(readFromDisk(ws, path, MAX_SOURCE_BYTES) ?? frozen), String(frozen));
  keepDisplaced(ws, [path]);
  writeAtomic(at(ws, path), text);
  return true;
}

/** For rails that changed where no call was watching: by a background job, or while pi was down. */
export async function restoreFrozenRails(ws: Workspace, only?: string): Promise<Outcome> {
  requirePerson(ws, 'restore frozen rails');
  const active = requireTicket(ws);
  const { freeze } = active.snapshot.context;
  const checkpoint = active.steps.findLast(
    ({ checkpoint, event }) => checkpoint && (('freeze' in event && event.freeze) || 'joined' in event),
  )?.checkpoint;
  if (!freeze || !checkpoint) throw new AdlcError(`${active.ticket.id} has no frozen rails.`);
  const rails = railsOf(ws, active.ticket, freeze);
  const changed = differingKeys(freeze.rails, hashRails(ws, rails, freeze.rails)).filter(
    (path) => rails.has(path) && (only === undefined || path === only),
  );
  const { tree } = await baselineFor(ws, active, checkpoint, { includeUpstream: false });
  const copies = await readFromTree(ws, tree, changed, MAX_RESTORED_BYTES);
  const kept = changed.filter((path) =>
    path in freeze.rails ? isFrozenContent(copies.get(path), freeze.rails[path]) : !tree.has(path),
  );
  const lost = [...changed.filter((path) => !kept.includes(path)), ...(await restoreFromTree(ws, tree, kept))];
  for (const { path } of await brokenInlineTests(freeze.inline, (file) => readFromDisk(ws, file, MAX_SOURCE_BYTES)))
    if (only === undefined || path === only) ((await restoreTestItems(ws, tree, path)) ? kept : lost).push(path);
  const text = joinLines(
    kept.length > 0 && `Back as frozen: ${listFirst(kept)}.`,
    lost.length > 0 && `This clone has no frozen copy of: ${listFirst(lost)}.`,
  );
  return { ok: lost.length === 0, text: text || 'Every rail is as it was frozen.' };
}
