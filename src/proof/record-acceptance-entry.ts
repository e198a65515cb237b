// The evidence of an acceptance.

import { AdlcError } from '../repo/errors.ts';
import type { Via } from '../repo/host.ts';
import { escapeName } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { AcceptanceEvidence, Artifact } from '../ticket/evidence.ts';
import { entriesFor, readSoundLedger } from '../ticket/ledger.ts';
import type { Draft } from '../ticket/ledger-entry.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { acceptanceEntry } from '../ticket/state-toolkit-entries.ts';
import { recordSteps } from '../ticket/steps.ts';
import { findTicket, loadStore } from '../ticket/store.ts';
import { lastDryReview } from './history.ts';
import { readArtifact } from './record-artifacts.ts';
import { requireUnchanged, soundReview } from './record-review-check.ts';

export interface AcceptanceFiles {
  readonly packet: string;
  readonly before?: string;
  readonly after?: string;
}

function evidenceOf(ws: Workspace, { packet, before, after }: AcceptanceFiles): AcceptanceEvidence {
  const named = (given: string, role: string): Artifact => {
    const { path, hash } = readArtifact(ws, given, role);
    return { path, hash };
  };
  const snapshots = [before, after].flatMap((path) => (path === undefined ? [] : named(path, 'snapshot')));
  return { packet: named(packet, 'packet'), ...(snapshots.length > 0 && { snapshots }) };
}

/** Takes the step. `record` is the toolkit's entry for it, whose fields `accept --json` prints. */
export async function recordAcceptance(
  ws: Workspace,
  active: ActiveTicket,
  event: { readonly revision: string; readonly commit?: boolean },
  files: AcceptanceFiles,
  via?: Via,
): Promise<{ moved: ActiveTicket; record: Draft }> {
  const review = lastDryReview(entriesFor(readSoundLedger(ws, active.ticket.id), active.ticket.id), active.steps);
  requireUnchanged(ws, [review?.inputs]);
  const acceptance = evidenceOf(ws, files);
  const moved = await recordSteps(ws, active, [{ type: 'person.accepted', ...event }], {
    evidence: { acceptance },
    via,
  });
  return { moved, record: acceptanceEntry(active, acceptance, review?.revision) };
}

/** The P6 entry for a ticket that was worked without the machine, and whose review is sound and fresh. */
export async function draftAcceptance(
  ws: Workspace,
  id: string,
  files: AcceptanceFiles,
  revision?: string,
): Promise<Draft> {
  const store = loadStore(ws);
  const ticket = findTicket(store, id);
  const evidence = evidenceOf(ws, files);
  const artifacts = [evidence.packet, ...(evidence.snapshots ?? [])].map(({ path }) => path);
  const review = await soundReview(ws, ticket, entriesFor(readSoundLedger(ws, id), id), { revision, artifacts });
  if (!review)
    throw new AdlcError(
      `${escapeName(id)} has no completed review${revision ? ` at ${revision}` : ''}. Record one first.`,
    );
  return acceptanceEntry({ ticket, store }, evidence, review.revision);
}
