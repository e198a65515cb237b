// One worker's time on a ticket. It lets the worker's requests through, and tells the machine what it sees.

import type { WorkEvent } from '../../../machines/work.ts';
import { AdlcError, loadSettings, oneLine, sha256, type Workspace } from '../../repo/index.ts';
import type { Night } from './night.ts';
import { classOf, type Pause, passesWithTime, type RequestFailure, type Turnstile, type Waiter } from './provider.ts';
import { type Log, type MadeCall, PromptRefused, type RequestEnded, type RequestWanted, Worker } from './worker.ts';

/** pi gives up on a request after five idle minutes, and a command has its own time limit. */
const REQUEST_IDLE_SECONDS = 300;
const GRACE_SECONDS = 60;
/** A request that fails this often in a row, while the provider answers others, is itself at fault. */
const MAX_LONE_FAILURES = 6;
const GATES = ['adlc_advance', 'adlc_prosecute'];

/** No ticket can be built: the key is refused, or pi has no model. */
export class ProviderRefusal extends AdlcError {}

const describeFailure = ({ message }: RequestFailure): string => `The provider failed: ${oneLine(message, 400)}`;

const withoutNumbers = (text: string): string => text.replace(/\b[\da-f.]*\d[\da-f.]*|\d+/g, '0');

/** Timings and ids differ between two runs of one command. A failing call is not made new by a number either. */
const signatureOf = ({ tool, input, result, isError }: MadeCall): string =>
  sha256(JSON.stringify([tool, isError ? withoutNumbers(input) : input, withoutNumbers(result)]));

export interface ShiftHooks {
  send(event: WorkEvent): void;
  /** False where the request must not be sent. The hook has then seen to the end of the run. */
  mayRequest(request: RequestWanted): boolean;
  sawTurn(turn: { isRepeat: boolean; hasFailedGate: boolean }): void;
  /** Undefined once no request waits. */
  showPause(pause: Pause | undefined): void;
}

export class Shift {
  readonly worker: Worker;
  readonly #worktree: Workspace;
  readonly #night: Night;
  readonly #hooks: ShiftHooks;
  readonly #requests = new Map<number, Waiter & { turnstile: Turnstile }>();
  readonly #held = new Set<number>();
  readonly #seen = new Set<string>();
  /** How the model's latest request failed, if it did. */
  #failure: RequestFailure | undefined;
  #lone = { failures: 0, answered: 0 };

  constructor(worktree: Workspace, checkout: string, night: Night, log: Log, hooks: ShiftHooks) {
    this.#worktree = worktree;
    this.#night = night;
    this.#hooks = hooks;
    const seconds = Math.max(loadSettings(worktree).timeoutSeconds, REQUEST_IDLE_SECONDS) + GRACE_SECONDS;
    const silence = { ms: night.options.silenceMs ?? seconds * 1000, isExcused: () => this.#held.size > 0 };
    this.worker = new Worker(worktree, checkout, log, silence);
    this.worker.on('wanted', (request) => this.#wanted(request));
    this.worker.on('ended', (request) => this.#ended(request));
    this.worker.on('turn', (calls) => this.#sawTurn(calls));
  }

  async requireModels(): Promise<void> {
    const { models } = (await this.worker.request('get_available_models')) as {
      models: { provider: string; id: string }[];
    };
    if (models.length === 0) throw new ProviderRefusal('pi has no model to use. Start pi, and run /login or /model.');
    const unknown = Object.values(loadSettings(this.#worktree).models).find(
      (name) => name && !models.some(({ provider, id }) => `${provider}/${id}` === name),
    );
    if (unknown)
      throw new ProviderRefusal(`pi has no model "${unknown}", or no key for it (see "models" in .adlc/config.json).`);
  }

  #sawTurn(calls: readonly MadeCall[]): void {
    if (calls.length === 0) return;
    const known = this.#seen.size;
    for (const call of calls) this.#seen.add(signatureOf(call));
    const hasFailedGate = calls.some(({ tool, isError }) => isError && GATES.includes(tool));
    this.#hooks.sawTurn({ isRepeat: this.#seen.size === known, hasFailedGate });
  }

  #release(id: number): void {
    if (!this.#held.delete(id) || this.#held.size > 0) return;
    this.#hooks.showPause(undefined);
    this.#hooks.send({ type: 'provider.back' });
  }

  #wanted(request: RequestWanted): void {
    if (!this.#hooks.mayRequest(request)) return;
    const { id, provider } = request;
    const turnstile = this.#night.turnstileOf(provider);
    const waiter = {
      turnstile,
      admit: (): void => {
        this.#release(id);
        this.worker.answer(id, true);
      },
      hold: (pause: Pause): void => {
        this.#held.add(id);
        this.#hooks.showPause(pause);
        this.#hooks.send({ type: 'provider.busy' });
      },
    };
    this.#requests.set(id, waiter);
    turnstile.enter(waiter);
  }

  #leave(id: number, outcome?: RequestEnded['outcome']): void {
    const request = this.#requests.get(id);
    this.#requests.delete(id);
    this.#release(id);
    request?.turnstile.leave(request, outcome);
  }

  #ended({ id, isReviewer, outcome }: RequestEnded): void {
    const failure = typeof outcome === 'object' ? outcome : undefined;
    const answered = this.#requests.get(id)?.turnstile.answered ?? 0;
    if (!isReviewer) this.#failure = failure;
    if (failure && classOf(failure) === 'refusal')
      this.#hooks.send({ type: 'provider.refused', cause: describeFailure(failure) });
    if (outcome === 'answered') this.#lone.failures = 0;
    if (failure && classOf(failure) === 'outage' && answered > this.#lone.answered) {
      this.#lone = { failures: this.#lone.failures + 1, answered };
      if (this.#lone.failures >= MAX_LONE_FAILURES)
        this.#hooks.send({ type: 'halted', cause: describeFailure(failure) });
    }
    this.#leave(id, outcome);
    if (failure) this.worker.answer(id, passesWithTime(failure));
  }

  /** Runs the model on a prompt or a command. Returns the event to send if the provider's failure ended the run. */
  async run(message: string): Promise<WorkEvent | undefined> {
    this.#failure = undefined;
    await this.worker.run(message).catch((error) => {
      throw error instanceof PromptRefused && classOf(error) === 'refusal' ? new ProviderRefusal(error.message) : error;
    });
    const failure = this.#failure;
    if (!failure) return undefined;
    return passesWithTime(failure) ? { type: 'run.cutOff' } : { type: 'halted', cause: describeFailure(failure) };
  }

  async stop(): Promise<void> {
    this.worker.removeAllListeners('wanted');
    // The last goes first, so that no request of this worker takes the place that another leaves.
    for (const id of [...this.#requests.keys()].toReversed()) this.#leave(id);
    await this.worker.stop();
  }
}
