// One review: look for findings, verify them, and repeat until enough rounds in a row are dry (find nothing).
import { assign, setup } from 'xstate';

export interface ReviewContext {
  readonly round: number;
  readonly dryStreak: number;
  readonly dryRounds: number;
}

export type ReviewEvent =
  | { type: 'lenses.answered'; candidates: number }
  | { type: 'lens.failed' }
  | { type: 'verifiers.voted'; survivors: number }
  | { type: 'verifier.failed' }
  /** Going on would take more model runs than the person has agreed to. */
  | { type: 'ceiling.reached' }
  | { type: 'aborted' };

export const reviewLoopMachine = setup({
  types: {
    context: {} as ReviewContext,
    events: {} as ReviewEvent,
    input: {} as { dryRounds: number },
    tags: {} as 'hunts' | 'verifies' | 'passed' | 'asksFirst',
  },
  guards: {
    hasCandidates: ({ event }) => event.type === 'lenses.answered' && event.candidates > 0,
    hasSurvivors: ({ event }) => event.type === 'verifiers.voted' && event.survivors > 0,
    isDryLongEnough: ({ context }) => context.dryStreak >= context.dryRounds,
  },
  actions: {
    startRound: assign({ round: ({ context }) => context.round + 1 }),
    countDryRound: assign({ dryStreak: ({ context }) => context.dryStreak + 1 }),
  },
}).createMachine({
  id: 'review',
  context: ({ input }) => ({ round: 0, dryStreak: 0, dryRounds: input.dryRounds }),
  initial: 'hunting',
  states: {
    hunting: {
      tags: ['hunts'],
      entry: 'startRound',
      on: {
        'lenses.answered': [{ guard: 'hasCandidates', target: 'verifying' }, { target: 'counting' }],
        'lens.failed': { target: 'inconclusive' },
        'ceiling.reached': { target: 'tooCostly' },
        aborted: { target: 'inconclusive' },
      },
    },
    verifying: {
      tags: ['verifies'],
      on: {
        'verifiers.voted': [{ guard: 'hasSurvivors', target: 'found' }, { target: 'counting' }],
        'verifier.failed': { target: 'inconclusive' },
        'ceiling.reached': { target: 'tooCostly' },
        aborted: { target: 'inconclusive' },
      },
    },
    counting: {
      entry: 'countDryRound',
      always: [{ guard: 'isDryLongEnough', target: 'dry' }, { target: 'hunting' }],
    },
    dry: { type: 'final', tags: ['passed'] },
    found: { type: 'final' },
    inconclusive: { type: 'final' },
    tooCostly: { type: 'final', tags: ['asksFirst'] },
  },
});
