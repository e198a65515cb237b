// TAP and JUnit give names without saying which of them are files, so we look them up.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { repoPath } from '../../repo/base-paths.ts';
import { stat } from '../../repo/files.ts';
import { memoize } from './reports.ts';
import type { LoadFailure, Reading, TestResult } from './runner.ts';
import { causeOf } from './runners-load-errors.ts';

/** Looks up the file that a name stands for, once for each name. */
export const fileFinder = (root: string): ((name: string) => string | undefined) => {
  const find = memoize((name) => {
    const path = resolve(root, name.replace(/^file:\/\//, ''));
    // A title may not be a valid path. `stat` would throw on it, while `existsSync` returns false.
    return existsSync(path) && stat(path)?.isFile() ? repoPath(root, path) : undefined;
  });
  return (name) => (name.length <= 255 && /\.[a-z]\w*$/i.test(name) ? find(name) : undefined);
};

/** Runners report a file that did not load as one failed test, named after the file. */
function asLoadFailure({ file, name, status, message = '' }: TestResult): LoadFailure | undefined {
  if (status !== 'failed' || file === undefined || name !== file) return undefined;
  const cause = causeOf(message);
  return cause === 'other' ? undefined : { file, cause, message, blocks: [file] };
}

export const splitLoadFailures = (results: readonly TestResult[]): Pick<Reading, 'tests' | 'loadFailures'> => ({
  tests: results.filter((result) => !asLoadFailure(result)),
  loadFailures: results.flatMap((result) => asLoadFailure(result) ?? []),
});
