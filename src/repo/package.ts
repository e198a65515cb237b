// This copy of adlc-pi: where it is, its version, and how to start it.

import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { shellQuote } from './text.ts';

/** A path in this copy of adlc-pi. */
export const packagePath = (...parts: readonly string[]): string =>
  join(fileURLToPath(import.meta.url), '..', '..', '..', ...parts);

export const packageVersion = (): string => JSON.parse(readFileSync(packagePath('package.json'), 'utf8')).version;

export const OLDEST_PI = '1.10.0';
export const OLDEST_NODE = '22.19.0';

export const isOlder = (version: string, than: string): boolean =>
  version.replace(/^v/, '').localeCompare(than, 'en', { numeric: true }) < 0;

/** How to start this copy's program from a shell, whether or not it is on PATH. */
export function programCommand(): string {
  const program = packagePath('bin', 'adlc-pi.js');
  const onPath = (process.env.PATH ?? '').split(delimiter).map((folder) => join(folder, 'adlc-pi'));
  return onPath.some((path) => existsSync(path) && realpathSync(path) === realpathSync(program))
    ? 'adlc-pi'
    : `node ${shellQuote(program)}`;
}

/** The variable by which `adlc-pi work` tells the pi that it starts that no person is there. It holds a `WorkerMark`. */
export const WORKER_MARK = 'ADLC_PI_WORKER';

/** The status line by which a worker asks its driver, and the command by which the driver answers. */
export const DRIVER_LINE = 'adlc-driver';

export interface WorkerMark {
  /** The copy of adlc-pi that drives it. */
  readonly source: string;
  /** The person's checkout. */
  readonly checkout: string;
}
