// What a reviewer is told beside the change: the earlier rounds, the earlier reviews, and the fate of its test.
import { viewsOf } from '../../machines/findings.ts';
import { fenced, joinBlocks, listFirst, oneLine } from '../repo/index.ts';
import type { TicketFinding } from '../ticket/index.ts';
import { gradeOf, type ReviewVerdict, type Vote, wholeSentences } from './findings.ts';
import type { SinceLastReview } from './subject.ts';

const MAX_LISTED = 60;

export function outcomeOf(verdict: ReviewVerdict): string {
  const grade = gradeOf(verdict);
  return grade === undefined ? 'refuted' : grade === 'note' ? 'kept as a note' : 'upheld';
}

/** Empty in the first round. */
export function roundBrief(round: number, verdicts: readonly ReviewVerdict[]): string {
  if (round === 1) return '';
  const raised = verdicts.slice(-MAX_LISTED).map((verdict) => {
    const { lens, file, line_start, title, body } = verdict.candidate;
    const reason = verdict.votes.find(({ real }) => real === (gradeOf(verdict) !== undefined))?.reason;
    return `${oneLine(`${file}:${line_start} ${title}`, 400)} (${lens} lens): ${outcomeOf(verdict)}. ${wholeSentences(reason ?? body, 400)}`;
  });
  return joinBlocks(
    `This is round ${round}. Reviewers have already read this change from top to bottom, and ${raised.length > 0 ? 'nothing that they raised holds it' : 'raised nothing'}.`,
    raised.length > 0 && fenced('What was raised, and how it ended', raised.join('\n')),
    'Look for what they missed, by another way in. Start outside the diff: open the callers of what changed, the code that it calls, and any sibling that should have changed with it. Then take each sentence of the ticket, and trace the least convenient input that it allows. Raise nothing again without new evidence. An empty answer is still the right one for a sound change.',
  );
}

/** Empty in a ticket's first review. The diff is left out where it is longer than `room` characters. */
export function historyBrief(
  findings: readonly TicketFinding[],
  since: SinceLastReview | undefined,
  room: number,
): string {
  const earlier = findings
    .filter(({ state, file }) => state !== 'dismissed' && file !== '')
    .slice(0, MAX_LISTED)
    .map((finding) => {
      const { id, state, file, line, reproduced } = finding;
      const titles = new Set(viewsOf(finding).map(({ title }) => title));
      const fate = state === 'open' ? 'sent to the builder' : state === 'note' ? 'a note' : 'fixed';
      return `${oneLine(`${id ?? '-'} ${file}:${line} ${[...titles].join('; ')}`, 600)} (${fate}${reproduced ? ', with a test that now passes' : ''})`;
    });
  return joinBlocks(
    earlier.length > 0 &&
      `This change was reviewed before. Raise an earlier finding again, under its title, only if it is still there. Do not repeat a note.\n${fenced('The earlier findings', earlier.join('\n'))}`,
    since?.paths.length === 0 && 'Nothing has changed since the last review.',
    since?.patch &&
      (since.patch.length <= room
        ? fenced('What changed since the last review, which no reviewer has seen', since.patch)
        : fenced('The files that changed since the last review', listFirst(since.paths, 200))),
  );
}

export const ALREADY_REVIEWED =
  'The lines of this claim were already reviewed, and have not changed since. No finding of that review had its title.';

/** `command` is absent where the project's runner gives no result for each test. */
export function proofBrief(command: string | undefined, examples: readonly string[]): string {
  if (command === undefined) return 'No test can be run for this project, so hand in none.';
  return joinBlocks(
    'A test that you hand in must be a new file that the project’s test command picks up, and must fail by an assertion until the fault is fixed.',
    fenced('The test command', command),
    examples.length > 0 && fenced('Test files to follow in place, name and style', examples.join('\n')),
  );
}

export const retryBrief = (first: Vote, problem: string): string =>
  joinBlocks(
    fenced('Your first answer', JSON.stringify(first, null, 2)),
    fenced('Why its test was not kept', problem),
    'Answer once more: refute the claim if the result shows it wrong, or hand in a mended test, or uphold it with no test.',
  );
