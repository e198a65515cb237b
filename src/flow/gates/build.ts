// The P4 gate: the rails are intact and green, and the build kept to the ticket's terms.

import { withJoinedTests } from '../../../machines/findings.ts';
import { patchOf } from '../../proof/patch.ts';
import { AdlcError } from '../../repo/errors.ts';
import { succeeded } from '../../repo/processes.ts';
import { captureBehaviorFor } from '../../tests/checks-ticket-behavior.ts';
import { takeFreeze } from '../../tests/freeze.ts';
import { addedTests, joinedTest } from '../../tests/rails-added-tests.ts';
import { type Change, changeOf } from '../../ticket/candidate.ts';
import { withSliceFreezes } from '../../ticket/ownership.ts';
import { amendedFiles } from '../decisions/amendment.ts';
import { checkCredentials } from './credentials.ts';
import type { PhaseGate } from './gate-run.ts';
import {
  checkMarkers,
  checkRails,
  checkRunner,
  checkScope,
  checkSnapshots,
  railSnapshots,
} from './gates-build-checks.ts';
import { checkPackages } from './gates-outside-commit.ts';
import { checkGreen, type GreenCheck } from './green.ts';
import { prepareCandidate } from './pre-commit.ts';

export const buildGate: PhaseGate = async (run) => {
  const { ws, active } = run;
  const { ticket } = active;
  const recorded = active.snapshot.context.freeze;
  if (!recorded) throw new AdlcError(`${ticket.id} has no frozen rails on the record. Go back with /adlc-rollback P3.`);

  const before = await prepareCandidate(run, await changeOf(ws, active));
  let frozen = withJoinedTests(recorded, addedTests(ws, active, before));
  const checkIntact = (files: Change): Promise<void> =>
    run.check('rails', async (check) => checkRails(run, check, files, frozen, await takeFreeze(ws, ticket, frozen)));
  await checkIntact(before);
  const green: GreenCheck = run.hasFailed
    ? { change: before, passedChecks: [], notChecked: [] }
    : await checkGreen(run, before, frozen);
  const { change, run: suite, tests, passedChecks } = green;
  const snapshots = railSnapshots(change, recorded).map((path) => joinedTest(ws, active, path, 0));
  const joined = [...addedTests(ws, active, change, suite), ...snapshots];
  frozen = withJoinedTests(recorded, joined);
  if (change.revision !== before.revision) await checkIntact(change);
  const now = await takeFreeze(ws, ticket, frozen);
  const withSlices = withSliceFreezes(ws, active, frozen);
  // What the person agreed to in a proposal is not put to them again.
  const amended = amendedFiles(ws, active);
  const own = { ...change, paths: change.paths.filter((path) => !amended.has(path)) };
  await run.check('suppressions', (check) => checkMarkers(run, check, change, withSlices));
  await run.check('snapshots', (check) => checkSnapshots(run, check, own, withSlices));
  await run.check('scope', (check) => checkScope(run, check, own));
  await checkCredentials(run, change);
  await run.check('packages', (check) => checkPackages(run, check, change));
  await run.check('runner set-up', (check) => checkRunner(check, change, frozen, now));
  if (run.hasFailed) return undefined;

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
    evidence: { build: { commands, exitCode: suite?.code ?? null, tests, notChecked } },
    afterwards: () => captureBehaviorFor(run.host, ticket, 'after'),
  };
};
