// One candidate before its verifiers, each of which may prove it with a test.
import { viewsOf } from '../../machines/findings.ts';
import { AdlcError, joinBlocks, loadSettings } from '../repo/index.ts';
import { findingsOf } from '../ticket/index.ts';
import { ALREADY_REVIEWED, proofBrief, retryBrief } from './briefs.ts';
import { ask, ProviderError } from './child.ts';
import {
  ANSWER_SCHEMA,
  type Candidate,
  holds,
  isSameFinding,
  type Proof,
  type ReviewVerdict,
  readVote,
  type Vote,
} from './findings.ts';
import type { ReviewRun } from './review-run.ts';
import { describeClaim, verifierPrompt, wasReviewed } from './subject.ts';

interface Ballot {
  readonly vote?: Vote;
  readonly proof?: Proof;
}

/** A finding that the builder left unfixed is also about old lines, but it is no new complaint. */
async function isNewComplaintAboutOldLines(
  { host, active, subject, since }: ReviewRun,
  candidate: Candidate,
): Promise<boolean> {
  const wasFound = findingsOf(active.snapshot.context).some(
    (old) => old.state !== 'note' && viewsOf(old).some(({ title }) => isSameFinding({ ...old, title }, candidate)),
  );
  return (
    since !== undefined && !wasFound && subject.paths.includes(candidate.file) && wasReviewed(host.ws, since, candidate)
  );
}

async function ballotOf(review: ReviewRun, candidate: Candidate, brief: string, seat: number): Promise<Ballot> {
  const { host, models, subject, journal, prover } = review;
  const model = loadSettings(host.ws).review.models.verifier;
  const prompt = verifierPrompt(subject, candidate, models.contextWindow(model));
  const voteOn = async (tail: string): Promise<Vote | undefined> => {
    const question = {
      charter: 'adlc-prosecutor-verifier',
      prompt,
      tail,
      schema: ANSWER_SCHEMA,
      read: readVote,
      model,
    };
    try {
      return (await journal.once([question, seat], () => ask(models, question, host.signal))).value;
    } catch (error) {
      if (error instanceof AdlcError && !(error instanceof ProviderError)) return undefined;
      throw error;
    }
  };
  const tried = async (vote: Vote | undefined): Promise<Ballot & { problem?: string }> =>
    vote?.test && vote.real && vote.severity !== 'note'
      ? { vote, ...(await prover.run(vote.test, candidate)) }
      : { vote };

  const first = await tried(await voteOn(brief));
  if (!first.vote || first.problem === undefined) return first;
  const second = await tried(await voteOn(joinBlocks(brief, retryBrief(first.vote, first.problem))));
  return second.vote ? second : first;
}

/** Unlike Promise.all, leaves nothing running when it throws, so every answer that was paid for is kept. */
export async function allFinished<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Throws a ProviderError if any verifier could not be reached: its vote might have decided. */
export async function verify(review: ReviewRun, candidate: Candidate, round: number): Promise<ReviewVerdict> {
  const { host, prover } = review;
  const brief = joinBlocks(
    describeClaim(candidate),
    proofBrief(prover.command, prover.examples),
    (await isNewComplaintAboutOldLines(review, candidate)) && ALREADY_REVIEWED,
  );
  const length = loadSettings(host.ws).review.verifiers;
  const ballots = await allFinished(Array.from({ length }, (_, seat) => ballotOf(review, candidate, brief, seat)));
  const verdict = { round, candidate, votes: ballots.flatMap(({ vote }) => vote ?? []) };
  return holds(verdict) ? { ...verdict, proof: ballots.find(({ proof }) => proof)?.proof } : verdict;
}
