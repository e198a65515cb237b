// What a reviewer is told beside the change: the earlier rounds, the earlier reviews, its claim, and the fate of its test.
import { viewsOf } from '../../machines/findings.ts';
import { fenced, joinBlocks, oneLine } from '../repo/index.ts';
import type { TicketFinding } from '../ticket/index.ts';
import { type Cause, dedupe, type Trial, type Vote, wholeSentences } from './findings.ts';
import { gradeOf, isPassedOn, type ReviewVerdict } from './verdicts.ts';

const MAX_LISTED = 30;

export function outcomeOf(verdict: ReviewVerdict): string {
  const grade = gradeOf(verdict);
  return grade === undefined ? 'refuted' : isPassedOn(verdict) ? `kept as a ${grade}` : 'upheld';
}

/** Empty in the first round. */
export function roundBrief(round: number, verdicts: readonly ReviewVerdict[]): string {
  if (round === 1) return '';
  const raised = verdicts.slice(-MAX_LISTED).map((verdict) => {
    const [{ lens, file, line_start, title, body }] = verdict.cause;
    const reason = verdict.votes.find(({ real }) => real === (gradeOf(verdict) !== undefined))?.reason;
    return `${oneLine(`${file}:${line_start} ${title}`, 400)} (${lens} lens): ${outcomeOf(verdict)}. ${wholeSentences(reason ?? body, 400)}`;
  });
  return joinBlocks(
    `This is round ${round}. Reviewers have already read this change from top to bottom, and ${raised.length > 0 ? 'nothing that they raised holds it' : 'raised nothing'}.`,
    raised.length > 0 && fenced('What was raised, and how it ended', raised.join('\n')),
    'Look for what they missed, by another way in. Start outside the diff: open the callers of what changed, the code that it calls, and any sibling that should have changed with it. Then take each sentence of the ticket, and trace the least convenient input that it allows. Raise nothing again without new evidence. An empty answer is still the right one for a sound change.',
  );
}

const FATES = {
  open: 'sent to the builder',
  fixed: 'fixed',
  'follow-up': 'a follow-up',
  note: 'a note',
  dismissed: '',
};

/** Empty in a ticket's first review. */
export function historyBrief(findings: readonly TicketFinding[]): string {
  const earlier = findings
    .filter(({ state, file }) => state !== 'dismissed' && file !== '')
    .slice(0, MAX_LISTED)
    .map((finding) => {
      const { id, state, file, line, reproduced } = finding;
      const titles = new Set(viewsOf(finding).map(({ title }) => title));
      const tested = reproduced && state !== 'follow-up' ? ', with a test that now passes' : '';
      return `${oneLine(`${id ?? '-'} ${file}:${line} ${[...titles].join('; ')}`, 400)} (${FATES[state]}${tested})`;
    });
  if (earlier.length === 0) return '';
  return `This change was reviewed before. Raise an earlier finding again, under its title, only if it is still there. Do not repeat a follow-up or a note.\n${fenced('The earlier findings', earlier.join('\n'))}`;
}

export function describeCause(cause: Cause): string {
  const [lead, ...others] = dedupe(cause).map(
    ({ severity, suspicion, file, line_start, line_end, title, body, evidence }) =>
      JSON.stringify({ severity, suspicion, file, line_start, line_end, title, body, evidence }, null, 2),
  );
  return joinBlocks(
    fenced('The claim to verify', lead ?? ''),
    others.length > 0 && fenced('What other reviewers said of the same cause', others.join('\n')),
  );
}

export const ALREADY_REVIEWED =
  'The lines of this claim were already reviewed, and have not changed since. No finding of that review had its title.';

/** `command` is absent where the project's runner gives no result for each test. */
export function proofBrief(command: string | undefined, examples: readonly string[]): string {
  if (command === undefined) return 'No test can be run for this project, so hand in none.';
  return joinBlocks(
    'A test that you hand in must be a new file that the project’s test command picks up, and must fail by an assertion or in the type check until the fault is fixed.',
    fenced('The test command', command),
    examples.length > 0 && fenced('Test files to follow in place, name and style', examples.join('\n')),
  );
}

/** `mayMend` is whether another test would still be run. */
export function trialBrief(vote: Vote, trial: Trial, mayMend: boolean): string {
  const mend = mayMend ? 'hand in a mended test, or ' : '';
  const answer = fenced('Your earlier answer', JSON.stringify(vote, null, 2));
  if ('problem' in trial)
    return joinBlocks(
      answer,
      fenced('Why its test was not kept', trial.problem),
      `Answer once more: refute the claim if the result shows it wrong, or ${mend}uphold it with no test.`,
    );
  return joinBlocks(
    answer,
    fenced('Its test, with the change', trial.onChange),
    fenced('The same test, on the code before the change', trial.onBase),
    `Answer once more, and grade by these results. If the failure with the change is the fault that is claimed, give "confirmed": true and no test. If it fails for any other reason, it proves nothing: give "confirmed": false, and ${mend}decide without it.`,
  );
}
