// What lenses and verifiers answer, and the arithmetic of a review round.
import type { Grade, OpenFinding } from '../../machines/vocabulary.ts';
import { isRecord, isText, type JsonObject } from '../base/json.ts';
import { oneLine } from '../base/text.ts';
import { viewsOf } from '../state/findings.ts';
import type { Lens } from '../workspace/settings.ts';

const GRADES: readonly Grade[] = ['critical', 'high', 'medium', 'low', 'note'];
const MAX_PASSAGE_CHARS = 1500;

export interface Finding {
  readonly severity: Grade;
  readonly file: string;
  readonly line_start: number;
  readonly line_end: number;
  readonly title: string;
  readonly body: string;
  readonly evidence: string;
  readonly recommendation: string;
  readonly pattern: string;
}

export interface Candidate extends Finding {
  readonly lens: Lens;
}

export interface TestFile {
  readonly path: string;
  readonly content: string;
}

export interface Vote {
  readonly real: boolean;
  readonly reason: string;
  readonly repro: string;
  /** Absent where the verifier leaves the lens's grade as it is. */
  readonly severity?: Grade;
  readonly test?: TestFile;
}

export const objectSchema = (required: JsonObject, optional: JsonObject = {}): JsonObject => ({
  type: 'object',
  properties: { ...required, ...optional },
  required: Object.keys(required),
});
export const TEXT: JsonObject = { type: 'string' };
export const GRADE: JsonObject = { type: 'string', enum: GRADES };
const LINE: JsonObject = { type: 'integer' };

const FINDING: JsonObject = objectSchema({
  severity: GRADE,
  file: TEXT,
  line_start: LINE,
  line_end: LINE,
  title: TEXT,
  body: TEXT,
  evidence: TEXT,
  recommendation: TEXT,
  pattern: TEXT,
});

/** A lens gives `findings`, and a verifier the rest. Tools begin a request, so two schemas would share no cache. */
export const ANSWER_SCHEMA: JsonObject = objectSchema(
  {},
  {
    findings: { type: 'array', items: FINDING },
    real: { type: 'boolean' },
    reason: TEXT,
    repro: TEXT,
    severity: GRADE,
    test: objectSchema({ path: TEXT, content: TEXT }),
  },
);

const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');
export const readGrade = (value: unknown): Grade | undefined =>
  GRADES.find((grade) => grade === textOf(value).trim().toLowerCase());
const lineOf = (value: unknown): number => Math.max(0, Math.trunc(Number(value)) || 0);

/** One item that is not a finding spoils the answer: dropping it could turn a finding into a dry round. */
export function readFindings(answer: unknown): Finding[] | undefined {
  const items = isRecord(answer) ? answer.findings : answer;
  if (!Array.isArray(items) || !items.every((item) => isRecord(item) && isText(item.file) && isText(item.title)))
    return undefined;
  return items.map((item: JsonObject) => ({
    severity: readGrade(item.severity) ?? 'medium',
    file: textOf(item.file).trim().replace(/^\.\//, ''),
    line_start: lineOf(item.line_start),
    line_end: Math.max(lineOf(item.line_start), lineOf(item.line_end)),
    title: textOf(item.title).trim(),
    body: textOf(item.body),
    evidence: textOf(item.evidence),
    recommendation: textOf(item.recommendation),
    pattern: textOf(item.pattern),
  }));
}

export function readVote(answer: unknown): Vote | undefined {
  if (!isRecord(answer) || typeof answer.real !== 'boolean') return undefined;
  const { real, reason, repro, test } = answer;
  const severity = readGrade(answer.severity);
  const file = isRecord(test) && isText(test.content) && { path: textOf(test.path).trim(), content: test.content };
  return {
    real,
    reason: textOf(reason),
    repro: textOf(repro),
    ...(severity && { severity }),
    ...(file && { test: file }),
  };
}

/** A reviewer's words on one line. A long passage ends with the sentence that passes `length`. */
export function wholeSentences(text: string, length: number = MAX_PASSAGE_CHARS): string {
  const line = oneLine(text, Number.POSITIVE_INFINITY);
  const end = line.slice(length).search(/[.!?] (?=\p{Lu})|。/u);
  return end < 0 ? line : line.slice(0, length + end + 1);
}

type Located = Partial<Pick<Finding, 'file' | 'line_start' | 'line_end' | 'title' | 'severity'>>;

const plainTitle = (title = ''): string => title.trim().toLowerCase().replace(/\s+/g, ' ');

export const findingKey = ({ file = '', line_start = 0, line_end = 0, title }: Located): string =>
  `${file}:${line_start}-${line_end}:${plainTitle(title)}`;

/** The same finding in a later round, when its lines may have moved. */
export const isSameFinding = (a: Located, b: Located): boolean =>
  a.file === b.file && plainTitle(a.title) === plainTitle(b.title);

/** The most severe first. */
export const bySeverity = ({ severity: a = 'low' }: Located, { severity: b = 'low' }: Located): number =>
  GRADES.indexOf(a) - GRADES.indexOf(b);

export function dedupe<T extends Located>(findings: readonly T[]): T[] {
  const best = new Map<string, T>();
  for (const finding of findings) {
    const rival = best.get(findingKey(finding));
    if (!rival || bySeverity(finding, rival) < 0) best.set(findingKey(finding), finding);
  }
  return [...best.values()];
}

/** A strict majority of the valid votes, or no valid vote at all. */
export function survives(votes: readonly unknown[]): boolean {
  const valid = votes.flatMap((vote) => readVote(vote) ?? []);
  return valid.length === 0 || valid.filter(({ real }) => real).length * 2 > valid.length;
}

/** Each view of a dismissed finding sets aside one candidate: the nearest of its name that is no more severe. */
export function withoutDismissed<T extends Finding>(candidates: readonly T[], dismissed: readonly OpenFinding[]): T[] {
  const views = dismissed.flatMap((finding) =>
    dedupe(
      viewsOf(finding).map(({ title, line, claimed }) => {
        const [{ severity } = finding] = [finding, { severity: claimed ?? finding.severity }].sort(bySeverity);
        return { file: finding.file, title, line_start: line, severity };
      }),
    ),
  );
  return views.reduce(
    (rest: T[], view) => {
      const distance = ({ line_start }: T): number => Math.abs(line_start - view.line_start);
      const [nearest] = rest
        .filter((found) => isSameFinding(view, found) && bySeverity(view, found) <= 0)
        .sort((a, b) => distance(a) - distance(b));
      return rest.filter((found) => found !== nearest);
    },
    [...candidates],
  );
}
