// What the ledger says of one ticket, as data. Every surface that shows a ticket's result starts here.

import type { Phase, Shape, TicketContext, View, Waiver } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  catching,
  commitTree,
  contentRevision,
  currentBranch,
  findTrunk,
  forkPoint,
  forkPointIfAny,
  isBadInput,
  isRecord,
  isStrings,
  isText,
  listFirst,
  screenRecord,
  type Workspace,
  workTree,
} from '../repo/index.ts';
import {
  type CriterionEvidence,
  criteriaOf,
  criterionKey,
  describeUnconfirmed,
  type RailTest,
  railTestsIn,
  type TestEvidence,
} from '../tests/index.ts';
import {
  type Answerer,
  activePointer,
  bodyOf,
  changeOf,
  describeAmendment,
  type Entry,
  entriesOf,
  entriesSince,
  type FindingState,
  findingsOf,
  isActive,
  isBoundTo,
  isCompleted,
  loadStore,
  loadTicketState,
  type ReviewEvidence,
  readLedger,
  readSpec,
  recordedSpend,
  type Spend,
  STEP,
  type Ticket,
  ticketOrArchived,
  totalOf,
  verifyLedger,
} from '../ticket/index.ts';
import { type History, historyOf, mergeOf, recordedJson } from './history.ts';
import { type Checkout, checkoutOnDisk, type Drift, driftOf, patchOf } from './patch.ts';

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
  /** What other lenses said of the same cause. */
  readonly others?: readonly View[];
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
  /** The files of old tests in which P3 did more than add lines. */
  readonly rewritten: readonly string[];
  readonly markers: readonly string[];
  /** How the mutants of the changed lines fared, in a sentence. */
  readonly mutants?: string;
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
  /** What the model chose, where the person left that to it. */
  readonly shape: Pick<Shape, 'scope' | 'rails' | 'route'> | null;
  readonly acceptedAt: string | null;
  /** It is in a pull request, and merging that accepts it. */
  readonly awaitsMerge: boolean;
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
  readonly replies: TicketContext['replies'];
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
    // A yes to a review's cost excuses nothing.
    ...waivers.filter(({ key }) => !key.startsWith('review-runs:')).map(waived),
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
    tests?.passed === 0 && tests.runners.length > 0 && 'The test command showed no passing test.',
    ...(tests?.reach?.gaps ?? []),
    ...(build?.notChecked ?? []),
    tests?.runners.length === 0 &&
      'The tests were checked by exit code only: their runner gave no result for each test.',
    build && !hadRails && `No test had to fail first, because the ticket took the ${context.route} route.`,
    listed('Rail tests that skip themselves here', tests?.skipped),
    listed('Rails that the test command does not run', tests?.notRun),
    !review && 'No finished review is on the record.',
    review?.proseOnly === true && 'The change is prose alone, so it had one reviewer and not five.',
    review?.noCode === true && 'The change has no code in it, so it had two reviewers and not five.',
    listed('Lenses that could not finish their review', review?.unfinished),
    review?.rounds === null && 'The review was made outside pi, and recorded as it was handed in.',
    listed('Lock files, generated, binary or large data files, which no reviewer read', review?.unread),
    listed('Code in ignored files or notes, which no reviewer read', hidden),
  ].filter(isText);
}

function withResults(criteria: readonly string[], evidence: readonly CriterionEvidence[] = []): Report['criteria'] {
  const results = new Map(evidence.map(({ key, ...result }) => [key, result]));
  return criteria.map((text) => ({ text, ...results.get(criterionKey(text)) }));
}

/** The report with the marks that `verify` found, in place of the recorded ones. */
export function withMarks(report: Report, criteria: readonly string[], evidence: readonly CriterionEvidence[]): Report {
  const marked = screenRecord(withResults(criteria, evidence));
  const others = report.notChecked.filter((line) => line !== describeUnconfirmed(report.criteria));
  return { ...report, criteria: marked, notChecked: [...others, describeUnconfirmed(marked)].filter(isText) };
}

/** It does not look at the code, so it is never stale: `checkedReport` adds that. `draft` is a packet not yet accepted. */
export function reportOf(ws: Workspace, ticket: Ticket, history: History, draft?: PacketFacts): Report {
  const { entries, steps, context, build, review, acceptance } = history;
  const tests = build?.tests as TestEvidence | undefined;
  const packet = draft ?? packetIn(ws, acceptance);
  const criteria = withResults(criteriaOf(ws, ticket, context), tests?.criteria);
  const byPhase = recordedSpend(steps);
  const { tokens, cost } = totalOf(byPhase);
  const shaped = steps.map(({ event }) => event).findLast((event) => event.type === 'model.shaped');
  const merge = mergeOf(ws, history);
  return screenRecord({
    ticket: { id: ticket.id, title: ticket.title, body: bodyOf(ticket) },
    phase: merge ? 'done' : (steps.at(-1)?.phase ?? (isCompleted(ticket) ? 'done' : null)),
    route: context.route,
    shape: shaped ? { scope: shaped.scope, rails: shaped.rails, route: shaped.route } : null,
    acceptedAt: (merge ?? acceptance)?.at ?? null,
    awaitsMerge: context.delivered !== null && !merge,
    verified: true,
    signature: signatureOf(ws, entries),
    stale: false,
    problems: [],
    criteria,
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
      rewritten: steps.findLast(({ event }) => event.type === 'gate.railsRed')?.evidence?.rewritten ?? [],
      mutants: tests?.reach?.mutants,
      markers: (context.freeze?.markers ?? []).map(({ path, line }) => `${path}: ${line.trim()}`),
    },
    review: review
      ? { lenses: review.lenses, rounds: review.rounds, by: review.by, followsUp: review.followsUp }
      : null,
    findings: findingsOf(context).map(
      ({ id, title, severity, lens, file, line, advice, state, reproduced, others }) => {
        return { id, title, severity, lens, file, line, advice, state, reproduced, others };
      },
    ),
    exceptions: exceptionsIn(context, entries),
    answers: [
      ...steps.flatMap(({ event, ts, by }) => (by ? { answer: event.type.replace('person.', ''), at: ts, ...by } : [])),
      ...(merge ? [{ answer: 'merged', ...merge }] : []),
    ],
    replies: context.replies,
    notChecked: [...notCheckedIn(history, packet), describeUnconfirmed(criteria)].filter(isText),
    behavior: packet.summary ?? '',
    tokens: { total: tokens, cost: cost ?? null, byPhase },
  });
}

// Reports that say whether they can be trusted: the chain is verified, and the ticket's changes are as they were reviewed.

const MAX_NAMED_FILES = 30;
const MOVED =
  'The code around the ticket’s changes has moved since its tests ran. `adlc-pi verify` runs them again; after a merge, give it `--base`.';

/** How the code compares with what passed the tests. `moved`: it differs, but the ticket's own changes do not. */
async function compareCode(
  ws: Workspace,
  { committed }: Checkout,
  { id }: Ticket,
  { context, entries, review, acceptance }: History,
  changed: readonly string[] | undefined,
): Promise<'same' | 'moved' | 'changed'> {
  if (changed?.length) return 'changed';
  const tested = context.green ?? (review && entries.findLast(({ type }) => type === 'p5-complete')?.content);
  if (typeof tested !== 'string' || tested === contentRevision(ws, await workTree(ws))) return 'same';
  if (acceptance && changed) return tested === contentRevision(ws, committed) ? 'same' : 'moved';
  const state = loadTicketState(ws, id);
  if (!isActive(state) || context.green === null) return 'changed';
  const change = await changeOf(ws, state);
  if (change.revision === tested) return 'same';
  return (await patchOf(ws, state, change)) === context.patch ? 'moved' : 'changed';
}

export interface Freshness {
  /** Why the record is stale. */
  readonly problems: readonly string[];
  /** The ticket's changes are as they were, but its tests ran among other code. */
  readonly hasMoved: boolean;
}

export async function freshnessOf(
  ws: Workspace,
  checkout: Checkout,
  ticket: Ticket,
  history: History,
  drift: Drift,
): Promise<Freshness> {
  const { context, entries, review, acceptance } = history;
  const changed = drift.changed.get(ticket.id);
  const code = await compareCode(ws, checkout, ticket, history, changed);
  const since = acceptance?.at ? 'after the ticket was accepted' : 'after the ticket’s tests passed';
  const { approvedSpec } = context;
  const problems = [
    code === 'changed' && `${changed?.length ? listFirst(changed) : 'The code'} changed ${since}.`,
    review && !isBoundTo(ticket, review.ticketHash, entries) && 'The ticket was edited after its review.',
    approvedSpec !== null &&
      catching(isBadInput, () => readSpec(ws, ticket.id))?.hash !== approvedSpec &&
      'The spec is not the one that was approved, so its criteria are left out.',
  ].filter((problem) => typeof problem === 'string');
  return { problems, hasMoved: code === 'moved' };
}

/** Nothing of a ledger that fails is shown, since any of it may have been changed. */
function unverified(ws: Workspace, ticket: Ticket, problem: string): Report {
  const empty = reportOf(ws, ticket, historyOf(undefined, ticket.id));
  return { ...empty, verified: false, problems: [problem], criteria: [], notChecked: [] };
}

/** `base` is the ref that the branch left, where that is not the trunk. */
export async function checkedReports(ws: Workspace, ids: readonly string[], base?: string): Promise<Report[]> {
  const [store, ledger] = [loadStore(ws), readLedger(ws)];
  const checkout = await checkoutOnDisk(ws);
  const fork = base === undefined ? forkPointIfAny(ws) : forkPoint(ws, base);
  const drift = await driftOf(ws, checkout, ledger, ids, fork ? await commitTree(ws, fork) : undefined);
  // These are about the branch, so one report names them.
  const unticketed = `Changes on this branch that no ticket made: ${listFirst(drift.unticketed, MAX_NAMED_FILES)}.`;
  const namedBy = drift.unticketed.length > 0 ? ids.findLast((id) => drift.changed.has(id)) : undefined;
  const checked = async (ticket: Ticket): Promise<Report> => {
    const chain = verifyLedger(ws, true, ticket.id);
    if (!chain.valid) return unverified(ws, ticket, chain.message);
    let history: History;
    try {
      history = historyOf(ledger, ticket.id);
    } catch (error) {
      if (error instanceof AdlcError) return unverified(ws, ticket, error.message);
      throw error;
    }
    const { problems, hasMoved } = await freshnessOf(ws, checkout, ticket, history, drift);
    const report = reportOf(ws, ticket, history);
    const notChecked = [
      ...report.notChecked,
      ...(hasMoved ? [MOVED] : []),
      ...(namedBy === ticket.id ? [unticketed] : []),
    ];
    return { ...report, stale: problems.length > 0, problems, notChecked };
  };
  const reports: Report[] = [];
  for (const id of ids) reports.push(await checked(ticketOrArchived(ws, id, store)));
  return reports;
}

// Which tickets a report covers when none is named.

/** A ticket that was only opened has not been worked. */
const isWork = ({ type, event }: Entry): boolean => type === STEP && isRecord(event) && event.type !== 'ticket.opened';

const ticketsIn = (entries: readonly Entry[]): string[] => [
  ...new Set(entries.toSorted((a, b) => Date.parse(a.ts) - Date.parse(b.ts)).flatMap(({ ticket }) => ticket ?? [])),
];

/** Those worked since the branch left `base`, oldest first. On the trunk itself: the active ticket, or else the last. */
export async function ticketsOnBranch(ws: Workspace, base?: string): Promise<string[]> {
  const fork = base === undefined ? forkPointIfAny(ws) : forkPoint(ws, base);
  const branch = currentBranch(ws);
  const isTrunk = branch === findTrunk(ws)?.name;
  const here = (): Entry[] =>
    entriesOf(readLedger(ws)).filter((entry) => isWork(entry) && (isTrunk || entry.onBranch === branch));
  const worked = ticketsIn(fork === undefined ? here() : (await entriesSince(ws, fork)).filter(isWork));
  if (worked.length > 0 || base !== undefined) return worked;
  const active = activePointer(ws)?.id;
  return active === undefined
    ? ticketsIn(
        here()
          .sort((a, b) => Date.parse(a.ts) - Date.parse(b.ts))
          .slice(-1),
      )
    : [active];
}
