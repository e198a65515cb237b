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
const CAP = 2;
const both = (make) => ['a', 'b'].map(make);

/** Every event, with payloads for both sides of each guard. */
const TICKET_EVENTS = [
  ...[
    'ticket.opened',
    'ticket.closed',
    'gate.failed',
    'person.sliced',
    'spec.changed',
    'code.changed',
    'gate.distilled',
    'person.resumed',
    'pull.merged',
    'pull.outdated',
  ].map((type) => ({ type })),
  { type: 'ticket.adopted', base, freeze },
  { type: 'ticket.broke', cause: 'x' },
  { type: 'ticket.left', cause: 'x' },
  ...ROUTES.flatMap((route) =>
    [undefined, freeze].map((frozen) => ({ type: 'person.triaged', route, base, freeze: frozen })),
  ),
  { type: 'person.delegated', base },
  ...ROUTES.map((route) => ({ type: 'model.shaped', route, freeze })),
  { type: 'gate.specClean', spec: 'a', risks: [] },
  ...both((spec) => ({ type: 'person.approved', spec })),
  ...[0, 1].map((slices) => ({ type: 'gate.planned', slices })),
  { type: 'gate.predecessorsDone', base },
  { type: 'gate.slicesDone', freeze },
  { type: 'gate.railsRed', freeze },
  ...['gate.green', 'review.dry', 'person.accepted', 'person.delivered'].flatMap((type) =>
    both((revision) => ({ type, revision })),
  ),
  { type: 'review.found', findings: [{ id: 'F1' }], maxRounds: CAP },
  { type: 'pull.checksFailed', report: 'x' },
  { type: 'model.objected', reason: 'x' },
  { type: 'person.replied', question: 'x', answer: 'x' },
  { type: 'gate.held', holds: [{ key: 'k' }] },
  { type: 'rails.amended', amendment: { underComment: 'x' }, freeze },
  { type: 'person.waived', waivers: [{ key: 'k', text: '', phase: 'P4' }] },
  ...['F1', 'F2'].map((finding) => ({ type: 'person.dismissed', finding, reason: '' })),
  ...['person.rejected', 'person.reopened', 'person.requestedChanges', 'person.declined'].map((type) => ({
    type,
    comment: 'x',
  })),
  { type: 'model.proposed', proposal: { reason: 'x', digest: 'x' } },
  ...[true, false].map((changesCode) => ({ type: 'person.amended', amendment: {}, changesCode, resumes: changesCode })),
  { type: 'model.blocked', reason: 'x' },
  ...PHASES.map((to) => ({ type: 'person.rolledBack', to })),
];
const HEALTH_EVENTS = [
  'context.degraded',
  'person.overrode',
  'context.filled',
  'handoff.denied',
  'handoff.resumed',
  'person.granted',
  'grant.ended',
].map((type) => ({
  type,
}));
const EVENTS = [...TICKET_EVENTS, ...HEALTH_EVENTS];

/** All that a guard or an invariant reads. Lists that only grow are left out, so the graph is finite. */
const keyOf = ({ value, context: c }) =>
  JSON.stringify([
    value,
    c.lintedSpec,
    c.approvedSpec,
    c.freeze !== null,
    c.green,
    c.reviewed,
    c.accepted,
    c.delivered,
    c.findings.length,
    c.failedReviews,
    c.block !== null,
    c.openComment,
    c.healthBeforeDeny,
  ]);

// Health and the ticket never affect each other, as a test below shows, so each is searched by itself.
const graph = [TICKET_EVENTS, HEALTH_EVENTS].flatMap((events) =>
  Object.values(getAdjacencyMap(lifecycleMachine, { events, serializeState: keyOf })),
);
const states = graph.map(({ state }) => state);
const edges = graph.flatMap(({ state, transitions }) =>
  Object.values(transitions).map(({ event, state: to }) => ({ from: state, event, to })),
);
const inPhase = (...phases) => states.filter((state) => state.hasTag('enforcing') && phases.includes(phaseOf(state)));

describe('in every reachable state', () => {
  it('the search has tried every event and met every state', () => {
    expect(new Set(EVENTS.map(({ type }) => type))).toEqual(new Set(lifecycleMachine.events));
    for (const region of ['ticket', 'waiting', 'health']) {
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

  it('P6 has green tests and a dry review of the same revision, and P7 its acceptance or delivery', () => {
    expect(
      inPhase('P6', 'P7')
        .filter(({ context }) => context.green === null || context.reviewed !== context.green)
        .map(keyOf),
    ).toEqual([]);
    expect(
      inPhase('P7')
        .filter(({ context }) => (context.accepted ?? context.delivered) !== context.green)
        .map(keyOf),
    ).toEqual([]);
  });

  it('no event but the person’s routes, approves, accepts, waives, dismisses, resumes or overrides', () => {
    const gained = edges.filter(({ from, event, to }) => {
      if (event.type.startsWith('person.')) return false;
      // A merge is a person's act too, and accepts only what they delivered.
      if (event.type === 'pull.merged' && to.context.accepted === from.context.delivered) return false;
      const isSet = (field) => to.context[field] !== null && to.context[field] !== from.context[field];
      const grew = (field) => to.context[field].length > from.context[field].length;
      const leaves = (tag) => from.hasTag(tag) && !to.hasTag(tag) && to.hasTag('enforcing');
      const isOverridden =
        to.context.healthBeforeDeny === 'overridden' && from.context.healthBeforeDeny !== 'overridden';
      const isUnderComment = event.type === 'rails.amended' && from.context.openComment !== null && !from.context.block;
      const finishes = phaseOf(to) === 'done' && from.hasTag('enforcing') && from.context.accepted === null;
      return (
        isSet('approvedSpec') ||
        isSet('accepted') ||
        grew('waivers') ||
        grew('dismissals') ||
        leaves('unrouted') ||
        ((leaves('paused') || grew('amendments')) && !isUnderComment) ||
        isOverridden ||
        finishes
      );
    });
    expect(gained.map(({ from, event }) => `${keyOf(from)} ${event.type}`)).toEqual([]);
  });

  it('a refusal lifts no block and forgets no failed review, so nothing is built past the cap', () => {
    const lifted = edges.filter(
      ({ from, event, to }) =>
        event.type === 'person.declined' &&
        (to.context.block !== from.context.block || to.context.failedReviews !== from.context.failedReviews),
    );
    expect(lifted.map(({ from }) => keyOf(from))).toEqual([]);
    const atCap = inPhase(...PHASES).filter(({ context }) => context.failedReviews >= CAP);
    expect(new Set(atCap.map(({ value }) => value.waiting))).toEqual(new Set(['blocked', 'proposed']));
  });

  it('a paused ticket has no gate and no writes, and moves only by a rollback or an amendment', () => {
    const paused = states.filter((state) => state.hasTag('paused'));
    expect(new Set(paused.map((state) => `${ticketMeta(state).gate} ${ticketMeta(state).writes}`))).toEqual(
      new Set(['undefined nothing']),
    );
    const moves = edges.filter(
      ({ from, to }) => from.hasTag('paused') && to.hasTag('enforcing') && to.value.ticket !== from.value.ticket,
    );
    expect(new Set(moves.map(({ event }) => event.type))).toEqual(
      new Set(['person.rolledBack', 'person.amended', 'rails.amended']),
    );
  });

  it('a wait for a waiver ends when the ticket moves', () => {
    const kept = edges.filter(({ from, to }) => to.value.waiting === 'held' && to.value.ticket !== from.value.ticket);
    expect(kept.map(({ from, event }) => `${keyOf(from)} ${event.type}`)).toEqual([]);
  });

  it('closing a ticket in the store keeps its phase', () => {
    const closings = edges.filter(({ from, event }) => event.type === 'ticket.closed' && from.hasTag('enforcing'));
    expect(closings.filter(({ from, to }) => phaseOf(to) !== phaseOf(from) || to.hasTag('enforcing'))).toEqual([]);
  });

  it('there is a way to done by the gates alone, and to a session that can write', () => {
    const reaching = (isGoal, isAllowed) => {
      const into = Map.groupBy(edges.filter(isAllowed), ({ to }) => keyOf(to));
      const reached = new Set(states.filter(isGoal).map(keyOf));
      for (const key of reached) for (const { from } of into.get(key) ?? []) reached.add(keyOf(from));
      return reached;
    };
    const done = reaching(
      (state) => phaseOf(state) === 'done',
      ({ event }) => event.type !== 'ticket.closed',
    );
    expect(
      inPhase(...PHASES)
        .map(keyOf)
        .filter((key) => !done.has(key)),
    ).toEqual([]);
    const fit = reaching(
      (state) => !state.hasTag('denied') && !state.hasTag('unfit'),
      () => true,
    );
    const stuck = states.filter((state) => !fit.has(keyOf(state)));
    expect(stuck.map(keyOf)).toEqual([]);
    expect(states.filter((state) => ticketMeta(state).next.length === 0)).toEqual([]);
  });

  it('no override lifts a deny', () => {
    expect(
      edges.filter(
        ({ from, event, to }) =>
          from.hasTag('denied') && !to.hasTag('denied') && !['handoff.resumed', 'person.granted'].includes(event.type),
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

it('health and the ticket never affect each other, and the context survives JSON', () => {
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...EVENTS), { maxLength: 60, size: 'max' }), (events) => {
      const mixed = after(INITIAL, ...events);
      const { ticket, waiting } = after(INITIAL, ...events.filter((event) => TICKET_EVENTS.includes(event))).value;
      expect(mixed.value).toMatchObject({ ticket, waiting });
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
