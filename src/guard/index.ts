// The checks before and after each of the model's tool calls, and the health of its session.

export { judgeScript } from './before.ts';
export { runGuarded } from './effect-check.ts';
export { describeFence, Fence, fenceProblem, withinFence } from './fence.ts';
export { adopt, awaitsAdoption, Gatekeeper, type ToolCall } from './gatekeeper.ts';
export { CHURN_EDITS, describeSignal, detectFlail, editedPaths, errorSignatures } from './health/flail.ts';
export {
  grantBypass,
  type HandoffOperation,
  repairHandoff,
  requireSessionId,
  resumeHandoff,
  unlockHandoff,
  writeHandoff,
} from './health/handoff.ts';
export { type Handoff, prepareHandoff } from './health/recovery.ts';
export {
  degradedBuildRefusal,
  type HealthEntry,
  overrideBuildGate,
  recordBypass,
  SessionHealth,
} from './health/session-health.ts';
export { describePolicy, keyOf, Policy, realEntry, realPath, resolveAsPi } from './policy.ts';
export { sandboxProblem } from './sandbox.ts';
export { readScript } from './shell/script.ts';
