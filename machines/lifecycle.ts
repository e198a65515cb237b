// One machine with three regions: the ticket's phase, what it waits for, and how fit the pi session is.
import { and, not, or, stateIn } from 'xstate';
import { lifecycleSetup, NO_TICKET } from './lifecycle-setup.ts';
import { HEALTH_META, TICKET_META, WAITING_META } from './meta.ts';
import { PHASE_NAMES, PHASES, type Phase } from './vocabulary.ts';

type TicketStateName = keyof typeof TICKET_META;

/** The states of a ticket that is being worked on. */
const ACTIVE = [
  'triage',
  'shape',
  'interrogate',
  'approval',
  'decompose',
  'sliced',
  'queued',
  'rail',
  'build',
  'prosecute',
  'integrate',
  'distill',
] as const;
const GATED = ACTIVE.filter((state) => 'gate' in TICKET_META[state]);
const BLOCKABLE = ['shape', 'interrogate', 'approval', 'decompose', 'rail', 'build', 'prosecute', 'distill'] as const;

const ticketIsIn = (states: readonly TicketStateName[]): never =>
  or(states.map((ticket) => stateIn({ ticket }))) as never;

/** Adds to each transition the guard that the ticket is not paused. */
function unlessPaused<const On extends Record<string, object>>(on: On): On {
  const guarded = ({ guard, ...rest }: { guard?: never }): object => ({
    ...rest,
    guard: and([not('isPaused'), ...(guard ? [guard] : [])]),
  });
  return Object.fromEntries(Object.entries(on).map(([event, all]) => [event, [all].flat().map(guarded)])) as never;
}

/**
 * The ways out that every active state has. A rollback may lead to `latest` or an earlier phase. Once the ticket is paused, it may
 * also start the current phase again.
 */
function exitsOf(state: (typeof ACTIVE)[number], latest?: Phase) {
  const { phase } = TICKET_META[state];
  const rollbacks = PHASES.filter((to) => to <= phase && to !== 'P7').map((to) => {
    const goesBack = { type: 'goesBackTo', params: to } as const;
    return {
      guard: latest && to <= latest ? goesBack : (and([goesBack, 'isPaused']) as never),
      target: PHASE_NAMES[to],
      actions: { type: 'voidEvidenceFrom', params: to },
    } as const;
  });
  return {
    'person.rolledBack': rollbacks,
    'ticket.closed': { target: 'closed', actions: { type: 'close', params: phase } },
  } as const;
}

const routed = [
  { guard: 'isTrivialAndFrozen', target: 'build', actions: ['keepRoute', 'keepBase', 'keepFreeze'] },
  { guard: { type: 'routeIs', params: ['bounded'] }, target: 'rail', actions: ['keepRoute', 'keepBase'] },
  {
    guard: { type: 'routeIs', params: ['substantial', 'architectural'] },
    target: 'interrogate',
    actions: ['keepRoute', 'keepBase'],
  },
] as const;
const specChanged = {
  guard: 'hasApprovedSpec',
  target: 'interrogate',
  actions: { type: 'voidEvidenceFrom', params: 'P1' },
} as const;
const codeChanged = { target: 'build', actions: 'dropStaleEvidence' } as const;
const sentBack = {
  target: 'build',
  actions: ['keepRejection', 'sendBack', 'dropStaleEvidence', 'forgetPatches', 'keepFreeze'],
} as const;
const waived = { actions: 'keepWaivers' } as const;
/** What a finished ticket still takes: the person's second thoughts, and what becomes of its pull request. */
const afterwards = {
  'person.reopened': { ...sentBack, guard: 'hasFreeze' },
  'person.waived': waived,
  'pull.checksFailed': {
    guard: 'mayFailChecks',
    target: 'build',
    actions: ['keepFailedChecks', 'sendBack', 'dropStaleEvidence'],
  },
  'pull.outdated': { guard: 'hasFreeze', target: 'build', actions: ['sendBack', 'dropStaleEvidence'] },
} as const;

const blocks = { guard: ticketIsIn(BLOCKABLE), target: 'blocked', actions: 'block' } as const;
const proposes = { guard: ticketIsIn(ACTIVE), target: 'proposed', actions: 'keepProposal' } as const;
const isHeld = { guard: ticketIsIn(GATED), target: 'held', actions: 'keepHolds' } as const;
const answered = ['keepAnswer', 'keepBase', 'keepFreeze'] as const;
const answers = [
  { guard: 'staysBlocked', target: 'blocked', actions: answered },
  { target: 'working', actions: answered },
] as const;

export const lifecycleMachine = lifecycleSetup.createMachine({
  id: 'adlc',
  type: 'parallel',
  context: { ...NO_TICKET, healthBeforeDeny: 'ok' },
  states: {
    ticket: {
      initial: 'inert',
      on: {
        'ticket.broke': { target: '.broken', actions: 'keepCause' },
        'person.dismissed': {
          guard: and(['isOpenFinding', not('hasProposal'), ticketIsIn(ACTIVE)]),
          actions: 'dismissFinding',
        },
        'person.amended': { guard: 'amendsTestedCode', target: '.build', actions: 'dropStaleEvidence' },
        'rails.amended': { guard: 'mayAmendRails', target: '.build', actions: 'dropStaleEvidence' },
      },
      states: {
        inert: {
          meta: TICKET_META.inert,
          on: {
            'ticket.opened': { target: 'triage' },
            'ticket.left': { target: 'away', actions: 'keepCause' },
            'ticket.adopted': {
              target: 'build',
              actions: [{ type: 'markRoute', params: 'adopted' }, 'keepBase', 'keepFreeze'],
            },
            'person.sliced': { target: 'queued', actions: { type: 'markRoute', params: 'slice' } },
            // It was built without this machine, so the store is its only record.
            'ticket.closed': { target: 'done' },
          },
        },
        away: { meta: TICKET_META.away },
        broken: { meta: TICKET_META.broken, tags: ['locked'] },
        triage: {
          meta: TICKET_META.triage,
          tags: ['enforcing', 'personsTurn', 'unrouted'],
          on: {
            ...exitsOf('triage'),
            ...unlessPaused({
              'person.triaged': routed,
              'person.delegated': { target: 'shape', actions: 'keepBase' },
            }),
          },
        },
        shape: {
          meta: TICKET_META.shape,
          tags: ['enforcing', 'shapes'],
          on: { ...exitsOf('shape', 'P0'), ...unlessPaused({ 'model.shaped': routed }) },
        },
        interrogate: {
          meta: TICKET_META.interrogate,
          tags: ['enforcing', 'writesSpec'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('interrogate', 'P0'),
            ...unlessPaused({
              'gate.specClean': { target: 'approval', actions: 'keepLintedSpec' },
              'person.waived': waived,
            }),
          },
        },
        approval: {
          meta: TICKET_META.approval,
          tags: ['enforcing', 'writesSpec', 'personsTurn'],
          on: {
            ...exitsOf('approval', 'P0'),
            ...unlessPaused({
              'person.approved': { guard: 'isLintedSpec', target: 'decompose', actions: 'approveSpec' },
              'person.requestedChanges': { target: 'interrogate', actions: ['keepRejection', specChanged.actions] },
              'spec.changed': { target: 'interrogate', actions: specChanged.actions },
              // The model no longer stands by its spec.
              'model.blocked': { target: 'interrogate' },
            }),
          },
        },
        decompose: {
          meta: TICKET_META.decompose,
          tags: ['enforcing', 'plans'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('decompose', 'P1'),
            ...unlessPaused({
              'gate.planned': [
                { guard: 'hasSlices', target: 'sliced', actions: 'keepPlan' },
                { target: 'rail', actions: 'keepPlan' },
              ],
              'spec.changed': specChanged,
              'person.waived': waived,
            }),
          },
        },
        sliced: {
          meta: TICKET_META.sliced,
          tags: ['enforcing', 'waitsForSlices'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('sliced', 'P2'),
            ...unlessPaused({
              'gate.slicesDone': { target: 'build', actions: 'keepFreeze' },
              'spec.changed': specChanged,
            }),
          },
        },
        queued: {
          meta: TICKET_META.queued,
          tags: ['enforcing', 'waitsForPredecessors'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('queued', 'P0'),
            ...unlessPaused({ 'gate.predecessorsDone': { target: 'rail', actions: 'keepBase' } }),
          },
        },
        rail: {
          meta: TICKET_META.rail,
          tags: ['enforcing', 'writesRails'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('rail', 'P2'),
            ...unlessPaused({
              'gate.railsRed': { target: 'build', actions: 'keepRails' },
              'spec.changed': specChanged,
              'person.waived': waived,
            }),
          },
        },
        build: {
          meta: TICKET_META.build,
          tags: ['enforcing', 'builds'],
          exit: 'forgetHolds',
          on: {
            // With --files, a build can also start over.
            ...exitsOf('build', 'P4'),
            ...unlessPaused({
              'gate.green': [
                { guard: 'isAcceptedPatch', target: 'distill', actions: ['keepGreen', 'keepDryReview', 'accept'] },
                { guard: 'isReviewedPatch', target: 'integrate', actions: ['keepGreen', 'keepDryReview'] },
                { target: 'prosecute', actions: 'keepGreen' },
              ],
              'spec.changed': specChanged,
              'person.waived': { actions: ['keepWaivers', 'keepFreeze'] },
            }),
          },
        },
        prosecute: {
          meta: TICKET_META.prosecute,
          tags: ['enforcing', 'boundToRevision', 'awaitsReview'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('prosecute', 'P4'),
            ...unlessPaused({
              'review.dry': { guard: 'isGreenRevision', target: 'integrate', actions: 'keepDryReview' },
              'review.found': [
                { guard: 'reachesReviewCap', target: 'build', actions: ['keepFindings', 'dropStaleEvidence', 'block'] },
                { target: 'build', actions: ['keepFindings', 'dropStaleEvidence'] },
              ],
              // A yes to the review's cost ends the wait, though the gate has not passed.
              'person.waived': { actions: ['keepWaivers', 'forgetHolds'] },
              'code.changed': codeChanged,
              'spec.changed': specChanged,
            }),
          },
        },
        integrate: {
          meta: TICKET_META.integrate,
          tags: ['enforcing', 'personsTurn', 'boundToRevision', 'reviewed'],
          on: {
            ...exitsOf('integrate', 'P5'),
            ...unlessPaused({
              'person.accepted': { guard: 'isReviewedRevision', target: 'distill', actions: 'accept' },
              'person.delivered': { guard: 'isReviewedRevision', target: 'distill', actions: 'deliver' },
              'person.rejected': sentBack,
              'code.changed': codeChanged,
              'spec.changed': specChanged,
            }),
          },
        },
        distill: {
          meta: TICKET_META.distill,
          tags: ['enforcing', 'boundToRevision', 'reviewed'],
          exit: 'forgetHolds',
          on: {
            ...exitsOf('distill', 'P6'),
            ...unlessPaused({
              'gate.distilled': [{ guard: 'isDelivered', target: 'delivered' }, { target: 'done' }],
              // Here and once it is done, a waiver is for what the merge has found.
              'person.waived': waived,
              'code.changed': codeChanged,
              'spec.changed': specChanged,
            }),
          },
        },
        // P7 comes before the merge, so that the trunk needs no commit after it.
        delivered: {
          meta: TICKET_META.delivered,
          tags: ['finished'],
          on: { 'pull.merged': { target: 'done', actions: 'accept' }, ...afterwards },
        },
        done: { meta: TICKET_META.done, tags: ['finished'], on: afterwards },
        closed: { meta: TICKET_META.closed, tags: ['finished'] },
      },
    },
    // The eventless transitions follow the other region: the cap on reviews sets a block, and a rollback ends any wait.
    waiting: {
      initial: 'working',
      states: {
        working: {
          meta: WAITING_META.working,
          always: { guard: 'hasBlock', target: 'blocked' },
          on: {
            'person.replied': { guard: ticketIsIn(ACTIVE), actions: 'keepReply' },
            'gate.held': isHeld,
            'model.blocked': blocks,
            'model.proposed': proposes,
          },
        },
        held: {
          meta: WAITING_META.held,
          exit: 'forgetHolds',
          always: { guard: not('hasHolds'), target: 'working' },
          on: {
            'gate.held': { actions: 'keepHolds' },
            'gate.failed': { target: 'working' },
            'model.objected': { actions: 'keepObjection' },
            'person.replied': { target: 'working', actions: 'keepReply' },
            'model.blocked': blocks,
            'model.proposed': proposes,
          },
        },
        blocked: {
          meta: WAITING_META.blocked,
          tags: ['paused', 'personsTurn'],
          always: { guard: not('hasBlock'), target: 'working' },
          on: { 'person.resumed': { target: 'working', actions: 'resume' }, 'model.proposed': proposes },
        },
        proposed: {
          meta: WAITING_META.proposed,
          tags: ['paused', 'personsTurn'],
          always: { guard: not('hasProposal'), target: 'working' },
          on: {
            'person.amended': answers,
            'person.declined': answers,
            'rails.amended': { guard: 'mayAmendRails', target: 'working', actions: 'amendRails' },
            'model.proposed': { actions: 'keepProposal' },
          },
        },
      },
    },
    health: {
      initial: 'ok',
      states: {
        ok: {
          meta: HEALTH_META.ok,
          on: {
            'context.degraded': { target: 'degraded' },
            'context.filled': { target: 'full' },
            'handoff.denied': { target: 'denied' },
          },
        },
        degraded: {
          meta: HEALTH_META.degraded,
          tags: ['unfit'],
          entry: { type: 'rememberHealth', params: 'degraded' },
          on: {
            'person.overrode': { target: 'overridden' },
            'context.filled': { target: 'full' },
            'handoff.denied': { target: 'denied' },
          },
        },
        overridden: {
          meta: HEALTH_META.overridden,
          entry: { type: 'rememberHealth', params: 'overridden' },
          on: { 'context.filled': { target: 'full' }, 'handoff.denied': { target: 'denied' } },
        },
        denied: {
          meta: HEALTH_META.denied,
          tags: ['denied'],
          on: {
            'context.degraded': {
              guard: { type: 'wasBeforeDeny', params: 'ok' },
              actions: { type: 'rememberHealth', params: 'degraded' },
            },
            'context.filled': { target: 'full' },
            'person.granted': { target: 'granted' },
            'handoff.resumed': [
              { guard: { type: 'wasBeforeDeny', params: 'degraded' }, target: 'degraded' },
              { guard: { type: 'wasBeforeDeny', params: 'overridden' }, target: 'overridden' },
              { target: 'ok' },
            ],
          },
        },
        // No resume empties a context, so the work can only go on in a fresh session.
        full: {
          meta: HEALTH_META.full,
          tags: ['denied'],
          entry: { type: 'rememberHealth', params: 'full' },
          on: { 'person.granted': { target: 'granted' } },
        },
        granted: {
          meta: HEALTH_META.granted,
          tags: ['granted'],
          on: {
            'context.degraded': {
              guard: { type: 'wasBeforeDeny', params: 'ok' },
              actions: { type: 'rememberHealth', params: 'degraded' },
            },
            'context.filled': { target: 'full' },
            'grant.ended': [{ guard: { type: 'wasBeforeDeny', params: 'full' }, target: 'full' }, { target: 'denied' }],
          },
        },
      },
    },
  },
});
