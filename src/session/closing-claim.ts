// When the agent stops: what it claims, and what the person should be reminded of.
import { listFirst } from '../base/text.ts';
import { gitList } from '../git/git.ts';
import { listUntracked } from '../git/tree.ts';
import { entriesFor, readLedger } from '../ledger/ledger.ts';
import { changeOf } from '../state/change.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { riskCategoryOf } from '../tickets/risk.ts';
import { isOurs } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

export const isRisky = (path: string): boolean => !isOurs(path) && riskCategoryOf(path) !== null;

/** The risky files among all that the ticket has changed. The full comparison runs only if a quick look finds any. */
export async function riskyChanges(ws: Workspace, active: ActiveTicket): Promise<string[]> {
  const since = active.snapshot.context.base?.commit ?? 'HEAD';
  const lists = await Promise.all([gitList(ws, ['diff', '--name-only', '-z', since, '--']), listUntracked(ws)]);
  if (!lists.flat().some(isRisky)) return [];
  return (await changeOf(ws, active)).paths.filter(isRisky);
}

export function riskReminder(ws: Workspace, { ticket }: ActiveTicket, paths: readonly string[]): string | undefined {
  const ledger = readLedger(ws);
  const reviews = [ticket.id, undefined]
    .flatMap((id) => entriesFor(ledger, id))
    .filter(({ gate }) => gate === 'adversarial-review');
  const isReviewed = reviews
    .map(({ files }) => Object.keys(files ?? {}))
    .some((files) => files.length === 0 || files.some((file) => paths.includes(file)));
  if (isReviewed || paths.length === 0) return undefined;
  const named = paths.map((path) => `${path} (${riskCategoryOf(path)?.tier})`);
  return `The agent stopped with an unreviewed change to ${listFirst(named)}. Take the ticket through its review (P5) before you rely on it.`;
}

const LEAD = String.raw`(?:^|[.!?]\s)[\s*_\x60>#-]*`;

/** The closing line by which the model says that it is done, or cannot go on. */
export function closingClaim(reply: string): { blocked: string } | 'done' | undefined {
  const ending =
    reply
      .slice(-4000)
      .trimEnd()
      .replace(/\n```$/, '')
      .split(/\n\s*\n/)
      .at(-1) ?? '';
  const blocked = new RegExp(String.raw`${LEAD}TICKET-BLOCKED[*_\x60]*:([^]*)`, 'm').exec(ending)?.[1];
  if (blocked !== undefined) return { blocked: blocked.replace(/^[\s*_]+|[*_]+$/g, '') };
  return new RegExp(String.raw`${LEAD}TICKET-DONE\W*$`).test(ending.split('\n').at(-1) ?? '') ? 'done' : undefined;
}
