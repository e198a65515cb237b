// What a ticket has changed since it began.

import type { Checkpoint } from '../../machines/vocabulary.ts';
import { Globs } from '../base/glob.ts';
import { commitOf } from '../git/git.ts';
import type { Overlay } from '../git/tree.ts';
import { type Listing, listWorkTree, overlaid, type Tree, workTree } from '../git/tree.ts';
import { readLedger } from '../ledger/ledger.ts';
import { slicesOf } from '../tickets/graph.ts';
import type { Ticket } from '../tickets/ticket.ts';
import { type Baseline, baselineOf, changesInSubmodules, codeChanges } from '../workspace/checkpoint.ts';
import { contentRevision } from '../workspace/revision.ts';
import type { TicketWork } from '../workspace/upstream.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { allSteps } from './history.ts';
import type { ActiveTicket } from './ticket-state.ts';

export interface Scan {
  readonly listing: Listing;
  readonly tree: Tree;
  readonly revision: string;
}

export interface Change extends Scan {
  readonly baseline: Baseline;
  readonly paths: readonly string[];
}

export async function scan(ws: Workspace): Promise<Scan> {
  const listing = await listWorkTree(ws);
  const tree = await workTree(ws, listing);
  return { listing, tree, revision: contentRevision(ws, tree) };
}

/** A parent answers for the work of its slices. */
export const withSlices = ({ ticket, store }: ActiveTicket): Ticket[] => [ticket, ...slicesOf(ticket, store.tickets)];
export const idsWithSlices = (active: ActiveTicket): string[] => withSlices(active).map(({ id }) => id);

function workOf(ws: Workspace, active: ActiveTicket, began: Checkpoint): TicketWork {
  const ids = idsWithSlices(active);
  const steps = ids.flatMap((id) => allSteps(readLedger(ws), id));
  const patterns = withSlices(active).flatMap(({ scope, rails = [] }) => [
    ...(scope?.length ? scope : ['**']),
    ...rails,
  ]);
  const globs = new Globs(patterns, ws.ignoresCase);
  const branches = new Set(steps.flatMap(({ onBranch }) => onBranch ?? []));
  return { ids, branches, began, covers: (path) => globs.matches(path) };
}

/** A checkpoint whose time is infinite is taken as it is, with nothing from upstream. */
export function baselineFor(ws: Workspace, active: ActiveTicket, checkpoint: Checkpoint): Promise<Baseline> {
  const began = active.snapshot.context.base ?? checkpoint;
  return baselineOf(ws, checkpoint, Number.isFinite(checkpoint.at) ? workOf(ws, active, began) : undefined);
}

const withOverlay = (tree: Tree, overlay: Overlay): Tree =>
  overlay.length > 0 ? overlaid(new Map(tree), overlay) : tree;

export async function changeOf(ws: Workspace, active: ActiveTicket, since?: Checkpoint): Promise<Change> {
  const recorded = active.steps.length > 0 ? active.snapshot.context.base : null;
  const base = since ?? recorded ?? { commit: commitOf(ws, 'HEAD'), overlay: null, at: Date.now() / 1000 };
  const [now, baseline] = await Promise.all([scan(ws), baselineFor(ws, active, base)]);
  const [was, is] = await changesInSubmodules(ws, baseline.tree, now.tree);
  const [before, tree] = [withOverlay(baseline.tree, was), withOverlay(now.tree, is)];
  return { ...now, tree, baseline: { ...baseline, tree: before }, paths: codeChanges(ws, before, tree) };
}
