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
  type TestFile,
  type Trial,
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
export { type ChangeKind, kindOfChange, LENSES_FOR, MAX_UNASKED_RUNS } from './proportion.ts';
export { prosecute, type Review, recordFindings } from './prosecute.ts';
export { READING_TOOLS } from './reading-tools.ts';
export { Journal, type Progress, type Prover, type ReviewRun, TurnTaking } from './review-run.ts';
export { cheapestForm, forgetShown, keepShown, sinceLastReview } from './since.ts';
export { type Subject, subjectOf } from './subject.ts';
export { tallyRounds } from './tally.ts';
