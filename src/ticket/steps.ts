// Writing a ticket's steps to the ledger.

import { posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { after, carriesAuthority, INITIAL, phaseOf } from '../../machines/snapshot.ts';
import type { Freeze, TicketEvent } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  askGit,
  at,
  currentBranch,
  IgnoreRules,
  lstat,
  type Person,
  personName,
  readLog,
  requirePerson,
  specPathOf,
  takeCheckpoint,
  type Workspace,
  worktreeRevision,
} from '../repo/index.ts';
import { append, hashesOf } from './append.ts';
import { type Draft, typed } from './chain.ts';
import type { AcceptanceEvidence, Artifact, BuildEvidence, ReviewEvidence, StepEvidence } from './evidence.ts';
import { type Answerer, allSteps, draftSteps } from './history.ts';
import { entriesFor, readLedger } from './ledger.ts';
import { markSpendRecorded, unrecordedSpend } from './local-record.ts';
import { type ActiveTicket, requireTicket } from './state.ts';
import { withoutUnchangedRails } from './stored-freeze.ts';
import { storeHash, type Ticket, termsOf, ticketHash } from './ticket.ts';

// The ADLC toolkit's entries, written from our steps so that its `run pN` can read them.
// An entry is written only for a check that ran, so the toolkit fails a phase in which one of its checks did not.

/** The toolkit wants a review to end with dry passes of this many lenses. */
export const LEAST_DRY_LENSES = 3;
const MAX_FLAIL_SIGNALS = 10;

export const bindingOf = (
  ticket: Ticket,
  tickets: readonly Ticket[],
): { ticketHash: string; storeHash: string; bindingScope: 'ticket' } => ({
  ticketHash: ticketHash(ticket),
  storeHash: storeHash(tickets),
  bindingScope: 'ticket',
});

const amendsSpec = (event: TicketEvent): boolean => event.type === 'person.amended' && event.spec !== undefined;

/** A round is a version of the spec that passed spec-lint. A question is one that the person answered about it. */
function approvalData(ws: Workspace, events: readonly TicketEvent[], hash: string | null | undefined): object {
  const count = (...types: TicketEvent['type'][]): number =>
    events.filter((event) => types.includes(event.type) || amendsSpec(event)).length;
  return {
    verdict: 'approved',
    approver: personName(ws),
    spec_hash: hash,
    rounds: count('gate.specClean'),
    questions: count('person.requestedChanges', 'person.approved'),
    sources: ['the person'],
    unresolved: 0,
  };
}

/** A proposal's spec has passed spec-lint before the person is asked. No premortem sees it. */
function specEntries(ws: Workspace, active: ActiveTicket, event: TicketEvent, { premortem }: StepEvidence): Draft[] {
  const isLinted = event.type === 'gate.specClean' || amendsSpec(event);
  const isApproved = event.type === 'person.approved' || amendsSpec(event);
  if (!isLinted && !isApproved) return [];
  const [ticket, specPath] = [active.ticket.id, specPathOf(active.ticket.id)];
  const files = hashesOf(ws, [specPath]);
  const events = [...active.steps.map((step) => step.event), event];
  return [
    ...(isLinted ? [{ gate: 'spec-lint', ticket, data: { verified: true }, files }] : []),
    ...(premortem ? [{ gate: 'premortem', ticket, data: { specPath, ...premortem }, files }] : []),
    ...(isApproved ? [{ gate: 'spec-approval', ticket, data: approvalData(ws, events, files[specPath]), files }] : []),
  ];
}

/** The rails that the ticket wrote. The freeze answers for the others, but the toolkit wants at least one. */
function railsToName(ws: Workspace, freeze: Freeze | null): string[] {
  const ignored = new IgnoreRules(ws);
  const isListed = (path: string): boolean => lstat(at(ws, path)) !== undefined && !ignored.ignoresFile(path);
  const written = [...(freeze?.written ?? []), ...Object.keys(freeze?.joined ?? {})].filter(isListed);
  return written.length > 0 ? written : [Object.keys(freeze?.rails ?? {}).find(isListed) ?? []].flat();
}

async function buildEntries(ws: Workspace, active: ActiveTicket, { exitCode }: BuildEvidence): Promise<Draft[]> {
  const { id } = active.ticket;
  const { freeze } = active.snapshot.context;
  const revision = await worktreeRevision(ws);
  const signals = readLog(ws).flatMap(({ kind, ticket, text }) => (kind === 'advisory' && ticket === id ? text : []));
  return [
    { gate: 'p4-build', ticket: id, revision, data: { exitCode } },
    typed('rails-check', id, {
      revision,
      base: freeze?.commit ?? null,
      railsDiffEmpty: true,
      suppressionsClean: true,
      railFiles: hashesOf(ws, railsToName(ws, freeze)),
    }),
    typed('flail-check', id, {
      revision,
      verdict: signals.length > 0 ? 'flail' : 'clean',
      signals: signals.slice(-MAX_FLAIL_SIGNALS),
      logFile: null,
      logHash: null,
    }),
  ];
}

/** Only the passes that the toolkit asks for. The transcript has them all. */
function reviewEntries(ws: Workspace, { ticket, store }: ActiveTicket, review: ReviewEvidence): Draft[] {
  const { revision, inputs, rounds, proseOnly, noCode } = review;
  const beside = (name: string): Artifact => {
    const path = posix.join(posix.dirname(inputs.path), name);
    return { path, hash: hashesOf(ws, [path])[path] ?? '' };
  };
  const [transcript, prompt] = [beside('transcript.txt'), beside('prompt.txt')];
  const dryLenses = review.lenses.slice(-LEAST_DRY_LENSES);
  const shared = { target: 'working tree', revision, ...bindingOf(ticket, store.tickets) };
  const entry = (type: string, pass: number, payload: object): Draft =>
    typed(type, ticket.id, { ...shared, pass, consecutiveDry: pass, ...payload });
  const tally = { dry: true, verified: 0, killed: 0, needsHuman: 0, data: { usageStatus: 'unreported' } };
  const session = 'a fresh agent for each pass';
  return [
    ...dryLenses.flatMap((lens, index) => [
      entry('p5-dry-pass', index + 1, { lens, dryEvidence: `round ${rounds}: none survived` }),
      entry('p5-pass-completed', index + 1, { gate: 'prosecute', lens, ...tally }),
    ]),
    entry('p5-complete', dryLenses.length, {
      provenance: { reviewer: review.by, session, command: 'adlc_prosecute', transcript: transcript.path },
      transcript,
      reviewPacket: { prompt, inputs, cleanWorktree: revision },
      inputPath: inputs.path,
      dryLenses,
      proseOnly,
      noCode,
    }),
  ];
}

const reviewedRevision = (ws: Workspace, { id }: Ticket): unknown =>
  entriesFor(readLedger(ws), id).findLast(({ type }) => type === 'p5-complete')?.revision;

/** `revision` is that of the review. */
export function acceptanceEntry(
  { ticket, store }: Pick<ActiveTicket, 'ticket' | 'store'>,
  { packet, snapshots = [] }: AcceptanceEvidence,
  revision: unknown,
): Draft {
  return typed('p6-acceptance-packet', ticket.id, {
    revision,
    packet: packet.path,
    packetHash: packet.hash,
    artifactPaths: snapshots.map(({ path }) => path),
    artifactHashes: snapshots,
    ...bindingOf(ticket, store.tickets),
  });
}

/** The entries for the step that `active` is about to take. */
export async function toolkitEntries(
  ws: Workspace,
  active: ActiveTicket,
  event: TicketEvent | undefined,
  evidence: StepEvidence = {},
): Promise<Draft[]> {
  if (!event) return [];
  const { ticket } = active;
  const { coldstart, build, review, acceptance } = evidence;
  const plain = {
    coldstart: coldstart && { cache: { gaps: coldstart.gaps, ticketHash: ticketHash(ticket) } },
    'merge-forecast': evidence.forecast,
    'rails-red': evidence.red && { red: evidence.red.red },
    'rails-frozen': event.type === 'gate.railsRed' && { count: Object.keys(event.freeze.rails).length },
    'lesson-foundry': evidence.lessons,
    'rejection-mining': evidence.rejections,
    'skill-rot': evidence.skillRot,
  };
  return [
    ...specEntries(ws, active, event, evidence),
    ...Object.entries(plain).flatMap(([gate, data]) => (data ? { gate, ticket: ticket.id, data } : [])),
    ...(build ? await buildEntries(ws, active, build) : []),
    // A review from outside pi brings its own entries.
    ...(review?.rounds ? reviewEntries(ws, active, review) : []),
    ...(acceptance ? [acceptanceEntry(active, acceptance, reviewedRevision(ws, ticket))] : []),
  ];
}

type Speaker = Pick<Person, 'via' | 'name'>;

export interface StepOptions {
  /** What the last of the steps saw. */
  readonly evidence?: StepEvidence;
  /** The toolkit's entries of work that was done outside pi, as they were handed in. */
  readonly entries?: readonly Draft[];
  /** Who gave the answer that these steps record. */
  readonly person?: Speaker;
}

function answererOf(ws: Workspace, events: readonly TicketEvent[], person?: Speaker): Answerer | undefined {
  if (!events.some(carriesAuthority)) return undefined;
  const { name, via = 'command' } = person ?? {};
  // Git ends the identity with a time.
  return { who: name ?? /^.*>/.exec(askGit(ws.root, ['var', 'GIT_AUTHOR_IDENT']) ?? '')?.[0] ?? 'unknown', via };
}

export async function recordSteps(
  ws: Workspace,
  from: ActiveTicket,
  events: readonly TicketEvent[],
  options: StepOptions = {},
): Promise<ActiveTicket> {
  const { id } = from.ticket;
  const last = from.steps.at(-1);
  const snapshot = last ? from.snapshot : INITIAL;
  const phase = phaseOf(after(snapshot, ...events));
  const entersPhase = phase !== phaseOf(snapshot) && phase !== 'done';
  // `recover --frozen` takes the rails from the checkpoint of the step that froze them.
  const freezes = events.some((event) => 'freeze' in event && event.freeze);
  const checkpoint = ws.gitDir !== null && (entersPhase || freezes) ? await takeCheckpoint(ws) : undefined;
  if (events.some(carriesAuthority)) requirePerson(ws, 'take this step');
  const stored = events.map((event) => withoutUnchangedRails(ws, event));
  const terms = isDeepStrictEqual(last?.terms, termsOf(from.ticket)) ? undefined : termsOf(from.ticket);
  const { evidence } = options;
  const entries = [...(options.entries ?? []), ...(await toolkitEntries(ws, from, events.at(-1), evidence))];
  const spent = unrecordedSpend(ws, id, from.steps);
  const by = answererOf(ws, events, options.person);
  append(ws, (ledger) => {
    if (allSteps(ledger, id).some(({ step }) => step > (last?.step ?? 0))) {
      throw new AdlcError(`${id} was moved by another process meanwhile. Look at /ticket, then try again.`);
    }
    const position = { ticket: id, from: snapshot, number: (last?.step ?? 0) + 1, parent: last?.id ?? null };
    const place = { ...position, terms, onBranch: currentBranch(ws), checkpoint, spent, evidence, by };
    // The steps come last, so that a crash never leaves one without its entries.
    return [...entries, ...draftSteps(place, stored)];
  });
  if (spent) markSpendRecorded(ws, id);
  return requireTicket(ws, id);
}

/** Starts a ticket's history, or starts it again, leaving any earlier steps in the ledger. */
export function appendStart(ws: Workspace, id: string, event: TicketEvent, person?: Speaker): void {
  const by = answererOf(ws, [event], person);
  const stored = withoutUnchangedRails(ws, event);
  append(ws, (ledger) => {
    const number = allSteps(ledger, id).reduce((most, { step }) => Math.max(most, Number(step) || 0), 0) + 1;
    return draftSteps({ ticket: id, from: INITIAL, number, parent: null, onBranch: currentBranch(ws), by }, [stored]);
  });
}

export function startHistory(ws: Workspace, id: string, event: TicketEvent): ActiveTicket {
  appendStart(ws, id, event);
  return requireTicket(ws, id);
}
