// What a ticket has changed since it began.
import type { Checkpoint } from '../../machines/vocabulary.ts';
import { commitOf } from '../git/git.ts';
import { type Listing, listWorkTree, type Tree, workTree } from '../git/tree.ts';
import { type Baseline, baselineOf, codeChanges } from '../workspace/checkpoint.ts';
import { contentRevision } from '../workspace/revision.ts';
import type { Workspace } from '../workspace/workspace.ts';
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

export const baselineFor = (
  ws: Workspace,
  { ticket, steps }: ActiveTicket,
  checkpoint: Checkpoint,
): Promise<Baseline> =>
  baselineOf(ws, checkpoint, { id: ticket.id, branches: new Set(steps.flatMap(({ onBranch }) => onBranch ?? [])) });

export async function changeOf(ws: Workspace, active: ActiveTicket, since?: Checkpoint): Promise<Change> {
  const recorded = active.steps.length > 0 ? active.snapshot.context.base : null;
  const base = since ?? recorded ?? { commit: commitOf(ws, 'HEAD'), overlay: null, at: Date.now() / 1000 };
  const [now, baseline] = await Promise.all([scan(ws), baselineFor(ws, active, base)]);
  return { ...now, baseline, paths: codeChanges(ws, baseline.tree, now.tree) };
}
