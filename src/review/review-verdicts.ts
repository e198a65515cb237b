// From verifiers' votes to findings and notes. One fault is one finding, however many lenses saw it.
import type { Grade, Note, OpenFinding, Severity, View } from '../../machines/vocabulary.ts';
import { oneLine } from '../repo/text.ts';
import { viewsOf } from '../ticket/state-findings.ts';
import {
  bySeverity,
  type Candidate,
  findingKey,
  isSameFinding,
  survives,
  type Vote,
  wholeSentences,
} from './findings.ts';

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
