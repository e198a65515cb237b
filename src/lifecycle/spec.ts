import { attempt } from '../base/errors.ts';
import { readText } from '../base/files.ts';
import { contentHash } from '../base/hash.ts';
import { readLedger } from '../ledger/ledger.ts';
import { specPathOf } from '../workspace/layout.ts';
import { at, type Workspace } from '../workspace/workspace.ts';
import { type Active, standingIn } from './standing.ts';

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

/** The spec that a ticket is built to: its own, or for a slice its parent's. */
export function governingSpec(ws: Workspace, { ticket, store }: Active): Spec | undefined {
  const own = attempt(() => readSpec(ws, ticket.id)).value;
  if (own || typeof ticket.sliceOf !== 'string') return own;
  const parent = attempt(() => standingIn(store, readLedger(ws), String(ticket.sliceOf))).value;
  return parent?.snapshot.context.approvedSpec ? attempt(() => readSpec(ws, parent.ticket.id)).value : undefined;
}
