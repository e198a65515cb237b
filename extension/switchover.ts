// While one session gives way to a fresh one, pi would send a prompt to the one that is closing. It is passed on instead.
import type { ExtensionAPI, InputEvent } from '@earendil-works/pi-coding-agent';

type Prompt = Parameters<ExtensionAPI['sendUserMessage']>[0];

/** This module's variables outlive a change of session. */
let latest: ExtensionAPI | undefined;
let waiting: Prompt[] | undefined;

export function noteSession(pi: ExtensionAPI): void {
  latest = pi;
}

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
