import { contentHash } from '../repo/base-hash.ts';
import { trimmedForHooks } from '../repo/base-reformatted.ts';
import { keepDisplaced } from '../repo/displaced.ts';
import { catching, isBadInput } from '../repo/errors.ts';
import { lstat, readBytes, readText } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { specPathOf } from '../repo/layout.ts';
import { screen } from '../repo/secrets.ts';
import type { Workspace } from '../repo/workspace.ts';
import { writeProtected } from '../repo/workspace-authority.ts';
import { readLedger } from './ledger.ts';
import { type ActiveTicket, ticketStateIn } from './state.ts';

export interface Spec {
  readonly path: string;
  readonly text: string;
  readonly hash: string;
}

export function readSpec(ws: Workspace, id: string): Spec | undefined {
  const path = specPathOf(id);
  const text = readText(at(ws, path), path);
  return text === undefined ? undefined : { path, text, hash: contentHash(Buffer.from(text)) };
}

/**
 * A spec freezes byte for byte, so a commit hook that trims white space must find nothing left to trim.
 * It is committed too, so a secret is taken out first. `recover` has the text as it was.
 */
export function trimSpec(ws: Workspace, id: string): void {
  const path = specPathOf(id);
  const stats = lstat(at(ws, path));
  const text = stats?.isFile() ? readBytes(at(ws, path))?.toString('latin1') : undefined;
  if (!stats || !text || text.includes('\0')) return;
  const screened = screen(text);
  if (screened !== text) keepDisplaced(ws, [path]);
  if (trimmedForHooks(screened) === text) return;
  writeProtected(ws, path, Buffer.from(trimmedForHooks(screened), 'latin1'), { mode: stats.mode & 0o777 });
}

/** The parent ticket's spec. Undefined unless this is a slice, and the parent has had a spec approved. */
export function parentSpec(
  ws: Workspace,
  { ticket, store }: ActiveTicket,
): { spec: Spec | undefined; isApproved: boolean } | undefined {
  const { sliceOf } = ticket;
  const parent =
    typeof sliceOf === 'string'
      ? catching(isBadInput, () => ticketStateIn(ws, store, readLedger(ws), sliceOf))
      : undefined;
  if (!parent?.snapshot.context.hadApproval) return undefined;
  const spec = catching(isBadInput, () => readSpec(ws, parent.ticket.id));
  return { spec, isApproved: spec?.hash === parent.snapshot.context.approvedSpec };
}

/** The spec that a ticket is built to: its own, or for a slice its parent's. */
export function governingSpec(ws: Workspace, active: ActiveTicket): Spec | undefined {
  const inherited = parentSpec(ws, active);
  return (
    catching(isBadInput, () => readSpec(ws, active.ticket.id)) ?? (inherited?.isApproved ? inherited.spec : undefined)
  );
}
