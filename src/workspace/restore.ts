// Putting files back as a checkpoint has them. What they hold now is kept for `recover`.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname } from 'node:path';
import { AdlcError } from '../base/errors.ts';
import { lstat, MIB, remove, writeAtomic } from '../base/files.ts';
import { joinLines, some } from '../base/text.ts';
import { gitBytes } from '../git/git.ts';
import { blobOf, modeOf, SYMLINK, type Tree } from '../git/tree.ts';
import { differingKeys, hashRails, isFrozenContent, railsOf } from '../rails/freeze.ts';
import { brokenInlineTests, MAX_SOURCE_BYTES } from '../rails/frozen-items.ts';
import { inlineParserFor } from '../rails/inline-tests.ts';
import { baselineFor } from '../state/change.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { requirePerson } from './authority.ts';
import { hasLocalCopy, readFromDisk, readFromTree } from './checkpoint.ts';
import { keepDisplaced } from './displaced.ts';
import type { Outcome } from './host.ts';
import { at, type Workspace } from './workspace.ts';

const MAX_RESTORED_BYTES = 256 * MIB;

/** Returns the paths that could not be brought back, which are left as they are. */
export async function restoreFromTree(ws: Workspace, tree: Tree, paths: readonly string[]): Promise<string[]> {
  const contents = await readFromTree(ws, tree, paths, MAX_RESTORED_BYTES);
  const isSubmodule = (path: string): boolean => lstat(at(ws, `${path}/.git`)) !== undefined;
  const restorable = new Set(paths.filter((path) => (!tree.has(path) || contents.has(path)) && !isSubmodule(path)));
  keepDisplaced(ws, [...restorable]);
  for (const path of restorable) if (!tree.has(path) || !lstat(at(ws, path))?.isFile()) remove(at(ws, path));
  for (const [path, stored] of contents) {
    const entry = tree.get(path) ?? '';
    if (!restorable.has(path)) continue;
    if (modeOf(entry) === SYMLINK) {
      mkdirSync(dirname(at(ws, path)), { recursive: true });
      remove(at(ws, path));
      symlinkSync(stored, at(ws, path));
      continue;
    }
    const bytes = hasLocalCopy(ws, entry)
      ? stored
      : await gitBytes(ws, ['cat-file', '--filters', `--path=${path}`, blobOf(entry)]);
    writeAtomic(at(ws, path), bytes, { mode: modeOf(entry) === '100755' ? 0o755 : 0o644 });
  }
  return paths.filter((path) => !restorable.has(path));
}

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
    (step) => step.checkpoint && 'freeze' in step.event && step.event.freeze,
  )?.checkpoint;
  if (!freeze || !checkpoint) throw new AdlcError(`${active.ticket.id} has no frozen rails.`);
  const rails = railsOf(ws, active.ticket, freeze);
  const changed = differingKeys(freeze.rails, hashRails(ws, rails)).filter(
    (path) => rails.has(path) && (only === undefined || path === only),
  );
  const { tree } = await baselineFor(ws, active, { ...checkpoint, at: Number.POSITIVE_INFINITY });
  const copies = await readFromTree(ws, tree, changed, MAX_RESTORED_BYTES);
  const kept = changed.filter((path) =>
    path in freeze.rails ? isFrozenContent(copies.get(path), freeze.rails[path]) : !tree.has(path),
  );
  const lost = [...changed.filter((path) => !kept.includes(path)), ...(await restoreFromTree(ws, tree, kept))];
  for (const { path } of await brokenInlineTests(freeze.inline, (file) => readFromDisk(ws, file, MAX_SOURCE_BYTES)))
    if (only === undefined || path === only) ((await restoreTestItems(ws, tree, path)) ? kept : lost).push(path);
  const text = joinLines(
    kept.length > 0 && `Back as frozen: ${some(kept)}.`,
    lost.length > 0 && `This clone has no frozen copy of: ${some(lost)}.`,
  );
  return { ok: lost.length === 0, text: text || 'Every rail is as it was frozen.' };
}
