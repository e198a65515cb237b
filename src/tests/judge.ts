// The one judge of a build: gather the facts, then reach a pure verdict. The P4 gate, `tests`, the merge and `verify`
// differ only in where the commands run, which is the testbed, and in what they do with the verdict.

import type { Freeze } from '../../machines/vocabulary.ts';
import {
  type CommandResult,
  failedCleanly,
  loadSettings,
  readFromDisk,
  succeeded,
  type Workspace,
} from '../repo/index.ts';
import type { TreeChange } from '../ticket/index.ts';
import { proofOf } from './check-commands.ts';
import type { OwnTest } from './evidence.ts';
import { type Green, type GreenFacts, judgeGreen } from './green.ts';
import type { TestHold } from './holds.ts';
import { MAX_SOURCE_BYTES, splitSource } from './inline-tests.ts';
import type { CheckProof } from './marks.ts';
import { checksOf, type ProjectCheck } from './project/checks.ts';
import { excerptOf, ownTests, Results, withoutChanceFailures } from './results.ts';
import { type TestRun, testId } from './run-tests.ts';
import { rewrittenTests, type Written, writtenPaths } from './written-rails.ts';

/** Old tests that fail in turn get this many more runs. */
const MAX_RERUNS = 2;

export interface CheckRun extends ProjectCheck {
  readonly result: CommandResult;
  /** Set for a found check that failed. */
  readonly onBase?: CommandResult;
  /** Set for a script that no CI runs, where it failed and names a file that the change deleted. */
  readonly lacks?: string;
  /** Set for a criterion's command that passed. */
  readonly proof?: CheckProof;
}

/** Runs commands on the code under judgement, and on the code from before it. */
export interface Testbed {
  /** Absent where the project has no test command. */
  readonly runSuite?: () => Promise<TestRun>;
  runCheck(command: string): Promise<CommandResult>;
  /** `builds` are the builds that come before it, whose output it may read. */
  runCheckOnBase(command: string, builds: readonly string[]): Promise<CommandResult>;
  /** A criterion's command, with the runners listening. */
  runCriterion(command: string): Promise<TestRun>;
  /** The same on the base, with the rails laid over it. */
  runCriterionBefore(command: string, builds: readonly string[]): Promise<CommandResult>;
  /** The tests on the base. `latest` is a run of the code under judgement. */
  census(latest: TestRun): Promise<TestRun | undefined>;
  /** The tests on the base with the rails laid over it. Undefined where no rail was written. */
  red(latest: TestRun): Promise<TestRun | undefined>;
}

/** What is judged. `ws` holds it on disk. */
export interface Build {
  readonly ws: Workspace;
  readonly change: TreeChange;
  readonly freeze: Freeze;
  readonly written: Written;
  /** By file that joined the rails after P3, how many of its tests must pass. */
  readonly joined: Readonly<Record<string, number>>;
  readonly checks: readonly ProjectCheck[];
  /** What the criteria quote. A check among these also runs on the code from before the ticket. */
  readonly quoted: readonly string[];
}

/** The commands' results, as plain data that can be kept. */
export interface BuildRuns {
  /** The last run of the suite. Absent where there is no test command, or a quick check failed first. */
  readonly run?: TestRun;
  /** Tests that passed only when they were tried again, by their runner or in another run of the same code. */
  readonly flaky: readonly string[];
  readonly checks: readonly CheckRun[];
}

export interface BuildFacts extends BuildRuns {
  readonly tests?: GreenFacts;
}

export interface BuildVerdict {
  readonly holds: readonly TestHold[];
  /** Absent where the suite did not run. */
  readonly green?: Green;
  /** The tests that the rails added or turned red. */
  readonly own: readonly OwnTest[];
  readonly passedChecks: readonly string[];
  /** A sentence for each check that says nothing of this build. */
  readonly notChecked: readonly string[];
}

/** A check that a person named may need the suite's output, such as its coverage, so it runs afterwards. */
const isQuick = ({ isFound, kind }: ProjectCheck): boolean => isFound && kind !== 'slow';

export const buildsAmong = (checks: readonly ProjectCheck[]): string[] =>
  checks.flatMap(({ kind, command }) => (kind === 'build' ? command : []));

/** Nobody asked for a found check here, so it counts only if it passes on the base. */
const isExcused = ({ result, onBase, lacks }: CheckRun): boolean =>
  result.ending !== 'aborted' &&
  (lacks !== undefined || (onBase !== undefined && onBase.ending !== 'aborted' && !succeeded(onBase)));

const blocks = (check: CheckRun): boolean => !succeeded(check.result) && !isExcused(check);

function describeExcused({ command, onBase, lacks }: CheckRun): string {
  const onItsOwn = onBase && failedCleanly(onBase) ? 'fails without this change too' : 'cannot run here';
  const why = lacks ? `names ${lacks}, which this change deletes` : onItsOwn;
  return `The project’s check \`${command}\` ${why}, so it was not held against the change.`;
}

export function judgeBuild({ tests, checks }: BuildFacts): BuildVerdict {
  const failed = checks.filter(blocks).map(({ result }): TestHold => ({ kind: 'command-failed', result }));
  const green = tests && judgeGreen(tests);
  const untested: TestHold[] = failed.length > 0 ? [] : [{ kind: 'no-test-command' }];
  const files = new Set([...(tests?.written ?? []), ...Object.keys(tests?.inline ?? {})]);
  return {
    holds: [...(green?.holds ?? untested), ...failed],
    green,
    own: tests ? ownTests(tests.run, new Results(tests.census), new Results(tests.red), files) : [],
    passedChecks: checks.filter(({ result }) => succeeded(result)).map(({ command }) => command),
    notChecked: checks.filter(isExcused).map(describeExcused),
  };
}

async function factsAbout(run: TestRun, testbed: Testbed, build: Build): Promise<GreenFacts> {
  const { ws, change, freeze, joined } = build;
  const { written, inline } = build.written;
  const read = (file: string): Buffer | undefined => readFromDisk(ws, file, MAX_SOURCE_BYTES);
  const inlineTests: { file: string; name: string }[] = [];
  for (const [file, frozen] of Object.entries(freeze.inline ?? {}))
    for (const { name, isTest, isConditional } of (await splitSource(file, read(file))).items)
      if (isTest && !isConditional && frozen[name]) inlineTests.push({ file, name });
  const paths = writtenPaths(build.written);
  const census = await testbed.census(run);
  const red = run.ending === 'exited' ? await testbed.red(run) : undefined;
  return {
    run,
    census,
    red: red && withoutChanceFailures(red, census, paths),
    rails: new Set(Object.keys(freeze.rails)),
    written: new Set(written),
    joined,
    inline,
    inlineTests,
    changed: new Set(change.paths),
    isRewritten: await rewrittenTests(ws, change, paths),
    textOf: (file) => String(read(file) ?? ''),
  };
}

/** Runs are never blended: the last one is judged as it was, exit code and all. */
async function runUntilSteady(
  runSuite: () => Promise<TestRun>,
  testbed: Testbed,
  build: Build,
): Promise<{ tests: GreenFacts; flaky: string[] }> {
  const failedEarlier = new Set<string>();
  for (let reruns = 0; ; reruns++) {
    const tests = await factsAbout(await runSuite(), testbed, build);
    const suspects = judgeGreen(tests).mayBeFlaky.map(testId);
    if (reruns === MAX_RERUNS || suspects.length === 0 || suspects.some((id) => failedEarlier.has(id))) {
      const passed = new Results(tests.run).withStatus('passed');
      return { tests, flaky: passed.filter((test) => test.isFlaky || failedEarlier.has(testId(test))).map(testId) };
    }
    for (const id of suspects) failedEarlier.add(id);
  }
}

/** `kept` holds the results of an earlier call for the same content, so that no command runs twice. */
export async function gatherFacts(testbed: Testbed, build: Build, kept?: BuildRuns): Promise<BuildFacts> {
  if (kept) return { ...kept, tests: kept.run && (await factsAbout(kept.run, testbed, build)) };
  const checks: CheckRun[] = [];
  const isDeleted = (path: string): boolean => build.change.baseline.tree.has(path) && !build.change.tree.has(path);
  const runChecks = async (wanted: readonly ProjectCheck[], suite?: TestRun): Promise<void> => {
    for (const check of wanted) {
      const { command, isFound } = check;
      const isSuite = suite?.command === command && succeeded(suite);
      const run = !isSuite && build.quoted.includes(command) ? await testbed.runCriterion(command) : undefined;
      const result = isSuite ? suite : (run ?? (await testbed.runCheck(command)));
      const runBefore = (): Promise<CommandResult> => testbed.runCriterionBefore(command, buildsAmong(checks));
      const proof = run && succeeded(run) ? await proofOf(build, run, runBefore) : undefined;
      const isInDoubt = isFound && !succeeded(result);
      const lacks = isInDoubt ? check.operands?.find(isDeleted) : undefined;
      const onBase =
        isInDoubt && !lacks ? excerptOf(await testbed.runCheckOnBase(command, buildsAmong(checks))) : undefined;
      checks.push({ ...check, result: excerptOf(result), onBase, lacks, proof });
    }
  };
  await runChecks(build.checks.filter(isQuick));
  if (checks.some(blocks)) return { checks, flaky: [] };
  const { tests, flaky = [] } = testbed.runSuite ? await runUntilSteady(testbed.runSuite, testbed, build) : {};
  await runChecks(
    build.checks.filter((check) => !isQuick(check)),
    tests?.run,
  );
  return { run: tests?.run, tests, flaky, checks };
}

/** The project's checks, those that it had at the freeze, and the `Check:` commands that the person approved. */
export function checksToRun(
  ws: Workspace,
  approved: readonly string[],
  frozen: readonly string[] = [],
): ProjectCheck[] {
  const earlier = loadSettings(ws).checks ? [] : frozen;
  const all: ProjectCheck[] = [
    ...earlier.map((command) => ({ command, isFound: true })),
    ...checksOf(ws),
    ...approved.map((command) => ({ command, isFound: false })),
  ];
  return [...new Map(all.map((check) => [check.command, check])).values()];
}
