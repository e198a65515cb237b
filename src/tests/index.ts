// A project's tests: finding and running them, freezing the rails, and the judge that says whether a build is green.

export {
  type BehaviorEvidence,
  behaviorEvidence,
  captureBehavior,
  captureBehaviorFor,
  compareBehavior,
  describeComparison,
} from './behavior.ts';
export {
  copyFiles,
  copyLocalSettings,
  localSettings,
  otherIgnored,
  type ScratchCopy,
  withCleanCopy,
  withCopy,
} from './copies.ts';
export {
  approvedCommands,
  commandsIn,
  criteriaEvidence,
  criteriaIn,
  criteriaOf,
  quotedByCriteria,
} from './criteria.ts';
export {
  capped,
  latestTestEvidence,
  type RailTest,
  type ReachEvidence,
  railTestsIn,
  type TestEvidence,
  testEvidence,
} from './evidence.ts';
export {
  addedTests,
  differingKeys,
  hashOnDisk,
  hashRails,
  hashRunner,
  idleRailsNotice,
  isAddableTest,
  isFrozenContent,
  joinedTest,
  railsOf,
  requiredPasses,
  takeFreeze,
  withoutDismissedTests,
} from './freeze.ts';
export type { GreenFacts } from './green.ts';
export {
  BRIEF,
  describeTestHold,
  digestOfAll,
  type Room,
  TEST_FACTS,
  TEST_WAIVER_KEYS,
  type TestHold,
  testWaiverKey,
  WHOLE,
  waiverFor,
} from './holds.ts';
export {
  brokenInlineTests,
  changedItems,
  itemsBrokenByEdit,
  MAX_SOURCE_BYTES,
  mayHoldInlineTests,
  shadowingItems,
  splitSource,
} from './inline-tests.ts';
export {
  type Build,
  type BuildFacts,
  type BuildRuns,
  type BuildVerdict,
  buildsAmong,
  checksToRun,
  gatherFacts,
  judgeBuild,
  type Testbed,
} from './judge.ts';
export {
  describeMarker,
  type Edit,
  type FoundMarker,
  gainedMarkers,
  isAllowedInRails,
  MAX_SCANNED_BYTES,
  markersAddedSince,
  markersGainedSince,
  markersIn,
} from './markers.ts';
export { type CriterionEvidence, describeMark, describeMarks, describeUnconfirmed, markOf } from './marks.ts';
export { checksOf, describeChecks, findChecks } from './project/checks.ts';
export { findFormatters, formatCommands } from './project/formatter.ts';
export {
  findSetupCommand,
  findTestCommand,
  findTestCommands,
  readTestCommand,
  setupCommandOf,
  testCommandOf,
} from './project/test-command.ts';
export { guardRails, isVersionBump, restoreFrozenRails } from './rails-guard.ts';
export { hollowTest, measureReach, requestOf } from './reach/measure.ts';
export { mutated } from './reach/mutants.ts';
export { describeReach } from './reach/reach-text.ts';
export { canSupply, describeRed, judgeRed, type Red } from './red.ts';
export {
  censusWithin,
  droppedTests,
  excerptOf,
  filesOf,
  forgetRuns,
  keepRun,
  latestRun,
  Results,
  readRun,
  runKey,
  withoutChanceFailures,
} from './results.ts';
export { type KeptLaunch, runAlone, runTests, type TestOptions, type TestRun, testId } from './run-tests.ts';
export { isAssertion, type LoadFailure, type ReportFault, type TestStatus } from './runners/runner.ts';
export { type Criterion, codeSpansIn, hasAlternatives, lintSpec, specFaults } from './spec-lint.ts';
export { describeTests, EXIT_CODE_ONLY, listTests, quoteMessages, quoteOutput } from './test-text.ts';
export { criterionKey, TestFinder, type Tie, tieCriteria } from './ties.ts';
export { undeclaredPackages } from './undeclared-packages.ts';
export {
  completeRed,
  findWritten,
  redContent,
  rewrittenTests,
  type Written,
  writtenIn,
  writtenPaths,
} from './written-rails.ts';
