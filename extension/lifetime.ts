// One pi session from its start to its end.

import type { ExtensionAPI, ExtensionContext, SessionStartEvent } from '@earendil-works/pi-coding-agent';
import { describeLastSession, Supervisor, saveLastSession } from '../src/flow/index.ts';
import { messageOf } from '../src/repo/index.ts';
import { isMaintenanceDue, maintain } from '../src/review/index.ts';
import { isEnforced, withdrawSession } from '../src/ticket/index.ts';
import { CHOICES, type Choice, type ChoiceKind, CommandActions } from './command-actions.ts';
import { isWorker } from './process-state.ts';
import { registerVerdictRenderer } from './renderers.ts';
import { Calls, Runs } from './runs.ts';
import { Session } from './session.ts';
import { ToolActions } from './tool-actions.ts';
import { registerTools } from './tools.ts';

/** How often steps taken elsewhere, such as in a terminal, are looked for while pi is idle. */
const FOLLOW_EVERY_MS = 1500;
const MAINTAIN_AFTER_MS = 300;

/** Never awaited: a dialog that delays the start makes pi exit in RPC mode. */
async function offerResume(session: Session): Promise<void> {
  const { ctx, pi, ended } = session;
  session.notify('A handoff is open, so only read-only tools work. /adlc-handoff resumes the work.', 'warning');
  const body = 'A fresh session gets a brief of where things stand.';
  const agrees = ctx.hasUI && (await ctx.ui.confirm('Resume the work now?', body, { signal: ended.signal }));
  if (agrees && !ended.signal.aborted) pi.sendUserMessage('/adlc-handoff', { expandPromptTemplates: true });
}

export interface Runtime {
  readonly runs: Runs;
  readonly calls: Calls;
  readonly tools: ToolActions;
  readonly commands: CommandActions;
}

function createRuntime(session: Session): Runtime {
  const supervisor = new Supervisor(session.ws, session.health, (text) => session.notifyOnce(text));
  session.supervisor = supervisor;
  return {
    runs: new Runs(session, supervisor),
    calls: new Calls(session, supervisor),
    tools: new ToolActions(session, supervisor),
    commands: new CommandActions(session, supervisor),
  };
}

export class Lifetime {
  readonly session: Session;
  #runtime: Runtime | undefined;
  readonly #timers: NodeJS.Timeout[];

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, event: SessionStartEvent | undefined) {
    const session = new Session(pi, ctx, () => {
      registerTools(pi, async () => this.runtime.tools);
      registerVerdictRenderer(pi);
    });
    this.session = session;
    this.#timers = [setInterval(() => session.ctx.isIdle() && this.#follow(), FOLLOW_EVERY_MS).unref()];
    this.#follow();
    if (!session.isOn()) return;

    const state = session.ticketState();
    const recap = event?.reason === 'startup' && isEnforced(state) && describeLastSession(session.ws, state);
    if (recap) session.notify(recap);
    if (session.health.snapshot(state).hasTag('denied') && event?.reason !== 'reload' && !isWorker())
      this.#later(0, () => offerResume(session));
    if (isMaintenanceDue(session.ws))
      this.#later(MAINTAIN_AFTER_MS, async () => session.notifyOnce(maintain(session.ws)));
  }

  #follow(): void {
    if (!this.session.isOn()) return;
    this.session.health.refresh();
    this.session.draw(this.session.ticketState(), true);
  }

  #later(ms: number, work: () => Promise<void>): void {
    const report = (error: unknown): void => this.session.notify(`ADLC: ${messageOf(error)}`, 'error');
    this.#timers.push(setTimeout(() => work().catch(report), ms).unref());
  }

  /** Made for the first prompt or command, so that a repository with no tickets never has a guard. */
  get runtime(): Runtime {
    this.#runtime ??= createRuntime(this.session);
    return this.#runtime;
  }

  choices(kind: ChoiceKind): readonly Choice[] {
    return CHOICES[kind](this.session);
  }

  async end(): Promise<void> {
    const { session } = this;
    const wasOn = session.isOn();
    session.ended.abort();
    this.#timers.forEach(clearTimeout);
    if (!wasOn) return;
    await session.supervisor?.dispose();
    withdrawSession(session.ws);
    await saveLastSession(session.ws, session.ticketState(), session.supervisor?.gatekeeper.memory.changed ?? []);
  }
}
