// Which candidates are one fault. Each cause gets one verifier, and becomes at most one finding.

import * as v from 'valibot';
import { fenced, readWith } from '../repo/index.ts';
import type { ChildQuestion } from './child.ts';
import {
  answerSchema,
  bySeverity,
  type Candidate,
  type Cause,
  dedupe,
  findingKey,
  TEXT,
  wholeSentences,
} from './findings.ts';
import { clusterWords } from './findings-file.ts';

const MAX_GROUPED = 60;
const CAUSES = v.object({
  causes: v.optional(v.array(v.object({ cause: TEXT, claims: v.array(v.pipe(v.number(), v.integer())) }))),
});
const CAUSES_SCHEMA = answerSchema(CAUSES.entries);

function saysTheSame(a: string, b: string): boolean {
  const [one, other] = [clusterWords(a), clusterWords(b)];
  const shared = one.filter((word) => other.includes(word)).length;
  return shared > 0 && shared * 3 >= one.length + other.length;
}

const isLike = (a: Candidate, b: Candidate): boolean =>
  a.file === b.file &&
  a.line_start <= b.line_end &&
  b.line_start <= a.line_end &&
  (saysTheSame(a.title, b.title) || saysTheSame(a.body, b.body));

/** Each claim is joined by its twins, which other lenses raised under its title, so that every lens is credited. */
function causeOf(claims: readonly Candidate[], raised: readonly Candidate[]): Cause {
  return claims.toSorted(bySeverity).flatMap((claim) => {
    const twins = raised.filter((other) => other.lens !== claim.lens && findingKey(other) === findingKey(claim));
    return [claim, ...new Map(twins.map((twin) => [twin.lens, twin])).values()];
  }) as unknown as Cause;
}

/** With no model: the same lines in much the same words. A lens gives one entry for each cause, so its own stay apart. */
export function causesByWords(candidates: readonly Candidate[]): Cause[] {
  const groups: Candidate[][] = [];
  for (const claim of dedupe(candidates)) {
    const group = groups.find((all) => all.every((other) => other.lens !== claim.lens && isLike(other, claim)));
    if (group) group.push(claim);
    else groups.push([claim]);
  }
  return groups.map((group) => causeOf(group, candidates));
}

/** `lists` are of claims by number, from 1. A claim that no list names stands alone, and one in two lists joins the first. */
export function causesByNumber(candidates: readonly Candidate[], lists: readonly (readonly number[])[]): Cause[] {
  const groups = Map.groupBy(
    dedupe(candidates),
    (claim, index) => lists.find((list) => list.includes(index + 1)) ?? claim,
  );
  return [...groups.values()].map((group) => causeOf(group, candidates));
}

/** Lenses describe one fault in different words and places, so a model reads their claims where several have any. */
export function causesQuestion(
  candidates: readonly Candidate[],
): ChildQuestion<v.InferOutput<typeof CAUSES>> | undefined {
  const claims = dedupe(candidates);
  if (new Set(claims.map(({ lens }) => lens)).size < 2 || claims.length > MAX_GROUPED) return undefined;
  const lines = claims.map(
    ({ file, line_start, line_end, title, body, recommendation }, index) =>
      `${index + 1}. ${wholeSentences(`${file}:${line_start}-${line_end} ${title}. ${body}`, 800)} Fix: ${wholeSentences(recommendation, 200)}`,
  );
  return {
    charter: 'adlc-gate-causes',
    prompt: fenced('The claims', lines.join('\n')),
    schema: CAUSES_SCHEMA,
    read: (answer: unknown) => readWith(CAUSES, answer),
  };
}
