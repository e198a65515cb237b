// A ticket's worktree: making it, installing in it, and committing its work. Each step can be repeated after a kill.

import { mkdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  AdlcError,
  blankRecord,
  branchOf,
  catching,
  changeRepo,
  changeWorktrees,
  commitFiles,
  commitMessage,
  commitOf,
  commitTree,
  currentBranch,
  describeEnding,
  fileNameOf,
  isCache,
  isInProgress,
  isOurs,
  isRunning,
  isSystemError,
  keepByDigest,
  loadSettings,
  lstat,
  oneLine,
  operationInProgress,
  PROCESS_TAG,
  readByDigest,
  readWorkRecord,
  runCommand,
  sha256,
  sharedPath,
  shellQuote,
  succeeded,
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
import { entriesAt, liveSessions, loadTicketState, STEP, type Ticket } from '../../ticket/index.ts';
import { findCredentials } from '../gates/credentials.ts';
import { waiverKeyOf } from '../gates/holds.ts';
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
  record: WorkRecord;

  constructor(home: Workspace, { id, title }: Ticket) {
    this.home = home;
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

/** If the branch already has the ticket's steps, the work began elsewhere (such as in CI) and continues from there. */
function requireOwnBranch(home: Workspace, id: string): void {
  const branch = branchOf(id);
  if (!entriesAt(home, branch, id).some(({ type }) => type === STEP))
    throw new AdlcError(`The branch ${branch} exists already, and holds no step of this ticket. Rename it.`);
}

export async function openWorktree(claim: Claim, start: string): Promise<Workspace> {
  const { home } = claim;
  const { id, path, stage } = claim.record;
  const ready = worktreeOf(home, claim.record);
  if (ready) return ready;
  const branch = branchOf(id);
  const exists = commitOf(home, `refs/heads/${branch}`) !== null;
  if (exists && !stage) requireOwnBranch(home, id);
  if (!stage && lstat(path)) throw new AdlcError(`${path} is in the way of the ticket's worktree. Move it.`);
  claim.update({ stage: 'added', leftovers: undefined, ...(!exists && { builtOn: [] }) });
  if (!workspaceAt(path, {}).gitDir) {
    // git still lists a worktree whose folder was deleted by hand. If there is none, this fails harmlessly.
    if (stage && !lstat(path)) await changeWorktrees(home, ['remove', path]).catch(() => {});
    const source = exists ? [path, branch] : ['--no-track', '-b', branch, path, start];
    await changeWorktrees(home, ['add', '--quiet', '--no-checkout', ...source]);
  }
  await changeRepo(workspaceAt(path, {}), ['reset', '--quiet', '--hard', '--no-recurse-submodules']);
  claim.update({ stage: 'filled' });
  return worktreeOf(home, claim.record) as Workspace;
}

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

/** What the person runs to bring `ref` into a ticket's branch. */
export const mergeCommand = ({ root }: Workspace, ref: string): string =>
  `git -C ${shellQuote(root)} merge ${shellQuote(ref)}`;

/** The files to commit. One that looks like credentials waits until the person has waived it. */
async function committable(worktree: Workspace, record: WorkRecord): Promise<string[]> {
  const files = await uncommittedWork(worktree, record);
  // Of our own files, only those that the model writes have not been screened.
  const present = files.flatMap(([path, entry]) =>
    entry === null || (isOurs(path) && !path.endsWith('.md')) ? [] : path,
  );
  const found = await findCredentials(worktree, await commitTree(worktree, commitOf(worktree, 'HEAD')), present);
  const waived = new Set(loadTicketState(worktree, record.id).snapshot.context.waivers.map(({ key }) => key));
  const held = new Set(found.filter((hold) => !waived.has(waiverKeyOf(hold) ?? '')).map(({ path }) => path));
  return files.map(([path]) => path).filter((path) => !held.has(path));
}

/** `place` describes the ticket's current state. */
export async function commitWork(worktree: Workspace, record: WorkRecord, place: string): Promise<void> {
  const paths = await committable(worktree, record);
  if (paths.length === 0) return;
  requireOnBranch(worktree, record.id);
  const title = oneLine(record.title);
  const code = paths.filter((path) => !isOurs(path));
  const facts = { id: record.id, title: code.length === 0 ? `Record the steps of "${title}"` : title, paths: code };
  await commitFiles(worktree, paths, commitMessage(worktree, { ...facts, trailers: [`ADLC-State: ${place}`] }));
}
