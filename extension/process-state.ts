// What outlives one pi session: the key and the worker's mark, and prompts that are typed while sessions change.

import { type ExtensionAPI, getAgentDir, type InputEvent, ProjectTrustStore } from '@earendil-works/pi-coding-agent';
import { WORKER_MARK, type WorkerMark } from '../src/repo/package.ts';

interface ProcessState {
  worker?: WorkerMark;
  key?: string;
}

/** /reload resets every module, so this state is kept on `globalThis`. */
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

type Prompt = Parameters<ExtensionAPI['sendUserMessage']>[0];

// While one session gives way to a fresh one, pi would send a prompt to the one that is closing. It is passed on instead.
let latest: ExtensionAPI | undefined;
let waiting: Prompt[] | undefined;

export function noteSession(pi: ExtensionAPI): void {
  latest = pi;
}

/** The API of the newest session. An earlier one throws once its session has closed. */
export const latestSession = (): ExtensionAPI | undefined => latest;

export const isSwitching = (): boolean => waiting !== undefined;

export function beginSwitch(): void {
  waiting ??= [];
}

export function passOn(text: string, images: InputEvent['images'] = []): void {
  const prompt = images.length === 0 ? text : [{ type: 'text', text } as const, ...images];
  if (waiting) waiting.push(prompt);
  else latest?.sendUserMessage(prompt, { deliverAs: 'followUp', expandPromptTemplates: true });
}

export function endSwitch(): void {
  const prompts = waiting ?? [];
  waiting = undefined;
  for (const prompt of prompts) latest?.sendUserMessage(prompt, { deliverAs: 'steer', expandPromptTemplates: true });
}

// A pi that `adlc-pi work` has started. No person is there, whatever pi says about its UI.

/** The worktree is trusted exactly as the checkout that it came from. */
export function registerWorker(pi: ExtensionAPI, checkout: string): void {
  pi.on('project_trust', () => {
    const saved = new ProjectTrustStore(getAgentDir()).get(checkout);
    return { trusted: saved === null ? 'undecided' : saved ? 'yes' : 'no' };
  });
}
