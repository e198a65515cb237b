// node:test, vitest, jest and mocha. Each has a file in hooks/ that writes a report from inside its processes.
import { dirname, isAbsolute, join } from 'node:path';
import { clip, joinLines, listNames, packagePath, printable, shellQuote } from '../../repo/index.ts';
import { installShim, linesOf, pathsFrom, toMessage } from './reports.ts';
import {
  causeOf,
  type Launch,
  type LoadFailure,
  type Reading,
  type ReportFault,
  type RunContext,
  type Runner,
  type TestResult,
} from './runner.ts';

interface Described {
  readonly message?: string;
  readonly frame?: string;
}

/** One line of a report. Its paths are absolute. */
interface ReportLine {
  readonly launch?: Launch;
  /** The one test file that this report is about. */
  readonly file?: string;
  readonly test?: TestResult & Described;
  readonly load?: Pick<LoadFailure, 'file' | 'blocks'> & Described;
  readonly group?: string;
  /** What to report if the process writes no more. */
  readonly ifLast?: ReportLine;
  readonly end?: true;
}

/**
 * Puts the hooks back where a script has replaced NODE_OPTIONS, or a task runner has filtered the environment.
 * It takes them out under Node 20's permission model, which would refuse to read them.
 */
const nodeShim = (bin: string, folder: string, option: string): string => `#!/bin/sh
adlc_bin=${shellQuote(bin)} adlc_option=${shellQuote(option)}
case "$NODE_OPTIONS" in *"$adlc_option"*) ;; *) export NODE_OPTIONS="$adlc_option $NODE_OPTIONS" ;; esac
case " $*" in *" --experimental-permission"*) NODE_OPTIONS=\${NODE_OPTIONS%%"$adlc_option"*}\${NODE_OPTIONS#*"$adlc_option"} ;; esac
[ -n "$ADLC_PI_NODE_REPORTS" ] || export ADLC_PI_NODE_REPORTS=${shellQuote(folder)}
exec "$(PATH=\${PATH##*"$adlc_bin":}; command -v node)" "$@"
`;

function hookEnv(context: RunContext): NodeJS.ProcessEnv {
  const { folder, env } = context;
  const option = `--require ${JSON.stringify(packagePath('src', 'tests', 'runners', 'hooks', 'preload.cjs'))}`;
  const added = { ADLC_PI_NODE_REPORTS: folder, NODE_OPTIONS: `${option} ${env.NODE_OPTIONS ?? ''}`.trim() };
  return { ...added, ...installShim('node', context, (bin) => nodeShim(bin, folder, option)) };
}

const wordsOf = ({ message = '', frame }: Described): string =>
  joinLines(toMessage(message), frame && clip(printable(frame), 300));

async function readReports(paths: readonly string[], root: string, report: string): Promise<Reading> {
  const tests: TestResult[] = [];
  const loadFailures: LoadFailure[] = [];
  const faults: ReportFault[] = [];
  const launches: Launch[] = [];
  const groups = new Set<string>();
  const inRoot = pathsFrom(root);
  const fromRoot = (path: string): string => inRoot(path) ?? path;
  const located = (path: string | undefined): { file?: string } => (path ? { file: fromRoot(path) } : {});
  const take = ({ launch, file, group, test, load }: ReportLine): void => {
    if (launch) launches.push(launch);
    if (file) groups.add(fromRoot(file));
    if (group) groups.add(isAbsolute(group) ? fromRoot(group) : group);
    if (test) {
      const { name, status } = test;
      tests.push({ ...located(test.file), name, status, ...(test.message ? { message: wordsOf(test) } : {}) });
    }
    if (load) {
      const cause = causeOf(printable(load.message ?? ''));
      loadFailures.push({ ...located(load.file), cause, message: wordsOf(load), blocks: load.blocks.map(fromRoot) });
    }
  };
  for (const path of paths) {
    let file: string | undefined;
    let last: ReportLine | undefined;
    let hasResults = false;
    try {
      for await (const text of linesOf(path)) {
        last = JSON.parse(text) as ReportLine;
        take(last);
        file ??= last.file;
        hasResults ||= Boolean(last.test ?? last.load);
      }
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      faults.push({ kind: 'malformed', report });
      continue;
    }
    if (last?.end) continue;
    if (last?.ifLast) take(last.ifLast);
    else if (file) take({ test: { file, name: '(the file)', status: 'failed', message: 'Its process was killed.' } });
    else faults.push({ kind: hasResults ? 'cut short' : 'missing', report });
  }
  return { tests, loadFailures, faults, launches, groups: [...groups] };
}

/** `hook` is the name under which the runner's file in hooks/ writes its reports. */
function hookedRunner(name: string, hook: string = name): Runner {
  return {
    name,
    listen(context) {
      // One set of hooks serves all these runners, so only the first installs it.
      const earlier = context.env.ADLC_PI_NODE_REPORTS;
      const folder = earlier && dirname(earlier) === dirname(context.folder) ? earlier : context.folder;
      return {
        env: folder === context.folder ? hookEnv(context) : {},
        read() {
          const reports = listNames(folder).filter((report) => report.startsWith(`${hook}.`));
          const paths = reports.map((report) => join(folder, report));
          return paths.length === 0 ? undefined : readReports(paths, context.root, `${name}'s report`);
        },
      };
    },
  };
}

export const nodeTest: Runner = hookedRunner('node:test', 'node-test');
export const vitest: Runner = hookedRunner('vitest');
export const jest: Runner = hookedRunner('jest');
export const mocha: Runner = hookedRunner('mocha');
