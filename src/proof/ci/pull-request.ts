// Reads a pull request from its commits. The work tree is never read.

import { withJoinedTests } from '../../../machines/findings.ts';
import type { LifecycleSnapshot } from '../../../machines/snapshot.ts';
import type { Freeze } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  blobOf,
  commitTree,
  decode,
  Globs,
  isWithin,
  LEGACY_ARCHIVE,
  LEGACY_STORE,
  nameOf,
  parseJson,
  readObjects,
  SHARDED_ARCHIVE,
  SHARDED_STORE,
  type Tree,
  type Workspace,
} from '../../repo/index.ts';
import {
  allSteps,
  breakFor,
  entriesOf,
  isLedgerFile,
  type Ledger,
  ledgerOfFiles,
  parseEnvelope,
  replay,
  STEP,
  STORE_MARKER,
  type Step,
  stepsOf,
  storePaths,
  type Ticket,
  validateTicket,
  withAllRails,
} from '../../ticket/index.ts';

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

export async function ticketsAt(
  ws: Workspace,
  commit: string,
  tree: Tree,
  stores: readonly string[],
): Promise<Ticket[]> {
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

/** A ticket that took steps on this branch. */
export interface WorkedTicket {
  readonly id: string;
  readonly steps: readonly Step[];
  readonly snapshot: LifecycleSnapshot;
  /** The step that recorded its current freeze, to which tests may have been added since. */
  readonly frozenBy?: Step;
  /** The rails that P3 or an accepted proposal wrote, and the freeze that holds what was written. */
  readonly amendment?: { readonly freeze: Freeze; readonly covers: (path: string) => boolean };
}

/** A waiver freezes whatever is on disk, so its freeze is passed over. */
function amendmentIn(steps: readonly Step[]): WorkedTicket['amendment'] {
  const { type, freeze } =
    steps
      .flatMap(({ event }) => ('freeze' in event && event.type !== 'person.waived' && event.freeze ? event : []))
      .at(-1) ?? {};
  if (!freeze) return undefined;
  if (freeze.written) {
    const since = steps.slice(steps.findLastIndex(({ event }) => 'freeze' in event && event.freeze === freeze));
    const whole = withJoinedTests(
      freeze,
      since.flatMap(({ event }) => ('joined' in event && event.joined) || []),
    );
    return { freeze: whole, covers: (path) => whole.written?.includes(path) === true };
  }
  // A freeze from version 0.1.0 does not list what P3 wrote.
  const globs = new Globs(freeze.globs);
  return type === 'gate.railsRed' ? { freeze, covers: (path) => globs.matches(path) } : undefined;
}

/** A ticket whose record is broken is left out. The check of the ledger names it. */
export function workedTickets({ ws, fork, head }: PullRequest): WorkedTicket[] {
  const ids = new Set(entriesOf(head.ledger).flatMap(({ type, ticket }) => (type === STEP && ticket) || []));
  return [...ids]
    .filter((id) => {
      const known = new Set(allSteps(fork.ledger, id).map((step) => step.id));
      return allSteps(head.ledger, id).some((step) => !known.has(step.id)) && !breakFor(head.ledger, id);
    })
    .map((id) => {
      const steps = withAllRails(ws, stepsOf(head.ledger, id), fork.commit);
      const snapshot = replay(steps);
      const frozenBy = steps.findLast(({ event }) => snapshot.context.freeze && 'freeze' in event && event.freeze);
      return { id, steps, snapshot, frozenBy, amendment: frozenBy && amendmentIn(steps) };
    });
}
