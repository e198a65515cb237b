// The tests of the P3 gate: the rails run against the code from before the ticket.

import { isWithin, repoPath } from '../../base/paths.ts';
import { failedCleanly } from '../../base/run-command.ts';
import { IgnoreRules } from '../../git/ignore-rules.ts';
import { hashRails, hashRunner, railsOf } from '../../rails/freeze.ts';
import { keepRun, readRun, runKey } from '../../rails/kept-runs.ts';
import { canSupply } from '../../rails/missing-module.ts';
import { judgeRed, type Red } from '../../rails/red.ts';
import { redContent, rewrittenTests, type Written, writtenPaths } from '../../rails/written-rails.ts';
import { type KeptLaunch, ROOT_MARK, runAlone, type TestRun } from '../../runners/run-tests.ts';
import type { LoadFailure } from '../../runners/runner.ts';
import { type ScratchCopy, withCopy } from '../../runners/scratch-copy.ts';
import { testCommandOf } from '../../runners/test-command.ts';
import type { Change } from '../../state/change.ts';
import { withLeftOut } from '../../state/change.ts';
import { ownershipOf } from '../../state/ownership.ts';
import { isTestFile } from '../../workspace/path-kinds.ts';
import { contentRevision } from '../../workspace/revision.ts';
import type { CheckHandle, GateRun } from '../gate-run.ts';
import { isWaivable } from '../holds.ts';
import { amendedFiles } from '../proposals/apply.ts';
import { censusFor, runSuite, runWatched, type SuiteContext } from '../suite.ts';

export interface RedRun {
  readonly run: TestRun;
  readonly census: TestRun | undefined;
}

/** An earlier step, such as a type check, may stop the command before the runner of a rail has started. */
async function withUnstartedRunners(
  context: SuiteContext,
  { run, census }: RedRun,
  paths: readonly string[],
  copy?: ScratchCopy,
): Promise<TestRun> {
  const { root } = context.host.ws;
  const folderOf = ({ cwd }: KeptLaunch): string => repoPath(root, cwd.replace(ROOT_MARK, root)) ?? '';
  const started = Map.groupBy(run.launches, (launch) => `${launch.runner}\0${launch.cwd}`);
  let whole = run;
  for (const launch of failedCleanly(run) ? (census?.launches ?? []) : []) {
    if (
      started.get(`${launch.runner}\0${launch.cwd}`)?.pop() ||
      !paths.some((path) => isWithin(path, folderOf(launch)))
    )
      continue;
    const alone = await runWatched(
      context,
      launch.runner,
      (options) => runAlone(launch, paths.filter(isTestFile), options),
      copy,
    );
    if (alone.ending !== 'exited') return alone;
    whole = {
      ...whole,
      runners: [...new Set([...whole.runners, ...alone.runners])],
      tests: [...whole.tests, ...alone.tests],
      loadFailures: [...whole.loadFailures, ...alone.loadFailures],
      faults: alone.faults,
    };
  }
  return whole;
}

/** A new source file is not compiled until the build declares it, so the tests in it wait for the ticket. */
function withUndeclaredModules(run: TestRun, { baseline }: Change, { inline }: Written): TestRun {
  const undeclared = Object.keys(inline)
    .filter(
      (path) => run.runners.length > 0 && !baseline.tree.has(path) && !run.tests.some(({ file }) => file === path),
    )
    .map((file): LoadFailure => ({ file, cause: 'missing', message: 'No module declares it yet.', blocks: [file] }));
  return { ...run, loadFailures: [...run.loadFailures, ...undeclared] };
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
    const run = await runSuite(context, command, copy);
    const census = await censusFor(context, change, run);
    const whole = await withUnstartedRunners(context, { run, census }, writtenPaths(rails), copy);
    return { run: withUndeclaredModules(whole, change, rails), census };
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
  for (const hold of red.holds) check.hold(hold);
  // What stopped a run may lie outside the repository's content, as a missing dependency does, so it is tried again.
  if (!kept && red.holds.every(isWaivable)) keepRun(ws, active.ticket.id, 'red', key, run);
  return { ...red, run, census, key };
}
