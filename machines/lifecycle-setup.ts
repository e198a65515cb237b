// The named guards and actions of the lifecycle machine.
import { assertEvent, assign, setup } from 'xstate';
import { withJoinedTests, withoutTests } from './joined-tests.ts';
import type { LifecycleContext, LifecycleEvent, Phase, Route, Tag, TicketContext } from './vocabulary.ts';
import { PHASE_NAMES } from './vocabulary.ts';

export const NO_TICKET: TicketContext = {
  route: null,
  base: null,
  lintedSpec: null,
  risks: [],
  approvedSpec: null,
  freeze: null,
  green: null,
  reviewed: null,
  accepted: null,
  patch: null,
  reviewedPatch: null,
  acceptedPatch: null,
  findings: [],
  dismissals: [],
  failedReviews: 0,
  rejection: null,
  waivers: [],
  proposal: null,
  amendments: [],
  declined: [],
  block: null,
  cause: null,
};

/** The context without the evidence that `phase` and later phases produced. */
function evidenceBefore(phase: Phase, context: TicketContext): Partial<TicketContext> {
  return {
    ...(phase <= 'P1' && { lintedSpec: null, risks: [], approvedSpec: null }),
    ...(phase <= 'P3' && { freeze: null }),
    ...(phase <= 'P4' && { green: null }),
    ...(phase <= 'P5' && { reviewed: null, reviewedPatch: null }),
    accepted: null,
    acceptedPatch: null,
    block: null,
    proposal: null,
    waivers: context.waivers.filter((waiver) => waiver.phase < phase),
  };
}

export const lifecycleSetup = setup({
  types: { context: {} as LifecycleContext, events: {} as LifecycleEvent, tags: {} as Tag },
  guards: {
    routeIs: ({ event }, routes: readonly Route[]) => event.type === 'person.triaged' && routes.includes(event.route),
    isTrivialAndFrozen: ({ event }) =>
      event.type === 'person.triaged' && event.route === 'trivial' && event.freeze !== undefined,
    isLintedSpec: ({ context, event }) => event.type === 'person.approved' && event.spec === context.lintedSpec,
    hasApprovedSpec: ({ context }) => context.approvedSpec !== null,
    hasSlices: ({ event }) => event.type === 'gate.planned' && event.slices > 0,
    isReviewedPatch: ({ context, event }) => event.type === 'gate.green' && event.patch === context.reviewedPatch,
    isAcceptedPatch: ({ context, event }) => event.type === 'gate.green' && event.patch === context.acceptedPatch,
    isGreenRevision: ({ context, event }) => event.type === 'review.dry' && event.revision === context.green,
    isReviewedRevision: ({ context, event }) => event.type === 'person.accepted' && event.revision === context.reviewed,
    reachesReviewCap: ({ context, event }) =>
      event.type === 'review.found' && context.failedReviews + 1 >= event.maxRounds,
    isOpenFinding: ({ context, event }) =>
      event.type === 'person.dismissed' && context.findings.some(({ id }) => id === event.finding),
    goesBackTo: ({ event }, phase: Phase) => event.type === 'person.rolledBack' && event.to === phase,
    wasBlockedIn: ({ context }, phase: Phase) => context.block?.phase === phase,
    goesBackToReached: ({ context, event }, phase: Phase) =>
      event.type === 'person.rolledBack' && event.to === phase && phase <= (context.block?.phase ?? 'P0'),
    wasProposedIn: ({ context }, state: string) => context.proposal?.from === state,
    amendsTestedCode: ({ context, event }) =>
      event.type === 'person.amended' && event.changesCode && context.green !== null,
    wasBeneathDeny: ({ context }, health: LifecycleContext['beneathDeny']) => context.beneathDeny === health,
  },
  actions: {
    forgetTicket: assign(NO_TICKET),
    keepCause: assign(({ event }) => {
      assertEvent(event, ['ticket.broke', 'ticket.left']);
      return { cause: event.cause };
    }),
    keepRoute: assign(({ context, event }) => {
      assertEvent(event, 'person.triaged');
      return { ...evidenceBefore('P0', context), route: event.route };
    }),
    markRoute: assign((_, route: 'adopted' | 'slice') => ({ route })),
    // The first base is kept, so that a second triage cannot hide earlier work from the review.
    keepBase: assign(({ context, event }) => ({ base: context.base ?? (('base' in event && event.base) || null) })),
    keepFreeze: assign(({ context, event }) => ({ freeze: ('freeze' in event && event.freeze) || context.freeze })),
    keepLintedSpec: assign(({ event }) => {
      assertEvent(event, 'gate.specClean');
      return { lintedSpec: event.spec, risks: event.risks };
    }),
    approveSpec: assign(({ context }) => ({ approvedSpec: context.lintedSpec, rejection: null })),
    keepGreen: assign(({ context, event }) => {
      assertEvent(event, 'gate.green');
      return {
        green: event.revision,
        patch: event.patch ?? null,
        freeze: context.freeze && withJoinedTests(context.freeze, event.joined),
      };
    }),
    keepDryReview: assign(({ context }) => ({
      reviewed: context.green,
      reviewedPatch: context.patch,
      findings: [],
      failedReviews: 0,
    })),
    keepFindings: assign(({ context, event }) => {
      assertEvent(event, 'review.found');
      const freeze = context.freeze && withJoinedTests(context.freeze, event.joined);
      return { findings: event.findings, failedReviews: context.failedReviews + 1, freeze };
    }),
    dropStaleEvidence: assign({ green: null, reviewed: null, accepted: null }),
    forgetPatches: assign({ reviewedPatch: null, acceptedPatch: null }),
    keepWaivers: assign(({ context, event }) => {
      assertEvent(event, 'person.waived');
      return { waivers: [...context.waivers, ...event.waivers] };
    }),
    dismissFinding: assign(({ context, event }) => {
      assertEvent(event, 'person.dismissed');
      const dismissed = context.findings.filter(({ id }) => id === event.finding);
      return {
        freeze: context.freeze && withoutTests(context.freeze, dismissed[0]?.tests),
        findings: context.findings.filter(({ id }) => id !== event.finding),
        dismissals: [...context.dismissals, ...dismissed.map((finding) => ({ finding, reason: event.reason }))],
      };
    }),
    accept: assign(({ context }) => ({ accepted: context.reviewed, acceptedPatch: context.patch, rejection: null })),
    keepRejection: assign(({ event }) => {
      assertEvent(event, ['person.rejected', 'person.requestedChanges', 'person.reopened']);
      return { rejection: event.comment || null };
    }),
    block: assign(({ event }, phase: Phase) => ({
      block: { phase, reason: event.type === 'model.blocked' ? event.reason : 'the review reached its cap of rounds' },
    })),
    keepProposal: assign(({ context, event }, place: { state: string; phase: Phase } | undefined) => {
      assertEvent(event, 'model.proposed');
      // A blocked ticket has its phase already, and a second proposal takes the place of the first.
      const phase = place?.phase ?? context.block?.phase ?? 'P0';
      const from = place?.state ?? context.proposal?.from ?? PHASE_NAMES[phase];
      return { proposal: { ...event.proposal, from }, block: { phase, reason: event.proposal.reason } };
    }),
    keepAnswer: assign(({ context, event }) => {
      assertEvent(event, ['person.amended', 'person.declined']);
      const answered = { proposal: null, block: null, failedReviews: 0 };
      if (event.type === 'person.declined')
        return { ...answered, declined: [...context.declined, context.proposal?.digest ?? ''] };
      const spec = event.spec && context.approvedSpec && { lintedSpec: event.spec, approvedSpec: event.spec };
      return { ...answered, ...spec, amendments: [...context.amendments, event.amendment] };
    }),
    unblock: assign({ block: null, failedReviews: 0 }),
    voidEvidenceFrom: assign(({ context, event }, phase: Phase) => {
      const { freeze } = context;
      // The code that the findings were about is gone, and so are the tests that were added for them.
      const isCodeGone = event.type === 'person.rolledBack' && event.files && phase <= 'P4';
      return {
        ...(isCodeGone && { findings: [], freeze: freeze && withoutTests(freeze, Object.keys(freeze.joined ?? {})) }),
        ...evidenceBefore(phase, context),
        failedReviews: 0,
      };
    }),
    rememberHealth: assign((_, beneathDeny: LifecycleContext['beneathDeny']) => ({ beneathDeny })),
  },
});
