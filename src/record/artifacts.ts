// Files that ledger entries name by hash.

import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { readBytes, stat } from '../base/files.ts';
import { contentHash, sha256, sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { isWithin, repoPath } from '../base/paths.ts';
import { jsonValueOf } from '../base/reformatted.ts';
import { at } from '../git/repo.ts';
import { ADLC } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Artifact {
  readonly path: string;
  readonly hash: string;
}

/** Makes a path inside the repository relative to its root, so that evidence holds when the repository moves. */
export const portable = (ws: Workspace, path: string): string => repoPath(ws.root, at(ws, path)) ?? at(ws, path);

export function readArtifact(ws: Workspace, given: string, role: string): Artifact & { readonly bytes: Buffer } {
  const path = portable(ws, given);
  const inside = repoPath(ws.root, at(ws, path)) !== undefined;
  if (inside && !isWithin(path, ADLC) && !isWithin(path, '.omo/evidence')) {
    throw new AdlcError(
      `The ${role} ${path} must be under .adlc/ or .omo/evidence/, where it does not change the revision.`,
    );
  }
  const bytes = stat(at(ws, path))?.isFile() ? readBytes(at(ws, path)) : undefined;
  if (!bytes?.length) throw new AdlcError(`The ${role} ${path} is missing or empty.`);
  return { path, hash: sha256(bytes), bytes };
}

/** We write JSON evidence with sorted keys. Version 0.1.0 did not sort them. */
const isLaidOutAgain = (value: unknown, hash: unknown): boolean =>
  value !== undefined && [sortKeys(value), value].some((form) => sha256(pretty(form)) === hash);

/** Whether a file still has its recorded hash. A change between LF and CRLF, or in the layout of JSON, does not count. */
export function isUnchanged(ws: Workspace, { path, hash }: { readonly path: string; readonly hash: unknown }): boolean {
  const bytes = catching(isBadInput, () => readBytes(at(ws, path)));
  if (!bytes) return false;
  return (
    sha256(bytes) === hash ||
    contentHash(bytes) === hash ||
    sha256(Buffer.from(bytes.toString('latin1').replace(/\r?\n/g, '\r\n'), 'latin1')) === hash ||
    isLaidOutAgain(jsonValueOf(path, bytes), hash)
  );
}
