// The named guards and actions of the lifecycle machine.
import { assertEvent, assign, or, setup, stateIn } from 'xstate';
import { joinTests, withFindings, withoutTests } from './findings.ts';
import type { LifecycleContext, LifecycleEvent, Phase, Route, Tag, TicketContext } from './vocabulary.ts';

export const MAX_CHECK_FAILURES = 3;

export const NO_TICKET: TicketContext = {
  route: null,
  base: null,
  lintedSpec: null,
  risks: [],
  approvedSpec: null,
  hadApproval: false,
  runsChecks: false,
  freeze: null,
  wroteRails: false,
  joinedTests: [],
  mayAddTests: false,
  green: null,
  reviewed: null,
  accepted: null,
  delivered: null,
  checkFailures: 0,
  failedChecks: null,
  patch: null,
  reviewedPatch: null,
  acceptedPatch: null,
  commits: false,
  findings: [],
  findingLog: [],
  notes: { plan: [], rails: [], review: [] },
  dismissals: [],
  failedReviews: 0,
  sinceDryReview: null,
  rejection: null,
  openComment: null,
  waivers: [],
  holds: [],
  objection: null,
  proposal: null,
  amendments: [],
  declined: [],
  block: null,
  replies: [],
  closedIn: null,
  cause: null,
};

const NO_WAIT: Partial<TicketContext> = { block: null, proposal: null, holds: [] };
const SETTLED: Partial<TicketContext> = { rejection: null, openComment: null, failedChecks: null };
const RESUMED: Partial<TicketContext> = { block: null, failedReviews: 0 };

/** The context without the evidence that `phase` and later phases produced. */
function evidenceBefore(phase: Phase, context: TicketContext): Partial<TicketContext> {
  return {
    ...(phase <= 'P1' && { lintedSpec: null, risks: [], approvedSpec: null, runsChecks: false }),
    ...(phase <= 'P3' && { freeze: null }),
    ...(phase <= 'P4' && { green: null }),
    ...(phase <= 'P5' && { reviewed: null, reviewedPatch: null }),
    accepted: null,
    delivered: null,
    acceptedPatch: null,
    ...NO_WAIT,
    waivers: context.waivers.filter((waiver) => waiver.phase < phase),
  };
}

export const lifecycleSetup = setup({
  types: { context: {} as LifecycleContext, events: {} as LifecycleEvent, tags: {} as Tag },
  guards: {
    routeIs: ({ event }, routes: readonly Route[]) => 'route' in event && routes.includes(event.route),
    isTrivialAndFrozen: ({ event }) => 'route' in event && event.route === 'trivial' && event.freeze !== undefined,
    isLintedSpec: ({ context, event }) => event.type === 'person.approved' && event.spec === context.lintedSpec,
    hasApprovedSpec: ({ context }) => context.approvedSpec !== null,
    hasSlices: ({ event }) => event.type === 'gate.planned' && event.slices > 0,
    isReviewedPatch: ({ context, event }) => event.type === 'gate.green' && event.patch === context.reviewedPatch,
    isAcceptedPatch: ({ context, event }) => event.type === 'gate.green' && event.patch === context.acceptedPatch,
    isGreenRevision: ({ context, event }) => event.type === 'review.dry' && event.revision === context.green,
    isReviewedRevision: ({ context, event }) => 'revision' in event && event.revision === context.reviewed,
    isDelivered: ({ context }) => context.delivered !== null,
    mayFailChecks: ({ context }) => context.freeze !== null && context.checkFailures < MAX_CHECK_FAILURES,
    reachesReviewCap: ({ context, event }) =>
      event.type === 'review.found' && context.failedReviews + 1 >= event.maxRounds,
    isOpenFinding: ({ context, event }) =>
      event.type === 'person.dismissed' && context.findings.some(({ id }) => id === event.finding),
    goesBackTo: ({ event }, phase: Phase) => event.type === 'person.rolledBack' && event.to === phase,
    amendsTestedCode: ({ context, event }) =>
      event.type === 'person.amended' && event.changesCode && context.green !== null && context.proposal !== null,
    mayAmendRails: ({ context }) =>
      context.openComment !== null && context.freeze !== null && context.proposal !== null && context.block === null,
    hasFreeze: ({ context }) => context.freeze !== null,
    hasBlock: ({ context }) => context.block !== null,
    hasProposal: ({ context }) => context.proposal !== null,
    hasHolds: ({ context }) => context.holds.length > 0,
    staysBlocked: ({ context, event }) => context.block !== null && !('resumes' in event && event.resumes),
    isPaused: or([stateIn({ waiting: 'blocked' }), stateIn({ waiting: 'proposed' })]),
    wasBeforeDeny: ({ context }, health: LifecycleContext['healthBeforeDeny']) => context.healthBeforeDeny === health,
  },
  actions: {
    close: assign((_, closedIn: Phase) => ({ ...NO_WAIT, openComment: null, closedIn })),
    keepCause: assign(({ event }) => {
      assertEvent(event, ['ticket.broke', 'ticket.left']);
      return { ...NO_TICKET, cause: event.cause };
    }),
    keepRoute: assign(({ context, event }) => {
      assertEvent(event, ['person.triaged', 'model.shaped']);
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
    approveSpec: assign(({ event }) => {
      assertEvent(event, 'person.approved');
      return { approvedSpec: event.spec, hadApproval: true, runsChecks: event.runsChecks === true, rejection: null };
    }),
    keepPlan: assign(({ context, event }) => {
      assertEvent(event, 'gate.planned');
      return { notes: { ...context.notes, plan: event.notes ?? [] } };
    }),
    keepRails: assign(({ context, event }) => {
      assertEvent(event, 'gate.railsRed');
      return { freeze: event.freeze, wroteRails: true, notes: { ...context.notes, rails: event.notes ?? [] } };
    }),
    keepGreen: assign(({ context, event }) => {
      assertEvent(event, 'gate.green');
      return {
        green: event.revision,
        patch: event.patch ?? null,
        ...joinTests(context, event.joined),
      };
    }),
    keepDryReview: assign(({ context, event }) => ({
      reviewed: context.green,
      reviewedPatch: context.patch,
      sinceDryReview: event.type === 'review.dry' ? null : context.sinceDryReview,
      ...withFindings(context, [], event.type === 'review.dry' ? event.notes : []),
      failedReviews: 0,
    })),
    keepFindings: assign(({ context, event }) => {
      assertEvent(event, 'review.found');
      return {
        ...withFindings(context, event.findings, event.notes),
        ...joinTests(context, event.joined),
        failedReviews: context.failedReviews + 1,
      };
    }),
    dropStaleEvidence: assign({ green: null, reviewed: null, accepted: null, delivered: null }),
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
        findingLog: context.findingLog.map((logged) =>
          logged.id === event.finding ? { ...logged, state: 'dismissed' as const, reason: event.reason } : logged,
        ),
        dismissals: [...context.dismissals, ...dismissed.map((finding) => ({ finding, reason: event.reason }))],
      };
    }),
    accept: assign(({ context, event }) => ({
      accepted: context.reviewed,
      acceptedPatch: context.patch,
      commits: event.type === 'person.accepted' ? event.commit === true : context.commits,
      ...SETTLED,
    })),
    deliver: assign(({ context, event }) => ({
      delivered: context.reviewed,
      commits: 'commit' in event && event.commit === true,
      ...SETTLED,
    })),
    keepFailedChecks: assign(({ context, event }) => {
      assertEvent(event, 'pull.checksFailed');
      return { failedChecks: event.report, checkFailures: context.checkFailures + 1 };
    }),
    sendBack: assign(({ context }) => ({
      openComment: context.rejection,
      sinceDryReview: context.sinceDryReview ?? 'sentBack',
    })),
    keepRejection: assign(({ event }) => {
      assertEvent(event, ['person.rejected', 'person.requestedChanges', 'person.reopened']);
      return { rejection: event.comment || null };
    }),
    block: assign(({ event }) => ({
      block: { reason: event.type === 'model.blocked' ? event.reason : 'the review reached its cap of rounds' },
    })),
    resume: assign(({ context: { block, replies }, event }) => {
      const answer = 'comment' in event && event.comment;
      return { ...RESUMED, replies: answer ? [...replies, { question: block?.reason ?? '', answer }] : replies };
    }),
    keepHolds: assign(({ event }) => {
      assertEvent(event, 'gate.held');
      return { holds: event.holds, objection: null };
    }),
    forgetHolds: assign({ holds: [], objection: null }),
    keepObjection: assign(({ event }) => {
      assertEvent(event, 'model.objected');
      return { objection: event.reason };
    }),
    keepReply: assign(({ context, event }) => {
      assertEvent(event, 'person.replied');
      return { replies: [...context.replies, { question: event.question, answer: event.answer }] };
    }),
    keepProposal: assign(({ event }) => {
      assertEvent(event, 'model.proposed');
      return { proposal: event.proposal };
    }),
    keepAnswer: assign(({ context, event }) => {
      assertEvent(event, ['person.amended', 'person.declined']);
      const answered = { proposal: null, ...(event.resumes && RESUMED) };
      if (event.type === 'person.declined')
        return { ...answered, declined: [...context.declined, context.proposal?.digest ?? ''] };
      const spec = event.spec && context.approvedSpec && { lintedSpec: event.spec, approvedSpec: event.spec };
      return { ...answered, ...spec, amendments: [...context.amendments, event.amendment] };
    }),
    amendRails: assign(({ context, event }) => {
      assertEvent(event, 'rails.amended');
      return { freeze: event.freeze, amendments: [...context.amendments, event.amendment], proposal: null };
    }),
    voidEvidenceFrom: assign(({ context, event }, phase: Phase) => {
      const { freeze } = context;
      // The code that the findings were about is gone, and so are the tests that were added for them.
      const isCodeGone = event.type === 'person.rolledBack' && event.files && phase <= 'P4';
      return {
        ...(isCodeGone && {
          ...withFindings(context, []),
          freeze: freeze && withoutTests(freeze, Object.keys(freeze.joined ?? {})),
        }),
        ...evidenceBefore(phase, context),
        sinceDryReview: 'startedOver' as const,
        failedReviews: 0,
      };
    }),
    rememberHealth: assign((_, healthBeforeDeny: LifecycleContext['healthBeforeDeny']) => ({ healthBeforeDeny })),
  },
});
