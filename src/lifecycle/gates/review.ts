import { AdlcError } from '../../base/errors.ts';
import { isAncestor, requireCommit } from '../../git/git.ts';
import { reviewEvidence } from '../../record/review-files.ts';
import { isBinaryPatch } from '../../review/patch.ts';
import { prosecute } from '../../review/prosecute.ts';
import { subjectOf } from '../../review/subject.ts';
import { type Change, changeOf, scan } from '../../state/change.ts';
import type { Host, Models } from '../../workspace/host.ts';
import { loadSettings } from '../../workspace/settings.ts';
import type { GateRun, PhaseGate } from '../gate-run.ts';

/** A base can widen the review. It cannot narrow it, or the model could choose what is looked at. */
function changeUnderReview({ ws, active, widerBase }: GateRun): Promise<Change> {
  const own = active.snapshot.context.base;
  const commit = widerBase && requireCommit(ws, widerBase);
  const widens = commit && own?.commit && isAncestor(ws, commit, own.commit);
  return changeOf(ws, active, widens ? { commit, overlay: null, at: own.at } : undefined);
}

export function requireModels({ models }: Host): Models {
  if (models) return models;
  throw new AdlcError(
    'The review needs a model. Run it in pi, or record one made elsewhere with `adlc-pi prosecute --input`.',
  );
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
  const subject = await subjectOf(ws, active, change);
  const review = await prosecute({
    host,
    active,
    subject,
    models,
    track: (name, body) => run.check(name, body),
  });
  for (const failure of review.failures) run.holds.push({ kind: 'review-inconclusive', ...failure });
  const findings = review.survivors;
  if (findings.length > 0) {
    const { maxRounds } = loadSettings(ws).review;
    return { event: { type: 'review.found', findings, maxRounds }, result: { kind: 'findings', findings } };
  }
  if (!review.isDry) return undefined;
  const unread = subject.paths.filter((_, index) => isBinaryPatch(subject.patches[index] ?? ''));
  if ((await scan(ws)).revision !== change.revision)
    throw new AdlcError('The code changed during the review, so the review does not count.');
  return {
    event: { type: 'review.dry', revision: change.revision },
    result: { gate: 'review', rounds: review.rounds, files: change.paths.length, unread },
    evidence: await reviewEvidence(ws, active, change, subject, review),
  };
};
