import type { ExtensionAPI, ExtensionContext } from '@earendil-works/pi-coding-agent';
import type { LazySession } from './lazy-session.ts';
import type { Runtime } from './runtime.ts';

export function registerEvents(pi: ExtensionAPI, lazy: LazySession): void {
  /** A handler that runs only in a repository that uses the lifecycle. */
  const whenOn =
    <E, R>(handle: (runtime: Runtime, event: E) => R | Promise<R>) =>
    async (event: E, ctx: ExtensionContext): Promise<R | undefined> => {
      const session = await lazy.get(ctx);
      return session.isOn() ? handle(session.loaded ?? (await session.runtime()), event) : undefined;
    };

  pi.on('session_start', (event, ctx) => lazy.begin(event, ctx));
  pi.on('session_shutdown', async (_, ctx) => (await lazy.get(ctx)).shutDown());
  pi.on(
    'before_agent_start',
    whenOn((runtime, event) => runtime.briefing.beforeRun(event)),
  );
  pi.on(
    'session_compact',
    whenOn((runtime, event) => runtime.briefing.afterCompaction(event)),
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
  pi.on('message_end', (event) => lazy.current?.loaded?.stopping.sawMessage(event));
  pi.on(
    'agent_before_settle',
    whenOn((runtime, event) => runtime.stopping.beforeSettle(event)),
  );
  pi.on(
    'agent_settled',
    whenOn((runtime) => runtime.stopping.settled()),
  );
}
