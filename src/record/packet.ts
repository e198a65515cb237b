// The acceptance packet: what the person sees before they accept.

import type { Dismissal, RailMarker, Waiver } from '../../machines/vocabulary.ts';
import { sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { bullets, joinBlocks, listFirst, oneLine, plural, printable } from '../base/text.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../checks/ticket-behavior.ts';
import { entriesFor, readLedger } from '../ledger/ledger.ts';
import { railsOf } from '../rails/freeze.ts';
import { latestTestEvidence, type TestEvidence } from '../rails/test-evidence.ts';
import { describeTests } from '../rails/test-text.ts';
import { renderPatches } from '../review/patch.ts';
import { changeOf } from '../state/change.ts';
import { findingsOf, notesOf } from '../state/findings.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { describeNote, findingLabel } from '../state/ticket-text.ts';
import { writeProtected } from '../workspace/authority.ts';
import { evidenceDirOf } from '../workspace/layout.ts';
import { isTestPath } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';

const DIALOG_DIFF_LINES = 24;

export interface Packet extends BehaviorEvidence {
  readonly ticket: string;
  readonly revision: string;
  readonly changed: readonly string[];
  readonly testDiff: string;
  readonly tests?: TestEvidence;
  /** The skips and suppressions that P3 wrote. */
  readonly markers?: readonly RailMarker[];
  readonly findings: readonly string[];
  readonly notes?: readonly string[];
  readonly dismissals: readonly Dismissal[];
  readonly waivers: readonly Waiver[];
}

export async function buildPacket(
  ws: Workspace,
  active: ActiveTicket,
  snapshots?: { before?: string; after?: string },
): Promise<Packet> {
  const { ticket, snapshot, steps } = active;
  const { dismissals, waivers, freeze } = snapshot.context;
  const change = await changeOf(ws, active);
  const rails = railsOf(ws, ticket);
  const tests = latestTestEvidence(entriesFor(readLedger(ws), ticket.id));
  const holdsTests = (path: string): boolean =>
    rails.has(path) || isTestPath(path) || path in (freeze?.inline ?? {}) || tests?.changed.includes(path) === true;
  const fixed = findingsOf(steps).flatMap((finding) => (finding.state === 'fixed' ? finding : []));
  return {
    ticket: ticket.id,
    revision: change.revision,
    ...behaviorEvidence(ws, ticket, snapshots),
    changed: change.paths,
    testDiff: (await renderPatches(ws, change.baseline.tree, change.tree, change.paths.filter(holdsTests))).join(''),
    tests,
    markers: freeze?.markers,
    findings: fixed.map(findingLabel),
    notes: notesOf(steps).map(describeNote),
    dismissals,
    waivers,
  };
}

export function writePacket(ws: Workspace, packet: Packet, isDraft = false): string {
  const draft = `${evidenceDirOf(packet.ticket)}/packet.draft.json`;
  const path = isDraft ? draft : `${evidenceDirOf(packet.ticket)}/packet.json`;
  writeProtected(ws, draft, undefined);
  writeProtected(ws, path, pretty(sortKeys(packet)));
  return path;
}

export function describePacket(packet: Packet): string {
  const diff = packet.testDiff.split('\n').filter((line) => /^[+-]/.test(line) && !line.startsWith('--- '));
  const more = diff.length > DIALOG_DIFF_LINES ? `\n… ${diff.length - DIALOG_DIFF_LINES} more lines` : '';
  const listed = (title: string, items: readonly string[]): string | false => {
    const lines = items.map((item) => oneLine(item));
    return lines.length > 0 && `${title}:\n${bullets(lines, 10)}`;
  };
  const shown = diff.slice(0, DIALOG_DIFF_LINES).map((line) => line.slice(0, 160));
  const markers = (packet.markers ?? []).map(({ path, line }) => `${path}: ${line}`);
  const dismissed = packet.dismissals.map(({ finding, reason }) => `${finding.title}: ${reason}`);
  const waived = packet.waivers.map(({ text }) => text);
  return printable(
    joinBlocks(
      `The review is dry. ${plural(packet.changed.length, 'file')} changed: ${listFirst(packet.changed)}`,
      packet.tests && describeTests(packet.tests),
      listed('Markers in the rails', markers),
      diff.length > 0 ? `Test diff:\n${shown.join('\n')}${more}` : 'No test changed.',
      listed('Found in review, and not found again', packet.findings),
      packet.notes?.length ? `Notes, which hold nothing:\n${bullets(packet.notes, packet.notes.length)}` : false,
      listed('Dismissed', dismissed),
      listed('Waived', waived),
      packet.summary && `Behavior: ${packet.summary}`,
    ),
  );
}
