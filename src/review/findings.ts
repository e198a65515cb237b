// What lenses and verifiers answer, and when two answers name the same finding.

import { type ConversionConfig, toJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { viewsOf } from '../../machines/findings.ts';
import type { Grade, OpenFinding } from '../../machines/vocabulary.ts';
import { isRecord, isText, type JsonObject, type Lens, oneLine, readWith } from '../repo/index.ts';

const GRADES: readonly Grade[] = ['critical', 'high', 'medium', 'low', 'follow-up', 'note'];
const MAX_PASSAGE_CHARS = 1500;

// Each schema both tells a model what to send, and reads what it sent as leniently as is safe.
export const TEXT = v.fallback(v.string(), '');
export const REQUIRED_TEXT = v.pipe(v.string(), v.trim(), v.nonEmpty());
const GRADE = v.pipe(
  v.string(),
  v.transform((word) =>
    word
      .trim()
      .toLowerCase()
      .replace(/^follow.?up$/, 'follow-up'),
  ),
  v.picklist(GRADES),
);
const FLAG = v.fallback(v.optional(v.boolean()), undefined);
export const OPTIONAL_GRADE = v.fallback(v.optional(GRADE), undefined);
const LINE = v.fallback(
  v.pipe(v.unknown(), v.toNumber(), v.transform(Math.trunc), v.toMinValue(0), v.number(), v.integer()),
  0,
);

const FINDING = v.object({
  severity: v.fallback(GRADE, 'medium'),
  file: REQUIRED_TEXT,
  line_start: LINE,
  line_end: LINE,
  title: REQUIRED_TEXT,
  body: TEXT,
  evidence: TEXT,
  recommendation: TEXT,
  pattern: TEXT,
  /** The lens could not settle it by reading, and asks the verifier to try it. */
  suspicion: FLAG,
});
const TEST_FILE = v.object({
  path: v.fallback(v.pipe(v.string(), v.trim()), ''),
  content: v.pipe(
    v.string(),
    v.check((content) => isText(content)),
  ),
});
const VOTE = v.object({
  real: v.boolean(),
  reason: TEXT,
  repro: TEXT,
  /** Absent where the verifier leaves the lens's grade as it is. */
  severity: OPTIONAL_GRADE,
  test: v.fallback(v.optional(TEST_FILE), undefined),
  /** Having seen how its test failed, the verifier says that this failure is the claim. */
  confirmed: FLAG,
});

export type Finding = Readonly<v.InferOutput<typeof FINDING>>;
export type TestFile = Readonly<v.InferOutput<typeof TEST_FILE>>;
export type Vote = Readonly<v.InferOutput<typeof VOTE>>;

export interface Candidate extends Finding {
  readonly lens: Lens;
}

/** The candidates that are one fault. The most severe leads. */
export type Cause = readonly [Candidate, ...Candidate[]];

/** A verifier's test that failed on the fault. */
export interface Proof {
  readonly path: string;
  readonly content: string;
  /** How many tests the file contains. */
  readonly count: number;
}

/** A test that fails comes with its two results, in words. */
export type Trial =
  { readonly proof: Proof; readonly onChange: string; readonly onBase: string } | { readonly problem: string };

/** The shape that a model is shown. It leaves out the steps that tidy an answer. */
export function answerSchema(entries: v.ObjectEntries): JsonObject {
  const config = { typeMode: 'output', errorMode: 'ignore', ignoreActions: ['non_empty'] } satisfies ConversionConfig;
  const { $schema: _, ...schema } = toJsonSchema(v.object(entries), config);
  return schema;
}

/** A lens gives `findings`, and a verifier the rest. Tools begin a request, so two schemas would share no cache. */
export const ANSWER_SCHEMA: JsonObject = {
  ...answerSchema({ findings: v.array(FINDING), ...VOTE.entries }),
  required: [],
};

/**
 * One item that is not a finding spoils the answer: dropping it could turn a finding into a dry round. Only the gravest
 * suspicion is tried, and any other is passed on as a note.
 */
export function readFindings(answer: unknown): Finding[] | undefined {
  const findings = readWith(v.array(FINDING), isRecord(answer) ? answer.findings : answer);
  const untried = findings
    ?.filter(({ suspicion }) => suspicion)
    .sort(bySeverity)
    .slice(1);
  return findings?.map((finding) => ({
    ...finding,
    ...(untried?.includes(finding) && { severity: 'note', body: `Only suspected, and not tried. ${finding.body}` }),
    file: finding.file.replace(/^\.\//, ''),
    line_end: Math.max(finding.line_start, finding.line_end),
  }));
}

export const readVote = (answer: unknown): Vote | undefined => readWith(VOTE, answer);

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

/** Each view of a dismissed finding sets aside one candidate and its twins: the nearest of its name that is no more severe. */
export function withoutDismissed<T extends Finding>(candidates: readonly T[], dismissed: readonly OpenFinding[]): T[] {
  const views = dismissed.flatMap((finding) =>
    dedupe(
      viewsOf(finding).map(({ file = finding.file, title, line, claimed }) => {
        const [{ severity } = finding] = [finding, { severity: claimed ?? finding.severity }].sort(bySeverity);
        return { file, title, line_start: line, severity };
      }),
    ),
  );
  return views.reduce(
    (rest: T[], view) => {
      const distance = ({ line_start }: T): number => Math.abs(line_start - view.line_start);
      const [nearest] = rest
        .filter((found) => isSameFinding(view, found) && bySeverity(view, found) <= 0)
        .sort((a, b) => distance(a) - distance(b));
      return nearest
        ? rest.filter((found) => findingKey(found) !== findingKey(nearest) || bySeverity(view, found) > 0)
        : rest;
    },
    [...candidates],
  );
}
