// A verifier's test, run by the project's own runner on a scratch copy. One that fails by an assertion joins the rails.

import { join, posix } from 'node:path';
import pLimit from 'p-limit';
import type { JoinedTest } from '../../../machines/vocabulary.ts';
import { Policy } from '../../guard/policy.ts';
import { ancestorsOf, isWithin } from '../../repo/base-paths.ts';
import { AdlcError } from '../../repo/errors.ts';
import { lstat, readBytes, writeAtomic } from '../../repo/files.ts';
import { at } from '../../repo/git-repo.ts';
import { IgnoreRules } from '../../repo/ignore-rules.ts';
import { isOurs } from '../../repo/layout.ts';
import { runCommand, succeeded } from '../../repo/processes.ts';
import { loadSettings } from '../../repo/settings.ts';
import { SUBMODULE } from '../../repo/tree.ts';
import { isCache, isTestFile, isTestPath } from '../../repo/workspace-path-kinds.ts';
import { isTrustRoot } from '../../repo/workspace-trust-roots.ts';
import { type Candidate, findingKey, type TestFile } from '../../review/findings.ts';
import type { Journal } from '../../review/review-journal.ts';
import type { Prover, Trial } from '../../review/review-run.ts';
import type { Proof } from '../../review/review-verdicts.ts';
import { type ScratchCopy, withCopy } from '../../tests/copies.ts';
import { latestTestEvidence } from '../../tests/evidence.ts';
import { markersIn } from '../../tests/markers.ts';
import { formatCommands } from '../../tests/project/formatter.ts';
import { testCommandOf } from '../../tests/project/test-command.ts';
import { joinedTest } from '../../tests/rails-added-tests.ts';
import { excerptOf } from '../../tests/rails-failure-lines.ts';
import { filesOf, Results } from '../../tests/results.ts';
import type { TestRun } from '../../tests/run-tests.ts';
import { isAssertion } from '../../tests/runners/runners-assertion.ts';
import { quoteMessages, quoteOutput } from '../../tests/test-text.ts';
import type { Change } from '../../ticket/candidate.ts';
import { entriesFor, readLedger } from '../../ticket/ledger.ts';
import type { GateRun } from './gate-run.ts';
import { describeHold } from './lifecycle-hold-text.ts';
import { runSuite, runWatched, type SuiteContext } from './suite.ts';

const MAX_TEST_BYTES = 64 * 1024;
/** No control character, and nothing that would make the path a glob once it is among the rails. */
const PLAIN_PATH = /^(?!.*[^/]{200})[^\p{C}\\*?{}]{1,400}$/u;

function refusalOf({ ws, active }: GateRun, change: Change, { path, content }: TestFile): string | undefined {
  if (!PLAIN_PATH.test(path) || posix.isAbsolute(path) || isWithin(path, '..') || path.endsWith('/'))
    return 'Its path must be the plain name of a file, from the root of the repository.';
  const isDetour = (folder: string): boolean =>
    folder !== '' &&
    (lstat(at(ws, folder))?.isDirectory() === false || change.tree.get(folder)?.startsWith(SUBMODULE) === true);
  if (ancestorsOf(path).some(isDetour)) return 'Its path leads through a link, a file or a submodule.';
  if (lstat(at(ws, path)) || change.baseline.tree.has(path))
    return `${path} is taken, and a test never replaces a file. Give it a new name.`;
  const policy = new Policy(ws, active, new IgnoreRules(ws));
  const isClosed = isOurs(path) || isCache(path) || /(^|\/)\.(git|adlc)\//i.test(path) || isTrustRoot(path, true);
  if (isClosed || policy.ignored.ignoresFile(path) || !(isTestPath(path) || policy.rails.has(path)))
    return `${path} is no place for a test. Put it beside the project's other tests.`;
  if (Buffer.byteLength(content) > MAX_TEST_BYTES) return `It is longer than ${MAX_TEST_BYTES / 1024} KiB.`;
  const [found] = markersIn(path, Buffer.from(content));
  return found && `It holds the marker ${found.marker}, which skips a test or silences a checker.`;
}

/** Once frozen, the file can be made to pass only by a change to the code, so nothing in it may be an accident. */
function problemWith(run: TestRun, path: string): string | undefined {
  const tests = new Results(run).inFile(path);
  const unloaded = run.loadFailures.filter((failure) => filesOf(failure).includes(path));
  if (unloaded.length > 0) return `It did not load.\n${quoteMessages([], unloaded)}`;
  if (run.ending !== 'exited' || (tests.length === 0 && !succeeded(run)))
    return `It could not run: ${quoteOutput(excerptOf(run))}`;
  if (tests.length === 0) return `It could not run: the test command does not pick up ${path}.`;
  const unpassed = tests.filter(({ status }) => status !== 'passed');
  if (unpassed.length === 0) return 'It passed, with the code as it is.';
  const accidents = unpassed.filter(({ status, message }) => status !== 'failed' || !isAssertion(message));
  if (accidents.length === 0) return undefined;
  return `It did not fail by an assertion. If the fault is a crash, assert that there is none.\n${quoteMessages(accidents)}`;
}

/** The file is formatted and must pass the project's other checks, since the builder cannot mend it later. */
async function runIn(copy: ScratchCopy, context: SuiteContext, command: string, path: string): Promise<Trial> {
  const { ws } = context.host;
  const run = (other: string): ReturnType<typeof runCommand> =>
    runWatched(context, other, (options) => runCommand(other, options), copy);
  for (const formatter of formatCommands(ws, [path], copy.root)) await run(formatter);
  const content = String(readBytes(join(copy.root, path)) ?? '');
  const suite = await runSuite(context, command, copy);
  const problem = problemWith(suite, path);
  if (problem) return { problem };
  for (const check of loadSettings(ws).checks ?? []) {
    const result = await run(check);
    if (!succeeded(result)) return { problem: `It fails a check of the project: ${quoteOutput(excerptOf(result))}` };
  }
  return { proof: { path, content, count: new Results(suite).inFile(path).length } };
}

function tryTest(gate: GateRun, change: Change, command: string, { path, content }: TestFile): Promise<Trial> {
  const { ws, host, active } = gate;
  return gate.check('proof', async ({ note }) => {
    const violations: string[] = [];
    const context: SuiteContext = {
      host,
      active,
      check: { note, hold: (hold) => violations.push(describeHold(hold)) },
    };
    const contents = new Map([[path, Buffer.from(content)]]);
    const trial = await withCopy(
      ws,
      change.onDisk,
      change.onDisk,
      (copy) => runIn(copy, context, command, path),
      contents,
    ).catch((error): Trial => {
      if (error instanceof AdlcError) return { problem: `It could not run: ${error.message}` };
      throw error;
    });
    const result = violations.length > 0 ? { problem: violations.join('\n') } : trial;
    note(`${path}: ${'proof' in result ? 'it fails, as claimed' : 'it proves nothing'}`);
    return result;
  });
}

export function proverFor(gate: GateRun, change: Change, journal: Journal): Prover {
  const { ws, active } = gate;
  const evidence = latestTestEvidence(entriesFor(readLedger(ws), active.ticket.id));
  const command = evidence?.runners.length === 0 ? undefined : testCommandOf(ws);
  const known = [...change.paths, ...Object.keys(active.snapshot.context.freeze?.rails ?? {}), ...change.tree.keys()];
  /** By path in lower case, the candidate whose proof will be written there. */
  const owners = new Map<string, string>();
  const tryFor = async (given: TestFile, candidate: Candidate): Promise<Trial> => {
    if (command === undefined) return { problem: 'The test command gives no result for each test.' };
    const test = { ...given, path: posix.normalize(given.path) };
    const [name, owner] = [test.path.toLowerCase(), findingKey(candidate)];
    const problem = refusalOf(gate, change, test);
    if (problem) return { problem };
    if ((owners.get(name) ?? owner) !== owner)
      return { problem: `${test.path} is taken by the test of another finding. Give it a new name.` };
    const trial = await journal.once([command, test], () => tryTest(gate, change, command, test));
    if ('proof' in trial) owners.set(name, owner);
    return trial;
  };
  // One at a time: two runs of a suite may want the same port or database.
  const oneAtATime = pLimit(1);
  return {
    command,
    examples: [...new Set(known.filter((path) => isTestFile(path) && change.tree.has(path)))].slice(0, 5),
    run: (test, candidate) => oneAtATime(() => tryFor(test, candidate)),
  };
}

export function writeProofs({ ws, active }: GateRun, proofs: readonly Proof[]): JoinedTest[] {
  return proofs.map(({ path, content, count }) => {
    writeAtomic(at(ws, path), content);
    return joinedTest(ws, active, path, count);
  });
}
