// One ticket's run. The machine says which state it is in, and each state has one thing to do.

import { initialTransition, type SnapshotFrom, transition } from 'xstate';
import { ticketMeta } from '../../../machines/snapshot.ts';
import { MAX_IDLE_RUNS, type WorkEvent, workMachine } from '../../../machines/work.ts';
import {
  AdlcError,
  branchOf,
  catching,
  commitOf,
  isAncestor,
  isSystemError,
  loadSettings,
  MergeConflict,
  mergeInto,
  messageOf,
  oneLine,
  packagePath,
  sha256,
  type Workspace,
  workFile,
  worktreeOf,
} from '../../repo/index.ts';
import {
  type ActiveTicket,
  changeOf,
  hasOpenDeny,
  holdsOf,
  isLedgerFile,
  loadTicketState,
  pointAt,
  readDenyStore,
  requireTicket,
  spendOf,
  type TicketState,
  totalOf,
} from '../../ticket/index.ts';
import { refreshTicket } from '../decision.ts';
import { waitOf } from './overview.ts';
import type { Job } from './plan.ts';
import { type Log, logTo, startChild, Worker } from './worker.ts';
import {
  Claim,
  commitWork,
  install,
  mergeCommand,
  noteLeftovers,
  openWorktree,
  requireOnBranch,
  requireVacant,
  uncommittedWork,
} from './worktree.ts';

// From a planned job to a ticket that is routed and active in its own worktree.

export interface Preparation {
  readonly job: Job;
  readonly claim: Claim;
  /** The tickets to build on. Throws if one of them is not built yet. */
  readonly bases: () => readonly string[];
  readonly log: Log;
  readonly say: (doing: string) => void;
  readonly signal?: AbortSignal;
}

/**
 * Confirms the route that the person agreed to: the only step taken in their name. It runs in a separate process,
 * because running tests marks a process as a model's caller, and every worker would inherit that mark.
 */
async function triageIn(worktree: Workspace, { job, log, signal }: Preparation): Promise<void> {
  const args = [packagePath('bin', 'adlc-pi.js'), 'triage', job.route, `--ticket=${job.ticket.id}`, '--planned'];
  signal?.throwIfAborted();
  const child = startChild(worktree, process.execPath, args);
  child.process.stdout.setEncoding('utf8').on('data', (text) => log('triage', text));
  signal?.addEventListener('abort', child.kill);
  const { isClean, how } = await child.ended;
  signal?.removeEventListener('abort', child.kill);
  if (!isClean) throw new AdlcError(`The triage ${oneLine(how, 400)}`);
}

const isRouted = ({ steps, snapshot }: ActiveTicket): boolean => steps.length > 0 && !snapshot.hasTag('unrouted');

/** Whether no code or test is written yet, as after the spec's approval or a run that had no model. */
async function isYetToWrite(worktree: Workspace, id: string): Promise<boolean> {
  const active = requireTicket(worktree, id);
  if (!isRouted(active) || ticketMeta(active.snapshot).waitsFor === 'slices') return true;
  if (waitOf(worktree, active) || active.snapshot.hasTag('boundToRevision')) return false;
  return (await changeOf(worktree, active)).paths.length === 0;
}

/** Merges the person's latest commit, and the branches of the tickets to build on. */
async function catchUp(worktree: Workspace, { job, claim, bases }: Preparation): Promise<void> {
  const takeIn = async (ref: string, message: string): Promise<void> => {
    if (isAncestor(worktree, ref, 'HEAD')) return;
    // The merged commits may need other dependencies.
    claim.update({ stage: 'filled' });
    await mergeInto(worktree, ref, message).catch((error) => {
      if (!(error instanceof MergeConflict)) throw error;
      throw new AdlcError(`${error.message} Resolve it with \`${mergeCommand(worktree, ref)}\`.`);
    });
  };
  const ids = bases();
  await takeIn(job.start, `Bring ${branchOf(job.ticket.id)} up to date`);
  for (const id of ids) {
    claim.update({ builtOn: [...new Set([...claim.record.builtOn, id])] });
    await takeIn(branchOf(id), `Build on ${branchOf(id)}`);
  }
}

export async function prepare(preparation: Preparation): Promise<Workspace> {
  const { job, claim, log, say, signal } = preparation;
  const { id } = job.ticket;
  // A ticket that cannot start gets no worktree.
  if (job.phase === null) preparation.bases();
  say('making its worktree');
  const worktree = await openWorktree(claim, job.start);
  await requireVacant(worktree);
  requireOnBranch(worktree, id);

  if (await isYetToWrite(worktree, id)) await catchUp(worktree, preparation);
  const isInstalled = claim.record.stage === 'installed';
  if (!isInstalled) {
    say('installing');
    await install(claim.home, worktree.root, log, signal);
  }
  if (!isRouted(requireTicket(worktree, id))) {
    say('running the tests as they are');
    await triageIn(worktree, preparation);
  }
  if (!isInstalled) claim.update({ stage: 'installed', leftovers: await noteLeftovers(worktree) });

  const { ticket, snapshot } = requireTicket(worktree, id);
  if (snapshot.hasTag('finished')) return worktree;
  pointAt(worktree, ticket);
  log('notice', (await refreshTicket(worktree, id)).setback ?? '');
  return worktree;
}

const UNATTENDED =
  'No person is here until the work is done, so ask no questions: decide, and say what you decided. A proposal stops the ticket until they are back. If you cannot go on, end your reply with "TICKET-BLOCKED: <reason>".';
const BEGIN = `Carry the active ticket on from its current phase. ${UNATTENDED}`;
const GO_ON = `The ticket has not passed its current gate. Carry on. ${UNATTENDED}`;
const BUILD = `Build the active ticket. Its rails are written and frozen: read them, then make them pass. ${UNATTENDED}`;
const INTERRUPTED = 'Interrupted.';

export interface RunOptions {
  readonly maxTokens?: number;
  readonly signal?: AbortSignal;
}

type Snapshot = SnapshotFrom<typeof workMachine>;

export class TicketRun {
  readonly job: Job;
  snapshot: Snapshot = initialTransition(workMachine)[0];
  /** What to show while the ticket has no phase yet. */
  doing = '';
  /** The outcome is in the ticket's record. */
  isOnRecord = false;
  readonly #home: Workspace;
  readonly #options: RunOptions;
  readonly #log: Log;
  #bases: () => readonly string[] = () => [];
  // The states after `preparing` rely on these two.
  #claim!: Claim;
  #worktree!: Workspace;
  #worker: Worker | undefined;
  /** The current session has worked on the rails. */
  #wroteRails = false;

  constructor(home: Workspace, job: Job, options: RunOptions) {
    this.job = job;
    this.#home = home;
    this.#options = options;
    this.#log = logTo(workFile(home, job.ticket.id, 'log'));
  }

  #state(): TicketState {
    return loadTicketState(this.#worktree, this.job.ticket.id);
  }

  /** Why the model may not go on now, whatever its phase. */
  #obstacle(state: TicketState): WorkEvent | undefined {
    const { maxTokens = Number.POSITIVE_INFINITY, signal } = this.#options;
    const wait = waitOf(this.#worktree, state, this.snapshot.context.idleRuns > 0 && this.snapshot.matches('looking'));
    if (wait) return wait.cause ? { type: 'halted', cause: wait.cause } : { type: 'decision.due' };
    if (signal?.aborted) return { type: 'halted', cause: INTERRUPTED };
    if (totalOf(spendOf(this.#worktree, state)).tokens >= maxTokens)
      return {
        type: 'halted',
        cause: `Its budget of ${maxTokens} tokens is spent. A higher --max-tokens lets it go on.`,
      };
    return hasOpenDeny(readDenyStore(this.#worktree)) ? { type: 'context.filled' } : undefined;
  }

  #look(): WorkEvent {
    const state = this.#state();
    const needsFreshSession =
      this.#wroteRails && state.snapshot.hasTag('builds') && loadSettings(this.#worktree).freshBuild;
    return this.#obstacle(state) ?? { type: needsFreshSession ? 'rails.frozen' : 'gate.open' };
  }

  #sawTurn(worker: Worker): void {
    const state = this.#state();
    this.#wroteRails ||= state.snapshot.hasTag('writesRails');
    if (catching(isSystemError, () => this.#obstacle(state))) worker.abortRun();
  }

  async #startWorker(): Promise<Worker> {
    const worker = new Worker(this.#worktree, this.#home.root, this.#log);
    this.#worker = worker;
    worker.on('turn', () => this.#sawTurn(worker));
    const { models } = (await worker.request('get_available_models')) as { models: { provider: string; id: string }[] };
    if (models.length === 0) throw new AdlcError('pi has no model to use. Start pi, and run /login or /model.');
    const unknown = Object.values(loadSettings(this.#worktree).models).find(
      (name) => name && !models.some(({ provider, id }) => `${provider}/${id}` === name),
    );
    if (unknown)
      throw new AdlcError(`pi has no model "${unknown}", or no key for it (see "models" in .adlc/config.json).`);
    return worker;
  }

  /** Changes with the ticket's phase and its files. */
  async #fingerprint(): Promise<string> {
    const files = (await uncommittedWork(this.#worktree, this.#claim.record)).filter(([path]) => !isLedgerFile(path));
    return sha256(JSON.stringify([this.#state().steps.at(-1)?.id, commitOf(this.#worktree, 'HEAD'), files]));
  }

  async #runModel(message: string, inFreshSession = false): Promise<WorkEvent> {
    const before = await this.#fingerprint();
    this.#options.signal?.throwIfAborted();
    const worker = this.#worker ?? (await this.#startWorker());
    if (inFreshSession) await worker.request('new_session');
    this.#wroteRails = this.#state().snapshot.hasTag('writesRails');
    await worker.run(message);
    const state = this.#state();
    if (worker.providerError && !this.#obstacle(state) && !(this.#wroteRails && state.snapshot.hasTag('builds')))
      throw new AdlcError(`The provider failed: ${oneLine(worker.providerError, 400)}`);
    const held = holdsOf(this.#worktree, state)[0]?.message ?? '';
    const cause = oneLine(`The model ended its run ${MAX_IDLE_RUNS} times with nothing changed. ${held}`, 500);
    const hasChanged = (await this.#fingerprint()) !== before || waitOf(this.#worktree, state) !== undefined;
    return { type: 'run.ended', hasChanged, cause };
  }

  async #prepare(): Promise<WorkEvent> {
    const { job } = this;
    const claim = new Claim(this.#home, job.ticket);
    this.#claim = claim;
    claim.update({ halt: undefined });
    const say = (doing: string): string => (this.doing = doing);
    this.#worktree = await prepare({
      job,
      claim,
      bases: this.#bases,
      log: this.#log,
      say,
      signal: this.#options.signal,
    });
    this.doing = '';
    return { type: 'prepared' };
  }

  async #commit(): Promise<WorkEvent> {
    await this.#worker?.stop();
    await commitWork(this.#worktree, this.#claim.record, ticketMeta(this.#state().snapshot).pill);
    return { type: 'committed' };
  }

  async #act(): Promise<WorkEvent> {
    const { cause } = this.job;
    switch (this.snapshot.value) {
      case 'preparing':
        return this.#prepare();
      case 'looking':
        return this.#look();
      case 'prompting':
        return this.#runModel(this.#worker ? GO_ON : BEGIN);
      case 'freshBuild':
        return this.#runModel(BUILD, true);
      case 'handoff':
        return this.#runModel('/adlc-handoff');
      case 'committing':
        return this.#commit();
      default:
        this.#options.signal?.throwIfAborted();
        return cause ? { type: 'halted', cause } : { type: 'started' };
    }
  }

  /** Never rejects: an error stops only this ticket, and is recorded as the cause. */
  async run(bases: () => readonly string[]): Promise<void> {
    const { signal } = this.#options;
    const interrupt = (): unknown => this.#worker?.stop();
    this.#bases = bases;
    signal?.addEventListener('abort', interrupt);
    while (this.snapshot.status === 'active') {
      const isInterrupted = (): boolean => signal?.aborted === true && !this.snapshot.matches('committing');
      const event = await this.#act().catch(
        (error): WorkEvent => ({
          type: 'halted',
          cause: isInterrupted() ? INTERRUPTED : oneLine(messageOf(error), 800),
        }),
      );
      [this.snapshot] = transition(workMachine, this.snapshot, event);
    }
    signal?.removeEventListener('abort', interrupt);
    const { cause } = this.snapshot.context;
    this.#log(this.snapshot.value, cause ?? 'for the person');
    // The preparation may have failed in a worktree that an earlier run made.
    const worktree = worktreeOf(this.#home, this.#claim?.record);
    const step = worktree && loadTicketState(worktree, this.job.ticket.id).steps.at(-1)?.id;
    this.isOnRecord = this.#claim?.release({ halt: cause ? { cause, step } : undefined });
  }
}
