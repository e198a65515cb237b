// The review: lenses, verifiers, the gates that a model judges, and the lessons made from findings that recur.

export { outcomeOf } from './briefs.ts';
export {
  ask,
  coldstartPrompt,
  describeGap,
  type Gap,
  gapAsNote,
  isBlocking,
  type JudgedGate,
  jsonIn,
  judge,
  mergeAnswers,
  premortemPrompt,
  promptOnly,
  railAuditPrompt,
  readCharter,
} from './child.ts';
export {
  answerSchema,
  type Candidate,
  findingKey,
  type Proof,
  proofsOf,
  type TestFile,
  wholeSentences,
} from './findings.ts';
export { bankedLessons, recordFinding } from './findings-file.ts';
export {
  bankLessons,
  type Cluster,
  clusterFindings,
  describeCluster,
  mineRejections,
  screenLessons,
} from './lessons.ts';
export { findSkillRot, isMaintenanceDue, maintain } from './maintenance.ts';
export { plainDiff, renderPatches } from './patch.ts';
export { prosecute, type Review, recordFindings } from './prosecute.ts';
export { READING_TOOLS } from './reading-tools.ts';
export { Journal, type Progress, type Prover, type ReviewRun, type Trial, TurnTaking } from './review-run.ts';
export { isProseAlone, type Subject, sinceLastReview, subjectOf } from './subject.ts';
export { tallyRounds } from './tally.ts';
