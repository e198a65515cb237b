// The checks of the P4 gate that read files and run nothing.

import type { Freeze } from '../../../machines/vocabulary.ts';
import { Globs } from '../../base/glob.ts';
import { canonical, sha256 } from '../../base/hash.ts';
import { clip, fenced, listFirst, plural } from '../../base/text.ts';
import { commitOf, readObjects } from '../../git/git.ts';
import { IgnoreRules } from '../../git/ignore-rules.ts';
import { blobOf, changedPaths, commitTree } from '../../git/tree.ts';
import { followsFromScope } from '../../rails/companions.ts';
import { differingKeys, isFrozenContent } from '../../rails/freeze.ts';
import { brokenInlineTests, MAX_SOURCE_BYTES } from '../../rails/frozen-items.ts';
import { markersGainedSince } from '../../rails/marker-scan.ts';
import { describeMarker } from '../../rails/markers.ts';
import { Rails } from '../../rails/rail-globs.ts';
import { modelStrays } from '../../rails/strays.ts';
import { renderPatches } from '../../review/patch.ts';
import type { Change } from '../../state/change.ts';
import { slicesOf } from '../../tickets/graph.ts';
import { allowedMarkers } from '../../tickets/terms.ts';
import type { Ticket } from '../../tickets/ticket.ts';
import { readFromDisk } from '../../workspace/checkpoint.ts';
import { isCache, isSnapshot } from '../../workspace/path-kinds.ts';
import type { CheckHandle, GateRun } from '../gate-run.ts';

const MAX_SNAPSHOT_DIFF_CHARS = 4000;
const WAY_OUT = 'The person restores it with `adlc-pi recover --frozen`, or reopens the rails with /adlc-rollback P3.';

/** A parent answers for the work of its slices. */
const withSlices = ({ active }: GateRun): Ticket[] => [active.ticket, ...slicesOf(active.ticket, active.store.tickets)];

const cameFromUpstream = ({ baseline, tree }: Change, path: string): boolean =>
  baseline.upstream.has(path) && baseline.tree.get(path) === tree.get(path);

export async function checkRails(
  run: GateRun,
  check: CheckHandle,
  change: Change,
  frozen: Freeze,
  now: Freeze,
): Promise<void> {
  const { ws } = run;
  const ignored = new IgnoreRules(ws);
  const [before, after] = [frozen, now].map(
    ({ globs, support = [] }) => new Rails(ws, [...globs, ...support], ignored),
  );
  const isRail = (path: string): boolean => Boolean(before?.has(path) && after?.has(path));
  check.note(`${plural(Object.keys(now.rails).length, 'rail')} as frozen`);
  if (canonical(frozen.globs.toSorted()) !== canonical(now.globs.toSorted())) {
    check.soft(
      `rail-globs:${canonical(now.globs)}`,
      `The ticket’s rails were changed after the freeze, from [${frozen.globs.join(', ')}] to [${now.globs.join(', ')}].`,
    );
  }
  for (const { path, names } of await brokenInlineTests(frozen.inline, (file) =>
    readFromDisk(ws, file, MAX_SOURCE_BYTES),
  ))
    check.fail(`The frozen tests in ${path} were changed or removed: ${listFirst(names)}. ${WAY_OUT}`);
  const head = commitOf(ws, 'HEAD');
  const committed = head === frozen.commit ? undefined : await commitTree(ws, head);
  for (const path of differingKeys(frozen.rails, now.rails).filter(isRail)) {
    const wasMergedIn = change.baseline.upstream.has(path) && committed?.get(path) === change.tree.get(path);
    const how =
      path in now.rails
        ? path in frozen.rails
          ? 'differs from its frozen content'
          : 'was added after the freeze'
        : 'was deleted';
    if (wasMergedIn)
      check.soft(`upstream-rail:${path}:${now.rails[path]}`, `The rail ${path} was changed by upstream commits.`);
    else check.fail(`The rail ${path} ${how}. ${WAY_OUT}`);
  }
  if (!committed) return;

  const atFreeze = await commitTree(ws, frozen.commit && commitOf(ws, frozen.commit));
  const suspects = changedPaths(atFreeze, committed).filter(
    (path) =>
      isRail(path) &&
      committed.get(path) !== change.tree.get(path) &&
      !(change.baseline.upstream.has(path) && committed.get(path) === change.baseline.tree.get(path)),
  );
  const blobs = await readObjects(
    ws,
    suspects.flatMap((path) => blobOf(committed.get(path) ?? '') || []),
  );
  for (const path of suspects) {
    if (isFrozenContent(blobs.get(blobOf(committed.get(path) ?? '')), frozen.rails[path])) continue;
    check.fail(`A commit since the freeze changed the rail ${path}. Commit its frozen content again.`);
  }
}

export async function checkMarkers(
  run: GateRun,
  check: CheckHandle,
  { baseline, paths }: Change,
  frozen: Freeze,
): Promise<void> {
  const allowed = withSlices(run).flatMap(allowedMarkers);
  const gained = await markersGainedSince(run.ws, baseline.tree, paths, allowed, frozen.markers);
  for (const marker of gained)
    check.fail(
      `${describeMarker(marker)}. Remove it, or ask the person to add "allow-suppression: ${marker.marker}" to the ticket.`,
    );
}

/** A snapshot that the build wrote says what the code does now, not what it should do. */
export async function checkSnapshots(
  { ws }: GateRun,
  check: CheckHandle,
  change: Change,
  frozen: Freeze,
): Promise<void> {
  const paths = change.paths.filter(
    (path) => isSnapshot(path) && change.tree.has(path) && !(path in frozen.rails) && !frozen.written?.includes(path),
  );
  if (paths.length === 0) return;
  const diff = (await renderPatches(ws, change.baseline.tree, change.tree, paths)).join('');
  check.soft(
    `snapshots:${sha256(canonical(paths.map((path) => [path, change.tree.get(path)])))}`,
    `The build wrote ${plural(paths.length, 'snapshot')}, which only the person can vouch for: ${listFirst(paths)}.\n${fenced('The diff', clip(diff, MAX_SNAPSHOT_DIFF_CHARS))}`,
  );
}

export function checkScope(run: GateRun, check: CheckHandle, { paths, tree }: Change, frozen: Freeze): void {
  const { ws } = run;
  const tickets = withSlices(run);
  if (tickets.some(({ scope }) => !scope?.length)) return;
  const allowed = new Globs(
    [...tickets.flatMap(({ scope = [], rails = [] }) => [...scope, ...rails]), ...frozen.globs],
    ws.ignoresCase,
  );
  const written = new Set(frozen.written);
  const strays = paths.filter(
    (path) =>
      !(allowed.matches(path) || written.has(path) || isCache(path) || (isSnapshot(path) && tree.has(path))) &&
      !followsFromScope(ws, allowed, path),
  );
  const own = modelStrays(ws, run.active.ticket.id);
  const advice = (isOwn: boolean): string =>
    isOwn
      ? 'The model undoes that, unless the ticket needs it.'
      : 'No call of the model’s did that, so it stays, and the person answers for it.';
  for (const [isOwn, group] of Map.groupBy(strays, (path) => own.has(path))) {
    // A generated folder would otherwise put thousands of waivers in the ledger.
    if (group.length > 100)
      check.soft(
        `strays:${sha256(group.join('\0'))}`,
        `${group.length} files outside the scope changed, such as ${group.slice(0, 10).join(', ')}. ${advice(isOwn)}`,
      );
    else
      for (const path of group)
        check.soft(`stray:${path}`, `${path} changed, and is outside the scope. ${advice(isOwn)}`);
  }
}

export function checkRunner(check: CheckHandle, change: Change, frozen: Freeze, now: Freeze): void {
  for (const path of differingKeys(frozen.runner, now.runner)) {
    const untouched = !(path in frozen.runner) && change.baseline.tree.get(path) === change.tree.get(path);
    if (untouched || cameFromUpstream(change, path)) continue;
    check.soft(`runner:${path}:${now.runner[path]}`, `${path} changed how the tests run since the freeze.`);
  }
}
