// What reviewers are given: the ticket, the spec and the change, and nothing of the builder's conversation.

import { structuredPatch } from 'diff';
import {
  AdlcError,
  ancestorsOf,
  bullets,
  childOf,
  clip,
  codeChanges,
  fenced,
  isTestPath,
  joinBlocks,
  listFirst,
  MIB,
  modeOf,
  oneLine,
  readFromDisk,
  readFromTree,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import { describeTests, latestRun, latestTestEvidence, type TestRun, testId } from '../tests/index.ts';
import {
  type ActiveTicket,
  baselineFor,
  type Change,
  describeTicket,
  entriesFor,
  governingSpec,
  hiddenCode,
  lastReviewOf,
  readLedger,
} from '../ticket/index.ts';
import type { Finding } from './findings.ts';
import { bankedLessons } from './findings-file.ts';
import { isBinaryPatch, renderPatches, reviewPatches, splitPatches } from './patch.ts';
import { readVisible } from './reading-tools.ts';

/** A prompt may fill this many characters for each token of the window, which leaves about half for reading. */
const CHARS_PER_TOKEN = 1.5;
const MAX_LISTED_TESTS = 200;
const MAX_GUIDE_CHARS = 32_000;

export interface Subject {
  /** The ticket, and what has been decided about it. */
  readonly preamble: string;
  /** What helps a reviewer and can be had from the repository, so it is left out where there is no room. */
  readonly background: readonly string[];
  /** A renamed file appears once, under its new path. */
  readonly paths: readonly string[];
  readonly patches: readonly string[];
  /** The lock files, generated and binary files of the whole change, which no reviewer is shown. */
  readonly unread: readonly string[];
}

const listed = (label: string, lines: readonly string[]): string =>
  lines.length > 0 ? fenced(label, lines.join('\n')) : '';

function decisionsOf({ snapshot }: ActiveTicket): string {
  const { dismissals, waivers, amendments } = snapshot.context;
  const agreed = amendments.filter(({ underComment }) => !underComment);
  const unseen = amendments.filter(({ underComment }) => underComment);
  const amended = agreed.map(({ reason, scope, markers, files }) => {
    const parts = Object.entries({ scope, markers, files }).filter(([, items]) => items.length > 0);
    return `${reason} (${parts.map(([name, items]) => `${name}: ${items.join(', ')}`).join('; ')})`;
  });
  return joinBlocks(
    listed('Amendments that the person has accepted', amended),
    listed(
      'Changes to the frozen tests that no person has seen. Check that each does what the comment asks, and no more',
      unseen.map(
        ({ underComment, reason, diff }) => `The comment: ${underComment}\nThe builder’s reason: ${reason}\n${diff}`,
      ),
    ),
    listed(
      'What the person has waived',
      waivers.map(({ text }) => text),
    ),
    listed(
      'Findings that the person has dismissed, which are settled in any wording',
      dismissals.map(({ finding, reason }) => `${finding.file}: ${finding.title} (${reason})`),
    ),
  );
}

/** The rail tests and those in changed files, from the run that passed the P4 gate. The changed files come first. */
function testResults(ws: Workspace, { ticket, snapshot }: ActiveTicket, change: Change): string {
  const tests = latestRun<{ run?: TestRun }>(ws, ticket.id, 'green')?.run?.tests ?? [];
  const changed = new Set(change.paths);
  const rails = snapshot.context.freeze?.rails ?? {};
  const lines = [
    ...tests.filter(({ file = '' }) => changed.has(file)),
    ...tests.filter(({ file = '' }) => !changed.has(file) && Object.hasOwn(rails, file)),
  ].map((test) => `${oneLine(testId(test), 300)}: ${test.status}`);
  return lines.length > 0 ? fenced('The ticket’s tests, by name', bullets(lines, MAX_LISTED_TESTS)) : '';
}

/** The instructions for agents at the root, and in each folder above a changed file. pi reads the same two names. */
async function projectGuides(ws: Workspace, { paths, tree }: Change): Promise<string[]> {
  const guides: string[] = [];
  for (const folder of new Set(['', ...paths.flatMap(ancestorsOf)])) {
    const path = ['AGENTS.md', 'CLAUDE.md'].map((name) => childOf(folder, name)).find((file) => tree.has(file));
    const text = path && (await readVisible(ws, path));
    if (text) guides.push(fenced(`The project’s conventions, in ${JSON.stringify(path)}`, clip(text, MAX_GUIDE_CHARS)));
  }
  return guides;
}

function followUpBrief({ snapshot }: ActiveTicket, settled: readonly string[]): string {
  const { rejection } = snapshot.context;
  return joinBlocks(
    'This change passed a full review, and the person then sent it back. Review what has changed since, and how that fits with the rest.',
    rejection !== null && fenced('The person’s comment', rejection),
    settled.length > 0 &&
      fenced('Files of the change that are as they were reviewed, and are left out below', listFirst(settled, 200)),
  );
}

/** With `followUp`, the paths that changed since a dry review, reviewers are shown only those. */
export async function subjectOf(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  followUp?: readonly string[],
): Promise<Subject> {
  const spec = governingSpec(ws, active);
  const lessons = bankedLessons(ws);
  const tests = latestTestEvidence(entriesFor(readLedger(ws), active.ticket.id));
  const preamble = joinBlocks(
    fenced('The ticket', describeTicket(active.ticket)),
    spec && fenced('The spec', spec.text),
    tests && fenced('The tests, as the engine ran them', describeTests(tests)),
    lessons && fenced('Faults that have recurred in this repository', lessons),
    decisionsOf(active),
    listed(
      'Code that the builder wrote to ignored files or notes, which the change does not include',
      hiddenCode(ws, active.ticket.id),
    ),
  );
  const [guides, { paths, patches }] = await Promise.all([
    projectGuides(ws, change),
    reviewPatches(ws, change.baseline.tree, change.tree, change.paths),
  ]);
  // Where none of the files has changed, the comment is still to be judged against all of them.
  const fresh = new Set(paths.some((path) => followUp?.includes(path)) ? followUp : paths);
  const settled = paths.filter((path) => !fresh.has(path));
  return {
    preamble: joinBlocks(preamble, followUp && followUpBrief(active, settled)),
    background: [...guides, testResults(ws, active, change)],
    paths: paths.filter((path) => fresh.has(path)),
    patches: patches.filter((_, index) => fresh.has(paths[index] ?? '')),
    unread: paths.filter((_, index) => isBinaryPatch(patches[index] ?? '')),
  };
}

/** What every prompt begins with, and how much room that leaves for the change. The background gets up to half. */
function openingOf({ preamble, background }: Subject, contextWindow: number): { opening: string; room: number } {
  const whole = Math.floor(contextWindow * CHARS_PER_TOKEN);
  const room = whole - preamble.length;
  if (room < 2000)
    throw new AdlcError(
      'The ticket and its spec alone fill the reviewer’s context. Shorten them, or set review.models.',
    );
  const opening = background.reduce(
    (text, block) => (text.length + block.length <= whole - room / 2 ? joinBlocks(text, block) : text),
    preamble,
  );
  return { opening, room: whole - opening.length };
}

export function lensPrompts(subject: Subject, contextWindow: number): string[] {
  const { opening, room } = openingOf(subject, contextWindow);
  return splitPatches(subject.patches, room).map((part, index, { length }) => {
    const rest =
      length > 1 &&
      `This is part ${index + 1} of ${length}; other reviewers have the rest. All changed files: ${listFirst(subject.paths, 200)}`;
    return joinBlocks(opening, rest, fenced('The change', part));
  });
}

/** A prompt that the lenses had, so that the cache serves it. Of a change in parts, it is the first with the file. */
export function verifierPrompt(subject: Subject, { file }: Finding, contextWindow: number): string {
  const prompts = lensPrompts(subject, contextWindow);
  return prompts.find((prompt) => prompt.includes(`\n+++ b/${file}\n`)) ?? prompts[0] ?? '';
}

export const describeClaim = ({ severity, file, line_start, line_end, title, body, evidence }: Finding): string =>
  fenced(
    'The claim to verify',
    JSON.stringify({ severity, file, line_start, line_end, title, body, evidence }, null, 2),
  );

// What has changed since the ticket's last review.

const MAX_EDITS = 2000;

export interface SinceLastReview {
  /** The files as that review left them. */
  readonly tree: Tree;
  readonly paths: readonly string[];
  readonly patch: string;
}

/** Undefined before the first review, and in a clone that lacks the files of the last one. */
export async function sinceLastReview(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
): Promise<SinceLastReview | undefined> {
  const checkpoint = lastReviewOf(active.steps)?.checkpoint;
  const then = checkpoint && (await baselineFor(ws, active, checkpoint));
  if (!then?.complete) return undefined;
  const paths = codeChanges(ws, then.tree, change.tree).filter((path) => !change.leftOut.includes(path));
  return { tree: then.tree, paths, patch: (await renderPatches(ws, then.tree, change.tree, paths)).join('') };
}

/** Whether the last review saw a finding's lines as they are now. In doubt it did not. */
export async function wasReviewed(ws: Workspace, since: SinceLastReview, finding: Finding): Promise<boolean> {
  const { file, line_start, line_end } = finding;
  if (!since.paths.includes(file)) return since.tree.has(file);
  const [before, now] = [(await readFromTree(ws, since.tree, [file], MIB)).get(file), readFromDisk(ws, file, MIB)];
  if (!before || !now || line_start === 0) return false;
  const options = { context: 0, maxEditLength: MAX_EDITS, stripTrailingCr: true };
  const hunks = structuredPatch('', '', String(before), String(now), '', '', options)?.hunks;
  // Lines that were only removed touch those on both sides of the gap.
  const touches = ({ newStart, newLines }: { newStart: number; newLines: number }): boolean =>
    newLines === 0
      ? newStart - 1 <= line_end && newStart >= line_start
      : newStart <= line_end && newStart + newLines > line_start;
  return hunks !== undefined && !hunks.some(touches);
}

// A change to prose alone needs less review than one to code.

const PROSE =
  /\.(md|markdown|rst|adoc|asciidoc)$|(^|\/)(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS|CHANGE(S|LOG)|NEWS)(\.txt)?$/i;
/** A model acts on these as a machine does on code. Agents keep theirs in hidden folders, such as .claude. */
const INSTRUCTIONS =
  /(^|\/)(AGENTS?|CLAUDE|GEMINI|SKILL|(APPEND_)?SYSTEM)(\.\w+)?\.md$|(^|\/)(\.[^/]+|skills?|agents?|charters)\/|prompt|instructions\.md$/i;

export const isProse = (path: string): boolean => PROSE.test(path) && !INSTRUCTIONS.test(path) && !isTestPath(path);

/** A link or a program may have the name of a document. */
export const isProseAlone = ({ paths, tree }: Change): boolean =>
  paths.every((path) => isProse(path) && modeOf(tree.get(path) ?? '100644') === '100644');
