import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { initialTransition, transition } from 'xstate';
import { getAdjacencyMap } from 'xstate/graph';
import {
  after,
  healthMeta,
  INITIAL,
  lifecycleMachine,
  PHASES,
  phaseOf,
  ROUTES,
  reviewLoopMachine,
  ticketMeta,
} from '../../machines/index.ts';

const base = { commit: null, overlay: null, at: 0 };
const freeze = { globs: [], rails: {}, runner: {}, commit: null };
const both = (make) => ['a', 'b'].map(make);

/** Every event, with payloads for both sides of each guard. */
const TICKET_EVENTS = [
  ...[
    'ticket.opened',
    'person.closed',
    'person.completed',
    'person.sliced',
    'spec.changed',
    'code.changed',
    'gate.distilled',
    'person.reopened',
    'person.resumed',
  ].map((type) => ({ type })),
  { type: 'ticket.adopted', base, freeze },
  { type: 'ticket.broke', cause: 'x' },
  { type: 'ticket.left', cause: 'x' },
  ...ROUTES.flatMap((route) =>
    [undefined, freeze].map((frozen) => ({ type: 'person.triaged', route, base, freeze: frozen })),
  ),
  { type: 'gate.specClean', spec: 'a', risks: [] },
  ...both((spec) => ({ type: 'person.approved', spec })),
  ...[0, 1].map((slices) => ({ type: 'gate.planned', slices })),
  { type: 'gate.predecessorsDone', base },
  { type: 'gate.slicesDone', freeze },
  { type: 'gate.railsRed', freeze },
  ...['gate.green', 'review.dry', 'person.accepted'].flatMap((type) => both((revision) => ({ type, revision }))),
  ...[1, 99].map((maxRounds) => ({ type: 'review.found', findings: [{ id: 'F1' }], maxRounds })),
  { type: 'person.waived', waivers: [{ key: 'k', text: '', phase: 'P4' }] },
  ...['F1', 'F2'].map((finding) => ({ type: 'person.dismissed', finding, reason: '' })),
  ...['person.rejected', 'person.requestedChanges', 'person.declined'].map((type) => ({ type, comment: 'x' })),
  { type: 'model.proposed', proposal: { reason: 'x', digest: 'x' } },
  ...[true, false].map((changesCode) => ({ type: 'person.amended', amendment: {}, changesCode })),
  { type: 'model.blocked', reason: 'x' },
  ...PHASES.map((to) => ({ type: 'person.rolledBack', to })),
];
const HEALTH_EVENTS = ['context.degraded', 'person.overrode', 'handoff.denied', 'handoff.resumed'].map((type) => ({
  type,
}));
const EVENTS = [...TICKET_EVENTS, ...HEALTH_EVENTS];

/** All that a guard or an invariant reads. Lists and counters that only grow are left out, so the graph is finite. */
const keyOf = ({ value, context: c }) =>
  JSON.stringify([
    value,
    c.lintedSpec,
    c.approvedSpec,
    c.freeze !== null,
    c.green,
    c.reviewed,
    c.accepted,
    c.findings.length,
    c.block?.phase,
    c.proposal?.from,
    c.beneathDeny,
  ]);

const graph = getAdjacencyMap(lifecycleMachine, { events: EVENTS, serializeState: keyOf });
const states = Object.values(graph).map(({ state }) => state);
const edges = Object.values(graph).flatMap(({ state, transitions }) =>
  Object.values(transitions).map(({ event, state: to }) => ({ from: state, event, to })),
);
const inPhase = (...phases) => states.filter((state) => phases.includes(phaseOf(state)));

describe('in every reachable state', () => {
  it('the search has tried every event and met every state', () => {
    expect(new Set(EVENTS.map(({ type }) => type))).toEqual(new Set(lifecycleMachine.events));
    for (const region of ['ticket', 'health']) {
      expect(new Set(states.map(({ value }) => value[region]))).toEqual(
        new Set(Object.keys(lifecycleMachine.states[region].states)),
      );
    }
  });

  it('P4 and later have frozen rails, and only P3 may write rails', () => {
    expect(
      inPhase('P4', 'P5', 'P6', 'P7')
        .filter(({ context }) => context.freeze === null)
        .map(keyOf),
    ).toEqual([]);
    expect(new Set(states.filter((state) => ticketMeta(state).writes === 'rails').map(phaseOf))).toEqual(
      new Set(['P3']),
    );
  });

  it('P6 has green tests and a dry review of the same revision, and P7 its acceptance', () => {
    expect(
      inPhase('P6', 'P7')
        .filter(({ context }) => context.green === null || context.reviewed !== context.green)
        .map(keyOf),
    ).toEqual([]);
    expect(
      inPhase('P7')
        .filter(({ context }) => context.accepted !== context.green)
        .map(keyOf),
    ).toEqual([]);
  });

  it('no event but the person’s routes, approves, accepts, waives, dismisses, resumes or overrides', () => {
    const gained = edges.filter(({ from, event, to }) => {
      if (event.type.startsWith('person.')) return false;
      const isSet = (field) => to.context[field] !== null && to.context[field] !== from.context[field];
      const grew = (field) => to.context[field].length > from.context[field].length;
      const leaves = (name) => from.value.ticket === name && ![name, 'broken', 'proposed'].includes(to.value.ticket);
      const isOverridden = to.context.beneathDeny === 'overridden' && from.context.beneathDeny !== 'overridden';
      const finishes = to.hasTag('finished') && !from.hasTag('finished') && from.context.accepted === null;
      return (
        isSet('approvedSpec') ||
        isSet('accepted') ||
        grew('waivers') ||
        grew('dismissals') ||
        leaves('triage') ||
        leaves('blocked') ||
        leaves('proposed') ||
        grew('amendments') ||
        isOverridden ||
        finishes
      );
    });
    expect(gained.map(({ from, event }) => `${keyOf(from)} ${event.type}`)).toEqual([]);
  });

  it('there is a way to done by the gates alone, and to a session that can write', () => {
    const reaching = (isGoal, isAllowed) => {
      const into = Map.groupBy(edges.filter(isAllowed), ({ to }) => keyOf(to));
      const reached = new Set(states.filter(isGoal).map(keyOf));
      for (const key of reached) for (const { from } of into.get(key) ?? []) reached.add(keyOf(from));
      return reached;
    };
    const isHonest = ({ from, event }) =>
      event.type !== 'person.completed' && (event.type !== 'person.closed' || from.hasTag('locked'));
    expect(reaching((state) => state.hasTag('finished'), isHonest).size).toBe(states.length);
    expect(
      reaching(
        (state) => !state.hasTag('denied') && !state.hasTag('unfit'),
        () => true,
      ).size,
    ).toBe(states.length);
    expect(states.filter((state) => ticketMeta(state).next.length === 0)).toEqual([]);
  });

  it('no override lifts a deny', () => {
    expect(
      edges.filter(
        ({ from, event, to }) => from.hasTag('denied') && !to.hasTag('denied') && event.type !== 'handoff.resumed',
      ),
    ).toEqual([]);
  });
});

it.each([
  ['trivial', 'P4'],
  ['bounded', 'P3'],
  ['substantial', 'P1'],
  ['architectural', 'P1'],
])('the %s route starts in %s', (route, phase) => {
  expect(phaseOf(after(INITIAL, { type: 'ticket.opened' }, { type: 'person.triaged', route, base, freeze }))).toBe(
    phase,
  );
});

it('the two regions never affect each other, and the context survives JSON', () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...EVENTS), { maxLength: 60, size: 'max' }), (events) => {
      const mixed = after(INITIAL, ...events);
      expect(mixed.value.ticket).toBe(
        after(INITIAL, ...events.filter((event) => TICKET_EVENTS.includes(event))).value.ticket,
      );
      expect(healthMeta(mixed)).toBe(
        healthMeta(after(INITIAL, ...events.filter((event) => HEALTH_EVENTS.includes(event)))),
      );
      expect(JSON.parse(JSON.stringify(mixed.context))).toEqual(mixed.context);
    }),
  );
});

describe('the review loop', () => {
  const clean = { type: 'lenses.answered', candidates: 0 };
  const suspicious = { type: 'lenses.answered', candidates: 2 };
  const votes = (survivors) => ({ type: 'verifiers.voted', survivors });
  it.each([
    ['hunting', [clean]],
    ['dry', [clean, clean]],
    ['dry', [suspicious, votes(0), clean]],
    ['found', [clean, suspicious, votes(1)]],
    ['inconclusive', [clean, { type: 'lens.failed' }, clean]],
    ['inconclusive', [suspicious, { type: 'aborted' }]],
    ['inconclusive', [suspicious, { type: 'verifier.failed' }]],
  ])('ends in %s after %j', (state, events) => {
    const [start] = initialTransition(reviewLoopMachine, { dryRounds: 2 });
    expect(
      events.reduce(
        (loop, event) => (loop.status === 'active' ? transition(reviewLoopMachine, loop, event)[0] : loop),
        start,
      ).value,
    ).toBe(state);
  });
});
