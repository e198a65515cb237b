// mocha is read from inside its own process, by hooks/mocha.cjs.
import { hookedRunner } from './node-hooks.ts';
import type { Runner } from './runner.ts';

export const mocha: Runner = hookedRunner('mocha');
