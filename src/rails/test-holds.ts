// The ways in which a run of the tests can hold a gate.
import type { CommandResult } from '../base/run-command.ts';
import type { LoadFailure, ReportFault, TestResult } from '../runners/runner.ts';

export type TestHold =
  | { kind: 'no-test-command' }
  /** It timed out, could not start, or failed with no failing test to explain it. */
  | { kind: 'command-failed'; result: CommandResult }
  | { kind: 'bad-report'; faults: readonly ReportFault[] }
  | { kind: 'cut-short-before'; faults: readonly ReportFault[] }
  | { kind: 'rail-does-not-parse'; failures: readonly LoadFailure[] }
  /** It fails to load, and not for want of something that the ticket can add. */
  | { kind: 'rail-does-not-load'; failures: readonly LoadFailure[] }
  /** `failed` is the command, where it failed for a reason other than the rails' tests. */
  | { kind: 'not-red'; rails: string; skipped: readonly string[]; notRun: readonly string[]; failed?: CommandResult }
  | { kind: 'tests-failed'; tests: readonly TestResult[]; failures: readonly LoadFailure[] }
  | { kind: 'runner-silent'; runners: readonly string[] }
  | { kind: 'rails-not-run'; files: readonly string[]; tests: readonly TestResult[] }
  /** Skipped or left out, in a rail that did not load at the freeze and shows no skip of its own. */
  | { kind: 'rails-skipped'; tests: readonly TestResult[] }
  /** Each has its status now, or none if it is gone. */
  | { kind: 'tests-gone'; tests: readonly { id: string; status?: TestResult['status'] }[] }
  /** `census` names the failures from before the ticket as a whole, so that one waiver covers them all. */
  | { kind: 'failed-before'; census: string; tests: readonly string[] }
  | { kind: 'command-failed-before'; result: CommandResult };
