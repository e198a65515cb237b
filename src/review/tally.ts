// The review loop's arithmetic, for a review that another agent runs: dedupe, survival and dryness.
import * as v from 'valibot';
import { initialTransition, transition } from 'xstate';
import { reviewLoopMachine } from '../../machines/review-loop.ts';
import type { Note, View } from '../../machines/vocabulary.ts';
import { AdlcError, LENSES, NonBlank, parseWith } from '../repo/index.ts';
import { roundBrief } from './briefs.ts';
import {
  type Candidate,
  dedupe,
  faultsOf,
  findingKey,
  gradeOf,
  holds,
  isNote,
  noteOf,
  type ReviewVerdict,
  readFindings,
  readVote,
} from './findings.ts';
import type { Pass } from './prosecute.ts';

const Rounds = v.object({
  revision: v.optional(NonBlank),
  reviewer: v.optional(NonBlank, 'an agent outside pi'),
  rounds: v.array(
    v.object({
      lenses: v.record(v.string(), v.unknown()),
      votes: v.optional(v.record(v.string(), v.array(v.unknown())), {}),
    }),
  ),
});

export interface Tally {
  readonly status: 'hunt' | 'verify' | 'inconclusive' | 'found' | 'dry';
  readonly round: number;
  readonly dryStreak: number;
  readonly revision: string | undefined;
  readonly failedLenses: readonly string[];
  readonly toVerify: readonly (Candidate & { key: string })[];
  readonly survivors: readonly (Candidate & { verified: boolean; others?: readonly View[] })[];
  readonly notes: readonly Note[];
  /** What to tell each lens of the next round, after the change. */
  readonly brief: string;
  readonly passes: readonly Pass[];
  readonly verdicts: readonly ReviewVerdict[];
}

export function tallyRounds(value: unknown, name: string, dryRounds: number): Tally {
  const { rounds, revision, reviewer } = parseWith(Rounds, value, name);
  const passes: Pass[] = [];
  const verdicts: ReviewVerdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds });
  const raised = (): Candidate[] => passes.flatMap((pass) => pass.candidates);
  const result = (status: Tally['status'], more?: Partial<Tally>): Tally => ({
    status,
    round: loop.context.round,
    dryStreak: loop.context.dryStreak,
    revision,
    failedLenses: [],
    toVerify: [],
    survivors: [],
    notes: faultsOf(verdicts.filter(isNote)).map((fault) => noteOf(fault, raised())),
    brief: status === 'hunt' || status === 'inconclusive' ? roundBrief(loop.context.round, verdicts) : '',
    passes,
    verdicts,
    ...more,
  });
  for (const [index, { lenses, votes }] of rounds.entries()) {
    const round = index + 1;
    if (loop.status !== 'active') throw new AdlcError(`${name}: the review had ended before round ${round}.`);
    const answered = LENSES.flatMap((lens): Pass[] => {
      const findings = readFindings(lenses[lens]);
      return findings
        ? [{ round, lens, model: reviewer, candidates: findings.map((finding) => ({ ...finding, lens })) }]
        : [];
    });
    if (answered.length < LENSES.length)
      return result('inconclusive', {
        failedLenses: LENSES.filter((lens) => !answered.some((pass) => pass.lens === lens)),
      });
    passes.push(...answered);
    const found = dedupe(answered.flatMap((pass) => pass.candidates));
    verdicts.push(
      ...found.filter(({ severity }) => severity === 'note').map((candidate) => ({ round, candidate, votes: [] })),
    );
    const candidates = found
      .filter(({ severity }) => severity !== 'note')
      .map((candidate) => ({
        ...candidate,
        key: findingKey(candidate),
      }));
    [loop] = transition(reviewLoopMachine, loop, { type: 'lenses.answered', candidates: candidates.length });
    if (!loop.hasTag('verifies')) continue;
    const toVerify = candidates.filter(({ key }) => !Object.hasOwn(votes, key));
    if (toVerify.length > 0) return result('verify', { toVerify });
    const judged = candidates.map((candidate) => ({
      round,
      candidate,
      votes: votes[candidate.key]?.flatMap((vote) => readVote(vote) ?? []) ?? [],
    }));
    const survivors = faultsOf(judged.filter(holds)).map((fault) => ({
      ...fault[0].candidate,
      severity: gradeOf(fault[0]) ?? fault[0].candidate.severity,
      verified: fault.some((verdict) => verdict.votes.length > 0),
      others: noteOf(fault, raised()).others,
    }));
    verdicts.push(...judged);
    [loop] = transition(reviewLoopMachine, loop, { type: 'verifiers.voted', survivors: survivors.length });
    if (survivors.length > 0) return result('found', { survivors });
  }
  return result(loop.hasTag('passed') ? 'dry' : 'hunt');
}
