// The P4 gate: the rails are intact and green, and the build kept to the ticket's terms.

import { withJoinedTests } from '../../../machines/findings.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import { withinFence } from '../../guard/index.ts';
import { patchOf } from '../../proof/index.ts';
import {
  AdlcError,
  blobOf,
  canonical,
  changedPaths,
  checkoutAbove,
  clip,
  commitOf,
  commitTree,
  filesInConflict,
  IgnoreRules,
  isCache,
  isSnapshot,
  plural,
  readFromDisk,
  readFromTree,
  readObjects,
  splitLines,
  succeeded,
} from '../../repo/index.ts';
import { renderPatches } from '../../review/index.ts';
import {
  addedTests,
  brokenInlineTests,
  captureBehaviorFor,
  differingKeys,
  isFrozenContent,
  joinedTest,
  MAX_SOURCE_BYTES,
  markersGainedSince,
  takeFreeze,
} from '../../tests/index.ts';
import {
  allowedMarkers,
  type Change,
  changeOf,
  isRailSnapshot,
  modelStrays,
  ownershipOf,
  Rails,
  withSliceFreezes,
  withSlices,
} from '../../ticket/index.ts';
import { amendedFiles } from '../decisions/amendment.ts';
import { keptSummary } from '../summary.ts';
import { checkCredentials } from './credentials.ts';
import type { CheckHandle, GateRun, PhaseGate } from './gate-run.ts';
import { checkGreen, checkPackages, type GreenCheck } from './green.ts';
import { prepareCandidate } from './pre-commit.ts';
import { withReach } from './reach.ts';

// The checks of the P4 gate that read files and run nothing.

const MAX_SNAPSHOT_DIFF_CHARS = 200_000;
/** Past this many, strays are one hold: a generated folder would put thousands of waivers in the ledger. */
const MAX_SINGLE_STRAYS = 100;

const cameFromUpstream = ({ baseline, tree }: Change, path: string): boolean =>
  baseline.upstream.has(path) && baseline.tree.get(path) === tree.get(path);

/** The file was in git all along, outside a sparse checkout or in a submodule that was not yet checked out. */
function wasOnlyCheckedOut({ ws }: GateRun, { baseline, tree }: Change, path: string): boolean {
  const listed = tree.has(path) ? path : checkoutAbove(ws, path);
  return (
    listed !== undefined &&
    tree.has(listed) &&
    baseline.tree.get(listed) === tree.get(listed) &&
    !baseline.upstream.has(listed)
  );
}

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
  const isRail = (path: string): boolean =>
    Boolean(before?.has(path) && after?.has(path)) && !isRailSnapshot(frozen, path);
  check.note(`${plural(Object.keys(now.rails).length, 'rail')} as frozen`);
  if (canonical(frozen.globs.toSorted()) !== canonical(now.globs.toSorted()))
    check.hold({ kind: 'rail-globs-changed', before: frozen.globs, after: now.globs });
  const read = (file: string): Buffer | undefined => readFromDisk(ws, file, MAX_SOURCE_BYTES);
  for (const { path, names } of await brokenInlineTests(frozen.inline, read))
    check.hold({ kind: 'rail-changed', path, how: 'changed', tests: names });
  const head = commitOf(ws, 'HEAD');
  const committed = head === frozen.commit ? undefined : await commitTree(ws, head);
  for (const path of differingKeys(frozen.rails, now.rails).filter(isRail)) {
    if (!(path in frozen.rails) && !frozen.written?.includes(path) && wasOnlyCheckedOut(run, change, path)) continue;
    // Once the ticket's changes are reviewed, other people's tests that arrive need only pass.
    const isReviewed = run.active.snapshot.context.reviewedPatch !== null;
    if (isReviewed && !frozen.written?.includes(path) && cameFromUpstream(change, path)) continue;
    const wasMergedIn = change.baseline.upstream.has(path) && committed?.get(path) === change.tree.get(path);
    const hash = now.rails[path];
    const how = hash === undefined ? 'deleted' : path in frozen.rails ? 'changed' : 'added';
    check.hold(wasMergedIn ? { kind: 'rail-changed-upstream', path, hash } : { kind: 'rail-changed', path, how });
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
    check.hold({ kind: 'rail-changed', path, how: 'committed' });
  }
}

export async function checkMarkers(
  run: GateRun,
  check: CheckHandle,
  { baseline, paths }: Change,
  frozen: Freeze,
): Promise<void> {
  const allowed = withSlices(run.active).flatMap(allowedMarkers);
  const gained = await markersGainedSince(run.ws, baseline.tree, paths, allowed, frozen.markers);
  for (const found of gained) check.hold({ kind: 'suppression', found });
}

/** jest, vitest, node:test, syrupy and ava begin each entry so. A file of another format is one entry. */
const entriesOf = (bytes: Buffer | undefined): Set<string> =>
  new Set(
    splitLines(String(bytes ?? ''))
      .join('\n')
      .split(/^(?=exports\[|# name: |## )/m)
      .map((entry) => entry.trim())
      .filter(Boolean),
  );

/** The files in which the build has recorded snapshots for the ticket's own rails. They freeze when the gate passes. */
export const railSnapshots = ({ paths, tree }: Change, frozen: Freeze): string[] =>
  paths.filter((path) => tree.has(path) && isRailSnapshot(frozen, path));

/** A snapshot says what the code does now, not what it should do. Only new entries for a new test are no exception. */
export async function checkSnapshots(
  { ws }: GateRun,
  check: CheckHandle,
  change: Change,
  frozen: Freeze,
): Promise<void> {
  const own = change.paths.filter((path) => isRailSnapshot(frozen, path));
  const before = await readFromTree(ws, change.baseline.tree, own, MAX_SOURCE_BYTES);
  const onlyGrew = (path: string): boolean =>
    (before.has(path) || !change.baseline.tree.has(path)) &&
    entriesOf(before.get(path)).isSubsetOf(entriesOf(readFromDisk(ws, path, MAX_SOURCE_BYTES)));
  const paths = change.paths.filter((path) =>
    own.includes(path)
      ? !onlyGrew(path)
      : isSnapshot(path) && change.tree.has(path) && !(path in frozen.rails) && !frozen.written?.includes(path),
  );
  if (paths.length === 0) return;
  const diff = (await renderPatches(ws, change.baseline.tree, change.tree, paths)).join('');
  const blobs = Object.fromEntries(paths.map((path) => [path, change.tree.get(path)]));
  check.hold({ kind: 'snapshot', blobs, diff: clip(diff, MAX_SNAPSHOT_DIFF_CHARS) });
}

export function checkScope(run: GateRun, check: CheckHandle, { paths, leftOut, kept, mixed, tree }: Change): void {
  const { ws } = run;
  const ownership = ownershipOf(ws, run.active);
  // A file that is still as the person agreed to it is not among `paths`, and a snapshot has a check of its own.
  const isStray = (path: string): boolean =>
    ['stray', 'amended', 'trust-root'].includes(ownership.classify(path)) &&
    !(isCache(path) || (isSnapshot(path) && tree.has(path)));
  const strays = [...new Set([...paths, ...leftOut])].sort().filter((path) => !kept.has(path) && isStray(path));
  for (const path of mixed) check.hold({ kind: 'mixed', path });
  const own = modelStrays(ws, run.active.ticket.id);
  for (const [byModel, group] of Map.groupBy(strays, (path) => own.has(path)))
    for (const paths of group.length > MAX_SINGLE_STRAYS ? [group] : group.map((path) => [path]))
      check.hold({ kind: 'stray', paths, byModel });
}

export function checkRunner(check: CheckHandle, change: Change, frozen: Freeze, now: Freeze): void {
  for (const path of differingKeys(frozen.runner, now.runner)) {
    const untouched = !(path in frozen.runner) && change.baseline.tree.get(path) === change.tree.get(path);
    if (untouched || cameFromUpstream(change, path)) continue;
    check.hold({ kind: 'runner-setup', path, hash: now.runner[path] });
  }
}

export const buildGate: PhaseGate = async (run) => {
  const { ws, active } = run;
  const { ticket } = active;
  const recorded = active.snapshot.context.freeze;
  if (!recorded) throw new AdlcError(`${ticket.id} has no frozen rails on the record. Go back with /adlc-rollback P3.`);

  const found = await changeOf(ws, active);
  const conflicts = filesInConflict(ws, found.paths);
  if (conflicts.length > 0) {
    await run.check('conflicts', (check) => conflicts.map((path) => check.hold({ kind: 'conflict', path })));
    return undefined;
  }
  const before = await prepareCandidate(run, found);
  let frozen = withJoinedTests(recorded, addedTests(ws, active, before));
  const checkIntact = (files: Change): Promise<void> =>
    run.check('rails', async (check) => checkRails(run, check, files, frozen, await takeFreeze(ws, ticket, frozen)));
  await checkIntact(before);
  const green: GreenCheck = run.hasFailed
    ? { change: before, passedChecks: [], notChecked: [] }
    : await checkGreen(run, before, frozen);
  const { change, run: suite, passedChecks } = green;
  const snapshots = railSnapshots(change, recorded).map((path) => joinedTest(ws, active, path, 0));
  const added = addedTests(ws, active, change, suite);
  const joined = [...added, ...snapshots];
  frozen = withJoinedTests(recorded, joined);
  if (change.revision !== before.revision) await checkIntact(change);
  const now = await takeFreeze(ws, ticket, frozen);
  const withSlices = withSliceFreezes(ws, active, frozen);
  // What the person agreed to in a proposal is not put to them again, nor is a test that the review asked for.
  const amended = amendedFiles(ws, active);
  const isSettled = (path: string): boolean => amended.has(path) || added.some((test) => test.path === path);
  const own = { ...change, paths: change.paths.filter((path) => !isSettled(path)) };
  await run.check('suppressions', (check) => checkMarkers(run, check, change, withSlices));
  await run.check('snapshots', (check) => checkSnapshots(run, check, own, withSlices));
  await run.check('scope', (check) => checkScope(run, check, own));
  await checkCredentials(run, change);
  await run.check('packages', (check) => checkPackages(run, check, change));
  await run.check('runner set-up', (check) => checkRunner(check, change, frozen, now));
  if (run.hasFailed) return undefined;

  const tests = await withReach(run, green);
  const notChecked = green.notChecked.length > 0 ? green.notChecked : undefined;
  const commands = [...(suite ? [suite.command] : []), ...passedChecks];
  return {
    event: {
      type: 'gate.green',
      revision: change.revision,
      patch: await patchOf(ws, active, change),
      ...(joined.length > 0 && { joined }),
    },
    result: { gate: 'build', commands: suite && succeeded(suite) ? commands : [], tests, notChecked },
    refreeze: now,
    evidence: {
      build: { commands, exitCode: suite?.code ?? null, tests, notChecked },
      summary: keptSummary(ws, active),
    },
    afterwards: () => withinFence(run.ws, () => captureBehaviorFor(run.host, ticket, 'after')),
  };
};
