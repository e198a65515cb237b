// From verifiers' votes to findings, follow-ups and notes. One cause is one of them, however many lenses saw it.

import { viewsOf } from '../../machines/findings.ts';
import type { Grade, Note, OpenFinding, Severity, View } from '../../machines/vocabulary.ts';
import { oneLine } from '../repo/index.ts';
import { causesByWords } from './causes.ts';
import {
  bySeverity,
  type Candidate,
  type Cause,
  findingKey,
  isSameFinding,
  type Proof,
  type Vote,
  wholeSentences,
} from './findings.ts';

export interface ReviewVerdict {
  readonly round: number;
  readonly cause: Cause;
  /** The valid ones. Empty for a lens's own note, which no verifier sees. */
  readonly votes: readonly Vote[];
  readonly proof?: Proof;
}

/** The gravest grade that a strict majority reaches, or the lens's with no valid vote. Undefined where it was refuted. */
export function gradeOf({ cause: [lead], votes }: ReviewVerdict): Grade | undefined {
  if (votes.length === 0) return lead.severity;
  const upheld = votes.flatMap(({ real, severity = lead.severity }) => (real ? { severity } : [])).sort(bySeverity);
  const majority = upheld[Math.floor(votes.length / 2)]?.severity;
  return majority === undefined || majority === 'follow-up' || majority === 'note' ? majority : upheld[0]?.severity;
}

/** True, and nothing to hold the change for. */
export const isPassedOn = (verdict: ReviewVerdict): boolean => ['follow-up', 'note'].includes(gradeOf(verdict) ?? '');
export const holds = (verdict: ReviewVerdict): boolean => gradeOf(verdict) !== undefined && !isPassedOn(verdict);

/**
 * Sorts a round's candidates into notes, and claims for a verifier. What an earlier round judged is dropped, unless it
 * comes back as graver, or was refuted and has a new case.
 */
export function sortOut(
  raised: readonly Candidate[],
  round: number,
  earlier: readonly ReviewVerdict[],
): { notes: ReviewVerdict[]; claims: Candidate[] } {
  const wasJudged = (candidate: Candidate): boolean =>
    earlier.some((verdict) =>
      verdict.cause.some(
        (old) =>
          findingKey(old) === findingKey(candidate) &&
          bySeverity(old, candidate) <= 0 &&
          (isPassedOn(verdict) || old.body === candidate.body),
      ),
    );
  const fresh = raised.filter((candidate) => !wasJudged(candidate));
  const claims = fresh.filter(({ severity }) => severity !== 'note');
  const claimed = new Set(claims.map(findingKey));
  const notes = causesByWords(fresh.filter((candidate) => !claimed.has(findingKey(candidate))));
  return { notes: notes.map((cause) => ({ round, cause, votes: [] })), claims };
}

function viewOf({ lens, line_start, title, body, recommendation }: Candidate, remark = ''): View {
  const advice = [body, recommendation, remark].map((part) => wholeSentences(part)).filter(Boolean);
  return { lens, line: line_start, title: oneLine(title, Number.POSITIVE_INFINITY), advice: advice.join(' ') };
}

export function noteOf(verdict: ReviewVerdict): Note {
  const { cause, votes, proof } = verdict;
  const [[{ file }], grade] = [cause, gradeOf(verdict)];
  const { repro, reason } = votes.find(({ real }) => real) ?? {};
  const remarks = [
    repro && grade !== 'note' && `Repro: ${repro}`,
    reason && isPassedOn(verdict) && `Verifier: ${reason}`,
    grade === 'follow-up' && votes.length === 0 && 'No verifier gave a vote on it.',
  ];
  const [lead, ...others] = cause.map((candidate, index) => ({
    ...viewOf(candidate, index === 0 ? remarks.filter(Boolean).join(' ') : ''),
    ...(candidate.file !== file && { file: candidate.file }),
    ...(candidate.severity !== grade && { claimed: candidate.severity }),
  })) as [View, ...View[]];
  const followUp = { verified: votes.length > 0, ...(proof && { test: { path: proof.path, content: proof.content } }) };
  return { ...lead, file, ...(others.length > 0 && { others }), ...(grade === 'follow-up' && { followUp }) };
}

/** Whether a candidate has the file and the title of one of a finding's views. */
export const isViewOf = (finding: Note, candidate: Candidate): boolean =>
  viewsOf(finding).some(({ file = finding.file, title }) => isSameFinding({ file, title }, candidate));

/** A finding from an earlier review keeps its id, unless that id is `taken`. */
export function numbered(
  verdicts: readonly ReviewVerdict[],
  earlier: readonly OpenFinding[],
  taken: readonly string[],
): OpenFinding[] {
  let highest = earlier.reduce((most, { id }) => Math.max(most, Number(id.slice(1))), 0);
  const used = new Set(taken);
  return verdicts.map((verdict) => {
    const { cause, votes, proof } = verdict;
    const finding = noteOf(verdict);
    const [nearest] = earlier
      .filter((old) => !used.has(old.id) && cause.some((candidate) => isViewOf(old, candidate)))
      .sort((a, b) => Math.abs(a.line - finding.line) - Math.abs(b.line - finding.line));
    const id = nearest?.id ?? `F${++highest}`;
    used.add(id);
    const severity = gradeOf(verdict) as Severity;
    return { id, ...finding, severity, verified: votes.length > 0, ...(proof && { tests: [proof.path] }) };
  });
}
