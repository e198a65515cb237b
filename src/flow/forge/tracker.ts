// `work --label` and `work --pr`: the plan with the forge's issues in it, and the poll that says when to plan again.

import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { ticketsAt } from '../../proof/index.ts';
import {
  AdlcError,
  commitTree,
  fileNameOf,
  isBadInput,
  LEGACY_ARCHIVE,
  listWorkRecords,
  messageOf,
  pullNoteOf,
  readWorkRecord,
  SHARDED_ARCHIVE,
  screenRecord,
  type Workspace,
  worktreeOf,
} from '../../repo/index.ts';
import { isCompleted, loadStore, replay, stepsAt, storePaths, type Ticket } from '../../ticket/index.ts';
import { clockTime } from '../work/night.ts';
import { type Job, planWork, type RemotePlan } from '../work/plan.ts';
import type { Source } from '../work/watch.ts';
import { connectForge } from './connect.ts';
import { ForgeErrand, type Patience } from './errand.ts';
import { ForgeBusy, type Issue, unlessGone } from './forge.ts';
import { issueOf, requestOf } from './issues.ts';
import { Remote } from './remote.ts';
import { type ForgeLink, type Standing, standingOf, type TrackedTicket } from './standing.ts';
import { type MayWrite, writersOf } from './thread.ts';

const POLL_EVERY_MS = 10_000;
/** GitHub's secondary rate limits punish many requests at once. */
const AT_ONCE = 6;
const MAX_PAUSE_MS = 5 * 60_000;
/** Without --watch, a forge that is down gets this many more tries. One that names its pause is always waited for. */
const RETRIES = 3;

export interface TrackerOptions {
  readonly label?: string;
  readonly delivers: boolean;
  readonly watches: boolean;
  /** Tells the person of a wait. */
  readonly warn: (text: string) => void;
}

export class Tracker implements Source {
  /** Ends a wait for the forge. */
  signal: AbortSignal | undefined;
  readonly #link: ForgeLink;
  readonly #options: TrackerOptions;
  /** By the forge's clock. */
  #plannedAt = 0;
  #pollAt = 0;
  #polls = 0;
  #changes = 0;
  #refs: string | undefined;
  /** The tips of the open pull requests that no check has failed yet. */
  #passing: string[] = [];
  /** What was found of an issue that has no work yet. It holds until the issue changes. */
  readonly #untouched = new Map<string, Standing | null>();

  private constructor(link: ForgeLink, options: TrackerOptions) {
    this.#link = link;
    this.#options = options;
  }

  static async open(home: Workspace, options: TrackerOptions): Promise<Tracker> {
    const forge = await connectForge(home);
    return new Tracker({ home, forge, remote: new Remote(home, forge.address), ...options }, options);
  }

  readonly #patiently: Patience = async (action) => {
    for (let tries = 0; ; tries++) {
      try {
        return await action();
      } catch (error) {
        const waits = error instanceof ForgeBusy && (error.until || tries < RETRIES || this.#isWatching);
        if (!waits || this.signal?.aborted) throw error;
        const until = Math.max(error.until ?? 0, Date.now() + Math.min(1000 * 2 ** tries, MAX_PAUSE_MS));
        this.#options.warn(`${error.message} Trying again at ${clockTime(until)}.`);
        await sleep(until - Date.now(), undefined, { signal: this.signal }).catch(() => Promise.reject(error));
      }
    }
  };

  /** A wrong address is better told at once, so the first plan does not wait for long. */
  get #isWatching(): boolean {
    return this.#options.watches && this.#plannedAt > 0;
  }

  async fetch(): Promise<void> {
    const { forge, remote } = this.#link;
    await this.#patiently(async () => {
      // Its reply names a refused token more clearly than git does, and tells the time before anything is read.
      const { mayPush } = await forge.access();
      if (mayPush === false && this.#plannedAt === 0) this.#options.warn('The token may not write to the repository.');
      const { time } = forge;
      await remote.fetch();
      this.#plannedAt = time;
    });
  }

  /** Frees what this checkout had claimed and has since merged or thrown away. */
  async releaseStale(): Promise<void> {
    const { home, remote } = this.#link;
    const kept = new Set(listWorkRecords(home).map(({ id }) => fileNameOf(id)));
    for (const name of remote.ownClaims()) if (!kept.has(name)) await this.#patiently(() => remote.release(name));
  }

  async #remotePlan(issues: readonly Issue[]): Promise<RemotePlan> {
    const { home, remote, delivers } = this.#link;
    const tree = await commitTree(home, remote.trunkRef);
    if (!tree.keys().some((path) => storePaths(home).some((store) => path.startsWith(store))))
      throw new AdlcError(`origin/${remote.trunk} has no ticket store. Commit .adlc/, and push or merge that first.`);
    const read = (stores: readonly string[]): Promise<Ticket[]> => ticketsAt(home, remote.trunkRef, tree, stores);
    const archived = (await read([LEGACY_ARCHIVE, SHARDED_ARCHIVE])).map((ticket) => ({ ...ticket, completed: true }));
    const onTrunk: Ticket[] = [...archived, ...(await read(storePaths(home)))];
    const imported = new Map([...loadStore(home).tickets, ...onTrunk].map((ticket) => [ticket.id, ticket]));
    const ticketOf = (issue: Issue): Ticket => {
      const { source, ...fields } = screenRecord(requestOf(issue));
      return imported.get(fields.id) ?? { ...fields, importedFrom: source };
    };
    const wanted = issues.map(ticketOf).filter((ticket) => !isCompleted(ticket));
    return { trunk: remote.trunkRef, onTrunk, issues: wanted, startsOnTrunk: delivers };
  }

  /** Null where the label counts for nothing. */
  async #vet(issue: Issue, label: string, standing: Standing, mayWrite: MayWrite): Promise<Standing | null> {
    const { forge } = this.#link;
    const labelling = await forge.labelling(issue, label);
    if (!labelling || !(await mayWrite(labelling.by))) return null;
    if (!(await mayWrite(issue.author)) && (await forge.mayBeEditedSince(issue, labelling.at)))
      return {
        isDue: false,
        cause: 'It may have been edited since it was labelled. Read it, and put the label on again.',
      };
    // Nothing is left of the earlier attempt, and the label asks for another.
    const { pull } = standing;
    return pull && pull.state !== 'open' && labelling.at > pull.updatedAt ? { isDue: true } : standing;
  }

  async #standing(
    job: Job,
    tracked: TrackedTicket,
    issue: Issue | undefined,
    mayWrite: MayWrite,
  ): Promise<Standing | null> {
    const { label } = this.#options;
    const { home, remote } = this.#link;
    const isUntouched = job.isFromIssue && !readWorkRecord(home, job.ticket.id) && !remote.tipOf(job.ticket.id);
    const key = issue && isUntouched && `${issue.number}@${issue.updatedAt}`;
    const known = key ? this.#untouched.get(key) : undefined;
    if (known !== undefined) return known;
    const standing = await standingOf(this.#link, tracked, mayWrite);
    if (!label || !job.isFromIssue || job.ticket.sliceOf) return standing;
    // Taking the label off, or closing the issue, calls off all but a pull request that is open.
    // Gitea closes the issue even where the merge was into a dead branch.
    if (!issue)
      return (standing.pull ? standing.pull.state === 'open' : pullNoteOf(home, job.ticket.id)) ? standing : null;
    const vetted = standing.snapshot ? standing : await this.#vet(issue, label, standing, mayWrite);
    if (key && !standing.pull) this.#untouched.set(key, vetted);
    return vetted;
  }

  async #plan(typed: readonly string[], only: readonly string[]): Promise<Job[]> {
    const [{ home, forge, remote }, { label }] = [this.#link, this.#options];
    const issues = label ? await forge.labelled(label) : [];
    if (label && issues.length === 0 && !(await forge.hasLabel(label)))
      throw new AdlcError(`The repository has no label "${label}". Create it, and put it on the issues to build.`);
    const remotePlan = await this.#remotePlan(issues);
    const all = new Map((await planWork(home, [], remotePlan)).map((job) => [job.ticket.id, job]));
    const named = new Set<unknown>(
      typed.length > 0 ? (await planWork(home, typed, remotePlan)).map(({ ticket }) => ticket.id) : only,
    );
    const [byNumber, mayWrite] = [new Map(issues.map((issue) => [issue.number, issue])), writersOf(forge)];
    const track = async (job: Job, isBase = false): Promise<Job[]> => {
      const { ticket } = job;
      const source = issueOf(all.get(String(ticket.sliceOf))?.ticket ?? ticket);
      const issue = byNumber.get(source ?? 0);
      // Asked for the comments of an issue that was deleted, Gitea answers as if it were down.
      const number = issue || !source ? source : (await unlessGone(forge.issue(source)))?.number;
      const labelled = label && issue && job.isFromIssue ? { label, updatedAt: issue.updatedAt } : undefined;
      const tracked = { ticket, issue: number, labelled };
      // What the forge refuses for one ticket must not stop the others.
      const found = await this.#standing(job, tracked, issue, mayWrite).catch((error): Standing => {
        if (error instanceof ForgeBusy || !isBadInput(error)) throw error;
        return { isDue: false, cause: messageOf(error) };
      });
      if (!found) return [];
      const standing = isBase && !found.cause ? { ...found, isDue: true, key: 'base' } : found;
      const errand = new ForgeErrand(this.#link, tracked, standing, this.#patiently);
      const cause = job.cause ?? standing.cause ?? (standing.isDue ? remote.heldElsewhere(ticket.id) : undefined);
      return [{ ...job, errand, cause }];
    };
    const wanted = [...all.values()].filter(
      ({ ticket }) => named.size === 0 || named.has(ticket.id) || named.has(ticket.sliceOf),
    );
    const tracked = new Map(
      (await pLimit(AT_ONCE).map(wanted, (job) => track(job))).flat().map((job) => [job.ticket.id, job]),
    );
    // A ticket is built on the worktrees of those before it, so one that another machine has finished needs one here.
    for (const job of [...all.values()].toReversed()) {
      const { id } = job.ticket;
      const tip = remote.tipOf(id);
      if (!tip || worktreeOf(home, readWorkRecord(home, id))) continue;
      const isNeeded = tracked
        .values()
        .some(({ after, errand, cause }) => after.includes(id) && !cause && errand?.standing.isDue);
      if (isNeeded && replay(stepsAt(home, tip, id)).hasTag('finished'))
        for (const base of await track(job, true)) tracked.set(id, base);
    }
    const jobs = [...all.keys()].flatMap((id) => tracked.get(id) ?? []);
    this.#passing = jobs.flatMap(({ errand, cause }) => {
      const { pull, isDue, snapshot } = errand?.standing ?? {};
      return pull?.state === 'open' && snapshot?.hasTag('finished') && !isDue && !cause ? pull.head : [];
    });
    return jobs;
  }

  /** After `fetch`. `only` are whole ids, which need not be open any more. */
  plan(typed: readonly string[], only: readonly string[] = []): Promise<Job[]> {
    return this.#patiently(() => this.#plan(typed, only));
  }

  /**
   * One request tells of any change to an issue or a pull request. Neither a push nor a check is such a change, so each
   * poll also looks at one of them in turn: the branches, or the checks of one pull request.
   */
  async #hasChanged(): Promise<boolean> {
    const { forge, remote } = this.#link;
    if (await forge.hasChangedSince(this.#plannedAt)) return true;
    const tip = this.#passing[this.#polls++ % (this.#passing.length + 1)];
    if (tip) return (await forge.failedChecks(tip)).length > 0;
    const known = this.#refs;
    this.#refs = await remote.stamp();
    return this.#refs !== known;
  }

  async stamp(): Promise<string> {
    if (this.#options.watches && Date.now() > this.#pollAt + POLL_EVERY_MS) {
      this.#pollAt = Date.now();
      if (await this.#patiently(() => this.#hasChanged())) this.#changes++;
    }
    return String(this.#changes);
  }
}
