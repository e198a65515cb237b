// Under `adlc-pi work`, a ticket may be built on others that still await acceptance.

import { loadTicketState } from '../state/ticket-state.ts';
import { ownWorkRecord, readWorkRecord, worktreeOf } from '../workspace/work-records.ts';
import { type Workspace, workspaceAt } from '../workspace/workspace.ts';

export const builtOn = (ws: Workspace): readonly string[] => ownWorkRecord(ws)?.builtOn ?? [];

/** Those of them that the person has yet to accept. A merged one has no record any more. */
export function unacceptedBases(ws: Workspace): string[] {
  return builtOn(ws).filter((id) => {
    const record = readWorkRecord(ws, id);
    if (!record) return false;
    const { snapshot } = loadTicketState(worktreeOf(ws, record) ?? workspaceAt(record.checkout, ws.env, ws.key), id);
    return !snapshot.context.accepted && !snapshot.hasTag('finished');
  });
}
