// Reads pytest through a plugin of ours. Naming it with `-p` would break a command that sets PYTHONPATH itself, so
// pytest finds it by an entry point, and writes JUnit XML instead where it does not find it.
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { type CommandResult, listDir, listNames, readBytes, repoPath, shellQuote, stat } from '../../repo/index.ts';
import { readHooked } from './hooked.ts';
import { parseJunit } from './junit-xml.ts';
import { copyHook, eventOf, joinReadings, linesOf, memoize, pathsFrom, testMarks, toMessage } from './reports.ts';
import {
  causeOf,
  type Launch,
  type LoadFailure,
  type Reading,
  type Runner,
  type TestResult,
  type TestStatus,
} from './runner.ts';

const PLUGIN = 'adlc_pi_pytest';
const REPORT = "pytest's report";
const EXITED_EARLY = { kind: 'cut short', report: REPORT, detail: 'it exited with 0' } as const;
/** The test name to report for a file that skips itself on import. */
const WHOLE_FILE = '(whole file)';
const POLL_MS = 50;

interface Unloaded {
  readonly path: string;
  readonly message?: string;
  readonly cause?: LoadFailure['cause'];
  /** The file with the syntax error, which may be one that the test file imports. */
  readonly blamed?: string | null;
  readonly conftest?: string | null;
}

interface PytestEvent extends Unloaded {
  readonly event: 'launch' | 'collected' | 'started' | 'result' | 'unloaded' | 'end';
  readonly launch: Launch;
  readonly id: string;
  readonly status?: TestStatus;
  readonly by?: string | null;
  readonly isFlaky?: boolean;
}

/** `tests/test_a.py::TestA::test_b[x::y]` is `TestA > test_b[x::y]`. */
export function testName(id: string): string {
  const [, groups, parameters = ''] = /::([^[]*)(.*)/s.exec(id) ?? [];
  return groups === undefined ? WHOLE_FILE : groups.replaceAll('::', ' > ') + parameters;
}

function testFilesBelow(folder: string): string[] {
  if (stat(join(folder, 'pyvenv.cfg'))) return [];
  return listDir(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return /^(\..*|build|dist|node_modules)$/.test(entry.name) ? [] : testFilesBelow(path);
    return /^test_.*\.py$|_test\.py$/.test(entry.name) ? path : [];
  });
}

function loadFailureOf({ path, conftest, blamed, cause, message }: Unloaded, root: string): LoadFailure {
  const folder = conftest ? dirname(conftest) : stat(path)?.isDirectory() && path;
  return {
    file: repoPath(root, blamed ?? conftest ?? path) || undefined,
    cause: cause ?? 'other',
    message: toMessage(message ?? ''),
    blocks: (folder ? testFilesBelow(folder) : [path]).flatMap((file) => repoPath(root, file) ?? []),
  };
}

async function readEvents(report: string, root: string, { ending, code }: CommandResult): Promise<Reading | undefined> {
  const tests = new Map<string, TestResult>();
  const running = new Set<string>();
  const loadFailures: LoadFailure[] = [];
  const fileOf = pathsFrom(root);
  let launch: Launch | undefined;
  let hasEnded = false;
  for await (const line of linesOf(report)) {
    const event = eventOf<PytestEvent>(line);
    if (event?.event === 'launch') launch = event.launch;
    else if (event?.event === 'end') hasEnded = true;
    else if (event?.event === 'unloaded') loadFailures.push(loadFailureOf(event, root));
    else if (event) {
      const { id, path, status = 'unfinished', message, by, isFlaky } = event;
      if (event.event === 'started') running.add(id);
      else running.delete(id);
      // xdist lists the tests once for each worker, and a test may run twice.
      const known = tests.get(id);
      if (known && (event.event !== 'result' || known.status === 'failed')) continue;
      tests.set(id, {
        file: fileOf(path),
        name: known?.name ?? testName(id),
        status,
        ...(message && { message: toMessage(message) }),
        ...(by && { skippedBy: fileOf(by) }),
        ...(isFlaky && { isFlaky }),
      });
    }
  }
  if (!launch) return undefined;
  const hasCrashed = !hasEnded && code !== 0 && (ending === 'exited' || ending === 'killed');
  for (const [id, test] of tests) {
    if (hasCrashed && running.has(id)) tests.set(id, { ...test, status: 'failed', message: 'It ended pytest.' });
  }
  const faults = !hasEnded && code === 0 ? [EXITED_EARLY] : [];
  return { tests: [...tests.values()], loadFailures, faults, launches: [launch] };
}

/** A dotted name starts at pytest's own root, which is the folder that it started in, or one above or below it. */
function moduleFinder(root: string, start: string): (dotted: string) => { file?: string; groups: string[] } {
  const folders = [start];
  for (let folder = start; repoPath(root, folder); folder = dirname(folder)) folders.push(dirname(folder));
  folders.push(root, ...listNames(start).map((name) => join(start, name)));
  return memoize((dotted) => {
    const parts = dotted.split('.');
    for (const folder of folders) {
      const pathTo = (end: number): string => `${join(folder, ...parts.slice(0, end + 1))}.py`;
      const end = parts.findLastIndex((_, at) => stat(pathTo(at)));
      if (end !== -1) return { file: repoPath(root, pathTo(end)), groups: parts.slice(end + 1) };
    }
    return { groups: parts };
  });
}

function readJunit(report: string, root: string, start: string): Reading {
  const { cases, fault } = parseJunit(readFileSync(report, 'utf8'));
  const moduleOf = moduleFinder(root, start);
  const tests: TestResult[] = [];
  const loadFailures: LoadFailure[] = [];
  for (const { classname, name, status, message = '' } of cases.filter((found) => found.name !== '')) {
    if (classname === '' && status === 'failed') {
      // When a conftest.py is broken, the name is that of its folder.
      const path = join(root, moduleOf(`${name}.conftest`).file ?? '');
      const cause = causeOf(message.slice(message.lastIndexOf('\nE ') + 1));
      const conftest = path.endsWith('conftest.py') ? path : null;
      loadFailures.push(loadFailureOf({ path, conftest, cause, message }, root));
    } else {
      const { file, groups } = moduleOf(classname || name);
      const title = classname ? [...groups, name].join(' > ') : WHOLE_FILE;
      const place = status === 'skipped' ? /^(\/.*\.py):\d+: /m.exec(message)?.[1] : undefined;
      const skippedBy = place && !place.includes('site-packages') && repoPath(root, place);
      tests.push({ file, name: title, status, ...(message && { message }), ...(skippedBy && { skippedBy }) });
    }
  }
  // A test that was running when the session was interrupted has no name in the report.
  const stopped = cases.some(({ name }) => name === '') ? [{ kind: 'cut short', report: REPORT } as const] : [];
  return { tests, loadFailures, faults: fault ? [{ ...fault, report: REPORT }] : stopped, launches: [] };
}

/** A default such as `PYTHONPATH ?= src` applies only while the variable is unset, so it must stay unset. */
function hasDefault(root: string, name: string): boolean {
  const texts = ['Makefile', 'makefile', 'GNUmakefile', 'justfile', 'package.json', '.env'].map((file) =>
    stat(join(root, file))?.isFile() ? readBytes(join(root, file)) : '',
  );
  const isDefault = new RegExp(`${name}\\s*\\?=|\\{${name}:?[-=][^}]`).test(texts.join('\n'));
  return isDefault || new RegExp(`^(export )?${name}=`, 'm').test(String(texts.at(-1)));
}

function installPlugin(folder: string, settings: object): void {
  const about = join(folder, `${PLUGIN}-0.dist-info`);
  mkdirSync(about, { recursive: true });
  writeFileSync(join(about, 'METADATA'), `Metadata-Version: 2.1\nName: ${PLUGIN}\nVersion: 0\n`);
  writeFileSync(join(about, 'entry_points.txt'), `[pytest11]\n${PLUGIN} = ${PLUGIN}\n`);
  for (const name of [`${PLUGIN}.py`, 'sitecustomize.py']) copyHook(name, folder);
  writeFileSync(join(folder, 'settings.json'), JSON.stringify(settings));
}

export const pytest: Runner = {
  name: 'pytest',
  listen({ root, folder, env, report }) {
    const [plugin, reports] = [join(folder, 'plugin'), join(folder, 'events')];
    // pytest expands the variables, so each folder gets its own report, and a test's own pytest writes elsewhere.
    const xml = join(folder, '$PYTEST_CURRENT_TEST');
    // Adding our report would replace one that the project's settings ask for.
    const fallback = report ? [] : [`--junitxml=${xml}/$PWD/junit.xml`, '--continue-on-collection-errors'];
    const added = Object.fromEntries(
      Object.entries({ PYTHONPATH: [delimiter, plugin], PYTEST_ADDOPTS: [' ', fallback.map(shellQuote).join(' ')] })
        .filter(([name, [, ours]]) => ours && (env[name] || !hasDefault(root, name)))
        .map(([name, [separator, ours]]) => [name, env[name] ? `${separator}${ours}` : ours]),
    );
    for (const path of [reports, xml]) mkdirSync(path);
    installPlugin(plugin, { root, reports, added, fallback, testMarks: testMarks(env) });

    // Another launch in the same folder would overwrite the report, so move each one away as it appears.
    const moved: { path: string; start: string }[] = [];
    const moveReports = (): void => {
      for (const found of readdirSync(xml, { recursive: true, encoding: 'utf8' })) {
        if (!found.endsWith('junit.xml')) continue;
        const path = join(folder, `${moved.length}.xml`);
        renameSync(join(xml, found), path);
        moved.push({ path, start: join('/', dirname(found)) });
      }
    };
    const timer = setInterval(() => (stat(xml) ? moveReports() : clearInterval(timer)), POLL_MS).unref();

    return {
      env: {
        ...Object.fromEntries(Object.entries(added).map(([name, ours]) => [name, `${env[name] ?? ''}${ours}`])),
        PYTEST_CURRENT_TEST: undefined,
        // Python reuses bytecode if the source's size and mtime in seconds match, which can miss a quick edit.
        PYTHONDONTWRITEBYTECODE: '1',
      },
      async read(result) {
        clearInterval(timer);
        if (stat(xml)) moveReports();
        const readings: (Reading | undefined)[] = moved.map(({ path, start }) => readJunit(path, root, start));
        for (const name of listNames(reports)) readings.push(await readEvents(join(reports, name), root, result));
        return joinReadings(readings);
      },
    };
  },
};

/** Django's runner is unittest's. Its hook lies beside pytest's plugin, so it must be listed after pytest. */
export const unittest: Runner = {
  name: 'unittest',
  listen({ root, env }) {
    const folder = env.PYTHONPATH?.split(delimiter).findLast((path) => stat(join(path, `${PLUGIN}.py`)));
    return { read: () => (folder ? readHooked(folder, 'unittest', root) : undefined) };
  },
};
