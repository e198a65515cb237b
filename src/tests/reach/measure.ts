// What the tests reach: the changed lines that no test runs, and those that can be broken with no test noticing.
// All of it happens in a scratch copy, with a few test files at a time, and none of it holds anything.

import {
  AdlcError,
  describeEnding,
  type Host,
  isTestPath,
  messageOf,
  settingsOrDefaults,
  succeeded,
  type Workspace,
  withTempFolder,
  workTree,
} from '../../repo/index.ts';
import { type ActiveTicket, describeTicket, governingSpec, type TreeChange } from '../../ticket/index.ts';
import { withCopy } from '../copies.ts';
import { runTests, type TestRun } from '../run-tests.ts';
import { type ChangedFile, changedCode } from './changed-code.ts';
import { type Coverage, Experiment, type ParsedFile, type TriedMutant } from './experiment.ts';
import { inTurns, type Mutant, mutantsIn, revertedHunks } from './mutants.ts';
import { probesOf } from './probes.ts';
import { selectTests, type TestSelection, testFilesOf, testsNear, wholeCommand } from './selection.ts';
import { withSyntax } from './syntax.ts';
import { type CodeLines, codeLinesOf, findTells, type Tell } from './test-aware.ts';

const MAX_MUTANTS = 12;
/** Of the older test files that can load a changed line, only the nearest are run. */
const MAX_NEAR_TESTS = 25;

export interface ReachSubject {
  /** Holds the change on disk. */
  readonly ws: Workspace;
  readonly change: TreeChange;
  /** The run in which the whole suite passed. */
  readonly run: TestRun;
  /** Test files that are the ticket's though it did not change them, such as one whose fixture it wrote. */
  readonly own: readonly string[];
  /** The ticket's words and its spec. */
  readonly request: string;
}

export const requestOf = (ws: Workspace, active: ActiveTicket): string =>
  `${describeTicket(active.ticket)}\n${governingSpec(ws, active)?.text ?? ''}`;

export interface ReachLimits {
  readonly seconds: number;
  readonly mutants?: number;
  /** Run in place of the ticket's own test files. */
  readonly command?: string;
}

interface Unmeasured {
  readonly paths: readonly string[];
  readonly why: string;
}

/** What the runs showed. */
interface Observed {
  readonly unreached: readonly Coverage[];
  /** False where an older test that can load those lines was not run. */
  readonly triedAllTests: boolean;
  readonly tried: readonly TriedMutant[];
  /** How many mutants there are of the lines that ran. */
  readonly possible: number;
  readonly ranOutOfTime: boolean;
  readonly unmeasured: readonly Unmeasured[];
}

export interface Reach extends Observed {
  readonly tells: readonly Tell[];
}

const NOTHING: Observed = {
  unreached: [],
  triedAllTests: true,
  tried: [],
  possible: 0,
  ranOutOfTime: false,
  unmeasured: [],
};
const OUT_OF_TIME = 'time ran out';
const NO_SINGLE_FILES = 'its tests cannot be run a file at a time';

const pathsOf = (files: readonly { readonly file: ChangedFile }[]): string[] => files.map(({ file }) => file.path);
const withMissed = (all: readonly Coverage[]): Coverage[] => all.filter(({ missed }) => missed.length > 0);
const notMeasured = (files: readonly ParsedFile[], why: string): Observed => ({
  ...NOTHING,
  unmeasured: [{ paths: pathsOf(files), why }],
});

/** Runs the older tests that can load what the ticket's own left out. Returns whether any ran, and whether all did. */
async function probeOlderTests(
  experiment: Experiment,
  { ws, run }: ReachSubject,
  own: TestSelection,
): Promise<{ ranAny: boolean; ranAll: boolean }> {
  const near = await testsNear(ws, run, pathsOf(withMissed(experiment.coverage())));
  const wanted = near.filter((file) => !own.files.includes(file));
  const older = selectTests(run, wanted.slice(0, MAX_NEAR_TESTS));
  const { runs } = await experiment.probe(older, 'running the older tests near the change', experiment.secondsLeft / 2);
  return { ranAny: runs.length > 0, ranAll: older.hasPassed(runs) && older.files.length === wanted.length };
}

async function observe(
  experiment: Experiment,
  subject: ReachSubject,
  files: readonly ParsedFile[],
  own: TestSelection,
  limits: ReachLimits,
): Promise<Observed> {
  const { run, change } = subject;
  const control = await experiment.probe(own, 'running the ticket’s own tests');
  const [hasOwn, probesWork] = [control.runs.length > 0, own.hasPassed(control.runs)];
  // A whole command may lint the probes too. It has passed without them, so there the mutants can still speak.
  const byOwn = probesWork ? experiment.coverage() : [];
  let triedAllTests = true;
  if (limits.command === undefined) {
    if (!probesWork)
      return notMeasured(
        files,
        experiment.secondsLeft > 0 ? 'the ticket’s tests do not pass alone in a scratch copy' : OUT_OF_TIME,
      );
    const { ranAny, ranAll } = await probeOlderTests(experiment, subject, own);
    triedAllTests = ranAll;
    if (byOwn.length === files.length && !experiment.coverage().some(({ isLoaded }) => isLoaded)) {
      if (hasOwn || ranAny) return notMeasured(files, 'the tests load none of it, or only a build of it');
      // Tests that were compiled first are not in the tree, and so were not found.
      if (!ranAll || run.tests.some(({ file = '' }) => !change.tree.has(file)))
        return notMeasured(files, NO_SINGLE_FILES);
    }
  }
  const isRun = ({ file, lines }: Mutant): boolean => {
    const covered = byOwn.find((each) => each.file === file);
    return !covered || lines.some((line) => covered.reached.has(line) && !covered.missed.includes(line));
  };
  const mutants = hasOwn ? inTurns(files.flatMap((file) => file.mutants).filter(isRun)) : [];
  const chosen = mutants.slice(0, limits.mutants ?? MAX_MUTANTS);
  const tried = await experiment.challenge(chosen, control);
  const silent = files.filter(({ file }) => ![...byOwn, ...mutants].some((each) => each.file === file));
  return {
    ...notMeasured(silent, hasOwn ? 'no mutant could be made of it' : 'the ticket has no test that can be run alone'),
    unreached: probesWork ? withMissed(experiment.coverage()) : [],
    triedAllTests,
    tried,
    possible: mutants.length,
    ranOutOfTime: tried.length < chosen.length,
  };
}

async function observeInCopy(
  host: Host,
  subject: ReachSubject,
  files: readonly ParsedFile[],
  ownFiles: readonly string[],
  limits: ReachLimits,
  deadline: number,
): Promise<Observed> {
  const { ws, change, run } = subject;
  const { command } = limits;
  if (files.length === 0) return NOTHING;
  if (command === undefined && selectTests(run, testFilesOf(run)).files.length === 0)
    return notMeasured(files, NO_SINGLE_FILES);
  const own = command === undefined ? selectTests(run, ownFiles) : wholeCommand(command);
  const started = performance.now();
  // Removing the copy takes up to half as long as making it, and that counts too.
  const copyingEnds = started + (deadline - started) / 1.5;
  const checkTime = (): void => {
    if (performance.now() > copyingEnds) throw new AdlcError('copying the project takes too long');
  };
  try {
    return await withCopy(
      ws,
      await workTree(ws),
      change.tree,
      (copy) =>
        withTempFolder('adlc-pi-probes-', (marks) => {
          const experiment = new Experiment(host, copy, marks, files, deadline - (performance.now() - started) / 2);
          return observe(experiment, subject, files, own, limits);
        }),
      undefined,
      checkTime,
    );
  } catch (error) {
    // This holds nothing, so neither may its own failure, such as a project that is too large to copy.
    host.signal?.throwIfAborted();
    return notMeasured(files, messageOf(error).replace(/\.$/, ''));
  }
}

/** `parsed` is absent where the change has nothing that runs. A text is why the file could not be parsed. */
async function readFile(file: ChangedFile): Promise<CodeLines & { parsed?: ParsedFile | string }> {
  try {
    const read = await withSyntax(file.path, file.text, (root) => ({
      code: codeLinesOf(file, root),
      probed: probesOf(file, root),
      mutants: mutantsIn(file, root),
    }));
    if (!read) return { file, code: codeLinesOf(file), parsed: 'there is no parser for its language' };
    const { code, probed, mutants } = read;
    const hasCode = probed?.lines.some(({ size }) => size > 0) ?? code.values().some((line) => line.trim() !== '');
    return {
      file,
      code,
      parsed: hasCode ? { file, probed, mutants: [...mutants, ...(await revertedHunks(file))] } : undefined,
    };
  } catch (error) {
    return { file, code: codeLinesOf(file), parsed: `it could not be parsed (${messageOf(error)})` };
  }
}

export async function measureReach(host: Host, subject: ReachSubject, limits: ReachLimits): Promise<Reach> {
  const deadline = performance.now() + limits.seconds * 1000;
  const { ws, change, run, request } = subject;
  const testFiles = new Set(testFilesOf(run));
  // Rust keeps tests inside source files.
  const isTest = (path: string): boolean => isTestPath(path) || (testFiles.has(path) && !path.endsWith('.rs'));
  const ownFiles = [...new Set([...change.paths, ...subject.own])].filter((path) => testFiles.has(path));
  const rails = [...new Set([...change.paths, ...ownFiles])].filter((path) => change.tree.has(path) && isTest(path));

  const { files, tooLarge } = await changedCode(ws, change, isTest);
  const skipped = tooLarge.map((path) => ({ path, why: 'it is larger than 1 MiB' }));
  const [sources, parsedFiles]: [CodeLines[], ParsedFile[]] = [[], []];
  for (const file of files) {
    const { parsed, ...source } =
      performance.now() < deadline ? await readFile(file) : { file, code: codeLinesOf(file), parsed: OUT_OF_TIME };
    sources.push(source);
    if (typeof parsed === 'string') skipped.push({ path: file.path, why: parsed });
    else if (parsed) parsedFiles.push(parsed);
  }
  const tells = await findTells(ws, change, sources, rails, request);
  const observed = await observeInCopy(host, subject, parsedFiles, ownFiles, limits, deadline);
  const unread = Array.from(
    Map.groupBy(skipped, ({ why }) => why),
    ([why, all]) => ({ why, paths: all.map(({ path }) => path) }),
  );
  return {
    ...observed,
    tells,
    unmeasured: [...observed.unmeasured, ...unread].filter(({ paths }) => paths.length > 0),
  };
}

/** The same with no time limit, and with a run of its own. `isGiven`: the person named the command, so all of it runs. */
export async function hollowTest(
  host: Host,
  { change, request }: Pick<ReachSubject, 'change' | 'request'>,
  command: string,
  mutants: number,
  isGiven: boolean,
): Promise<Reach> {
  const { ws, signal } = host;
  const { timeoutSeconds } = settingsOrDefaults(ws);
  const run = await withCopy(ws, await workTree(ws), change.tree, ({ root: cwd, env }) =>
    runTests(command, { cwd, env, signal, timeoutSeconds }),
  );
  if (!succeeded(run))
    throw new AdlcError(`The tests must pass before they are challenged, but in a copy ${describeEnding(run)}.`);
  const measure = (whole?: string): Promise<Reach> =>
    measureReach(host, { ws, change, run, own: [], request }, { seconds: Infinity, mutants, command: whole });
  const narrowed = isGiven ? undefined : await measure();
  return narrowed && narrowed.tried.length > 0 ? narrowed : measure(command);
}
