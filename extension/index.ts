// The pi extension: each handler translates an event, asks the engine, and returns.

import { type ExtensionAPI, VERSION } from '@earendil-works/pi-coding-agent';
import { isOlder, OLDEST_NODE, OLDEST_PI } from '../src/base/package.ts';
import { registerCommands } from './commands.ts';
import { registerEvents } from './events.ts';
import { LazySession } from './lazy-session.ts';
import { takeManifestKey } from './process-state.ts';
import { noteSession } from './switchover.ts';

export default function adlc(pi: ExtensionAPI): void {
  if (isOlder(VERSION, OLDEST_PI))
    throw new Error(`adlc-pi needs pi ${OLDEST_PI} or later, and this is ${VERSION}. Run: pi update`);
  if (isOlder(process.version, OLDEST_NODE))
    throw new Error(`adlc-pi needs Node ${OLDEST_NODE} or later, and this is ${process.version}.`);
  takeManifestKey();
  noteSession(pi);
  const lazy = new LazySession(pi);
  registerEvents(pi, lazy);
  registerCommands(pi, lazy);
}
