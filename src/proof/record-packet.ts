// The acceptance packet: what the person sees before they accept.

import { sha256, sortKeys } from '../repo/base-hash.ts';
import { askGit } from '../repo/git.ts';
import { pretty } from '../repo/json.ts';
import { evidenceDirOf } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import { writeProtected } from '../repo/workspace-authority.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../tests/checks-ticket-behavior.ts';
import { changeOf } from '../ticket/candidate.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { hiddenCode } from '../ticket/state-hidden-code.ts';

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
