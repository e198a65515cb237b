// Drives the review-loop machine with real lenses and verifiers.

import { initialTransition, transition } from 'xstate';
import { type ReviewEvent, reviewLoopMachine } from '../../machines/review-loop.ts';
import type { OpenFinding } from '../../machines/vocabulary.ts';
import { attempt, messageOf } from '../base/errors.ts';
import { oneLine, plural } from '../base/text.ts';
import { recordFinding } from '../lessons/findings-file.ts';
import type { GateRun } from '../lifecycle/gate-run.ts';
import type { Models, Tokens } from '../workspace/host.ts';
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
}

interface Court {
  readonly run: GateRun;
  readonly models: Models;
  readonly subject: Subject;
}

function hunt({ run, models, subject }: Court, lens: Lens, round: number): Promise<Pass | undefined> {
  const model = loadSettings(run.ws).review.models[lens];
  return run.check(`${lens} lens`, async (check) => {
    let pass: Pass = { round, lens, candidates: [], model: '' };
    try {
      for (const prompt of lensPrompts(subject, models.contextWindow(model))) {
        check.note(`round ${round}`);
        const answer = await ask(
          models,
          { charter: `adlc-prosecutor-${lens}`, prompt, schema: FINDINGS_SCHEMA, read: readFindings, model },
          run.host.signal,
        );
        const candidates = [...pass.candidates, ...answer.value.map((finding) => ({ ...finding, lens }))];
        pass = { ...pass, candidates, tokens: addTokens(pass.tokens ?? NO_TOKENS, answer.tokens), model: answer.model };
      }
    } catch (error) {
      check.fail(
        `The round is inconclusive: the ${lens} lens failed: ${messageOf(error)}. Try again with adlc_prosecute.`,
      );
      return undefined;
    }
    check.note(`round ${round}: ${plural(pass.candidates.length, 'candidate')}`);
    return pass;
  });
}

async function vote({ run, models, subject }: Court, candidate: Candidate): Promise<Vote[]> {
  const { verifiers, models: named } = loadSettings(run.ws).review;
  const prompt = verifierPrompt(subject, candidate, models.contextWindow(named.verifier));
  const question = {
    charter: 'adlc-prosecutor-verifier',
    prompt,
    schema: VOTE_SCHEMA,
    read: readVote,
    model: named.verifier,
  };
  const answers = await Promise.allSettled(
    Array.from({ length: verifiers }, () => ask(models, question, run.host.signal)),
  );
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? answer.value.value : []));
}

function record({ ws, active }: GateRun, candidate: Candidate, round: readonly Candidate[]): void {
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

function verify(court: Court, candidates: readonly Candidate[], round: number): Promise<Verdict[]> {
  return court.run.check('verifiers', async (check) => {
    const verdicts: Verdict[] = [];
    const survivors = (): number => verdicts.filter(({ votes }) => survives(votes)).length;
    const tally = (): string => `round ${round}: ${survivors()} of ${candidates.length} survive`;
    const queue = candidates.entries();
    const work = async (): Promise<void> => {
      for (const [index, candidate] of queue) {
        const votes = await vote(court, candidate);
        if (court.run.host.signal?.aborted) return;
        if (survives(votes)) record(court.run, candidate, candidates);
        verdicts[index] = { round, candidate, votes };
        check.note(tally());
      }
    };
    await Promise.all(Array.from({ length: VERIFIED_AT_ONCE }, work));
    if (survivors() > 0) check.setback(tally());
    return verdicts;
  });
}

/** A finding that an earlier review of this ticket had keeps its id. */
function numbered({ active }: GateRun, survivors: readonly Verdict[]): OpenFinding[] {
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

export async function prosecute(run: GateRun, models: Models, subject: Subject): Promise<Review> {
  const court = { run, models, subject };
  const { dismissals } = run.active.snapshot.context;
  const passes: Pass[] = [];
  const verdicts: Verdict[] = [];
  let [loop] = initialTransition(reviewLoopMachine, { dryRounds: loadSettings(run.ws).review.dryRounds });
  let candidates: Candidate[] = [];
  while (loop.status === 'active') {
    const { round } = loop.context;
    let event: ReviewEvent;
    if (loop.hasTag('hunts')) {
      const settled = await Promise.allSettled(LENSES.map((lens) => hunt(court, lens, round)));
      const answered = settled.flatMap((pass) => (pass.status === 'fulfilled' && pass.value) || []);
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
      const judged = await verify(court, candidates, round);
      verdicts.push(...judged);
      event = { type: 'verifiers.voted', survivors: judged.filter(({ votes }) => survives(votes)).length };
    }
    [loop] = transition(reviewLoopMachine, loop, run.host.signal?.aborted ? { type: 'aborted' } : event);
  }
  if (run.host.signal?.aborted)
    run.failures.splice(0, Number.POSITIVE_INFINITY, 'The review was aborted. Nothing passed.');
  const survivors = numbered(
    run,
    verdicts.filter(({ votes }) => survives(votes)),
  );
  return { isDry: loop.hasTag('passed'), rounds: loop.context.round, passes, verdicts, survivors };
}
