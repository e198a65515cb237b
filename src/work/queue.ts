// The tickets that each running driver has yet to start, for the viewer.

import { catching, isSystemError } from '../base/errors.ts';
import { listNames, readBytes, remove, writeAtomic } from '../base/files.ts';
import { parseIfJson } from '../base/json.ts';
import { isRunning, PROCESS_TAG } from '../base/liveness.ts';
import { sharedPath } from '../workspace/shared-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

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
