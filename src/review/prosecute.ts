// Drives the review-loop machine with real lenses and verifiers.

import { initialTransition, transition } from 'xstate';
import { type ReviewEvent, reviewLoopMachine } from '../../machines/review-loop.ts';
import type { Note, OpenFinding } from '../../machines/vocabulary.ts';
import {
  attempt,
  joinBlocks,
  type Lens,
  loadSettings,
  messageOf,
  oneLine,
  plural,
  type Tokens,
  type Workspace,
} from '../repo/index.ts';
import type { ActiveTicket } from '../ticket/index.ts';
import { roundBrief } from './briefs.ts';
import { addTokens, ask, ChildError, NO_TOKENS, ProviderError } from './child.ts';
import {
  ANSWER_SCHEMA,
  type Candidate,
  type Cause,
  dedupe,
  type Finding,
  findingKey,
  isSameFinding,
  readFindings,
  withoutDismissed,
} from './findings.ts';
import { recordFinding } from './findings-file.ts';
import type { ReviewRun } from './review-run.ts';
import { lensPrompts } from './subject.ts';
import { gradeOf, holds, isPassedOn, isViewOf, noteOf, numbered, type ReviewVerdict, sortOut } from './verdicts.ts';
import { allFinished, groupByCause, verify } from './verifier.ts';

export interface Pass {
  readonly round: number;
  readonly lens: Lens;
  readonly candidates: readonly Candidate[];
  readonly tokens?: Tokens;
  readonly model: string;
}

interface Failure {
  readonly lens: Lens | 'verifier';
  readonly reason: string;
}

export interface Review {
  /** The lenses that finished found nothing that holds. */
  readonly isDry: boolean;
  readonly rounds: number;
  readonly passes: readonly Pass[];
  readonly verdicts: readonly ReviewVerdict[];
  /** With the follow-ups. */
  readonly notes: readonly Note[];
  /** The verdicts that hold the change. */
  readonly faults: readonly ReviewVerdict[];
  /** Outages, which leave the review inconclusive. */
  readonly failures: readonly Failure[];
  /** The lenses that could not finish. The review goes on without them. */
  readonly unfinished: readonly Failure[];
  /** The candidates that the next attempt takes up, where this one was inconclusive. */
  readonly waiting: readonly Candidate[];
  /** Set where it stopped because it would take this many model runs. */
  readonly tooManyRuns?: number;
}

const modelOf = ({ host }: ReviewRun, lens: Lens): string | undefined => loadSettings(host.ws).review.models[lens];

const promptsOf = (review: ReviewRun, lens: Lens): string[] =>
  lensPrompts(review.subject, review.models.contextWindow(modelOf(review, lens)));

const isUnfinished = (error: unknown): boolean => error instanceof ChildError && !(error instanceof ProviderError);

/** Throws if any part of the change had no answer. What the lens raised is in the journal either way. */
async function passOf(review: ReviewRun, lens: Lens, round: number, verdicts: readonly ReviewVerdict[]): Promise<Pass> {
  const { host, models, subject, lensBriefs, journal } = review;
  const tail = joinBlocks(subject.update, lensBriefs?.[lens], roundBrief(round, verdicts));
  const raise = (findings: readonly Finding[] = []): Candidate[] => {
    const candidates = findings.map((finding) => ({ ...finding, lens }));
    journal.raise(round, candidates);
    return candidates;
  };
  let pass: Pass = { round, lens, candidates: [], model: '' };
  let unfinished: unknown;
  for (const prompt of promptsOf(review, lens)) {
    const [charter, model] = [`adlc-prosecutor-${lens}`, modelOf(review, lens)];
    const question = { charter, prompt, tail, schema: ANSWER_SCHEMA, read: readFindings, model };
    try {
      const answer = await journal.once([question], async () => {
        const { value, ...cost } = await ask(models, question, host.signal);
        return { candidates: raise(value), ...cost };
      });
      const candidates = [...pass.candidates, ...answer.candidates];
      pass = { ...pass, candidates, tokens: addTokens(pass.tokens ?? NO_TOKENS, answer.tokens), model: answer.model };
    } catch (error) {
      if (error instanceof ChildError) raise(error.partial);
      if (!isUnfinished(error)) throw error;
      unfinished ??= error;
    }
  }
  if (unfinished) throw unfinished;
  return pass;
}

function hunt(
  review: ReviewRun,
  lens: Lens,
  round: number,
  verdicts: readonly ReviewVerdict[],
): Promise<Pass | (Failure & { isOutage: boolean })> {
  return review.track(`${lens} lens`, async (check) => {
    check.note(`round ${round}`);
    try {
      const pass = await passOf(review, lens, round, verdicts);
      check.note(`round ${round}: ${plural(pass.candidates.length, 'candidate')}`);
      return pass;
    } catch (error) {
      check.markFailed(messageOf(error));
      return { lens, reason: messageOf(error), isOutage: !isUnfinished(error) };
    }
  });
}

function verifyAll(review: ReviewRun, causes: readonly Cause[], round: number): Promise<ReviewVerdict[] | Failure> {
  return review.track('verifiers', async (check) => {
    let survivors = 0;
    const tally = (): string => `round ${round}: ${survivors} of ${causes.length} survive`;
    const work = causes.map(async (cause) => {
      const verdict = await verify(review, cause, round);
      if (holds(verdict)) survivors++;
      check.note(tally());
      return verdict;
    });
    try {
      const verdicts = await allFinished(work);
      if (survivors > 0) check.markFailed(tally());
      return verdicts;
    } catch (error) {
      if (!(error instanceof ProviderError || review.host.signal?.aborted)) throw error;
      check.markFailed(messageOf(error));
      return { lens: 'verifier', reason: messageOf(error) };
    }
  });
}

/** Without what the person has dismissed, and the follow-ups that an earlier review passed on. */
function unsettled({ active }: ReviewRun, claims: readonly Candidate[]): Candidate[] {
  const { dismissals, notes } = active.snapshot.context;
  const isKnown = (claim: Candidate): boolean =>
    claim.severity === 'follow-up' && notes.review.some((note) => note.followUp && isViewOf(note, claim));
  const dismissed = dismissals.map(({ finding }) => finding);
  return withoutDismissed(claims, dismissed).filter((claim) => !isKnown(claim));
}

export async function prosecute(review: ReviewRun): Promise<Review> {
  const { host, lenses, dryRounds, maxRuns, journal } = review;
  const [failures, unfinished]: [Failure[], Failure[]] = [[], []];
  const passes: Pass[] = [];
  const verdicts: ReviewVerdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds });
  let waiting: Candidate[] = [];
  // A cause counts as one run, however many votes the settings ask for.
  let runs = lenses.reduce(
    (sum, lens) => sum + dryRounds * (attempt(() => promptsOf(review, lens)).value?.length ?? 1),
    0,
  );

  const huntAll = async (round: number): Promise<ReviewEvent> => {
    if (runs > maxRuns) return { type: 'ceiling.reached' };
    const able = lenses.filter((lens) => !unfinished.some((failure) => failure.lens === lens));
    for (const answer of await allFinished(able.map((lens) => hunt(review, lens, round, verdicts)))) {
      if ('candidates' in answer) passes.push(answer);
      else (answer.isOutage ? failures : unfinished).push({ lens: answer.lens, reason: answer.reason });
    }
    // The last round also takes what an earlier attempt raised in rounds that the settings no longer ask for.
    const kept = journal.raisedIn(round, round < dryRounds ? round : Number.POSITIVE_INFINITY);
    const answered = passes.flatMap((pass) => (pass.round === round ? pass.candidates : []));
    const { notes, claims } = sortOut([...answered, ...kept], round, verdicts);
    verdicts.push(...notes);
    waiting = unsettled(review, claims);
    return failures.length > 0 ? { type: 'lens.failed' } : { type: 'lenses.answered', candidates: waiting.length };
  };
  const judgeAll = async (round: number): Promise<ReviewEvent> => {
    const causes = await groupByCause(review, waiting);
    runs += causes.length;
    if (runs > maxRuns) return { type: 'ceiling.reached' };
    const judged = await verifyAll(review, causes, round);
    if ('reason' in judged) {
      failures.push(judged);
      return { type: 'verifier.failed' };
    }
    verdicts.push(...judged);
    return { type: 'verifiers.voted', survivors: judged.filter(holds).length };
  };
  while (loop.status === 'active') {
    const event = await (loop.hasTag('hunts') ? huntAll : judgeAll)(loop.context.round);
    [loop] = transition(reviewLoopMachine, loop, host.signal?.aborted ? { type: 'aborted' } : event);
  }
  return {
    isDry: loop.hasTag('passed'),
    rounds: loop.context.round,
    passes,
    verdicts,
    notes: verdicts.filter(isPassedOn).map(noteOf),
    faults: verdicts.filter(holds),
    failures,
    unfinished,
    waiting: dedupe(waiting),
    ...(loop.hasTag('asksFirst') && { tooManyRuns: runs }),
  };
}

function record(ws: Workspace, active: ActiveTicket, verdict: ReviewVerdict, all: readonly Candidate[]): void {
  const { file, line_start, lens, pattern, title } = verdict.cause[0];
  // Lines move between reviews, so findings of one name are told apart by their order in the file.
  const order = all.filter(
    ({ line_start: line, ...other }) => isSameFinding(other, { file, title }) && line < line_start,
  ).length;
  const identity = { ticket: active.ticket.id, key: findingKey({ file, title, line_start: order }) };
  const finding = { file, line: line_start || 1, category: lens, severity: gradeOf(verdict) };
  // The findings file is tracked, so it refuses text that looks like a secret. A plainer description then serves.
  const refusals = [pattern, title, `a ${lens} fault whose description could not be stored`]
    .values()
    .map((desc) => attempt(() => recordFinding(ws, { ...finding, desc: oneLine(desc, 600) }, identity)));
  if (!refusals.some(({ error }) => error === undefined))
    throw new Error(`The finding "${title}" could not be recorded.`);
}

/** Gives a review's faults their ids, and adds them to the file that lessons are made from. */
export function recordFindings(ws: Workspace, active: ActiveTicket, { faults, passes }: Review): OpenFinding[] {
  const { findingLog, dismissals } = active.snapshot.context;
  const raised = dedupe(passes.flatMap((pass) => pass.candidates));
  for (const fault of faults) record(ws, active, fault, raised);
  const dismissed = dismissals.map(({ finding }) => finding.id);
  return numbered(faults, findingLog, dismissed);
}
