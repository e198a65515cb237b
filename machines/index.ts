// The package's public exports.
export { lifecycleMachine } from './lifecycle.ts';
export { type ReviewContext, type ReviewEvent, reviewLoopMachine } from './review-loop.ts';
export { after, healthMeta, INITIAL, type LifecycleSnapshot, phaseOf, ticketMeta } from './snapshot.ts';
export * from './vocabulary.ts';
