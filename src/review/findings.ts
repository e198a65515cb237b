// What lenses and verifiers answer, and the arithmetic of a review round.

import { type ConversionConfig, toJsonSchema } from '@valibot/to-json-schema';
import * as v from 'valibot';
import { viewsOf } from '../../machines/findings.ts';
import type { Grade, Note, OpenFinding, Severity, View } from '../../machines/vocabulary.ts';
import { isRecord, isText, type JsonObject, type Lens, oneLine, readWith } from '../repo/index.ts';

const GRADES: readonly Grade[] = ['critical', 'high', 'medium', 'low', 'note'];
const MAX_PASSAGE_CHARS = 1500;

// Each schema both tells a model what to send, and reads what it sent as leniently as is safe.
export const TEXT = v.fallback(v.string(), '');
export const REQUIRED_TEXT = v.pipe(v.string(), v.trim(), v.nonEmpty());
const GRADE = v.pipe(v.string(), v.trim(), v.toLowerCase(), v.picklist(GRADES));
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
});

export type Finding = Readonly<v.InferOutput<typeof FINDING>>;
export type TestFile = Readonly<v.InferOutput<typeof TEST_FILE>>;
export type Vote = Readonly<v.InferOutput<typeof VOTE>>;

export interface Candidate extends Finding {
  readonly lens: Lens;
}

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

/** One item that is not a finding spoils the answer: dropping it could turn a finding into a dry round. */
export function readFindings(answer: unknown): Finding[] | undefined {
  return readWith(v.array(FINDING), isRecord(answer) ? answer.findings : answer)?.map((finding) => ({
    ...finding,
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

// From verifiers' votes to findings and notes. One fault is one finding, however many lenses saw it.

/** A verifier's test that failed on the fault. */
export interface Proof {
  readonly path: string;
  readonly content: string;
  /** How many tests the file contains. */
  readonly count: number;
}

export interface ReviewVerdict {
  readonly round: number;
  readonly candidate: Candidate;
  /** Empty for a lens's own note, which no verifier sees. */
  readonly votes: readonly Vote[];
  readonly proof?: Proof;
}

/** Verdicts on overlapping lines of one file, the most severe first. */
export type Fault = readonly [ReviewVerdict, ...ReviewVerdict[]];

/** Undefined for a candidate that was refuted. It blocks only if most votes say that it is real and more than a note. */
export function gradeOf({ candidate, votes }: ReviewVerdict): Grade | undefined {
  if (!survives(votes)) return undefined;
  if (votes.length === 0) return candidate.severity;
  const holding = votes
    .filter(({ real, severity }) => real && severity !== 'note')
    .map(({ severity = candidate.severity }) => ({ severity }));
  return holding.length * 2 > votes.length ? holding.sort(bySeverity)[0]?.severity : 'note';
}

export const isNote = (verdict: ReviewVerdict): boolean => gradeOf(verdict) === 'note';
export const holds = (verdict: ReviewVerdict): boolean => gradeOf(verdict) !== undefined && !isNote(verdict);

/** A candidate that names no line overlaps nothing. */
export function faultsOf(verdicts: readonly ReviewVerdict[]): Fault[] {
  const groups: ReviewVerdict[][] = [];
  for (const inFile of Map.groupBy(verdicts, ({ candidate }) => candidate.file).values()) {
    let end = 0;
    for (const verdict of inFile.sort((a, b) => a.candidate.line_start - b.candidate.line_start)) {
      const { line_start, line_end } = verdict.candidate;
      if (line_start === 0 || line_start > end) groups.push([]);
      groups.at(-1)?.push(verdict);
      if (line_start > 0) end = Math.max(end, line_end);
    }
  }
  return groups.map(
    (group) => group.sort((a, b) => bySeverity({ severity: gradeOf(a) }, { severity: gradeOf(b) })) as unknown as Fault,
  );
}

function viewOf({ lens, line_start, title, body, recommendation }: Candidate, votes: readonly Vote[]): View {
  const { repro, reason, severity } = votes.find(({ real }) => real) ?? {};
  const evidence = severity === 'note' ? reason && `Verifier: ${reason}` : repro && `Repro: ${repro}`;
  const advice = [body, recommendation, evidence].map((part) => wholeSentences(part ?? '')).filter(Boolean);
  return { lens, line: line_start, title: oneLine(title, Number.POSITIVE_INFINITY), advice: advice.join(' ') };
}

/** `raised` includes the duplicates that were merged before verification, so that each lens is credited. */
export function noteOf(fault: Fault, raised: readonly Candidate[]): Note {
  const views = fault.flatMap((verdict): View[] => {
    const { candidate, votes } = verdict;
    const claimed = candidate.severity === gradeOf(fault[0]) ? undefined : candidate.severity;
    const twins = raised.filter((other) => findingKey(other) === findingKey(candidate));
    const byLens = new Map([candidate, ...twins, candidate].map((twin) => [twin.lens, twin]));
    return [...byLens.values()].map((twin) => ({
      ...viewOf(twin, twin === candidate ? votes : []),
      ...(claimed && { claimed }),
    }));
  });
  const [lead, ...others] = views as [View, ...View[]];
  return { ...lead, file: fault[0].candidate.file, ...(others.length > 0 && { others }) };
}

/** A finding from an earlier review keeps its id, unless that id is `taken`. */
export function numbered(
  faults: readonly Fault[],
  raised: readonly Candidate[],
  earlier: readonly OpenFinding[],
  taken: readonly string[],
): OpenFinding[] {
  let highest = earlier.reduce((most, { id }) => Math.max(most, Number(id.slice(1))), 0);
  const used = new Set(taken);
  return faults.map((fault) => {
    const finding = noteOf(fault, raised);
    const isSame = (old: OpenFinding): boolean =>
      viewsOf(old).some(({ title }) => fault.some(({ candidate }) => isSameFinding({ ...old, title }, candidate)));
    const [nearest] = earlier
      .filter((old) => !used.has(old.id) && isSame(old))
      .sort((a, b) => Math.abs(a.line - finding.line) - Math.abs(b.line - finding.line));
    const id = nearest?.id ?? `F${++highest}`;
    used.add(id);
    const tests = proofsOf(fault).map(({ path }) => path);
    const verified = fault.some(({ votes }) => votes.length > 0);
    return { id, ...finding, severity: gradeOf(fault[0]) as Severity, verified, ...(tests.length > 0 && { tests }) };
  });
}

/** The verifiers of one fault may hand in the same test under two names. */
export function proofsOf(fault: Fault): Proof[] {
  const proofs = fault.flatMap(({ proof }) => proof ?? []);
  return [...new Map(proofs.map((proof) => [proof.content, proof])).values()];
}
