// The P5 gate: the review, and the tests with which verifiers prove findings.

import { join, posix } from 'node:path';
import pLimit from 'p-limit';
import type { JoinedTest } from '../../../machines/vocabulary.ts';
import { Policy } from '../../guard/index.ts';
import { changedSince, lastDryReview, reviewEvidence, reviewedFiles } from '../../proof/index.ts';
import {
  AdlcError,
  ancestorsOf,
  at,
  fenced,
  type Host,
  hasOwnDryRounds,
  IgnoreRules,
  isAncestor,
  isCache,
  isOurs,
  isTestFile,
  isTestPath,
  isTrustRoot,
  isWithin,
  LENSES,
  loadSettings,
  lstat,
  type Models,
  readBytes,
  requireCommit,
  runCommand,
  SUBMODULE,
  succeeded,
  writeAtomic,
} from '../../repo/index.ts';
import {
  type Candidate,
  findingKey,
  isProseAlone,
  Journal,
  type Proof,
  type Prover,
  proofsOf,
  prosecute,
  type ReviewRun,
  recordFindings,
  sinceLastReview,
  subjectOf,
  type TestFile,
  type Trial,
} from '../../review/index.ts';
import {
  excerptOf,
  filesOf,
  formatCommands,
  isAssertion,
  joinedTest,
  latestTestEvidence,
  markersIn,
  quoteMessages,
  quoteOutput,
  Results,
  type ScratchCopy,
  type TestRun,
  testCommandOf,
  withCopy,
} from '../../tests/index.ts';
import { type Change, changeOf, describeNote, entriesFor, isBoundTo, readLedger } from '../../ticket/index.ts';
import type { GateRun, PhaseGate } from './gate-run.ts';
import { describeHold } from './holds.ts';
import { runSuite, runWatched, type SuiteContext } from './suite.ts';

// A verifier's test, run by the project's own runner on a scratch copy. One that fails by an assertion joins the rails.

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

/** A base can widen the review. It cannot narrow it, or the model could choose what is looked at. */
function changeUnderReview({ ws, active, widerBase }: GateRun): Promise<Change> {
  const own = active.snapshot.context.base;
  const commit = widerBase && requireCommit(ws, widerBase);
  const widens = commit && own?.commit && isAncestor(ws, commit, own.commit);
  return changeOf(ws, active, widens ? commit : undefined);
}

export function requireModels({ models }: Host): Models {
  if (models) return models;
  throw new AdlcError(
    'The review needs a model. Run it in pi, or record one made elsewhere with `adlc-pi prosecute --input`.',
  );
}

/**
 * After the person has sent back work that had a dry review, the paths that have changed since that review.
 * Undefined where the whole change needs its review: there was none, or it answered another request.
 */
async function followUpPaths({ ws, active, widerBase }: GateRun, change: Change): Promise<string[] | undefined> {
  const { ticket, steps } = active;
  const wasOnlySentBack = active.snapshot.context.sinceDryReview === 'sentBack';
  const entries = entriesFor(readLedger(ws), ticket.id);
  const last = wasOnlySentBack && !widerBase ? lastDryReview(entries, steps) : undefined;
  if (!last || !isBoundTo(ticket, last.ticketHash, entries) || (last.proseOnly && !isProseAlone(change)))
    return undefined;
  return changedSince(ws, reviewedFiles(ws, last), change);
}

export const reviewGate: PhaseGate = async (run) => {
  const { ws, active, host } = run;
  const models = requireModels(host);
  const change = await changeUnderReview(run);
  if (change.paths.length === 0) {
    throw new AdlcError(
      'Nothing has changed since the ticket began, so there is nothing to review. If the work was committed earlier, pass the commit before it as `base`. To build, the person runs /adlc-rollback P4.',
    );
  }
  const followUp = await followUpPaths(run, change);
  const subject = await subjectOf(ws, active, change, followUp);
  const { dryRounds, maxRounds } = loadSettings(ws).review;
  const isProse = isProseAlone(change) && !hasOwnDryRounds(ws);
  const journal = new Journal(ws, active.ticket.id, change.revision);
  const reviewRun: ReviewRun = {
    host,
    active,
    subject,
    journal,
    ...(isProse ? { lenses: ['diff'], dryRounds: 1 } : { lenses: LENSES, dryRounds: followUp ? 1 : dryRounds }),
    since: await sinceLastReview(ws, active, change),
    prover: proverFor(run, change, journal),
    models,
    track: (name, body) => run.check(name, body),
  };
  const review = await prosecute(reviewRun);
  for (const failure of review.failures) run.holds.push({ kind: 'review-inconclusive', ...failure });
  if (!review.isDry && review.faults.length === 0) {
    if (review.waiting.length > 0)
      run.holds.push({
        kind: 'candidates-kept',
        candidates: review.waiting.map(({ file, line_start, title }) => ({ file, line: line_start, title })),
      });
    return undefined;
  }
  const notes = review.notes.length > 0 ? review.notes : undefined;
  const proofs = review.faults.flatMap(proofsOf);
  // A finding stands whatever has changed meanwhile. A proof does not, and its path may no longer be free.
  if ((review.isDry || proofs.length > 0) && (await changeOf(ws, active)).revision !== change.revision)
    throw new AdlcError('The code changed during the review, so the review does not count.');
  const afterwards = (): string => {
    journal.discard();
    return notes
      ? `Notes, which hold nothing and need no change. The person sees them at acceptance.\n${fenced('The notes', notes.map(describeNote).join('\n'))}`
      : '';
  };
  if (!review.isDry) {
    const findings = recordFindings(reviewRun, review);
    const joined = proofs.length > 0 ? writeProofs(run, proofs) : undefined;
    return {
      event: { type: 'review.found', findings, maxRounds, notes, joined },
      result: { kind: 'findings', findings },
      afterwards,
    };
  }
  const { unread } = subject;
  const facts = { isProse, followsUp: followUp !== undefined, unread };
  return {
    event: { type: 'review.dry', revision: change.revision, notes },
    result: { gate: 'review', rounds: review.rounds, files: change.paths.length, unread, isProse },
    evidence: { review: await reviewEvidence(ws, active, change, subject, review, facts) },
    afterwards,
  };
};
