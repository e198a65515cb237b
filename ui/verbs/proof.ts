// `report`, `verify` and `rails-guard-ci`: what a branch's commits show.

import { appendFileSync } from 'node:fs';
import {
  annotation,
  backstop,
  checkedReports,
  describeVerdict,
  error,
  hasPassed,
  inline,
  judgeCommit,
  markdownOf,
  type Remark,
  ticketsOnBranch,
  warning,
} from '../../src/proof/index.ts';
import {
  AdlcError,
  baseToJudge,
  bullets,
  forkPoint,
  joinBlocks,
  joinLines,
  messageOf,
  oneLine,
  plural,
  requireCommit,
  screen,
  screenRecord,
  type Workspace,
} from '../../src/repo/index.ts';
import { describeTestHold, type TestHold } from '../../src/tests/index.ts';
import { type Call, flag, type Reply, repeatable, TICKET, type Verbs, verdict } from './verb.ts';

const BASE = flag('base', 'ref');
const TRUST_ROOT = repeatable(flag('trust-root', 'path'));
const MAX_SUMMARY_REMARKS = 100;

/** The message may name a file of the branch, and GitHub would read a command in that name. */
function asAnnotation(cause: unknown): never {
  throw new AdlcError(annotation({ level: 'error', text: messageOf(cause) }), { cause });
}

/** The summary is no part of the gate, so a failure to write it comes back as a warning. */
async function writeJobSummary({ env }: Workspace, summary: () => string | Promise<string>): Promise<Remark[]> {
  if (!env.GITHUB_STEP_SUMMARY) return [];
  try {
    const text = await summary();
    if (text !== '') appendFileSync(env.GITHUB_STEP_SUMMARY, `${text}\n`);
    return [];
  } catch (cause) {
    return [warning(`The report was not added to the job summary: ${messageOf(cause)}`)];
  }
}

async function railsGuardCi(call: Call): Promise<Reply> {
  const { ws } = call;
  const base = call.text('base') ?? baseToJudge(ws);
  const remarks = await backstop(ws, base, call.list('trust-root')).catch(asAnnotation);
  const errors = remarks.filter(({ level }) => level === 'error').map(({ text }) => inline(text, 1000));
  // A report says what the ledger holds, so a failed gate has to be read before it.
  const failure = errors.length > 0 ? `## rails-guard-ci failed\n\n${bullets(errors, MAX_SUMMARY_REMARKS)}\n` : '';
  await writeJobSummary(ws, () => failure);
  const unwritten = await writeJobSummary(ws, async () =>
    markdownOf(await checkedReports(ws, await ticketsOnBranch(ws, base), base)),
  );
  const passed = errors.length === 0;
  const closing = `rails-guard-ci against ${oneLine(base)}: ${passed ? 'passed' : 'FAILED'}, ${plural(errors.length, 'violation')}, ${remarks.length - errors.length} to review.`;
  return verdict(passed, joinLines(...[...remarks, ...unwritten].map(annotation), closing), { passed, base, remarks });
}

async function verify(call: Call): Promise<Reply> {
  const { ws, host } = call;
  const isOnActions = Boolean(ws.env.GITHUB_ACTIONS);
  const base = call.text('base') ?? baseToJudge(ws);
  const commits = { head: requireCommit(ws, 'HEAD'), base: requireCommit(ws, base) };
  // Here the message can say that the clone is shallow, and name the base as it was typed.
  forkPoint(ws, base);
  const judged = judgeCommit(host, {
    ...commits,
    ticket: call.ticket(),
    trustRoots: call.list('trust-root'),
    withReach: true,
  });
  const found = await (isOnActions ? judged.catch(asAnnotation) : judged);
  const { head, fork, remarks, holds, waived, ran, notChecked, reports } = found;
  const text = joinBlocks(
    screen(describeVerdict(found)),
    reports.length > 0 &&
      '**Only on the record**\n\nAll that follows but the criteria’s marks, with the review and the person’s answers, is from the ledger.',
    markdownOf(reports),
  );
  const failures = holds.map((hold) => error(describeTestHold(hold)));
  const annotations = [...(isOnActions ? [...failures, ...remarks] : []), ...(await writeJobSummary(ws, () => text))];
  const asJson = (hold: TestHold): object => ({ kind: hold.kind, message: describeTestHold(hold) });
  const passed = hasPassed(found);
  const json = {
    passed,
    base,
    head,
    fork,
    ran,
    holds: holds.map(asJson),
    waived: waived.map(asJson),
    notChecked,
    remarks,
    tickets: reports,
  };
  return verdict(passed, joinLines(text, ...annotations.map(annotation)), screenRecord(json));
}

export const verbs: Verbs = {
  verify: {
    summary: 'run "done" again: test and check HEAD in a clean copy, and print the report',
    takes: [TICKET, BASE, TRUST_ROOT],
    run: verify,
  },
  'rails-guard-ci': {
    summary: 'check a branch’s commits against the trusted base and the recorded freezes',
    takes: [BASE, TRUST_ROOT],
    run: railsGuardCi,
  },
};

export async function report(call: Call): Promise<Reply> {
  const id = call.ticket();
  const ids = id === undefined ? await ticketsOnBranch(call.ws, call.text('base')) : [id];
  if (ids.length === 0) throw new AdlcError('No ticket was worked on this branch. Name one with --ticket.');
  const tickets = await checkedReports(call.ws, ids, call.text('base'));
  const [verified, stale] = [tickets.every((each) => each.verified), tickets.some((each) => each.stale)];
  const json = { ...tickets.at(-1), verified, stale, ...(id === undefined && { tickets }) };
  return verdict(verified && !stale, markdownOf(tickets), json);
}
