// `run p0…p7`: has a ticket passed a phase, and is that still true?
// The machine answers for a phase that it saw pass. The toolkit's entries answer for work that was done outside pi.

import { PHASES, type Phase, type TicketEvent } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  at,
  catching,
  changedPaths,
  commitOf,
  commitTree,
  entriesOnDisk,
  forkPointIfAny,
  IgnoreRules,
  isBadInput,
  isRecord,
  isStrings,
  isText,
  type JsonObject,
  listFirst,
  lstat,
  type Workspace,
  workTree,
} from '../repo/index.ts';
import { hashOnDisk } from '../tests/index.ts';
import {
  type Entry,
  entriesFor,
  entriesOf,
  isBoundTo,
  kindOf,
  readLedger,
  readSpec,
  replay,
  STEP,
  type Step,
  skippedPhases,
  type Ticket,
  ticketOrArchived,
  verifyLedger,
  wentBack,
  withAllRails,
} from '../ticket/index.ts';
import { type History, historyOf, isUnchanged } from './history.ts';
import { checkoutOnDisk, driftOf } from './patch.ts';
import { freshnessOf } from './report.ts';
import { reopenCommand } from './report-text.ts';
import { requireUnchanged, soundReview } from './review-entries.ts';

interface EntryEvidence {
  readonly ws: Workspace;
  readonly entries: readonly Entry[];
  readonly revision?: string;
  readonly ticket: () => Ticket;
  readonly latest: (kind: string) => Entry;
}

interface Requirement {
  readonly kinds: readonly string[];
  /** The phase in which the engine records these kinds, where that is another one. */
  readonly recordedIn?: Phase;
  /** Returns the faults that fail the gate (exit code 2). Throws where the ADLC toolkit exits with 1. */
  readonly check?: (evidence: EntryEvidence) => (string | false)[] | Promise<(string | false)[]>;
}

const dataOf = (entry: Entry): JsonObject => (isRecord(entry.data) ? entry.data : {});

function checkColdstart({ ws, latest, ticket }: EntryEvidence): (string | false)[] {
  const { cache, verdict } = dataOf(latest('coldstart'));
  const result: unknown = cache ?? catching(isBadInput, () => JSON.parse(String(verdict)));
  if (!isRecord(result) || !Array.isArray(result.gaps)) return ['The latest coldstart holds no verdict.'];
  return [
    result.gaps.length > 0 && 'The latest coldstart found gaps.',
    !isBoundTo(ticket(), result.ticketHash, entriesFor(readLedger(ws), ticket().id)) &&
      'The ticket was edited after its coldstart.',
  ];
}

function checkApproval({ ws, entries, latest }: EntryEvidence): (string | false)[] {
  const [lint, premortem, approval] = [latest('spec-lint'), latest('premortem'), latest('spec-approval')];
  const [[path = '', hash = null] = [], ...others] = Object.entries(approval.files ?? {});
  const data = dataOf(approval);
  const counts = (value: unknown): boolean => Number.isInteger(value) && Number(value) >= 1;
  const isWhole =
    data.verdict === 'approved' &&
    isText(data.approver) &&
    counts(data.rounds) &&
    counts(data.questions) &&
    data.unresolved === 0 &&
    isStrings(data.sources) &&
    data.sources.length > 0 &&
    data.sources.every(isText);
  const namesSpec = ({ files = {} }: Entry): boolean =>
    Object.keys(files).length === 1 && isUnchanged(ws, { path, hash: files[path] });
  return [
    (others.length > 0 || ![lint, premortem, approval].every(namesSpec) || data.spec_hash !== hash) &&
      'spec-lint, premortem and the approval must each name the one spec, as it is now.',
    dataOf(lint).verified !== true && 'The latest spec-lint did not pass.',
    entries.indexOf(approval) < Math.max(entries.indexOf(lint), entries.indexOf(premortem)) &&
      'The approval must come after spec-lint and premortem.',
    !isWhole && 'The approval record is incomplete.',
  ];
}

function checkRails({ ws, latest, ticket }: EntryEvidence): string[] {
  const { railsDiffEmpty, suppressionsClean, railFiles } = latest('rails-check');
  if (railsDiffEmpty !== true || suppressionsClean !== true)
    throw new AdlcError('The latest rails-check did not pass.');
  const files = Object.entries(isRecord(railFiles) ? railFiles : {}).map(([path, hash]) => ({ path, hash }));
  if (files.length === 0 && ticket().rails?.length) throw new AdlcError('The latest rails-check covers no file.');
  requireUnchanged(ws, files);
  return [];
}

async function checkReview({ ws, entries, ticket, revision }: EntryEvidence): Promise<string[]> {
  const acceptance = entries.findLast(({ type }) => type === 'p6-acceptance-packet');
  const artifacts = [acceptance?.packet, acceptance?.artifactPaths].flat().filter(isText);
  if (!(await soundReview(ws, ticket(), entries, { revision, artifacts })))
    throw new AdlcError('p5-complete was recorded as a note, not by a review.');
  return [];
}

async function checkAcceptance(evidence: EntryEvidence): Promise<string[]> {
  await checkReview(evidence);
  const acceptance = evidence.latest('p6-acceptance-packet');
  if (acceptance.type === undefined) throw new AdlcError('p6-acceptance-packet was recorded as a note, not by accept.');
  if (acceptance.revision !== evidence.latest('p5-complete').revision)
    throw new AdlcError('The P6 evidence is stale: another revision was reviewed after the acceptance.');
  if (!isBoundTo(evidence.ticket(), acceptance.ticketHash, entriesFor(readLedger(evidence.ws), evidence.ticket().id)))
    throw new AdlcError('The P6 evidence is stale: the ticket was edited after the acceptance.');
  requireUnchanged(evidence.ws, [
    { path: acceptance.packet, hash: acceptance.packetHash },
    ...[acceptance.artifactHashes ?? []].flat(),
  ]);
  return [];
}

const REQUIREMENTS: Readonly<Record<Phase, Requirement>> = {
  P0: { kinds: ['coldstart'], recordedIn: 'P2', check: checkColdstart },
  P1: { kinds: ['spec-lint', 'premortem', 'spec-approval'], check: checkApproval },
  P2: { kinds: ['coldstart', 'merge-forecast'] },
  P3: { kinds: ['rails-red', 'hollow-test', 'rails-frozen'] },
  P4: { kinds: ['p4-build', 'rails-check', 'flail-check'], check: checkRails },
  P5: { kinds: ['p5-complete'], check: checkReview },
  P6: { kinds: ['p5-complete', 'p6-acceptance-packet'], check: checkAcceptance },
  P7: { kinds: ['lesson-foundry', 'rejection-mining', 'skill-rot'] },
};

export interface PhaseReport {
  readonly ok: boolean;
  readonly phase: string;
  readonly ticket?: string;
  readonly revision?: unknown;
  readonly required?: readonly string[];
  readonly present?: readonly string[];
  readonly missing?: readonly string[];
  /** The route that passed over this phase. */
  readonly skippedByRoute?: string;
  /** The change was prose alone, and had one reviewer. */
  readonly proseOnly?: true;
  /** What the person waived at this phase's gate. */
  readonly waived?: readonly string[];
  readonly errors?: readonly string[];
}

/** The last step back to a phase, or to one before it, voids what was recorded until then. */
const lastSetback = (steps: readonly Step[], phase: Phase): Step | undefined =>
  steps.findLast((step, index) => wentBack(steps, index) && step.phase <= phase);

function entriesSinceRollback(entries: readonly Entry[], steps: readonly Step[], phase: Phase): Entry[] {
  const setback = lastSetback(steps, phase);
  const start = setback ? entries.findIndex(({ type, id }) => type === STEP && id === setback.id) : 0;
  return entries.slice(start).filter(({ type }) => type !== STEP);
}

/** P0 is not among these: what `run p0` asks for is a coldstart's verdict. */
function hasPassed({ steps, context }: History, phase: Phase): boolean {
  const took = (type: TicketEvent['type']): boolean =>
    steps.some(({ event, step }) => event.type === type && step > (lastSetback(steps, phase)?.step ?? 0));
  return {
    P0: false,
    P1: context.approvedSpec !== null,
    P2: took('gate.planned'),
    P3: took('gate.railsRed'),
    P4: context.green !== null,
    P5: context.reviewed !== null,
    P6: context.accepted !== null,
    P7: took('gate.distilled'),
  }[phase];
}

/** A rail that the ticket did not write may be as a later trunk has it. */
async function checkFrozenRails(ws: Workspace, _: Phase, _ticket: Ticket, { steps }: History): Promise<string[]> {
  const { freeze } = replay(withAllRails(ws, steps)).context;
  const ignored = new IgnoreRules(ws);
  const differing = Object.entries(freeze?.rails ?? {}).flatMap(([path, hash]) =>
    ignored.ignoresFile(path) || (lstat(at(ws, path)) && hashOnDisk(ws, path) === hash) ? [] : path,
  );
  if (differing.length === 0) return [];
  const fork = forkPointIfAny(ws);
  const trunk = fork && fork !== commitOf(ws, 'HEAD') ? await commitTree(ws, fork) : undefined;
  const now = await entriesOnDisk(ws, differing, trunk ?? new Map());
  const changed = differing.find(
    (path) => !trunk || freeze?.written?.includes(path) || now.get(path) !== (trunk.get(path) ?? null),
  );
  if (changed) throw new AdlcError(`${changed} is missing, or has changed since it was recorded.`);
  return [];
}

/** Beside what makes the report stale, a later change that is neither the trunk's nor a ticket's counts here. */
async function checkFresh(ws: Workspace, phase: Phase, ticket: Ticket, history: History): Promise<string[]> {
  const transcript = history.entries.findLast(({ type }) => type === 'p5-complete')?.transcript;
  requireUnchanged(ws, [history.review?.inputs, transcript]);
  const checkout = await checkoutOnDisk(ws);
  const fork = await commitTree(ws, forkPointIfAny(ws) ?? checkout.commit);
  const paths = changedPaths(fork, await workTree(ws));
  const drift = await driftOf(ws, checkout, readLedger(ws), [ticket.id], fork, paths);
  const { problems, hasMoved } = await freshnessOf(ws, checkout, ticket, history, drift);
  const unseen = hasMoved && drift.unticketed.length > 0 && `No ticket covers ${listFirst(drift.unticketed)}.`;
  const [problem = unseen] = problems;
  if (problem)
    throw new AdlcError(
      `The ${phase} evidence is stale. ${problem} \`${reopenCommand(ticket.id)}\` has it checked again.`,
    );
  return [];
}

function checkAccepted(ws: Workspace, phase: Phase, ticket: Ticket, history: History): Promise<string[]> {
  requireUnchanged(ws, [history.acceptance?.packet, ...(history.acceptance?.snapshots ?? [])]);
  return checkFresh(ws, phase, ticket, history);
}

function checkSpec(ws: Workspace, _: Phase, { id }: Ticket, { context }: History): string[] {
  const isApproved = catching(isBadInput, () => readSpec(ws, id))?.hash === context.approvedSpec;
  return isApproved ? [] : ['The spec is not the one that was approved.'];
}

type StepCheck = (ws: Workspace, phase: Phase, ticket: Ticket, history: History) => string[] | Promise<string[]>;

/** Whether a phase that the machine saw pass is still true of the files. They fail as `Requirement.check` does. */
const STEP_CHECKS: Readonly<Partial<Record<Phase, StepCheck>>> = {
  P1: checkSpec,
  P4: checkFrozenRails,
  P5: checkFresh,
  P6: checkAccepted,
};

export async function runPhase(
  ws: Workspace,
  phase: Phase,
  id: string | undefined,
  revision?: string,
): Promise<PhaseReport> {
  const { kinds, check, recordedIn = phase } = REQUIREMENTS[phase];
  if (id === undefined && (check || kinds.includes('rails-red')))
    throw new AdlcError(`run ${phase.toLowerCase()} needs --ticket.`);
  const head = { phase: phase.toLowerCase(), ticket: id } as const;
  const chain = verifyLedger(ws, true, id);
  if (!chain.valid) return { ok: false, ...head, errors: [chain.message] };

  const ledger = readLedger(ws);
  const history = historyOf(id === undefined ? undefined : ledger, id ?? '');
  const { steps, context } = history;
  const ticket = (): Ticket => ticketOrArchived(ws, id ?? '');
  if (revision === undefined && hasPassed(history, phase)) {
    const errors = (await STEP_CHECKS[phase]?.(ws, phase, ticket(), history)) ?? [];
    if (errors.length > 0) return { ok: false, ...head, errors };
    const present = [...new Set(history.entries.map(kindOf))].filter((kind) => kind !== STEP).sort();
    const waived = context.waivers.flatMap((each) => (each.phase === phase ? each.text.split('\n', 1) : []));
    const review = kinds.includes('p5-complete') ? history.review : undefined;
    const required = kinds.filter((kind) => present.includes(kind));
    const facts = { revision: review?.revision, proseOnly: review?.proseOnly, ...(waived.length > 0 && { waived }) };
    return { ok: true, ...head, required, present, missing: [], ...facts };
  }

  const entries = entriesSinceRollback(
    id === undefined ? entriesOf(ledger) : entriesFor(ledger, id),
    steps,
    recordedIn,
  ).filter((entry) => revision === undefined || entry.revision === revision);
  const latest = (kind: string): Entry => entries.findLast((entry) => kindOf(entry) === kind) as Entry;
  const bound = revision ?? (kinds.includes('p5-complete') ? latest('p5-complete')?.revision : undefined);
  const present = [
    ...new Set(entries.filter((entry) => bound === undefined || entry.revision === bound).map(kindOf)),
  ].sort();
  const missing = kinds.filter((kind) => !latest(kind));
  const report = { ...head, revision: bound, required: kinds, present, missing };
  if (missing.length > 0) {
    // Only a route that a person chose excuses a phase. An adopted ticket had no such choice.
    const { route } = context;
    const isSkipped = route !== null && route !== 'adopted' && skippedPhases(steps, PHASES).includes(recordedIn);
    return isSkipped ? { ok: true, ...report, skippedByRoute: route } : { ok: false, ...report };
  }
  const errors = ((await check?.({ ws, entries, revision, latest, ticket })) ?? []).filter((error) => error !== false);
  const isProse = kinds.includes('p5-complete') && latest('p5-complete').proseOnly === true;
  return errors.length > 0
    ? { ok: false, ...head, errors }
    : { ok: true, ...report, ...(isProse && { proseOnly: true }) };
}
