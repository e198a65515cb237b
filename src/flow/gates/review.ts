// The P5 gate: the review.

import { changedSince, lastDryReview, reviewEvidence, reviewedFiles } from '../../proof/index.ts';
import {
  AdlcError,
  fenced,
  type Host,
  hasOwnDryRounds,
  isAncestor,
  joinBlocks,
  type Lens,
  loadSettings,
  requireCommit,
} from '../../repo/index.ts';
import {
  cheapestForm,
  forgetShown,
  Journal,
  keepShown,
  kindOfChange,
  LENSES_FOR,
  MAX_UNASKED_RUNS,
  prosecute,
  type Review,
  recordFindings,
  type Subject,
  sinceLastReview,
  subjectOf,
} from '../../review/index.ts';
import {
  type ActiveTicket,
  type Change,
  changeOf,
  describeNote,
  entriesFor,
  isBoundTo,
  readLedger,
} from '../../ticket/index.ts';
import type { GateRun, GateStep, PhaseGate } from './gate-run.ts';
import { proverFor, writeProofs } from './prover.ts';

/** A base can widen the review. It cannot narrow it, or the model could choose what is looked at. */
function changeUnderReview({ ws, active, widerBase }: GateRun): Promise<Change> {
  const own = active.snapshot.context.base;
  const commit = widerBase && requireCommit(ws, widerBase);
  const widens = commit && own?.commit && isAncestor(ws, commit, own.commit);
  return changeOf(ws, active, widens ? commit : undefined);
}

const needsModel = (): AdlcError =>
  new AdlcError(
    'The review needs a model. Run it in pi, or record one made elsewhere with `adlc-pi prosecute --input`.',
  );

/** A question that a review has left can be answered with none. */
export function requireModels({ models }: Host, { snapshot }: ActiveTicket): void {
  if (!models && snapshot.context.holds.length === 0) throw needsModel();
}

/**
 * After the person has sent back work that had a dry review, the paths that have changed since that review.
 * Undefined where the whole change needs its review: there was none, it had fewer lenses, or it answered another request.
 */
async function reworkedPaths(
  { ws, active, widerBase }: GateRun,
  change: Change,
  lenses: readonly Lens[],
): Promise<string[] | undefined> {
  const { ticket, steps } = active;
  const wasOnlySentBack = active.snapshot.context.sinceDryReview === 'sentBack';
  const entries = entriesFor(readLedger(ws), ticket.id);
  const last = wasOnlySentBack && !widerBase ? lastDryReview(entries, steps) : undefined;
  if (!last || !isBoundTo(ticket, last.ticketHash, entries)) return undefined;
  if (last.rounds !== null && lenses.some((lens) => !last.lenses.includes(lens))) return undefined;
  return changedSince(ws, reviewedFiles(ws, last), change);
}

/** A yes to a number of runs leaves the usual room above it, so that a few verifiers more need no second one. */
function allowedRuns({ snapshot }: ActiveTicket): number {
  const agreed = snapshot.context.waivers.map(({ key }) => Number(/^review-runs:(\d+)$/.exec(key)?.[1] ?? 0));
  return MAX_UNASKED_RUNS + Math.max(0, ...agreed);
}

function describePassedOn({ notes }: Review): string {
  if (notes.length === 0) return '';
  return joinBlocks(
    'These hold nothing and need no change. They go into the report.',
    fenced('Follow-ups and notes', notes.map(describeNote).join('\n')),
  );
}

/** For a review that did not come to its end. */
function holdInconclusive({ holds }: GateRun, { failures, waiting, tooManyRuns }: Review): undefined {
  const candidates = waiting.map(({ file, line_start, title }) => ({ file, line: line_start, title }));
  for (const failure of failures) holds.push({ kind: 'review-inconclusive', ...failure });
  if (tooManyRuns) holds.push({ kind: 'review-costly', runs: tooManyRuns });
  else if (candidates.length > 0) holds.push({ kind: 'candidates-kept', candidates });
}

function sendBack(run: GateRun, review: Review, journal: Journal, shown: Subject | undefined): GateStep {
  const { ws, active } = run;
  const findings = recordFindings(ws, active, review);
  const proofs = review.faults.flatMap(({ proof }) => proof ?? []);
  const joined = proofs.length > 0 ? writeProofs(run, proofs) : undefined;
  const notes = review.notes.length > 0 ? review.notes : undefined;
  return {
    event: { type: 'review.found', findings, maxRounds: loadSettings(ws).review.maxRounds, notes, joined },
    result: { kind: 'findings', findings },
    afterwards: (moved) => {
      journal.discard();
      if (shown) keepShown(ws, moved, shown);
      return describePassedOn(review);
    },
  };
}

export const reviewGate: PhaseGate = async (run) => {
  const { ws, active, host } = run;
  const { models } = host;
  requireModels(host, active);
  const change = await changeUnderReview(run);
  if (change.paths.length === 0) {
    throw new AdlcError(
      'Nothing has changed since the ticket began, so there is nothing to review. If the work was committed earlier, pass the commit before it as `base`. To build, the person runs /adlc-rollback P4.',
    );
  }
  const kind = hasOwnDryRounds(ws) ? 'code' : kindOfChange(change);
  const lenses = LENSES_FOR[kind];
  const reworked = await reworkedPaths(run, change, lenses);
  const since = await sinceLastReview(ws, active, change, reworked);
  const subject = await cheapestForm(ws, active, change, await subjectOf(ws, active, change, since, reworked));
  const journal = new Journal(ws, active.ticket.id, change.revision);
  const review = models
    ? await prosecute({
        host,
        active,
        models,
        subject,
        since,
        lenses,
        dryRounds: kind === 'code' && !reworked ? loadSettings(ws).review.dryRounds : 1,
        maxRuns: allowedRuns(active),
        journal,
        prover: proverFor(run, change, journal),
        track: (name, body) => run.check(name, body),
      })
    : journal.outcome<Review>();
  if (!review) throw needsModel();
  if (review.tooManyRuns || (review.isDry && review.unfinished.length > 0)) journal.keepOutcome(review);
  if (!review.isDry && review.faults.length === 0) return holdInconclusive(run, review);

  // A finding stands whatever has changed meanwhile. A proof does not, and its path may no longer be free.
  const hasChanged = (await changeOf(ws, active)).revision !== change.revision;
  if (hasChanged && (review.isDry || review.faults.some(({ proof }) => proof)))
    throw new AdlcError('The code changed during the review, so the review does not count.');
  if (!review.isDry) return sendBack(run, review, journal, hasChanged ? undefined : subject);

  for (const { lens, reason } of review.unfinished)
    await run.check(`${lens} lens`, ({ hold }) =>
      hold({ kind: 'reviewer-unfinished', lens, reason, revision: change.revision }),
    );
  const evidence = await reviewEvidence(ws, active, change, subject, review, {
    kind,
    followsUp: reworked !== undefined,
  });
  return {
    event: { type: 'review.dry', revision: change.revision, notes: review.notes.length > 0 ? review.notes : undefined },
    result: {
      gate: 'review',
      rounds: review.rounds,
      files: change.paths.length,
      unread: subject.unread,
      lenses: evidence.lenses,
      of: kind,
    },
    evidence: { review: evidence },
    afterwards: () => {
      journal.discard();
      forgetShown(ws, active);
      return describePassedOn(review);
    },
  };
};
