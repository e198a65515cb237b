// A result as the person reads it at acceptance: a summary for one screen, then each file's diff, then the report.

import type { Amendment } from '../../../machines/vocabulary.ts';
import { historyOf } from '../../proof/history.ts';
import type { Packet } from '../../proof/record-packet.ts';
import { type Report, reportOf } from '../../proof/report.ts';
import { linesOf, pageOf, plainText, type Section } from '../../proof/report-text.ts';
import { bullets, escapeName, joinLines, oneLine, plural, splitLines, visible } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { isTestPath } from '../../repo/workspace-path-kinds.ts';
import { renderPatches } from '../../review/patch.ts';
import { changeOf } from '../../ticket/candidate.ts';
import { readLedger } from '../../ticket/ledger.ts';
import type { ActiveTicket } from '../../ticket/state.ts';
import { describeAmendment } from '../../ticket/ticket-text.ts';
import type { Question } from '../decision.ts';

const MAX_SHOWN_DIFF_CHARS = 400_000;
/** The summary's limits. All that it cuts is on the pages after it. */
const BRIEF = { items: 3, files: 5, diffLines: 6, chars: 150 };

/** The lines that a patch adds or removes, without its headers. */
const changedLines = (patch: string): string[] =>
  splitLines(patch).filter(
    (line) => /^[-+]/.test(line) && !/^(--- a\/|\+\+\+ b\/|(---|\+\+\+) \/dev\/null)/.test(line),
  );

function countLines(patch: string): string {
  const lines = changedLines(patch);
  const added = lines.filter((line) => line.startsWith('+')).length;
  return `+${added} -${lines.length - added}`;
}

function describeVerdict({ tests, review, exceptions, findings }: Report): string {
  const fixed = findings.filter(({ state }) => state === 'fixed').length;
  const parts = [
    tests.perTest ? `${plural(tests.passed, 'test')} passed, ${tests.railCount} new` : 'No result for each test',
    review ? `review left nothing open${fixed > 0 ? ` (${fixed} fixed)` : ''}` : 'no review',
    exceptions.length > 0 ? plural(exceptions.length, 'exception') : 'no exceptions',
  ];
  return `${parts.join('; ')}.`;
}

const amendmentLine = (amendment: Amendment): string =>
  `${describeAmendment(amendment)} The model’s reason: ${amendment.reason}`;

function briefAmendment(amendment: Amendment): string {
  const lines = changedLines(amendment.diff ?? '');
  const more = lines.length - BRIEF.diffLines;
  const shown = [
    ...lines.slice(0, BRIEF.diffLines).map((line) => line.slice(0, BRIEF.chars)),
    more > 0 && `and ${plural(more, 'more line')}`,
  ];
  return joinLines(oneLine(amendmentLine(amendment), 2 * BRIEF.chars), ...shown).replaceAll('\n', '\n    ');
}

/** Criteria are marked, and those that the record does not confirm come first. */
function briefSection({ title, items }: Section): string {
  const lines = items.map((item) => oneLine(linesOf(item)[0] ?? '', BRIEF.chars));
  lines.sort((a, b) => Number(a.startsWith('✓')) - Number(b.startsWith('✓')));
  return `${title}:\n${bullets(lines, BRIEF.items)}`;
}

/** Past the limit, a file is named and not shown. */
function withinLimit(patches: readonly string[], paths: readonly string[]): string[] {
  let room = MAX_SHOWN_DIFF_CHARS;
  return patches.map((patch, index) => {
    if (patch.length > room) return `${oneLine(paths[index] ?? '')} is too long to show here.`;
    room -= patch.length;
    return patch.replace(/\n$/, '');
  });
}

export async function describeResult(
  ws: Workspace,
  active: ActiveTicket,
  packet: Packet,
): Promise<Omit<Question, 'answers'>> {
  const { ticket, snapshot } = active;
  const report = reportOf(ws, ticket, historyOf(readLedger(ws), ticket.id), packet);
  const change = await changeOf(ws, active);
  const paths = change.paths.toSorted((a, b) => Number(isTestPath(a)) - Number(isTestPath(b)));
  const patches = await renderPatches(ws, change.baseline.tree, change.tree, paths);
  // Nobody has seen those that were applied under a comment, so they come first, the latest on top.
  const amendments = snapshot.context.amendments
    .toReversed()
    .sort((a, b) => Number(!a.underComment) - Number(!b.underComment));
  const exceptions = report.exceptions.filter(({ kind }) => kind !== 'amendment');
  const sections = pageOf({ ...report, exceptions }).sections.filter(
    ({ title, isDetail, isQuote }) => title === 'Criteria' || !(isDetail || isQuote || title === 'Results'),
  );
  const files = paths.map((path, index) => `${escapeName(path)} ${countLines(patches[index] ?? '')}`);
  const body = joinLines(
    describeVerdict(report),
    amendments.length > 0 && `Amendments:\n${bullets(amendments.map(briefAmendment), BRIEF.items)}`,
    ...sections.map(briefSection),
    `${plural(paths.length, 'file')} changed, ${countLines(patches.join(''))}:`,
    bullets(files, BRIEF.files),
  );
  const pages = [
    ...amendments.flatMap((each) =>
      each.diff ? `Amended. ${amendmentLine(each)}\n${each.diff.replace(/\n$/, '')}` : [],
    ),
    ...withinLimit(patches, paths),
    `The whole report\n\n${plainText(pageOf(report))}`,
  ];
  return { title: `Accept "${oneLine(ticket.title, 80)}"?`, body: visible(body), pages: pages.map(visible) };
}
