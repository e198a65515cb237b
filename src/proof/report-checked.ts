// Reports that say whether they can be trusted: the chain is verified, and the ticket's changes are as they were reviewed.

import { AdlcError, catching, isBadInput } from '../repo/errors.ts';
import { contentRevision } from '../repo/revision.ts';
import { listFirst } from '../repo/text.ts';
import { commitTree, workTree } from '../repo/tree.ts';
import { forkPoint, forkPointIfAny } from '../repo/trunk.ts';
import type { Workspace } from '../repo/workspace.ts';
import { changeOf } from '../ticket/candidate.ts';
import { isBoundTo } from '../ticket/history.ts';
import { readLedger } from '../ticket/ledger.ts';
import { verifyLedger } from '../ticket/ledger-verify.ts';
import { isActive, loadTicketState } from '../ticket/state.ts';
import { readSpec } from '../ticket/state-spec.ts';
import { loadStore } from '../ticket/store.ts';
import { ticketOrArchived } from '../ticket/store-changes.ts';
import type { Ticket } from '../ticket/ticket.ts';
import { type History, historyOf } from './history.ts';
import { patchOf } from './patch.ts';
import { type Checkout, checkoutOnDisk, type Drift, driftOf } from './record-drift.ts';
import { type Report, reportOf } from './report.ts';

const MAX_NAMED_FILES = 30;
const MOVED = 'The code around the ticket’s changes has moved since its tests ran. `adlc-pi verify` runs them again.';

/** How the code compares with what passed the tests. `moved`: it differs, but the ticket's own changes do not. */
async function compareCode(
  ws: Workspace,
  { committed }: Checkout,
  { id }: Ticket,
  { context, entries, review, acceptance }: History,
  changed: readonly string[] | undefined,
): Promise<'same' | 'moved' | 'changed'> {
  if (changed?.length) return 'changed';
  const tested = context.green ?? (review && entries.findLast(({ type }) => type === 'p5-complete')?.content);
  if (typeof tested !== 'string' || tested === contentRevision(ws, await workTree(ws))) return 'same';
  if (acceptance && changed) return tested === contentRevision(ws, committed) ? 'same' : 'moved';
  const state = loadTicketState(ws, id);
  if (!isActive(state) || context.green === null) return 'changed';
  const change = await changeOf(ws, state);
  if (change.revision === tested) return 'same';
  return (await patchOf(ws, state, change)) === context.patch ? 'moved' : 'changed';
}

export interface Freshness {
  /** Why the record is stale. */
  readonly problems: readonly string[];
  /** The ticket's changes are as they were, but its tests ran among other code. */
  readonly hasMoved: boolean;
}

export async function freshnessOf(
  ws: Workspace,
  checkout: Checkout,
  ticket: Ticket,
  history: History,
  drift: Drift,
): Promise<Freshness> {
  const { context, entries, review, acceptance } = history;
  const changed = drift.changed.get(ticket.id);
  const code = await compareCode(ws, checkout, ticket, history, changed);
  const since = acceptance ? 'after the ticket was accepted' : 'after the ticket’s tests passed';
  const { approvedSpec } = context;
  const problems = [
    code === 'changed' && `${changed?.length ? listFirst(changed) : 'The code'} changed ${since}.`,
    review && !isBoundTo(ticket, review.ticketHash, entries) && 'The ticket was edited after its review.',
    approvedSpec !== null &&
      catching(isBadInput, () => readSpec(ws, ticket.id))?.hash !== approvedSpec &&
      'The spec is not the one that was approved, so its criteria are left out.',
  ].filter((problem) => typeof problem === 'string');
  return { problems, hasMoved: code === 'moved' };
}

/** Nothing of a ledger that fails is shown, since any of it may have been changed. */
function unverified(ws: Workspace, ticket: Ticket, problem: string): Report {
  const empty = reportOf(ws, ticket, historyOf(undefined, ticket.id));
  return { ...empty, verified: false, problems: [problem], criteria: [], notChecked: [] };
}

/** `base` is the ref that the branch left, where that is not the trunk. */
export async function checkedReports(ws: Workspace, ids: readonly string[], base?: string): Promise<Report[]> {
  const [store, ledger] = [loadStore(ws), readLedger(ws)];
  const checkout = await checkoutOnDisk(ws);
  const fork = base === undefined ? forkPointIfAny(ws) : forkPoint(ws, base);
  const drift = await driftOf(ws, checkout, ledger, ids, fork ? await commitTree(ws, fork) : undefined);
  // These are about the branch, so one report names them.
  const unticketed = `Changes on this branch that no ticket made: ${listFirst(drift.unticketed, MAX_NAMED_FILES)}.`;
  const namedBy = drift.unticketed.length > 0 ? ids.findLast((id) => drift.changed.has(id)) : undefined;
  const checked = async (ticket: Ticket): Promise<Report> => {
    const chain = verifyLedger(ws, true, ticket.id);
    if (!chain.valid) return unverified(ws, ticket, chain.message);
    let history: History;
    try {
      history = historyOf(ledger, ticket.id);
    } catch (error) {
      if (error instanceof AdlcError) return unverified(ws, ticket, error.message);
      throw error;
    }
    const { problems, hasMoved } = await freshnessOf(ws, checkout, ticket, history, drift);
    const report = reportOf(ws, ticket, history);
    const notChecked = [
      ...report.notChecked,
      ...(hasMoved ? [MOVED] : []),
      ...(namedBy === ticket.id ? [unticketed] : []),
    ];
    return { ...report, stale: problems.length > 0, problems, notChecked };
  };
  const reports: Report[] = [];
  for (const id of ids) reports.push(await checked(ticketOrArchived(ws, id, store)));
  return reports;
}
