import { mkdtempSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isRunning, PROCESS_TAG } from './base-liveness.ts';
import { catching, isSystemError } from './errors.ts';
import { listNames, remove } from './files.ts';

/** Runs `action` in a new folder and removes it afterwards. Folders left by killed processes are removed too. */
export async function withTempFolder<T>(prefix: string, action: (folder: string) => T | Promise<T>): Promise<T> {
  for (const name of listNames(tmpdir())) {
    const owner = name.startsWith(prefix) ? name.slice(prefix.length) : '';
    // It may be another user's, which is not ours to remove.
    if (/^\d+-\d+\./.test(owner) && !isRunning(owner)) catching(isSystemError, () => remove(join(tmpdir(), name)));
  }
  const folder = realpathSync(mkdtempSync(join(tmpdir(), `${prefix}${PROCESS_TAG}.`)));
  try {
    return await action(folder);
  } finally {
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}
