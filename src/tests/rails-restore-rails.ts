// Putting frozen rails back, for the person.

import { readFromDisk, readFromTree } from '../repo/checkpoint.ts';
import { keepDisplaced } from '../repo/displaced.ts';
import { AdlcError } from '../repo/errors.ts';
import { writeAtomic } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import type { Outcome } from '../repo/host.ts';
import { joinLines, listFirst } from '../repo/text.ts';
import type { Tree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { requirePerson } from '../repo/workspace-authority.ts';
import { MAX_RESTORED_BYTES, restoreFromTree } from '../repo/workspace-restore.ts';
import { baselineFor } from '../ticket/candidate.ts';
import { requireTicket } from '../ticket/state.ts';
import { differingKeys, hashRails, isFrozenContent, railsOf } from './freeze.ts';
import { brokenInlineTests, MAX_SOURCE_BYTES } from './inline-tests.ts';
import { inlineParserFor } from './rails-inline-tests.ts';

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
