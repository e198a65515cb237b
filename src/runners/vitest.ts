// vitest is read from inside its own process, by hooks/vitest.cjs.
import { hookedRunner } from './adapters/javascript.ts';
import type { Runner } from './runner.ts';

export const vitest: Runner = hookedRunner('vitest');
