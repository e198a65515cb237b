import type { Freeze } from '../../../machines/vocabulary.ts';
import { AdlcError } from '../../base/errors.ts';
import { sha256 } from '../../base/hash.ts';
import { failedCleanly, succeeded } from '../../base/run-command.ts';
import { some } from '../../base/text.ts';
import { shortfalls, type TestResult } from '../../gates/test-results.ts';
import { hashesOf } from '../../ledger/append.ts';
import { typed } from '../../ledger/entry.ts';
import { testCommandOf } from '../../runners/test-command.ts';
import { codeChanges } from '../../workspace/checkpoint.ts';
import { readByDigest, readLog } from '../../workspace/local-state.ts';
import { worktreeRevision } from '../../workspace/revision.ts';
import { loadSettings } from '../../workspace/settings.ts';
import { captureBehaviorFor } from '../behavior.ts';
import { type Change, changeOf } from '../change.ts';
import { railsOf, takeFreeze } from '../freeze.ts';
import type { Checking, GateRun, PhaseGate } from '../gate-run.ts';
import { checkMarkers, checkRails, checkRunner, checkScope } from './build-checks.ts';
import {
  blames,
  failureSignatures,
  NO_TEST_COMMAND,
  quoteFailure,
  runSuite,
  type SuiteRun,
  suiteBeforeTicket,
} from './suite.ts';

async function checkFailures(run: GateRun, check: Checking, change: Change, result: SuiteRun): Promise<void> {
  const rails = railsOf(run.ws, run.active.ticket);
  const mayPredate =
    failedCleanly(result) &&
    !blames(
      result,
      change.paths.filter((path) => rails.has(path)),
    );
  const before = mayPredate ? await suiteBeforeTicket(run, check, result.command, change) : undefined;
  const failed = result.tests?.filter(({ status }) => status === 'failed').map(({ id }) => id) ?? [];
  const failsAsBefore = before?.failed
    ? failed.length > 0 && failed.every((id) => before.failed?.includes(id))
    : failureSignatures(result).every((line) => before?.signatures?.includes(line));
  if (!before?.wasRed || !failsAsBefore) {
    check.fail(quoteFailure(result));
  } else if (before.failed) {
    check.soft(
      `red-before:${sha256(failed.toSorted().join('\0'))}`,
      `These tests failed before the ticket began, and still do: ${some(failed)}.`,
    );
  } else {
    check.soft(
      `red-before:${change.revision}`,
      `The suite was red before the ticket began, and its runner does not say test by test what fails. Now ${quoteFailure(result)}`,
    );
  }
}

function checkSameTestsRan(run: GateRun, check: Checking, frozen: Freeze, result: SuiteRun): void {
  if (frozen.tests === undefined) return;
  const atFreeze = readByDigest<TestResult[]>(run.ws, frozen.tests);
  if (!atFreeze)
    check.soft(
      `test-list:${frozen.tests}`,
      'The list of the tests that ran at the freeze is in another clone, so it cannot be compared.',
    );
  else for (const shortfall of shortfalls(run.ws.root, atFreeze, result.tests ?? [])) check.fail(shortfall);
}

async function runEverything(run: GateRun, change: Change, frozen: Freeze): Promise<SuiteRun | undefined> {
  const command = testCommandOf(run.ws);
  const suite = await run.check('tests', async (check) => {
    if (!command) return void check.soft('no-test-command', NO_TEST_COMMAND);
    const result = await runSuite(run, check, command);
    if (!succeeded(result) || result.tests?.some(({ status }) => status === 'failed'))
      await checkFailures(run, check, change, result);
    if (run.failures.length === 0) checkSameTestsRan(run, check, frozen, result);
    return result;
  });
  for (const other of loadSettings(run.ws).checks) {
    await run.check(other, async (check) => {
      const result = await runSuite(run, check, other);
      if (!succeeded(result)) check.fail(quoteFailure(result));
    });
  }
  return suite;
}

export const buildGate: PhaseGate = async (run) => {
  const { ws, active } = run;
  const { ticket } = active;
  const frozen = active.snapshot.context.freeze;
  if (!frozen) throw new AdlcError(`${ticket.id} has no frozen rails on the record. Go back with /adlc-rollback P3.`);

  let change = await changeOf(ws, active);
  let suite: SuiteRun | undefined;
  let unsettled: string[] = [];
  // A run may rewrite code (a formatter, a generator). What passes must be what is on disk, so it runs once more.
  for (let pass = 0; pass === 0 || (pass === 1 && unsettled.length > 0); pass++) {
    run.softFindings.length = 0;
    await run.check('rails', async (check) => checkRails(run, check, change, frozen, await takeFreeze(ws, ticket)));
    if (run.failures.length === 0) suite = await runEverything(run, change, frozen);
    const tested = change.tree;
    change = await changeOf(ws, active);
    unsettled = run.failures.length > 0 ? [] : codeChanges(ws, tested, change.tree).filter((path) => tested.has(path));
  }
  const now = await takeFreeze(ws, ticket);
  await run.check('suppressions', (check) => checkMarkers(run, check, change));
  await run.check('scope', (check) => checkScope(run, check, change, frozen));
  await run.check('runner set-up', (check) => {
    checkRunner(check, change, frozen, now);
    for (const path of unsettled)
      check.soft(
        `unsettled:${path}`,
        `${path} changes each time the tests run. If it is their output, have git ignore it.`,
      );
  });
  if (run.failures.length > 0) return undefined;

  const signals = readLog(ws)
    .filter((entry) => entry.kind === 'advisory' && entry.ticket === ticket.id)
    .map(({ text }) => text);
  const revision = await worktreeRevision(ws, [], change.listing);
  const commands = [...(suite ? [suite.command] : []), ...loadSettings(ws).checks];
  const railFiles = hashesOf(
    ws,
    Object.keys(now.rails).filter((path) => change.tree.has(path)),
  );
  return {
    event: { type: 'gate.green', revision: change.revision },
    summary: `P4 gate passed${suite && succeeded(suite) ? `: ${commands.map((command) => `\`${command}\``).join(', ')} green, rails intact` : ''}.`,
    refreeze: { ...now, tests: frozen.tests },
    evidence: [
      {
        gate: 'p4-build',
        ticket: ticket.id,
        revision,
        content: change.revision,
        data: { commands, exitCode: suite?.code ?? null },
      },
      typed('rails-check', ticket.id, {
        revision,
        base: frozen.commit,
        railsDiffEmpty: true,
        suppressionsClean: true,
        railFiles,
      }),
      typed('flail-check', ticket.id, {
        revision,
        verdict: signals.length > 0 ? 'flail' : 'clean',
        signals: signals.slice(-10),
        logFile: null,
        logHash: null,
      }),
    ],
    afterwards: () => captureBehaviorFor(run.host, ticket, 'after'),
  };
};
