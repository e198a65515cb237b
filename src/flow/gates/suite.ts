// Running the project's commands for a ticket: in the checkout, or in a scratch copy of other content.

import { runGuarded } from '../../guard/index.ts';
import {
  type CommandOptions,
  type CommandResult,
  contentRevision,
  describeEnding,
  type Host,
  loadSettings,
  oneLine,
  reportPathOf,
  runCommand,
  succeeded,
  type Workspace,
} from '../../repo/index.ts';
import {
  filesOf,
  isAssertion,
  keepRun,
  railsOf,
  readRun,
  runKey,
  runTests,
  type ScratchCopy,
  type TestOptions,
  type TestRun,
  testCommandOf,
  withCopy,
} from '../../tests/index.ts';
import {
  type ActiveTicket,
  type Change,
  type Check,
  describeCheck,
  scan,
  uncommittedInTerms,
  withLeftOut,
} from '../../ticket/index.ts';
import { runUndisturbed } from '../work/turns.ts';
import type { CheckHandle } from './gate-run.ts';
import { describeHold } from './holds.ts';

export interface SuiteContext {
  readonly host: Host;
  readonly active: ActiveTicket;
  readonly check: Pick<CheckHandle, 'note' | 'hold'>;
}

/** Only the ticket's rails fail, and as they do without its code. Another suite is not the cause of that. */
function isPlainlyRed({ host, active }: SuiteContext, { tests = [], loadFailures = [] }: Partial<TestRun>): boolean {
  const rails = railsOf(host.ws, active.ticket);
  const failed = tests.filter(({ status }) => status === 'failed');
  return (
    failed.length + loadFailures.length > 0 &&
    failed.every(({ file, message }) => file !== undefined && rails.has(file) && isAssertion(message)) &&
    loadFailures.every((failure) => filesOf(failure).some((file) => rails.has(file)))
  );
}

/** The command runs code that the model wrote, so it is watched like a call of the model's. */
export async function runWatched<T extends CommandResult>(
  context: SuiteContext,
  command: string,
  start: (options: TestOptions) => Promise<T>,
  copy?: ScratchCopy,
): Promise<T> {
  const { host, active, check } = context;
  const { ws, signal } = host;
  const options: TestOptions = {
    cwd: copy?.root ?? ws.root,
    env: copy?.env,
    report: reportPathOf(ws),
    timeoutSeconds: loadSettings(ws).timeoutSeconds,
    signal,
    onOutput: (text) => check.note(`\`${command}\` ${text.slice(-500).trimEnd().split('\n').at(-1)}`),
  };
  check.note(`\`${command}\``);
  const { result, violations } = await runGuarded(ws, active, () =>
    runUndisturbed(ws, () => start(options), {
      signal,
      onWait: () => check.note('waiting for another ticket’s tests'),
      isExpected: (run) => (copy !== undefined || active.snapshot.hasTag('writesRails')) && isPlainlyRed(context, run),
    }),
  );
  for (const violation of violations) check.hold({ kind: 'guarded-file-changed', command: result.command, violation });
  check.note(describeEnding(result));
  return result;
}

export const runSuite = (context: SuiteContext, command: string, copy?: ScratchCopy): Promise<TestRun> =>
  runWatched(context, command, (options) => runTests(command, options), copy);

export const runOther = (context: SuiteContext, command: string, copy?: ScratchCopy): Promise<CommandResult> =>
  runWatched(context, command, (options: CommandOptions) => runCommand(command, options), copy);

/** For a run that belongs to no gate, and so can hold nothing. It is shown as a gate's check would be. */
export async function withProgress<T>(
  host: Host,
  active: ActiveTicket,
  name: string,
  body: (context: SuiteContext) => Promise<T>,
): Promise<T> {
  const check: Check = { name, status: 'running', detail: '', startedAt: Date.now() };
  const show = (): void => host.progress?.([describeCheck(check)]);
  const note = (detail: string): void => {
    check.detail = oneLine(detail);
  };
  const clock = setInterval(show, 500).unref();
  show();
  return body({ host, active, check: { note, hold: (hold) => note(describeHold(hold)) } }).finally(() =>
    clearInterval(clock),
  );
}

interface Census extends TestRun {
  readonly wasInCopy: boolean;
}

/** Stands in for a ticket's id, which cannot be blank. */
const LAST_GREEN = '';

const censusKey = ({ ws }: Host, command: string, revision: string): string =>
  runKey(command, reportPathOf(ws), revision);

/** As a ticket begins, while the checkout still holds the code from before it. What the run leaves is no change of the ticket's. */
export async function takeCensus(host: Host, active: ActiveTicket): Promise<void> {
  const { ws } = host;
  const command = testCommandOf(ws);
  // Where the ticket starts with changes of its own, the census is taken later, in a copy of the base.
  if (!command || (await uncommittedInTerms(ws, active.ticket)).length > 0) return;
  const keyNow = async (): Promise<string> => censusKey(host, command, (await scan(ws)).revision);
  const run =
    readRun<TestRun>(ws, LAST_GREEN, 'census', await keyNow()) ??
    (await withProgress(host, active, 'the tests before the ticket', (context) => runSuite(context, command)));
  if (run.ending !== 'aborted') keepRun(ws, active.ticket.id, 'census', await keyNow(), { ...run, wasInCopy: false });
}

/** A ticket that begins on that revision takes this run as its census. */
export function offerCensus(ws: Workspace, revision: string, run: TestRun): void {
  keepRun(ws, LAST_GREEN, 'census', censusKey({ ws }, run.command, revision), run);
}

/** The next ticket often begins from the very tree that this one has proved green. */
export function keepAsNextCensus(host: Host, { onDisk }: Change, run: TestRun): void {
  offerCensus(host.ws, contentRevision(host.ws, onDisk), run);
}

/**
 * The kept census, or else one from a scratch copy: for an adopted ticket, in another clone, or after a pull.
 * `latest` is a run of the same command, which shows whether the tests can run at all.
 */
export async function censusFor(context: SuiteContext, change: Change, latest: TestRun): Promise<TestRun | undefined> {
  const { host, active, check } = context;
  const { ws } = host;
  // Later runs are made in the checkout, so the census has the files that the person kept as their own too.
  const before = withLeftOut({ ...change, leftOut: [...change.kept] }, change.baseline.tree);
  const key = censusKey(host, latest.command, contentRevision(ws, before));
  const kept = readRun<Census>(ws, active.ticket.id, 'census', key);
  // The dependencies may have been installed only after the ticket began.
  const couldNotRun = (run: TestRun): boolean =>
    !succeeded(run) && run.tests.length === 0 && (run.runners.length === 0 || run.loadFailures.length > 0);
  if (kept && (kept.wasInCopy || !couldNotRun(kept) || latest.tests.length === 0)) return kept;
  if (latest.ending !== 'exited') return undefined;
  if (change.paths.length === 0) return latest;
  check.note('running the tests as they were before the ticket');
  const run = await withCopy(ws, change.onDisk, before, (copy) => runSuite(context, latest.command, copy));
  if (run.ending === 'aborted') return undefined;
  keepRun(ws, active.ticket.id, 'census', key, { ...run, wasInCopy: true });
  return run;
}
