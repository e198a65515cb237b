// Accept and commit: the ticket's files and its record, and none of the person's other changes.
// The request is noted before anything is done, so that running the verb again finishes it after any failure or kill.

import { randomUUID } from 'node:crypto';
import {
  AdlcError,
  askGit,
  beginCall,
  codeChanges,
  commitMessage,
  commitOf,
  commitPaths,
  commitTree,
  currentBranch,
  evidenceDirOf,
  FINDINGS,
  fenced,
  git,
  type Host,
  isBadInput,
  isInProgress,
  isText,
  isWithin,
  joinLines,
  LENS_NOTES,
  LESSONS,
  listFirst,
  localPath,
  messageOf,
  oneLine,
  operationInProgress,
  ownWorkRecord,
  ROOT_LEDGER,
  readLocal,
  remove,
  requireFreeIndex,
  SEGMENTS,
  shellQuote,
  specPathOf,
  ticketTrailer,
  uncommitted,
  updateIndexFor,
  type Workspace,
  workTree,
  writeLocal,
} from '../repo/index.ts';
import { type ActiveTicket, changeOf, idsWithSlices, storePaths } from '../ticket/index.ts';
import { latestSummary } from './summary.ts';
import { publish } from './work/branch.ts';

/** git, or a hook, said no. */
class CommitRefusal extends AdlcError {}

const REQUESTS = 'commit-requests.json';

/** A commit that the person has asked for. */
export interface AskedCommit {
  readonly ticket: string;
  readonly branch: string | null;
  /** HEAD at the latest attempt. */
  readonly head: string | null;
  readonly message: string;
  /** The candidate's uncommitted files as they were accepted. Null is a file that is gone. */
  readonly accepted: Readonly<Record<string, string | null>>;
  /** The same files as the latest attempt left them. Null while its hooks may be rewriting them. */
  readonly left: Readonly<Record<string, string | null>> | null;
  /** The commit is made, and the index knows of it. */
  readonly isMade?: boolean;
}

const requests = (ws: Workspace): AskedCommit[] => readLocal<AskedCommit[]>(ws, REQUESTS) ?? [];

/** The ticket's, or else the latest one on this branch. */
export const commitRequest = (ws: Workspace, id?: string): AskedCommit | undefined =>
  requests(ws).findLast(({ ticket, branch }) => (id === undefined ? branch === currentBranch(ws) : ticket === id));

const pendingCommit = (ws: Workspace, id: string): AskedCommit | undefined =>
  requests(ws).find(({ ticket, isMade }) => ticket === id && !isMade);

export const isCommitPending = (ws: Workspace, id: string): boolean => pendingCommit(ws, id) !== undefined;

function note(ws: Workspace, id: string, request: AskedCommit | undefined): void {
  const others = requests(ws).filter(({ ticket, isMade }) => ticket !== id && !isMade);
  writeLocal(ws, REQUESTS, request ? [...others, request] : others);
}

/** A new acceptance takes the place of what was asked for at an earlier one. */
export const forgetCommit = (ws: Workspace, id: string): void => commitRequest(ws, id) && note(ws, id, undefined);

export async function messageFor(ws: Workspace, active: ActiveTicket, message?: string): Promise<string> {
  const { id } = active.ticket;
  const title = latestSummary(active.steps)?.subject || active.ticket.title;
  return commitMessage(ws, { id, title, message, paths: (await changeOf(ws, active)).paths });
}

/** `message` is the person's own. A request that is noted already keeps its files. */
export async function requestCommit(ws: Workspace, active: ActiveTicket, message?: string): Promise<AskedCommit> {
  const { id } = active.ticket;
  const earlier = pendingCommit(ws, id);
  if (earlier && message === undefined) return earlier;
  const { uncommitted: paths, onDisk } = await changeOf(ws, active);
  const accepted = Object.fromEntries(paths.map((path) => [path, onDisk.get(path) ?? null]));
  const pending = {
    ...(earlier ?? { ticket: id, branch: currentBranch(ws), head: commitOf(ws, 'HEAD'), accepted, left: accepted }),
    message: await messageFor(ws, active, message),
  };
  note(ws, id, pending);
  return pending;
}

/** A slice is built to its parent's spec, and a parent answers for its slices. */
function recordOf(ws: Workspace, active: ActiveTicket): string[] {
  const family = [...idsWithSlices(active), active.ticket.sliceOf].filter(isText);
  const own = family.flatMap((member) => [specPathOf(member), evidenceDirOf(member)]);
  return [...storePaths(ws), ...own, ROOT_LEDGER, SEGMENTS, FINDINGS, LESSONS, LENS_NOTES];
}

/** The commit that an earlier attempt made, if it got that far. */
function commitMadeFor(ws: Workspace, { ticket, head }: AskedCommit): string | undefined {
  const [next] =
    askGit(ws.root, ['rev-list', '--reverse', '--first-parent', head ? `${head}..HEAD` : 'HEAD'])?.split('\n') ?? [];
  if (!next || commitOf(ws, `${next}^`) !== head) return undefined;
  return askGit(ws.root, ['cat-file', 'commit', next])?.split('\n').includes(ticketTrailer(ticket)) ? next : undefined;
}

async function filesNow(ws: Workspace, { accepted }: AskedCommit): Promise<AskedCommit['accepted']> {
  const tree = await workTree(ws);
  return Object.fromEntries(Object.keys(accepted).map((path) => [path, tree.get(path) ?? null]));
}

const differing = (a: AskedCommit['accepted'], b: AskedCommit['accepted']): string[] =>
  Object.keys(a).filter((path) => a[path] !== b[path]);

/** Undefined where all of it is committed already. Throws where no commit is made. */
async function makeCommit(
  { ws, signal }: Host,
  active: ActiveTicket,
  pending: AskedCommit,
): Promise<string | undefined> {
  const { ticket, message, accepted, left } = pending;
  const record = recordOf(ws, active);
  const paths = (await uncommitted(ws, commitOf(ws, 'HEAD')))
    .map(([path]) => path)
    .filter((path) => Object.hasOwn(accepted, path) || record.some((root) => isWithin(path, root)));
  if (paths.length === 0) return undefined;
  if (isInProgress(operationInProgress(ws))) throw new AdlcError('git is in the middle of a merge or rebase.');
  let files = await filesNow(ws, pending);
  const edited = left ? differing(left, files) : [];
  if (edited.length > 0)
    throw new AdlcError(
      `${listFirst(edited)} changed after you accepted. Undo that, or have it checked: adlc-pi reopen --ticket ${shellQuote(ticket)}`,
    );
  await requireFreeIndex(ws);
  const attempt = { ...pending, head: commitOf(ws, 'HEAD') };
  for (let isFirstTry = true; ; isFirstTry = false) {
    note(ws, ticket, { ...attempt, left: null });
    const [endCall, indexFile] = [beginCall(ws), localPath(ws, 'commit', randomUUID())];
    const refusal = await commitPaths(ws, { paths, message, indexFile, signal }).catch(messageOf).finally(endCall);
    if (refusal === undefined) return commitOf(ws, 'HEAD') ?? undefined;
    // The git of an attempt that was killed may have gone on, and got there first.
    const made = commitMadeFor(ws, attempt);
    if (made) return made;
    const now = await filesNow(ws, pending);
    note(ws, ticket, { ...attempt, left: now });
    // Many hooks fail because they have mended a file, and pass the next time.
    if (!isFirstTry || differing(files, now).length === 0) throw new CommitRefusal(refusal);
    files = now;
  }
}

async function describeCommit(ws: Workspace, pending: AskedCommit, commit: string): Promise<string> {
  const [before, after] = await Promise.all([commitTree(ws, commitOf(ws, `${commit}^`)), commitTree(ws, commit)]);
  const { accepted } = pending;
  const rewritten = new Set([
    ...differing(accepted, await filesNow(ws, pending)),
    ...codeChanges(ws, before, after).filter((path) => accepted[path] !== (after.get(path) ?? null)),
  ]);
  const left = (await uncommitted(ws, commit)).map(([path]) => path).filter((path) => !rewritten.has(path));
  return joinLines(
    currentBranch(ws) === null && 'HEAD is detached, so it is on no branch: `git switch -c <name>` keeps it.',
    rewritten.size > 0 &&
      `A git hook changed or added ${listFirst([...rewritten])} after you accepted, so look at that.`,
    left.length > 0 && `Not the ticket's, and left as it was: ${listFirst(left)}`,
  );
}

/** Returns what happened, in words. The acceptance stands either way; `isCommitPending` tells whether more is to do. */
export async function commitTicket(host: Host, active: ActiveTicket): Promise<string> {
  const { ws } = host;
  const pending = await requestCommit(ws, active);
  host.progress?.(['Committing, with the project’s hooks…']);
  const again = `\`adlc-pi accept --commit --ticket ${shellQuote(pending.ticket)}\``;
  let commit = commitMadeFor(ws, pending);
  const said = async (made: string): Promise<string> =>
    `Committed as ${oneLine(await git(ws, ['log', '-1', '--no-show-signature', '--format=%h (%s)', made]))}`;
  try {
    commit ??= await makeCommit(host, active, pending);
    if (commit) await updateIndexFor(ws, commit);
  } catch (error) {
    if (!isBadInput(error)) throw error;
    if (commit)
      return `${await said(commit)}, but git's index does not know of it yet: ${messageOf(error)}\nRun ${again} before you commit anything else.`;
    return error instanceof CommitRefusal
      ? `The commit was refused, so the files are left uncommitted.\n${fenced('What git said', error.message)}\nOnce that is mended, run ${again}. --message gives it another message.`
      : `Nothing was committed: ${messageOf(error)}\nTo commit, run ${again}.`;
  } finally {
    host.progress?.([]);
  }
  const record = ownWorkRecord(ws);
  if (record) await publish(ws, record, { message: () => pending.message, isSigned: true });
  note(ws, pending.ticket, { ...pending, isMade: true });
  if (!commit) return `All of ${pending.ticket} is committed already.`;
  remove(localPath(ws, 'commit'));
  return joinLines(`${await said(commit)}.`, await describeCommit(ws, pending, commit));
}
