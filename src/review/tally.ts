// The review loop's arithmetic, for a review that another agent runs: causes, survival and dryness.
import * as v from 'valibot';
import { initialTransition, transition } from 'xstate';
import { reviewLoopMachine } from '../../machines/review-loop.ts';
import type { Note, View } from '../../machines/vocabulary.ts';
import { AdlcError, LENSES, NonBlank, parseWith } from '../repo/index.ts';
import { roundBrief } from './briefs.ts';
import { causesByWords } from './causes.ts';
import { type Candidate, findingKey, readFindings, readVote } from './findings.ts';
import type { Pass } from './prosecute.ts';
import { gradeOf, holds, isPassedOn, noteOf, type ReviewVerdict, sortOut } from './verdicts.ts';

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
  readonly toVerify: readonly (Candidate & { key: string; others?: readonly Candidate[] })[];
  readonly survivors: readonly (Candidate & { verified: boolean; others?: readonly View[] })[];
  /** With the follow-ups. */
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
  const result = (status: Tally['status'], more?: Partial<Tally>): Tally => ({
    status,
    round: loop.context.round,
    dryStreak: loop.context.dryStreak,
    revision,
    failedLenses: [],
    toVerify: [],
    survivors: [],
    notes: verdicts.filter(isPassedOn).map(noteOf),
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
    const { notes, claims } = sortOut(
      answered.flatMap((pass) => pass.candidates),
      round,
      verdicts,
    );
    verdicts.push(...notes);
    const causes = causesByWords(claims);
    [loop] = transition(reviewLoopMachine, loop, { type: 'lenses.answered', candidates: causes.length });
    if (!loop.hasTag('verifies')) continue;
    const toVerify = causes
      .map(([lead, ...others]) => ({ ...lead, key: findingKey(lead), ...(others.length > 0 && { others }) }))
      .filter(({ key }) => !Object.hasOwn(votes, key));
    if (toVerify.length > 0) return result('verify', { toVerify });
    const judged = causes.map((cause) => ({
      round,
      cause,
      votes: votes[findingKey(cause[0])]?.flatMap((vote) => readVote(vote) ?? []) ?? [],
    }));
    const survivors = judged.filter(holds).map((verdict) => ({
      ...verdict.cause[0],
      severity: gradeOf(verdict) ?? verdict.cause[0].severity,
      verified: verdict.votes.length > 0,
      others: noteOf(verdict).others,
    }));
    verdicts.push(...judged);
    [loop] = transition(reviewLoopMachine, loop, { type: 'verifiers.voted', survivors: survivors.length });
    if (survivors.length > 0) return result('found', { survivors });
  }
  return result(loop.hasTag('passed') ? 'dry' : 'hunt');
}
