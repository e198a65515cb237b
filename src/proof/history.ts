// A ticket's steps, with the evidence that no later step has voided.

import type { TicketContext } from '../../machines/vocabulary.ts';
import { jsonValueOf } from '../repo/base-reformatted.ts';
import { readBytes } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { isRecord, isStrings, type JsonObject } from '../repo/json.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { AcceptanceEvidence, Artifact, BuildEvidence, ReviewEvidence } from '../ticket/evidence.ts';
import { replay, type Step, stepsOf } from '../ticket/history.ts';
import { entriesFor, type Ledger } from '../ticket/ledger.ts';
import type { Entry } from '../ticket/ledger-entry.ts';
import { buildInOldEntries, reviewInOldEntry } from '../ticket/migrations.ts';
import { isUnchanged } from './record-artifacts.ts';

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
  readonly acceptance?: AcceptanceEvidence & { readonly at: string };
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
  const acceptance = stands(context.accepted) ? lastAcceptance(entries, steps) : undefined;
  return { entries, steps, context, build, review, acceptance };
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
