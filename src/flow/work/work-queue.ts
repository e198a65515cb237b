// The tickets that each running driver has yet to start, for the viewer.

import { isRunning, PROCESS_TAG } from '../../repo/base-liveness.ts';
import { catching, isSystemError } from '../../repo/errors.ts';
import { listNames, readBytes, remove, writeAtomic } from '../../repo/files.ts';
import { parseIfJson } from '../../repo/json.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { sharedPath } from '../../repo/workspace-shared-state.ts';

export interface Queued {
  readonly id: string;
  readonly title: string;
}

const MAX_SHOWN = 200;

/** Only the viewer reads this, so a failed write is ignored. */
export function publishQueue(ws: Workspace, tickets: readonly Queued[]): void {
  const shown = tickets.slice(0, MAX_SHOWN).map(({ id, title }) => ({ id, title }));
  catching(isSystemError, () => {
    for (const name of listNames(sharedPath(ws, 'queues')))
      if (/^\d/.test(name) && !isRunning(name)) remove(sharedPath(ws, 'queues', name));
    writeAtomic(sharedPath(ws, 'queues', PROCESS_TAG), JSON.stringify(shown), { durable: false });
  });
}

export const queuedTickets = (ws: Workspace): Queued[] =>
  listNames(sharedPath(ws, 'queues'))
    .filter(isRunning)
    .flatMap((name) => (parseIfJson(readBytes(sharedPath(ws, 'queues', name))?.toString()) as Queued[]) ?? []);
