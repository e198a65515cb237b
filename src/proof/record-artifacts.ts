// Files that ledger entries name by hash.

import { sha256, sortKeys } from '../repo/base-hash.ts';
import { isWithin, repoPath } from '../repo/base-paths.ts';
import { jsonValueOf } from '../repo/base-reformatted.ts';
import { AdlcError, catching, isBadInput } from '../repo/errors.ts';
import { readBytes, stat } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { pretty } from '../repo/json.ts';
import { ADLC } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Artifact } from '../ticket/evidence.ts';
import { hashAsOldJson } from '../ticket/migrations.ts';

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

/**
 * Whether a file still has its recorded hash. The toolkit hashes bytes, so the record cannot name content: a checkout's
 * line ends, and a formatter's layout of JSON, are undone here instead.
 */
export function isUnchanged(ws: Workspace, { path, hash }: { readonly path: string; readonly hash: unknown }): boolean {
  const bytes = catching(isBadInput, () => readBytes(at(ws, path)));
  if (!bytes) return false;
  const withLineEnds = (end: string): Buffer => Buffer.from(bytes.toString('latin1').replace(/\r?\n/g, end), 'latin1');
  if ([bytes, withLineEnds('\n'), withLineEnds('\r\n')].some((form) => sha256(form) === hash)) return true;
  const value = jsonValueOf(path, bytes);
  return value !== undefined && [sha256(pretty(sortKeys(value))), hashAsOldJson(value)].includes(String(hash));
}
