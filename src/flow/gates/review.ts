import { lastDryReview, reviewedFiles } from '../../proof/history.ts';
import { changedSince } from '../../proof/patch.ts';
import { reviewEvidence } from '../../proof/review-record.ts';
import { AdlcError } from '../../repo/errors.ts';
import { isAncestor, requireCommit } from '../../repo/git.ts';
import type { Host, Models } from '../../repo/host.ts';
import { hasOwnDryRounds, LENSES, loadSettings } from '../../repo/settings.ts';
import { fenced } from '../../repo/text.ts';
import { prosecute, recordFindings } from '../../review/prosecute.ts';
import { Journal } from '../../review/review-journal.ts';
import { sinceLastReview } from '../../review/review-last-review.ts';
import { isProseAlone } from '../../review/review-prose.ts';
import type { ReviewRun } from '../../review/review-run.ts';
import { proofsOf } from '../../review/review-verdicts.ts';
import { subjectOf } from '../../review/subject.ts';
import { type Change, changeOf } from '../../ticket/candidate.ts';
import { isBoundTo } from '../../ticket/history.ts';
import { entriesFor, readLedger } from '../../ticket/ledger.ts';
import { describeNote } from '../../ticket/ticket-text.ts';
import type { GateRun, PhaseGate } from './gate-run.ts';
import { proverFor, writeProofs } from './gates-proof.ts';

/** A base can widen the review. It cannot narrow it, or the model could choose what is looked at. */
function changeUnderReview({ ws, active, widerBase }: GateRun): Promise<Change> {
  const own = active.snapshot.context.base;
  const commit = widerBase && requireCommit(ws, widerBase);
  const widens = commit && own?.commit && isAncestor(ws, commit, own.commit);
  return changeOf(ws, active, widens ? commit : undefined);
}

export function requireModels({ models }: Host): Models {
  if (models) return models;
  throw new AdlcError(
    'The review needs a model. Run it in pi, or record one made elsewhere with `adlc-pi prosecute --input`.',
  );
}

/**
 * After the person has sent back work that had a dry review, the paths that have changed since that review.
 * Undefined where the whole change needs its review: there was none, or it answered another request.
 */
async function followUpPaths({ ws, active, widerBase }: GateRun, change: Change): Promise<string[] | undefined> {
  const { ticket, steps } = active;
  const wasOnlySentBack = active.snapshot.context.sinceDryReview === 'sentBack';
  const entries = entriesFor(readLedger(ws), ticket.id);
  const last = wasOnlySentBack && !widerBase ? lastDryReview(entries, steps) : undefined;
  if (!last || !isBoundTo(ticket, last.ticketHash, entries) || (last.proseOnly && !isProseAlone(change)))
    return undefined;
  return changedSince(ws, reviewedFiles(ws, last), change);
}

export const reviewGate: PhaseGate = async (run) => {
  const { ws, active, host } = run;
  const models = requireModels(host);
  const change = await changeUnderReview(run);
  if (change.paths.length === 0) {
    throw new AdlcError(
      'Nothing has changed since the ticket began, so there is nothing to review. If the work was committed earlier, pass the commit before it as `base`. To build, the person runs /adlc-rollback P4.',
    );
  }
  const followUp = await followUpPaths(run, change);
  const subject = await subjectOf(ws, active, change, followUp);
  const { dryRounds, maxRounds } = loadSettings(ws).review;
  const isProse = isProseAlone(change) && !hasOwnDryRounds(ws);
  const journal = new Journal(ws, active.ticket.id, change.revision);
  const reviewRun: ReviewRun = {
    host,
    active,
    subject,
    journal,
    ...(isProse ? { lenses: ['diff'], dryRounds: 1 } : { lenses: LENSES, dryRounds: followUp ? 1 : dryRounds }),
    since: await sinceLastReview(ws, active, change),
    prover: proverFor(run, change, journal),
    models,
    track: (name, body) => run.check(name, body),
  };
  const review = await prosecute(reviewRun);
  for (const failure of review.failures) run.holds.push({ kind: 'review-inconclusive', ...failure });
  if (!review.isDry && review.faults.length === 0) {
    if (review.waiting.length > 0)
      run.holds.push({
        kind: 'candidates-kept',
        candidates: review.waiting.map(({ file, line_start, title }) => ({ file, line: line_start, title })),
      });
    return undefined;
  }
  const notes = review.notes.length > 0 ? review.notes : undefined;
  const proofs = review.faults.flatMap(proofsOf);
  // A finding stands whatever has changed meanwhile. A proof does not, and its path may no longer be free.
  if ((review.isDry || proofs.length > 0) && (await changeOf(ws, active)).revision !== change.revision)
    throw new AdlcError('The code changed during the review, so the review does not count.');
  const afterwards = (): string => {
    journal.discard();
    return notes
      ? `Notes, which hold nothing and need no change. The person sees them at acceptance.\n${fenced('The notes', notes.map(describeNote).join('\n'))}`
      : '';
  };
  if (!review.isDry) {
    const findings = recordFindings(reviewRun, review);
    const joined = proofs.length > 0 ? writeProofs(run, proofs) : undefined;
    return {
      event: { type: 'review.found', findings, maxRounds, notes, joined },
      result: { kind: 'findings', findings },
      afterwards,
    };
  }
  const { unread } = subject;
  const facts = { isProse, followsUp: followUp !== undefined, unread };
  return {
    event: { type: 'review.dry', revision: change.revision, notes },
    result: { gate: 'review', rounds: review.rounds, files: change.paths.length, unread, isProse },
    evidence: { review: await reviewEvidence(ws, active, change, subject, review, facts) },
    afterwards,
  };
};
