import { IgnoreRules } from '../git/ignore-rules.ts';
import type { TicketState } from '../state/ticket-state.ts';
import { beginCall, watchReceipts } from '../workspace/authority.ts';
import { log } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { pathsOf } from './file-index.ts';
import { gitEffects, keptNotice, markGit } from './git-effects.ts';
import { GuardedFiles } from './guarded-files.ts';
import { Policy } from './policy.ts';

/** Runs project commands like a model's call: they cannot act as the person, and guarded files are put back after. */
export async function runGuarded<T>(
  ws: Workspace,
  state: TicketState,
  action: () => Promise<T>,
): Promise<{ result: T; violations: string[] }> {
  const guarded = new GuardedFiles(new Policy(ws, state, new IgnoreRules(ws)));
  const mark = await markGit(ws);
  const receipts = watchReceipts(ws);
  const endCall = beginCall(ws);
  try {
    const result = await action();
    const changes = guarded.changes(undefined);
    const suspects = pathsOf(changes.filter((change) => guarded.index.alters(change)));
    const { wasChangedByGit } = await gitEffects(ws, state, mark, { guarded: suspects, hasOthers: false });
    for (const notice of keptNotice(mark, suspects.filter(wasChangedByGit)))
      log(ws, 'advisory', notice, state.ticket?.id);
    return { result, violations: guarded.settle(changes, { receipts, isFromGit: wasChangedByGit }) };
  } finally {
    endCall();
    guarded.index.dispose();
  }
}
