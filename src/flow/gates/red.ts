// The tests of the P3 gate: the rails run against the code from before the ticket.

import { contentRevision, describeEnding, IgnoreRules } from '../../repo/index.ts';
import {
  canSupply,
  completeRed,
  hashRails,
  hashRunner,
  judgeRed,
  type KeptLaunch,
  keepRun,
  type Red,
  Results,
  railsOf,
  readRun,
  redContent,
  rewrittenTests,
  runAlone,
  runKey,
  type ScratchCopy,
  type TestRun,
  testCommandOf,
  type Written,
  withCopy,
  withoutChanceFailures,
  writtenPaths,
} from '../../tests/index.ts';
import { type Change, ownershipOf, withLeftOut } from '../../ticket/index.ts';
import { amendedFiles } from '../decisions/amendment.ts';
import type { CheckHandle, GateRun } from './gate-run.ts';
import { isWaivable } from './holds.ts';
import { censusFor, runSuite, runWatched, type SuiteContext } from './suite.ts';

export interface RedRun {
  readonly run: TestRun;
  readonly census: TestRun | undefined;
}

export async function runRed(
  context: SuiteContext,
  command: string,
  change: Change,
  rails: Written,
  proposed?: ReadonlyMap<string, Buffer | undefined>,
): Promise<RedRun> {
  const { ws } = context.host;
  const runIn = async (copy?: ScratchCopy): Promise<RedRun> => {
    const first = await runSuite(context, command, copy);
    const census = await censusFor(context, change, first);
    const [before, paths] = [new Results(census), writtenPaths(rails)];
    const isRewritten = await rewrittenTests(ws, change, paths);
    // An old test that is left as it was and fails now may have failed by chance, so it has to fail twice.
    const doubtful = (run: TestRun): number =>
      withoutChanceFailures(run, census, paths).tests.filter(
        (test) => test.status === 'failed' && before.statusOf(test) === 'passed' && !isRewritten(test),
      ).length;
    const second = doubtful(first) > 0 && !proposed ? await runSuite(context, command, copy) : first;
    const run = second.ending === 'exited' && doubtful(second) < doubtful(first) ? second : first;
    const startAlone = (launch: KeptLaunch, files: readonly string[]): Promise<TestRun> =>
      runWatched(context, launch.runner, (options) => runAlone(launch, files, options), copy);
    return { run: await completeRed(run, census, change, rails, startAlone), census };
  };
  // The rails may need the runner's set-up as the person agreed to it in a proposal.
  const amended = [...amendedFiles(ws, context.active)];
  const runner = amended.length > 0 ? await hashRunner(ws) : {};
  const written = [...rails.written, ...amended.filter((path) => path in runner)];
  const { tree, contents, isCheckout } = await redContent(ws, change, { ...rails, written }, proposed);
  return isCheckout ? runIn() : withCopy(ws, change.onDisk, withLeftOut(change, tree), runIn, contents);
}

export interface RedCheck extends RedRun, Red {
  /** Names the kept run. */
  readonly key: string;
}

export async function checkRed(
  { ws, host, active }: GateRun,
  check: CheckHandle,
  change: Change,
  written: Written,
): Promise<RedCheck | undefined> {
  const command = testCommandOf(ws);
  if (!command) return void check.hold({ kind: 'no-test-command' });
  const context = { host, active, check };
  const rails = runKey(hashRails(ws, railsOf(ws, active.ticket, written)), written.inline);
  const { amendments } = active.snapshot.context;
  const key = runKey(
    command,
    contentRevision(ws, change.baseline.tree),
    rails,
    ...amendments.map(({ digest }) => digest),
  );
  const kept = readRun<TestRun>(ws, active.ticket.id, 'red', key);
  const { run, census } = kept
    ? { run: kept, census: await censusFor(context, change, kept) }
    : await runRed(context, command, change, written);
  const ignored = new IgnoreRules(ws);
  const supplies = {
    scope: ownershipOf(ws, active).scope,
    paths: [...change.tree.keys()],
    isIgnored: (path: string): boolean => ignored.ignoresFile(path),
  };
  const red = judgeRed({
    run,
    census,
    rails,
    written: writtenPaths(written),
    isRewritten: await rewrittenTests(ws, change, writtenPaths(written)),
    canSupply: (failure) => canSupply(failure, supplies),
  });
  check.note(describeEnding(run));
  for (const hold of red.holds) check.hold(hold);
  // What stopped a run may lie outside the repository's content, as a missing dependency does, so it is tried again.
  if (!kept && red.holds.every(isWaivable)) keepRun(ws, active.ticket.id, 'red', key, run);
  return { ...red, run, census, key };
}
