import { MIB } from '../../base/files.ts';
import { canonical, sha256 } from '../../base/hash.ts';
import { failedCleanly, succeeded } from '../../base/run-command.ts';
import { joinLines, plural, some } from '../../base/text.ts';
import { railAuditPrompt } from '../../gates/judged.ts';
import { testCommandOf } from '../../runners/test-command.ts';
import { readFromDisk } from '../../workspace/checkpoint.ts';
import { keepByDigest } from '../../workspace/local-state.ts';
import { type Change, changeOf } from '../change.ts';
import { hashRails, idleRailsNotice, railsOf, takeFreeze } from '../freeze.ts';
import type { Checking, GateRun, PhaseGate } from '../gate-run.ts';
import { governingSpec } from '../spec.ts';
import { checkMarkers } from './build-checks.ts';
import { findGaps, holdOnGaps, verdictData } from './judged.ts';
import { blames, NO_TEST_COMMAND, quoteFailure, runSuite, type SuiteRun, suiteBeforeTicket } from './suite.ts';

async function checkRed(
  run: GateRun,
  check: Checking,
  change: Change,
  written: readonly string[],
): Promise<SuiteRun | undefined> {
  const command = testCommandOf(run.ws);
  if (!command) {
    check.soft('no-test-command', NO_TEST_COMMAND);
    return undefined;
  }
  const result = await runSuite(run, check, command);
  const key = `rails-pass:${sha256(canonical(hashRails(run.ws, railsOf(run.ws, run.active.ticket))))}`;
  if (succeeded(result)) {
    check.soft(
      key,
      `The rails pass already (\`${command}\` exited 0), so they do not test the new behaviour. Only a refactoring may keep them so.`,
    );
  } else if (!failedCleanly(result)) {
    check.fail(`The tests must run and fail, but ${quoteFailure(result)}`);
  } else if (!blames(result, written)) {
    const before = await suiteBeforeTicket(run, check, command, change);
    const failsAnew =
      before.failed && result.tests?.some(({ id, status }) => status === 'failed' && !before.failed?.includes(id));
    if (before.wasRed && !failsAnew)
      check.soft(key, 'The suite was red before the ticket began, and no failure can be traced to the new rails.');
  }
  return result;
}

export const railsGate: PhaseGate = async (run) => {
  const { ws, active } = run;
  const { ticket } = active;
  const change = await changeOf(ws, active);
  const rails = railsOf(ws, ticket);
  // Git cannot say whether an ignored rail is new, so it counts as written.
  const changed = new Set(change.paths);
  const written = rails.list().filter((path) => changed.has(path) || !change.tree.has(path));
  await run.check('rails written', (check) => {
    check.note(some(written, 3));
    if (rails.patterns.length === 0)
      check.fail(
        'The ticket names no rails. The person adds some with /adlc-ticket edit, or goes back to P0 for the trivial route.',
      );
    else if (written.length === 0) check.fail(`No rail was added or changed. Write tests in ${some(rails.patterns)}.`);
  });
  // A marker that froze with the rails could never be taken out in P4.
  await run.check('suppressions', (check) => checkMarkers(run, check, { ...change, paths: written }));
  if (run.failures.length > 0) return undefined;

  const suite = await run.check('tests fail', (check) => checkRed(run, check, change, written));
  if (run.failures.length > 0) return undefined;
  const freeze = { ...(await takeFreeze(ws, ticket)), tests: suite?.tests && keepByDigest(ws, suite.tests) };
  const gaps = await run.check('rail-audit', async (check) => {
    const files = written.map((path) => ({
      path,
      text: readFromDisk(ws, path, MIB)?.toString(),
      hash: freeze.rails[path],
    }));
    const found = await findGaps(
      run,
      check,
      'rail-audit',
      railAuditPrompt(ticket, governingSpec(ws, active)?.text, files),
    );
    holdOnGaps(check, 'rail-audit', found);
    return found;
  });
  const count = plural(Object.keys(freeze.rails).length, 'rail');
  return {
    event: { type: 'gate.railsRed', freeze },
    summary: joinLines(`P3 gate passed: ${count} frozen.`, idleRailsNotice(ws, freeze)),
    evidence: [
      {
        gate: 'rails-red',
        ticket: ticket.id,
        data: {
          command: suite?.command ?? null,
          exitCode: suite?.code ?? null,
          red: suite !== undefined && failedCleanly(suite),
        },
      },
      { gate: 'hollow-test', ticket: ticket.id, data: { method: 'rail-audit', ...verdictData(gaps) } },
      {
        gate: 'rails-frozen',
        ticket: ticket.id,
        data: { globs: freeze.globs, count: Object.keys(freeze.rails).length },
      },
    ],
  };
};
