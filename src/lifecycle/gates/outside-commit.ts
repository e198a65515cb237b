// What passes here only through something that the commit will not hold.

import { join } from 'node:path';
import { remove } from '../../base/files.ts';
import { nameOf } from '../../base/paths.ts';
import type { CommandResult } from '../../base/run-command.ts';
import { succeeded } from '../../base/run-command.ts';
import { listFirst } from '../../base/text.ts';
import type { Tree } from '../../git/tree.ts';
import { Results } from '../../rails/census.ts';
import { excerptOf } from '../../rails/failure-lines.ts';
import { MAX_SOURCE_BYTES } from '../../rails/frozen-items.ts';
import type { BuildRuns } from '../../rails/judge.ts';
import { undeclaredPackages } from '../../rails/undeclared-packages.ts';
import type { TestRun } from '../../runners/run-tests.ts';
import type { ScratchCopy } from '../../runners/scratch-copy.ts';
import { withCopy } from '../../runners/scratch-copy.ts';
import type { Change } from '../../state/change.ts';
import { ignoredWrites, isInstalledPackage } from '../../state/hidden-code.ts';
import { readFromDisk } from '../../workspace/checkpoint.ts';
import { isCache } from '../../workspace/path-kinds.ts';
import type { CheckHandle, GateRun } from '../gate-run.ts';
import type { SuiteContext } from '../suite.ts';
import { runOther, runSuite } from '../suite.ts';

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
