// What comes back from a pull request: requests for changes, and checks that fail.

import { clip, joinBlocks, joinLines, oneLine, printable, splitLines } from '../../repo/index.ts';
import { excerptOf } from '../../tests/index.ts';
import type { Step } from '../../ticket/index.ts';
import { latestSummary } from '../summary.ts';
import type { FailedCheck, Forge, Pull } from './forge.ts';
import { inModelsWords, type MayWrite, replyIn, type Thread } from './thread.ts';

const MAX_COMMENT_CHARS = 20_000;
const MAX_CHECKS = 5;
const MAX_CHECK_CHARS = 4000;

export interface ChangeRequest {
  readonly comment: string;
  /** The ids of the reviews and comments. */
  readonly heard: readonly string[];
  readonly by: string;
}

/** All that writers have asked for and the ticket has not taken up. A forge lets nobody review their own pull request, so `/adlc no` asks too. */
export async function changesAsked(
  forge: Forge,
  { number }: Pull,
  thread: Thread,
  steps: readonly Step[],
  mayWrite: MayWrite,
): Promise<ChangeRequest | undefined> {
  const heard = new Set(steps.flatMap(({ event }) => (event.type === 'person.reopened' && event.heard) || []));
  const asked = thread
    .remarks(Date.parse(steps.at(-1)?.ts ?? ''))
    .filter(({ answer, text }) => answer === 'no' && text !== '')
    .map(({ id, author, text }) => ({ id: `comment:${id}`, author, text }));
  const reviews = await forge.reviews(number);
  for (const [index, review] of reviews.entries()) {
    const [{ author, verdict, body }, id, reply] = [review, `review:${review.id}`, replyIn(review)];
    const isWithdrawn = reviews
      .slice(index + 1)
      .some((later) => later.author === author && later.verdict === 'approval');
    if ((verdict !== 'changes' && reply?.answer !== 'no') || isWithdrawn || heard.has(id) || !(await mayWrite(author)))
      continue;
    const lines = (await forge.lineComments(number, review))
      .filter((comment) => comment.author === author)
      .map(({ path, line, body: text }) => `${oneLine(path)}${line ? `:${line}` : ''}: ${text}`);
    asked.push({ id, author, text: joinLines(reply?.text ?? body, ...lines) });
  }
  const open = asked.filter(({ id, text }) => !heard.has(id) && text.trim() !== '');
  if (open.length === 0) return undefined;
  return {
    comment: clip(printable(joinBlocks(...open.map(({ text }) => text))), MAX_COMMENT_CHARS),
    heard: open.map(({ id }) => id),
    by: [...new Set(open.map(({ author }) => author))].join(', '),
  };
}

/** The failures that a job's log names, and its lines up to the step that failed. What follows that is tidying up. */
export function cutLog(log: string): string {
  const lines = splitLines(printable(log)).map((line) => line.replace(/^\uFEFF?\d{4}-\d\d-\d\dT[\d:.]+Z ?/, ''));
  const end = lines.findLastIndex((line) => /^##\[error\]|❌ +Failure/.test(line));
  const upToFailure = end < 0 ? lines : lines.slice(0, end + 1);
  const start = upToFailure.findLastIndex((line) => /^##\[group\]Run |⭐ +Run Main/.test(line));
  const output = upToFailure.slice(Math.max(0, start)).join('\n');
  return excerptOf({ command: '', ending: 'exited', code: 1, truncated: false, output }).output;
}

export async function describeFailures(failed: readonly FailedCheck[]): Promise<string> {
  const parts: string[] = [];
  for (const { name, summary, log } of failed.slice(0, MAX_CHECKS)) {
    const cut = cutLog((await log()) ?? '');
    parts.push(joinLines(`${oneLine(name)}: ${oneLine(summary, 1000) || 'failed'}`, cut.slice(-MAX_CHECK_CHARS)));
  }
  return joinBlocks(...parts, failed.length > MAX_CHECKS && `${failed.length - MAX_CHECKS} more have failed.`);
}

/** What to say on the pull request once the ticket is back from its latest return. */
export function describeAnswer(steps: readonly Step[], commit: string): { key: string; text: string } | undefined {
  const index = steps.findLastIndex(
    ({ event }) => event.type === 'pull.checksFailed' || (event.type === 'person.reopened' && event.heard),
  );
  const step = steps[index];
  if (!step) return undefined;
  const patchAt = (end: number): string | undefined =>
    steps
      .slice(0, end)
      .flatMap(({ event }) => (event.type === 'gate.green' ? event.patch : []))
      .at(-1);
  const cause = step.by ? `the review by \`${step.by.who}\`` : 'the failing checks';
  const text =
    patchAt(index) === patchAt(steps.length)
      ? `The model looked at ${cause}, and changed nothing. The tests pass on ${commit}.`
      : `${commit} answers ${cause}. The tests and a review of what changed have passed, and the report above is up to date.`;
  return { key: `answer:${step.id}`, text: joinBlocks(text, inModelsWords(latestSummary(steps))) };
}
