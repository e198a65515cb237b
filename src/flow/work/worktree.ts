// A ticket's worktree, which is a repository of its own: making it, installing in it, and committing its work.
// Each step can be repeated after a kill.

import { cpSync, mkdirSync, realpathSync, renameSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  AdlcError,
  abortMerge,
  askGit,
  blankRecord,
  branchOf,
  catching,
  changeRepo,
  commitFiles,
  commitMessage,
  commitOf,
  commitTree,
  createBareClone,
  createClone,
  currentBranch,
  describeEnding,
  fileNameOf,
  fillSubmodules,
  findTrunk,
  GateRefusal,
  git,
  gitDirAt,
  isAncestor,
  isCache,
  isInProgress,
  isOurs,
  isOwnMerge,
  isRunning,
  isSystemError,
  keepByDigest,
  listFirst,
  listNames,
  loadSettings,
  lstat,
  mergeBase,
  oneLine,
  operationInProgress,
  PROCESS_TAG,
  readByDigest,
  readWorkLog,
  readWorkRecord,
  refreshClone,
  remove,
  requireCommit,
  runCommand,
  sha256,
  sharedPath,
  shareStateWith,
  succeeded,
  type Tree,
  ticketTrailer,
  uncommitted,
  type WorkRecord,
  type Workspace,
  withLock,
  workFile,
  workspaceAt,
  worktreeOf,
  writeWorkRecord,
} from '../../repo/index.ts';
import { setupCommandOf } from '../../tests/index.ts';
import {
  type ActiveTicket,
  changeOf,
  isInSubmodule,
  liveSessions,
  loadTicketState,
  requireTicket,
  type Ticket,
} from '../../ticket/index.ts';
import { findCredentials } from '../gates/credentials.ts';
import { waiverKeyOf } from '../gates/holds.ts';
import { firstSummary, latestSummary } from '../summary.ts';
import {
  branchTip,
  checkedOutRef,
  publish,
  readFooting,
  recoverFooting,
  remoteTips,
  stepIdsAt,
  updateFooting,
} from './branch.ts';
import type { Log } from './worker.ts';

// Taking a ticket, so that no other driver and no merge works on it meanwhile. A claim ends with its process.

/** Outside the checkout, where its test runner, editor and `git clean` do not find it. */
function folderFor(ws: Workspace, id: string): string {
  const data = ws.env.XDG_DATA_HOME || join(ws.env.HOME || homedir(), '.local', 'share');
  const parent = join(data, 'adlc-pi', 'work', `${basename(ws.root)}-${sha256(sharedPath(ws)).slice(0, 8)}`);
  mkdirSync(parent, { recursive: true });
  return join(realpathSync.native(parent), fileNameOf(id));
}

export const isClaimed = (record: WorkRecord | undefined): boolean => isRunning(record?.owner ?? '');

export class Claim {
  /** The person's checkout. */
  readonly home: Workspace;
  readonly ticket: Ticket;
  record: WorkRecord;

  constructor(home: Workspace, ticket: Ticket) {
    const { id, title } = ticket;
    this.home = home;
    this.ticket = ticket;
    this.record = withLock(workFile(home, id, 'lock'), () => {
      const known = readWorkRecord(home, id);
      if (isClaimed(known))
        throw new AdlcError(`Another adlc-pi (process ${known?.owner?.split('-')[0]}) is working on ${id}.`);
      const path = known?.stage ? known.path : folderFor(home, id);
      const record = { ...blankRecord(id, title), ...known, title, path, checkout: home.root, owner: PROCESS_TAG };
      writeWorkRecord(home, record);
      return record;
    });
  }

  update(fields: Partial<WorkRecord>): WorkRecord {
    this.record = { ...this.record, ...fields };
    writeWorkRecord(this.home, this.record);
    return this.record;
  }

  /** False if the release cannot be written, as on a full disk. The claim then lasts until this process ends. */
  release(fields: Partial<WorkRecord> = {}): boolean {
    return catching(isSystemError, () => this.update({ ...fields, owner: undefined })) !== undefined;
  }
}

const VACATE_MS = 3000;

type Files = [path: string, entry: string | null][];

/** The branch on which the ticket was worked before, here or on another machine. The latest one counts. */
function earlierWork({ home, record: { id, stage } }: Claim): string | undefined {
  const [local, known] = [branchTip(home, id), new Set(stepIdsAt(home, 'HEAD', id))];
  if (local && !stage && stepIdsAt(home, local, id).length === 0)
    throw new AdlcError(`The branch ${branchOf(id)} exists already, and holds no step of this ticket. Rename it.`);
  const isAhead = (ref: string): boolean => stepIdsAt(home, ref, id).some((step) => !known.has(step));
  const merged = findTrunk(home)?.refs.find(isAhead);
  if (merged) throw new AdlcError(`${merged.replace(/^refs\/\w+\//, '')} has its work already. Pull or merge that.`);
  return (
    remoteTips(home, id).find((tip) => isAhead(tip) && (!local || isAncestor(home, local, tip))) ?? local ?? undefined
  );
}

async function createWorktree(claim: Claim, start: string): Promise<Workspace> {
  const { home, ticket } = claim;
  const { id, path, stage } = claim.record;
  const earlier = earlierWork(claim);
  if (!stage && lstat(path)) throw new AdlcError(`${path} is in the way of the ticket's worktree. Move it.`);
  if (stage !== 'added' && lstat(path)) throw new AdlcError(`${path} is no repository any more. Move it away.`);
  claim.update({ stage: 'added', leftovers: undefined });
  remove(path);
  const commit = earlier ?? requireCommit(home, start);
  const worktree = await createClone(home, path, commit, branchOf(id));
  const { published = [], kept = [] } = (earlier && readFooting(home, id)) || {};
  const parent = typeof ticket.sliceOf === 'string' ? readFooting(home, ticket.sliceOf) : undefined;
  const follows = askGit(home.root, ['rev-parse', '--symbolic-full-name', start])?.match(/^refs\/.*/)?.[0];
  const footing = earlier
    ? {
        ...(await recoverFooting(home, worktree, id, parent ? parent.follows : follows)),
        kept: published.includes(earlier) ? kept : [earlier],
      }
    : parent
      ? { follows: parent.follows, trunk: mergeBase(worktree, commit, parent.trunk), tickets: {}, kept: [commit] }
      : { follows: follows ?? checkedOutRef(home), trunk: commit, tickets: {}, kept: [] };
  const { tickets } = updateFooting(home, id, { ...footing, published, tried: undefined });
  claim.update({ stage: 'filled', builtOn: Object.keys(tickets) });
  return worktree;
}

/** Version 0.2.0 made linked worktrees. The repository is made beside one, and then takes the place of its link. */
async function unlink(claim: Claim, staged: string): Promise<void> {
  const { home } = claim;
  const { id, path } = claim.record;
  const linked = workspaceAt(path, home.env, home.key);
  await requireVacant(linked);
  requireOnBranch(linked, id);
  const [tip, gitDir] = [requireCommit(linked, 'HEAD'), linked.gitDir ?? ''];
  updateFooting(home, id, { ...(await recoverFooting(home, linked, id)), published: [tip] });
  remove(staged);
  await createBareClone(linked, staged, tip, branchOf(id));
  for (const name of listNames(gitDir).filter((each) => /^(adlc-pi|index|sharedindex\..*)$/.test(each)))
    cpSync(join(gitDir, name), join(staged, '.git', name), { recursive: true, preserveTimestamps: true });
  remove(join(path, '.git'));
  remove(gitDir);
}

/** `start` is where a ticket begins that has no branch yet. If it names a branch, the ticket follows that one. */
export async function openWorktree(claim: Claim, start: string): Promise<Workspace> {
  const { home } = claim;
  const { id, path, stage } = claim.record;
  const [dotGit, staged] = [join(path, '.git'), `${path}+new`];
  if (stage !== 'added' && lstat(dotGit)?.isFile()) await unlink(claim, staged);
  if (!lstat(dotGit) && lstat(path) && gitDirAt(staged)) renameSync(join(staged, '.git'), dotGit);
  // git still lists a linked worktree whose folder is gone, and keeps its branch from moving.
  if (stage === 'added' || (stage && !lstat(path))) await forgetLinkedWorktree(home, path);
  const known = worktreeOf(home, claim.record);
  if (known) await refreshClone(home, known, branchOf(id));
  else await createWorktree(claim, start);
  const worktree = worktreeOf(home, claim.record) as Workspace;
  shareStateWith(home, worktree);
  if (isOwnMerge(worktree, operationInProgress(worktree).mergeHead)) await abortMerge(worktree);
  if (lstat(staged)) {
    await fillSubmodules(home, worktree);
    const message = (paths: readonly string[]): string => commitMessage(worktree, { ...claim.record, paths });
    await publish(worktree, claim.record, { message, isForced: true });
    remove(staged);
  }
  return worktree;
}

/** Fails harmlessly where git knows of none. */
export const forgetLinkedWorktree = (home: Workspace, path: string): Promise<void> =>
  changeRepo(home, ['worktree', 'remove', '--force', path]).catch(() => {});

/** The command is read from the person's checkout, since that is where they would fix it. */
export async function install(home: Workspace, folder: string, log: Log, signal?: AbortSignal): Promise<void> {
  const command = setupCommandOf(home);
  if (!command) return;
  const { timeoutSeconds } = loadSettings(home);
  const result = await runCommand(command, { cwd: folder, timeoutSeconds, signal, env: { ADLC_CHECKOUT: home.root } });
  log('setup', `${command}\n${result.output}`);
  const said = oneLine(result.output.trim().slice(-300), 300);
  if (!succeeded(result))
    throw new AdlcError(`The install step (work.setup) failed: ${describeEnding(result)}. ${said}`);
}

export async function noteLeftovers(worktree: Workspace): Promise<string> {
  const files = await uncommitted(worktree, commitOf(worktree, 'HEAD'));
  return keepByDigest(
    worktree,
    files.filter(([path]) => !isOurs(path)),
  );
}

export async function uncommittedWork(worktree: Workspace, { leftovers = '' }: WorkRecord): Promise<Files> {
  const left = new Map(readByDigest<Files>(worktree, leftovers));
  const files = await uncommitted(worktree, commitOf(worktree, 'HEAD'));
  return files.filter(([path, entry]) => left.get(path) !== entry && !isCache(path));
}

/** Waits in case the worker of a killed driver is still shutting down. */
export async function requireVacant(worktree: Workspace): Promise<void> {
  for (const deadline = Date.now() + VACATE_MS; liveSessions(worktree).length > 0; await sleep(100))
    if (Date.now() > deadline) throw new AdlcError(`A pi session is open in ${worktree.root}. End it first.`);
}

export function requireOnBranch(worktree: Workspace, id: string): void {
  if (isInProgress(operationInProgress(worktree)))
    throw new AdlcError(`A merge or rebase is unfinished in ${worktree.root}. Finish it there.`);
  if (currentBranch(worktree) !== branchOf(id))
    throw new AdlcError(`${worktree.root} is no longer on ${branchOf(id)}. Switch back there.`);
}

/** Those of `paths` that look like credentials, and that the person has not waived. */
async function credentialsIn(
  worktree: Workspace,
  id: string,
  before: Tree,
  paths: readonly string[],
): Promise<Set<string>> {
  const found = await findCredentials(worktree, before, paths);
  const waived = new Set(loadTicketState(worktree, id).snapshot.context.waivers.map(({ key }) => key));
  return new Set(found.filter((hold) => !waived.has(waiverKeyOf(hold) ?? '')).map(({ path }) => path));
}

/** Credentials that the model has committed itself become uncommitted again, so that they do not reach the branch. */
async function uncommitCredentials(worktree: Workspace, id: string): Promise<void> {
  if (readWorkLog(worktree, [id], 0).commits.size === 0) return;
  const { baseline, paths, tree } = await changeOf(worktree, requireTicket(worktree, id));
  const held = await credentialsIn(
    worktree,
    id,
    baseline.tree,
    paths.filter((path) => tree.has(path)),
  );
  if (held.size === 0) return;
  const none = `0 ${requireCommit(worktree, 'HEAD').replace(/./g, '0')}`;
  const input = [...held].map((path) => `${baseline.tree.get(path)?.replace(':', ' ') ?? none}\t${path}\0`).join('');
  await git(worktree, ['update-index', '-z', '--index-info'], { input, write: {} });
  await changeRepo(worktree, ['commit', '--quiet', '--allow-empty', '--message=Leave credentials out']);
}

/** The files to commit. One that looks like credentials waits until the person has waived it. */
async function committable(worktree: Workspace, record: WorkRecord): Promise<string[]> {
  const files = await uncommittedWork(worktree, record);
  // Of our own files, only those that the model writes have not been screened.
  const present = files.flatMap(([path, entry]) =>
    entry === null || (isOurs(path) && !path.endsWith('.md')) ? [] : path,
  );
  const held = await credentialsIn(worktree, record.id, await commitTree(worktree, 'HEAD'), present);
  return files.map(([path]) => path).filter((path) => !held.has(path));
}

/** What was tested and reviewed must be what goes out, and the ticket's branch cannot hold a submodule's files. */
export async function requireWholeOnBranch(worktree: Workspace, active: ActiveTicket): Promise<void> {
  const change = await changeOf(worktree, active);
  const left = change.paths.filter((path) => isInSubmodule(change, path));
  if (left.length > 0)
    throw new GateRefusal(
      `It changes ${listFirst(left)} inside a submodule, which its branch cannot hold. Take that from ${worktree.root} to the submodule's own repository, and send the ticket back to do without it.`,
    );
}

/** A commit that follows others on a pull request says what it answers. */
function titleOfCommit(worktree: Workspace, { id, title }: WorkRecord, changed: readonly string[]): string {
  if (changed.length === 0) return `Record the steps of "${oneLine(title)}"`;
  const { steps } = loadTicketState(worktree, id);
  const back = steps.findLast(({ event }) => event.type.startsWith('pull.') || 'heard' in event)?.event.type;
  if (!back) return firstSummary(steps)?.subject || oneLine(title);
  const usual =
    back === 'pull.checksFailed'
      ? 'Fix the failing checks'
      : back === 'pull.outdated'
        ? 'Bring the branch up to date'
        : 'Answer the review';
  return latestSummary(steps)?.subject || usual;
}

/** Commits in the worker's repository, and brings the ticket's branch up to that. `place` describes its state. */
export async function commitWork(worktree: Workspace, record: WorkRecord, place: string): Promise<void> {
  const { id } = record;
  requireOnBranch(worktree, id);
  await uncommitCredentials(worktree, id);
  const paths = await committable(worktree, record);
  if (paths.length > 0) await commitFiles(worktree, paths, `${place}\n\n${ticketTrailer(id)}\n`);
  await publish(worktree, record, {
    message: (changed) => {
      return commitMessage(worktree, {
        id,
        title: titleOfCommit(worktree, record, changed),
        paths: changed,
        trailers: [`ADLC-State: ${place}`],
      });
    },
  });
}
