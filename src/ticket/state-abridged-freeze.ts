// Leaves out of a stored freeze the rails that the trunk holds as they are. unlisted-rails.ts reads them back.

import type { Freeze, TicketEvent } from '../../machines/vocabulary.ts';
import { Globs } from '../repo/glob.ts';
import { forkPointIfAny } from '../repo/trunk.ts';
import type { Workspace } from '../repo/workspace.ts';
import { keepByDigest } from '../repo/workspace-local-state.ts';
import { railsAt } from './stored-freeze.ts';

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
