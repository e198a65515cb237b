// Each test's own result, from TAP or a JUnit report.
import { resolve } from 'node:path';
import { attempt } from '../base/errors.ts';
import { readText, stampOf, stat } from '../base/files.ts';
import type { CommandResult } from '../base/run-command.ts';
import { printable, some, splitLines } from '../base/text.ts';

export interface TestResult {
  readonly id: string;
  readonly status: 'passed' | 'failed' | 'skipped';
  /** Set where the "test" is a whole file, as runners report one that did not load or held no tests. */
  readonly wholeFile?: string;
  /** The file that holds it, where the runner says. */
  readonly file?: string;
}

interface Raw {
  readonly names: readonly string[];
  readonly status: TestResult['status'];
  readonly file?: string;
}

const TAP_RESULT = /^(\s*)(not ok|ok)\b(?: \d+)?(?: -)? ?(.*)$/;

function parseTap(output: string): Raw[] {
  const results: Raw[] = [];
  const groups: { indent: number; name: string }[] = [];
  let yamlIndent: string | undefined;
  let previous: RegExpExecArray | null = null;
  for (const line of splitLines(printable(output))) {
    // Diagnostics may quote other TAP.
    if (yamlIndent !== undefined) {
      if (line === `${yamlIndent}...`) yamlIndent = undefined;
      continue;
    }
    if (previous && /^\s+---$/.test(line)) yamlIndent = line.slice(0, -3);
    const header = /^(\s*)# Subtest: (.*)$/.exec(line);
    previous = TAP_RESULT.exec(line);
    const indent = (header ?? previous)?.[1]?.length;
    if (indent === undefined) continue;
    while ((groups.at(-1)?.indent ?? -1) >= indent) groups.pop();
    const text = header?.[2] ?? previous?.[3] ?? '';
    const [title = '', directive = ''] = text.replace(/ \{$/, '').split(/(?:^|\s)#\s*(?=skip|todo|time=)/i);
    const name = title.trim().replace(/\\([\\#])/g, '$1');
    const status = /^(skip|todo)/i.test(directive) ? 'skipped' : previous?.[2] === 'ok' ? 'passed' : 'failed';
    if (previous) results.push({ names: [...groups.map((group) => group.name), ...name.split(' > ')], status });
    if (header || text.endsWith(' {')) groups.push({ indent, name });
  }
  // A group only repeats what its tests say, unless it failed by itself.
  const prefixes = (list: readonly Raw[]): Set<string> =>
    new Set(list.flatMap(({ names }) => names.slice(1).map((_, end) => names.slice(0, end + 1).join('\0'))));
  const [parents, explained] = [prefixes(results), prefixes(results.filter(({ status }) => status === 'failed'))];
  return results.filter(({ names, status }) => !(status === 'failed' ? explained : parents).has(names.join('\0')));
}

const ENTITIES: Readonly<Record<string, string>> = { amp: '&', lt: '<', gt: '>', quot: '"', apos: "'" };

function attribute(tag: string, name: string): string {
  const value = [...tag.matchAll(/([\w:-]+)\s*=\s*(?:"([^"]*)"|'([^']*)')/g)].find(([, key]) => key === name);
  return (value?.[2] ?? value?.[3] ?? '').replace(/&(#x?)?(\w+);/g, (whole, radix, body) =>
    radix
      ? (attempt(() => String.fromCodePoint(Number.parseInt(body, radix === '#x' ? 16 : 10))).value ?? whole)
      : (ENTITIES[body] ?? whole),
  );
}

function parseJunit(xml: string): Raw[] {
  const results: { names: string[]; status: Raw['status']; file?: string }[] = [];
  let isOpen = false;
  for (const [tag, closing, name] of xml.matchAll(
    /<!\[CDATA\[[\s\S]*?\]\]>|<!--[\s\S]*?-->|<(\/?)(\w+)(?:[^<>"']|"[^"]*"|'[^']*')*>/g,
  )) {
    const current = results.at(-1);
    if (name === 'testcase') {
      isOpen = !closing && !tag.endsWith('/>');
      const names = [...new Set([attribute(tag, 'classname'), attribute(tag, 'name')])].filter(Boolean);
      if (!closing) results.push({ names, status: 'passed', file: attribute(tag, 'file') || undefined });
    } else if (isOpen && current && name === 'skipped') current.status = 'skipped';
    else if (isOpen && current?.status === 'passed' && (name === 'failure' || name === 'error'))
      current.status = 'failed';
  }
  return results;
}

/** Returns a reader of the report that gives nothing unless the file was written after this call. */
export function watchReport(root: string, path: string | undefined): () => string | undefined {
  const file = path && resolve(root, path);
  const before = file && stampOf(file);
  return () => (file && stampOf(file) !== before ? readText(file, path) : undefined);
}

export function readTestResults(
  run: Pick<CommandResult, 'output' | 'truncated'>,
  report: string | undefined,
  root: string,
): TestResult[] | undefined {
  const isTap = !run.truncated && /^(TAP version \d+|1\.\.\d+)/m.test(run.output);
  const raw = report === undefined ? (isTap ? parseTap(run.output) : undefined) : parseJunit(report);
  const relative = (name: string): string => name.replace(/^file:\/\//, '').replace(`${root}/`, '');
  const known = new Map<string, string | undefined>();
  /** The file that a name stands for: a path, or a Python module. */
  const fileNamed = (name = ''): string | undefined => {
    const modules = name.split('.').map((_, cut, parts) => `${parts.slice(0, parts.length - cut).join('/')}.py`);
    if (!known.has(name))
      known.set(
        name,
        [name, ...(/^[^\s/]+$/.test(name) ? modules : [])].find(
          (path) => /\.\w+$/.test(path) && attempt(() => stat(resolve(root, path))?.isFile()).value,
        ),
      );
    return known.get(name);
  };
  return raw?.map(({ status, file, names: given }) => {
    // node:test calls every JUnit class "test".
    const names = given.filter((name, index) => index > 0 || name !== 'test' || given.length === 1).map(relative);
    return {
      id: names.join(' > '),
      status,
      wholeFile: names.length === 1 ? fileNamed(names[0]) : undefined,
      file: file ? relative(file) : fileNamed(names[0]),
    };
  });
}

/** node:test's TAP does not say where a passing test lives, so the titles written in the file stand in. */
function testsOfFile(root: string, file: string, fresh: readonly TestResult[]): TestResult[] {
  if (fresh.some((test) => test.file)) return fresh.filter((test) => test.file === file);
  const source = attempt(() => readText(resolve(root, file))).value ?? '';
  const titles = [...source.matchAll(/\b(?:test|it|describe|suite)\s*\(\s*(?:'([^'\\]+)|"([^"\\]+)|`([^`$\\]+))/g)].map(
    (match) => match[1] ?? match[2] ?? match[3] ?? '',
  );
  return fresh.filter(({ id }) => titles.length === 0 || titles.some((title) => id.includes(title.trim())));
}

/** The tests of the freeze that were skipped or have vanished. Those that fail are the exit code's to report. */
export function shortfalls(root: string, atFreeze: readonly TestResult[], now: readonly TestResult[]): string[] {
  const ran = Map.groupBy(
    now.filter(({ status }) => status !== 'skipped'),
    ({ id }) => id,
  );
  const frozenIds = new Set(atFreeze.map(({ id }) => id));
  const fresh = now.filter((test) => !frozenIds.has(test.id) && !test.wholeFile);
  const skippedIds = new Set(now.filter(({ status }) => status === 'skipped').map(({ id }) => id));
  const missing = { skipped: [] as string[], vanished: [] as string[], hollow: [] as string[] };
  for (const { id, status, wholeFile } of atFreeze) {
    if (status === 'skipped') continue;
    const again = ran.get(id)?.pop();
    if (wholeFile && status === 'failed' && again?.status !== 'failed') {
      const own = again && !declaresTests(root, wholeFile) ? [again] : testsOfFile(root, wholeFile, again ? [] : fresh);
      missing.skipped.push(...own.filter((test) => test.status === 'skipped').map((test) => test.id));
      if (own.length === 0) missing.hollow.push(wholeFile);
      else
        missing.vanished.push(
          ...plainTitles(root, wholeFile).filter((title) => !now.some((test) => test.id.includes(title))),
        );
    } else if (!again) missing[skippedIds.has(id) ? 'skipped' : 'vanished'].push(id);
  }
  return [
    missing.skipped.length > 0 && `Skipped is not passed: ${some(missing.skipped)}.`,
    missing.vanished.length > 0 && `These tests ran at the freeze and did not run now: ${some(missing.vanished)}.`,
    missing.hollow.length > 0 &&
      `These files failed to load at the freeze, and no test of theirs passed now: ${some(missing.hollow)}.`,
  ].filter((text) => text !== false);
}

/** A file of bare assertions is itself the test. */
const declaresTests = (root: string, file: string): boolean =>
  /\b(test|it|describe|suite)\s*[(.]|def test_/.test(attempt(() => readText(resolve(root, file))).value ?? 'test(');

/** The tests that a file declares at its top level with a fixed title, each of which must have a result. */
function plainTitles(root: string, file: string): string[] {
  const source = (attempt(() => readText(resolve(root, file))).value ?? '').replace(/^\/\*[\s\S]*?\*\//gm, '');
  return [...source.matchAll(/^(?:(?:test|it)\(\s*(['"])([\w ,.()-]+)\1\s*,|(?:async )?def (test_\w+))/gm)].map(
    (match) => (match[2] ?? match[3] ?? '').trim(),
  );
}
