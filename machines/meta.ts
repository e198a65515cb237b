// What each state means: its write policy, its gate, and its words for the model and the person.
import type { HealthMeta, TicketMeta } from './vocabulary.ts';

export const TICKET_META = {
  inert: {
    pill: '',
    writes: 'anything',
    doctrine: '',
    next: ['/adlc-ticket new <request> drafts a ticket; /adlc-ticket picks one'],
  },
  away: {
    pill: 'away',
    writes: 'anything',
    doctrine: '',
    next: ['The ticket holds again when you go back to it; /adlc-ticket off puts it aside'],
  },
  broken: {
    pill: 'broken',
    writes: 'nothing',
    doctrine: 'The active ticket cannot be loaded, so every tool call is blocked. Tell the person the cause and stop.',
    next: ['Fix the cause, or deactivate the ticket with /adlc-ticket off', 'adlc-pi doctor checks every store'],
  },
  triage: {
    phase: 'P0',
    pill: 'P0 triage',
    writes: 'nothing',
    waitsFor: 'triage',
    doctrine: 'The person has not confirmed a route. Read what you need, recommend a route, and stop.',
    next: ['Confirm a route: /adlc-triage <route> (or adlc-pi triage <route>)'],
  },
  shape: {
    phase: 'P0',
    pill: 'P0 shape',
    writes: 'nothing',
    doctrine: [
      'This ticket is a request with no plan yet. Read the code that it concerns and the tests beside that code, then call adlc_ticket with a scope, rails and a route. Leave out the title and the body: they stay as the person wrote them, and so does a scope or route that they gave.',
      '- scope: every file that the build will change or add, as paths from the root, with the docs that must follow. A file that you leave out stops the work until the person allows it, so search for callers first. Name files, not whole folders: tickets whose scopes overlap cannot be built side by side. Lock files and the changelog need no entry.',
      '- rails: the test files that you will write before the code, where the test command of the project finds them. Prefer a new file. Add each existing test file whose expectations the request changes. Rails freeze before the build, so never name source code.',
      '- route: take "bounded" (tests first), and settle small questions yourself. Take "trivial", with empty rails, only if there is no behaviour to test, as for docs or a rename; tests that it must edit then go in the scope. Take "substantial" only if the request is too unclear to write tests for, since the work then stops until the person approves a spec.',
      'If the code already does what is asked, or the request is no change to this repository, end your reply with "TICKET-BLOCKED: <what you found>".',
    ].join('\n'),
    next: ['The model reads the code, then calls adlc_ticket with a scope, rails and a route'],
  },
  interrogate: {
    phase: 'P1',
    pill: 'P1 interrogate',
    writes: 'spec',
    gate: 'spec',
    doctrine:
      'Ask the person what the code cannot tell you, then write the spec. List what you decided for them under a heading "Decisions". Under "Acceptance criteria", each list item must name how it is checked: "verified by <test file>", where it will need a test of its own, or Check: `command`, which the P4 gate runs. Leave no question open. Then call adlc_advance.',
    next: ['The model writes the spec, then calls adlc_advance'],
  },
  approval: {
    phase: 'P1',
    pill: 'P1 awaits approval',
    writes: 'spec',
    waitsFor: 'approval',
    doctrine: 'The spec waits for the person. Answer their questions. /adlc-approve-spec opens the decision again.',
    next: ['Approve the spec: /adlc-approve-spec (or adlc-pi approve-spec)'],
  },
  decompose: {
    phase: 'P2',
    pill: 'P2 decompose',
    writes: 'nothing',
    gate: 'plan',
    doctrine:
      'If one fresh session can build this ticket, call adlc_advance. If not, first draft each slice with adlc_ticket, naming in `after` the slices that it needs.',
    next: ['The model drafts slices if any are needed, then calls adlc_advance'],
  },
  sliced: {
    phase: 'P2',
    pill: 'P2 awaits slices',
    writes: 'nothing',
    gate: 'slices',
    waitsFor: 'slices',
    doctrine: 'This ticket waits for its slices. Call adlc_advance to see which is next.',
    next: ['Finish the slices: /adlc-ticket picks one', 'Then /adlc-next (or adlc-pi next)'],
  },
  queued: {
    phase: 'P2',
    pill: 'P2 queued',
    writes: 'nothing',
    gate: 'predecessors',
    waitsFor: 'slices',
    doctrine: 'This slice starts once its predecessors are done. Call adlc_advance to check.',
    next: ['Finish the slices before this one: /adlc-ticket picks one', 'Then /adlc-next (or adlc-pi next)'],
  },
  rail: {
    phase: 'P3',
    pill: 'P3 rail',
    writes: 'rails',
    gate: 'rails',
    doctrine:
      'Write the tests (the rails) from the ticket and any spec, and no implementation, not even a stub: a test may fail because what it imports is missing. They must fail on the code from before the ticket, where the gate runs them, so leave in place any fix that was tried already. They must fail for a wrong implementation too. Then call adlc_advance, which freezes them.',
    next: ['The model writes failing tests, then calls adlc_advance'],
  },
  build: {
    phase: 'P4',
    pill: 'P4 build',
    writes: 'scope',
    gate: 'build',
    doctrine:
      'Make the frozen rails pass with a real implementation inside the scope. Do not special-case test inputs, silence checks or change how tests run. If a rail is wrong or the scope too narrow, call adlc_propose. Then call adlc_advance with a summary; it runs the tests.',
    next: ['The model builds, then calls adlc_advance', '/adlc-next (or adlc-pi next) runs the gate now'],
  },
  prosecute: {
    phase: 'P5',
    pill: 'P5 prosecute',
    writes: 'nothing',
    gate: 'review',
    doctrine: 'Call adlc_prosecute. Fresh reviewers attack the change; a finding that survives reopens the build.',
    next: ['The model calls adlc_prosecute', '/adlc-next runs the review now'],
  },
  integrate: {
    phase: 'P6',
    pill: 'P6 awaits acceptance',
    writes: 'nothing',
    waitsFor: 'acceptance',
    doctrine:
      'The result waits for the person. Say what changed in a few lines, and stop. /adlc-accept opens the decision again.',
    next: ['Accept or reject the result: /adlc-accept (or adlc-pi accept)'],
  },
  distill: {
    phase: 'P7',
    pill: 'P7 distill',
    writes: 'lessons',
    gate: 'distill',
    doctrine: 'Call adlc_advance. It completes the ticket, or names the recurring findings that still need a lesson.',
    next: ['The model calls adlc_advance', '/adlc-next (or adlc-pi next) completes the ticket now'],
  },
  delivered: {
    phase: 'P6',
    pill: 'P6 awaits the merge',
    writes: 'anything',
    waitsFor: 'merge',
    doctrine: '',
    next: [
      'Merge its pull request, which accepts it',
      'adlc-pi pr opens or updates that; adlc-pi reopen asks for changes',
    ],
  },
  done: {
    phase: 'done',
    pill: 'done',
    writes: 'anything',
    doctrine: '',
    next: [
      'Commit the work together with .adlc/, unless that is done',
      '/adlc-ticket new <request> starts the next ticket',
    ],
  },
  closed: {
    pill: 'closed',
    writes: 'anything',
    doctrine: '',
    next: [
      'The store marks it complete, though it was never done: adlc-pi reopen takes it up again',
      '/adlc-ticket new <request> starts the next ticket',
    ],
  },
} as const satisfies Record<string, TicketMeta>;

/** Laid over the meta of the ticket's state. While it is held, the model may still mend what holds it. */
export const WAITING_META = {
  working: {},
  held: { waitsFor: 'waiver' },
  blocked: {
    pill: 'blocked',
    writes: 'nothing',
    gate: undefined,
    waitsFor: 'resume',
    doctrine:
      'The ticket is blocked until the person decides. Answer their questions and change nothing. If an exception would unblock it, call adlc_propose.',
    next: ['Resume: /adlc-next (or adlc-pi next)', 'Go back: /adlc-rollback <phase> (or adlc-pi rollback <phase>)'],
  },
  proposed: {
    pill: 'awaits your answer',
    writes: 'nothing',
    gate: undefined,
    waitsFor: 'proposal',
    doctrine: 'Your proposal waits for the person. Say so in a line, change nothing, and stop.',
    next: ['Answer the proposal: /adlc-next (or adlc-pi proposal)'],
  },
} as const satisfies Record<string, Partial<TicketMeta>>;

const DENIED = {
  health: 'handoff-denied',
  doctrine: 'Only read-only tools work in this session. Ask the person to run /adlc-handoff, and stop.',
  next: ['/adlc-handoff moves the work to a fresh session'],
} as const;

export const HEALTH_META = {
  ok: { health: 'ok', doctrine: '', next: [] },
  degraded: {
    health: 'degraded',
    doctrine:
      'This session has lost context. Read a file again before you rely on it. A high-risk ticket cannot be built here.',
    next: ['/adlc-handoff moves the work to a fresh session', '/adlc-override <reason> lets a high-risk build go on'],
  },
  overridden: {
    health: 'overridden',
    doctrine: 'This session has lost context, and the person let it go on. Read a file again before you rely on it.',
    next: [],
  },
  denied: DENIED,
  full: DENIED,
  granted: {
    ...DENIED,
    doctrine: 'The person has allowed one call that writes. After it, only read-only tools work in this session.',
  },
} as const satisfies Record<string, HealthMeta>;
