import { AdlcError } from '../base/errors.ts';
import { escapeName } from '../base/text.ts';
import { type Draft, typed } from '../ledger/entry.ts';
import { entriesFor, readSoundLedger } from '../ledger/ledger.ts';
import { findTicket, loadStore } from '../tickets/store.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { readArtifact } from './artifacts.ts';
import { soundReview } from './review-check.ts';
import { bindingOf } from './review-entries.ts';

export interface AcceptanceFiles {
  readonly packet: string;
  readonly before?: string;
  readonly after?: string;
}

/** The P6 entry for a ticket whose review is sound and fresh. */
export async function draftAcceptance(
  ws: Workspace,
  id: string,
  files: AcceptanceFiles,
  revision?: string,
): Promise<Draft> {
  const store = loadStore(ws);
  const ticket = findTicket(store, id);
  const packet = readArtifact(ws, files.packet, 'packet');
  const snapshots = [files.before, files.after].flatMap((path) =>
    path === undefined ? [] : readArtifact(ws, path, 'snapshot'),
  );
  const artifactPaths = snapshots.map(({ path }) => path);
  const review = await soundReview(ws, ticket, entriesFor(readSoundLedger(ws), id), {
    revision,
    artifacts: [packet.path, ...artifactPaths],
  });
  if (!review)
    throw new AdlcError(
      `${escapeName(id)} has no completed review${revision ? ` at ${revision}` : ''}. Record one first.`,
    );
  return typed('p6-acceptance-packet', id, {
    revision: review.revision,
    packet: packet.path,
    packetHash: packet.hash,
    artifactPaths,
    artifactHashes: snapshots.map(({ path, hash }) => ({ path, hash })),
    ...bindingOf(ticket, store.tickets),
  });
}
