// The interface that every test runner's adapter implements, and the results that it returns.

import type { CommandResult } from '../../repo/index.ts';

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
  /** It passed only when the runner tried it again. */
  readonly isFlaky?: boolean;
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

// Tells from a compiler's or runtime's message why a test file did not load.

/** tsc's parse errors are TS1xxx, except 1192 (no default export). The other patterns are from vite and its parsers. */
const JS_SYNTAX =
  /\bTS1(?!192)\d{3}:|Transform failed|Failed to parse source|Parse failure|PARSE_ERROR|^(Rollup|Rolldown|Parse)Error/m;
const JS_MISSING =
  /\bTS(1192|2305|2307|2339|2353|2551|2554|2614|2694|2724):|Named export .* not found|No "exports" main|is not defined by "exports"|Failed to (load url|resolve import)|Could not locate module|TypeError: .*(is not a (function|constructor)|is not iterable|of undefined|convert undefined or null|as it is undefined|extends value undefined)/;

const PYTHON_SYNTAX = /\b(Indentation|Tab)Error: /;
const PYTHON_MISSING =
  /\b(Import|Attribute)Error: |TypeError: .*(unexpected keyword|positional argument|keyword-only argument|takes no arguments)/;
const GO_SYNTAX = /\.go:\d+:\d+: (expected |missing (','|import path)|illegal |.* not terminated|newline in )/;
const GO_MISSING =
  /\.go:\d+:\d+: .*(undefined|unknown field|(too many|not enough) (arguments|return values)|assignment mismatch|cannot use .* as |does not implement|\(no value\) used as value|mismatched types|is not in (std|GOROOT))|no required module provides|no (non-test )?Go files|does not contain package|^stat .*: directory not found/m;
/** rustc's parse errors have no code, except those for unterminated literals and comments. */
const RUST_SYNTAX = /^error(: (expected |unexpected |unknown start of token|.* delimiter)|\[E07(48|58|62|63|65|66)\])/m;
/** The codes for a name, field, method, trait or signature that is not there. */
const RUST_MISSING =
  /^error\[E0(023|026|027|046|050|053|061|063|107|277|308|369|405|407|412|422|423|425|432|433|531|532|559|560|574|576|583|599|600|603|608|609|610|614|615|616|618|624|769)\]|^error: couldn't read/m;

const RUBY_PHP_MISSING =
  /cannot load such file|uninitialized constant|NoMethodError|(Class|Interface|Trait) ["'][\w\\]+["'] not found|Failed opening required|Call to undefined/;
const BUN_DENO_SYNTAX = /^error: (Unexpected|Expected|Unterminated) |source code could not be parsed/m;
const BUN_DENO_MISSING = /Export named .* not found|^error: Module not found/m;
const C_SYNTAX = /:\d+: error: (expected |stray |missing terminating|unterminated )/;
const C_MISSING =
  /undefined (reference|symbol)|:\d+: (fatal )?error: .*(implicit declaration|undeclared|not (been )?declared|no member|not a member|unknown type|does not name a type|no matching|too (many|few) arguments|No such file|file not found)/i;

export function causeOf(message: string): LoadFailure['cause'] {
  if (JS_SYNTAX.test(message)) return 'syntax';
  if (JS_MISSING.test(message)) return 'missing';
  if ([PYTHON_SYNTAX, GO_SYNTAX, RUST_SYNTAX, BUN_DENO_SYNTAX, C_SYNTAX].some((words) => words.test(message)))
    return 'syntax';
  const missing = [PYTHON_MISSING, GO_MISSING, RUST_MISSING, RUBY_PHP_MISSING, BUN_DENO_MISSING, C_MISSING];
  if (missing.some((words) => words.test(message))) return 'missing';
  if (/does not provide an export|cannot find|no module named|cannot import name/i.test(message)) return 'missing';
  return /syntax ?error|Uncaught ParseError/i.test(message) ? 'syntax' : 'other';
}

// Tells from a failure message whether an assertion failed, or something else went wrong.

const THROWN = /^([\w.$]*(?:Error|Exception|Iteration|Exit))\b(?: \[\w+\])?:?\s*(.*)/;
/** jest and vitest throw a plain Error from some matchers. */
const MATCHER = /^(expect[.(]|Snapshot\b|promise (resolved|rejected))/;
/** Go and Rust give no error class, so any failure counts as an assertion unless it matches one of these. */
const ACCIDENT =
  /^panic: |^(called `|index out of bounds|attempt to )|^not (yet )?implemented|^thrown: |\b(test timed out|Timeout >)|\b(fixture '.*' not found|process (exited|was killed)|program crashed|ended pytest)/im;

export function isAssertion(message = ''): boolean {
  const [, kind, words = ''] = THROWN.exec(message) ?? [];
  if (kind === undefined) return message.trim() !== '' && !ACCIDENT.test(message);
  return /assert|comparison/i.test(kind) || (kind === 'Error' && MATCHER.test(words));
}
