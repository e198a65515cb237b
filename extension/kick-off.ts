import { setTimeout as sleep } from 'node:timers/promises';
import type { ExtensionCommandContext } from '@earendil-works/pi-coding-agent';
import type { Session } from './session.ts';

const START_PATIENCE_MS = 3000;

/** Sets the model going from a command. The command lasts until the run has begun; with no UI, until it has ended. */
export async function kickOff({ pi }: Session, ctx: ExtensionCommandContext, send: () => void): Promise<void> {
  const started = Promise.withResolvers<void>();
  const stopListening = pi.on('agent_start', () => started.resolve());
  send();
  await Promise.race([started.promise, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  stopListening();
  if (!ctx.hasUI) await ctx.waitForIdle();
}
