// What reviewers are given: the ticket, the spec and the change, and nothing of the builder's conversation.
import { AdlcError } from '../base/errors.ts';
import { fenced, joinBlocks, listFirst } from '../base/text.ts';
import { entriesFor, readLedger } from '../ledger/ledger.ts';
import { bankedLessons } from '../lessons/banked-lessons.ts';
import { latestTestEvidence } from '../rails/test-evidence.ts';
import { describeTests } from '../rails/test-text.ts';
import type { Change } from '../state/change.ts';
import { governingSpec } from '../state/spec.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { describeTicket } from '../state/ticket-text.ts';
import type { Workspace } from '../workspace/workspace.ts';
import type { Finding } from './findings.ts';
import { renderPatches, splitPatches } from './patch.ts';

/** A prompt may fill this many characters for each token of the window, which leaves about half for reading. */
const CHARS_PER_TOKEN = 1.5;

export interface Subject {
  readonly preamble: string;
  readonly paths: readonly string[];
  readonly patches: readonly string[];
}

export async function subjectOf(ws: Workspace, active: ActiveTicket, change: Change): Promise<Subject> {
  const spec = governingSpec(ws, active);
  const lessons = bankedLessons(ws);
  const dismissed = active.snapshot.context.dismissals.map(
    ({ finding, reason }) => `${finding.file}: ${finding.title} (${reason})`,
  );
  const tests = latestTestEvidence(entriesFor(readLedger(ws), active.ticket.id));
  const preamble = joinBlocks(
    fenced('The ticket', describeTicket(active.ticket)),
    spec && fenced('The spec', spec.text),
    tests && fenced('The tests, as the engine ran them', describeTests(tests)),
    lessons && fenced('Faults that have recurred in this repository', lessons),
    dismissed.length > 0 &&
      fenced('Findings that the person has dismissed, which are settled in any wording', dismissed.join('\n')),
  );
  return {
    preamble,
    paths: change.paths,
    patches: await renderPatches(ws, change.baseline.tree, change.tree, change.paths),
  };
}

function roomFor({ preamble }: Subject, contextWindow: number): number {
  const room = Math.floor(contextWindow * CHARS_PER_TOKEN) - preamble.length;
  if (room < 2000)
    throw new AdlcError(
      'The ticket and its spec alone fill the reviewer’s context. Shorten them, or set review.models.',
    );
  return room;
}

export function lensPrompts(subject: Subject, contextWindow: number): string[] {
  return splitPatches(subject.patches, roomFor(subject, contextWindow)).map((part, index, { length }) => {
    const rest =
      length > 1 &&
      `This is part ${index + 1} of ${length}; other reviewers have the rest. All changed files: ${listFirst(subject.paths, 200)}`;
    return joinBlocks(subject.preamble, rest, fenced('The change', part));
  });
}

export function verifierPrompt(subject: Subject, finding: Finding, contextWindow: number): string {
  const own = subject.patches.filter((_, index) => subject.paths[index] === finding.file);
  const [first = '', ...more] = splitPatches(
    [...own, ...subject.patches.filter((patch) => !own.includes(patch))],
    roomFor(subject, contextWindow),
  );
  const { severity, file, line_start, line_end, title, body, evidence } = finding;
  return joinBlocks(
    subject.preamble,
    fenced(more.length > 0 ? 'The start of the change; read the files for the rest' : 'The change', first),
    fenced(
      'The claim to verify',
      JSON.stringify({ severity, file, line_start, line_end, title, body, evidence }, null, 2),
    ),
  );
}
