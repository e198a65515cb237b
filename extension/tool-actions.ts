import type { Usage } from '@earendil-works/pi-ai';
import type { AgentToolResult } from '@earendil-works/pi-coding-agent';
import type { AdvanceOptions, Supervisor, TicketDraft } from '../src/flow/index.ts';
import { clip, type Outcome } from '../src/repo/index.ts';
import { runGateForModel } from '../ui/verbs/catalog.ts';
import { type ToolRun, withHost } from './host.ts';
import type { Session } from './session.ts';

const MAX_RESULT_CHARS = 40_000;

const resultOf = ({ ok, text, holds, usage }: Outcome & { usage?: Usage }): AgentToolResult<unknown> => ({
  content: [{ type: 'text', text: clip(text, MAX_RESULT_CHARS) }],
  details: { ok, holds, usage },
  isError: !ok,
  usage,
});

export class ToolActions {
  readonly #session: Session;
  readonly #supervisor: Supervisor;

  constructor(session: Session, supervisor: Supervisor) {
    this.#session = session;
    this.#supervisor = supervisor;
  }

  async ticket(draft: TicketDraft, run: ToolRun): Promise<AgentToolResult<unknown>> {
    const outcome = await withHost(this.#session, (host) => this.#supervisor.draft(host, draft), run);
    return { ...resultOf(outcome), terminate: outcome.endsRun };
  }

  async advance(options: AdvanceOptions, run: ToolRun): Promise<AgentToolResult<unknown>> {
    const supervisor = this.#supervisor;
    const outcome = await withHost(this.#session, (host) => supervisor.advance(host, options), run);
    return { ...resultOf(outcome), terminate: supervisor.isLeaving };
  }

  async propose(input: unknown, run: ToolRun): Promise<AgentToolResult<unknown>> {
    const session = this.#session;
    return resultOf(await withHost(session, (host) => this.#supervisor.propose(host, input, session.ctx.cwd), run));
  }

  async gate(gate: string, args: readonly string[], run: ToolRun): Promise<AgentToolResult<unknown>> {
    const session = this.#session;
    return resultOf(await withHost(session, (host) => runGateForModel(host, session.ctx.cwd, gate, args), run));
  }
}
