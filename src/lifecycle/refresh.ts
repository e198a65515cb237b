// Before any step: put an adoption on the record, and send the ticket back if its evidence has gone stale.
import { AdlcError, attempt } from '../base/errors.ts';
import { Globs } from '../base/glob.ts';
import { joinLines } from '../base/text.ts';
import { captureBehaviorFor } from '../checks/ticket-behavior.ts';
import { REBASE_UNDERWAY, underway } from '../git/operation.ts';
import { workTree } from '../git/tree.ts';
import { idleRailsNotice, takeFreeze } from '../rails/freeze.ts';
import { parentSpec, readSpec } from '../state/spec.ts';
import { move } from '../state/steps.ts';
import { type Active, requireTicket } from '../state/ticket-state.ts';
import { takeCheckpoint } from '../workspace/checkpoint.ts';
import { contentRevision } from '../workspace/revision.ts';
import type { Workspace } from '../workspace/workspace.ts';

export const awaitsAdoption = ({ steps, snapshot }: Active): boolean =>
  steps.length === 0 && snapshot.hasTag('enforcing');

/** Returns what the person should know about the freeze, if anything. */
export async function adopt(ws: Workspace, active: Active): Promise<string> {
  // Work in scope that is already under way belongs to the ticket, and so reaches its review.
  const scope = new Globs(active.ticket.scope?.length ? active.ticket.scope : ['**'], ws.ignoresCase);
  const base = await takeCheckpoint(ws, (path) => scope.matches(path));
  const freeze = await takeFreeze(ws, active.ticket);
  try {
    await move(ws, active, [{ type: 'ticket.adopted', base, freeze }]);
  } catch (error) {
    const anotherWasFirst = requireTicket(ws, active.ticket.id).steps.length > 0;
    if (anotherWasFirst) return '';
    throw error;
  }
  return joinLines(idleRailsNotice(ws, freeze), await captureBehaviorFor({ ws }, active.ticket, 'before'));
}

export interface CaughtUp {
  readonly active: Active;
  /** Set when the ticket was sent back. */
  readonly setback?: string;
}

export async function catchUp(ws: Workspace, id?: string): Promise<CaughtUp> {
  if (underway(ws).onto) throw new AdlcError(REBASE_UNDERWAY);
  let active = requireTicket(ws, id);
  if (awaitsAdoption(active)) {
    await adopt(ws, active);
    active = requireTicket(ws, id);
  }
  const { snapshot, ticket } = active;
  if (!snapshot.hasTag('enforcing')) {
    throw new AdlcError(
      snapshot.hasTag('finished')
        ? `${ticket.id} is done.`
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
    return { active: await move(ws, active, [{ type: 'spec.changed' }]), setback };
  }
  if (!snapshot.hasTag('boundToRevision')) return { active };
  if (contentRevision(ws, await workTree(ws)) === green) return { active };
  const setback =
    'The code has changed since its tests passed, so that evidence is stale and the ticket is back in P4.';
  return { active: await move(ws, active, [{ type: 'code.changed' }]), setback };
}
