// Each running pi writes its health to a file, for `status` and the viewer.
import type { Health } from '../../../machines/vocabulary.ts';
import { isRunning, PROCESS_TAG } from '../../repo/base-liveness.ts';
import { listNames, remove } from '../../repo/files.ts';
import { localPath, type Workspace } from '../../repo/workspace.ts';
import { readLocal, writeLocal } from '../../repo/workspace-local-state.ts';

export interface LiveSession {
  readonly id: string;
  readonly pid: number;
  readonly health: Health;
  readonly percent: number | null;
}

const OWN = `sessions/${PROCESS_TAG}.json`;

export const publishSession = (ws: Workspace, session: LiveSession): void => writeLocal(ws, OWN, session);

export const withdrawSession = (ws: Workspace): void => remove(localPath(ws, OWN));

export const liveSessions = (ws: Workspace): LiveSession[] =>
  listNames(localPath(ws, 'sessions'))
    .filter(isRunning)
    .flatMap((name) => readLocal<LiveSession>(ws, `sessions/${name}`) ?? []);
