// Before any step: put an adoption on the record, and send the ticket back if its evidence has gone stale.

import { adopt, awaitsAdoption } from '../guard/guard-adoption.ts';
import { lastDryReview } from '../proof/history.ts';
import { patchOf } from '../proof/patch.ts';
import { reopenCommand } from '../proof/report-text.ts';
import { AdlcError, attempt } from '../repo/errors.ts';
import { operationInProgress, REBASE_IN_PROGRESS } from '../repo/git-operation.ts';
import type { Workspace } from '../repo/workspace.ts';
import { changeOf } from '../ticket/candidate.ts';
import { isBoundTo } from '../ticket/history.ts';
import { entriesFor, readLedger } from '../ticket/ledger.ts';
import { type ActiveTicket, requireTicket } from '../ticket/state.ts';
import { parentSpec, readSpec } from '../ticket/state-spec.ts';
import { recordSteps } from '../ticket/steps.ts';

export interface Refreshed {
  readonly active: ActiveTicket;
  /** Set when the ticket was sent back. */
  readonly setback?: string;
  /** It is back in P4 only because the code around its changes moved. A passing run of the tests undoes that. */
  readonly needsOnlyTests?: boolean;
}

export async function refreshTicket(ws: Workspace, id?: string): Promise<Refreshed> {
  if (operationInProgress(ws).onto) throw new AdlcError(REBASE_IN_PROGRESS);
  let active = requireTicket(ws, id);
  if (awaitsAdoption(active)) {
    await adopt(ws, active);
    active = requireTicket(ws, id);
  }
  const { snapshot, ticket } = active;
  if (!snapshot.hasTag('enforcing')) {
    throw new AdlcError(
      snapshot.hasTag('finished')
        ? `${ticket.id} is done. The person can take it up again with \`${reopenCommand(ticket.id)}\`.`
        : `${ticket.id} has not begun. Give it a route with /adlc-triage (or adlc-pi triage).`,
    );
  }
  if (parentSpec(ws, active)?.isApproved === false) {
    throw new AdlcError(
      `The spec of ${ticket.sliceOf}, which this slice is built to, has changed since it was approved. Restore it, or pick that ticket and approve it again.`,
    );
  }
  const { lintedSpec, green } = snapshot.context;
  if (snapshot.can({ type: 'spec.changed' }) && attempt(() => readSpec(ws, ticket.id)).value?.hash !== lintedSpec) {
    const setback = 'The spec has changed since it was checked, so it needs the P1 gate and approval again.';
    return { active: await recordSteps(ws, active, [{ type: 'spec.changed' }]), setback };
  }
  const wasSentBack = active.steps.at(-1)?.event.type === 'code.changed';
  if (!snapshot.can({ type: 'code.changed' }) && !wasSentBack) return { active };
  const change = await changeOf(ws, active);
  const entries = entriesFor(readLedger(ws), ticket.id);
  const review = snapshot.hasTag('reviewed') && lastDryReview(entries, active.steps);
  const isEdited = review && !isBoundTo(ticket, review.ticketHash, entries);
  if (change.revision === green && !isEdited) return { active };
  const needsOnlyTests = (await patchOf(ws, active, change)) === snapshot.context.patch;
  if (wasSentBack) return { active, needsOnlyTests };
  const setback = needsOnlyTests
    ? 'The code around the ticket’s changes has moved, so the tests must run again. Nothing else is repeated.'
    : isEdited
      ? 'The ticket was edited after its review, so that is stale and the ticket is back in P4.'
      : 'The code has changed since its tests passed, so that evidence is stale and the ticket is back in P4.';
  return { active: await recordSteps(ws, active, [{ type: 'code.changed' }]), setback, needsOnlyTests };
}
