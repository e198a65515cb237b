// A new runner is one file in this folder that exports a `Runner`, and one entry in this list.
import type { Runner } from '../runner.ts';
import { cargo } from './cargo.ts';
import { go } from './go.ts';
import { jest, mocha, nodeTest, vitest } from './javascript.ts';
import { junit } from './junit.ts';
import { pytest } from './pytest.ts';
import { tap } from './tap.ts';

export const RUNNERS: readonly Runner[] = [nodeTest, vitest, jest, mocha, pytest, go, cargo, junit, tap];
