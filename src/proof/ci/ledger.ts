// The ledger only grows. There are two exceptions, and each is shown for review: a revert, and a redaction.

import { createHash } from 'node:crypto';
import {
  blobOf,
  type Commit,
  changedPaths,
  commitOf,
  commitsBetween,
  commitTree,
  Globs,
  git,
  isOurs,
  listFirst,
  objectSizes,
  ROOT_LEDGER,
  readObjects,
  SEGMENTS,
} from '../../repo/index.ts';
import {
  type Break,
  type Chain,
  chainOfFile,
  chainsOf,
  describeBreak,
  type Entry,
  entriesFor,
  isLedgerFile,
  type Ledger,
  LINEAGE,
  pathOfChain,
  ROOT,
  SEGMENT_MARKER,
  STEP,
  type Step,
  type Ticket,
} from '../../ticket/index.ts';
import {
  blobsAt,
  type CommitContent,
  error,
  type PullRequest,
  type Remark,
  readCommit,
  warning,
} from './pull-request.ts';
import { Redactions, redactedFiles } from './redactions.ts';

// Tells a reverted ticket from a ledger that was cut to hide something: entries may go only together with their work.

/** Entries that a ledger file had, and lacks at HEAD. */
export interface Cut {
  readonly entries: readonly Entry[];
  /** The commits that added them, oldest first. */
  readonly commits: readonly string[];
}

/** A file's entries in git's tree, before and after some work. */
interface FileEdit {
  readonly path: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

function editsIn(commits: readonly Commit[]): FileEdit[] {
  const changes = commits.flatMap((commit) => commit.changes).filter(({ path }) => !isOurs(path));
  return Array.from(
    Map.groupBy(changes, ({ path }) => path),
    ([path, all]) => ({ path, before: all[0]?.before[0], after: all.at(-1)?.after }),
  );
}

/** A file that others changed later is not restored byte for byte. It is enough that most of the new lines are gone. */
async function areUndone({ ws, head }: PullRequest, edits: readonly FileEdit[]): Promise<boolean> {
  const unsure = edits.filter(({ path, before, after }) => before !== after && head.tree.get(path) !== before);
  const versions = unsure.map(({ path, before, after }) =>
    [before, after, head.tree.get(path)].map((entry) => blobOf(entry ?? '')),
  );
  const blobs = await readObjects(ws, versions.flat().filter(Boolean));
  const linesOf = (id = ''): Set<string> =>
    new Set(
      String(blobs.get(id) ?? '')
        .replace(/[^\S\n]/g, '')
        .match(/.*\w.*/g),
    );
  return versions.every(([before, after, now]) => {
    const added = linesOf(after).difference(linesOf(before));
    return now !== after && added.intersection(linesOf(now)).size * 2 < Math.max(added.size, 1);
  });
}

/**
 * A ticket's work may be in other commits than its record. Its steps tell where: in the rails that it wrote and, if the
 * record was committed with no code at all, in its scope. Undefined if the commit where it began is gone.
 */
async function editsBySteps(
  { ws }: PullRequest,
  steps: readonly Step[],
  last: string,
  hasCode: boolean,
): Promise<FileEdit[] | undefined> {
  const events = steps.map(({ event }) => event);
  const rails = new Set(events.flatMap((event) => ('freeze' in event && event.freeze?.written) || []));
  const isBuilt = !hasCode && events.some(({ type }) => type === 'gate.green');
  const [began] = events.flatMap((event) => ('base' in event && event.base?.commit) || []);
  const base = began && commitOf(ws, began);
  if (!base) return isBuilt ? undefined : [];
  const scope = steps.findLast(({ terms }) => terms)?.terms?.scope ?? [];
  const globs = new Globs(isBuilt ? (scope.length > 0 ? scope : ['**']) : []);
  const [before, after] = await Promise.all([commitTree(ws, base), commitTree(ws, last)]);
  // An older rail may have gained other people's tests since the ticket began.
  return changedPaths(before, after)
    .filter((path) => !isOurs(path) && ((rails.has(path) && (!hasCode || !before.has(path))) || globs.matches(path)))
    .map((path) => ({ path, before: before.get(path), after: after.get(path) }));
}

/** If the entries went with a revert, the commit before the reverted work. */
export async function revertedTo(
  pr: PullRequest,
  ticket: string | undefined,
  cut: Cut,
): Promise<Pick<CommitContent, 'tickets'> | undefined> {
  const { ws, head } = pr;
  const commits = (await Promise.all(cut.commits.map((id) => commitsBetween(ws, [`${id}^@`], [id])))).flat();
  const [parent, last] = [commits[0]?.parents[0], commits.at(-1)?.id];
  if (!parent || !last) return undefined;
  const edits = editsIn(commits);
  const isWhole = ticket !== undefined && !entriesFor(head.ledger, ticket).some(({ type }) => type === STEP);
  const steps = cut.entries.filter((entry): entry is Step => entry.type === STEP);
  // Taking back a commit that holds only a waiver or a finding hides it, and undoes no work.
  if (edits.length === 0 && !isWhole) return undefined;
  const more = isWhole ? await editsBySteps(pr, steps, last, edits.length > 0) : [];
  const others = more?.filter(({ path }) => !edits.some((edit) => edit.path === path));
  return others && (await areUndone(pr, [...edits, ...others])) ? readCommit(ws, parent) : undefined;
}

const VERSIONS_READ_AT_ONCE = 50;

/** A ledger file as one commit wrote it. */
interface FileVersion {
  readonly commit: string;
  readonly id: string;
  readonly path: string;
}

/** Oldest first. */
async function versionsIn({ ws }: PullRequest, range: string, paths: readonly string[]): Promise<FileVersion[]> {
  const options = ['--format=%H', '--raw', '--no-abbrev', '--no-renames', '--no-show-signature', '--full-history'];
  const log = await git(ws, ['log', ...options, '--topo-order', '--reverse', range, '--', ...paths]);
  let commit = '';
  return [...log.matchAll(/^(?:(\w+)|:\d+ \d+ \w+ (\w+) [AM]\t(.+))$/gm)].flatMap(([, header, id = '', path = '']) => {
    commit = header ?? commit;
    return isLedgerFile(path) ? { commit, id, path } : [];
  });
}

async function* chainsIn({ ws }: PullRequest, versions: readonly FileVersion[]): AsyncGenerator<[FileVersion, Chain]> {
  for (let start = 0; start < versions.length; start += VERSIONS_READ_AT_ONCE) {
    const batch = versions.slice(start, start + VERSIONS_READ_AT_ONCE);
    const blobs = await readObjects(
      ws,
      batch.map(({ id }) => id),
    );
    for (const version of batch) yield [version, chainOfFile(version.path, blobs.get(version.id))];
  }
}

/** Whether the blob `id`, of `size` bytes, is the start of `bytes`. Its id tells, so the blob need not be read. */
const startsWithBlob = (bytes: Buffer | undefined, id: string, size: number): boolean =>
  bytes !== undefined &&
  createHash(id.length === 40 ? 'sha1' : 'sha256')
    .update(`blob ${size}\0`)
    .update(bytes.subarray(0, size))
    .digest('hex') === id;

/** The ledger's files on the base, and their versions in the branch's commits that are not simply the start of HEAD's. */
async function* olderChains(pr: PullRequest): AsyncGenerator<Chain> {
  const { ws, fork, head } = pr;
  for (const chain of chainsOf(fork.ledger)) {
    const path = pathOfChain(chain.name);
    const isRepaired = chain.break && pr.changed.includes(path);
    // A file that is broken on the base is mended by bringing back its last sound version.
    const history = isRepaired ? await Array.fromAsync(chainsIn(pr, await versionsIn(pr, fork.commit, [path]))) : [];
    yield history.findLast(([, older]) => !older.break)?.[1] ?? chain;
  }
  const versions = await versionsIn(pr, `${fork.commit}..${head.commit}`, [ROOT_LEDGER, SEGMENTS]);
  const [sizes, files] = await Promise.all([
    objectSizes(ws, versions.map(({ id }) => id).join('\n')),
    blobsAt(ws, head.tree, [...new Set(versions.map(({ path }) => path))]),
  ]);
  // These may differ in their line endings alone, so their entries decide.
  const divergent = versions.filter(({ id, path }, index) => !startsWithBlob(files.get(path), id, sizes[index] ?? 0));
  for await (const [, chain] of chainsIn(pr, divergent)) yield chain;
}

/** By ticket, what is missing from the end of these files. `kept` says how many entries each still has. */
async function cutsIn(
  pr: PullRequest,
  kept: ReadonlyMap<string, number>,
): Promise<Map<string | undefined, Cut & { paths: string[] }>> {
  const added: { entry: Entry; commit: string; path: string }[] = [];
  const known = new Map(kept);
  const versions = kept.size > 0 ? await versionsIn(pr, pr.head.commit, [...kept.keys()]) : [];
  for await (const [{ commit, path }, { entries }] of chainsIn(pr, versions)) {
    for (const entry of entries.slice(known.get(path))) added.push({ entry, commit, path });
    known.set(path, Math.max(entries.length, kept.get(path) ?? 0));
  }
  return new Map(
    Array.from(
      Map.groupBy(added, ({ entry }) => entry.ticket),
      ([ticket, own]) => [
        ticket,
        {
          entries: own.map(({ entry }) => entry),
          commits: [...new Set(own.map(({ commit }) => commit))],
          paths: [...new Set(own.map(({ path }) => path))],
        },
      ],
    ),
  );
}

const countFor = (ledger: Ledger, ticket: string | undefined): number => entriesFor(ledger, ticket).length;

/** A segment that was broken before this branch, which neither touches it nor works its ticket, only gets a warning. */
function remarkOnBreak({ fork, head, changed }: PullRequest, fault: Break): Remark {
  const path = pathOfChain(fault.segment);
  const tickets = new Set(
    head.ledger.segments.find(({ name }) => name === fault.segment)?.entries.map(({ ticket }) => ticket),
  );
  const isOlder =
    fault.segment !== ROOT &&
    !changed.includes(path) &&
    fork.ledger.breaks.some(({ segment }) => segment === fault.segment) &&
    [...tickets].every(
      (ticket) => ticket === undefined || countFor(head.ledger, ticket) === countFor(fork.ledger, ticket),
    );
  return (isOlder ? warning : error)(describeBreak(fault), path, fault.lineNo);
}

export interface CheckedLedger {
  readonly remarks: readonly Remark[];
  /** Whether entries were edited or hidden, so that none can be trusted. */
  readonly isRewritten: boolean;
  /** The pull request for the other checks: its base lacks the tickets that were reverted, and has the redactions. */
  readonly pr: PullRequest;
}

/** Checks that each version of a ledger file, on the base or on the branch, is the start of the file at HEAD. */
export async function checkLedger(pr: PullRequest): Promise<CheckedLedger> {
  const { fork, head } = pr;
  const now = new Map(chainsOf(head.ledger).map((chain) => [pathOfChain(chain.name), chain]));
  const redactions = await Redactions.of(pr);
  const [rewritten, redacted, kept] = [new Set<string>(), new Set<string>(), new Map<string, number>()];
  for await (const older of olderChains(pr)) {
    const path = pathOfChain(older.name);
    const hashes = now.get(path)?.hashes ?? [];
    if (rewritten.has(path) || older.hashes.every((hash, index) => hashes[index] === hash)) continue;
    if (hashes.every((hash, index) => older.hashes[index] === hash)) kept.set(path, hashes.length);
    else (redactions.explainsChain(path, older, now.get(path)) ? redacted : rewritten).add(path);
  }

  const cuts = await cutsIn(pr, kept);
  const reverted = new Map<string | undefined, Ticket | undefined>();
  for (const path of kept.keys())
    if (![...cuts.values()].some(({ paths }) => paths.includes(path))) rewritten.add(path);
  for (const [ticket, cut] of cuts) {
    const earlier = await revertedTo(pr, ticket, cut);
    if (earlier) reverted.set(ticket, earlier.tickets.get(ticket ?? ''));
    else for (const path of cut.paths) rewritten.add(path);
  }

  // Only a revert of what the base holds takes a ticket of the base back to what it was.
  const wasOnBase = (id: string): boolean => reverted.has(id) && countFor(fork.ledger, id) > countFor(head.ledger, id);
  const settled = (content: CommitContent): CommitContent => {
    const tickets = [...content.tickets].flatMap(([id, ticket]) => {
      const before = wasOnBase(id) ? reverted.get(id) : ticket;
      return before ? [[id, redactions.applyTo(before, head.tickets.get(id))] as const] : [];
    });
    return { ...content, tickets: new Map(tickets) };
  };
  // The first ticket after a root file brings the segments' marker, and its revert takes that away again.
  const isMarkerReverted = reverted.size > 0 && head.ledger.segments.length === 0 && !head.tree.has(SEGMENT_MARKER);
  const changed = pr.changed.filter((path) => !isMarkerReverted || path !== SEGMENT_MARKER);

  const known = new Set(entriesFor(fork.ledger, undefined).map(({ ts }) => ts));
  const listed = entriesFor(head.ledger, undefined).flatMap((entry) =>
    known.has(entry.ts) ? [] : redactedFiles(entry),
  );
  const masked = [...new Set([...listed, ...redacted])];
  const remarks = [
    ...[...rewritten].map((path) =>
      error(`The ledger file ${path} was rewritten or removed. Entries may go only with a revert of their work.`, path),
    ),
    ...Array.from(Map.groupBy(head.ledger.breaks, ({ segment }) => segment).values(), ([fault]) =>
      remarkOnBreak(pr, fault as Break),
    ),
    ...(head.tree.has(LINEAGE) && !fork.tree.has(LINEAGE)
      ? [error(`${LINEAGE} belongs to one checkout and must not be committed.`, LINEAGE)]
      : []),
    ...[...reverted.keys()].map((id) =>
      warning(
        `${id === undefined ? 'Notes in the ledger were' : `Work on ${id} was`} reverted, record and all: review it.`,
      ),
    ),
    ...(masked.length > 0
      ? [
          warning(
            `Secrets were redacted from ${listFirst(masked)}: review it. git's history still has them, so revoke them.`,
          ),
        ]
      : []),
  ];
  return {
    remarks,
    isRewritten: rewritten.size > 0,
    pr: { ...pr, base: settled(pr.base), fork: settled(fork), changed },
  };
}
