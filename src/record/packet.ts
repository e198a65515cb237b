// The acceptance packet: what the person sees before they accept.

import { sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { joinBlocks, listFirst, oneLine, plural, printable, visible } from '../base/text.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../checks/ticket-behavior.ts';
import { readLedger } from '../ledger/ledger.ts';
import { renderPatches } from '../review/patch.ts';
import { changeOf } from '../state/change.ts';
import { hiddenCode } from '../state/hidden-code.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { writeProtected } from '../workspace/authority.ts';
import { evidenceDirOf } from '../workspace/layout.ts';
import { isTestPath } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { historyOf } from './history.ts';
import { pageOf, plainText } from './report/page.ts';
import { reportOf } from './report/report.ts';

const MAX_SHOWN_DIFF_CHARS = 400_000;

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
  const path = isDraft ? draft : `${evidenceDirOf(packet.ticket)}/packet.json`;
  writeProtected(ws, draft, undefined);
  writeProtected(ws, path, pretty(sortKeys(packet)));
  return path;
}

/** The whole change, source first. Past the limit, a file is named and not shown. */
async function describeDiff(ws: Workspace, active: ActiveTicket): Promise<string> {
  const { baseline, tree, paths } = await changeOf(ws, active);
  const ordered = paths.toSorted((a, b) => Number(isTestPath(a)) - Number(isTestPath(b)));
  const patches = await renderPatches(ws, baseline.tree, tree, ordered);
  let room = MAX_SHOWN_DIFF_CHARS;
  const shown = patches.map((patch, index) => {
    if (patch.length > room) return `${oneLine(ordered[index] ?? '')} is too long to show here.\n`;
    room -= patch.length;
    return patch;
  });
  return joinBlocks(`${plural(paths.length, 'file')} changed: ${listFirst(ordered)}`, visible(shown.join('')));
}

/** The ticket's report, then its diff. */
export async function describePacket(ws: Workspace, active: ActiveTicket, packet: Packet): Promise<string> {
  const report = reportOf(ws, active.ticket, historyOf(readLedger(ws), active.ticket.id), packet);
  return printable(joinBlocks(plainText(pageOf(report)), await describeDiff(ws, active)));
}
