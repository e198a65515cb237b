// The review loop's arithmetic, for a review that another agent runs: dedupe, survival and dryness.
import * as v from 'valibot';
import { initialTransition, transition } from 'xstate';
import { reviewLoopMachine } from '../../machines/review-loop.ts';
import { AdlcError } from '../base/errors.ts';
import { NonBlank, parseWith } from '../base/schema.ts';
import { LENSES } from '../workspace/settings.ts';
import { dedupe, findingKey, readFindings, readVote, survives } from './findings.ts';
import type { Candidate, Pass, Verdict } from './prosecute.ts';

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
  readonly survivors: readonly (Candidate & { verified: boolean })[];
  readonly passes: readonly Pass[];
  readonly verdicts: readonly Verdict[];
}

export function tallyRounds(value: unknown, name: string, dryRounds: number): Tally {
  const { rounds, revision, reviewer } = parseWith(Rounds, value, name);
  const passes: Pass[] = [];
  const verdicts: Verdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds });
  const result = (status: Tally['status'], more?: Partial<Tally>): Tally => ({
    status,
    round: loop.context.round,
    dryStreak: loop.context.dryStreak,
    revision,
    failedLenses: [],
    toVerify: [],
    survivors: [],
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
    const candidates = dedupe(answered.flatMap((pass) => pass.candidates)).map((candidate) => ({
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
    const survivors = judged
      .filter((verdict) => survives(verdict.votes))
      .map((verdict) => ({ ...verdict.candidate, verified: verdict.votes.length > 0 }));
    verdicts.push(...judged);
    [loop] = transition(reviewLoopMachine, loop, { type: 'verifiers.voted', survivors: survivors.length });
    if (survivors.length > 0) return result('found', { survivors });
  }
  return result(loop.hasTag('passed') ? 'dry' : 'hunt');
}
