// Rails come from the trusted base and, for tickets worked on this branch, from their recorded freeze.

import { type Change, diffLines } from 'diff';
import type { Freeze } from '../../../machines/vocabulary.ts';
import {
  commitOf,
  commitTree,
  Globs,
  git,
  IgnoreRules,
  isCache,
  isOurs,
  listFirst,
  mergeBase,
  readObjects,
  type Tree,
  upstreamOn,
} from '../../repo/index.ts';
import { brokenInlineTests, isFrozenContent, isVersionBump } from '../../tests/index.ts';
import { isCompleted } from '../../ticket/index.ts';
import { blobsAt, error, type PullRequest, type Remark, type WorkedTicket, warning } from './pull-request.ts';

// Takes the base branch's edits back out of a merged file, to see whether what remains is the frozen rail.
// A freeze holds only a hash, and after a rebase or a squash no commit holds the frozen text.

/** Bounds on the work for one file. Past them the answer is no. */
const MAX_EDIT_LENGTH = 2000;
const MAX_STEPS = 2000;

/** One way in which an edit can appear in the merged file, and the text from before it. */
interface Form {
  readonly now: string;
  readonly was: string;
}

/** Each run of changes in a diff, with the unchanged text on either side. */
function hunksOf(parts: readonly Change[]): (Form & { before: string; after: string })[] {
  const hunks = [{ now: '', was: '', before: '', after: '' }];
  for (const { added, removed, value } of parts) {
    const hunk = hunks.at(-1) as (typeof hunks)[number];
    if (added) hunk.now += value;
    else if (removed) hunk.was += value;
    else {
      hunk.after = value;
      hunks.push({ now: '', was: '', before: value, after: '' });
    }
  }
  return hunks.filter(({ now, was }) => now !== was);
}

/** What is left of two versions of a line without the words that they begin and end with. */
function differenceOf(was: string, now: string): Form {
  const [a = [], b = []] = [was, now].map((line): string[] => line.match(/\w+|\W/g) ?? []);
  const shorter = Math.min(a.length, b.length);
  let [start, end] = [0, 0];
  while (start < shorter && a[start] === b[start]) start++;
  while (start + end < shorter && a.at(-1 - end) === b.at(-1 - end)) end++;
  return { was: a.slice(start, a.length - end).join(''), now: b.slice(start, b.length - end).join('') };
}

/** The edits from `older` to `newer`, in order, each with the forms that it may have in `merged`. */
function editsOf(older: string, newer: string, merged: string): Form[][] | undefined {
  const lines = diffLines(older, newer, { maxEditLength: MAX_EDIT_LENGTH });
  return (
    lines &&
    hunksOf(lines).flatMap(({ now, was, before, after }): Form[][] => {
      // Whoever keeps both sides of a conflict may put a blank line between them.
      if (was === '') return [[now, `\n${now}`, `${now}\n`].map((text) => ({ now: text, was }))];
      if (now === '') {
        const above = before.slice(before.lastIndexOf('\n', before.length - 2) + 1);
        const below = after.slice(0, after.indexOf('\n') + 1);
        return [
          [
            { now: above, was: above + was },
            { now: below, was: was + below },
          ],
        ];
      }
      if (merged.includes(now)) return [[{ now, was }]];
      // Where both sides changed one line, such as an import, the base's part of it is a few words.
      const [old, fresh] = [was.split(/(?<=\n)/), now.split(/(?<=\n)/)];
      return fresh.map((line, index) => [differenceOf(old[index] ?? '', line)]);
    })
  );
}

/** Whether `merged` holds every edit from `older` to `newer`, and without them is a text that `isWanted`. */
export function unmergesTo(merged: string, older: string, newer: string, isWanted: (text: string) => boolean): boolean {
  const edits = editsOf(older, newer, merged);
  if (!edits) return false;
  let steps = 0;
  const search = (index: number, from: number, done: string): boolean => {
    if (++steps > MAX_STEPS) return false;
    const forms = edits[index];
    if (!forms) return isWanted(done + merged.slice(from));
    for (const { now, was } of forms.filter((form) => form.now !== '')) {
      for (let at = merged.indexOf(now, from); at >= 0 && steps <= MAX_STEPS; at = merged.indexOf(now, at + 1)) {
        if (search(index + 1, at + now.length, done + merged.slice(from, at) + was)) return true;
      }
    }
    // Both sides may have made the same edit, which then stays.
    return forms.some(({ now }) => merged.includes(now, from)) && search(index + 1, from, done);
  };
  return search(0, 0, '');
}

// Whether a file at HEAD is what a freeze recorded, alone or merged with what the base branch did to it.

/** How many of the base branch's changes to a file may have been merged into it since the freeze. */
const MAX_BASE_VERSIONS = 20;

const textOf = (bytes: Buffer | undefined): string => bytes?.toString('latin1').replaceAll('\r\n', '\n') ?? '';

/** What the file held on the base branch before each of its latest changes there, newest first. */
async function earlierVersions({ ws, fork }: PullRequest, path: string): Promise<Buffer[]> {
  const options = ['--format=', '--raw', '--no-abbrev', '--no-renames', '--first-parent', '-m'];
  const log = await git(ws, ['log', `-${MAX_BASE_VERSIONS}`, ...options, fork.commit, '--', `:(literal)${path}`]);
  const ids = [...log.matchAll(/^:\d+ \d+ (\w+) /gm)].map(([, id = '']) => id);
  const blobs = await readObjects(ws, ids);
  return ids.map((id) => blobs.get(id) ?? Buffer.alloc(0));
}

/** Whether `blob` is the frozen file plus the base branch's changes since `older`, and nothing else. */
export const isMergeOf = (blob: Buffer, hash: string | undefined, older?: Buffer, newer?: Buffer): boolean =>
  unmergesTo(textOf(blob), textOf(older), textOf(newer), (text) => isFrozenContent(Buffer.from(text, 'latin1'), hash));

/** `blob` is the file at HEAD. A path that the freeze does not list was frozen as absent. */
export async function holdsAsFrozen(pr: PullRequest, freeze: Freeze, path: string, blob?: Buffer): Promise<boolean> {
  const hash = freeze.rails[path];
  if (!blob || hash === undefined) return !blob && hash === undefined;
  if (isFrozenContent(blob, hash)) return true;
  const onBase = (await blobsAt(pr.ws, pr.fork.tree, [path])).get(path);
  if (!onBase) return false;
  // The frozen file may itself have reached the base branch, and been changed there.
  return (await earlierVersions(pr, path)).some(
    (older) => (blob.equals(onBase) && isFrozenContent(older, hash)) || isMergeOf(blob, hash, older, onBase),
  );
}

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
