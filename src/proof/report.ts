// What the ledger says of one ticket, as data. Every surface that shows a ticket's result starts here.

import type { Phase, TicketContext, Waiver } from '../../machines/vocabulary.ts';
import { isRecord, isStrings, isText } from '../repo/json.ts';
import { screenRecord } from '../repo/secrets.ts';
import { listFirst } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { criteriaOf, criterionKey } from '../tests/criteria.ts';
import { type CriterionEvidence, type RailTest, railTestsIn, type TestEvidence } from '../tests/evidence.ts';
import type { ReviewEvidence } from '../ticket/evidence.ts';
import type { Answerer } from '../ticket/history.ts';
import type { Entry } from '../ticket/ledger-entry.ts';
import type { Spend } from '../ticket/local-record.ts';
import { type FindingState, findingsOf } from '../ticket/state-findings.ts';
import { recordedSpend, totalOf } from '../ticket/state-spend.ts';
import { bodyOf, isCompleted, type Ticket } from '../ticket/ticket.ts';
import { describeAmendment } from '../ticket/ticket-text.ts';
import { type History, recordedJson } from './history.ts';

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
  readonly review: Pick<ReviewEvidence, 'lenses' | 'rounds' | 'by' | 'followsUp'> | null;
  readonly findings: readonly ReportedFinding[];
  readonly exceptions: readonly Exception[];
  /** The person's steps. Those from before format 2 do not say who gave them, and are left out. */
  readonly answers: readonly (Answerer & { readonly answer: string; readonly at: string })[];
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

const signatureOf = (ws: Workspace, entries: readonly Entry[]): Report['signature'] =>
  entries.length === 0 || entries.some(({ sig }) => sig === undefined) ? 'none' : ws.key ? 'valid' : 'unchecked';

function packetIn(ws: Workspace, acceptance: History['acceptance']): PacketFacts {
  const { summary, hidden } = recordedJson(ws, acceptance?.packet) ?? {};
  return { summary: isText(summary) ? summary : '', hidden: isStrings(hidden) ? hidden : [] };
}

function notCheckedIn({ context, steps, build, review }: History, { hidden = [] }: PacketFacts): string[] {
  const tests = build?.tests as TestEvidence | undefined;
  const listed = (title: string, items: readonly string[] = []): string | false =>
    items.length > 0 && `${title}: ${listFirst(items, 30)}.`;
  const hadRails = steps.some(({ event }) => event.type === 'gate.railsRed' || event.type === 'gate.slicesDone');
  return [
    !build && 'No passing run of the tests is on the record.',
    build?.exitCode === null && 'No test was run, because the project has no test command.',
    ...(build?.notChecked ?? []),
    tests?.runners.length === 0 &&
      'The tests were checked by exit code only: their runner gave no result for each test.',
    build && !hadRails && `No test had to fail first, because the ticket took the ${context.route} route.`,
    listed('Rail tests that skip themselves here', tests?.skipped),
    listed('Rails that the test command does not run', tests?.notRun),
    !review && 'No finished review is on the record.',
    review?.proseOnly === true && 'The change is prose alone, so it had one reviewer and not five.',
    review?.rounds === null && 'The review was made outside pi, and recorded as it was handed in.',
    listed('Lock files, generated or binary files, which no reviewer read', review?.unread),
    listed('Code in ignored files or notes, which no reviewer read', hidden),
  ].filter(isText);
}

/** It does not look at the code, so it is never stale: `checkedReport` adds that. `draft` is a packet not yet accepted. */
export function reportOf(ws: Workspace, ticket: Ticket, history: History, draft?: PacketFacts): Report {
  const { entries, steps, context, build, review, acceptance } = history;
  const tests = build?.tests as TestEvidence | undefined;
  const packet = draft ?? packetIn(ws, acceptance);
  const results = new Map(tests?.criteria?.map(({ key, ...result }) => [key, result]));
  const byPhase = recordedSpend(steps);
  const { tokens, cost } = totalOf(byPhase);
  return screenRecord({
    ticket: { id: ticket.id, title: ticket.title, body: bodyOf(ticket) },
    phase: steps.at(-1)?.phase ?? (isCompleted(ticket) ? 'done' : null),
    route: context.route,
    acceptedAt: acceptance?.at ?? null,
    verified: true,
    signature: signatureOf(ws, entries),
    stale: false,
    problems: [],
    criteria: criteriaOf(ws, ticket, context).map((text) => ({ text, ...results.get(criterionKey(text)) })),
    tests: {
      perTest: Boolean(tests?.runners.length),
      commands: build?.commands ?? [],
      exitCode: build?.exitCode ?? null,
      runners: tests?.runners ?? [],
      passed: tests?.passed ?? 0,
      rails: railTestsIn(tests),
      railCount: tests?.railCount ?? 0,
      flaky: tests?.flaky ?? [],
      removed: tests?.removed ?? [],
      changed: tests?.changed ?? [],
      markers: (context.freeze?.markers ?? []).map(({ path, line }) => `${path}: ${line.trim()}`),
    },
    review: review
      ? { lenses: review.lenses, rounds: review.rounds, by: review.by, followsUp: review.followsUp }
      : null,
    findings: findingsOf(context).map(({ id, title, severity, lens, file, line, advice, state, reproduced }) => {
      return { id, title, severity, lens, file, line, advice, state, reproduced };
    }),
    exceptions: exceptionsIn(context, entries),
    answers: steps.flatMap(({ event, ts, by }) =>
      by ? { answer: event.type.replace('person.', ''), at: ts, ...by } : [],
    ),
    notChecked: notCheckedIn(history, packet),
    behavior: packet.summary ?? '',
    tokens: { total: tokens, cost: cost ?? null, byPhase },
  });
}
