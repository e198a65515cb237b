// `accept --merge`. The ticket lands as one commit, so nothing that a worker wrote and removed again is in the history.
// That commit is made in a scratch worktree and judged in a clean copy, and the person's checkout only fast-forwards.

import { ticketMeta } from '../../../machines/snapshot.ts';
import { judgeCommit } from '../../proof/index.ts';
import {
  AdlcError,
  askGit,
  beginCall,
  branchOf,
  bullets,
  changeRepo,
  changeWorktrees,
  commitMessage,
  commitOf,
  currentBranch,
  GateRefusal,
  git,
  gitList,
  type Host,
  held,
  isAncestor,
  isInProgress,
  isOurs,
  isTrustRoot,
  joinBlocks,
  joinLines,
  listFirst,
  MergeConflict,
  mergeInto,
  messageOf,
  type Outcome,
  oneLine,
  operationInProgress,
  passed,
  readWorkRecord,
  remove,
  removeWorkRecord,
  requireCommit,
  requirePerson,
  shellQuote,
  uncommitted,
  undecided,
  type WorkRecord,
  type Workspace,
  workspaceAt,
  worktreeOf,
  writeWorkRecord,
} from '../../repo/index.ts';
import { describeTestHold } from '../../tests/index.ts';
import { type ActiveTicket, changeOf, loadTicketState, requireTicket } from '../../ticket/index.ts';
import { advance } from '../advance.ts';
import { accept } from '../decisions/acceptance.ts';
import { describePosition } from '../gates/gate-run.ts';
import { Claim, commitWork, mergeCommand, requireVacant, uncommittedWork } from './worktree.ts';

const hasLanded = (ws: Workspace, id: string): boolean => loadTicketState(ws, id).snapshot.hasTag('finished');

class Merge {
  readonly #host: Host;
  readonly #claim: Claim;
  readonly #worktree: Workspace;
  readonly #branch: string;
  readonly #target: string;
  readonly #head: string;
  readonly #scratch: string;
  #tested: string | undefined;

  constructor(host: Host, claim: Claim, worktree: Workspace, target: string) {
    this.#host = host;
    this.#claim = claim;
    this.#worktree = worktree;
    this.#branch = branchOf(claim.record.id);
    this.#target = target;
    this.#head = requireCommit(host.ws, 'HEAD');
    this.#scratch = `${claim.record.path}+merge`;
  }

  async removeScratch(): Promise<void> {
    // git knows it only if an earlier merge got as far as adding it.
    await changeWorktrees(this.#host.ws, ['remove', '--force', this.#scratch]).catch(() => remove(this.#scratch));
  }

  /** The commits of the branch that the target has under another id: where the ticket began, and tickets that landed. */
  async #landedCommits({ ticket, snapshot }: ActiveTicket): Promise<string[]> {
    const { ws } = this.#host;
    const format = '--format=%H %(trailers:key=ADLC-Ticket,valueonly,separator=%x20)';
    const log = await git(ws, ['log', '--topo-order', '--no-show-signature', format, `${this.#head}..${this.#branch}`]);
    const byTicket = Map.groupBy(log.matchAll(/^(\w+) (.+)$/gm), ([, , id = '']) => id);
    const landed = [...byTicket].flatMap(
      ([id, [latest]]) => (id !== ticket.id && hasLanded(ws, id) && latest?.[1]) || [],
    );
    // A slice begins on its parent's branch, which has not landed.
    const began = ticket.sliceOf === undefined && commitOf(ws, snapshot.context.base?.commit ?? '');
    return [...landed, ...(began ? [began] : [])].filter((commit) => !isAncestor(ws, commit, this.#head));
  }

  async #commit(tree: string, parents: readonly string[], message: string, isSigned = false): Promise<string> {
    const { ws } = this.#host;
    // Unlike `git commit`, this command does not read the setting.
    const signs = isSigned && askGit(ws.root, ['config', '--bool', 'commit.gpgSign']) === 'true';
    const args = [
      'commit-tree',
      ...(signs ? ['-S'] : []),
      ...[...new Set(parents)].flatMap((parent) => ['-p', parent]),
      tree,
    ];
    return (await git(ws, args, { input: message, write: { isSigned } })).trim();
  }

  async #mergeInScratch(isFinal: boolean): Promise<string> {
    const { ws } = this.#host;
    const { record } = this.#claim;
    const active = requireTicket(this.#worktree, record.id);
    await commitWork(this.#worktree, record, ticketMeta(active.snapshot).pill);
    await this.removeScratch();
    // As parents of a commit that is thrown away, they tell git what not to merge again.
    const start = await this.#commit(
      `${this.#head}^{tree}`,
      [this.#head, ...(await this.#landedCommits(active))],
      'Start',
    );
    await changeWorktrees(ws, ['add', '--quiet', '--detach', this.#scratch, start]);
    const scratch = workspaceAt(this.#scratch, ws.env, ws.key);
    await mergeInto(scratch, this.#branch, `Merge ${this.#branch}`).catch((error) => {
      throw error instanceof MergeConflict ? new GateRefusal(`${error.message} ${this.#wayOn()}`) : error;
    });
    const { paths } = await changeOf(this.#worktree, active);
    const message = commitMessage(this.#host.ws, { id: record.id, title: active.ticket.title, paths });
    return this.#commit(`${requireCommit(scratch, 'HEAD')}^{tree}`, [this.#head], message, isFinal);
  }

  #wayOn(): string {
    return `Bring ${this.#target} in with \`${mergeCommand(this.#worktree, this.#target)}\`; then \`adlc-pi work\` checks the ticket again.`;
  }

  /** The commands run code that a model wrote, so they have no authority. */
  async #test(commit: string): Promise<void> {
    const endCall = beginCall(this.#worktree);
    const toJudge = { head: commit, base: this.#head, ticket: this.#claim.record.id };
    const { holds, remarks } = await judgeCommit(this.#host, toJudge).finally(endCall);
    // On a forge a trust root needs a second person's approval. Here the person's waiver at the P4 gate does.
    const { waivers } = requireTicket(this.#worktree, toJudge.ticket).snapshot.context;
    const isWaived = (path: string): boolean => isTrustRoot(path) && waivers.some(({ key }) => key === `stray:${path}`);
    const errors = remarks.filter(({ level, file = '' }) => level === 'error' && !isWaived(file));
    const faults = [...holds.map(describeTestHold), ...errors.map(({ text }) => text)];
    if (faults.length > 0) throw new GateRefusal(`The merged tree fails.\n${bullets(faults)}\n${this.#wayOn()}`);
    this.#tested = commit;
  }

  /** Throws unless the merge is clean, passes its tests, and leaves the person's uncommitted files alone. */
  async check(): Promise<void> {
    const commit = await this.#mergeInScratch(false);
    await this.#requireRoom(commit);
    await this.#test(commit);
  }

  #changed(from: string, to: string): Promise<string[]> {
    return gitList(this.#host.ws, ['diff-tree', '-r', '-z', '--name-only', from, to]);
  }

  async #requireRoom(commit: string): Promise<void> {
    const { ws } = this.#host;
    const incoming = new Set(await this.#changed(this.#head, commit));
    const clashes = (await uncommitted(ws, this.#head)).flatMap(([path]) => (incoming.has(path) ? path : []));
    if (clashes.length > 0)
      throw new GateRefusal(
        `The merge would change ${listFirst(clashes)}, where you have uncommitted work. Commit or stash it.`,
      );
  }

  async make(): Promise<void> {
    const { ws } = this.#host;
    const commit = await this.#mergeInScratch(true);
    // The acceptance has added only to the record since the check, so the tests need not run again.
    const isTested = this.#tested && (await this.#changed(this.#tested, commit)).every(isOurs);
    await this.#requireRoom(commit);
    if (!isTested) await this.#test(commit);
    if (currentBranch(ws) !== this.#target || commitOf(ws, 'HEAD') !== this.#head)
      throw new GateRefusal('Your checkout moved to another commit meanwhile. Run the command again.');
    const flags = ['--quiet', '--ff-only', '--no-autostash', '--no-overwrite-ignore'];
    await changeRepo(ws, ['merge', ...flags, commit], { isSigned: true, runsHooks: true });
  }
}

/** Nothing watches a ticket's files once it is done. */
async function isAsAccepted(worktree: Workspace, id: string): Promise<boolean> {
  const active = requireTicket(worktree, id);
  return (await changeOf(worktree, active)).revision === active.snapshot.context.green;
}

/** Removes the worktree and the branch of a ticket that has landed, unless they hold later work. Returns what was kept. */
async function tidyUp(home: Workspace, record: WorkRecord): Promise<string> {
  const [branch, worktree] = [branchOf(record.id), worktreeOf(home, record)];
  if (worktree) {
    await requireVacant(worktree);
    const isMerged = currentBranch(worktree) === branch && (await isAsAccepted(worktree, record.id));
    if (!isMerged || (await uncommittedWork(worktree, record)).length > 0)
      return `${record.path} holds work that is not merged, so it is kept.`;
    // The record says first that the branch may go, since a killed run can no longer ask the worktree.
    writeWorkRecord(home, { ...record, landed: requireCommit(home, branch) });
    await changeWorktrees(home, ['remove', '--force', record.path]);
  }
  if (commitOf(home, branch) === readWorkRecord(home, record.id)?.landed)
    await git(home, ['branch', '--quiet', '--delete', '--force', branch], { write: {} });
  removeWorkRecord(home, record.id);
  return '';
}

/** `host` is the person's checkout. */
export async function acceptAndMerge(host: Host, id: string): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'merge a ticket');
  const record = readWorkRecord(ws, id);
  const worktree = worktreeOf(ws, record);
  const lastStep = (place: Workspace): string | undefined => loadTicketState(place, id).steps.at(-1)?.id;
  const target = currentBranch(ws);
  const merged = async (): Promise<Outcome> =>
    passed(
      joinLines(
        `${id} is accepted, and merged into ${target}.`,
        record && (await tidyUp(ws, readWorkRecord(ws, id) ?? record).catch(messageOf)),
      ),
    );
  // An earlier run may have been killed after the merge.
  const isElsewhere = worktree?.root !== ws.root && (!worktree || lastStep(worktree) === lastStep(ws));
  if (
    isElsewhere &&
    hasLanded(ws, id) &&
    (record || (await uncommitted(ws, commitOf(ws, 'HEAD'))).every(([path]) => !isOurs(path)))
  )
    return merged();
  if (!record || !worktree)
    throw new AdlcError(
      `${id} has no worktree of \`adlc-pi work\` to merge. \`accept --commit\` commits a ticket here.`,
    );
  if (!target || worktree.root === ws.root || isInProgress(operationInProgress(ws)))
    throw new AdlcError(
      'Run this in your own checkout, on the branch to merge into, with no merge or rebase unfinished.',
    );
  // A copy would read `signal`, which makes the terminal catch Ctrl-C while the person is still being asked.
  const there = Object.create(host, { ws: { value: worktree } }) as Host;
  const unmerged = record.builtOn.filter((base) => !hasLanded(ws, base));
  const { ticket, snapshot } = requireTicket(worktree, id);
  const isAccepted = snapshot.context.accepted !== null;
  if (unmerged.length > 0) return held(`${id} is built on ${listFirst(unmerged)}, which must be merged first.`);

  const claim = new Claim(ws, ticket);
  const merge = new Merge(host, claim, worktree, target);
  let isChosen = isAccepted;
  const check = async (): Promise<void> => {
    isChosen = true;
    await merge.check();
  };
  try {
    if (
      isAccepted &&
      !(await person?.confirm(`Merge "${oneLine(ticket.title, 80)}" into ${target}?`, 'It is accepted.'))
    )
      return undecided(host, 'Not merged', `accept --ticket ${shellQuote(id)} --merge`);
    const first = { label: `Accept and merge into ${target}`, check };
    const accepted = isAccepted ? passed('') : await accept(there, { ticket: id, first });
    if (!accepted.ok || !isChosen) return accepted;
    const isDone = (): boolean => requireTicket(worktree, id).snapshot.hasTag('finished');
    const completed = isDone() ? passed('') : await advance(there, { ticket: id, only: 'distill' });
    if (!isDone()) return held(joinBlocks(completed.text, 'Not merged. `adlc-pi work` takes it up; then merge again.'));
    if (!(await isAsAccepted(worktree, id)))
      throw new GateRefusal(
        `The code in ${worktree.root} has changed since it was accepted. \`adlc-pi reopen\` checks it again.`,
      );
    await merge.make();
    return await merged();
  } catch (error) {
    if (!(error instanceof GateRefusal)) throw error;
    return held(`${error.message}\nNothing was merged. ${describePosition(requireTicket(worktree, id))}`);
  } finally {
    await merge.removeScratch();
    if (readWorkRecord(ws, id)) claim.release();
  }
}
