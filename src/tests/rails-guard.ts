// `rails-guard`: have the work tree or the index changed a rail, or gained a suppression, since a base?
import type { Freeze } from '../../machines/vocabulary.ts';
import { canonical } from '../repo/base-hash.ts';
import { codeChanges, readFromDisk, readFromTree } from '../repo/checkpoint.ts';
import { attempt } from '../repo/errors.ts';
import { MIB } from '../repo/files.ts';
import { Globs } from '../repo/glob.ts';
import { IgnoreRules } from '../repo/ignore-rules.ts';
import { changedPaths, commitTree, listWorkTree, workTree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { Rails } from '../ticket/state-rail-globs.ts';
import { differingKeys, hashRails } from './freeze.ts';
import { brokenInlineTests, MAX_SOURCE_BYTES } from './inline-tests.ts';
import { markersGainedSince } from './rails-marker-scan.ts';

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
