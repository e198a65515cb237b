// `accept --merge`. The merge is made and tested in a scratch worktree, and the person's checkout only fast-forwards.

import { ticketMeta } from '../../machines/snapshot.ts';
import { AdlcError, GateRefusal, messageOf } from '../base/errors.ts';
import { remove } from '../base/files.ts';
import { describeEnding, runCommand, succeeded } from '../base/run-command.ts';
import { joinBlocks, joinLines, listFirst, oneLine, shellQuote } from '../base/text.ts';
import { commitOf, currentBranch, gitList, isAncestor, requireCommit } from '../git/git.ts';
import { isInProgress, operationInProgress } from '../git/operation.ts';
import { uncommitted } from '../git/tree.ts';
import { changeRepo, changeWorktrees, MergeConflict, mergeInto } from '../git/worktree.ts';
import { accept } from '../lifecycle/acceptance.ts';
import { advance } from '../lifecycle/advance.ts';
import { describePosition } from '../lifecycle/gate-text.ts';
import { testCommandOf } from '../runners/test-command.ts';
import { scan } from '../state/change.ts';
import { requireTicket } from '../state/ticket-state.ts';
import { beginCall, requirePerson } from '../workspace/authority.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import { isOurs } from '../workspace/layout.ts';
import { loadSettings } from '../workspace/settings.ts';
import { branchOf, readWorkRecord, removeWorkRecord, workFile, worktreeOf } from '../workspace/work-records.ts';
import { type Workspace, workspaceAt } from '../workspace/workspace.ts';
import { Claim } from './claim.ts';
import { logTo } from './log.ts';
import { commitWork, install, mergeCommand, requireVacant, uncommittedWork } from './worktree.ts';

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

  async #mergeInScratch(isFinal: boolean): Promise<string> {
    const { ws } = this.#host;
    const { record } = this.#claim;
    await commitWork(this.#worktree, record, ticketMeta(requireTicket(this.#worktree, record.id).snapshot).pill);
    await this.removeScratch();
    await changeWorktrees(ws, ['add', '--quiet', '--detach', this.#scratch, this.#head]);
    const scratch = workspaceAt(this.#scratch, ws.env, ws.key);
    await mergeInto(scratch, this.#branch, `Merge ${this.#branch}`, { isSigned: isFinal }).catch((error) => {
      if (!(error instanceof MergeConflict)) throw error;
      const fix = mergeCommand(this.#worktree, this.#target);
      throw new GateRefusal(
        `${error.message} Resolve it with \`${fix}\`; then \`adlc-pi work\` checks the ticket again.`,
      );
    });
    return requireCommit(scratch, 'HEAD');
  }

  /** The commands run code that a model wrote, so they have no authority. */
  async #test(commit: string): Promise<void> {
    const { ws, signal, progress } = this.#host;
    const { checks = [], timeoutSeconds } = loadSettings(ws);
    const log = logTo(workFile(ws, this.#claim.record.id, 'log'));
    const test = testCommandOf(ws);
    if (!test)
      throw new AdlcError('There is no test command to check the merge with. Set "test" in .adlc/config.json.');
    const endCall = beginCall(this.#worktree);
    try {
      progress?.(['Installing in the merged tree…']);
      await install(ws, this.#scratch, log, signal);
      for (const command of [test, ...checks]) {
        progress?.([`Running \`${oneLine(command)}\` on the merged tree…`]);
        const result = await runCommand(command, { cwd: this.#scratch, timeoutSeconds, signal });
        log('merge', `${command}\n${result.output}`);
        if (succeeded(result)) continue;
        const end = result.output.trimEnd().split('\n').slice(-30).join('\n');
        throw new GateRefusal(`The merged tree fails: ${describeEnding(result)}.\n${end}`);
      }
      this.#tested = commit;
    } finally {
      endCall();
      progress?.([]);
    }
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
async function requireAsAccepted(worktree: Workspace, id: string): Promise<void> {
  if ((await scan(worktree)).revision === requireTicket(worktree, id).snapshot.context.green) return;
  throw new GateRefusal(
    `The code in ${worktree.root} has changed since it was accepted. Merge it by hand if you want it.`,
  );
}

/** Removes the worktree and the branch, if git shows all of their work as merged. Returns what was kept. */
async function tidyUp({ home, record }: Claim, worktree: Workspace): Promise<string> {
  const branch = branchOf(record.id);
  const isMerged = [branch, requireCommit(worktree, 'HEAD')].every((tip) => isAncestor(home, tip, 'HEAD'));
  await requireVacant(worktree);
  if (!isMerged || (await uncommittedWork(worktree, record)).length > 0)
    return `${record.path} holds work that is not merged, so it is kept.`;
  await changeWorktrees(home, ['remove', '--force', record.path]);
  removeWorkRecord(home, record.id);
  await changeRepo(home, ['branch', '--quiet', '--delete', branch]);
  return '';
}

/** `host` is the person's checkout. */
export async function acceptAndMerge(host: Host, id: string): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'merge a ticket');
  const record = readWorkRecord(ws, id);
  const worktree = worktreeOf(ws, record);
  if (!record || !worktree)
    throw new AdlcError(
      `${id} has no worktree of \`adlc-pi work\` to merge. \`accept --commit\` commits a ticket here.`,
    );
  const target = currentBranch(ws);
  if (!target || worktree.root === ws.root || isInProgress(operationInProgress(ws)))
    throw new AdlcError(
      'Run this in your own checkout, on the branch to merge into, with no merge or rebase unfinished.',
    );
  // A copy would read `signal`, which makes the terminal catch Ctrl-C while the person is still being asked.
  const there = Object.create(host, { ws: { value: worktree } }) as Host;
  const unmerged = record.builtOn.filter(
    (base) => commitOf(ws, branchOf(base)) && !isAncestor(ws, branchOf(base), 'HEAD'),
  );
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
    await requireAsAccepted(worktree, id);
    await merge.make();
    return passed(
      joinLines(`${id} is accepted, and merged into ${target}.`, await tidyUp(claim, worktree).catch(messageOf)),
    );
  } catch (error) {
    if (!(error instanceof GateRefusal)) throw error;
    return held(`${error.message}\nNothing was merged. ${describePosition(requireTicket(worktree, id))}`);
  } finally {
    await merge.removeScratch();
    if (readWorkRecord(ws, id)) claim.release();
  }
}
