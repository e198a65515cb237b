// A ticket's steps, with the evidence that no later step has voided.

import type { TicketContext } from '../../machines/vocabulary.ts';
import {
  ADLC,
  AdlcError,
  askGit,
  at,
  catching,
  evidenceDirOf,
  isBadInput,
  isRecord,
  isStrings,
  isWithin,
  type JsonObject,
  jsonValueOf,
  portable,
  pretty,
  readBytes,
  repoPath,
  SEGMENTS,
  sha256,
  sortKeys,
  stat,
  type Workspace,
  writeProtected,
} from '../repo/index.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../tests/index.ts';
import {
  type AcceptanceEvidence,
  type ActiveTicket,
  type Answerer,
  type Artifact,
  type BuildEvidence,
  buildInOldEntries,
  changeOf,
  type Entry,
  entriesFor,
  hashAsOldJson,
  hiddenCode,
  type Ledger,
  type ReviewEvidence,
  readLedger,
  replay,
  reviewInOldEntry,
  type Step,
  stepsOf,
  trunkWith,
} from '../ticket/index.ts';

// Files that ledger entries name by hash.

export function readArtifact(ws: Workspace, given: string, role: string): Artifact & { readonly bytes: Buffer } {
  const path = portable(ws, given);
  const inside = repoPath(ws.root, at(ws, path)) !== undefined;
  if (inside && !isWithin(path, ADLC) && !isWithin(path, '.omo/evidence')) {
    throw new AdlcError(
      `The ${role} ${path} must be under .adlc/ or .omo/evidence/, where it does not change the revision.`,
    );
  }
  const bytes = stat(at(ws, path))?.isFile() ? readBytes(at(ws, path)) : undefined;
  if (!bytes?.length) throw new AdlcError(`The ${role} ${path} is missing or empty.`);
  return { path, hash: sha256(bytes), bytes };
}

/**
 * Whether a file still has its recorded hash. The toolkit hashes bytes, so the record cannot name content: a checkout's
 * line ends, and a formatter's layout of JSON, are undone here instead.
 */
export function isUnchanged(ws: Workspace, { path, hash }: { readonly path: string; readonly hash: unknown }): boolean {
  const bytes = catching(isBadInput, () => readBytes(at(ws, path)));
  if (!bytes) return false;
  const withLineEnds = (end: string): Buffer => Buffer.from(bytes.toString('latin1').replace(/\r?\n/g, end), 'latin1');
  if ([bytes, withLineEnds('\n'), withLineEnds('\r\n')].some((form) => sha256(form) === hash)) return true;
  const value = jsonValueOf(path, bytes);
  return value !== undefined && [sha256(pretty(sortKeys(value))), hashAsOldJson(value)].includes(String(hash));
}

/** One file of a ticket's change. */
export interface FilePatch {
  readonly path: string;
  /** Tree entries; null where there was no such file. */
  readonly before: string | null;
  readonly after: string | null;
  /** Names the lines that changed. Only a text file that exists on both sides has one. */
  readonly edit?: string;
}

export interface History {
  readonly entries: readonly Entry[];
  readonly steps: readonly Step[];
  readonly context: TicketContext;
  readonly build?: BuildEvidence;
  readonly review?: ReviewEvidence;
  /** For a ticket that was delivered, this is what its merge accepts, and has no time until then. */
  readonly acceptance?: AcceptanceEvidence & { readonly at?: string };
}

const lastStep = (steps: readonly Step[], type: Step['event']['type']): Step | undefined =>
  steps.findLast(({ event }) => event.type === type);

/** For a review that no step carries. */
function reviewIn(complete: Entry | undefined): ReviewEvidence | undefined {
  if (!complete) return undefined;
  const { reviewer = '', command } = isRecord(complete.provenance) ? complete.provenance : {};
  return {
    lenses: isStrings(complete.dryLenses) ? complete.dryLenses : [],
    rounds: null,
    by: String(reviewer),
    ticketHash: String(complete.ticketHash),
    revision: String(complete.revision),
    inputs: (isRecord(complete.reviewPacket) ? complete.reviewPacket.inputs : {}) as Artifact,
    ...(command === 'adlc_prosecute' && reviewInOldEntry(complete)),
  };
}

/** The latest review that found nothing, whether or not it still stands. */
export const lastDryReview = (entries: readonly Entry[], steps: readonly Step[]): ReviewEvidence | undefined =>
  lastStep(steps, 'review.dry')?.evidence?.review ?? reviewIn(entries.findLast(({ type }) => type === 'p5-complete'));

function lastAcceptance(entries: readonly Entry[], steps: readonly Step[]): History['acceptance'] {
  const step = lastStep(steps, 'person.accepted');
  if (step?.evidence?.acceptance) return { ...step.evidence.acceptance, at: step.ts };
  const entry = entries.findLast(({ type }) => type === 'p6-acceptance-packet');
  if (!entry) return undefined;
  const snapshots = [entry.artifactHashes ?? []].flat() as Artifact[];
  return { packet: { path: entry.packet, hash: entry.packetHash } as Artifact, snapshots, at: entry.ts };
}

export function historyOf(ledger: Ledger | undefined, id: string): History {
  const [entries, steps] = ledger ? [entriesFor(ledger, id), stepsOf(ledger, id)] : [[], []];
  const { context } = replay(steps);
  // A ticket that was worked without the machine has entries, and no steps.
  const stands = (revision: string | null): boolean => revision !== null || context.route === null;
  const build =
    context.green === null ? undefined : (lastStep(steps, 'gate.green')?.evidence?.build ?? buildInOldEntries(entries));
  const review = stands(context.reviewed) ? lastDryReview(entries, steps) : undefined;
  const delivery = context.delivered === null ? undefined : lastStep(steps, 'person.delivered')?.evidence?.delivery;
  const acceptance = stands(context.accepted) ? lastAcceptance(entries, steps) : delivery;
  return { entries, steps, context, build, review, acceptance };
}

/** The step by which the person accepts a result, or leaves that to its merge. */
export const isHandover = (event: unknown): boolean =>
  isRecord(event) && (event.type === 'person.accepted' || event.type === 'person.delivered');

/** Who merged a ticket that was delivered, and when, as the trunk's log has it. */
export function mergeOf(ws: Workspace, { steps, context }: History): (Answerer & { at: string }) | undefined {
  const trunk = context.delivered === null ? undefined : trunkWith(ws, steps);
  if (!trunk) return undefined;
  const flags = [
    '-1',
    '--first-parent',
    '--no-patch',
    '--no-show-signature',
    '--format=%ct%n%P%n%an <%ae>%n%cn <%ce>%n%at',
  ];
  const log = askGit(ws.root, ['log', ...flags, `-S${steps.at(-1)?.id}`, trunk, '--', SEGMENTS]) ?? '';
  const [time, parents = '', author = '', committer = '', written] = log.split('\n');
  // A forge may commit under its own name. It then makes the merger the author, but only of a merge commit.
  const isUntouched = author === committer && time === written;
  const who = parents.includes(' ') ? author : isUntouched ? 'someone whom git does not name' : committer;
  return { who, via: 'merge', at: new Date(Number(time) * 1000).toISOString() };
}

/** A JSON file that the record names by its hash. Undefined unless it is as recorded. */
export function recordedJson(ws: Workspace, file: Artifact | undefined): JsonObject | undefined {
  if (typeof file?.path !== 'string' || !isUnchanged(ws, file)) return undefined;
  const value = jsonValueOf(file.path, readBytes(at(ws, file.path)));
  return isRecord(value) ? value : undefined;
}

export function filesIn(inputs: unknown): FilePatch[] {
  const files = isRecord(inputs) && Array.isArray(inputs.files) ? inputs.files : [];
  return files.filter((file) => isRecord(file) && typeof file.path === 'string' && 'after' in file);
}

/** Empty where the review has no list of its files, as one that was handed in for a ticket with no steps. */
export const reviewedFiles = (ws: Workspace, review: ReviewEvidence | undefined): FilePatch[] =>
  filesIn(recordedJson(ws, review?.inputs));

/** The files of the ticket's latest dry review. */
export const lastReviewedFiles = (ws: Workspace, { ticket, steps }: ActiveTicket): FilePatch[] =>
  reviewedFiles(ws, lastDryReview(entriesFor(readLedger(ws), ticket.id), steps));

// The acceptance packet: what the person sees before they accept.

/** It leaves out what the ledger and git have: the report and the diff are made from those. */
export interface Packet extends BehaviorEvidence {
  readonly ticket: string;
  readonly revision: string;
  readonly changed: readonly string[];
  /** Code that the model wrote to files that no diff shows. */
  readonly hidden: readonly string[];
}

export async function buildPacket(
  ws: Workspace,
  active: ActiveTicket,
  snapshots?: { before?: string; after?: string },
): Promise<Packet> {
  const { ticket } = active;
  const { revision, paths: changed } = await changeOf(ws, active);
  return {
    ticket: ticket.id,
    revision,
    changed,
    ...behaviorEvidence(ws, ticket, snapshots),
    hidden: hiddenCode(ws, ticket.id),
  };
}

export function writePacket(ws: Workspace, packet: Packet, isDraft = false): string {
  const draft = `${evidenceDirOf(packet.ticket)}/packet.draft.json`;
  const [first, text] = [`${evidenceDirOf(packet.ticket)}/packet.json`, pretty(sortKeys(packet))];
  // A ticket may be accepted again in two clones, so a later packet gets a name of its own.
  const later = `${evidenceDirOf(packet.ticket)}/packet-${sha256(text).slice(0, 8)}.json`;
  const path = isDraft ? draft : askGit(ws.root, ['cat-file', '-e', `HEAD:${first}`]) === undefined ? first : later;
  writeProtected(ws, draft, undefined);
  writeProtected(ws, path, text);
  return path;
}
