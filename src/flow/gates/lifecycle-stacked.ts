// Under `adlc-pi work`, a ticket may be built on others that still await acceptance.

import { ownWorkRecord, readWorkRecord, worktreeOf } from '../../repo/work-records.ts';
import { type Workspace, workspaceAt } from '../../repo/workspace.ts';
import { loadTicketState } from '../../ticket/state.ts';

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
