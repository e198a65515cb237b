import { IgnoreRules } from '../repo/ignore-rules.ts';
import type { Workspace } from '../repo/workspace.ts';
import { beginCall, watchReceipts } from '../repo/workspace-authority.ts';
import { log } from '../repo/workspace-local-state.ts';
import type { TicketState } from '../ticket/state.ts';
import { FileIndex, pathsOf } from './file-index.ts';
import { gitEffects, keptNotice, markGit } from './git-effects.ts';
import { Policy } from './policy.ts';
import { undoFolderModes, undoGuarded } from './undo.ts';

/** Runs project commands like a model's call: they cannot act as the person, and guarded files are put back after. */
export async function runGuarded<T>(
  ws: Workspace,
  state: TicketState,
  action: () => Promise<T>,
): Promise<{ result: T; violations: string[] }> {
  const policy = new Policy(ws, state, new IgnoreRules(ws));
  const index = await FileIndex.build(policy, false);
  const mark = await markGit(ws);
  const receipts = watchReceipts(ws);
  const endCall = beginCall(ws);
  try {
    const result = await action();
    const folders = undoFolderModes({ policy, index }, await index.sweep());
    const suspects = pathsOf(folders.changes.filter((change) => index.differs(change)));
    const { wasChangedByGit } = await gitEffects(ws, state, mark, { guarded: suspects, hasOthers: false });
    for (const notice of keptNotice(mark, suspects.filter(wasChangedByGit)))
      log(ws, 'advisory', notice, state.ticket?.id);
    const files = await undoGuarded({ policy, index }, folders.changes, { receipts, wasChangedByGit });
    return { result, violations: [...folders.violations, ...files.violations] };
  } finally {
    endCall();
    index.dispose();
  }
}
