// The part of the extension that loads for a first prompt or command.

import { Supervisor } from '../src/flow/index.ts';
import { maintain } from '../src/review/index.ts';
import { CommandActions } from './command-actions.ts';
import { Calls, Runs } from './runs.ts';
import type { Session } from './session.ts';
import { ToolActions } from './tool-actions.ts';

export interface Runtime {
  readonly runs: Runs;
  readonly calls: Calls;
  readonly tools: ToolActions;
  readonly commands: CommandActions;
  maintain(): void;
}

export function createRuntime(session: Session): Runtime {
  const supervisor = new Supervisor(session.ws, session.health, (text) => session.notifyOnce(text));
  session.supervisor = supervisor;
  return {
    runs: new Runs(session, supervisor),
    calls: new Calls(session, supervisor),
    tools: new ToolActions(session, supervisor),
    commands: new CommandActions(session, supervisor),
    maintain: () => session.notifyOnce(maintain(session.ws)),
  };
}
