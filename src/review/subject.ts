// What reviewers are given: the ticket, the spec and the change, and nothing of the builder's conversation.

import {
  ancestorsOf,
  bullets,
  childOf,
  clip,
  contentRevision,
  fenced,
  joinBlocks,
  listFirst,
  oneLine,
  sha256,
  type Workspace,
} from '../repo/index.ts';
import {
  describeTests,
  latestRun,
  latestTestEvidence,
  Results,
  railTestsIn,
  type TestEvidence,
  type TestRun,
  testId,
} from '../tests/index.ts';
import {
  type ActiveTicket,
  type Change,
  describeReplies,
  describeTicket,
  entriesFor,
  findingsOf,
  governingSpec,
  hiddenCode,
  readLedger,
} from '../ticket/index.ts';
import { historyBrief } from './briefs.ts';
import { ChildError } from './child.ts';
import type { Finding } from './findings.ts';
import { bankedLessons } from './findings-file.ts';
import { isUnreadPatch, reviewPatches, splitPatches } from './patch.ts';
import { readVisible } from './reading-tools.ts';

/** A prompt may fill this many bytes for each token of the window, which leaves about half for reading. */
const BYTES_PER_TOKEN = 1.5;
const MAX_LISTED_TESTS = 200;
const MAX_GUIDE_CHARS = 32_000;

export interface Subject {
  /** The ticket, and what has been decided about it. */
  readonly preamble: string;
  /** What helps a reviewer and can be had from the repository, so it is left out where there is no room. */
  readonly background: readonly string[];
  /** Names the base, the preamble and the project's conventions. */
  readonly terms: string;
  /** The earlier reviews' findings, and what has changed since. */
  readonly history: string;
  readonly changedSince?: { readonly paths: readonly string[]; readonly patch: string };
  /** What each reviewer is told after its charter, where the rest is as an earlier review had it. */
  readonly update?: string;
  /** A renamed file appears once, under its new path. */
  readonly paths: readonly string[];
  readonly patches: readonly string[];
  /** The lock files, large data files, generated and binary files of the whole change, which no reviewer is shown. */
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
    describeReplies(snapshot.context),
    listed('Amendments that the person has accepted', amended),
    listed(
      'Changes to the frozen tests that no person has seen. Check that each does what the comment asks, and no more',
      unseen.map(
        ({ underComment, reason, diff }) => `The comment: ${underComment}\nThe builder’s reason: ${reason}\n${diff}`,
      ),
    ),
    listed(
      'What the person has waived',
      // Those of the review itself say nothing about the change.
      waivers.flatMap(({ text, key }) => (/^(review-runs|unfinished):/.test(key) ? [] : text)),
    ),
    listed(
      'Findings that the person has dismissed, which are settled in any wording',
      dismissals.map(({ finding, reason }) => `${finding.file}: ${finding.title} (${reason})`),
    ),
  );
}

/** The tests that the ticket added or turned red, from the run that passed the P4 gate. */
function ownTests(ws: Workspace, { ticket }: ActiveTicket, change: Change, evidence: TestEvidence | undefined): string {
  const tests = latestRun<{ run?: TestRun }>(ws, ticket.id, 'green')?.run?.tests ?? [];
  const before = new Results(latestRun<TestRun>(ws, ticket.id, 'census'));
  const [changed, rails] = [new Set(change.paths), new Set(railTestsIn(evidence).map(({ id }) => id))];
  const lines = tests
    .filter((test) => rails.has(testId(test)) || (changed.has(test.file ?? '') && before.statusOf(test) !== 'passed'))
    .map((test) => `${oneLine(testId(test), 300)}: ${test.status}`);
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

function sentBackBrief({ snapshot }: ActiveTicket, settled: readonly string[]): string {
  const { rejection, failedChecks } = snapshot.context;
  return joinBlocks(
    'This change passed a full review, and was then sent back. Review what has changed since, and how that fits with the rest.',
    rejection !== null && fenced('The person’s comment', rejection),
    failedChecks !== null && fenced('The checks that failed on its pull request', failedChecks),
    settled.length > 0 &&
      fenced('Files of the change that are as they were reviewed, and are left out below', listFirst(settled, 200)),
  );
}

/** With `reworked`, the paths that changed since a dry review, reviewers are shown only those. */
export async function subjectOf(
  ws: Workspace,
  active: ActiveTicket,
  change: Change,
  since: Subject['changedSince'],
  reworked?: readonly string[],
): Promise<Subject> {
  const spec = governingSpec(ws, active);
  const lessons = bankedLessons(ws);
  const tests = latestTestEvidence(entriesFor(readLedger(ws), active.ticket.id));
  const preamble = joinBlocks(
    fenced('The ticket', describeTicket(active.ticket)),
    spec && fenced('The spec', spec.text),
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
  const fresh = new Set(paths.some((path) => reworked?.includes(path)) ? reworked : paths);
  const settled = paths.filter((path) => !fresh.has(path));
  const whole = joinBlocks(preamble, reworked && sentBackBrief(active, settled));
  const results = joinBlocks(tests && fenced('The tests, as the engine ran them', describeTests(tests)));
  return {
    preamble: whole,
    background: [results, ...guides, ownTests(ws, active, change, tests)],
    terms: sha256(joinBlocks(contentRevision(ws, change.baseline.tree), whole, ...guides)),
    history: historyBrief(findingsOf(active.snapshot.context)),
    changedSince: since && { paths: since.paths, patch: since.patch },
    paths: paths.filter((path) => fresh.has(path)),
    patches: patches.filter((_, index) => fresh.has(paths[index] ?? '')),
    unread: paths.filter((_, index) => isUnreadPatch(patches[index] ?? '')),
  };
}

/** The diff is left out where it is longer than `room` characters. */
function describeSince({ changedSince }: Subject, room: number): string {
  if (!changedSince) return '';
  const { paths, patch } = changedSince;
  if (paths.length === 0) return 'Nothing has changed since the last review.';
  return patch.length <= room
    ? fenced('Read this first: what changed since the last review, which no reviewer has seen', patch)
    : fenced('Read these first: the files that changed since the last review', listFirst(paths, 200));
}

/** What every prompt begins with, and how much room that leaves for the change. The background gets up to half. */
function openingOf(subject: Subject, contextWindow: number): { opening: string; room: number } {
  const { preamble, background, history, patches } = subject;
  // Text that is not ASCII takes more tokens for each character.
  const text = [preamble, ...patches].join('');
  const whole = Math.floor((contextWindow * BYTES_PER_TOKEN * text.length) / Buffer.byteLength(text));
  const room = whole - preamble.length;
  if (room < 2000) throw new ChildError('the ticket and its spec alone fill its context');
  const opening = [history, describeSince(subject, room / 4), ...background].reduce(
    (kept, block) => (kept.length + block.length <= whole - room / 2 ? joinBlocks(kept, block) : kept),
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
