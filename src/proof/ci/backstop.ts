// `rails-guard-ci`: checks a branch's commits, so it catches an edit whichever tool made it.

import { requireCommit } from '../../repo/git.ts';
import { screen, screenRecord } from '../../repo/secrets.ts';
import { oneLine, printable } from '../../repo/text.ts';
import { changedPaths } from '../../repo/tree.ts';
import { forkPoint } from '../../repo/trunk.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { checkAccepted } from './ci-accepted.ts';
import { workedTickets } from './ci-worked-tickets.ts';
import { checkLedger } from './ledger.ts';
import { type Remark, readCommit } from './pull-request.ts';
import { checkBaseRails, checkFrozenRails } from './rails.ts';
import { checkSuppressions, checkTickets } from './tickets.ts';
import { checkTrustRoots } from './trust-roots.ts';

export async function backstop(ws: Workspace, baseRef: string, trustRoots: readonly string[]): Promise<Remark[]> {
  const [base, fork, head] = await Promise.all([
    readCommit(ws, requireCommit(ws, baseRef)),
    readCommit(ws, forkPoint(ws, baseRef)),
    readCommit(ws, requireCommit(ws, 'HEAD')),
  ]);
  const { pr, ...ledger } = await checkLedger({ ws, base, fork, head, changed: changedPaths(fork.tree, head.tree) });
  // The steps in a ledger that was tampered with cannot be trusted, so none is used.
  const worked = ledger.isRewritten ? [] : workedTickets(pr);
  const rest = await Promise.all([
    checkBaseRails(pr, worked),
    ...worked.map((ticket) => checkFrozenRails(pr, ticket, worked)),
    checkTickets(pr, worked),
    checkAccepted(pr, worked),
    checkSuppressions(pr, worked),
    checkTrustRoots(pr, trustRoots),
  ]);
  return screenRecord([...ledger.remarks, ...rest.flat()]);
}

/** A GitHub workflow command, on one line whatever the text holds. */
export function annotation({ level, text, file, line }: Remark): string {
  const property = (value: string): string => printable(value).replace(/[%\n:,]/g, encodeURIComponent);
  const place = file === undefined ? '' : ` file=${property(file)}${line === undefined ? '' : `,line=${line}`}`;
  return `::${level}${place}::${oneLine(screen(text), 1000).replaceAll('%', '%25')}`;
}
