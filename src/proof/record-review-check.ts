// Whether a review in the toolkit's entries is sound, and still about the code.

import { AdlcError } from '../repo/errors.ts';
import { isRecord, isStrings } from '../repo/json.ts';
import { changeRevision, contentRevision, worktreeRevision } from '../repo/revision.ts';
import { workTree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Artifact } from '../ticket/evidence.ts';
import { isBoundTo } from '../ticket/history.ts';
import { entriesFor, readLedger } from '../ticket/ledger.ts';
import type { Entry } from '../ticket/ledger-entry.ts';
import { LEAST_DRY_LENSES } from '../ticket/state-toolkit-entries.ts';
import type { Ticket } from '../ticket/ticket.ts';
import { isUnchanged, portable } from './record-artifacts.ts';
import { findingsAt, stillOpen } from './review-entries.ts';

export interface ReviewBinding {
  /** Trusts this revision, and does not look at the work tree. */
  readonly revision?: string;
  /** More files to leave out of the toolkit's revisions. */
  readonly artifacts?: readonly string[];
}

export function requireUnchanged(ws: Workspace, artifacts: readonly unknown[]): void {
  for (const artifact of artifacts) {
    if (!isRecord(artifact) || typeof artifact.path !== 'string')
      throw new AdlcError('The evidence lacks the path of one of its files.');
    if (!isUnchanged(ws, { path: artifact.path, hash: artifact.hash }))
      throw new AdlcError(`${artifact.path} is missing, or has changed since it was recorded.`);
  }
}

async function isCurrent(ws: Workspace, { content, revision }: Entry, artifacts: readonly string[]): Promise<boolean> {
  if (typeof content === 'string') return content === contentRevision(ws, await workTree(ws));
  const [form, base] = String(revision).split(':');
  const excluded = artifacts.map((path) => portable(ws, path));
  return (
    revision === (await (form === 'git-change' ? changeRevision(ws, base, excluded) : worktreeRevision(ws, excluded)))
  );
}

/** The ticket's latest `p5-complete`, checked again in full. Undefined when there is none; throws when it is faulty or stale. */
export async function soundReview(
  ws: Workspace,
  ticket: Ticket,
  entries: readonly Entry[],
  { revision, artifacts = [] }: ReviewBinding,
): Promise<Entry | undefined> {
  const complete = entries.findLast(
    (entry) => entry.type === 'p5-complete' && (revision === undefined || entry.revision === revision),
  );
  if (!complete) return undefined;
  const lenses = isStrings(complete.dryLenses) ? [...new Set(complete.dryLenses)] : [];
  const has = (type: string, lens: string): boolean =>
    entries.some(
      (entry) =>
        entry.type === type && entry.lens === lens && entry.revision === complete.revision && entry.dry !== false,
    );
  const isEnough =
    complete.proseOnly === true
      ? lenses.includes('diff')
      : lenses.length >= LEAST_DRY_LENSES && Number(complete.consecutiveDry) >= 2;
  if (!isEnough || !lenses.every((lens) => has('p5-dry-pass', lens) && has('p5-pass-completed', lens))) {
    throw new AdlcError(`The P5 evidence does not show ${LEAST_DRY_LENSES} dry lenses.`);
  }
  const open = stillOpen(findingsAt(entries, complete.revision));
  if (open.length > 0)
    throw new AdlcError(`Findings are open at the reviewed revision: ${open.map(({ id }) => id).join(', ')}.`);
  if (!isBoundTo(ticket, complete.ticketHash, entriesFor(readLedger(ws), ticket.id)))
    throw new AdlcError(`The P5 evidence is stale: ${ticket.id} was edited after its review.`);

  const packet = isRecord(complete.reviewPacket) ? complete.reviewPacket : {};
  const files = [complete.transcript, packet.prompt, packet.inputs];
  requireUnchanged(ws, files);
  const own = [String(complete.inputPath), ...(files as Artifact[]).map(({ path }) => path)];
  if (revision === undefined && !(await isCurrent(ws, complete, [...own, ...artifacts]))) {
    throw new AdlcError(`The P5 evidence is stale: the code has changed since ${complete.revision} was reviewed.`);
  }
  return complete;
}
