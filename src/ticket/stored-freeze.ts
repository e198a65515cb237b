// A freeze names every rail. The ledger leaves out those that the trunk holds as they are, and git gives them back.

import type { Freeze } from '../../machines/vocabulary.ts';
import { contentHash, sha256 } from '../repo/base-hash.ts';
import { matchesToolkitGlob } from '../repo/base-toolkit-glob.ts';
import { commitOf } from '../repo/git.ts';
import { smallFilesAt } from '../repo/git-small-files.ts';
import { forkPointIfAny } from '../repo/trunk.ts';
import type { Workspace } from '../repo/workspace.ts';
import { readByDigest } from '../repo/workspace-local-state.ts';
import type { Step } from './history.ts';

type Hashes = [path: string, hash: string][];

const MAX_REMEMBERED = 8;

/** Stored records depend on this giving the same answer on every machine, and in every later version. */
export function railsAt(ws: Workspace, commit: string, globs: readonly string[]): Hashes {
  const patterns = globs.flatMap((glob) => (/\*[^/]*$/.test(glob) ? glob : [glob, `${glob}/**`]));
  return Array.from(
    smallFilesAt(ws, commit, (path) => patterns.some((pattern) => matchesToolkitGlob(pattern, path))),
    ([path, bytes]) => [path, contentHash(bytes)],
  );
}

const remembered = new Map<string, Hashes>();

/**
 * A shallow clone, or one whose trunk was rewritten, lacks the commit. HEAD serves if its rails are the same, and else
 * the trunk as it is now. With neither, the rails stay out, and every check takes them as added after the freeze.
 */
function recover(ws: Workspace, { commit, globs, digest }: NonNullable<Freeze['unlisted']>, trunk?: string): Hashes {
  const known = remembered.get(digest) ?? readByDigest<Hashes>(ws, digest);
  const source = known ? null : (commitOf(ws, commit) ?? commitOf(ws, 'HEAD'));
  const hashes = known ?? (source ? railsAt(ws, source, globs) : []);
  if (!known && sha256(JSON.stringify(hashes)) !== digest) {
    const base = trunk ?? forkPointIfAny(ws);
    return base ? railsAt(ws, base, globs) : [];
  }
  if (remembered.size >= MAX_REMEMBERED) remembered.clear();
  remembered.set(digest, hashes);
  return hashes;
}

/** Steps whose freezes list every rail again. */
export function withAllRails(ws: Workspace, steps: readonly Step[], trunk?: string): Step[] {
  return steps.map((step) => {
    const { event } = step;
    if (!('freeze' in event) || !event.freeze?.unlisted) return step;
    const { unlisted, ...freeze } = event.freeze;
    const absent = new Set(unlisted.absent);
    const rest = recover(ws, unlisted, trunk).filter(([path]) => !absent.has(path));
    return {
      ...step,
      event: { ...event, freeze: { ...freeze, rails: { ...Object.fromEntries(rest), ...freeze.rails } } },
    };
  });
}
