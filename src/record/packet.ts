// The acceptance packet: what the person sees before they accept.

import type { Amendment, Dismissal, RailMarker, Waiver } from '../../machines/vocabulary.ts';
import { sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { bullets, joinBlocks, listFirst, oneLine, plural, printable } from '../base/text.ts';
import { lintSpec } from '../checks/spec-lint.ts';
import { type BehaviorEvidence, behaviorEvidence } from '../checks/ticket-behavior.ts';
import { entriesFor, readLedger } from '../ledger/ledger.ts';
import { railsOf } from '../rails/freeze.ts';
import { latestTestEvidence, type TestEvidence } from '../rails/test-evidence.ts';
import { describeTests } from '../rails/test-text.ts';
import { renderPatches } from '../review/patch.ts';
import { changeOf } from '../state/change.ts';
import { findingsOf, notesOf } from '../state/findings.ts';
import { hiddenCode } from '../state/hidden-code.ts';
import { governingSpec } from '../state/spec.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { describeAmendment, describeNote, findingLabel } from '../state/ticket-text.ts';
import { writeProtected } from '../workspace/authority.ts';
import { evidenceDirOf } from '../workspace/layout.ts';
import { isTestPath } from '../workspace/path-kinds.ts';
import type { Workspace } from '../workspace/workspace.ts';

const MAX_SHOWN_DIFF_CHARS = 400_000;

export interface Packet extends BehaviorEvidence {
  readonly ticket: string;
  readonly revision: string;
  readonly changed: readonly string[];
  readonly testDiff: string;
  readonly tests?: TestEvidence;
  /** The skips and suppressions that P3 wrote. */
  readonly markers?: readonly RailMarker[];
  /** Code that the model wrote to files that no diff shows. */
  readonly hidden?: readonly string[];
  readonly findings: readonly string[];
  readonly notes?: readonly string[];
  readonly dismissals: readonly Dismissal[];
  readonly waivers: readonly Waiver[];
  readonly amendments: readonly Amendment[];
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
    hidden: hiddenCode(ws, ticket.id),
    findings: fixed.map(findingLabel),
    notes: notesOf(steps).map(describeNote),
    dismissals,
    waivers,
    amendments: snapshot.context.amendments,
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
  return shown.join('');
}

export async function describePacket(ws: Workspace, active: ActiveTicket, packet: Packet): Promise<string> {
  const criteria = lintSpec(governingSpec(ws, active)?.text ?? '').map(({ text }) => text);
  const listed = (title: string, items: readonly string[]): string | false => {
    const lines = items.map((item) => oneLine(item, Infinity));
    return lines.length > 0 && `${title}:\n${bullets(lines, Infinity)}`;
  };
  const markers = (packet.markers ?? []).map(({ path, line }) => `${path}: ${line}`);
  const dismissed = packet.dismissals.map(({ finding, reason }) => `${finding.title}: ${reason}`);
  const waived = packet.waivers.map(({ text }) => text);
  return printable(
    joinBlocks(
      `The review is dry. ${plural(packet.changed.length, 'file')} changed: ${listFirst(packet.changed)}`,
      listed('Criteria', criteria),
      packet.tests && describeTests(packet.tests),
      listed('Markers in the rails', markers),
      listed('Code in ignored files or notes, which no reviewer read', packet.hidden ?? []),
      listed('Found in review, and not found again', packet.findings),
      packet.notes?.length ? `Notes, which hold nothing:\n${bullets(packet.notes, packet.notes.length)}` : false,
      listed('Dismissed', dismissed),
      listed('Waived', waived),
      listed(
        'Amended',
        packet.amendments.map((amendment) => `${amendment.reason} ${describeAmendment(amendment)}`),
      ),
      packet.summary && `Behavior: ${packet.summary}`,
      await describeDiff(ws, active),
    ),
  );
}
