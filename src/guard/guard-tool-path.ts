// Where a path that the model gave really leads.

import { readlinkSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, posix, resolve, win32 } from 'node:path';
import { fileURLToPath } from 'node:url';
import { repoPath } from '../repo/base-paths.ts';
import { catching, isSystemError } from '../repo/errors.ts';
import { lstat } from '../repo/files.ts';
import type { Workspace } from '../repo/workspace.ts';

const MAX_LINKS = 40;

/** Git Bash, WSL and Cygwin write `C:\x` as `/c/x`, `/mnt/c/x` and `/cygdrive/c/x`. */
export function fromShellDrive(path: string): string {
  const [, drive, rest = ''] = /^\/(?:mnt\/|cygdrive\/)?([a-z])(?:\/([^\\]*))?$/i.exec(path) ?? [];
  return drive ? `${drive.toUpperCase()}:\\${rest.replaceAll('/', '\\')}` : path;
}

/** The path that pi's `write` and `edit` open. pi does not export its resolver; a test compares the two. */
export function resolveAsPi(
  given: string,
  cwd: string,
  windows: boolean = process.platform === 'win32',
  home: string = homedir(),
): string {
  const paths = windows ? win32 : posix;
  const spaced = given.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, ' ').replace(/^@/, '');
  const path = windows ? fromShellDrive(spaced) : spaced;
  const isHome = path === '~' || path.startsWith('~/') || (windows && path.startsWith('~\\'));
  const resolved = paths.resolve(
    cwd,
    isHome ? paths.join(home, path.slice(2)) : path.startsWith('file://') ? fileURLToPath(path, { windows }) : path,
  );
  // Windows opens the same file with a device prefix, a stream name, or trailing dots and spaces.
  return windows
    ? resolved
        .replace(/^\\\\[?.]\\(?=[a-z]:)/i, '')
        .replace(/::\$DATA$/i, '')
        .replace(/[. ]+(?=\\|$)/g, '')
    : resolved;
}

/** Follows symlinks as a write would, through parts that do not exist yet. */
export function realPath(absolute: string, links = 0): string {
  const stats = catching(isSystemError, () => lstat(absolute));
  const real = stats && catching(isSystemError, () => realpathSync.native(absolute));
  if (real) return real;
  if (dirname(absolute) === absolute || links > MAX_LINKS) return absolute;
  const folder = realPath(dirname(absolute), links);
  return stats?.isSymbolicLink()
    ? realPath(resolve(folder, readlinkSync(absolute)), links + 1)
    : join(folder, basename(absolute));
}

/** For removing or renaming, which act on a link itself. */
export const realEntry = (absolute: string): string => join(realPath(dirname(absolute)), basename(absolute));

/** How the guard names a file: relative to the root, or absolute outside it. */
export const keyOf = (ws: Workspace, absolute: string): string => repoPath(ws.root, absolute) ?? absolute;
