// Before any token is spent: do the tests run for a worker as they do for the person?

import { Fence } from '../../guard/index.ts';
import {
  AdlcError,
  at,
  commitOf,
  describeEnding,
  IgnoreRules,
  isOurs,
  listFirst,
  loadSettings,
  oneLine,
  reportPathOf,
  stat,
  succeeded,
  uncommitted,
  type Workspace,
} from '../../repo/index.ts';
import {
  copyLocalSettings,
  listTests,
  localSettings,
  otherIgnored,
  Results,
  runTests,
  setupCommandOf,
  type TestRun,
  testCommandOf,
  testId,
} from '../../tests/index.ts';
import { scan } from '../../ticket/index.ts';
import { offerCensus } from '../gates/suite.ts';
import { runUndisturbed } from './turns.ts';
import type { Log } from './worker.ts';

/**
 * Copies those that are newer than the worker's, which its install step may have written. One that the worker's
 * repository does not ignore stays behind, since it would be committed there.
 */
export async function bringLocalFiles(home: Workspace, worktree: Workspace): Promise<void> {
  const ignored = new IgnoreRules(worktree);
  const changedAt = (ws: Workspace, path: string): number => stat(at(ws, path))?.mtimeMs ?? -1;
  const isDue = (path: string): boolean =>
    ignored.ignoresFile(path) && changedAt(home, path) > changedAt(worktree, path);
  copyLocalSettings(home, worktree, (await localSettings(home)).filter(isDue));
}

/** What fails for the worker alone, in words. */
function failureOf(there: TestRun, here: TestRun): string | undefined {
  if (succeeded(there)) return undefined;
  const [inWorker, inCheckout] = [new Results(there), new Results(here)];
  const failed = inWorker
    .withStatus('failed')
    .filter((test) => succeeded(here) || inCheckout.statusOf(test) === 'passed');
  const unloaded = there.loadFailures.find((failure) => here.tests.length > 0 && !inCheckout.hasLoadFailure(failure));
  if (unloaded) return `${unloaded.file ?? 'A test file'} did not load: ${oneLine(unloaded.message)}`;
  if (failed[0]) return `${listTests(failed.map(testId), 2)}: ${oneLine(failed[0].message ?? '')}`;
  const couldNotRun = there.tests.length === 0 && inCheckout.withStatus('passed').length > 0;
  return succeeded(here) || couldNotRun
    ? `${describeEnding(there)}: ${oneLine(there.output.trim().slice(-200))}`
    : undefined;
}

/** How a worker's repository differs from the checkout, each with its way on. */
async function describeDifferences(home: Workspace, worktree: Workspace): Promise<string> {
  const there = new Set(await otherIgnored(worktree));
  const ignored = (await otherIgnored(home)).filter((path) => !there.has(path));
  const changed = (await uncommitted(home, commitOf(home, 'HEAD'))).flatMap(([path]) => (isOurs(path) ? [] : path));
  const setup = setupCommandOf(home);
  return [
    changed.length > 0 && `your uncommitted ${listFirst(changed, 3)} (commit it)`,
    ignored.length > 0 && `the ignored ${listFirst(ignored, 5)} (name it in work.localFiles)`,
    `${setup ? `what \`${oneLine(setup, 60)}\` does not install or build` : 'an install step'} (work.setup)`,
    'the right to write outside its repository (work.writable)',
  ]
    .filter(Boolean)
    .join('; ');
}

interface Tried {
  readonly revision: string;
  readonly run: TestRun;
}

export class TrialRun {
  readonly #home: Workspace;
  #result: Promise<Tried | undefined> | undefined;
  #failure: AdlcError | undefined;

  constructor(home: Workspace) {
    this.#home = home;
  }

  async #run(worktree: Workspace, log: Log, signal?: AbortSignal): Promise<Tried | undefined> {
    const home = this.#home;
    const command = testCommandOf(worktree);
    if (!command) return undefined;
    const runIn = async (ws: Workspace): Promise<TestRun> => {
      const { timeoutSeconds } = loadSettings(ws);
      const run = await runTests(command, { cwd: ws.root, report: reportPathOf(ws), timeoutSeconds, signal });
      signal?.throwIfAborted();
      log(
        ws === home ? 'tests in the checkout' : 'trial run',
        `${describeEnding(run)}\n${succeeded(run) ? '' : run.output}`,
      );
      return run;
    };
    const asWorker = (): Promise<TestRun> =>
      new Fence(worktree, home).around(() => runUndisturbed(worktree, () => runIn(worktree), { signal }));
    const { revision } = await scan(worktree);
    const first = await asWorker();
    const here = succeeded(first) ? first : await runIn(home);
    // A test that failed by chance must not cost the night.
    const run = failureOf(first, here) ? await asWorker() : first;
    const failure = failureOf(run, here);
    if (!failure) return { revision, run };
    this.#failure = new AdlcError(
      `Tests that pass in your checkout fail for a worker, so no token was spent. ${failure.replace(/[.:\s]*$/, '.')} A worker lacks ${await describeDifferences(home, worktree)}.`,
    );
    throw this.#failure;
  }

  /** Throws if a trial has failed, so that no more tickets are installed. */
  requireNoFailure(): void {
    if (this.#failure) throw this.#failure;
  }

  /** The first worktree that asks runs the tests. The others wait, and take that run as their census. */
  async pass(worktree: Workspace, log: Log, signal?: AbortSignal): Promise<void> {
    this.#result ??= this.#run(worktree, log, signal);
    const result = await this.#result;
    if (result) offerCensus(worktree, result.revision, result.run);
  }
}
