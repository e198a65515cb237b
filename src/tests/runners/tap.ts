// Any runner that prints TAP, the Test Anything Protocol, among whatever else is on standard output.
import type { Parser, Result } from 'tap-parser';
import { printable } from '../../repo/index.ts';
import { withoutTiming } from './identity.ts';
import { fileFinder, shorten, splitLoadFailures } from './reports.ts';
import type { Reading, ReportFault, Runner, TestResult } from './runner.ts';

const MAX_LINE_LENGTH = 4000;
/** `go test` prints "ok", spaces and a tab before each package. */
const POINT = /^((?: {4})*)(not )?ok(?! *\t)(?: (\d+))?(?: |$)/;
const PLAN = /^\d+\.\.\d+(\s+#.*)?$/;
const VERSION = /^TAP version \d+$/;
const STRUCTURE = /^(?: {4})*(\d+\.\.\d+(\s+#.*)?$|# Subtest\b|Bail out!|\}$)/;

/** One TAP document. A command may print several. */
interface Stream {
  readonly parser: Parser;
  readonly points: TestResult[];
  readonly faults: ReportFault[];
  /** By depth, the diagnostics of the latest failure. The parser reports a point only when the next one begins. */
  readonly messages: string[];
  hasVersion: boolean;
  isNumbered: boolean;
  count: number;
  /** tape names each test in a comment, and its points only say what they assert. Undefined for other runners. */
  title?: string;
  /** The title above each outermost point. */
  readonly titles: (string | undefined)[];
}

function faultOf({ bailedOut, planStart, planEnd, count, syntheticPlan, level }: Parser): ReportFault | undefined {
  const report = 'the TAP output';
  const fault = (kind: ReportFault['kind'], detail: string): ReportFault => ({ kind, report, detail });
  const planned = planEnd - planStart + 1;
  if (bailedOut) return fault('cut short', `Bail out! ${bailedOut === true ? '' : bailedOut.trim()}`.trim());
  if (planStart === -1 || (syntheticPlan && level === 0)) return fault('cut short', 'it ends with no plan');
  if (count === planned) return undefined;
  return fault(count < planned ? 'cut short' : 'malformed', `it planned ${planned} tests and reported ${count}`);
}

/** Adds the tests of `parser` to `points`, each under the names of the subtests around it. */
function collect(stream: Stream, parser: Parser, points: TestResult[]): void {
  let inner: TestResult[] = [];
  let innerName = '';
  const closeGroup = (name: string): void => {
    for (const point of inner) points.push(name ? { ...point, name: `${name} > ${point.name}` } : point);
    inner = [];
  };
  parser.on('child', (child: Parser) => {
    closeGroup(innerName);
    collect(stream, child, inner);
    innerName = child.name;
  });
  parser.on('assert', ({ ok, name, skip, todo }: Result) => {
    const reason = skip || todo;
    const status = reason ? 'skipped' : ok ? 'passed' : 'failed';
    const note = status === 'failed' ? stream.messages[parser.level]?.trim() : reason;
    const message = (typeof note === 'string' && note) || undefined;
    // A group only repeats its tests' results, unless the group itself failed or was skipped.
    const isRepeat = inner.length > 0 && (status === 'passed' || inner.some((point) => point.status === status));
    closeGroup(withoutTiming(name));
    const title = parser.level === 0 && stream.titles[parser.count - 1];
    const own = withoutTiming(name) || (title ? 'assertion' : `test ${parser.count}`);
    if (!isRepeat) points.push({ name: title ? `${title} > ${own}` : own, status, message });
    // The parser keeps every point and comment, which doubles the memory of a large suite.
    parser.pointsSeen.clear();
    parser.comments.length = 0;
  });
  parser.on('complete', () => {
    closeGroup(innerName);
    const fault = faultOf(parser);
    if (fault) stream.faults.push(fault);
  });
}

/** Splits output into streams, and gives the parser only their structure: it would keep all other lines in memory. */
class TapReader {
  readonly #newParser: () => Parser;
  readonly #streams: Stream[] = [];
  #partialLine = '';
  /** The depth of the point that the last lines belong to, and whether it failed. */
  #point: { depth: number; hasFailed: boolean } | undefined;
  #yamlIndent: string | undefined;

  constructor(newParser: () => Parser) {
    this.#newParser = newParser;
  }

  write(text: string): void {
    const lines = (this.#partialLine + text).split('\n');
    this.#partialLine = (lines.pop() ?? '').slice(0, MAX_LINE_LENGTH);
    for (const line of lines) this.#readLine(printable(line.slice(0, MAX_LINE_LENGTH)).trimEnd());
  }

  /** Keeps only real TAP. Ordinary output may contain "ok 1" or "1..5", but rarely both. */
  end(): Stream[] {
    this.write('\n');
    this.#streams.at(-1)?.parser.end();
    const hasPlan = ({ parser }: Stream): boolean => parser.planStart !== -1 && !parser.syntheticPlan;
    const isCertain = (stream: Stream): boolean =>
      stream.hasVersion || (stream.count > 0 && (hasPlan(stream) || stream.parser.bailedOut !== false));
    if (!this.#streams.some(isCertain)) return [];
    return this.#streams.filter((stream) => isCertain(stream) || hasPlan(stream) || stream.isNumbered);
  }

  #readLine(line: string): void {
    if (this.#readDiagnostic(line)) return;
    const point = POINT.exec(line);
    const isVersion = VERSION.test(line);
    let stream = this.#streams.at(-1);
    if (!point && !isVersion && !STRUCTURE.test(line)) {
      const hasTitles = stream?.title !== undefined || (stream?.count === 0 && stream.parser.planStart === -1);
      // A test's own comment looks like a title, and may hold a port or a time.
      if (stream?.hasVersion && hasTitles && line.startsWith('# '))
        stream.title = withoutTiming(line.slice(2)).replace(/\d{4,}/g, '…');
      return;
    }
    if (!stream || isVersion || this.#beginsAnother(stream, line, point)) stream = this.#begin();
    stream.hasVersion ||= isVersion;
    if (point?.[1] === '') stream.titles.push(stream.title);
    stream.parser.parse(`${line}\n`);
    this.#point = point ? { depth: (point[1]?.length ?? 0) / 4, hasFailed: point[2] !== undefined } : undefined;
    if (this.#point) stream.messages[this.#point.depth] = '';
    if (this.#point?.depth === 0) stream.count++;
    stream.isNumbered ||= point?.[3] !== undefined;
  }

  #beginsAnother({ parser, count }: Stream, line: string, point: RegExpExecArray | null): boolean {
    const hasPlan = parser.planStart !== -1;
    if (PLAN.test(line)) return hasPlan;
    if (point?.[1] === '' && point[3] === '1' && count > 0) return true;
    return hasPlan && count > parser.planEnd - parser.planStart && (point?.[1] === '' || line.startsWith('# Subtest'));
  }

  #begin(): Stream {
    this.#streams.at(-1)?.parser.end();
    const parser = this.#newParser();
    const stream = {
      parser,
      points: [],
      faults: [],
      messages: [],
      titles: [],
      hasVersion: false,
      isNumbered: false,
      count: 0,
    };
    collect(stream, parser, stream.points);
    this.#streams.push(stream);
    return stream;
  }

  /** Takes the YAML block, comments or indented text after a point. A YAML block may quote other TAP. */
  #readDiagnostic(line: string): boolean {
    const indent = this.#yamlIndent;
    if (indent !== undefined && (line === '' || line.startsWith(indent))) {
      if (line === `${indent}...`) this.#yamlIndent = undefined;
      else if (!line.startsWith(`${indent}duration_ms:`)) this.#note(line.slice(indent.length));
      return true;
    }
    this.#yamlIndent = this.#point && /^ +(?=---$)/.exec(line)?.[0];
    if (this.#yamlIndent !== undefined) return true;
    if (/^[ #]/.test(line) && !POINT.test(line) && !STRUCTURE.test(line)) this.#note(line.replace(/^ *(# ?)?/, ''));
    return false;
  }

  #note(text: string): void {
    const messages = this.#streams.at(-1)?.messages;
    if (!messages || !this.#point?.hasFailed) return;
    const { depth } = this.#point;
    messages[depth] = shorten(`${messages[depth]}${text}\n`);
  }
}

function readingOf(root: string, streams: readonly Stream[]): Reading {
  const fileNamed = fileFinder(root);
  const resultOf = (point: TestResult): TestResult => {
    // Where a runner names the file, it is the outermost group, or the start of a flat name.
    const [first = ''] = point.name.split(' > ', 1);
    const file = fileNamed(first);
    return file === undefined ? point : { ...point, file, name: point.name.slice(first.length + 3) || file };
  };
  return {
    ...splitLoadFailures(streams.flatMap(({ points }) => points.map(resultOf))),
    faults: streams.flatMap(({ faults }) => faults.slice(0, 1)),
    launches: [],
  };
}

export const tap: Runner = {
  name: 'TAP',
  isGeneric: true,
  async listen({ root }) {
    // Loaded lazily: it pulls in a YAML parser, which would slow pi's start.
    const { Parser } = await import('tap-parser');
    const reader = new TapReader(() => new Parser());
    return {
      onStdout: (text) => reader.write(text),
      read() {
        const streams = reader.end();
        return streams.length > 0 ? readingOf(root, streams) : undefined;
      },
    };
  },
};
