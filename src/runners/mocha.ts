// mocha is read from inside its own process, by hooks/mocha.cjs.
import { hookedRunner } from './adapters/javascript.ts';
import type { Runner } from './runner.ts';

export const mocha: Runner = hookedRunner('mocha');
