// For formats such as TAP and JUnit, which give names and leave it open whether one of them is a file.
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { stat } from '../../base/files.ts';
import { repoPath } from '../../base/paths.ts';
import { causeOf } from '../load-errors.ts';
import type { LoadFailure, TestResult } from '../runner.ts';

/** Looks up the file that a name stands for, once for each name. */
export function fileFinder(root: string): (name: string) => string | undefined {
  const known = new Map<string, string | undefined>();
  return (name) => {
    if (name.length > 255 || name.includes('\0') || !/\.[a-z]\w*$/i.test(name)) return undefined;
    if (!known.has(name)) {
      const path = resolve(root, name.replace(/^file:\/\//, ''));
      // `existsSync` answers no to a title that is too long for a path, where `stat` throws.
      known.set(name, existsSync(path) && stat(path)?.isFile() ? repoPath(root, path) : undefined);
    }
    return known.get(name);
  };
}

/** A name is the same in every folder that the tests run in. */
export const withoutRoot = (root: string, name: string): string =>
  name.replaceAll(`file://${root}/`, '').replaceAll(`${root}/`, '');

/** Runners report a file that did not load as one failed test, named after the file. */
function asLoadFailure({ file, name, status, message = '' }: TestResult): LoadFailure | undefined {
  if (status !== 'failed' || file === undefined || name !== file) return undefined;
  const cause = causeOf(message);
  return cause === 'other' ? undefined : { file, cause, message, blocks: [file] };
}

export const splitLoadFailures = (
  results: readonly TestResult[],
): { tests: TestResult[]; loadFailures: LoadFailure[] } => ({
  tests: results.filter((result) => !asLoadFailure(result)),
  loadFailures: results.flatMap((result) => asLoadFailure(result) ?? []),
});
