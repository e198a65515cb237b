// Reads a pull request from its commits. The work tree is never read.

import { isWithin, nameOf } from '../../repo/base-paths.ts';
import { AdlcError } from '../../repo/errors.ts';
import { decode } from '../../repo/files.ts';
import { readObjects } from '../../repo/git.ts';
import { parseJson } from '../../repo/json.ts';
import { LEGACY_ARCHIVE, LEGACY_STORE, SHARDED_ARCHIVE, SHARDED_STORE } from '../../repo/layout.ts';
import { blobOf, commitTree, type Tree } from '../../repo/tree.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { isLedgerFile, type Ledger } from '../../ticket/ledger.ts';
import { ledgerOfFiles } from '../../ticket/ledger-committed.ts';
import { parseEnvelope, STORE_MARKER, storePaths } from '../../ticket/store.ts';
import { type Ticket, validateTicket } from '../../ticket/ticket.ts';

export interface CommitContent {
  readonly commit: string;
  readonly tree: Tree;
  readonly tickets: ReadonlyMap<string, Ticket>;
  readonly archived: ReadonlySet<string>;
  readonly ledger: Ledger;
}

export interface PullRequest {
  readonly ws: Workspace;
  /** The trusted ref's tip. */
  readonly base: CommitContent;
  /** The commit at which the branch left the base. */
  readonly fork: CommitContent;
  readonly head: CommitContent;
  readonly changed: readonly string[];
}

export interface Remark {
  /** A warning passes, and is shown for review. */
  readonly level: 'error' | 'warning';
  readonly text: string;
  readonly file?: string;
  readonly line?: number;
}

export const error = (text: string, file?: string, line?: number): Remark => ({ level: 'error', text, file, line });
export const warning = (text: string, file?: string, line?: number): Remark => ({ level: 'warning', text, file, line });

export async function blobsAt(ws: Workspace, tree: Tree, paths: readonly string[]): Promise<Map<string, Buffer>> {
  const ids = new Map(paths.filter((path) => tree.has(path)).map((path) => [path, blobOf(tree.get(path) ?? '')]));
  const objects = await readObjects(ws, [...ids.values()]);
  return new Map([...ids].flatMap(([path, id]) => (objects.has(id) ? [[path, objects.get(id) as Buffer]] : [])));
}

async function ticketsAt(ws: Workspace, commit: string, tree: Tree, stores: readonly string[]): Promise<Ticket[]> {
  const paths = [...tree.keys()].filter(
    (path) => stores.some((store) => isWithin(path, store)) && nameOf(path) !== STORE_MARKER && path.endsWith('.json'),
  );
  return [...(await blobsAt(ws, tree, paths))].flatMap(([path, bytes]) => {
    const name = `${path} at ${commit.slice(0, 8)}`;
    const value = parseJson(decode(bytes, name), name);
    return stores.includes(path) ? parseEnvelope(value, name).tickets : [validateTicket(value, name)];
  });
}

export async function readCommit(ws: Workspace, commit: string): Promise<CommitContent> {
  const tree = await commitTree(ws, commit);
  if (tree.has(LEGACY_STORE) && tree.has(`${SHARDED_STORE}/${STORE_MARKER}`)) {
    throw new AdlcError(
      `AMBIGUOUS_STORE: commit ${commit.slice(0, 8)} has both ${LEGACY_STORE} and ${SHARDED_STORE}/.`,
    );
  }
  const [tickets, archived, files] = await Promise.all([
    ticketsAt(ws, commit, tree, storePaths(ws)),
    ticketsAt(ws, commit, tree, [LEGACY_ARCHIVE, SHARDED_ARCHIVE]),
    blobsAt(ws, tree, [...tree.keys()].filter(isLedgerFile)),
  ]);
  const byId = new Map(tickets.map((ticket) => [ticket.id, ticket]));
  if (byId.size < tickets.length) throw new AdlcError(`Two tickets share an id at ${commit.slice(0, 8)}.`);
  const ledger = ledgerOfFiles(files, ws.key);
  return { commit, tree, tickets: byId, archived: new Set(archived.map(({ id }) => id)), ledger };
}
