// Files that ledger entries name by hash.

import { AdlcError, attempt } from '../base/errors.ts';
import { readBytes } from '../base/files.ts';
import { contentHash, sha256 } from '../base/hash.ts';
import { isWithin, repoPath } from '../base/paths.ts';
import { at } from '../git/repo.ts';
import { ADLC } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Artifact {
  readonly path: string;
  readonly hash: string;
}

/** Relative to the root where it lies inside, so that evidence survives a move. */
export const portable = (ws: Workspace, path: string): string => repoPath(ws.root, at(ws, path)) ?? at(ws, path);

export function readArtifact(ws: Workspace, given: string, role: string): Artifact & { readonly bytes: Buffer } {
  const path = portable(ws, given);
  const inside = repoPath(ws.root, at(ws, path)) !== undefined;
  if (inside && !isWithin(path, ADLC) && !isWithin(path, '.omo/evidence')) {
    throw new AdlcError(
      `The ${role} ${path} must be under .adlc/ or .omo/evidence/, where it does not change the revision.`,
    );
  }
  const bytes = attempt(() => readBytes(at(ws, path))).value;
  if (!bytes?.length) throw new AdlcError(`The ${role} ${path} is missing or empty.`);
  return { path, hash: sha256(bytes), bytes };
}

/** Holds in a checkout with other line ends than the one that recorded it. */
export function isUnchanged(ws: Workspace, { path, hash }: { readonly path: string; readonly hash: unknown }): boolean {
  const bytes = attempt(() => readBytes(at(ws, path))).value;
  if (!bytes) return false;
  return (
    sha256(bytes) === hash ||
    contentHash(bytes) === hash ||
    sha256(Buffer.from(bytes.toString('latin1').replace(/\r?\n/g, '\r\n'), 'latin1')) === hash
  );
}
