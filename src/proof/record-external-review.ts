// `prosecute --input`: a review that was made outside pi.

import { AdlcError } from '../repo/errors.ts';
import { requireJson } from '../repo/files.ts';
import { isOurs } from '../repo/layout.ts';
import { changeRevision, contentRevision, worktreeRevision } from '../repo/revision.ts';
import { listWorkTree, workTree } from '../repo/tree.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCallInFlight } from '../repo/workspace-authority.ts';
import { append } from '../ticket/append.ts';
import { changeOf } from '../ticket/candidate.ts';
import { entriesFor, readSoundLedger } from '../ticket/ledger.ts';
import { requireTicket } from '../ticket/state.ts';
import { recordSteps } from '../ticket/steps.ts';
import { ticketHash } from '../ticket/ticket.ts';
import { portable } from './record-artifacts.ts';
import { artifactsOf, draftP5Entries, findingsAt, type P5Record, parseP5Input } from './review-entries.ts';
import { writeReviewedFiles } from './review-record.ts';

export interface ExternalReview {
  readonly inputPath: string;
  readonly ticket: string;
  readonly target?: string;
  readonly revision?: string;
  readonly base?: string;
}

/** Returns the work tree's revision in the form that the review used, and its content revision. */
async function measure(
  ws: Workspace,
  claimed: string,
  artifacts: readonly string[],
  base?: string,
): Promise<{ revision: string; content: string }> {
  const listing = await listWorkTree(ws);
  const content = contentRevision(ws, await workTree(ws, listing));
  if (!claimed.startsWith('git-change:')) return { revision: await worktreeRevision(ws, artifacts, listing), content };
  const untracked = listing.untracked.find((path) => !isOurs(path));
  if (untracked)
    throw new AdlcError(
      `A git-change revision does not cover ${untracked}, which is untracked. Add it, or review at \`adlc-pi revision\`.`,
    );
  return { revision: await changeRevision(ws, base, artifacts), content };
}

export async function recordExternalReview(
  ws: Workspace,
  review: ExternalReview,
): Promise<P5Record & { revision: string; target: string }> {
  const { inputPath } = review;
  const parsed = parseP5Input(requireJson(inputPath, portable(ws, inputPath)), portable(ws, inputPath));
  const input = { ...parsed, target: review.target ?? parsed.target ?? 'working tree' };
  const active = requireTicket(ws, review.ticket);
  const measuring = measure(ws, input.review_packet.clean_worktree, artifactsOf(ws, input, inputPath), review.base);
  // A revision that is given is trusted as it is, even where there is no work tree to measure.
  const live = review.revision === undefined ? await measuring : await measuring.catch(() => undefined);
  const revision = review.revision ?? live?.revision ?? '';
  const content = live?.revision === revision ? live.content : undefined;
  const open = findingsAt(entriesFor(readSoundLedger(ws, review.ticket), review.ticket), revision);
  const { ticket, store } = active;
  const record = draftP5Entries(ws, { input, inputPath, ticket, tickets: store.tickets, revision, content, open });
  const change = content && active.snapshot.hasTag('boundToRevision') ? await changeOf(ws, active) : undefined;
  const dry = { type: 'review.dry', revision: change?.revision ?? '', notes: input.notes } as const;
  // A review that the model submits from its shell is unverified. It is recorded, but the ticket does not advance.
  if (change && record.isComplete && active.snapshot.can(dry) && !isCallInFlight(ws)) {
    const evidence = {
      lenses: [...new Set(input.passes.map(({ lens }) => lens))].sort(),
      rounds: null,
      by: input.provenance.reviewer,
      ticketHash: ticketHash(ticket),
      revision,
      inputs: await writeReviewedFiles(ws, active, change),
    };
    await recordSteps(ws, active, [dry], { evidence: { review: evidence }, entries: record.entries });
  } else append(ws, record.entries);
  return { ...record, revision, target: input.target };
}
