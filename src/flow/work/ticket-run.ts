// One ticket's run. The machine says which state it is in, and each state has one thing to do.

import { initialTransition, type SnapshotFrom, transition } from 'xstate';
import { phaseOf, ticketMeta } from '../../../machines/snapshot.ts';
import { MAX_IDLE_RUNS, type WorkEvent, workMachine } from '../../../machines/work.ts';
import {
  agreeing,
  attempt,
  commitOf,
  joinBlocks,
  loadSettings,
  messageOf,
  oneLine,
  sha256,
  type Workspace,
  workFile,
  worktreeOf,
} from '../../repo/index.ts';
import {
  hasOpenDeny,
  holdsOf,
  isLedgerFile,
  loadTicketState,
  readDenyStore,
  spendOf,
  type TicketState,
  totalOf,
} from '../../ticket/index.ts';
import { advance } from '../advance.ts';
import { refreshTicket } from '../decision.ts';
import { deliver } from '../decisions/delivery.ts';
import { conflictNotice, isBehind } from './catch-up.ts';
import type { Night } from './night.ts';
import { publishPause, waitOf } from './overview.ts';
import { type Job, shapedJob } from './plan.ts';
import { prepare } from './prepare.ts';
import type { Pause } from './provider.ts';
import { ProviderRefusal, Shift } from './shift.ts';
import { type Log, logTo, type RequestWanted, WorkerLost } from './worker.ts';
import { Claim, commitWork, uncommittedWork } from './worktree.ts';

const UNATTENDED =
  'No person is here now, so settle small questions yourself, and say what you decided. A proposal stops the ticket until they have answered. So does ending your reply with "TICKET-BLOCKED: <reason or question>". Do that where you cannot go on, or where only they can choose between very different results.';
const BEGIN = `Carry the active ticket on from its current phase. ${UNATTENDED}`;
const GO_ON = `The ticket has not passed its current gate. Carry on. ${UNATTENDED}`;
const BUILD = `Build the active ticket. Its rails are written and frozen: read them, then make them pass. ${UNATTENDED}`;
/** Comparing the files takes a while, so it is done only once in this many turns. */
const TURNS_PER_LOOK = 20;

type Snapshot = SnapshotFrom<typeof workMachine>;

export class TicketRun {
  job: Job;
  snapshot: Snapshot = initialTransition(workMachine)[0];
  /** What to show while the ticket has no phase yet. */
  doing = '';
  /** The outcome is in the ticket's record. */
  isOnRecord = false;
  /** The provider's pause that it is waiting out. */
  pause: Pause | undefined;
  readonly #home: Workspace;
  readonly #night: Night;
  readonly #log: Log;
  #bases: () => readonly string[] = () => [];
  // The states after `preparing` rely on these two.
  #claim!: Claim;
  #worktree!: Workspace;
  #shift: Shift | undefined;
  /** Resolved when the machine leaves the states in which the model runs. */
  #runIsOver = Promise.withResolvers<undefined>();
  /** The current session has worked on the rails. */
  #wroteRails = false;
  /** What the last turn left, for telling a loop from progress. */
  readonly #last = { phase: '', files: '', hasNewFiles: false, turns: 0 };

  constructor(home: Workspace, job: Job, night: Night) {
    this.job = job;
    this.#home = home;
    this.#night = night;
    this.#log = logTo(workFile(home, job.ticket.id, 'log'));
  }

  #send(event: WorkEvent): void {
    if (event.type === 'worker.lost') this.#log('notice', event.cause);
    [this.snapshot] = transition(workMachine, this.snapshot, event);
    if (!this.snapshot.hasTag('modelRuns')) this.#runIsOver.resolve(undefined);
  }

  /** What a worker reports counts only while its run does. */
  #report(event: WorkEvent, shift: Shift): void {
    if (shift === this.#shift && this.snapshot.hasTag('modelRuns')) this.#send(event);
  }

  #eventOf(error: unknown): WorkEvent {
    const cause = oneLine(messageOf(error), 800);
    if (this.#night.cause && !this.snapshot.hasTag('endsInOrder')) return { type: 'halted', cause: this.#night.cause };
    if (error instanceof ProviderRefusal) return { type: 'provider.refused', cause };
    return { type: error instanceof WorkerLost ? 'worker.lost' : 'halted', cause };
  }

  #state(): TicketState {
    return loadTicketState(this.#worktree, this.job.ticket.id);
  }

  #overBudget(state: TicketState, isPriced: boolean): WorkEvent | undefined {
    const cause = this.#night.overBudget(totalOf(spendOf(this.#worktree, state)), isPriced);
    return cause ? { type: 'budget.spent', cause } : undefined;
  }

  /** Why the model may not go on now, whatever its phase. */
  #obstacle(state: TicketState): WorkEvent | undefined {
    const wait = waitOf(this.#worktree, state, this.snapshot.context.idleRuns > 0 && this.snapshot.matches('looking'));
    if (wait) return wait.cause ? { type: 'halted', cause: wait.cause } : { type: 'decision.due' };
    if (this.#night.cause) return { type: 'halted', cause: this.#night.cause };
    if (shapedJob(this.job, state)) return { type: 'ticket.shaped' };
    // Whether the model has a price is known only at its request.
    return (
      this.#overBudget(state, true) ??
      (hasOpenDeny(readDenyStore(this.#worktree)) ? { type: 'context.filled' } : undefined)
    );
  }

  #look(): WorkEvent {
    if (!this.#night.cause && isBehind(this.#home, this.job.ticket.id)) return { type: 'trunk.moved' };
    const state = this.#state();
    if (this.job.errand?.delivers && ticketMeta(state.snapshot).waitsFor === 'acceptance')
      return { type: 'delivery.due' };
    const needsFreshSession =
      this.#wroteRails && state.snapshot.hasTag('builds') && loadSettings(this.#worktree).freshBuild;
    return this.#obstacle(state) ?? { type: needsFreshSession ? 'rails.frozen' : 'gate.open' };
  }

  #mayRequest(shift: Shift, { isReviewer, isPriced }: RequestWanted): boolean {
    const state = this.#state();
    this.#wroteRails ||= state.snapshot.hasTag('writesRails');
    if (!isReviewer && this.#obstacle(state)) {
      shift.worker.abortRun();
      return false;
    }
    const spent = this.#overBudget(state, isPriced);
    if (spent) this.#report(spent, shift);
    return this.snapshot.hasTag('modelRuns');
  }

  #sawTurn(shift: Shift, turn: { isRepeat: boolean; hasFailedGate: boolean }): void {
    const [last, phase] = [this.#last, phaseOf(this.#state().snapshot) ?? ''];
    const { hasNewFiles } = last;
    this.#report({ type: 'turn.ended', ...turn, hasNewPhase: phase !== last.phase, hasNewFiles }, shift);
    Object.assign(last, { phase, hasNewFiles: false });
    if (++last.turns % TURNS_PER_LOOK !== 0) return;
    this.#fingerprint().then(
      (files) => Object.assign(last, { files, hasNewFiles: files !== last.files }),
      // The model may be changing them just now. The next look will do.
      () => {},
    );
  }

  #showPause(pause: Pause | undefined): void {
    if (pause?.until === this.pause?.until) return;
    this.pause = pause;
    if (pause) this.#log('paused', `until ${new Date(pause.until).toISOString()}: ${pause.reason}`);
    publishPause(this.#home, this.job.ticket.id, pause);
  }

  async #startShift(): Promise<Shift> {
    // These run in the worker's callbacks, where an error would end the driver.
    const safely = <T>(action: () => T): T | undefined => {
      const { value, error } = attempt(action);
      if (error !== undefined) this.#report({ type: 'halted', cause: oneLine(error, 800) }, shift);
      return value;
    };
    const shift: Shift = new Shift(this.#worktree, this.#home.root, this.#night, this.#log, {
      send: (event) => this.#report(event, shift),
      mayRequest: (request) => safely(() => this.#mayRequest(shift, request)) === true,
      sawTurn: (turn) => safely(() => this.#sawTurn(shift, turn)),
      showPause: (pause) => this.#showPause(pause),
    });
    this.#shift = shift;
    await shift.requireModels();
    return shift;
  }

  async #endShift(): Promise<void> {
    const shift = this.#shift;
    this.#shift = undefined;
    this.#wroteRails = false;
    await shift?.stop();
  }

  /** Changes with the ticket's phase and its files. */
  async #fingerprint(): Promise<string> {
    const files = (await uncommittedWork(this.#worktree, this.#claim.record)).filter(([path]) => !isLedgerFile(path));
    return sha256(JSON.stringify([this.#state().steps.at(-1)?.id, commitOf(this.#worktree, 'HEAD'), files]));
  }

  async #runModel(shift: Shift, message: string, before: string): Promise<WorkEvent> {
    const failed = await shift.run(message);
    this.#night.signal.throwIfAborted();
    const state = this.#state();
    if (failed?.type === 'run.cutOff') return failed;
    if (failed && !this.#obstacle(state) && !(this.#wroteRails && state.snapshot.hasTag('builds'))) return failed;
    const held = holdsOf(this.#worktree, state)[0]?.message ?? '';
    const cause = oneLine(`The model ended its run ${MAX_IDLE_RUNS} times with nothing changed. ${held}`, 500);
    const hasChanged = (await this.#fingerprint()) !== before || waitOf(this.#worktree, state) !== undefined;
    return { type: 'run.ended', hasChanged, cause };
  }

  /** Only starts the run. What happens in it reaches the machine through `#report`. */
  async #prompt(message: string, inFreshSession = false): Promise<WorkEvent> {
    const before = await this.#fingerprint();
    this.#night.signal.throwIfAborted();
    const shift = this.#shift ?? (await this.#startShift());
    if (inFreshSession) await shift.worker.request('new_session');
    this.#wroteRails = this.#state().snapshot.hasTag('writesRails');
    this.#runIsOver = Promise.withResolvers();
    void this.#runModel(shift, message, before)
      .catch((error) => this.#eventOf(error))
      .then((event) => this.#report(event, shift));
    return { type: 'prompted' };
  }

  async #take(): Promise<WorkEvent> {
    const { ticket, errand, isFromIssue } = this.job;
    this.#claim = new Claim(this.#home, ticket);
    this.#claim.update({ halt: undefined, ...(isFromIssue && { isFromIssue }) });
    publishPause(this.#home, ticket.id, undefined);
    await errand?.take(this.#claim);
    const prepared = await this.#prepare();
    return (await errand?.hear(this.#worktree)) ? this.#prepare() : prepared;
  }

  /** On the person's yes to the plan. Where P7 asks for a lesson, that is the model's turn. */
  async #deliver(): Promise<WorkEvent> {
    await this.#endShift();
    const host = { ws: this.#worktree, person: agreeing('plan') };
    const { active, setback } = await refreshTicket(host.ws, this.job.ticket.id);
    if (setback) return { type: 'delivered' };
    await deliver(host, active);
    this.#log('delivered', (await advance({ ws: host.ws }, { ticket: active.ticket.id, only: 'distill' })).text);
    return { type: 'delivered' };
  }

  /** The job as it goes back into the queue, once its model has shaped the ticket. */
  #shapedJob(): Job | undefined {
    const worktree = worktreeOf(this.#home, this.#claim?.record);
    const state = worktree && !this.snapshot.context.cause && loadTicketState(worktree, this.job.ticket.id);
    return state && !waitOf(worktree, state) ? shapedJob(this.job, state) : undefined;
  }

  async #tellForge(): Promise<WorkEvent> {
    const { cause } = this.snapshot.context;
    if (this.job.errand && !this.#shapedJob())
      await this.job.errand.report(cause && !this.#night.cause ? cause : undefined);
    return { type: 'reported' };
  }

  async #prepare(): Promise<WorkEvent> {
    const [job, claim] = [this.job, this.#claim];
    const say = (doing: string): string => (this.doing = doing);
    this.#worktree = await prepare({
      job,
      claim,
      bases: this.#bases,
      log: this.#log,
      say,
      signal: this.#night.signal,
    });
    this.doing = '';
    return { type: 'prepared' };
  }

  async #commit(): Promise<WorkEvent> {
    await this.#endShift();
    await commitWork(this.#worktree, this.#claim.record, ticketMeta(this.#state().snapshot).pill);
    return { type: 'committed' };
  }

  #start(): WorkEvent {
    const { cause = this.#night.cause, waitsFor, errand } = this.job;
    if (errand?.standing.isDue === false && !this.job.cause) return { type: 'decision.due' };
    if (waitsFor && this.#night.cause) return { type: 'decision.due' };
    return cause ? { type: 'halted', cause } : { type: 'started' };
  }

  /** Undefined where the event has come from the worker. */
  async #act(): Promise<WorkEvent | undefined> {
    switch (this.snapshot.value) {
      case 'queued':
        return this.#start();
      case 'preparing':
        return this.#take();
      case 'looking':
        return this.#look();
      case 'prompting':
        return this.#prompt(
          joinBlocks(this.#shift ? GO_ON : BEGIN, await conflictNotice(this.#worktree, this.job.ticket.id)),
        );
      case 'freshBuild':
        return this.#prompt(BUILD, true);
      case 'handoff':
        return this.#prompt('/adlc-handoff');
      case 'catchingUp':
        await this.#endShift();
        return this.#prepare();
      case 'working':
      case 'paused':
        return this.#runIsOver.promise;
      case 'restarting':
        await this.#endShift();
        return { type: 'worker.ended' };
      case 'refused':
        this.#night.end(this.snapshot.context.cause ?? '');
        return { type: 'night.ended' };
      case 'committing':
        return this.#commit();
      case 'delivering':
        return this.#deliver();
      case 'reporting':
        return this.#tellForge();
      default:
        throw new Error(`The driver has nothing to do in ${this.snapshot.value}.`);
    }
  }

  /** Never rejects: an error stops only this ticket, and is recorded as the cause. Once it is shaped, it is `queued` again. */
  async run(bases: () => readonly string[]): Promise<void> {
    const { signal } = this.#night;
    const interrupt = (): unknown => this.#shift?.stop();
    this.#bases = bases;
    [this.snapshot] = initialTransition(workMachine);
    signal.addEventListener('abort', interrupt);
    while (this.snapshot.status === 'active') {
      const event = await this.#act().catch((error) => this.#eventOf(error));
      if (event) this.#send(event);
    }
    signal.removeEventListener('abort', interrupt);
    const { cause } = this.snapshot.context;
    this.#log(this.snapshot.value, cause ?? 'for the person');
    // The preparation may have failed in a worktree that an earlier run made.
    const worktree = worktreeOf(this.#home, this.#claim?.record);
    const step = worktree && loadTicketState(worktree, this.job.ticket.id).steps.at(-1)?.id;
    this.isOnRecord = this.#claim?.release({ halt: cause ? { cause, step } : undefined });
    const shaped = this.#shapedJob();
    if (!shaped) return;
    this.job = shaped;
    [this.snapshot] = initialTransition(workMachine);
  }
}
