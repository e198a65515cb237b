import { catching, isBadInput } from '../../repo/errors.ts';
import { listWorkRecords, worktreeOf } from '../../repo/work-records.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { loadStore } from '../../ticket/store.ts';
import { completeId, idsBeginning, onlyMatch } from '../../ticket/store-changes.ts';

/** Where the ticket that the person names is worked on: in its own worktree if it has one, or else here. */
export function workspaceOfTicket(ws: Workspace, typed: string): Workspace {
  const records = listWorkRecords(ws);
  if (records.length === 0) return ws;
  const id = completeId(ws, typed);
  const exact = records.find((record) => record.id === id);
  if (exact || catching(isBadInput, () => loadStore(ws))?.tickets.some((ticket) => ticket.id === id))
    return worktreeOf(ws, exact) ?? ws;
  // A slice that a worker drafted is not in this checkout's store, so its id is completed from the records.
  const match = onlyMatch(id, idsBeginning(id, records));
  const record = records.find((each) => each.id === match);
  return worktreeOf(ws, record) ?? ws;
}
