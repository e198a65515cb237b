// The acceptance packet: what the person sees before they accept.

import { sha256, sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../checks/ticket-behavior.ts';
import { askGit } from '../git/git.ts';
import { changeOf } from '../state/change.ts';
import { hiddenCode } from '../state/hidden-code.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { writeProtected } from '../workspace/authority.ts';
import { evidenceDirOf } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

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
