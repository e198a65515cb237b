// The test cases of a JUnit XML report.
import { parseXml, XmlElement, XmlError } from '@rgrove/parse-xml';
import { toMessage } from './reports.ts';
import type { ReportFault, TestStatus } from './runner.ts';

const CASES_PER_BATCH = 50;
/** XML forbids control characters, yet reporters copy them in from coloured messages, raw or as references. */
const CONTROL = /(?:[^\P{Cc}\t\n\r]|&#(?:x0*(?:1[\da-f]|[0-8bcef])|0*(?:[0-8]|1[124-9]|2\d|3[01]));)(?:\[[\d;]*m)?/giu;
const CASE_TAG = /<!\[CDATA\[.*?(?:\]\]>|$)|<!--.*?(?:-->|$)|<(\/?)testcase(?=[\s/>])(?:"[^"<]*"|'[^'<]*'|[^"'<>])*>/gs;

export interface JunitCase {
  /** The names of the suites around it, outermost first. */
  readonly suites: readonly string[];
  readonly classname: string;
  readonly name: string;
  /** As the report gives it. */
  readonly file?: string;
  readonly status: TestStatus;
  readonly message?: string;
  readonly isFlaky?: boolean;
}

export interface JunitReport<T = JunitCase> {
  /** Empty if the report is faulty. */
  readonly cases: readonly T[];
  readonly fault?: Omit<ReportFault, 'report'>;
}

const parse = (xml: string): XmlElement => parseXml(xml, { ignoreUndefinedEntities: true }).root as XmlElement;
const elementsOf = (parent: XmlElement): XmlElement[] => parent.children.filter((node) => node instanceof XmlElement);
/** PHPUnit 9 lists a test that it only finds risky as an error, though it passes. */
const isFailure = ({ name, attributes }: XmlElement): boolean =>
  name === 'failure' || (name === 'error' && !attributes.type?.endsWith('RiskyTestError'));

function messageIn({ attributes, text }: XmlElement): string | undefined {
  const [summary, body] = [attributes.message?.trim() ?? '', text.trim()];
  return toMessage(body.includes(summary) ? body : `${summary}\n${body}`) || undefined;
}

/** Surefire's `flakyFailure` and `rerunFailure` are other attempts at a test, and do not change its result. */
function outcomeOf(element: XmlElement): Pick<JunitCase, 'status' | 'message' | 'isFlaky'> {
  const children = elementsOf(element);
  const failure = children.find(isFailure);
  const skip = children.find(({ name }) => name === 'skipped');
  if (failure && skip?.attributes.type !== 'todo') return { status: 'failed', message: messageIn(failure) };
  if (skip) return { status: 'skipped', message: messageIn(skip) };
  if (children.some(({ name }) => /^flaky(Failure|Error)$/.test(name))) return { status: 'passed', isFlaky: true };
  return { status: /^(notrun|disabled|skipped)$/.test(element.attributes.status ?? '') ? 'skipped' : 'passed' };
}

/** Replaces each run of test cases by a `<batch>`, since a parsed tree takes many times the memory of its text. */
function splitBatches(xml: string): { outline: string; batches: string[] } {
  const ranges: { start: number; end: number; count: number }[] = [];
  let start: number | undefined;
  for (const { 0: tag, 1: closing, index } of xml.matchAll(CASE_TAG)) {
    if (closing === undefined) continue;
    if (!closing) start ??= index;
    if (start === undefined || !(closing || tag.endsWith('/>'))) continue;
    const [last, end] = [ranges.at(-1), index + tag.length];
    if (last && last.count < CASES_PER_BATCH && xml.slice(last.end, start).trim() === '')
      Object.assign(last, { end, count: last.count + 1 });
    else ranges.push({ start, end, count: 1 });
    start = undefined;
  }
  const parts = ranges.map(({ start }, id) => `${xml.slice(ranges[id - 1]?.end, start)}<batch id="${id}"/>`);
  return {
    outline: parts.join('') + xml.slice(ranges.at(-1)?.end),
    batches: ranges.map(({ start, end }) => xml.slice(start, end)),
  };
}

export const parseJunit = (text: string): JunitReport => mapJunit(text, (found) => found);

/** Converts each case as it is read, so that a large report is not in memory twice. */
export function mapJunit<T>(text: string, convert: (found: JunitCase) => T): JunitReport<T> {
  const xml = text.replace(CONTROL, '').trim();
  const { outline, batches } = splitBatches(xml);
  const cases: T[] = [];
  const visit = (element: XmlElement, around: readonly string[], outerFile?: string): void => {
    const { classname = '', name = '', file = outerFile, id } = element.attributes;
    const add = (): unknown => cases.push(convert({ suites: around, classname, name, file, ...outcomeOf(element) }));
    const suites = element.name === 'testsuite' && name ? [...around, name] : around;
    if (element.name === 'testcase') add();
    else if (element.name === 'batch')
      for (const child of elementsOf(parse(`<batch>${batches[Number(id)] ?? ''}</batch>`))) visit(child, suites, file);
    else if (/^testsuites?$/.test(element.name)) {
      const children = elementsOf(element);
      // If a suite's set-up failed, the failure is on the suite itself.
      if (children.some(isFailure)) add();
      for (const child of children) visit(child, suites, file);
    }
  };
  try {
    const root = parse(outline);
    if (!/^testsuites?$/.test(root.name))
      return { cases: [], fault: { kind: 'malformed', detail: `its root is <${root.name}>, not <testsuite>` } };
    visit(root, []);
    return { cases };
  } catch (error) {
    if (!(error instanceof XmlError)) throw error;
    const root = /<(testsuites?)\b/.exec(xml)?.[1];
    const isCut = root ? !xml.includes(`</${root}>`) : /^(<\?[^>]*>\s*)?(<[^>]*)?$/.test(xml);
    const detail = error.message.replace(/ \(line \d+.*/s, '');
    return { cases: [], fault: isCut ? { kind: 'cut short' } : { kind: 'malformed', detail } };
  }
}
