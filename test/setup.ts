import fc from 'fast-check';
import { afterAll, afterEach } from 'vitest';
import { stopEveryPi } from '../scripts/harness/pi.ts';
import { removeScratch } from '../scripts/harness/project.ts';

fc.configureGlobal({ seed: 20_261_225 });
afterEach(stopEveryPi);
afterAll(removeScratch);
