// What must outlive /reload, which resets every module.

import { WORKER_MARK, type WorkerMark } from '../src/base/worker-mark.ts';

interface ProcessState {
  worker?: WorkerMark;
  key?: string;
}

const SLOT = Symbol.for('adlc-pi');
const holder = globalThis as { [SLOT]?: ProcessState };
holder[SLOT] ??= {};
const state = holder[SLOT];

/** pi's shell and MCP servers inherit the whole environment, so the key leaves it. */
export function takeManifestKey(): void {
  state.key = process.env.ADLC_MANIFEST_KEY || state.key;
  delete process.env.ADLC_MANIFEST_KEY;
}

export const manifestKey = (): string | undefined => state.key;

/** The mark leaves the environment too, so that a pi which the project's own tests start is an ordinary one. */
export function takeWorkerMark(): WorkerMark | undefined {
  state.worker ??= JSON.parse(process.env[WORKER_MARK] ?? 'null') ?? undefined;
  delete process.env[WORKER_MARK];
  return state.worker;
}

export const isWorker = (): boolean => state.worker !== undefined;
