import type { ExtensionAPI, ExtensionContext } from '@earendil-works/pi-coding-agent';
import type { LazySession } from './lazy-session.ts';
import type { Runtime } from './runtime.ts';
import { endSwitch, isSwitching, passOn } from './switchover.ts';

export function registerEvents(pi: ExtensionAPI, lazy: LazySession): void {
  /** A handler that runs only in a repository that uses the lifecycle. */
  const whenOn =
    <E, R>(handle: (runtime: Runtime, event: E) => R | Promise<R>) =>
    async (event: E, ctx: ExtensionContext): Promise<R | undefined> => {
      const lifetime = await lazy.get(ctx);
      return lifetime.session.isOn() ? handle(lifetime.loaded ?? (await lifetime.runtime()), event) : undefined;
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
  pi.on('message_end', (event) => lazy.current?.loaded?.runs.sawMessage(event));
  pi.on(
    'agent_before_settle',
    whenOn((runtime, event) => runtime.runs.beforeSettle(event)),
  );
  pi.on(
    'agent_settled',
    whenOn((runtime) => runtime.runs.settled()),
  );
}
