// Candidates are grouped by cause. Each cause goes before its verifiers, which may prove it with a test.
import { isDeepStrictEqual } from 'node:util';
import { joinBlocks, loadSettings } from '../repo/index.ts';
import { ALREADY_REVIEWED, describeCause, proofBrief, trialBrief } from './briefs.ts';
import { causesByNumber, causesByWords, causesQuestion } from './causes.ts';
import { ask, ChildError, ProviderError } from './child.ts';
import { ANSWER_SCHEMA, type Candidate, type Cause, type Proof, readVote, type Vote } from './findings.ts';
import type { ReviewRun } from './review-run.ts';
import { wasReviewed } from './since.ts';
import { verifierPrompt } from './subject.ts';
import { isViewOf, type ReviewVerdict } from './verdicts.ts';

/** A verifier's test, and one mended version. */
const MAX_TRIALS = 2;

interface Ballot {
  readonly vote?: Vote;
  readonly proof?: Proof;
}

/** Where no model groups them, their words do. That can cost more verifiers, and loses no claim. */
export async function groupByCause(
  { host, models, journal }: ReviewRun,
  candidates: readonly Candidate[],
): Promise<Cause[]> {
  const question = causesQuestion(candidates);
  const model = loadSettings(host.ws).review.models.verifier;
  const answer =
    question &&
    (await journal
      .once([question, model], () => ask(models, { ...question, model }, host.signal))
      .catch((error) => {
        if (!(error instanceof ChildError)) throw error;
      }));
  const lists = answer?.value.causes?.map(({ claims }) => claims);
  return lists ? causesByNumber(candidates, lists) : causesByWords(candidates);
}

/** A finding that the builder left unfixed is also about old lines, but it is no new complaint. */
async function isNewComplaintAboutOldLines(
  { host, active, subject, since }: ReviewRun,
  candidate: Candidate,
): Promise<boolean> {
  const wasFound = active.snapshot.context.findingLog.some((old) => isViewOf(old, candidate));
  return (
    since !== undefined && !wasFound && subject.paths.includes(candidate.file) && wasReviewed(host.ws, since, candidate)
  );
}

/** Undefined where the verifier could not finish, and had given no vote. */
async function voteOn(review: ReviewRun, candidate: Candidate, tail: string, seat: number): Promise<Vote | undefined> {
  const { host, models, subject, journal } = review;
  const model = loadSettings(host.ws).review.models.verifier;
  try {
    const prompt = verifierPrompt(subject, candidate, models.contextWindow(model));
    const question = {
      charter: 'adlc-prosecutor-verifier',
      prompt,
      tail,
      schema: ANSWER_SCHEMA,
      read: readVote,
      model,
    };
    return (await journal.once([question, seat], () => ask(models, question, host.signal))).value;
  } catch (error) {
    if (error instanceof ChildError && !(error instanceof ProviderError)) return error.partial as Vote | undefined;
    throw error;
  }
}

/** A failing test is proof only once the verifier has seen how it fails, and stands by it. */
async function ballotOf(review: ReviewRun, candidate: Candidate, brief: string, seat: number): Promise<Ballot> {
  let vote = await voteOn(review, candidate, brief, seat);
  for (let trials = 1; trials <= MAX_TRIALS && vote?.test && vote.real && vote.severity !== 'note'; trials++) {
    const trial = await review.prover.run(vote.test, candidate);
    const next = await voteOn(review, candidate, joinBlocks(brief, trialBrief(vote, trial, trials < MAX_TRIALS)), seat);
    if (!next) break;
    const isRepeated = isDeepStrictEqual(next.test, vote.test);
    vote = { ...next, severity: next.severity ?? vote.severity, repro: next.repro || vote.repro };
    const isConfirmed = next.real && (next.test ? isRepeated && next.confirmed !== false : next.confirmed);
    if (isConfirmed && 'proof' in trial) return { vote, proof: trial.proof };
    if (isRepeated) break;
  }
  return { vote };
}

/** Unlike Promise.all, leaves nothing running when it throws, so every answer that was paid for is kept. */
export async function allFinished<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}

/** Throws a ProviderError if any verifier could not be reached: its vote might have decided. */
export async function verify(review: ReviewRun, cause: Cause, round: number): Promise<ReviewVerdict> {
  const { host, subject, prover } = review;
  const [candidate] = cause;
  const brief = joinBlocks(
    subject.update,
    describeCause(cause),
    proofBrief(prover.command, prover.examples),
    (await isNewComplaintAboutOldLines(review, candidate)) && ALREADY_REVIEWED,
  );
  const length = loadSettings(host.ws).review.verifiers;
  const ballots = await allFinished(Array.from({ length }, (_, seat) => ballotOf(review, candidate, brief, seat)));
  const votes = ballots.flatMap(({ vote }) => vote ?? []);
  return { round, cause, votes, proof: ballots.find(({ proof }) => proof)?.proof };
}
