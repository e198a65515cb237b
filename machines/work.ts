// One ticket's run under `adlc-pi work`, with a state for each class of failure that the driver meets.
// No event here is the person's: wherever one is needed, the run ends.
import { assign, setup } from 'xstate';

export const MAX_IDLE_RUNS = 3;
export const MAX_REPEATS = 25;
export const MAX_FAILED_GATES = 12;
export const MAX_QUIET_TURNS = 120;

export interface WorkContext {
  /** How many runs in a row the model has ended with the phase and the files unchanged. */
  readonly idleRuns: number;
  /** How many turns in a row have made only calls that were made before, with the same results. */
  readonly repeats: number;
  /** How many times the gate of the present phase has failed. */
  readonly failedGates: number;
  /** How many turns have passed since the phase or the files last changed. */
  readonly quietTurns: number;
  readonly wasRestarted: boolean;
  /** Why the run stopped off the normal path. */
  readonly cause: string | null;
}

export interface TurnFacts {
  readonly isRepeat: boolean;
  readonly hasFailedGate: boolean;
  readonly hasNewPhase: boolean;
  readonly hasNewFiles: boolean;
}

export type WorkEvent =
  | { type: 'started' }
  | { type: 'prepared' }
  | { type: 'gate.open' }
  | { type: 'rails.frozen' }
  | { type: 'context.filled' }
  | { type: 'trunk.moved' }
  /** Its scope is known now, so it has to wait for the tickets that it overlaps. */
  | { type: 'ticket.shaped' }
  | { type: 'prompted' }
  | ({ type: 'turn.ended' } & TurnFacts)
  /** `cause` is what to report if this run was one too many. */
  | { type: 'run.ended'; hasChanged: boolean; cause: string }
  /** The run ended because the provider was busy, which is not the model's doing. */
  | { type: 'run.cutOff' }
  /** A rate limit, a used-up plan or an outage holds a request of the model or of a reviewer. */
  | { type: 'provider.busy' }
  | { type: 'provider.back' }
  /** A refused key, or no model. No other ticket would fare better. */
  | { type: 'provider.refused'; cause: string }
  | { type: 'night.ended' }
  /** pi has gone silent, or has died. */
  | { type: 'worker.lost'; cause: string }
  | { type: 'worker.ended' }
  | { type: 'budget.spent'; cause: string }
  /** An approval, an acceptance, a triage or a merge. */
  | { type: 'decision.due' }
  /** A proposal, a soft finding, a block, the end of the night or a fault. */
  | { type: 'halted'; cause: string }
  /** The run was started with --pr, and the ticket has come to its acceptance. */
  | { type: 'delivery.due' }
  | { type: 'delivered' }
  | { type: 'committed' }
  /** The forge, where the run has one, has the ticket's branch, pull request and question. */
  | { type: 'reported' };

function loopIn({ repeats, failedGates, quietTurns }: WorkContext): string | null {
  if (repeats >= MAX_REPEATS)
    return `The model is in a loop: ${repeats} turns only repeated calls, with the same results.`;
  if (failedGates >= MAX_FAILED_GATES) return `The model is in a loop: the gate has failed ${failedGates} times.`;
  return quietTurns >= MAX_QUIET_TURNS ? `The model is in a loop: ${quietTurns} turns have changed no file.` : null;
}

const halted = { target: 'committing', actions: 'keepCause' } as const;
const overBudget = { target: 'overBudget', actions: 'keepCause' } as const;
const failures = {
  'provider.refused': { target: 'refused', actions: 'keepCause' },
  'worker.lost': [{ guard: 'wasRestarted', ...halted }, { target: 'restarting' }],
  halted,
} as const;
const prompting = { on: { prompted: { target: 'working' }, ...failures } } as const;
const duringRun = {
  'run.ended': [
    { guard: 'isIdleTooLong', ...halted },
    { target: 'looking', actions: 'countRun' },
  ],
  'run.cutOff': { target: 'looking' },
  'budget.spent': overBudget,
  ...failures,
} as const;

export const workMachine = setup({
  types: { context: {} as WorkContext, events: {} as WorkEvent, tags: {} as 'modelRuns' | 'endsInOrder' },
  guards: {
    isIdleTooLong: ({ context, event }) =>
      event.type === 'run.ended' && !event.hasChanged && context.idleRuns + 1 >= MAX_IDLE_RUNS,
    isLooping: ({ context }) => loopIn(context) !== null,
    wasRestarted: ({ context }) => context.wasRestarted,
    hasCause: ({ context }) => context.cause !== null,
  },
  actions: {
    countRun: assign({
      idleRuns: ({ context, event }) => (event.type === 'run.ended' && event.hasChanged ? 0 : context.idleRuns + 1),
    }),
    countTurn: assign(({ context, event }) =>
      event.type === 'turn.ended'
        ? {
            repeats: event.isRepeat ? context.repeats + 1 : 0,
            failedGates: event.hasNewPhase ? 0 : context.failedGates + Number(event.hasFailedGate),
            quietTurns: event.hasNewPhase || event.hasNewFiles ? 0 : context.quietTurns + 1,
          }
        : {},
    ),
    nameLoop: assign({ cause: ({ context }) => loopIn(context) }),
    noteRestart: assign({ wasRestarted: true }),
    keepCause: assign({
      cause: ({ context, event }) => [context.cause, 'cause' in event && event.cause].filter(Boolean).join(' '),
    }),
  },
}).createMachine({
  id: 'work',
  context: { idleRuns: 0, repeats: 0, failedGates: 0, quietTurns: 0, wasRestarted: false, cause: null },
  initial: 'queued',
  states: {
    queued: {
      on: {
        started: { target: 'preparing' },
        'decision.due': { target: 'waiting' },
        halted: { ...halted, target: 'stopped' },
      },
    },
    preparing: { on: { prepared: { target: 'looking' }, halted: { ...halted, target: 'reporting' } } },
    looking: {
      on: {
        'gate.open': { target: 'prompting' },
        'rails.frozen': { target: 'freshBuild' },
        'context.filled': { target: 'handoff' },
        'trunk.moved': { target: 'catchingUp' },
        'budget.spent': overBudget,
        'ticket.shaped': { target: 'committing' },
        'delivery.due': { target: 'delivering' },
        'decision.due': { target: 'committing' },
        halted,
      },
    },
    catchingUp: { on: { prepared: { target: 'looking' }, halted } },
    delivering: { on: { delivered: { target: 'looking' }, halted } },
    prompting,
    freshBuild: prompting,
    handoff: prompting,
    working: {
      tags: 'modelRuns',
      always: { guard: 'isLooping', target: 'looping' },
      on: { 'turn.ended': { actions: 'countTurn' }, 'provider.busy': { target: 'paused' }, ...duringRun },
    },
    paused: {
      tags: 'modelRuns',
      on: { 'turn.ended': { actions: 'countTurn' }, 'provider.back': { target: 'working' }, ...duringRun },
    },
    restarting: { entry: 'noteRestart', on: { 'worker.ended': { target: 'looking' }, halted } },
    refused: { on: { 'night.ended': { target: 'committing' } } },
    looping: { entry: 'nameLoop', always: { target: 'committing' } },
    overBudget: { always: { target: 'committing' } },
    committing: {
      tags: 'endsInOrder',
      on: { committed: { target: 'reporting' }, halted: { ...halted, target: 'reporting' } },
    },
    reporting: {
      tags: 'endsInOrder',
      on: {
        reported: [{ guard: 'hasCause', target: 'stopped' }, { target: 'waiting' }],
        halted: { ...halted, target: 'stopped' },
      },
    },
    waiting: { type: 'final' },
    stopped: { type: 'final' },
  },
});
