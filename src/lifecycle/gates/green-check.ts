// The tests of the P4 gate, and the project's other checks.

import type { Freeze } from '../../../machines/vocabulary.ts';
import { succeeded } from '../../base/run-command.ts';
import { requiredPasses, withoutDismissedTests } from '../../rails/added-tests.ts';
import { ownTests, Results, withRerun } from '../../rails/census.ts';
import { excerptOf } from '../../rails/failure-lines.ts';
import { changedItems, MAX_SOURCE_BYTES, shadowingItems, splitSource } from '../../rails/frozen-items.ts';
import { type Green, judgeGreen } from '../../rails/green.ts';
import { mayHoldInlineTests } from '../../rails/inline-tests.ts';
import { keepRun, readRun, runKey } from '../../rails/kept-runs.ts';
import { type OwnTest, type TestEvidence, testEvidence } from '../../rails/test-evidence.ts';
import type { Written } from '../../rails/written-rails.ts';
import { rewrittenTests, writtenIn, writtenPaths } from '../../rails/written-rails.ts';
import { approvedCommands, criteriaEvidence, criteriaOf } from '../../record/criteria.ts';
import type { TestRun } from '../../runners/run-tests.ts';
import { testCommandOf } from '../../runners/test-command.ts';
import { type Change, changeOf } from '../../state/change.ts';
import { rememberModelStrays, withSliceFreezes } from '../../state/ownership.ts';
import { codeChanges, readFromDisk, readFromTree } from '../../workspace/checkpoint.ts';
import { isTestFile, isTestPath } from '../../workspace/path-kinds.ts';
import { loadSettings, reportPathOf } from '../../workspace/settings.ts';
import type { CheckHandle, GateRun } from '../gate-run.ts';
import { censusFor, runOther, runSuite, type SuiteContext } from '../suite.ts';
import { runRed } from './red-check.ts';

/** The commands' results for one content. It is kept only where none of them failed the gate. */
interface GreenRun {
  readonly run?: TestRun;
  readonly flaky: readonly string[];
  /** Files that each run of the commands changes again. */
  readonly unsettled: readonly string[];
}

export interface GreenCheck {
  /** The files after the commands ran. */
  readonly change: Change;
  readonly run?: TestRun;
  readonly tests?: TestEvidence;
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

async function judge(
  context: SuiteContext,
  change: Change,
  freeze: Freeze,
  run: TestRun,
): Promise<Green & { own: OwnTest[] }> {
  const { ws } = context.host;
  const { written, inline } = writtenIn(context.active, withSliceFreezes(ws, context.active, freeze), change);
  const read = (file: string): Buffer | undefined => readFromDisk(ws, file, MAX_SOURCE_BYTES);
  const inlineTests: { file: string; name: string }[] = [];
  for (const [file, frozen] of Object.entries(freeze.inline ?? {}))
    for (const { name, isTest, isConditional } of (await splitSource(file, read(file))).items)
      if (isTest && !isConditional && frozen[name]) inlineTests.push({ file, name });
  const census = await censusFor(context, change, run);
  const red = run.ending === 'exited' ? await redRunOf(context, run.command, change, freeze) : undefined;
  const green = judgeGreen({
    run,
    census,
    red: red && withoutDismissedTests(context.active, freeze, red),
    rails: new Set(Object.keys(freeze.rails)),
    written: new Set(written),
    joined: requiredPasses(context.active, freeze),
    inline,
    inlineTests,
    changed: new Set(change.paths),
    isRewritten: await rewrittenTests(ws, change, [...written, ...Object.keys(inline)]),
    textOf: (file) => String(read(file) ?? ''),
  });
  const files = new Set([...written, ...Object.keys(inline)]);
  return { ...green, own: ownTests(run, new Results(census), new Results(red), files) };
}

/** The files from before the ticket whose tests, fixtures or snapshots the build changed. */
async function oldTestsChanged({ ws }: GateRun, change: Change, { written, inline }: Written): Promise<string[]> {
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
  change: Change,
  { inline = {} }: Freeze,
): Promise<void> {
  const before = await readFromTree(ws, change.baseline.tree, Object.keys(inline), MAX_SOURCE_BYTES);
  for (const [path, frozen] of Object.entries(inline)) {
    const now = await splitSource(path, readFromDisk(ws, path, MAX_SOURCE_BYTES));
    const names = shadowingItems(frozen, await splitSource(path, before.get(path)), now);
    if (names.length > 0) check.hold({ kind: 'tests-shadowed', path, names });
  }
}

async function checkTests(
  gate: GateRun,
  check: CheckHandle,
  change: Change,
  freeze: Freeze,
  kept: GreenRun | undefined,
): Promise<Omit<GreenRun, 'unsettled'> & { tests?: TestEvidence }> {
  const command = testCommandOf(gate.ws);
  if (!command) {
    check.hold({ kind: 'no-test-command' });
    return { flaky: [] };
  }
  const context = { host: gate.host, active: gate.active, check };
  let run = kept?.run ?? (await runSuite(context, command));
  let flaky = kept?.flaky ?? [];
  let green = await judge(context, change, freeze, run);
  if (green.deservesRerun) {
    ({ run, flaky } = withRerun(run, await runSuite(context, command)));
    green = await judge(context, change, freeze, run);
  }
  for (const hold of green.holds) check.hold(hold);
  await checkShadowing(gate, check, change, freeze);
  const written = writtenIn(gate.active, freeze, change);
  const changed = await oldTestsChanged(gate, change, written);
  const writtenTests = written.written.filter((path) => isTestFile(path) && change.tree.has(path));
  const { ws, active } = gate;
  const criteria = criteriaEvidence(
    criteriaOf(ws, active.ticket, active.snapshot.context),
    run.tests,
    approvedCommands(ws, active),
    new Set(green.own.map(({ test }) => test)),
  );
  const evidence = testEvidence(run, green.own, { ...green, flaky, changed, writtenTests });
  return { run, flaky, tests: criteria.length > 0 ? { ...evidence, criteria } : evidence };
}

export async function checkGreen(gate: GateRun, before: Change, freeze: Freeze): Promise<GreenCheck> {
  const { ws, host, active } = gate;
  const { id } = active.ticket;
  const checks = [...new Set([...(loadSettings(ws).checks ?? []), ...approvedCommands(ws, active)])];
  const keyOf = ({ revision }: Change): string => runKey(testCommandOf(ws), checks, reportPathOf(ws), revision);
  const kept = readRun<GreenRun>(ws, id, 'green', keyOf(before));
  let change = before;
  // A run may rewrite code (a formatter, a generator). What passes must be what is on disk, so it runs once more.
  for (let isFirstPass = true; ; isFirstPass = false) {
    const tested = change;
    const { tests, ...ran } = await gate.check('tests', (check) => checkTests(gate, check, tested, freeze, kept));
    for (const command of checks) {
      await gate.check(command, async (check) => {
        const hasPassed = kept || (ran.run?.command === command && succeeded(ran.run));
        const result = hasPassed ? undefined : await runOther({ host, active, check }, command);
        if (result && !succeeded(result)) check.hold({ kind: 'command-failed', result: excerptOf(result) });
      });
    }
    if (!kept) change = await changeOf(ws, active);
    const touched = codeChanges(ws, tested.tree, change.tree);
    rememberModelStrays(
      ws,
      id,
      touched.filter((path) => !tested.tree.has(path)),
    );
    if (gate.hasFailed) return { change, run: ran.run, tests };
    const unsettled = kept?.unsettled ?? touched.filter((path) => tested.tree.has(path));
    if (!kept && isFirstPass && unsettled.length > 0) continue;
    if (!kept) keepRun(ws, id, 'green', keyOf(change), { ...ran, unsettled });
    if (unsettled.length > 0)
      await gate.check('output', (check) => {
        for (const path of unsettled) check.hold({ kind: 'unsettled', path });
      });
    return { change, run: ran.run, tests };
  }
}
