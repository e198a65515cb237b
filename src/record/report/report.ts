// What the ledger says of one ticket, as data. Every surface that shows a ticket's result starts here.

import type { Phase, TicketContext, Waiver } from '../../../machines/vocabulary.ts';
import { isRecord, isStrings, isText } from '../../base/json.ts';
import { listFirst } from '../../base/text.ts';
import { type Entry, kindOf } from '../../ledger/entry.ts';
import { entriesFor, type Ledger } from '../../ledger/ledger.ts';
import { type CriterionEvidence, latestTestEvidence, type RailTest, railTestsIn } from '../../rails/test-evidence.ts';
import { type FindingState, findingsOf } from '../../state/findings.ts';
import { replay, type Step, stepsOf } from '../../state/history.ts';
import { recordedSpend, type Spend, sumSpend } from '../../state/spend.ts';
import { describeAmendment } from '../../state/ticket-text.ts';
import { bodyOf, isCompleted, type Ticket } from '../../tickets/ticket.ts';
import type { Workspace } from '../../workspace/workspace.ts';
import { criteriaOf, criterionKey } from '../criteria.ts';
import { recordedJson } from '../reviewed-files.ts';

export interface Exception {
  readonly kind: 'waiver' | 'amendment' | 'dismissal' | 'override' | 'ticket-edit';
  readonly what: string;
  readonly reason: string;
}

export interface ReportedFinding {
  readonly id?: string;
  readonly title: string;
  readonly severity: string;
  readonly lens: string;
  readonly file: string;
  readonly line: number;
  readonly advice: string;
  readonly state: FindingState;
  readonly reproduced: boolean;
}

export interface ReportedTests {
  /** False where only an exit code was read, or nothing. */
  readonly perTest: boolean;
  /** The test command, where one ran, and then the project's other checks. */
  readonly commands: readonly string[];
  /** The test command's. It is not 0 where a failure from before the ticket was waived. */
  readonly exitCode: number | null;
  readonly runners: readonly string[];
  readonly passed: number;
  /** The tests that the ticket's rails added or turned red. The record names only the first of a long list. */
  readonly rails: readonly RailTest[];
  readonly railCount: number;
  readonly flaky: readonly string[];
  readonly removed: readonly string[];
  readonly changed: readonly string[];
  readonly markers: readonly string[];
}

/** What the acceptance packet adds to the ledger. */
export interface PacketFacts {
  readonly summary?: string;
  readonly hidden?: readonly string[];
}

export interface Report {
  readonly ticket: { readonly id: string; readonly title: string; readonly body: string };
  readonly phase: Phase | 'done' | null;
  readonly route: TicketContext['route'];
  readonly acceptedAt: string | null;
  readonly verified: boolean;
  /** `unchecked`: it is signed, and the key is not set here. */
  readonly signature: 'valid' | 'unchecked' | 'none';
  readonly stale: boolean;
  /** Why the report is not verified, or is stale. */
  readonly problems: readonly string[];
  readonly criteria: readonly ({ readonly text: string } & Partial<CriterionEvidence>)[];
  readonly tests: ReportedTests;
  readonly review: { readonly lenses: readonly string[]; readonly rounds: number | null; readonly by: string } | null;
  readonly findings: readonly ReportedFinding[];
  readonly exceptions: readonly Exception[];
  readonly notChecked: readonly string[];
  readonly behavior: string;
  readonly tokens: { readonly total: number; readonly cost: number | null; readonly byPhase: Spend };
}

function waived({ text, phase }: Waiver): Exception {
  const [what = ''] = text.split('\n', 1);
  return { kind: 'waiver', what, reason: `A person waived it at the ${phase} gate.` };
}

function exceptionsIn({ waivers, amendments, dismissals }: TicketContext, entries: readonly Entry[]): Exception[] {
  const begun = entries.findIndex(({ event }) => isRecord(event) && 'base' in event);
  const edits = begun < 0 ? [] : entries.slice(begun).filter(({ gate }) => gate === 'ticket-update');
  // An amendment that changes the ticket records an edit too.
  const isEdited = edits.length > amendments.filter(({ ticket: [before, after] }) => before !== after).length;
  return [
    ...waivers.map(waived),
    ...amendments.map((each): Exception => ({ kind: 'amendment', what: describeAmendment(each), reason: each.reason })),
    ...dismissals.map(({ finding: { severity, file, line, title }, reason }): Exception => {
      return { kind: 'dismissal', what: `${title} (${severity}, ${file}:${line})`, reason };
    }),
    ...entries
      .filter(({ gate }) => gate === 'build-gate-bypass')
      .map(({ data }): Exception => {
        const reason = isRecord(data) && isText(data.reason) ? data.reason : 'None was given.';
        return { kind: 'override', what: 'A high-risk ticket was built in a degraded session.', reason };
      }),
    ...(isEdited
      ? [{ kind: 'ticket-edit', what: 'The ticket was edited after work began.', reason: 'A person did so.' } as const]
      : []),
  ];
}

function reviewIn(complete: Entry | undefined): Report['review'] {
  if (!complete) return null;
  const lenses = [complete.lenses, complete.dryLenses].find(isStrings) ?? [];
  const { reviewer, command } = isRecord(complete.provenance) ? complete.provenance : {};
  // Version 0.1.0 recorded every pass, and no count of rounds.
  const rounds = Number(complete.rounds ?? Math.floor(Number(complete.consecutiveDry) / lenses.length));
  return { lenses, rounds: command === 'adlc_prosecute' ? rounds : null, by: String(reviewer ?? '') };
}

const signatureOf = (ws: Workspace, entries: readonly Entry[]): Report['signature'] =>
  entries.length === 0 || entries.some(({ sig }) => sig === undefined) ? 'none' : ws.key ? 'valid' : 'unchecked';

function packetIn(ws: Workspace, acceptance: Entry | undefined): PacketFacts {
  const packet = acceptance && recordedJson(ws, { path: acceptance.packet, hash: acceptance.packetHash });
  const { summary, hidden } = packet ?? {};
  return { summary: isText(summary) ? summary : '', hidden: isStrings(hidden) ? hidden : [] };
}

/** A ticket's entries and steps, with the evidence that no later step has voided. */
export interface History {
  readonly entries: readonly Entry[];
  readonly steps: readonly Step[];
  readonly context: TicketContext;
  readonly build?: Entry;
  readonly review?: Entry;
  readonly acceptance?: Entry;
}

export function historyOf(ledger: Ledger | undefined, id: string): History {
  const [entries, steps] = ledger ? [entriesFor(ledger, id), stepsOf(ledger, id)] : [[], []];
  const { context } = replay(steps);
  // A ticket that was worked without the machine has evidence, and no steps.
  const holds = (revision: string | null): boolean => revision !== null || context.route === null;
  const latest = (type: string): Entry | undefined => entries.findLast((entry) => entry.type === type);
  const build = entries.findLast((entry) => kindOf(entry) === 'p4-build' && entry.content === context.green);
  const review = holds(context.reviewed) ? latest('p5-complete') : undefined;
  const acceptance = holds(context.accepted) ? latest('p6-acceptance-packet') : undefined;
  return { entries, steps, context, build, review, acceptance };
}

function notCheckedIn({ context, steps, build, review }: History, { hidden = [] }: PacketFacts): string[] {
  const tests = build && latestTestEvidence([build]);
  const ranNothing = build && isRecord(build.data) && build.data.exitCode === null;
  const listed = (title: string, items: unknown): string | false =>
    isStrings(items) && items.length > 0 && `${title}: ${listFirst(items, 30)}.`;
  const hadRails = steps.some(({ event }) => event.type === 'gate.railsRed' || event.type === 'gate.slicesDone');
  return [
    !build && 'No passing run of the tests is on the record.',
    ranNothing && 'No test was run, because the project has no test command.',
    build &&
      !ranNothing &&
      !tests &&
      'The tests were checked by exit code only. Version 0.1.0 wrote this record, which has no result for each test or criterion.',
    tests?.runners.length === 0 &&
      'The tests were checked by exit code only: their runner gave no result for each test.',
    build && !hadRails && `No test had to fail first, because the ticket took the ${context.route} route.`,
    listed('Rail tests that skip themselves here', tests?.skipped),
    listed('Rails that the test command does not run', tests?.notRun),
    !review && 'No finished review is on the record.',
    review?.proseOnly === true && 'The change is prose alone, so it had one reviewer and not five.',
    reviewIn(review)?.rounds === null && 'The review was made outside pi, and recorded as it was handed in.',
    listed('Lock files, generated or binary files, which no reviewer read', review?.unread),
    listed('Code in ignored files or notes, which no reviewer read', hidden),
  ].filter(isText);
}

/** It does not look at the code, so it is never stale: `checkedReport` adds that. `draft` is a packet not yet accepted. */
export function reportOf(ws: Workspace, ticket: Ticket, history: History, draft?: PacketFacts): Report {
  const { entries, steps, context, build, acceptance } = history;
  const data = isRecord(build?.data) ? build.data : {};
  const tests = build && latestTestEvidence([build]);
  const packet = draft ?? packetIn(ws, acceptance);
  const results = new Map(tests?.criteria?.map(({ key, ...result }) => [key, result]));
  const byPhase = recordedSpend(steps);
  const { tokens, cost } = sumSpend(Object.values(byPhase));
  return {
    ticket: { id: ticket.id, title: ticket.title, body: bodyOf(ticket) },
    phase: steps.at(-1)?.phase ?? (isCompleted(ticket) ? 'done' : null),
    route: context.route,
    acceptedAt: acceptance?.ts ?? null,
    verified: true,
    signature: signatureOf(ws, entries),
    stale: false,
    problems: [],
    criteria: criteriaOf(ws, ticket, context).map((text) => ({ text, ...results.get(criterionKey(text)) })),
    tests: {
      perTest: Boolean(tests?.runners.length),
      commands: isStrings(data.commands) ? data.commands : [],
      exitCode: typeof data.exitCode === 'number' ? data.exitCode : null,
      runners: tests?.runners ?? [],
      passed: tests?.passed ?? 0,
      rails: railTestsIn(tests),
      railCount: tests?.railCount ?? 0,
      flaky: tests?.flaky ?? [],
      removed: tests?.removed ?? [],
      changed: tests?.changed ?? [],
      markers: (context.freeze?.markers ?? []).map(({ path, line }) => `${path}: ${line.trim()}`),
    },
    review: reviewIn(history.review),
    findings: findingsOf(context).map(({ id, title, severity, lens, file, line, advice, state, reproduced }) => {
      return { id, title, severity, lens, file, line, advice, state, reproduced };
    }),
    exceptions: exceptionsIn(context, entries),
    notChecked: notCheckedIn(history, packet),
    behavior: packet.summary ?? '',
    tokens: { total: tokens, cost: cost ?? null, byPhase },
  };
}
