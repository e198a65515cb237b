// What one ticket's run does on the forge: it claims the ticket, takes up what has happened there, and reports back.

import { homedir } from 'node:os';
import { inline } from '../../proof/index.ts';
import {
  ADLC,
  AdlcError,
  agreeing,
  branchOf,
  fileNameOf,
  git,
  type Host,
  isAncestor,
  isOurs,
  joinBlocks,
  listFirst,
  messageOf,
  oneLine,
  parseIfJson,
  readWorkRecord,
  remove,
  shellQuote,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import {
  type ActiveTicket,
  applyChange,
  asOpen,
  hasStepAt,
  idsWithSlices,
  readSpec,
  recordSteps,
  requireTicket,
} from '../../ticket/index.ts';
import type { PendingQuestion } from '../decision.ts';
import { reopen } from '../decisions/tickets.ts';
import { branchTip, readFooting, updateFooting } from '../work/branch.ts';
import type { Errand } from '../work/plan.ts';
import { runVerb } from '../work/worker.ts';
import { type Claim, uncommittedWork } from '../work/worktree.ts';
import { describeAnswer, describeFailures } from './feedback.ts';
import { ForgeBusy, type Pull } from './forge.ts';
import { basesOn, findPull, reportedStep, targetOf, writePull } from './pulls.ts';
import { CLAIM_MS } from './remote.ts';
import {
  checksKeepFailing,
  type ForgeLink,
  isAskedOnForge,
  questionKey,
  type Standing,
  standingOf,
  stepsAhead,
  stopKey,
  type TrackedTicket,
  ticketInWorktree,
  waitsForBases,
} from './standing.ts';
import { asQuote, type ForgeReply, quoted, Thread, writersOf } from './thread.ts';

/** Runs an action again for as long as the forge is worth waiting for. The action must be safe to repeat. */
export type Patience = <T>(action: () => Promise<T>) => Promise<T>;

const HOW_TO_REPLY: Readonly<Record<string, string>> = {
  approval: 'Reply `/adlc approve`, or `/adlc no <what must change>`.',
  proposal: 'Reply `/adlc yes`, or `/adlc no <what to do instead>`.',
  resume: 'Reply `/adlc <your answer>`, or `/adlc yes` to have it try again.',
  waiver: 'Reply `/adlc yes` to waive it, or `/adlc no <what to do instead>`.',
};

export class ForgeErrand implements Errand {
  readonly delivers: boolean;
  readonly standing: Standing;
  readonly #link: ForgeLink;
  readonly #tracked: TrackedTicket;
  readonly #id: string;
  readonly #patiently: Patience;
  #renewal: NodeJS.Timeout | undefined;
  /** Why the last reply was not taken. */
  #refusal: string | undefined;

  constructor(link: ForgeLink, tracked: TrackedTicket, standing: Standing, patiently: Patience) {
    this.delivers = link.delivers;
    this.standing = standing;
    this.#link = link;
    this.#tracked = tracked;
    this.#id = tracked.ticket.id;
    this.#patiently = patiently;
  }

  /** It may have waited for hours since the plan. */
  async #requireWanted(): Promise<void> {
    const { issue, labelled } = this.#tracked;
    if (!issue || !labelled || this.standing.pull) return;
    const { isOpen, labels } = await this.#link.forge.issue(issue);
    if (!isOpen || !labels.some((name) => name.toLowerCase() === labelled.label.toLowerCase()))
      throw new AdlcError(`#${issue} was closed, or has lost its label.`);
  }

  async take(claim: Claim): Promise<void> {
    const [{ home, remote }, id] = [this.#link, this.#id];
    await this.#patiently(() => this.#requireWanted());
    const renew = (): Promise<void> => remote.claim(id, Date.now() + CLAIM_MS);
    await this.#patiently(renew);
    // A renewal that fails costs only the claim: a push never overwrites.
    this.#renewal ??= setInterval(() => renew().catch(() => {}), CLAIM_MS / 3).unref();
    const worktree = worktreeOf(home, claim.record);
    if (!worktree || !stepsAhead(this.#link, id, ticketInWorktree(home, id)?.steps ?? [])) return;
    // Another machine has gone on from all that this worktree holds, so it is made again from the branch.
    const unsaved = (await uncommittedWork(worktree, claim.record)).flatMap(([path]) => (isOurs(path) ? [] : path));
    if (unsaved.length > 0)
      throw new AdlcError(
        `Another machine has gone on with it, and ${worktree.root} has changes in ${listFirst(unsaved)}.`,
      );
    claim.update({ stage: 'added' });
    remove(worktree.root);
  }

  /** In a process of its own, since an answer may run the tests. */
  async #answer(worktree: Workspace, { steps }: ActiveTicket, { answer, text, author }: ForgeReply): Promise<void> {
    const flags = [`--comment=${text}`, `--by=${author}`, `--step=${steps.at(-1)?.id}`];
    const { isClean, stdout, stderr } = await runVerb(worktree, this.#id, ['answer', answer ?? 'text', ...flags]);
    // A waiver that was taken may still leave its gate failing.
    const isTaken = isClean || requireTicket(worktree, this.#id).steps.length > steps.length;
    this.#refusal = isTaken ? undefined : stdout + stderr;
  }

  async hear(worktree: Workspace): Promise<boolean> {
    const [{ home, forge, remote }, id] = [this.#link, this.#id];
    const { news } = await this.#patiently(() => standingOf(this.#link, this.#tracked, writersOf(forge)));
    if (!news) return false;
    const active = requireTicket(worktree, id);
    if (news.kind === 'reply') await this.#answer(worktree, active, news.reply);
    else if (news.kind === 'advice') {
      const { answer, text, author } = news.reply;
      const event = {
        type: 'person.replied',
        question: 'The work had stopped.',
        answer: answer === 'no' ? `No. ${text}` : text,
      } as const;
      if (text && active.snapshot.can(event))
        await recordSteps(worktree, active, [event], { person: agreeing('forge', author) });
    } else if (news.kind === 'changes') {
      const host: Host = { ws: worktree, person: agreeing('forge', news.request.by) };
      const { ok, text } = await reopen(host, { ticket: id, ...news.request });
      if (!ok) throw new AdlcError(text);
    } else {
      const report = news.kind === 'checks' && (await this.#patiently(() => describeFailures(news.failed)));
      const event = report ? ({ type: 'pull.checksFailed', report } as const) : ({ type: 'pull.outdated' } as const);
      if (news.kind === 'checks' && !active.snapshot.can(event)) throw new AdlcError(checksKeepFailing(news.failed));
      if (news.kind === 'outdated') updateFooting(home, id, { follows: remote.trunkRef, tried: undefined });
      // The step is recorded last, so that a run that was killed can be run again as it was.
      applyChange(worktree, { operation: 'reopen', ticket: asOpen(active.ticket) });
      await recordSteps(worktree, requireTicket(worktree, id), [event]);
    }
    return true;
  }

  /** A ticket of the person's own may stand on commits that they have not chosen to publish. Its plan may go out. */
  async #requireNoPrivateCommits(): Promise<void> {
    const [{ home }, id] = [this.#link, this.#id];
    const base = readFooting(home, id)?.trunk;
    if (!base) return;
    const unpushed = await git(home, ['rev-list', base, '--not', '--remotes=origin', '--', '.', `:!${ADLC}`]);
    if (unpushed !== '')
      throw new AdlcError(
        `It is built on commits of yours that origin lacks. Push them, or send them along with \`adlc-pi pr --ticket ${shellQuote(id)}\`.`,
      );
  }

  /** Returns false where the branch there has commits that the ticket must take in first. */
  async #push({ steps, snapshot }: ActiveTicket): Promise<boolean> {
    const [{ home, remote }, id] = [this.#link, this.#id];
    const [own, tip] = [branchTip(home, id), remote.tipOf(id)];
    if (!own) return false;
    if (tip && (isAncestor(home, own, tip) || (snapshot.hasTag('finished') && hasStepAt(home, tip, steps.at(-1)))))
      return true;
    if (tip && !isAncestor(home, tip, own)) return false;
    await this.#requireNoPrivateCommits();
    await remote.push(own, branchOf(id));
    return true;
  }

  /** The body is written last, since its step tells a later run that all of this was done. */
  async #deliver(worktree: Workspace, active: ActiveTicket): Promise<Pull | undefined> {
    const [{ home, forge, remote }, id] = [this.#link, this.#id];
    const { steps, snapshot, ticket } = active;
    await remote.fetch();
    const isReviewed = !ticket.sliceOf && steps.some(({ event }) => event.type === 'review.dry');
    const pull = isReviewed ? await findPull(this.#link, id, steps) : undefined;
    if (pull && pull.state !== 'open') {
      if (reportedStep(pull) === steps.at(-1)?.id) return pull;
      throw new AdlcError(
        `${pull.url} was ${pull.state} meanwhile. The later work is on the local branch ${branchOf(id)}.`,
      );
    }
    const isFinished = isReviewed && snapshot.hasTag('finished');
    if (!(await this.#push(active)) || !(pull || isFinished)) return pull;
    const { open } = basesOn(home, remote, active);
    const base = targetOf(home, remote, open) ?? pull?.base;
    if (!base) throw new AdlcError(waitsForBases(open));
    const answer = pull && isFinished && describeAnswer(steps, remote.tipOf(id) ?? '');
    if (answer) await (await Thread.read(forge, pull.number, writersOf(forge))).post('says', answer.key, answer.text);
    const delivery = { home, ws: worktree, active, ids: idsWithSlices(active), branch: branchOf(id), base };
    return writePull(forge, remote, delivery, pull);
  }

  async #describeQuestion(worktree: Workspace, { snapshot }: ActiveTicket): Promise<string> {
    const { stdout, stderr } = await runVerb(worktree, this.#id, ['answer', '--json']);
    const question = parseIfJson(stdout) as PendingQuestion | undefined;
    if (!question?.title) throw new AdlcError(`Its question cannot be put: ${oneLine(stdout + stderr, 400)}`);
    const { block } = snapshot.context;
    const isBlocked = question.waitsFor === 'resume' && snapshot.context.findings.length === 0;
    const spec = question.waitsFor === 'approval' && readSpec(worktree, this.#id)?.text;
    return joinBlocks(
      this.#refusal && `That reply could not be taken:\n${quoted(this.#refusal.trim())}`,
      isBlocked ? '**The model cannot go on without you.**' : `**${inline(question.title)}**`,
      // A diff needs its code block, and prose reads badly in one.
      question.waitsFor === 'proposal'
        ? quoted(question.body.trim())
        : asQuote(isBlocked ? (block?.reason ?? '') : question.body),
      spec && `<details><summary>The whole spec</summary>\n\n${quoted(spec.trim())}\n\n</details>`,
      HOW_TO_REPLY[question.waitsFor],
    );
  }

  async #say(
    worktree: Workspace | undefined,
    pull: Pull | undefined,
    fault: string | undefined,
    isUnsent = false,
  ): Promise<void> {
    const [{ home, forge }, { issue }] = [this.#link, this.#tracked];
    const active = ticketInWorktree(home, this.#id);
    const isAsked = worktree && active && isAskedOnForge(active.snapshot);
    const place = isAsked ? (issue ?? pull?.number) : fault && (pull?.number ?? issue);
    if (!place) return;
    const [thread, steps] = [await Thread.read(forge, place, writersOf(forge)), active?.steps ?? []];
    if (isAsked) {
      const key = questionKey(steps);
      // A reply that came during this run is for the next.
      if (thread.has(key) || (thread.replyTo(key) && this.#refusal === undefined)) return;
      return thread.post('asks', key, await this.#describeQuestion(worktree, active));
    }
    const cause = quoted(
      String(fault)
        .replaceAll(home.root, '.')
        .replaceAll(home.env.HOME || homedir(), '~'),
    );
    const isFinished = active?.snapshot.hasTag('finished');
    const wayOn =
      isFinished && !isUnsent && pull
        ? 'Push to the branch yourself, or reply `/adlc no <what must change>`.'
        : 'Once that is mended, reply `/adlc yes` to have it go on.';
    await thread.post(
      isFinished ? 'says' : 'asks',
      stopKey(steps),
      joinBlocks('**The work has stopped.**', cause, wayOn),
    );
  }

  async report(fault: string | undefined): Promise<void> {
    const [{ home, remote, delivers, watches }, id] = [this.#link, this.#id];
    if (!this.#renewal) return;
    const [worktree, active] = [worktreeOf(home, readWorkRecord(home, id)), ticketInWorktree(home, id)];
    const hasWork = worktree && active && active.steps.length > 0;
    // What is pushed stays in the branch's history, so a driver that will go on itself keeps unfinished work here.
    const pushes = hasWork && delivers && (!watches || active.snapshot.hasTag('finished'));
    let { pull } = this.standing;
    try {
      if (pushes) pull = await this.#patiently(() => this.#deliver(worktree, active));
      await this.#patiently(() => this.#say(worktree, pull, fault));
    } catch (error) {
      // The error itself is what counts, whether or not it can be posted.
      if (!(error instanceof ForgeBusy)) await this.#say(worktree, pull, messageOf(error), true).catch(() => {});
      throw error;
    } finally {
      clearInterval(this.#renewal);
      this.#renewal = undefined;
      const tip = remote.tipOf(id);
      const isOnlyHere = hasWork && !(tip && hasStepAt(home, tip, active.steps.at(-1)));
      // If this fails, the claim runs out by itself.
      await (isOnlyHere ? remote.claim(id, null) : remote.release(fileNameOf(id))).catch(() => {});
    }
  }
}
