// `accept --merge`. The ticket lands as one commit, so nothing that a worker wrote and removed again is in the history.
// That commit is made in a scratch repository and judged in a clean copy, and the person's checkout only fast-forwards.

import { ticketMeta } from '../../../machines/snapshot.ts';
import type { Waiver } from '../../../machines/vocabulary.ts';
import { judgeCommit, patchOf, reopenCommand } from '../../proof/index.ts';
import {
  AdlcError,
  beginCall,
  branchOf,
  bullets,
  changeRepo,
  commitMessage,
  commitOf,
  commitTreeOn,
  createClone,
  currentBranch,
  findTrunk,
  finishMerge,
  GateRefusal,
  gitList,
  type Host,
  held,
  isInProgress,
  isOurs,
  isTrustRoot,
  joinBlocks,
  joinLines,
  listFirst,
  listWorkRecords,
  messageOf,
  type Outcome,
  oneLine,
  operationInProgress,
  passed,
  plural,
  pullNoteOf,
  readWorkRecord,
  remove,
  removeWorkRecord,
  requireCommit,
  requirePerson,
  sendCommit,
  shellQuote,
  signsCommits,
  startMerge,
  uncommitted,
  undecided,
  type WorkRecord,
  type Workspace,
  worktreeOf,
  writeWorkRecord,
} from '../../repo/index.ts';
import { describeTestHold, type TestHold, testWaiverKey } from '../../tests/index.ts';
import { changeOf, hasStepAt, loadTicketState, requireTicket } from '../../ticket/index.ts';
import { advance } from '../advance.ts';
import { commitRequest } from '../commit.ts';
import { recordAnswer } from '../decision.ts';
import { accept } from '../decisions/acceptance.ts';
import { describePosition } from '../gates/gate-run.ts';
import { firstSummary } from '../summary.ts';
import {
  branchTip,
  checkedOutRef,
  copiedInto,
  type Footing,
  hasBuild,
  hasLanded,
  hasNewCommits,
  isMerged,
  readFooting,
  trunkTip,
  updateFooting,
} from './branch.ts';
import { toMerge, trunkAt } from './catch-up.ts';
import {
  Claim,
  commitWork,
  forgetLinkedWorktree,
  isClaimed,
  openWorktree,
  requireVacant,
  requireWholeOnBranch,
  uncommittedWork,
} from './worktree.ts';

export interface MergeOptions {
  /** The person's own message for the commit. */
  readonly message?: string;
  /** Waives the soft findings on the merged tree. `--yes` alone does not, since nobody has seen them. */
  readonly waives?: boolean;
  readonly filesFollowUps?: boolean;
}

const isDone = (ws: Workspace, id: string): boolean => loadTicketState(ws, id).snapshot.hasTag('finished');

class Merge {
  /** Given at the check, and recorded after the acceptance. */
  readonly #waivers: Waiver[] = [];
  readonly #host: Host;
  readonly #claim: Claim;
  readonly #worktree: Workspace;
  readonly #options: MergeOptions;
  readonly #id: string;
  readonly #target: string | null;
  readonly #head: string;
  #tested: string | undefined;

  constructor(host: Host, claim: Claim, worktree: Workspace, options: MergeOptions) {
    this.#host = host;
    this.#claim = claim;
    this.#worktree = worktree;
    this.#options = options;
    this.#id = claim.record.id;
    this.#target = currentBranch(host.ws);
    this.#head = requireCommit(host.ws, 'HEAD');
  }

  /** The driver brings in the branch that a ticket follows, so from now on that is the one to merge into. */
  #handBack(fault: string, details: readonly string[] = []): GateRefusal {
    updateFooting(this.#host.ws, this.#id, { follows: checkedOutRef(this.#host.ws), tried: undefined });
    const reopens = isDone(this.#worktree, this.#id) ? `After \`${reopenCommand(this.#id)}\`, ` : '';
    return new GateRefusal(
      joinLines(
        `${fault} ${reopens}\`adlc-pi work\` brings that in, and the model mends the ticket.`,
        bullets(details),
      ),
    );
  }

  /** The person's HEAD with the ticket's changes, as a commit in their repository. */
  async #mergedTree(): Promise<string> {
    const [{ ws }, worktree, id] = [this.#host, this.#worktree, this.#id];
    await requireWholeOnBranch(worktree, requireTicket(worktree, id));
    await commitWork(worktree, this.#claim.record, ticketMeta(requireTicket(worktree, id).snapshot).pill);
    if (hasNewCommits(ws, worktree, id)) throw this.#handBack(`${branchOf(id)} has commits that were not checked.`);
    const footing = readFooting(ws, id) as Footing;
    // Where the person has merged the branch themselves, only what came after that is left to merge.
    const isMergedAlready = hasBuild(ws, id, loadTicketState(worktree, id));
    const copied = isMergedAlready ? copiedInto(ws, id, footing, this.#head) : undefined;
    const root = `${worktree.root}+merge`;
    remove(root);
    try {
      const scratch = await createClone(worktree, root, requireCommit(worktree, 'HEAD'));
      const incoming = await toMerge(scratch, { ...trunkAt(ws, footing, this.#head), copied }, footing);
      if (incoming) {
        const conflicts = await startMerge(scratch, incoming);
        if (conflicts.length > 0)
          throw this.#handBack(`${this.#target} has a conflict in ${listFirst(conflicts.map(({ path }) => path))}.`);
        await finishMerge(scratch, 'Merge');
      }
      const commit = await commitTreeOn(scratch, 'HEAD', [this.#head], 'Merge');
      await sendCommit(scratch, ws, commit);
      return commit;
    } finally {
      remove(root);
    }
  }

  #changed(from: string, to: string): Promise<string[]> {
    return gitList(this.#host.ws, ['diff-tree', '-r', '-z', '--name-only', from, to]);
  }

  async #commit(isFinal: boolean): Promise<string> {
    const [{ ws }, id, tree] = [this.#host, this.#id, await this.#mergedTree()];
    const changed = await this.#changed(this.#head, tree);
    const clashes = (await uncommitted(ws, this.#head)).flatMap(([path]) => (changed.includes(path) ? path : []));
    if (clashes.length > 0)
      throw new GateRefusal(
        `The merge would change ${listFirst(clashes)}, where you have uncommitted work. Commit or stash it.`,
      );
    const [paths, { ticket, steps }] = [changed.filter((path) => !isOurs(path)), requireTicket(this.#worktree, id)];
    const message = commitMessage(ws, {
      id,
      title: paths.length > 0 ? firstSummary(steps)?.subject || ticket.title : `Record the steps of "${ticket.title}"`,
      paths,
      message: this.#options.message ?? commitRequest(this.#worktree, id)?.message,
    });
    return commitTreeOn(ws, tree, [this.#head], message, { isSigned: isFinal && signsCommits(ws) });
  }

  async #requireWaiver(holds: readonly TestHold[]): Promise<void> {
    const { person } = this.#host;
    const found = bullets(holds.map(describeTestHold));
    const question = `Waive ${plural(holds.length, 'finding')} on the merged tree?`;
    const isAsked = person !== undefined && person.via !== '--yes';
    if (!(this.#options.waives || (isAsked && (await person.confirm(question, found)))))
      throw new GateRefusal(`The merged tree has a soft finding, which --waive lets through.\n${found}`);
    for (const hold of holds)
      this.#waivers.push({ key: testWaiverKey(hold) ?? '', text: describeTestHold(hold), phase: 'P6' });
  }

  /** The commands run code that a model wrote, so they have no authority. */
  async #test(commit: string): Promise<void> {
    // The acceptance adds only to the record, and so does a ticket that the person has merged themselves.
    const isMergedAlready = hasBuild(this.#host.ws, this.#id, loadTicketState(this.#worktree, this.#id));
    const known = this.#tested ?? (isMergedAlready && this.#head);
    if (known && (await this.#changed(known, commit)).every(isOurs)) return;
    const endCall = beginCall(this.#worktree);
    const toJudge = { head: commit, base: this.#head, ticket: this.#id };
    const { holds, remarks } = await judgeCommit(this.#host, toJudge).finally(endCall);
    // On a forge a trust root needs a second person's approval. Here the person's waiver at the P4 gate does.
    const { waivers } = requireTicket(this.#worktree, this.#id).snapshot.context;
    const isWaived = (path: string): boolean => isTrustRoot(path) && waivers.some(({ key }) => key === `stray:${path}`);
    const errors = remarks.filter(({ level, file = '' }) => level === 'error' && !isWaived(file));
    const faults = [...holds.map(describeTestHold), ...errors.map(({ text }) => text)];
    if (errors.length > 0 || !holds.every(testWaiverKey))
      throw this.#handBack(`The merged tree fails with what ${this.#target} has now.`, faults);
    if (holds.length > 0) await this.#requireWaiver(holds);
    this.#tested = commit;
  }

  /** Throws unless the merge is clean, passes its tests, and leaves the person's uncommitted files alone. */
  async check(): Promise<void> {
    await this.#test(await this.#commit(false));
  }

  async make(): Promise<void> {
    const { ws, person } = this.#host;
    let commit = await this.#commit(true);
    await this.#test(commit);
    if (this.#waivers.length > 0) {
      const event = { type: 'person.waived', waivers: this.#waivers } as const;
      await recordAnswer({ ws: this.#worktree, person }, requireTicket(this.#worktree, this.#id), [event]);
      commit = await this.#commit(true);
    }
    if (currentBranch(ws) !== this.#target || commitOf(ws, 'HEAD') !== this.#head)
      throw new GateRefusal('Your checkout moved to another commit meanwhile. Run the command again.');
    const flags = ['--quiet', '--ff-only', '--no-autostash', '--no-overwrite-ignore'];
    await changeRepo(ws, ['merge', ...flags, commit], { isSigned: true, runsHooks: true });
  }
}

/** Nothing watches a ticket's files once it is done. The code around its changes may move. */
async function isAsAccepted(worktree: Workspace, id: string): Promise<boolean> {
  const active = requireTicket(worktree, id);
  const [change, { green, patch }] = [await changeOf(worktree, active), active.snapshot.context];
  return change.revision === green || (await patchOf(worktree, active, change)) === patch;
}

/** Removes the worktree and the branch of a ticket that has landed, unless they hold later work. Returns what was kept. */
async function tidyUp(home: Workspace, record: WorkRecord): Promise<string> {
  const { id, path } = record;
  const [branch, worktree] = [branchOf(id), worktreeOf(home, record)];
  if (worktree) {
    await requireVacant(worktree);
    const isMerged = currentBranch(worktree) === branch && (await isAsAccepted(worktree, id));
    if (!isMerged || (await uncommittedWork(worktree, record)).some(([file]) => !isOurs(file)))
      return `${path} holds work that is not merged, so it is kept.`;
    // The record says first what may go, since a killed run can no longer ask the worktree.
    const landed = hasNewCommits(home, worktree, id) ? undefined : (branchTip(home, id) ?? undefined);
    writeWorkRecord(home, { ...record, stage: 'added', landed });
  }
  const { stage, landed } = readWorkRecord(home, id) ?? record;
  if (stage === 'added') await forgetLinkedWorktree(home, path).then(() => remove(path));
  if (branchTip(home, id) === landed) await changeRepo(home, ['branch', '--quiet', '--delete', '--force', branch]);
  removeWorkRecord(home, id);
  return '';
}

/** Tidies up after the tickets that the person has merged themselves, here or on the forge. A branch that only tries one out does not count. */
export async function tidyMerged(home: Workspace): Promise<void> {
  const remote = findTrunk(home)?.refs.find((ref) => ref.startsWith('refs/remotes/'));
  const isMergedHere = (record: WorkRecord): boolean =>
    hasLanded(home, record) && isMerged(home, record.id, trunkTip(home, readFooting(home, record.id)));
  const isMergedOnForge = (record: WorkRecord): boolean => {
    const worktree =
      remote &&
      (record.isFromIssue || readFooting(home, record.id)?.follows === remote || pullNoteOf(home, record.id)) &&
      worktreeOf(home, record);
    if (!worktree) return false;
    const { snapshot, steps } = loadTicketState(worktree, record.id);
    return snapshot.hasTag('finished') && hasStepAt(home, remote, steps.at(-1));
  };
  for (const record of listWorkRecords(home))
    if (!isClaimed(record) && (isMergedHere(record) || isMergedOnForge(record)))
      // What cannot be removed now is tried again the next time.
      await tidyUp(home, record).catch(() => {});
}

/** `host` is the person's checkout. */
export async function acceptAndMerge(host: Host, id: string, options: MergeOptions = {}): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'merge a ticket');
  const record = readWorkRecord(ws, id);
  const found = worktreeOf(ws, record);
  const target = currentBranch(ws);
  const merged = async (): Promise<Outcome> => {
    const now = readWorkRecord(ws, id);
    return passed(
      joinLines(`${id} is accepted, and merged into ${target}.`, now && (await tidyUp(ws, now).catch(messageOf))),
    );
  };
  // An earlier run may have been killed after the merge.
  const isCommitted = async (): Promise<boolean> =>
    (await uncommitted(ws, commitOf(ws, 'HEAD'))).every(([path]) => !isOurs(path));
  if (record ? hasLanded(ws, record) : isDone(ws, id) && (await isCommitted())) return merged();
  if (!record || !found)
    throw new AdlcError(
      `${id} has no worktree of \`adlc-pi work\` to merge. \`accept --commit\` commits a ticket here.`,
    );
  if (!target || found.root === ws.root || isInProgress(operationInProgress(ws)))
    throw new AdlcError(
      'Run this in your own checkout, on the branch to merge into, with no merge or rebase unfinished.',
    );
  const unmerged = record.builtOn.filter((base) => !isMerged(ws, base));
  if (unmerged.length > 0) return held(`${id} is built on ${listFirst(unmerged)}, which must be merged first.`);
  const { ticket, snapshot } = requireTicket(found, id);
  const isAccepted = (snapshot.context.accepted ?? snapshot.context.delivered) !== null;

  const claim = new Claim(ws, ticket);
  let worktree = found;
  try {
    worktree = await openWorktree(claim, 'HEAD');
    // A copy would read `signal`, which makes the terminal catch Ctrl-C while the person is still being asked.
    const there = Object.create(host, { ws: { value: worktree } }) as Host;
    const merge = new Merge(host, claim, worktree, options);
    let isChosen = isAccepted;
    const check = async (): Promise<void> => {
      isChosen = true;
      await merge.check();
    };
    if (
      isAccepted &&
      !(await person?.confirm(`Merge "${oneLine(ticket.title, 80)}" into ${target}?`, 'It needs no other answer.'))
    )
      return undecided(host, 'Not merged', `accept --ticket ${shellQuote(id)} --merge`);
    const first = { label: `Accept and merge into ${target}`, check };
    const accepted = isAccepted
      ? passed('')
      : await accept(there, { ticket: id, first, filesFollowUps: options.filesFollowUps });
    if (!accepted.ok || !isChosen) return accepted;
    const completed = isDone(worktree, id) ? passed('') : await advance(there, { ticket: id, only: 'distill' });
    if (!isDone(worktree, id))
      return held(joinBlocks(completed.text, 'Not merged. `adlc-pi work` takes it up; then merge again.'));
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
    if (readWorkRecord(ws, id)?.stage === claim.record.stage) claim.release();
  }
}
