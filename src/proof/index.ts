// What can be shown of a ticket afterwards: its report, the checks of a branch in CI, and `verify`.

export { annotation, backstop } from './ci/backstop.ts';
export { error, type Remark, ticketsAt, warning } from './ci/pull-request.ts';
export {
  buildPacket,
  historyOf,
  lastDryReview,
  lastReviewedFiles,
  type Packet,
  reviewedFiles,
  writePacket,
} from './history.ts';
export { changedSince, checkoutOnDisk, driftOf, patchOf } from './patch.ts';
export { runPhase } from './phase-evidence.ts';
export { checkedReports, type Report, reportOf, ticketsOnBranch } from './report.ts';
export {
  inline,
  linesOf,
  MAX_BODY_BYTES,
  markdownOf,
  pageOf,
  plainText,
  reopenCommand,
  type Section,
} from './report-text.ts';
export {
  type AcceptanceFiles,
  draftAcceptance,
  recordAcceptance,
  recordDelivery,
  recordExternalReview,
  reviewEvidence,
  writeReviewInput,
} from './review-record.ts';
export { describeVerdict, hasPassed, judgeCommit } from './verify.ts';
