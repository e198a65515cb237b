// The report that each file of hooks/ writes from inside a runner's process: one line of JSON for each event.
import { isAbsolute, join } from 'node:path';
import { clip, joinLines, listNames, printable } from '../../repo/index.ts';
import { linesOf, pathsFrom, toMessage } from './reports.ts';
import { causeOf, type Launch, type LoadFailure, type Reading, type ReportFault, type TestResult } from './runner.ts';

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
      const { name, status, message, isFlaky } = test;
      const more = { ...(message && { message: wordsOf(test) }), ...(isFlaky && { isFlaky }) };
      tests.push({ ...located(test.file), name, status, ...more });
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

/** `hook` begins the names of the runner's reports in `folder`. Undefined where there is none. */
export function readHooked(folder: string, hook: string, root: string, name = hook): Promise<Reading> | undefined {
  const paths = listNames(folder).flatMap((report) => (report.startsWith(`${hook}.`) ? join(folder, report) : []));
  return paths.length === 0 ? undefined : readReports(paths, root, `${name}'s report`);
}
