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
} from '../repo/index.ts';
import { findingsOf } from '../ticket/index.ts';
import { historyBrief, roundBrief } from './briefs.ts';
import { addTokens, ask, NO_TOKENS, ProviderError } from './child.ts';
import {
  ANSWER_SCHEMA,
  type Candidate,
  dedupe,
  type Fault,
  faultsOf,
  findingKey,
  gradeOf,
  holds,
  isNote,
  isSameFinding,
  noteOf,
  numbered,
  type ReviewVerdict,
  readFindings,
  withoutDismissed,
} from './findings.ts';
import { recordFinding } from './findings-file.ts';
import type { ReviewRun } from './review-run.ts';
import { lensPrompts } from './subject.ts';
import { allFinished, verify } from './verifier.ts';

/** The diff since the last review may take this many characters for each token of a lens's window. */
const SINCE_CHARS_PER_TOKEN = 0.25;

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
  readonly isDry: boolean;
  readonly rounds: number;
  readonly passes: readonly Pass[];
  readonly verdicts: readonly ReviewVerdict[];
  readonly notes: readonly Note[];
  /** Empty unless the review came to its end. */
  readonly faults: readonly Fault[];
  readonly failures: readonly Failure[];
  /** The candidates that the next attempt takes up, where this one was inconclusive. */
  readonly waiting: readonly Candidate[];
}

function hunt(
  review: ReviewRun,
  lens: Lens,
  round: number,
  verdicts: readonly ReviewVerdict[],
): Promise<Pass | Failure> {
  const { host, active, models, subject, since, journal, track } = review;
  const model = loadSettings(host.ws).review.models[lens];
  return track(`${lens} lens`, async (check) => {
    let pass: Pass = { round, lens, candidates: [], model: '' };
    try {
      const window = models.contextWindow(model);
      const history = historyBrief(findingsOf(active.snapshot.context), since, window * SINCE_CHARS_PER_TOKEN);
      const tail = joinBlocks(history, roundBrief(round, verdicts));
      for (const prompt of lensPrompts(subject, window)) {
        check.note(`round ${round}`);
        const charter = `adlc-prosecutor-${lens}`;
        const question = { charter, prompt, tail, schema: ANSWER_SCHEMA, read: readFindings, model };
        const answer = await journal.once([question], async () => {
          const { value, ...cost } = await ask(models, question, host.signal);
          const candidates = value.map((finding) => ({ ...finding, lens }));
          journal.raise(round, candidates);
          return { candidates, ...cost };
        });
        const candidates = [...pass.candidates, ...answer.candidates];
        pass = { ...pass, candidates, tokens: addTokens(pass.tokens ?? NO_TOKENS, answer.tokens), model: answer.model };
      }
    } catch (error) {
      check.markFailed(messageOf(error));
      return { lens, reason: messageOf(error) };
    }
    check.note(`round ${round}: ${plural(pass.candidates.length, 'candidate')}`);
    return pass;
  });
}

function verifyAll(
  review: ReviewRun,
  candidates: readonly Candidate[],
  round: number,
): Promise<ReviewVerdict[] | Failure> {
  return review.track('verifiers', async (check) => {
    let survivors = 0;
    const tally = (): string => `round ${round}: ${survivors} of ${candidates.length} survive`;
    const work = candidates.map(async (candidate) => {
      const verdict = await verify(review, candidate, round);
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

export async function prosecute(review: ReviewRun): Promise<Review> {
  const { host, active, lenses, dryRounds, journal } = review;
  const dismissed = active.snapshot.context.dismissals.map(({ finding }) => finding);
  const failures: Failure[] = [];
  const passes: Pass[] = [];
  const verdicts: ReviewVerdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds });
  let waiting: Candidate[] = [];
  while (loop.status === 'active') {
    const { round } = loop.context;
    let event: ReviewEvent;
    if (loop.hasTag('hunts')) {
      const answers = await allFinished(lenses.map((lens) => hunt(review, lens, round, verdicts)));
      const answered = answers.filter((answer) => 'candidates' in answer);
      failures.push(...answers.filter((answer) => 'reason' in answer));
      passes.push(...answered);
      // The last round also takes what an earlier attempt raised in rounds that the settings no longer ask for.
      const kept = journal.raisedIn(round, round < dryRounds ? round : Number.POSITIVE_INFINITY);
      const raised = dedupe([...answered.flatMap((pass) => pass.candidates), ...kept]);
      const notes = raised.filter(({ severity }) => severity === 'note');
      verdicts.push(...notes.map((candidate) => ({ round, candidate, votes: [] })));
      waiting = withoutDismissed(
        raised.filter(({ severity }) => severity !== 'note'),
        dismissed,
      );
      event = failures.length > 0 ? { type: 'lens.failed' } : { type: 'lenses.answered', candidates: waiting.length };
    } else {
      const judged = await verifyAll(review, waiting, round);
      if ('reason' in judged) {
        failures.push(judged);
        event = { type: 'verifier.failed' };
      } else {
        verdicts.push(...judged);
        event = { type: 'verifiers.voted', survivors: judged.filter(holds).length };
      }
    }
    [loop] = transition(reviewLoopMachine, loop, host.signal?.aborted ? { type: 'aborted' } : event);
  }
  const raised = passes.flatMap((pass) => pass.candidates);
  const notes = faultsOf(verdicts.filter(isNote)).map((fault) => noteOf(fault, raised));
  const faults = faultsOf(verdicts.filter(holds));
  const isDry = loop.hasTag('passed');
  return { isDry, rounds: loop.context.round, passes, verdicts, notes, faults, failures, waiting };
}

function record({ host: { ws }, active }: ReviewRun, [lead]: Fault, all: readonly Candidate[]): void {
  const { file, line_start, lens, pattern, title } = lead.candidate;
  // Lines move between reviews, so findings of one name are told apart by their order in the file.
  const order = all.filter(
    ({ line_start: line, ...other }) => isSameFinding(other, { file, title }) && line < line_start,
  ).length;
  const identity = { ticket: active.ticket.id, key: findingKey({ file, title, line_start: order }) };
  const finding = { file, line: line_start || 1, category: lens, severity: gradeOf(lead) };
  // The findings file is tracked, so it refuses text that looks like a secret. A plainer description then serves.
  const refusals = [pattern, title, `a ${lens} fault whose description could not be stored`]
    .values()
    .map((desc) => attempt(() => recordFinding(ws, { ...finding, desc: oneLine(desc, 600) }, identity)));
  if (!refusals.some(({ error }) => error === undefined))
    throw new Error(`The finding "${title}" could not be recorded.`);
}

/** Gives a review's faults their ids, and adds them to the file that lessons are made from. */
export function recordFindings(run: ReviewRun, { faults, passes }: Review): OpenFinding[] {
  const { findingLog, dismissals } = run.active.snapshot.context;
  const raised = passes.flatMap((pass) => pass.candidates);
  for (const fault of faults) record(run, fault, dedupe(raised));
  const dismissed = dismissals.map(({ finding }) => finding.id);
  return numbered(faults, raised, findingLog, dismissed);
}
