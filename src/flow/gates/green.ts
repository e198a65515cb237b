// The tests of the P4 gate, and the project's other checks.

import { join } from 'node:path';
import type { Freeze } from '../../../machines/vocabulary.ts';
import {
  type CommandResult,
  codeChanges,
  contentRevision,
  describeEnding,
  isCache,
  isTestFile,
  isTestPath,
  listFirst,
  nameOf,
  readFromDisk,
  readFromTree,
  remove,
  reportPathOf,
  succeeded,
  type Tree,
  workTree,
} from '../../repo/index.ts';
import {
  approvedCommands,
  type Build,
  type BuildFacts,
  type BuildRuns,
  type BuildVerdict,
  changedItems,
  checksToRun,
  criteriaEvidence,
  excerptOf,
  gatherFacts,
  judgeBuild,
  keepRun,
  MAX_SOURCE_BYTES,
  mayHoldInlineTests,
  quotedByCriteria,
  Results,
  readRun,
  redContent,
  requiredPasses,
  runKey,
  runTests,
  type ScratchCopy,
  shadowingItems,
  splitSource,
  type Testbed,
  type TestEvidence,
  type TestHold,
  type TestRun,
  testCommandOf,
  testEvidence,
  undeclaredPackages,
  type Written,
  withCopy,
  withoutDismissedTests,
  writtenIn,
  writtenPaths,
} from '../../tests/index.ts';
import {
  type Change,
  changeOf,
  ignoredWrites,
  isInstalledPackage,
  rememberModelStrays,
  type TreeChange,
  withLeftOut,
  withSliceFreezes,
} from '../../ticket/index.ts';
import type { CheckHandle, GateRun } from './gate-run.ts';
import { runRed } from './red.ts';
import { censusFor, keepAsNextCensus, runOther, runSuite, runWatched, type SuiteContext } from './suite.ts';

// What passes here only through something that the commit will not hold.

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

/** The commands' results for one content. It is kept only where none of them failed the gate. */
interface KeptGreen extends BuildRuns {
  /** Files that each run of the commands changes again. */
  readonly unsettled: readonly string[];
  readonly notChecked: readonly string[];
}

export interface GreenCheck {
  /** The files after the commands ran. */
  readonly change: Change;
  readonly run?: TestRun;
  readonly tests?: TestEvidence;
  /** The other commands that passed. */
  readonly passedChecks: readonly string[];
  readonly notChecked: readonly string[];
}

/** The run that the rails froze on. Another clone, and a freeze of version 0.1.0, have to make it again. */
async function redRunOf(
  context: SuiteContext,
  command: string,
  change: Change,
  freeze: Freeze,
): Promise<TestRun | undefined> {
  const { host, active } = context;
  const written = writtenIn(active, freeze, change);
  if (writtenPaths(written).length === 0) return undefined;
  const key = freeze.results ?? runKey(freeze.rails);
  const [kept] = (['red', 'proposed'] as const).flatMap(
    (role) => readRun<TestRun>(host.ws, active.ticket.id, role, key) ?? [],
  );
  if (kept) return kept;
  const { run } = await runRed(context, command, change, written);
  if (run.ending === 'exited') keepRun(host.ws, active.ticket.id, 'red', key, run);
  return run;
}

/** The checkout, with scratch copies for the code from before the ticket. */
function checkoutTestbed(gate: GateRun, change: Change, freeze: Freeze, written: Written): Testbed {
  const { ws, host, active } = gate;
  const command = testCommandOf(ws);
  const under = <T>(name: string, body: (context: SuiteContext) => Promise<T>): Promise<T> =>
    gate.check(name, (check) => body({ host, active, check }));
  const base = withLeftOut(change, change.baseline.tree);
  /** The result is kept until the copy's content changes. */
  const runInCopy = async (
    role: 'checks' | 'criteria',
    [check, builds]: readonly [string, readonly string[]],
    tree: Tree,
    contents: ReadonlyMap<string, Buffer> = new Map(),
  ): Promise<CommandResult> => {
    const key = runKey(contentRevision(ws, tree), ...[...contents.values()].map(String));
    const known = readRun<Record<string, CommandResult>>(ws, active.ticket.id, role, key) ?? {};
    const run = async (context: SuiteContext, copy: ScratchCopy): Promise<CommandResult> => {
      for (const build of builds) await runOther(context, build, copy);
      return excerptOf(await runOther(context, check, copy));
    };
    const result =
      known[check] ??
      (await under(check, (context) => withCopy(ws, change.onDisk, tree, (copy) => run(context, copy), contents)));
    if (result.ending === 'exited') keepRun(ws, active.ticket.id, role, key, { ...known, [check]: result });
    return result;
  };
  return {
    runSuite: command === undefined ? undefined : () => under('tests', (context) => runSuite(context, command)),
    runCheck: (check) => under(check, (context) => runOther(context, check)),
    runCheckOnBase: (...commands) => runInCopy('checks', commands, base),
    runCriterion: (check) =>
      under(check, (context) =>
        runWatched(context, check, (options) => runTests(check, { ...options, report: undefined })),
      ),
    async runCriterionBefore(...commands) {
      const { tree, contents } = await redContent(ws, change, written);
      return runInCopy('criteria', commands, withLeftOut(change, tree), contents);
    },
    census: (latest) => under('tests', (context) => censusFor(context, change, latest)),
    async red(latest) {
      const red = await under('tests', (context) => redRunOf(context, latest.command, change, freeze));
      return red && withoutDismissedTests(active, freeze, red);
    },
  };
}

/** The files from before the ticket whose tests, fixtures or snapshots the build changed. */
async function oldTestsChanged({ ws }: GateRun, change: TreeChange, { written, inline }: Written): Promise<string[]> {
  const old = change.paths.filter((path) => change.baseline.tree.has(path) && !written.includes(path));
  const sources = old.filter((path) => mayHoldInlineTests(path) && !isTestPath(path));
  const before = await readFromTree(ws, change.baseline.tree, sources, MAX_SOURCE_BYTES);
  const changed = old.filter(isTestPath);
  for (const path of sources) {
    const was = await splitSource(path, before.get(path));
    const items = changedItems(was, await splitSource(path, readFromDisk(ws, path, MAX_SOURCE_BYTES)));
    if (was.items.some(({ name }) => name in items && !(name in (inline[path] ?? {})))) changed.push(path);
  }
  return changed;
}

async function checkShadowing(
  { ws }: GateRun,
  check: CheckHandle,
  change: TreeChange,
  { inline = {} }: Freeze,
): Promise<void> {
  const before = await readFromTree(ws, change.baseline.tree, Object.keys(inline), MAX_SOURCE_BYTES);
  for (const [path, frozen] of Object.entries(inline)) {
    const now = await splitSource(path, readFromDisk(ws, path, MAX_SOURCE_BYTES));
    const names = shadowingItems(frozen, await splitSource(path, before.get(path)), now);
    if (names.length > 0) check.hold({ kind: 'tests-shadowed', path, names });
  }
}

async function evidenceOf(
  gate: GateRun,
  build: Build,
  facts: BuildFacts,
  { green, own }: BuildVerdict,
): Promise<TestEvidence | undefined> {
  const { active } = gate;
  const { change, freeze } = build;
  const { run, flaky } = facts;
  if (!run || !green) return undefined;
  const written = writtenIn(active, freeze, change);
  const changed = await oldTestsChanged(gate, change, written);
  const writtenTests = written.written.filter((path) => isTestFile(path) && change.tree.has(path));
  const criteria = await criteriaEvidence(active, build, facts);
  const evidence = testEvidence(run, own, { ...green, flaky, changed, writtenTests });
  return criteria.length > 0 ? { ...evidence, criteria } : evidence;
}

/** Shows each hold under the check that it came from. */
async function applyVerdict(gate: GateRun, build: Build, runs: BuildRuns, { holds }: BuildVerdict): Promise<void> {
  const others = new Set<TestHold>(holds);
  for (const { command, result } of runs.checks) {
    const hold = holds.find((each) => 'result' in each && each.result === result);
    if (hold) others.delete(hold);
    await gate.check(command, (check) =>
      hold ? check.hold(hold) : check.note(succeeded(result) ? '' : 'not checked'),
    );
  }
  if (runs.run || others.size > 0)
    await gate.check('tests', async (check) => {
      if (runs.run) check.note(describeEnding(runs.run));
      for (const hold of others) check.hold(hold);
      await checkShadowing(gate, check, build.change, build.freeze);
    });
}

const BUILD_FOLDER = /^(.*?\/)??(dist|build|out|target)\//;

/** A found build runs unasked. A new output folder that git does not ignore would count as the ticket's, so it goes. */
async function removeBuildOutput({ ws }: GateRun, { change, checks }: Build, before: Tree): Promise<void> {
  if (!checks.some(({ kind }) => kind === 'build')) return;
  const folderOf = (path: string): string | undefined => BUILD_FOLDER.exec(path)?.[0];
  const old = new Set([...before.keys(), ...change.baseline.tree.keys()].map(folderOf));
  for (const path of (await workTree(ws)).keys())
    if (folderOf(path) && !old.has(folderOf(path))) remove(join(ws.root, path));
}

export async function checkGreen(gate: GateRun, before: Change, freeze: Freeze): Promise<GreenCheck> {
  const { ws, host, active } = gate;
  const { id } = active.ticket;
  const checks = checksToRun(ws, approvedCommands(ws, active), freeze.checks);
  const quoted = quotedByCriteria(ws, active);
  const keyOf = ({ revision, onDisk }: Change): string =>
    runKey(
      testCommandOf(ws),
      checks,
      quoted,
      reportPathOf(ws),
      revision,
      contentRevision(ws, onDisk),
      ignoredWrites(ws, id),
    );
  const kept = readRun<KeptGreen>(ws, id, 'green', keyOf(before));
  let change = before;
  // A run may rewrite code (a formatter, a generator). What passes must be what is on disk, so it runs once more.
  for (let isFirstPass = true; ; isFirstPass = false) {
    const tested = change;
    const written = writtenIn(active, withSliceFreezes(ws, active, freeze), tested);
    const build = { ws, change: tested, freeze, written, joined: requiredPasses(active, freeze), checks, quoted };
    const facts = await gatherFacts(checkoutTestbed(gate, tested, freeze, written), build, kept);
    const [verdict, runs] = [judgeBuild(facts), { run: facts.run, flaky: facts.flaky, checks: facts.checks }];
    await applyVerdict(gate, build, runs, verdict);
    if (!kept) await removeBuildOutput(gate, build, tested.onDisk);
    const touched = kept ? [] : codeChanges(ws, tested.onDisk, await workTree(ws));
    rememberModelStrays(
      ws,
      id,
      touched.filter((path) => !tested.onDisk.has(path)),
    );
    if (touched.length > 0) change = await changeOf(ws, active);
    const tests = await evidenceOf(gate, build, facts, verdict);
    const result = { change, run: runs.run, tests, passedChecks: verdict.passedChecks, notChecked: verdict.notChecked };
    if (gate.hasFailed) return result;
    const unsettled = kept?.unsettled ?? touched.filter((path) => tested.onDisk.has(path));
    if (!kept && isFirstPass && unsettled.length > 0) continue;
    const notChecked = kept?.notChecked ?? (await checkCandidateAlone(gate, change, runs));
    if (gate.hasFailed) return result;
    if (!kept) keepRun(ws, id, 'green', keyOf(change), { ...runs, unsettled, notChecked });
    if (!kept && runs.run) keepAsNextCensus(host, change, runs.run);
    if (unsettled.length > 0)
      await gate.check('output', (check) => {
        for (const path of unsettled) check.hold({ kind: 'unsettled', path });
      });
    return { ...result, notChecked: [...verdict.notChecked, ...notChecked, ...editedMachineFiles(gate)] };
  }
}
