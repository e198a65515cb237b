// `doctor`: is the set-up sound, and can the tests be read?

import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { spawnSync } from 'cross-spawn';
import { sandboxProblem } from '../../src/guard/index.ts';
import {
  askGit,
  at,
  attempt,
  CONFIG,
  type CommandResult,
  catching,
  commitOf,
  describeEnding,
  isBadInput,
  isInstalled,
  isOlder,
  isRecord,
  isText,
  type JsonObject,
  listFirst,
  loadSettings,
  lstat,
  OLDEST_NODE,
  OLDEST_PI,
  oneLine,
  plural,
  readJson,
  rejectStraySettings,
  reportPathOf,
  settingsOrDefaults,
  type Workspace,
} from '../../src/repo/index.ts';
import {
  checksOf,
  describeChecks,
  type LoadFailure,
  type ReportFault,
  readTestCommand,
  runTests,
  type TestRun,
  type TestStatus,
  testCommandOf,
  testId,
} from '../../src/tests/index.ts';
import {
  hasOpenDeny,
  hasStore,
  loadTicketState,
  loadWholeStore,
  readDenyStore,
  STALE_PIN,
  verifyLedger,
} from '../../src/ticket/index.ts';

export interface Diagnosis {
  readonly level: 'ok' | 'warning' | 'error';
  readonly detail: string;
  readonly fix?: string;
}

export const HEADLESS_WARNING =
  'Run headless (-p, json, rpc), pi skips the packages of a project that it does not trust, and then no gate holds.';
const OLDEST_GIT = '2.30.0';

export const ok = (detail: string): Diagnosis => ({ level: 'ok', detail });
export const warning = (detail: string, fix: string): Diagnosis => ({ level: 'warning', detail, fix });
export const error = (detail: string, fix: string): Diagnosis => ({ level: 'error', detail, fix });

function program(name: string, oldest: string, fix: string): Diagnosis {
  const run = spawnSync(name, ['--version'], {
    encoding: 'utf8',
    timeout: 20_000,
  });
  const version = run.status === 0 ? /\d+\.\d+\.\d+/.exec(run.stdout + run.stderr)?.[0] : undefined;
  if (!version) return error(`${name} is not on PATH, or does not start`, fix);
  return isOlder(version, oldest) ? error(`${version} is older than ${oldest}`, fix) : ok(version);
}

/** A package or an extension that pi's settings load. */
interface Registration {
  readonly source: string;
  /** The name in its package.json, where that can be read. */
  readonly name: unknown;
}

function registeredIn(folder: string): Registration[] {
  const read = (...path: string[]): JsonObject => {
    const value = catching(isBadInput, () => readJson(resolve(folder, ...path)));
    return isRecord(value) ? value : {};
  };
  const { packages, extensions } = read('settings.json');
  const sources = [packages, extensions].flat().map((item) => (isRecord(item) ? item.source : item));
  return sources.filter(isText).map((source) => ({ source, name: read(source, 'package.json').name }));
}

const registrations = (ws: Workspace): Record<'project' | 'user', Registration[]> => ({
  project: registeredIn(at(ws, '.pi')),
  user: registeredIn(ws.env.PI_CODING_AGENT_DIR || join(homedir(), '.pi', 'agent')),
});

const isOriginal = ({ source, name }: Registration): boolean => /@adlc\/|plugins\/adlc-pi/.test(`${source} ${name}`);
const isThis = (entry: Registration): boolean =>
  !isOriginal(entry) && (entry.name === 'adlc-pi' || entry.source.includes('adlc-pi'));

function testCommand(ws: Workspace): Diagnosis {
  const command = testCommandOf(ws);
  const fix = `Set "pi": {"test": "…"} in ${CONFIG}.`;
  if (!command) return warning('none was found', fix);
  const first = /^(?:\w+=\S*\s+)*([^\s;&|<>]*)/.exec(command)?.[1] ?? '';
  const isForShellToExpand = /[$~"'`\\(){}*!]/.test(first);
  const isFound =
    isForShellToExpand || /^(cd|true|exit|set|export)?$/.test(first) || isInstalled(first, ws.root, ws.env.PATH);
  if (!isFound) return error(`\`${command}\`, but ${first} is not on PATH`, `Install ${first}. ${fix}`);
  return readTestCommand(ws, command).startsRunner
    ? ok(command)
    : warning(
        `\`${command}\`, which starts no known test runner`,
        'adlc-pi doctor --tests shows whether it runs a test.',
      );
}

function writable(folder: string, detail: string): Diagnosis {
  const problem = attempt(() => accessSync(folder, constants.W_OK)).error;
  return problem ? error(problem, `Give this user write access to ${folder}.`) : ok(detail);
}

const CHECKS: Readonly<Record<string, (ws: Workspace) => Diagnosis>> = {
  Node: () =>
    isOlder(process.version, OLDEST_NODE)
      ? error(process.version, `Install Node ${OLDEST_NODE} or later.`)
      : ok(process.version),
  pi: () => program('pi', OLDEST_PI, 'npm install -g @earendil-works/pi-coding-agent'),
  git: () => program('git', OLDEST_GIT, `Install git ${OLDEST_GIT} or later.`),
  repository: (ws) => (ws.gitDir ? ok(ws.root) : error(`${ws.root} is not in a git repository`, 'git init')),
  bash: () => program('bash', '3.0.0', 'Install bash.'),
  write: (ws) => writable(ws.root, 'the work tree takes new files'),
  branch: (ws) =>
    commitOf(ws, 'HEAD')
      ? writable(
          resolve(ws.root, askGit(ws.root, ['rev-parse', '--git-path', 'refs']) ?? '.git/refs'),
          'a branch can be made',
        )
      : warning('there is no commit to branch from', 'Make a first commit.'),
  extension: (ws) => {
    const { project, user } = registrations(ws);
    if (user.some(isThis)) return ok('registered for every project');
    if (project.some(isThis))
      return warning(
        `registered for this project only. ${HEADLESS_WARNING}`,
        'Trust the project in pi, pass --approve, or run adlc-pi install --global.',
      );
    return warning(
      `not registered with pi. ${HEADLESS_WARNING}`,
      'adlc-pi install --global, or start pi with -e <this package>.',
    );
  },
  clash: (ws) => {
    const original = Object.values(registrations(ws)).flat().find(isOriginal);
    if (!original) return ok('the original plugin is not registered');
    return error(
      `pi also loads the original plugin (${original.source}), whose tools have the same names`,
      `pi remove ${original.source} (add --local if the project lists it)`,
    );
  },
  settings: (ws) => {
    rejectStraySettings(ws);
    return ok(lstat(at(ws, CONFIG)) ? CONFIG : 'the defaults');
  },
  'ticket store': (ws) =>
    hasStore(ws)
      ? ok(`${plural(loadWholeStore(ws).tickets.length, 'ticket')} in ${loadWholeStore(ws).path}`)
      : warning('there is none', 'adlc-pi init'),
  'active ticket': (ws) => {
    const { snapshot, ticket, stalePin } = loadTicketState(ws);
    if (snapshot.context.cause !== null)
      return error(snapshot.context.cause, 'Mend that, or run /adlc-ticket off in pi.');
    return stalePin ? warning(`${ticket?.id}, with a stale pin`, STALE_PIN) : ok(ticket?.id ?? 'none');
  },
  ledger: (ws) => {
    const { valid, message } = verifyLedger(ws, true);
    return valid
      ? ok(message)
      : error(message, 'Restore the file from git, or set the ADLC_MANIFEST_KEY that signed it.');
  },
  handoffs: (ws) =>
    hasOpenDeny(readDenyStore(ws))
      ? warning('a deny is open, so pi sessions here can only read', '/adlc-handoff in pi')
      : ok('no deny is open'),
  'test command': testCommand,
  checks: (ws) => ok(describeChecks(checksOf(ws))),
  sandbox: (ws) => {
    const problem = sandboxProblem();
    if (!settingsOrDefaults(ws).sandbox)
      return ok(`off in your own pi${problem ? `, and ${problem}` : '; "sandbox": true would work here'}`);
    const fix = `Install bubblewrap and allow user namespaces, or set "sandbox": false in ${CONFIG}.`;
    return problem ? error(`on, but ${problem}`, fix) : ok('on');
  },
};

/** Runs every check, or only those named. */
export const diagnose = (ws: Workspace, only?: readonly string[]): (Diagnosis & { name: string })[] =>
  Object.entries(CHECKS)
    .filter(([name]) => only?.includes(name) ?? true)
    .map(([name, check]) => {
      const { value, error: problem } = attempt(() => check(ws));
      return { name, ...(value ?? error(problem ?? '', 'Correct the file named here, or restore it from git.')) };
    });

// `doctor --tests`: runs the test command as a gate would, and says what a gate would learn from it.

const STATUSES = ['passed', 'failed', 'skipped', 'unfinished'] as const;
const QUOTED_OUTPUT = 300;

export interface TestSummary extends Pick<CommandResult, 'command' | 'ending' | 'code'>, Record<TestStatus, number> {
  /** False where only the exit code is known. */
  readonly perTest: boolean;
  readonly runners: readonly string[];
  readonly total: number;
  readonly loadFailures: readonly LoadFailure[];
  readonly faults: readonly ReportFault[];
}

const CHECK_COMMAND = `Check that the command runs your tests, or set "pi": {"test": "…"} in ${CONFIG}.`;
const hasRunTests = ({ passed, failed }: TestSummary): boolean => passed + failed > 0;

function summarize({ command, ending, code, runners, tests, loadFailures, faults }: TestRun): TestSummary {
  const counts = Object.fromEntries(
    STATUSES.map((wanted) => [wanted, tests.filter(({ status }) => status === wanted).length]),
  ) as Record<TestStatus, number>;
  const perTest = runners.length > 0;
  return { command, ending, code, perTest, runners, total: tests.length, ...counts, loadFailures, faults };
}

function diagnoseEnding(run: TestRun): Diagnosis {
  const ending = oneLine(describeEnding(run), 400);
  if (run.ending === 'timed out') return error(ending, `Raise "timeoutSeconds" in ${CONFIG}, or leave watch mode off.`);
  if (run.ending === 'exited' && run.code === 0)
    return hasRunTests(summarize(run)) ? ok(ending) : warning(`${ending} No test was seen to run.`, CHECK_COMMAND);
  const failed = run.tests.filter(({ status }) => status === 'failed').map((test) => oneLine(testId(test)));
  const output = oneLine(run.output.trimEnd().slice(-QUOTED_OUTPUT), QUOTED_OUTPUT);
  const cause = failed.length > 0 ? ` Failed: ${listFirst(failed, 3)}` : output && ` Its output ends: ${output}`;
  return error(ending + cause, `Make the command pass, or set "pi": {"test": "…"} in ${CONFIG}.`);
}

function diagnoseResults(summary: TestSummary): Diagnosis {
  if (!summary.perTest)
    return warning(
      'checked by exit code only: no result of a single test was read',
      `Have the runner print TAP, or write JUnit XML to a file that "report" names in ${CONFIG}.`,
    );
  const shown = STATUSES.filter((status) => status !== 'unfinished' || summary.unfinished > 0);
  const counts = shown.map((status) => `${summary[status]} ${status}`).join(', ');
  const detail = `${plural(summary.total, 'test')} (${counts}), read one by one from ${summary.runners.join(', ')}`;
  return hasRunTests(summary) ? ok(detail) : warning(detail, CHECK_COMMAND);
}

/** What a run showed of the test command outweighs what its words suggest. */
export function afterTrial(
  check: Diagnosis & { name: string },
  tests?: TestSummary | null,
): Diagnosis & { name: string } {
  const { name, level } = check;
  if (name !== 'test command' || level === 'error' || !tests) return check;
  const { command } = tests;
  return {
    name,
    ...(hasRunTests(tests) ? ok(command) : warning(`\`${command}\`, which showed no test`, CHECK_COMMAND)),
  };
}

export async function tryTests(
  ws: Workspace,
  signal?: AbortSignal,
): Promise<{ checks: (Diagnosis & { name: string })[]; tests: TestSummary | null }> {
  const { value: command, error: problem } = attempt(() => testCommandOf(ws));
  if (!command) {
    const fix = problem ? `Correct ${CONFIG}.` : `Set "pi": {"test": "…"} in ${CONFIG}.`;
    return { checks: [{ name: 'test run', ...error(problem ?? 'there is no command to run', fix) }], tests: null };
  }
  const { timeoutSeconds } = loadSettings(ws);
  const run = await runTests(command, { cwd: ws.root, timeoutSeconds, report: reportPathOf(ws), signal });
  const tests = summarize(run);
  const checks = [
    { name: 'test run', ...diagnoseEnding(run) },
    { name: 'test results', ...diagnoseResults(tests) },
    ...run.loadFailures.slice(0, 5).map(({ file, message }) => ({
      name: 'test file',
      ...error(oneLine(`${file ?? 'a file'} did not load: ${message}`, 400), 'Mend it, so that its tests run.'),
    })),
    ...run.faults.map(({ report, kind, detail }) => ({
      name: 'test report',
      ...error(
        oneLine(`${report} is ${kind}${detail ? `: ${detail}` : ''}`, 400),
        'No gate passes on such a report. Have each run of the command write it anew, to its end.',
      ),
    })),
  ];
  return { checks, tests };
}
