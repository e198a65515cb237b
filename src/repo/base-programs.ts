import { delimiter, resolve } from 'node:path';
import { stat } from './files.ts';

/** Whether `program` is in the project's own `folder` or on the search path, under any of its Windows names too. */
export const isInstalled = (program: string, folder: string, searchPath = ''): boolean =>
  [folder, ...searchPath.split(delimiter)].some((place) =>
    ['', '.exe', '.cmd'].some((suffix) => stat(resolve(place, program + suffix))),
  );
