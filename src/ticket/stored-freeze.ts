// A freeze names every rail. The ledger leaves out those that the trunk holds as they are, and git gives them back.

import type { Freeze, TicketEvent } from '../../machines/vocabulary.ts';
import {
  commitOf,
  contentHash,
  forkPointIfAny,
  Globs,
  keepByDigest,
  matchesToolkitGlob,
  readByDigest,
  sha256,
  smallFilesAt,
  type Workspace,
} from '../repo/index.ts';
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

// Leaves out of a stored freeze the rails that the trunk holds as they are. unlisted-rails.ts reads them back.

/** Naming a commit takes as much room as listing this many rails. */
const MOST_ALWAYS_LISTED = 2;

function abridged(ws: Workspace, freeze: Freeze): Freeze {
  const all = Object.entries(freeze.rails);
  // The trunk's commit outlives a rebase or a squash of the branch.
  const commit = all.length > MOST_ALWAYS_LISTED && (forkPointIfAny(ws) ?? freeze.commit);
  if (!commit) return freeze;
  const globs = new Globs(freeze.globs).readings.map(({ pattern }) => pattern);
  const inGit = new Map(railsAt(ws, commit, globs));
  const written = new Set(freeze.written);
  const listed = all.filter(([path, hash]) => written.has(path) || inGit.get(path) !== hash);
  const absent = [...inGit.keys()].filter((path) => !Object.hasOwn(freeze.rails, path));
  const count = all.length - listed.length;
  if (count - absent.length <= MOST_ALWAYS_LISTED) return freeze;
  const unlisted = { commit, globs, digest: keepByDigest(ws, [...inGit]), count, ...(absent.length > 0 && { absent }) };
  return { ...freeze, rails: Object.fromEntries(listed), unlisted };
}

/** An event as the ledger stores it. */
export const withoutUnchangedRails = (ws: Workspace, event: TicketEvent): TicketEvent =>
  'freeze' in event && event.freeze ? { ...event, freeze: abridged(ws, event.freeze) } : event;
