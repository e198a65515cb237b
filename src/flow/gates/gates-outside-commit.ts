// What passes here only through something that the commit will not hold.

import { join } from 'node:path';
import { nameOf } from '../../repo/base-paths.ts';
import { readFromDisk } from '../../repo/checkpoint.ts';
import { remove } from '../../repo/files.ts';
import type { CommandResult } from '../../repo/processes.ts';
import { succeeded } from '../../repo/processes.ts';
import { listFirst } from '../../repo/text.ts';
import type { Tree } from '../../repo/tree.ts';
import { isCache } from '../../repo/workspace-path-kinds.ts';
import type { ScratchCopy } from '../../tests/copies.ts';
import { withCopy } from '../../tests/copies.ts';
import { MAX_SOURCE_BYTES } from '../../tests/inline-tests.ts';
import type { BuildRuns } from '../../tests/judge.ts';
import { excerptOf } from '../../tests/rails-failure-lines.ts';
import { Results } from '../../tests/results.ts';
import type { TestRun } from '../../tests/run-tests.ts';
import { undeclaredPackages } from '../../tests/undeclared-packages.ts';
import type { Change } from '../../ticket/candidate.ts';
import { ignoredWrites, isInstalledPackage } from '../../ticket/state-hidden-code.ts';
import type { CheckHandle, GateRun } from './gate-run.ts';
import type { SuiteContext } from './suite.ts';
import { runOther, runSuite } from './suite.ts';

const PROSE = /\.(md|markdown|txt|rst|adoc|log)$/i;

/** The files that the checkout has and the candidate lacks. Notes count only where the ticket's own files name them. */
function missingFiles({ ws, active }: GateRun, change: Change): { uncommitted: string[]; ignored: string[] } {
  const texts = change.paths.map((path) => String(readFromDisk(ws, path, MAX_SOURCE_BYTES) ?? ''));
  const mayMatter = (path: string): boolean => !PROSE.test(path) || texts.some((text) => text.includes(nameOf(path)));
  const written = ignoredWrites(ws, active.ticket.id).filter(({ path, isNew }) => isNew && !isInstalledPackage(path));
  return {
    uncommitted: change.leftOut.filter((path) => !isCache(path) && mayMatter(path)),
    ignored: written.map(({ path }) => path).filter((path) => !change.onDisk.has(path) && mayMatter(path)),
  };
}

/** The first command that passed in the checkout and does not in the copy. */
async function firstToFail(
  context: SuiteContext,
  runs: BuildRuns,
  copy: ScratchCopy,
): Promise<CommandResult | undefined> {
  const passedHere = new Results(runs.run);
  const failsAnew = (run: TestRun): boolean =>
    (succeeded(runs.run ?? run) && !succeeded(run)) ||
    run.loadFailures.some((failure) => !passedHere.hasLoadFailure(failure)) ||
    run.tests.some((test) => test.status === 'failed' && passedHere.statusOf(test) === 'passed');
  const suite = runs.run && (await runSuite(context, runs.run.command, copy));
  if (suite && failsAnew(suite)) return excerptOf(suite);
  for (const { command } of runs.checks.filter(({ result }) => succeeded(result))) {
    const result = await runOther(context, command, copy);
    if (!succeeded(result)) return excerptOf(result);
  }
  return undefined;
}

/** Runs the commands again on the candidate alone, where the checkout holds more. Returns what could not be checked. */
export async function checkCandidateAlone(gate: GateRun, change: Change, runs: BuildRuns): Promise<string[]> {
  const { ws, host, active } = gate;
  const { uncommitted, ignored } = missingFiles(gate, change);
  const all = [...uncommitted, ...ignored];
  if (all.length === 0) return [];
  return gate.check('without what is not committed', async (check) => {
    const runOn = (tree: Tree, removed: readonly string[]): Promise<CommandResult | undefined> =>
      withCopy(ws, change.onDisk, tree, (copy) => {
        for (const path of removed) remove(join(copy.root, path));
        return firstToFail({ host, active, check }, runs, copy);
      });
    const result = await runOn(change.tree, ignored);
    if (!result) return [];
    // A copy can fail for reasons of its own, which shows when it fails with those files too.
    if (await runOn(change.onDisk, []))
      return [
        `The tests fail in a scratch copy, so it is not known whether they need ${listFirst(all)}, which no commit holds.`,
      ];
    const named = all.filter((path) => result.output.includes(nameOf(path)));
    const among = (paths: string[]): string[] => paths.filter((path) => named.length === 0 || named.includes(path));
    check.hold({ kind: 'needs-uncommitted', uncommitted: among(uncommitted), ignored: among(ignored), result });
    return [];
  });
}

/** What no run here can rule out: an edit of an installed package, and a package that no manifest declares. */
export async function checkPackages({ ws, active }: GateRun, check: CheckHandle, change: Change): Promise<void> {
  const edited = ignoredWrites(ws, active.ticket.id).filter(({ path }) => isInstalledPackage(path));
  if (edited.length > 0) check.hold({ kind: 'package-edited', paths: edited.map(({ path }) => path) });
  for (const found of await undeclaredPackages(ws, change)) check.hold({ kind: 'package-undeclared', ...found });
}

/** An ignored file from before the ticket, such as .env, is part of the machine. What the model did to it is not. */
export function editedMachineFiles({ ws, active }: GateRun): string[] {
  const paths = ignoredWrites(ws, active.ticket.id).flatMap(({ path, isNew }) =>
    isNew || isInstalledPackage(path) ? [] : path,
  );
  return paths.length > 0 ? [`The model changed ${listFirst(paths)}, which git ignores, so no commit holds that.`] : [];
}
