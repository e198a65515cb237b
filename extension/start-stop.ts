// What happens when a session starts, and when it ends.
import type { SessionStartEvent } from '@earendil-works/pi-coding-agent';
import { phaseOf, ticketMeta } from '../machines/snapshot.ts';
import { messageOf } from '../src/base/errors.ts';
import { withdrawSession } from '../src/health/live-sessions.ts';
import { isMaintenanceDue } from '../src/lessons/maintenance-clock.ts';
import { describeLastSession, saveLastSession } from '../src/session/last-session.ts';
import { isActive } from '../src/state/ticket-state.ts';
import type { Session } from './session.ts';

/** Follows steps taken elsewhere, such as in a terminal, while pi is idle. */
const FOLLOW_EVERY_MS = 1500;
const MAINTAIN_AFTER_MS = 300;

/** Never awaited: a dialog that holds up the start makes pi exit in RPC mode. */
async function offerResume(session: Session): Promise<void> {
  const { ctx, pi, ended } = session;
  session.notify('A handoff is open, so only read-only tools work. /adlc-handoff resumes the work.', 'warning');
  const agrees =
    ctx.hasUI &&
    (await ctx.ui.confirm('Resume the work now?', 'A fresh session gets a brief of where things stand.', {
      signal: ended.signal,
    }));
  if (agrees && !ended.signal.aborted) pi.sendUserMessage('/adlc-handoff', { expandPromptTemplates: true });
}

export function start(session: Session, reason: SessionStartEvent['reason'] | undefined): void {
  const inBackground = (work: Promise<unknown>): void =>
    void work.catch((error) => session.notify(`ADLC: ${messageOf(error)}`, 'error'));
  const follow = (): void => {
    if (!session.isOn()) return;
    session.health.refresh();
    session.draw();
  };
  const timers = [setInterval(() => session.ctx.isIdle() && follow(), FOLLOW_EVERY_MS).unref()];
  session.ended.signal.addEventListener('abort', () => timers.forEach(clearTimeout));
  follow();
  if (!session.isOn()) return;

  const state = session.ticketState();
  const snapshot = session.health.snapshot(state);
  const recap =
    reason === 'startup' && isActive(state) && snapshot.hasTag('enforcing') && describeLastSession(session.ws, state);
  if (recap) session.notify(recap);
  if (snapshot.hasTag('denied') && reason !== 'reload')
    timers.push(setTimeout(() => inBackground(offerResume(session))));
  if (isMaintenanceDue(session.ws))
    timers.push(
      setTimeout(
        () => inBackground(session.runtime().then((runtime) => runtime.maintain())),
        MAINTAIN_AFTER_MS,
      ).unref(),
    );
}

export async function shutDown(session: Session): Promise<void> {
  const wasOn = session.isOn();
  session.ended.abort();
  if (!wasOn) return;
  const { ws, loaded } = session;
  await loaded?.dispose();
  withdrawSession(ws);
  const state = session.ticketState();
  if (!isActive(state) || !state.snapshot.hasTag('enforcing')) return;
  const changed = [...(loaded?.gatekeeper.memory.changed ?? [])].slice(-100);
  const packet =
    ticketMeta(state.snapshot).decision === 'accept' ? await (await session.runtime()).draftPacket(state) : undefined;
  saveLastSession(ws, {
    ticket: state.ticket.id,
    ts: new Date().toISOString(),
    phase: phaseOf(state.snapshot),
    changed,
    packet,
  });
}
