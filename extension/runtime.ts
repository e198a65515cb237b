// The part of the extension that loads on first use.

import { Gatekeeper } from '../src/guard/gatekeeper.ts';
import { maintain } from '../src/lessons/maintenance.ts';
import { buildPacket, writePacket } from '../src/record/packet.ts';
import type { ActiveTicket } from '../src/state/ticket-state.ts';
import { Briefing } from './briefing.ts';
import { Calls } from './calls.ts';
import { CommandActions } from './command-actions.ts';
import type { Session } from './session.ts';
import { Stopping } from './stopping.ts';
import { ToolActions } from './tool-actions.ts';

export class Runtime {
  readonly session: Session;
  readonly gatekeeper: Gatekeeper;
  readonly briefing = new Briefing(this);
  readonly calls = new Calls(this);
  readonly stopping = new Stopping(this);
  readonly tools = new ToolActions(this);
  readonly commands = new CommandActions(this);

  constructor(session: Session) {
    this.session = session;
    this.gatekeeper = new Gatekeeper(session.ws, session.health, (text) => session.notifyOnce(text));
  }

  maintain(): void {
    if (!this.session.ended.signal.aborted) this.session.notifyOnce(maintain(this.session.ws));
  }

  async draftPacket(active: ActiveTicket): Promise<string> {
    return writePacket(this.session.ws, await buildPacket(this.session.ws, active), true);
  }

  dispose(): Promise<void> {
    this.stopping.flushSpend();
    return this.gatekeeper.dispose();
  }
}
