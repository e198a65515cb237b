import { ticketsOnBranch } from '../../src/proof/report-branch.ts';
import { checkedReports } from '../../src/proof/report-checked.ts';
import { markdownOf } from '../../src/proof/report-markdown.ts';
import { AdlcError } from '../../src/repo/errors.ts';
import { type Call, type Reply, verdict } from './verb.ts';

export async function report(call: Call): Promise<Reply> {
  const id = call.ticket();
  const ids = id === undefined ? await ticketsOnBranch(call.ws, call.text('base')) : [id];
  if (ids.length === 0) throw new AdlcError('No ticket was worked on this branch. Name one with --ticket.');
  const tickets = await checkedReports(call.ws, ids, call.text('base'));
  const [verified, stale] = [tickets.every((each) => each.verified), tickets.some((each) => each.stale)];
  const json = { ...tickets.at(-1), verified, stale, ...(id === undefined && { tickets }) };
  return verdict(verified && !stale, markdownOf(tickets), json);
}
