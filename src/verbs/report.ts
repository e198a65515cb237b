import { appendFileSync } from 'node:fs';
import { AdlcError, messageOf } from '../base/errors.ts';
import { bullets, joinBlocks } from '../base/text.ts';
import type { Remark } from '../ci/pull-request.ts';
import { ticketsOnBranch } from '../record/report/branch.ts';
import { checkedReports } from '../record/report/checked.ts';
import { inline, markdownOf } from '../record/report/markdown.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { type Call, type Reply, verdict } from './verb.ts';

const MAX_SUMMARY_REMARKS = 100;

export async function report(call: Call): Promise<Reply> {
  const id = call.ticket();
  const ids = id === undefined ? await ticketsOnBranch(call.ws, call.text('base')) : [id];
  if (ids.length === 0) throw new AdlcError('No ticket was worked on this branch. Name one with --ticket.');
  const tickets = await checkedReports(call.ws, ids, call.text('base'));
  const [verified, stale] = [tickets.every((each) => each.verified), tickets.some((each) => each.stale)];
  const json = { ...tickets.at(-1), verified, stale, ...(id === undefined && { tickets }) };
  return verdict(verified && !stale, markdownOf(tickets), json);
}

/** The summary is not part of the gate, so a failure to write it is only a warning. */
export async function writeJobSummary(
  ws: Workspace,
  base: string,
  remarks: readonly Remark[],
): Promise<Remark | undefined> {
  const path = ws.env.GITHUB_STEP_SUMMARY;
  if (!path) return undefined;
  const errors = remarks.filter(({ level }) => level === 'error').map(({ text }) => inline(text, 1000));
  try {
    // The report only repeats the ledger, so put the gate's failures above it.
    if (errors.length > 0)
      appendFileSync(path, `${joinBlocks('## rails-guard-ci failed', bullets(errors, MAX_SUMMARY_REMARKS))}\n\n`);
    const reports = await checkedReports(ws, await ticketsOnBranch(ws, base), base);
    if (reports.length > 0) appendFileSync(path, `${markdownOf(reports)}\n`);
    return undefined;
  } catch (error) {
    return { level: 'warning', text: `The report was not added to the job summary: ${messageOf(error)}` };
  }
}
