// The person's own shell commands are never blocked. One that changes a frozen rail is warned about and logged.

import { listFirst, oneLine } from '../base/text.ts';
import { differingKeys, hashRails, railsOf } from '../rails/freeze.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { isEnforced } from '../state/ticket-state.ts';
import { listDisplaced } from '../workspace/displaced.ts';
import { log } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

export async function watchPersonCommand(
  ws: Workspace,
  state: TicketState,
  command: string,
  ended: () => Promise<void>,
): Promise<string[]> {
  const { freeze } = state.snapshot.context;
  if (!isEnforced(state) || !freeze) return [];
  const hashes = (): Record<string, string> => hashRails(ws, railsOf(ws, state.ticket, freeze));
  const [before, began] = [hashes(), new Date().toISOString()];
  await ended();
  const undone = listDisplaced(ws).flatMap((item) => (item.undone && item.ts >= began ? item.path : []));
  const changed = differingKeys(before, hashes());
  const railWarning = `Your command \`${oneLine(command, 120)}\` changed the frozen rail ${listFirst(changed)}. The P4 gate holds while a rail differs from its freeze; /adlc-rollback P3 reopens the rails.`;
  if (changed.length > 0) log(ws, 'person', railWarning, state.ticket.id);
  return [
    undone.length > 0 &&
      `${listFirst(undone)} changed while a call of the model’s was running, and was put back. If your command did that, \`adlc-pi recover\` has its version.`,
    changed.length > 0 && railWarning,
  ].filter((warning) => warning !== false);
}
