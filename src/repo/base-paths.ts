// Repository paths are relative to the root and use `/`. The root itself is the empty string.
import { isAbsolute, relative, sep } from 'node:path';

export const isWithin = (path: string, folder: string): boolean =>
  folder === '' || path === folder || (path.startsWith(folder) && path[folder.length] === '/');

export const parentOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('/')));

export const nameOf = (path: string): string => path.slice(path.lastIndexOf('/') + 1);

export const childOf = (folder: string, name: string): string => (folder === '' ? name : `${folder}/${name}`);

/** The folders above a path, outermost first, without the root. */
export function ancestorsOf(path: string): string[] {
  return [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));
}

/** Undefined for a path outside the root. */
export function repoPath(root: string, absolute: string): string | undefined {
  const path = relative(root, absolute).split(sep).join('/');
  return isWithin(path, '..') || isAbsolute(path) ? undefined : path;
}
