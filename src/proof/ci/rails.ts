// Rails come from the trusted base and, for tickets worked on this branch, from their recorded freeze.

import type { Freeze } from '../../../machines/vocabulary.ts';
import { upstreamOn } from '../../repo/attribution.ts';
import { commitOf, mergeBase } from '../../repo/git.ts';
import { Globs } from '../../repo/glob.ts';
import { IgnoreRules } from '../../repo/ignore-rules.ts';
import { isOurs } from '../../repo/layout.ts';
import { listFirst } from '../../repo/text.ts';
import { commitTree, type Tree } from '../../repo/tree.ts';
import { isCache } from '../../repo/workspace-path-kinds.ts';
import { isFrozenContent } from '../../tests/freeze.ts';
import { brokenInlineTests } from '../../tests/inline-tests.ts';
import { isVersionBump } from '../../tests/rails-guard.ts';
import { isCompleted } from '../../ticket/ticket.ts';
import { holdsAsFrozen, isMergeOf } from './ci-frozen-content.ts';
import type { WorkedTicket } from './ci-worked-tickets.ts';
import { blobsAt, error, type PullRequest, type Remark, warning } from './pull-request.ts';

const verbFor = ({ head, fork }: PullRequest, path: string): string =>
  head.tree.has(path) ? (fork.tree.has(path) ? 'changed' : 'added or changed') : 'deleted or renamed';

/** The first of the tickets that amended the file to what it holds now. */
async function findAmender(
  pr: PullRequest,
  tickets: readonly WorkedTicket[],
  path: string,
  blob: Buffer | undefined,
): Promise<WorkedTicket | undefined> {
  for (const ticket of tickets) {
    const { amendment } = ticket;
    if (amendment?.covers(path) && (await holdsAsFrozen(pr, amendment.freeze, path, blob))) return ticket;
  }
  return undefined;
}

export async function checkBaseRails(pr: PullRequest, worked: readonly WorkedTicket[]): Promise<Remark[]> {
  const open = [...pr.base.tickets.values()]
    .filter((ticket) => !isCompleted(ticket))
    .map(({ id, rails = [] }) => ({ id, globs: new Globs(rails) }));
  const ownerOf = (path: string): string | undefined => open.find(({ globs }) => globs.matches(path))?.id;
  const paths = pr.changed.filter((path) => pr.fork.tree.has(path) && !isOurs(path) && ownerOf(path));
  const [before, after] = await Promise.all([blobsAt(pr.ws, pr.fork.tree, paths), blobsAt(pr.ws, pr.head.tree, paths)]);
  const remarks: Remark[] = [];
  for (const path of paths) {
    if (isVersionBump(path, before.get(path), after.get(path))) continue;
    const fact = `${path} is a rail of ${ownerOf(path)} on the base branch, and was ${verbFor(pr, path)}`;
    const amender = await findAmender(pr, worked, path, after.get(path));
    remarks.push(
      amender
        ? warning(`${fact}. The ledger records this as the person's amendment under ${amender.id}: review it.`, path)
        : error(`${fact}.`, path),
    );
  }
  return remarks;
}

/** The base branch as a commit of this branch had it. Where that commit is gone, as the branch has it now. */
function baseAsOf({ ws, fork }: PullRequest, commit: string | null | undefined): Promise<Tree> {
  const known = commitOf(ws, commit ?? '');
  return commitTree(ws, (known && mergeBase(ws, known, fork.commit)) ?? fork.commit);
}

/** The rails that are as frozen although the base branch changed them since, so a merge dropped its change. */
async function droppedBaseChanges(pr: PullRequest, id: string, freeze: Freeze): Promise<Remark[]> {
  const then = await baseAsOf(pr, freeze.commit);
  const paths = pr.changed.filter((path) => path in freeze.rails && then.get(path) !== pr.fork.tree.get(path));
  const [older, newer, now] = await Promise.all(
    [then, pr.fork.tree, pr.head.tree].map((tree) => blobsAt(pr.ws, tree, paths)),
  );
  return [...(now ?? [])]
    .filter(([path, blob]) => isFrozenContent(blob, freeze.rails[path]))
    .filter(([path, blob]) => !isMergeOf(blob, freeze.rails[path], older?.get(path), newer?.get(path)))
    .map(([path]) =>
      warning(`${path} is as ${id} froze it, and lacks a later change of the base branch: review it.`, path),
    );
}

export async function checkFrozenRails(
  pr: PullRequest,
  ticket: WorkedTicket,
  worked: readonly WorkedTicket[],
): Promise<Remark[]> {
  const { freeze } = ticket.snapshot.context;
  if (!freeze) return [];
  const globs = new Globs(freeze.globs);
  const touched = pr.changed.filter((path) => globs.matches(path) && !isCache(path) && !isOurs(path));
  const paths = [...new Set([...Object.keys(freeze.rails), ...(freeze.support ?? []), ...touched])];
  const [blobs, upstream, dropped] = await Promise.all([
    blobsAt(pr.ws, pr.head.tree, [...paths, ...Object.keys(freeze.inline ?? {})]),
    upstreamOn(pr.ws, ticket.snapshot.context.base?.commit, pr.fork.commit),
    droppedBaseChanges(pr, ticket.id, freeze),
  ]);
  /** A rail that the ticket did not write is the base branch's to change. */
  const isUpstream = (path: string): boolean =>
    !freeze.written?.includes(path) && pr.head.tree.get(path) === pr.fork.tree.get(path) && upstream.paths.has(path);
  const later = worked.filter((other) => (other.frozenBy?.ts ?? '') > (ticket.frozenBy?.ts ?? ''));
  const ignored = new IgnoreRules(pr.ws);
  /** `fact` says what happened to the file. That is no fault where a later ticket was free to change it. */
  const remarkOn = (path: string, fact: string): Remark => {
    const mayWrite = ({ steps, snapshot }: WorkedTicket): boolean => {
      const scope = steps.at(-1)?.terms?.scope ?? [];
      return (
        snapshot.context.route !== 'adopted' &&
        (scope.length === 0 || new Globs(scope).matches(path)) &&
        !new Globs(snapshot.context.freeze?.globs ?? []).matches(path)
      );
    };
    const successor = ticket.snapshot.hasTag('finished') ? later.find(mayWrite) : undefined;
    return successor
      ? warning(
          `${path} was a rail of ${ticket.id}, and the later ticket ${successor.id} had it in scope: review it.`,
          path,
        )
      : error(`${fact} after its freeze, or never committed as frozen.`, path);
  };
  const files: Remark[] = [];
  for (const path of paths) {
    const blob = blobs.get(path);
    if (isUpstream(path) || (await holdsAsFrozen(pr, freeze, path, blob))) continue;
    if (await findAmender(pr, later, path, blob)) continue;
    files.push(
      !blob && !pr.fork.tree.has(path) && ignored.ignoresFile(path)
        ? warning(`${path} is a frozen rail of ${ticket.id}, but git ignores it, so it cannot be checked here.`, path)
        : remarkOn(path, `${path} is a rail of ${ticket.id}, and was ${verbFor(pr, path)}`),
    );
  }
  const inline = (await brokenInlineTests(freeze.inline, (path) => blobs.get(path))).map(({ path, names }) =>
    remarkOn(path, `${listFirst(names)} in ${path} is a rail of ${ticket.id}, and was changed or removed`),
  );
  return [...files, ...inline, ...dropped];
}
