// pi's events. The engine loads just after pi has started, and an event that comes sooner waits for it.

import type { ExtensionAPI, ExtensionContext, SessionStartEvent } from '@earendil-works/pi-coding-agent';
import type { Lifetime, Runtime } from './lifetime.ts';
import { endSwitch, isSwitching, passOn } from './process-state.ts';

const LOAD_AFTER_MS = 30;

export class LazySession {
  current: Lifetime | undefined;
  readonly #pi: ExtensionAPI;
  #start: SessionStartEvent | undefined;
  #loading: Promise<Lifetime> | undefined;

  constructor(pi: ExtensionAPI) {
    this.#pi = pi;
  }

  begin(event: SessionStartEvent, ctx: ExtensionContext): void {
    this.#start = event;
    // A failure to load comes up again at the first tool call, which it blocks.
    setTimeout(() => this.#loading ?? this.get(ctx).catch(() => {}), LOAD_AFTER_MS);
  }

  async get(ctx: ExtensionContext): Promise<Lifetime> {
    this.#loading ??= import('./lifetime.ts').then(({ Lifetime }) => new Lifetime(this.#pi, ctx, this.#start));
    this.current = await this.#loading;
    this.current.session.ctx = ctx;
    return this.current;
  }
}

export function registerEvents(pi: ExtensionAPI, lazy: LazySession): void {
  /** A handler that runs only in a repository that uses the lifecycle. */
  const whenOn =
    <E, R>(handle: (runtime: Runtime, event: E) => R | Promise<R>) =>
    async (event: E, ctx: ExtensionContext): Promise<R | undefined> => {
      const lifetime = await lazy.get(ctx);
      return lifetime.session.isOn() ? handle(lifetime.runtime, event) : undefined;
    };

  pi.on('session_start', (event, ctx) => lazy.begin(event, ctx));
  pi.on('session_shutdown', async (_, ctx) => (await lazy.get(ctx)).end());
  pi.on(
    'before_agent_start',
    whenOn((runtime, event) => runtime.runs.begin(event)),
  );
  pi.on(
    'session_compact',
    whenOn((runtime, event) => runtime.runs.compacted(event)),
  );
  pi.on(
    'tool_call',
    whenOn((runtime, event) => runtime.calls.before(event)),
  );
  pi.on(
    'tool_result',
    whenOn((runtime, event) => runtime.calls.after(event)),
  );
  pi.on(
    'tool_execution_end',
    whenOn((runtime, event) => runtime.calls.ended(event)),
  );
  pi.on(
    'user_bash',
    whenOn((runtime, event) => runtime.calls.byThePerson(event)),
  );
  pi.on('input', ({ text, images, source }) => {
    if (!(lazy.current?.session.ended.signal.aborted || (isSwitching() && source !== 'extension'))) return undefined;
    passOn(text, images);
    return { action: 'handled' };
  });
  pi.on('agent_start', endSwitch);
  pi.on('message_end', (event) =>
    lazy.current?.session.isOn() ? lazy.current.runtime.runs.sawMessage(event) : undefined,
  );
  pi.on(
    'agent_before_settle',
    whenOn((runtime, event) => runtime.runs.beforeSettle(event)),
  );
  pi.on(
    'agent_settled',
    whenOn((runtime) => runtime.runs.settled()),
  );
}
