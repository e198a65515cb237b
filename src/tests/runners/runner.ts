// The interface that every test runner's adapter implements, and the results that it returns.
import type { CommandResult } from '../../repo/processes.ts';

/** `unfinished`: the runner collected or started it, and gave no result. A test that crashed its process has failed. */
export type TestStatus = 'passed' | 'failed' | 'skipped' | 'unfinished';

export interface TestResult {
  /** The test's file, relative to the repository's root. Absent if the runner does not say. */
  readonly file?: string;
  /** Its groups and its title, joined by " > ". The same in every run and folder: no line number or absolute path. */
  readonly name: string;
  readonly status: TestStatus;
  /** The test's own failure message, or why it was skipped. */
  readonly message?: string;
  /** The file whose code asked for the skip, where the runner says. */
  readonly skippedBy?: string;
}

/** Tests that could not run, because a file did not parse, compile or import. */
export interface LoadFailure {
  /** The file that the runner blames. */
  readonly file?: string;
  /** `missing`: it needs a module, name or signature that does not exist yet. */
  readonly cause: 'syntax' | 'missing' | 'other';
  readonly message: string;
  /** The files whose tests did not run because of it: the file itself, or all of its package or crate. */
  readonly blocks: readonly string[];
}

/** A report that cannot be trusted. It is never a pass. */
export interface ReportFault {
  readonly kind: 'cut short' | 'stale' | 'malformed' | 'missing';
  /** Which report, as in "pytest's report" or "report.xml". */
  readonly report: string;
  readonly detail?: string;
}

/** One start of a runner by the test command, with all that is needed to start it again alone. */
export interface Launch {
  /** The program, then its arguments as the project gave them. */
  readonly argv: readonly string[];
  readonly cwd: string;
  /** The variables that it had. */
  readonly env: Readonly<Record<string, string | undefined>>;
}

export interface Reading {
  readonly tests: readonly TestResult[];
  readonly loadFailures: readonly LoadFailure[];
  readonly faults: readonly ReportFault[];
  readonly launches: readonly Launch[];
  /** Titles of groups, and files, that the runner's own TAP or JUnit output may list as if they were tests. */
  readonly groups?: readonly string[];
}

export interface RunContext {
  /** The folder that the command runs in: the repository's root, or a scratch copy of it. */
  readonly root: string;
  /** An empty folder of this runner's own, which is removed after the run. */
  readonly folder: string;
  /** The command's environment, with what earlier runners have added. */
  readonly env: Readonly<NodeJS.ProcessEnv>;
  /** The setting `report`, from the root. */
  readonly report?: string;
}

/** Collects one runner's results during one run of the test command. */
export interface Listener {
  /** Variables to add to the command's environment. */
  readonly env?: NodeJS.ProcessEnv;
  /** Gets all of standard output, however large. */
  onStdout?(text: string): void;
  /** Undefined where the command never started this runner. */
  read(result: CommandResult): Reading | undefined | Promise<Reading | undefined>;
}

export interface Runner {
  readonly name: string;
  /** Reads a format that any runner may write, so its tests may repeat another runner's. */
  readonly isGeneric?: boolean;
  listen(context: RunContext): Listener | Promise<Listener>;
}
