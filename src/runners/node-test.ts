// node:test is read from inside its own processes, by hooks/node-test.cjs.
import { hookedRunner } from './adapters/javascript.ts';
import type { Runner } from './runner.ts';

export const nodeTest: Runner = hookedRunner('node:test', 'node-test');
