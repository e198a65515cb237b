import type { Usage } from '@earendil-works/pi-ai';
import type { AgentToolResult } from '@earendil-works/pi-coding-agent';
import { clip } from '../src/base/text.ts';
import { type AdvanceOptions, advance } from '../src/lifecycle/advance.ts';
import { draftTicket, type TicketDraft } from '../src/lifecycle/triage.ts';
import { runGateForModel } from '../src/verbs/for-model.ts';
import type { Outcome } from '../src/workspace/host.ts';
import { wantsFreshBuild } from './fresh-session.ts';
import { type ToolRun, withHost } from './host.ts';
import type { Runtime } from './runtime.ts';

const MAX_RESULT_CHARS = 40_000;

const resultOf = ({ ok, text, usage }: Outcome & { usage?: Usage }): AgentToolResult<unknown> => ({
  content: [{ type: 'text', text: clip(text, MAX_RESULT_CHARS) }],
  details: { ok, usage },
  isError: !ok,
  usage,
});

export class ToolActions {
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async ticket(draft: TicketDraft, run: ToolRun): Promise<AgentToolResult<unknown>> {
    return resultOf(await withHost(this.#runtime.session, (host) => draftTicket(host, draft), run));
  }

  async advance(options: AdvanceOptions, run: ToolRun): Promise<AgentToolResult<unknown>> {
    const { session, stopping } = this.#runtime;
    const before = session.ticketState();
    const outcome = await withHost(session, (host) => advance(host, options), run);
    stopping.startsFreshBuild = await wantsFreshBuild(session, before, session.ticketState());
    return { ...resultOf(outcome), terminate: stopping.startsFreshBuild };
  }

  async gate(gate: string, args: readonly string[], run: ToolRun): Promise<AgentToolResult<unknown>> {
    const { session } = this.#runtime;
    return resultOf(await withHost(session, (host) => runGateForModel(host, session.ctx.cwd, gate, args), run));
  }
}
