// The pi extension: each handler translates an event, asks the engine, and returns.

import { type ExtensionAPI, VERSION } from '@earendil-works/pi-coding-agent';
import { isOlder, OLDEST_NODE, OLDEST_PI, packagePath } from '../src/repo/package.ts';
import { registerCommands } from './commands.ts';
import { registerDriverLine } from './driver.ts';
import { LazySession, registerEvents } from './events.ts';
import { noteSession, registerWorker, takeManifestKey, takeWorkerMark } from './process-state.ts';

export default function adlc(pi: ExtensionAPI): void {
  if (isOlder(VERSION, OLDEST_PI))
    throw new Error(`adlc-pi needs pi ${OLDEST_PI} or later, and this is ${VERSION}. Run: pi update`);
  if (isOlder(process.version, OLDEST_NODE))
    throw new Error(`adlc-pi needs Node ${OLDEST_NODE} or later, and this is ${process.version}.`);
  const worker = takeWorkerMark();
  // The person's settings may load a second copy of this package beside the driver's, and the two would clash.
  if (worker && worker.source !== packagePath()) return;
  if (worker) registerWorker(pi, worker.checkout);
  if (worker) registerDriverLine(pi);
  takeManifestKey();
  noteSession(pi);
  const lazy = new LazySession(pi);
  registerEvents(pi, lazy);
  registerCommands(pi, lazy);
}
