import { expect, it } from 'vitest';
import { initialTransition, transition } from 'xstate';
import { turnMachine } from '../../machines/turn.ts';

const STEPS = {
  froze: { type: 'step.taken', needsFreshBuild: true },
  stepped: { type: 'step.taken', needsFreshBuild: false },
};

it.each([
  ['claim.refused stepped', 'sentBack', false],
  ['claim.refused run.began', 'working', false],
  ['claim.refused froze', 'leaving', false],
  ['froze froze claim.refused run.began', 'leaving', false],
  ['froze stepped', 'working', false],
  ['froze session.idle', 'working', false],
  ['person.invited run.began session.idle', 'working', true],
  ['person.invited model.proposed', 'working', false],
])('after %s, the turn is %s', (events, value, isInvited) => {
  const turn = events
    .split(' ')
    .reduce(
      (from, type) => transition(turnMachine, from, STEPS[type] ?? { type })[0],
      initialTransition(turnMachine)[0],
    );
  expect([turn.value, turn.context.isInvited]).toEqual([value, isInvited]);
});
