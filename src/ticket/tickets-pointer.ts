// Which ticket is active.

import { join } from 'node:path';
import { AdlcError, catching, isBadInput } from '../repo/errors.ts';
import { lstat, readJson, stampOf } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { isRecord, isText, pretty } from '../repo/json.ts';
import { POINTER } from '../repo/layout.ts';
import { cachedBy, type Workspace } from '../repo/workspace.ts';
import { writeProtected } from '../repo/workspace-authority.ts';
import { noteSwitch } from '../repo/workspace-work-log.ts';
import { type Ticket, ticketHash } from './ticket.ts';

export interface Pointer {
  readonly id: string;
  /** The ticket's hash when it was activated. */
  readonly pin?: unknown;
}

export const readPointer: (ws: Workspace) => Pointer | undefined = cachedBy(
  (ws) => stampOf(at(ws, POINTER)),
  (ws) => {
    const value = readJson(at(ws, POINTER), POINTER);
    if (value === undefined) return undefined;
    const fields = isRecord(value) ? value : { id: value };
    const id = fields[['id', 'ticket', 'ticketId'].find((key) => key in fields) ?? 'id'];
    if (!isText(id)) throw new AdlcError(`${POINTER} names no ticket. It must hold {"id": "<ticket id>"}.`);
    return { id: id.trim(), pin: fields.ticketHash };
  },
);

export const ticketInEnv = (ws: Workspace): string | undefined => ws.env.ADLC_TICKET?.trim() || undefined;

export function activePointer(ws: Workspace): Pointer | undefined {
  const pointer = readPointer(ws);
  const named = ticketInEnv(ws);
  if (pointer && named && named !== pointer.id) {
    throw new AdlcError(
      `ACTIVE_TICKET_CONFLICT: ADLC_TICKET names ${named}, but ${POINTER} names ${pointer.id}. Drop one.`,
    );
  }
  if (!pointer && ws.misplaced && lstat(join(ws.misplaced, '..', POINTER))) {
    throw new AdlcError(
      `${ws.misplaced} names a ticket, but .adlc must be at the repository's root, ${ws.root}. Move it there.`,
    );
  }
  return pointer ?? (named ? { id: named } : undefined);
}

export function requireSwitchable(ws: Workspace, to: string | undefined): void {
  const named = ticketInEnv(ws);
  if (named && named !== to)
    throw new AdlcError(`ADLC_TICKET keeps ${named} active. Start again without it to change tickets.`);
}

export function pointAt(ws: Workspace, ticket: Ticket | undefined): void {
  // A damaged pointer names no ticket, and is replaced like any other.
  const from = catching(isBadInput, () => readPointer(ws))?.id;
  writeProtected(ws, POINTER, ticket && pretty({ id: ticket.id, ticketHash: ticketHash(ticket) }));
  // A ticket whose slice takes its turn is not put aside.
  noteSwitch(ws, ticket?.sliceOf === from ? undefined : from, ticket?.id);
}
