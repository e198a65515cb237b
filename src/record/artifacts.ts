// Files that ledger entries name by hash.

import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { readBytes, stat } from '../base/files.ts';
import { sha256, sortKeys } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { isWithin, repoPath } from '../base/paths.ts';
import { jsonValueOf } from '../base/reformatted.ts';
import { at } from '../git/repo.ts';
import type { Artifact } from '../state/evidence.ts';
import { hashAsOldJson } from '../state/migrations.ts';
import { ADLC } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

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
