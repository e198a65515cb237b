// One ticket's run under `adlc-pi work`. No event here is the person's: wherever one is needed, the run ends.
import { assign, setup } from 'xstate';

export const MAX_IDLE_RUNS = 3;

export interface WorkContext {
  /** How many runs in a row the model has ended with the phase and the files unchanged. */
  readonly idleRuns: number;
  /** Why the run stopped off the normal path. */
  readonly cause: string | null;
}

export type WorkEvent =
  | { type: 'started' }
  | { type: 'prepared' }
  | { type: 'gate.open' }
  | { type: 'rails.frozen' }
  | { type: 'context.filled' }
  /** `cause` is what to report if this run was one too many. */
  | { type: 'run.ended'; hasChanged: boolean; cause: string }
  /** An approval, an acceptance, a triage or a merge. */
  | { type: 'decision.due' }
  /** A proposal, a soft finding, a block, the budget, Ctrl-C or a fault. */
  | { type: 'halted'; cause: string }
  | { type: 'committed' };

const halted = { target: 'committing', actions: 'keepCause' } as const;
const running = {
  on: {
    'run.ended': [
      { guard: 'isIdleTooLong', ...halted },
      { target: 'looking', actions: 'countRun' },
    ],
    halted,
  },
} as const;

export const workMachine = setup({
  types: { context: {} as WorkContext, events: {} as WorkEvent },
  guards: {
    isIdleTooLong: ({ context, event }) =>
      event.type === 'run.ended' && !event.hasChanged && context.idleRuns + 1 >= MAX_IDLE_RUNS,
    hasCause: ({ context }) => context.cause !== null,
  },
  actions: {
    countRun: assign({
      idleRuns: ({ context, event }) => (event.type === 'run.ended' && event.hasChanged ? 0 : context.idleRuns + 1),
    }),
    keepCause: assign({
      cause: ({ context, event }) => [context.cause, 'cause' in event && event.cause].filter(Boolean).join(' '),
    }),
  },
}).createMachine({
  id: 'work',
  context: { idleRuns: 0, cause: null },
  initial: 'queued',
  states: {
    queued: { on: { started: { target: 'preparing' }, halted: { ...halted, target: 'stopped' } } },
    preparing: { on: { prepared: { target: 'looking' }, halted: { ...halted, target: 'stopped' } } },
    looking: {
      on: {
        'gate.open': { target: 'prompting' },
        'rails.frozen': { target: 'freshBuild' },
        'context.filled': { target: 'handoff' },
        'decision.due': { target: 'committing' },
        halted,
      },
    },
    prompting: running,
    freshBuild: running,
    handoff: running,
    committing: {
      on: {
        committed: [{ guard: 'hasCause', target: 'stopped' }, { target: 'waiting' }],
        halted: { ...halted, target: 'stopped' },
      },
    },
    waiting: { type: 'final' },
    stopped: { type: 'final' },
  },
});
