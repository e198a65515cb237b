// The classes of failure of `adlc-pi work`: its machine, the providers' pauses, its budgets and its end.
import { afterEach, describe, expect, it, vi } from 'vitest';
import { initialTransition, transition } from 'xstate';
import { workMachine } from '../../machines/work.ts';
import { Night, parseUntil } from '../../src/flow/work/night.ts';
import { classOf, pauseAfter, Turnstile } from '../../src/flow/work/provider.ts';

afterEach(() => vi.useRealTimers());

describe('the machine', () => {
  const RUN = ['gate.open', 'prompted'];
  const turns = (count, facts = {}) =>
    Array(count).fill({
      type: 'turn.ended',
      isRepeat: false,
      hasFailedGate: false,
      hasNewPhase: false,
      hasNewFiles: false,
      ...facts,
    });
  const idle = { type: 'run.ended', hasChanged: false, cause: 'idle' };
  const [lost, repeat] = [{ type: 'worker.lost', cause: 'silent' }, { isRepeat: true }];
  const failed = { hasFailedGate: true, hasNewFiles: true };

  it.each([
    ['a pause', ['provider.busy'], 'paused', null],
    ['the end of a pause', ['provider.busy', 'provider.back'], 'working', null],
    [
      'any number of outages',
      Array(9)
        .fill(['run.cutOff', ...RUN])
        .flat(),
      'working',
      null,
    ],
    ['a refused key', [{ type: 'provider.refused', cause: '401' }], 'refused', '401'],
    ['a lost worker', [lost], 'restarting', null],
    ['a worker lost twice', [lost, 'worker.ended', ...RUN, lost], 'committing', 'silent'],
    ['the budget, in a pause', ['provider.busy', { type: 'budget.spent', cause: '$' }], 'committing', '$'],
    ['two idle runs', [idle, ...RUN, idle], 'looking', null],
    ['three idle runs', [idle, ...RUN, idle, ...RUN, idle, 'committed', 'reported'], 'stopped', 'idle'],
    ['repeats with news between', [...turns(24, repeat), ...turns(1), ...turns(24, repeat)], 'working', null],
    ['repeats', turns(25, repeat), 'committing', /25 turns only repeated/],
    ['repeats over an outage', [...turns(24, repeat), 'run.cutOff', ...RUN, ...turns(1, repeat)], 'committing', /loop/],
    [
      'failures of two gates',
      [...turns(11, failed), ...turns(1, { hasNewPhase: true }), ...turns(11, failed)],
      'working',
      null,
    ],
    ['failures of one gate', turns(12, failed), 'committing', /gate has failed 12 times/],
    ['turns that change nothing', turns(120), 'committing', /changed no file/],
    ['a moved trunk', ['run.cutOff', 'trunk.moved'], 'catchingUp', null],
  ])('after %s', (_, events, state, cause) => {
    const { value, context } = ['started', 'prepared', ...RUN, ...events].reduce(
      (snapshot, event) => transition(workMachine, snapshot, typeof event === 'string' ? { type: event } : event)[0],
      initialTransition(workMachine)[0],
    );
    expect([value, context.cause]).toEqual([state, cause instanceof RegExp ? expect.stringMatching(cause) : cause]);
  });
});

it.each([
  [{ status: 429, message: 'slow down' }, 'limit'],
  [{ status: 400, message: 'Your credit balance is too low' }, 'limit'],
  [{ status: 403, message: 'You have reached your usage limit' }, 'limit'],
  [{ message: 'You have hit your ChatGPT usage limit. Try again in ~90 min.' }, 'limit'],
  [{ status: 529, message: 'Overloaded' }, 'outage'],
  [{ status: 200, message: 'terminated', isTransient: true }, 'outage'],
  [{ message: '503 no healthy upstream' }, 'outage'],
  [{ status: 401, message: 'see your quota page' }, 'refusal'],
  [{ status: 400, message: 'API key not valid. Please pass a valid API key.' }, 'refusal'],
  [{ status: 404, message: 'model: gone' }, 'refusal'],
  [{ message: 'pi refused: No API key found for acme.' }, 'refusal'],
  [{ status: 403, message: 'Your input was flagged' }, 'request'],
  [{ status: 400, message: 'messages: roles must alternate' }, 'request'],
])('%j is of the class %s', (failure, expected) => expect(classOf(failure)).toBe(expected));

it.each([
  [{ message: '', waitMs: 90_000 }, 1, 90_000],
  [{ message: 'Try again in ~90 min.' }, 1, 5_400_000],
  [{ message: 'Please try again in 20ms.' }, 4, 1000],
  [{ message: '' }, 1, 2000],
  [{ message: '' }, 4, 16_000],
  [{ message: '' }, 2000, 300_000],
])('after %j, failure %i, the pause is %i ms', (failure, count, ms) => expect(pauseAfter(failure, count)).toBe(ms));

it('one request goes after each pause, and all go once it is answered', () => {
  vi.useFakeTimers({ now: 0 });
  const [turnstile, sent, shown] = [new Turnstile(), [], new Set()];
  const enter = (name) => {
    const waiter = { admit: () => sent.push(`${name} ${Date.now()}`), hold: ({ until }) => shown.add(until) };
    turnstile.enter(waiter);
    return waiter;
  };
  const down = { status: 503, message: 'down' };
  const [a, b, early] = ['a', 'b', 'early'].map(enter);
  for (const waiter of [a, b]) turnstile.leave(waiter, down);
  const [c, d, e] = ['c', 'd', 'e', 'f', 'g'].map(enter);
  // It was sent before the outage, so its answer says nothing.
  turnstile.leave(early, 'answered');
  vi.advanceTimersByTime(3000);
  turnstile.leave(c, down);
  vi.advanceTimersByTime(5000);
  turnstile.leave(d);
  vi.advanceTimersByTime(1000);
  turnstile.leave(e, 'answered');
  expect(sent).toEqual(['a 0', 'b 0', 'early 0', 'c 2000', 'd 7000', 'e 8000', 'f 9000', 'g 9000']);
  expect([...shown]).toEqual([2000, 7000]);
});

it.each([
  [{}, { tokens: 2e7, cost: 14.99 }, true, undefined],
  [{}, { tokens: 1, cost: 15 }, true, '$15.00'],
  [{}, { tokens: 1e7 - 1 }, false, undefined],
  [{}, { tokens: 1e7, cost: 1 }, false, '10000000 tokens'],
  [{ maxTokens: 500 }, { tokens: 500, cost: 1 }, true, '500 tokens'],
  [{ maxTokens: 2e7 }, { tokens: 1.5e7 }, false, undefined],
])('with %j, a ticket that has spent %j (priced: %s) is over: %s', (options, spent, isPriced, budget) =>
  expect(/of (.*) is spent/.exec(new Night(options).overBudget(spent, isPriced))?.[1]).toBe(budget),
);

describe('--until', () => {
  const now = new Date('2030-01-30T22:00').getTime();
  it.each([
    ['07:00', '2030-01-31T07:00'],
    ['23:15', '2030-01-30T23:15'],
    ['7 AM', '2030-01-31T07:00'],
    ['12:30am', '2030-01-31T00:30'],
    ['1h30m', '2030-01-30T23:30'],
    ['1.5 hours', '2030-01-30T23:30'],
    ['45s', '2030-01-30T22:00:45'],
    ['2030-02-01 06:00', '2030-02-01T06:00'],
  ])('%s', (typed, time) => expect(new Date(parseUntil(typed, now))).toEqual(new Date(time)));

  it.each(['7', '25:00', '13pm', '0m', '1.2.3h', 'soon', '2029-01-01T07:00'])('refuses %s', (typed) =>
    expect(() => parseUntil(typed, now)).toThrow('--until must be a time to come'),
  );

  it('ends the night by the clock, also where the machine has slept', () => {
    vi.useFakeTimers({ now });
    const night = new Night({ until: parseUntil('07:00') });
    vi.advanceTimersByTime(3_600_000);
    expect(night.cause).toBeUndefined();
    vi.setSystemTime(new Date('2030-01-31T08:00'));
    vi.advanceTimersByTime(60_000);
    expect(night.cause).toMatch(/^The run ended at 07:00/);
  });
});
