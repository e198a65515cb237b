// Drives the review-loop machine with real lenses and verifiers.

import { initialTransition, transition } from 'xstate';
import { type ReviewEvent, reviewLoopMachine } from '../../machines/review-loop.ts';
import type { OpenFinding } from '../../machines/vocabulary.ts';
import { attempt, messageOf } from '../base/errors.ts';
import { oneLine, plural } from '../base/text.ts';
import { recordFinding } from '../lessons/findings-file.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import type { Host, Models, Tokens } from '../workspace/host.ts';
import { LENSES, type Lens, loadSettings } from '../workspace/settings.ts';
import { addTokens, ask, NO_TOKENS } from './child.ts';
import {
  dedupe,
  FINDINGS_SCHEMA,
  type Finding,
  findingKey,
  isSameFinding,
  readFindings,
  readVote,
  survives,
  VOTE_SCHEMA,
  type Vote,
  withoutDismissed,
} from './findings.ts';
import { lensPrompts, type Subject, verifierPrompt } from './subject.ts';

const VERIFIED_AT_ONCE = 8;

export interface Candidate extends Finding {
  readonly lens: Lens;
}

export interface Pass {
  readonly round: number;
  readonly lens: Lens;
  readonly candidates: readonly Candidate[];
  readonly tokens?: Tokens;
  readonly model: string;
}

export interface Verdict {
  readonly round: number;
  readonly candidate: Candidate;
  readonly votes: readonly Vote[];
}

export interface Review {
  readonly isDry: boolean;
  readonly rounds: number;
  readonly passes: readonly Pass[];
  readonly verdicts: readonly Verdict[];
  readonly survivors: readonly OpenFinding[];
  readonly failures: readonly LensFailure[];
}

/** One line of a gate's checklist, while it runs. */
export interface Progress {
  note(detail: string): void;
  markFailed(detail: string): void;
}

interface LensFailure {
  readonly lens: Lens;
  readonly reason: string;
}

export interface ReviewRun {
  readonly host: Host;
  readonly active: ActiveTicket;
  readonly models: Models;
  readonly subject: Subject;
  track<T>(name: string, body: (progress: Progress) => Promise<T>): Promise<T>;
}

function hunt({ host, models, subject, track }: ReviewRun, lens: Lens, round: number): Promise<Pass | LensFailure> {
  const model = loadSettings(host.ws).review.models[lens];
  return track(`${lens} lens`, async (check) => {
    let pass: Pass = { round, lens, candidates: [], model: '' };
    try {
      for (const prompt of lensPrompts(subject, models.contextWindow(model))) {
        check.note(`round ${round}`);
        const answer = await ask(
          models,
          { charter: `adlc-prosecutor-${lens}`, prompt, schema: FINDINGS_SCHEMA, read: readFindings, model },
          host.signal,
        );
        const candidates = [...pass.candidates, ...answer.value.map((finding) => ({ ...finding, lens }))];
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

async function vote({ host, models, subject }: ReviewRun, candidate: Candidate): Promise<Vote[]> {
  const { verifiers, models: named } = loadSettings(host.ws).review;
  const prompt = verifierPrompt(subject, candidate, models.contextWindow(named.verifier));
  const question = {
    charter: 'adlc-prosecutor-verifier',
    prompt,
    schema: VOTE_SCHEMA,
    read: readVote,
    model: named.verifier,
  };
  const answers = await Promise.allSettled(Array.from({ length: verifiers }, () => ask(models, question, host.signal)));
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value.value : []));
}

function record({ host: { ws }, active }: ReviewRun, candidate: Candidate, round: readonly Candidate[]): void {
  const { file, line_start, lens, severity, pattern, title } = candidate;
  // Lines move between reviews, so findings of one name are told apart by their order in the file.
  const order = round.filter((other) => isSameFinding(other, candidate) && other.line_start < line_start).length;
  const identity = { ticket: active.ticket.id, key: findingKey({ file, title, line_start: order }) };
  // The findings file is tracked, so it refuses text that looks like a secret. A plainer description then serves.
  const refusals = [pattern, title, `a ${lens} fault whose description could not be stored`]
    .values()
    .map((desc) =>
      attempt(() =>
        recordFinding(
          ws,
          { file, line: line_start || 1, category: lens, severity, desc: oneLine(desc, 600) },
          identity,
        ),
      ),
    );
  if (!refusals.some(({ error }) => error === undefined))
    throw new Error(`The finding "${title}" could not be recorded.`);
}

function verify(review: ReviewRun, candidates: readonly Candidate[], round: number): Promise<Verdict[]> {
  return review.track('verifiers', async (check) => {
    const verdicts: Verdict[] = [];
    const survivors = (): number => verdicts.filter(({ votes }) => survives(votes)).length;
    const tally = (): string => `round ${round}: ${survivors()} of ${candidates.length} survive`;
    const queue = candidates.entries();
    const work = async (): Promise<void> => {
      for (const [index, candidate] of queue) {
        const votes = await vote(review, candidate);
        if (review.host.signal?.aborted) return;
        if (survives(votes)) record(review, candidate, candidates);
        verdicts[index] = { round, candidate, votes };
        check.note(tally());
      }
    };
    await Promise.all(Array.from({ length: VERIFIED_AT_ONCE }, work));
    if (survivors() > 0) check.markFailed(tally());
    return verdicts;
  });
}

/** A finding that an earlier review of this ticket had keeps its id. */
function numbered({ active }: ReviewRun, survivors: readonly Verdict[]): OpenFinding[] {
  const earlier = active.steps.flatMap(({ event }) => (event.type === 'review.found' ? event.findings : []));
  let highest = earlier.reduce((most, { id }) => Math.max(most, Number(id.slice(1))), 0);
  const taken = new Set(active.snapshot.context.dismissals.map(({ finding }) => finding.id));
  return survivors.map(({ candidate, votes }) => {
    const sameName = earlier.filter((finding) => isSameFinding(finding, candidate) && !taken.has(finding.id));
    const [nearest] = sameName.sort(
      (a, b) => Math.abs(a.line - candidate.line_start) - Math.abs(b.line - candidate.line_start),
    );
    const id = nearest?.id ?? `F${++highest}`;
    taken.add(id);
    const { lens, severity, file, line_start, title, body, recommendation } = candidate;
    const repro = votes.find(({ real }) => real)?.repro;
    const advice = oneLine([body, recommendation, repro && `Repro: ${repro}`].filter(Boolean).join(' '), 1200);
    return { id, lens, severity, file, line: line_start, title, advice, verified: votes.length > 0 };
  });
}

export async function prosecute(review: ReviewRun): Promise<Review> {
  const { host, active } = review;
  const failures: LensFailure[] = [];
  const { dismissals } = active.snapshot.context;
  const passes: Pass[] = [];
  const verdicts: Verdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds: loadSettings(host.ws).review.dryRounds });
  let candidates: Candidate[] = [];
  while (loop.status === 'active') {
    const { round } = loop.context;
    let event: ReviewEvent;
    if (loop.hasTag('hunts')) {
      const answers = await Promise.all(LENSES.map((lens) => hunt(review, lens, round)));
      const answered = answers.filter((answer) => 'candidates' in answer);
      failures.push(...answers.filter((answer) => 'reason' in answer));
      passes.push(...answered);
      candidates = withoutDismissed(
        dedupe(answered.flatMap((pass) => pass.candidates)),
        dismissals.map(({ finding }) => finding),
      );
      event =
        answered.length < LENSES.length
          ? { type: 'lens.failed' }
          : { type: 'lenses.answered', candidates: candidates.length };
    } else {
      const judged = await verify(review, candidates, round);
      verdicts.push(...judged);
      event = { type: 'verifiers.voted', survivors: judged.filter(({ votes }) => survives(votes)).length };
    }
    [loop] = transition(reviewLoopMachine, loop, host.signal?.aborted ? { type: 'aborted' } : event);
  }
  const survivors = numbered(
    review,
    verdicts.filter(({ votes }) => survives(votes)),
  );
  return { isDry: loop.hasTag('passed'), rounds: loop.context.round, passes, verdicts, survivors, failures };
}
