// A new runner is one file in this folder that exports a `Runner`, and one entry in this list.

import { cargo } from './runners/cargo.ts';
import { go } from './runners/go.ts';
import { jest, mocha, nodeTest, vitest } from './runners/javascript.ts';
import { junit } from './runners/junit.ts';
import { pytest } from './runners/pytest.ts';
import type { Runner } from './runners/runner.ts';
import { tap } from './runners/tap.ts';

export const RUNNERS: readonly Runner[] = [nodeTest, vitest, jest, mocha, pytest, go, cargo, junit, tap];
