// jest is read from inside its own process, by hooks/jest.cjs.
import { hookedRunner } from './adapters/javascript.ts';
import type { Runner } from './runner.ts';

export const jest: Runner = hookedRunner('jest');
