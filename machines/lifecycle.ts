// One parallel machine: where the ticket stands, and how fit the pi session is.
import { lifecycleSetup, NO_TICKET } from './lifecycle-setup.ts';
import { HEALTH_META, TICKET_META } from './meta.ts';
import { PHASE_NAMES, PHASES, type Phase } from './vocabulary.ts';

const phasesBefore = (phase: Phase): Phase[] => PHASES.filter((earlier) => earlier < phase);

const rollbackTo = (phase: Phase) =>
  ({
    guard: { type: 'goesBackTo', params: phase },
    target: PHASE_NAMES[phase],
    actions: { type: 'voidEvidenceFrom', params: phase },
  }) as const;

/** The ways out that every working state of a phase has. */
const exitsOf = (phase: Phase) =>
  ({
    'model.blocked': { target: 'blocked', actions: { type: 'block', params: phase } },
    'person.rolledBack': phasesBefore(phase).map(rollbackTo),
  }) as const;

/** The states in which the model may propose an exception, and to which the person's answer leads back. */
const PROPOSING = [
  'triage',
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

const proposalIn = (state: (typeof PROPOSING)[number]) =>
  ({
    'model.proposed': {
      target: 'proposed',
      actions: { type: 'keepProposal', params: { state, phase: TICKET_META[state].phase } },
    },
  }) as const;

const proposedWhileWaiting = { target: 'proposed', actions: { type: 'keepProposal', params: undefined } } as const;

const backFromProposal = PROPOSING.map(
  (state) =>
    ({
      guard: { type: 'wasProposedIn', params: state },
      target: state,
      actions: ['keepAnswer', 'keepBase', 'keepFreeze'],
    }) as const,
);

const rollbackWhileWaiting = phasesBefore('P7').map((phase) => ({
  ...rollbackTo(phase),
  guard: { type: 'goesBackToReached', params: phase } as const,
}));

const specChanged = {
  guard: 'hasApprovedSpec',
  target: 'interrogate',
  actions: { type: 'voidEvidenceFrom', params: 'P1' },
} as const;
const codeChanged = { target: 'build', actions: 'dropStaleEvidence' } as const;
const sentBack = { target: 'build', actions: ['keepRejection', 'dropStaleEvidence', 'forgetPatches'] } as const;
const waived = { actions: 'keepWaivers' } as const;
const dismissed = { guard: 'isOpenFinding', actions: 'dismissFinding' } as const;

export const lifecycleMachine = lifecycleSetup.createMachine({
  id: 'adlc',
  type: 'parallel',
  context: { ...NO_TICKET, beneathDeny: 'ok' },
  states: {
    ticket: {
      initial: 'inert',
      on: {
        'ticket.broke': { target: '.broken', actions: 'keepCause' },
        'person.closed': { target: '.inert', actions: 'forgetTicket' },
        'person.completed': { target: '.done' },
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
          },
        },
        away: { meta: TICKET_META.away },
        broken: { meta: TICKET_META.broken, tags: ['locked'] },
        triage: {
          meta: TICKET_META.triage,
          tags: ['enforcing'],
          on: {
            ...proposalIn('triage'),
            'person.triaged': [
              {
                guard: 'isTrivialAndFrozen',
                target: 'build',
                actions: ['keepRoute', 'keepBase', 'keepFreeze'],
              },
              { guard: { type: 'routeIs', params: ['bounded'] }, target: 'rail', actions: ['keepRoute', 'keepBase'] },
              {
                guard: { type: 'routeIs', params: ['substantial', 'architectural'] },
                target: 'interrogate',
                actions: ['keepRoute', 'keepBase'],
              },
            ],
          },
        },
        interrogate: {
          meta: TICKET_META.interrogate,
          tags: ['enforcing'],
          on: {
            ...proposalIn('interrogate'),
            ...exitsOf('P1'),
            'gate.specClean': { target: 'approval', actions: 'keepLintedSpec' },
            'person.waived': waived,
          },
        },
        approval: {
          meta: TICKET_META.approval,
          tags: ['enforcing'],
          on: {
            ...proposalIn('approval'),
            ...exitsOf('P1'),
            'person.approved': { guard: 'isLintedSpec', target: 'decompose', actions: 'approveSpec' },
            'person.requestedChanges': { target: 'interrogate', actions: ['keepRejection', specChanged.actions] },
            'spec.changed': { target: 'interrogate', actions: specChanged.actions },
          },
        },
        decompose: {
          meta: TICKET_META.decompose,
          tags: ['enforcing'],
          on: {
            ...proposalIn('decompose'),
            ...exitsOf('P2'),
            'gate.planned': [{ guard: 'hasSlices', target: 'sliced' }, { target: 'rail' }],
            'spec.changed': specChanged,
            'person.waived': waived,
          },
        },
        sliced: {
          meta: TICKET_META.sliced,
          tags: ['enforcing'],
          on: {
            ...proposalIn('sliced'),
            'gate.slicesDone': { target: 'build', actions: 'keepFreeze' },
            'spec.changed': specChanged,
            'person.rolledBack': phasesBefore('P3').map(rollbackTo),
          },
        },
        queued: {
          meta: TICKET_META.queued,
          tags: ['enforcing'],
          on: {
            ...proposalIn('queued'),
            'gate.predecessorsDone': { target: 'rail', actions: 'keepBase' },
            'person.rolledBack': rollbackTo('P0'),
          },
        },
        rail: {
          meta: TICKET_META.rail,
          tags: ['enforcing'],
          on: {
            ...proposalIn('rail'),
            ...exitsOf('P3'),
            'gate.railsRed': { target: 'build', actions: 'keepFreeze' },
            'spec.changed': specChanged,
            'person.waived': waived,
          },
        },
        build: {
          meta: TICKET_META.build,
          tags: ['enforcing', 'railsFrozen', 'builds'],
          on: {
            ...proposalIn('build'),
            ...exitsOf('P4'),
            'gate.green': [
              { guard: 'isAcceptedPatch', target: 'distill', actions: ['keepGreen', 'keepDryReview', 'accept'] },
              { guard: 'isReviewedPatch', target: 'integrate', actions: ['keepGreen', 'keepDryReview'] },
              { target: 'prosecute', actions: 'keepGreen' },
            ],
            'spec.changed': specChanged,
            'person.waived': { actions: ['keepWaivers', 'keepFreeze'] },
            'person.dismissed': dismissed,
            // With --files, a build can also start over.
            'person.rolledBack': phasesBefore('P5').map(rollbackTo),
          },
        },
        prosecute: {
          meta: TICKET_META.prosecute,
          tags: ['enforcing', 'railsFrozen', 'boundToRevision'],
          on: {
            ...proposalIn('prosecute'),
            ...exitsOf('P5'),
            'review.dry': { guard: 'isGreenRevision', target: 'integrate', actions: 'keepDryReview' },
            'review.found': [
              {
                guard: 'reachesReviewCap',
                target: 'blocked',
                actions: ['keepFindings', 'dropStaleEvidence', { type: 'block', params: 'P4' }],
              },
              { target: 'build', actions: ['keepFindings', 'dropStaleEvidence'] },
            ],
            'code.changed': codeChanged,
            'spec.changed': specChanged,
            'person.dismissed': dismissed,
          },
        },
        integrate: {
          meta: TICKET_META.integrate,
          tags: ['enforcing', 'railsFrozen', 'boundToRevision', 'reviewed'],
          on: {
            ...proposalIn('integrate'),
            'person.accepted': { guard: 'isReviewedRevision', target: 'distill', actions: 'accept' },
            'person.rejected': sentBack,
            'code.changed': codeChanged,
            'spec.changed': specChanged,
            'person.rolledBack': phasesBefore('P6').map(rollbackTo),
          },
        },
        distill: {
          meta: TICKET_META.distill,
          tags: ['enforcing', 'railsFrozen', 'boundToRevision', 'reviewed'],
          on: {
            ...proposalIn('distill'),
            ...exitsOf('P7'),
            'gate.distilled': { target: 'done' },
            'code.changed': codeChanged,
            'spec.changed': specChanged,
          },
        },
        blocked: {
          meta: TICKET_META.blocked,
          tags: ['enforcing'],
          on: {
            'person.resumed': (['P1', 'P2', 'P3', 'P4', 'P5', 'P7'] as const).map(
              (phase) =>
                ({
                  guard: { type: 'wasBlockedIn', params: phase },
                  target: PHASE_NAMES[phase],
                  actions: 'unblock',
                }) as const,
            ),
            'person.rolledBack': rollbackWhileWaiting,
            'model.proposed': proposedWhileWaiting,
            'person.dismissed': dismissed,
          },
        },
        proposed: {
          meta: TICKET_META.proposed,
          tags: ['enforcing'],
          on: {
            'person.amended': [
              {
                guard: 'amendsTestedCode',
                target: 'build',
                actions: ['keepAnswer', 'keepFreeze', 'dropStaleEvidence'],
              },
              ...backFromProposal,
            ],
            'person.declined': backFromProposal,
            'model.proposed': proposedWhileWaiting,
            'person.rolledBack': rollbackWhileWaiting,
          },
        },
        done: { meta: TICKET_META.done, tags: ['finished'], on: { 'person.reopened': sentBack } },
      },
    },
    health: {
      initial: 'ok',
      states: {
        ok: {
          meta: HEALTH_META.ok,
          on: { 'context.degraded': { target: 'degraded' }, 'handoff.denied': { target: 'denied' } },
        },
        degraded: {
          meta: HEALTH_META.degraded,
          tags: ['unfit'],
          entry: { type: 'rememberHealth', params: 'degraded' },
          on: { 'person.overrode': { target: 'overridden' }, 'handoff.denied': { target: 'denied' } },
        },
        overridden: {
          meta: HEALTH_META.overridden,
          entry: { type: 'rememberHealth', params: 'overridden' },
          on: { 'handoff.denied': { target: 'denied' } },
        },
        denied: {
          meta: HEALTH_META.denied,
          tags: ['denied'],
          on: {
            'context.degraded': {
              guard: { type: 'wasBeneathDeny', params: 'ok' },
              actions: { type: 'rememberHealth', params: 'degraded' },
            },
            'handoff.resumed': [
              { guard: { type: 'wasBeneathDeny', params: 'degraded' }, target: 'degraded' },
              { guard: { type: 'wasBeneathDeny', params: 'overridden' }, target: 'overridden' },
              { target: 'ok' },
            ],
          },
        },
      },
    },
  },
});
