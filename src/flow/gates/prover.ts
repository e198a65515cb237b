// A verifier's test, run by the project's own runner on scratch copies: with the change, and on the code before it.

import { join, posix } from 'node:path';
import pLimit from 'p-limit';
import type { JoinedTest } from '../../../machines/vocabulary.ts';
import { Policy } from '../../guard/index.ts';
import { historyOf } from '../../proof/index.ts';
import {
  AdlcError,
  ancestorsOf,
  at,
  bullets,
  type CommandResult,
  IgnoreRules,
  isCache,
  isOurs,
  isTestFile,
  isTestPath,
  isTrustRoot,
  isWithin,
  lstat,
  nameOf,
  oneLine,
  readBytes,
  SUBMODULE,
  splitLines,
  succeeded,
  type Tree,
  writeAtomic,
} from '../../repo/index.ts';
import {
  type Candidate,
  findingKey,
  type Journal,
  type Proof,
  type Prover,
  type TestFile,
  type Trial,
} from '../../review/index.ts';
import {
  checksOf,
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
import { type Change, entriesFor, readLedger, withLeftOut } from '../../ticket/index.ts';
import type { GateRun } from './gate-run.ts';
import { describeHold } from './holds.ts';
import { runOther, runSuite, type SuiteContext } from './suite.ts';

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

/** Of tsc, mypy or pyright. A slip of the test's own, such as its syntax or a missing import, is none. */
const TYPE_ERROR =
  /error TS(?!(1\d{3}|2304|2307|6133|6196)\b)\d+|: error: .*\[(?!syntax|import|name-defined)[\w-]+\]$| - error: (?!Import|Expected)/;

/** `broken`: it did not load, or crashed. `useless`: it says nothing about the code. */
interface Showing {
  readonly kind: 'passed' | 'failed' | 'broken' | 'useless';
  readonly text: string;
}

function typeErrorsIn(result: CommandResult, path: string): Showing | undefined {
  const lines = splitLines(succeeded(result) ? '' : result.output).map((line) => oneLine(line, 600));
  const errors = lines.filter((line) => line.includes(nameOf(path)) && TYPE_ERROR.test(line));
  return errors.length > 0 ? { kind: 'failed', text: `It fails the type check.\n${bullets(errors, 8)}` } : undefined;
}

/** Once frozen, the file can be made to pass only by a change to the code, so nothing in it may be an accident. */
function showingOf(run: TestRun, path: string): Showing {
  const tests = new Results(run).inFile(path);
  const unloaded = run.loadFailures.filter((failure) => filesOf(failure).includes(path));
  if (unloaded.length > 0) return { kind: 'broken', text: `It did not load.\n${quoteMessages([], unloaded)}` };
  if (run.ending !== 'exited' || (tests.length === 0 && !succeeded(run)))
    return { kind: 'useless', text: `It could not run: ${quoteOutput(excerptOf(run))}` };
  if (tests.length === 0)
    return { kind: 'useless', text: `It could not run: the test command does not pick up ${path}.` };
  const unpassed = tests.filter(({ status }) => status !== 'passed');
  if (unpassed.length === 0) return { kind: 'passed', text: 'It passed.' };
  const accidents = unpassed.filter(({ status, message }) => status !== 'failed' || !isAssertion(message));
  if (accidents.length === 0) return { kind: 'failed', text: `It failed.\n${quoteMessages(unpassed)}` };
  const text = `It did not fail by an assertion, but by an error.\n${quoteMessages(accidents)}`;
  return { kind: accidents.every(({ status }) => status === 'failed') ? 'broken' : 'useless', text };
}

/** Runs one test file among the others, and then the quick checks that the change passed. */
class TestTrial {
  readonly #context: SuiteContext;
  readonly #change: Change;
  readonly #command: string;
  readonly #path: string;
  #content: string;
  #count = 1;
  /** The check that found type errors in it. */
  #typeCheck: string | undefined;

  constructor(context: SuiteContext, change: Change, command: string, { path, content }: TestFile) {
    this.#context = context;
    this.#change = change;
    this.#command = command;
    this.#path = path;
    this.#content = content;
  }

  #on(tree: Tree, action: (copy: ScratchCopy) => Promise<Showing>): Promise<Showing> {
    const contents = new Map([[this.#path, Buffer.from(this.#content)]]);
    return withCopy(this.#context.host.ws, this.#change.onDisk, tree, action, contents).catch((error): Showing => {
      if (error instanceof AdlcError) return { kind: 'useless', text: `It could not run: ${error.message}` };
      throw error;
    });
  }

  /** The file is formatted and must pass the project's other checks, since the builder cannot mend it later. */
  async #withChange(copy: ScratchCopy): Promise<Showing> {
    const [context, path] = [this.#context, this.#path];
    const { ws } = context.host;
    for (const formatter of formatCommands(ws, [path], copy.root)) await runOther(context, formatter, copy);
    this.#content = String(readBytes(join(copy.root, path)) ?? '');
    const suite = await runSuite(context, this.#command, copy);
    this.#count = Math.max(1, new Results(suite).inFile(path).length);
    let showing = typeErrorsIn(suite, path) ?? showingOf(suite, path);
    if (showing.kind === 'useless') return showing;
    const passed = historyOf(readLedger(ws), context.active.ticket.id).build?.commands ?? [];
    for (const { command, isFound } of checksOf(ws).filter(
      (each) => each.kind !== 'slow' && passed.includes(each.command),
    )) {
      const result = await runOther(context, command, copy);
      const typeErrors = typeErrorsIn(result, path);
      if (typeErrors) {
        this.#typeCheck = command;
        showing = { kind: 'failed', text: `${showing.text}\n${typeErrors.text}` };
      }
      // A check that was only found may fail in a scratch copy for reasons of its own.
      else if (!succeeded(result) && showing.kind !== 'passed' && (!isFound || result.output.includes(nameOf(path))))
        return { kind: 'useless', text: `It fails a check of the project: ${quoteOutput(excerptOf(result))}` };
    }
    return showing;
  }

  async #withoutChange(copy: ScratchCopy): Promise<Showing> {
    const [context, path] = [this.#context, this.#path];
    const suite = await runSuite(context, this.#command, copy);
    const checked = this.#typeCheck === undefined ? suite : await runOther(context, this.#typeCheck, copy);
    return typeErrorsIn(checked, path) ?? showingOf(suite, path);
  }

  async run(): Promise<Trial> {
    const change = this.#change;
    const now = await this.#on(change.onDisk, (copy) => this.#withChange(copy));
    if (now.kind === 'passed' || now.kind === 'useless') return { problem: now.text };
    const before = await this.#on(withLeftOut(change, change.baseline.tree), (copy) => this.#withoutChange(copy));
    // A test that passed on the old code has no slip in it, so even a crash or a failure to compile is the change's.
    if (now.kind === 'broken' && before.kind !== 'passed')
      return { problem: `${now.text}\nIf the fault is a crash, assert that there is none.` };
    const proof = { path: this.#path, content: this.#content, count: this.#count };
    return { proof, onChange: now.text, onBase: before.text };
  }
}

function tryTest(gate: GateRun, change: Change, command: string, test: TestFile): Promise<Trial> {
  const { host, active } = gate;
  return gate.check('proof', async ({ note }) => {
    const violations: string[] = [];
    const context: SuiteContext = {
      host,
      active,
      check: { note, hold: (hold) => violations.push(describeHold(hold)) },
    };
    const trial = await new TestTrial(context, change, command, test).run();
    const result = violations.length > 0 ? { problem: violations.join('\n') } : trial;
    note(`${test.path}: ${'proof' in result ? 'it fails' : 'it proves nothing'}`);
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
