import { IgnoreRules } from '../git/ignore-rules.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { beginCall, watchReceipts } from '../workspace/authority.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { GuardedFiles } from './guarded-files.ts';
import { Policy } from './policy.ts';

/** Runs project commands like a model's call: they cannot act as the person, and guarded files are put back after. */
export async function runGuarded<T>(
  ws: Workspace,
  state: TicketState,
  action: () => Promise<T>,
): Promise<{ result: T; violations: string[] }> {
  const guarded = new GuardedFiles(new Policy(ws, state, new IgnoreRules(ws)));
  const receipts = watchReceipts(ws);
  const endCall = beginCall(ws);
  try {
    const result = await action();
    return { result, violations: guarded.settle(guarded.changes(undefined), { receipts, isFromGit: () => false }) };
  } finally {
    endCall();
    guarded.index.dispose();
  }
}
