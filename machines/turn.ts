// Whose turn it is in one pi session, as far as the ticket's state does not say.
import { assign, setup } from 'xstate';

export type TurnEvent =
  | { type: 'run.began' }
  | { type: 'step.taken'; needsFreshBuild: boolean }
  /** The model said that it was done, and the gate disagreed. */
  | { type: 'claim.refused' }
  /** The session is idle, so the fresh one can be opened. */
  | { type: 'session.idle' }
  | { type: 'person.invited' }
  | { type: 'model.proposed' };

export const turnMachine = setup({
  types: {
    /** `isInvited`: the person asked for the model's next proposal. */
    context: {} as { isInvited: boolean },
    events: {} as TurnEvent,
  },
  guards: {
    needsFreshBuild: ({ event }) => event.type === 'step.taken' && event.needsFreshBuild,
  },
}).createMachine({
  id: 'turn',
  context: { isInvited: false },
  initial: 'working',
  on: {
    'step.taken': { guard: 'needsFreshBuild', target: '.leaving' },
    'person.invited': { actions: assign({ isInvited: true }) },
    'model.proposed': { actions: assign({ isInvited: false }) },
  },
  states: {
    working: { on: { 'claim.refused': { target: 'sentBack' } } },
    // The model is sent back only once in a run, so that a run always ends.
    sentBack: { on: { 'run.began': { target: 'working' } } },
    // The rails are frozen. No more calls run here, and a fresh session builds.
    leaving: {
      on: {
        'step.taken': [{ guard: 'needsFreshBuild' }, { target: 'working' }],
        'session.idle': { target: 'working' },
      },
    },
  },
});
