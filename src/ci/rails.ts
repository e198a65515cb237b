// Rails come from the trusted base and, for tickets worked on this branch, from their recorded freeze.

import { Globs } from '../base/glob.ts';
import { listFirst } from '../base/text.ts';
import { commitOf, mergeBase } from '../git/git.ts';
import { IgnoreRules } from '../git/ignore-rules.ts';
import { commitTree } from '../git/tree.ts';
import { isFrozenContent } from '../rails/freeze.ts';
import { brokenInlineTests } from '../rails/frozen-items.ts';
import { isVersionBump } from '../rails/rails-guard.ts';
import { isCompleted } from '../tickets/ticket.ts';
import { isOurs } from '../workspace/layout.ts';
import { isCache } from '../workspace/path-kinds.ts';
import { blobsAt, error, type PullRequest, type Remark, warning } from './pull-request.ts';
import type { WorkedTicket } from './worked-tickets.ts';

const verbFor = ({ head, fork }: PullRequest, path: string): string =>
  head.tree.has(path) ? (fork.tree.has(path) ? 'changed' : 'added or changed') : 'deleted or renamed';

/** Whether a person decided on the freeze, by triage, rollback or waiver. Adopting a ticket takes no such decision. */
const isAmendment = ({ frozenBy }: WorkedTicket): boolean =>
  ['gate.railsRed', 'person.waived'].includes(frozenBy?.event.type ?? '');

function holdsAsFrozen({ snapshot }: WorkedTicket, path: string, blob: Buffer | undefined): boolean {
  const { freeze } = snapshot.context;
  if (!freeze || !(new Globs(freeze.globs).matches(path) || freeze.support?.includes(path))) return false;
  return path in freeze.rails ? isFrozenContent(blob, freeze.rails[path]) : blob === undefined;
}

export async function checkBaseRails(pr: PullRequest, worked: readonly WorkedTicket[]): Promise<Remark[]> {
  const open = [...pr.base.tickets.values()]
    .filter((ticket) => !isCompleted(ticket))
    .map(({ id, rails = [] }) => ({ id, globs: new Globs(rails) }));
  const ownerOf = (path: string): string | undefined => open.find(({ globs }) => globs.matches(path))?.id;
  const paths = pr.changed.filter((path) => pr.fork.tree.has(path) && !isOurs(path) && ownerOf(path));
  const [before, after] = await Promise.all([blobsAt(pr.ws, pr.fork.tree, paths), blobsAt(pr.ws, pr.head.tree, paths)]);
  return paths.flatMap((path) => {
    if (isVersionBump(path, before.get(path), after.get(path))) return [];
    const fact = `${path} is a rail of ${ownerOf(path)} on the base branch, and was ${verbFor(pr, path)}`;
    const amender = worked.find((ticket) => isAmendment(ticket) && holdsAsFrozen(ticket, path, after.get(path)));
    return amender
      ? warning(`${fact}. The ledger records this as the person's amendment under ${amender.id}: review it.`, path)
      : error(`${fact}.`, path);
  });
}

/** Whether the base branch changed a path after the ticket began. */
async function movedUpstream(pr: PullRequest, { snapshot }: WorkedTicket): Promise<(path: string) => boolean> {
  const began = commitOf(pr.ws, snapshot.context.base?.commit ?? '');
  const then = await commitTree(pr.ws, (began && mergeBase(pr.ws, began, pr.fork.commit)) ?? pr.fork.commit);
  return (path) => pr.head.tree.get(path) === pr.fork.tree.get(path) && then.get(path) !== pr.fork.tree.get(path);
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
  const [blobs, isUpstream] = await Promise.all([
    blobsAt(pr.ws, pr.head.tree, [...paths, ...Object.keys(freeze.inline ?? {})]),
    movedUpstream(pr, ticket),
  ]);
  const later = worked.filter(
    (other) => (other.frozenBy?.ts ?? '') > (ticket.frozenBy?.ts ?? '') && other.snapshot.context.route !== 'adopted',
  );
  const ignored = new IgnoreRules(pr.ws);
  /** `fact` says what happened to the file. That is no fault where a later ticket was free to change it. */
  const remarkOn = (path: string, fact: string): Remark => {
    const mayWrite = ({ steps, snapshot }: WorkedTicket): boolean => {
      const scope = steps.at(-1)?.terms?.scope ?? [];
      return (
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
  const files = paths.flatMap((path) => {
    const blob = blobs.get(path);
    const asFrozen = path in freeze.rails ? isFrozenContent(blob, freeze.rails[path]) : blob === undefined;
    if (asFrozen || isUpstream(path) || later.some((other) => isAmendment(other) && holdsAsFrozen(other, path, blob)))
      return [];
    if (!blob && !pr.fork.tree.has(path) && ignored.ignoresFile(path))
      return warning(
        `${path} is a frozen rail of ${ticket.id}, but git ignores it, so it cannot be checked here.`,
        path,
      );
    return remarkOn(path, `${path} is a rail of ${ticket.id}, and was ${verbFor(pr, path)}`);
  });
  const inline = (await brokenInlineTests(freeze.inline, (path) => blobs.get(path))).map(({ path, names }) =>
    remarkOn(path, `${listFirst(names)} in ${path} is a rail of ${ticket.id}, and was changed or removed`),
  );
  return [...files, ...inline];
}
