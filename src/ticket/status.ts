// What `status --json` prints, and what the pill and the viewer draw. It reads files and starts no program.

import {
  after,
  healthMeta,
  INITIAL,
  type LifecycleSnapshot,
  pauseReason,
  phaseOf,
  ticketMeta,
} from '../../machines/snapshot.ts';
import type { Amendment, Health, OpenFinding, Phase, Proposal, Wait, Waiver } from '../../machines/vocabulary.ts';
import {
  attempt,
  type HoldRecord,
  isRunning,
  joinLines,
  listNames,
  localPath,
  oneLine,
  PROCESS_TAG,
  readLocal,
  remove,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import { holdsOf } from './activity.ts';
import { hasOpenDeny, readDenyStore } from './denies.ts';
import { loadTicketState, STALE_PIN, type TicketState } from './state.ts';
import { hasStore } from './store.ts';
import { findingLabel } from './ticket-text.ts';

/** The field `waiting` groups the waits, and leaves out those in which the model may still act or nothing has begun. */
const WAITING = {
  approval: 'approval',
  acceptance: 'acceptance',
  merge: 'merge',
  slices: 'slices',
  proposal: 'blocked',
  resume: 'blocked',
  triage: null,
  waiver: null,
} as const satisfies Record<Wait, string | null>;

export const waitingOf = (wait: Wait | undefined): Status['waiting'] => (wait ? WAITING[wait] : null);

export const WAIT_WORDS: Readonly<Record<Wait, string>> = {
  triage: 'waits for a route',
  approval: 'waits for your approval',
  acceptance: 'waits for your acceptance',
  merge: 'waits for the merge of its pull request',
  slices: 'waits for other tickets',
  proposal: 'has a proposal for you',
  resume: 'is blocked',
  waiver: 'is held for a waiver',
};

export interface Status {
  readonly enforcement: 'inert' | 'active' | 'broken';
  readonly ticket: { readonly id: string; readonly title: string } | null;
  readonly phase: Phase | 'done' | null;
  readonly waitsFor: Wait | null;
  readonly waiting: (typeof WAITING)[Wait];
  readonly health: Health;
  readonly next: readonly string[];
  readonly route: string | null;
  /** Why it is broken or blocked. */
  readonly cause: string | null;
  readonly warnings: readonly string[];
  readonly findings: readonly OpenFinding[];
  readonly waivers: readonly Waiver[];
  readonly sessions: readonly LiveSession[];
  /** The exception that waits for the person's answer. */
  readonly proposal: Proposal | null;
  readonly amendments: readonly Amendment[];
  /** What held the latest gate. */
  readonly holds: readonly HoldRecord[];
}

/** The health of the worst session in this checkout. */
export function checkoutHealth(
  ws: Workspace,
  sessions: readonly LiveSession[],
  from: LifecycleSnapshot = INITIAL,
): LifecycleSnapshot {
  const has = (health: Health): boolean => sessions.some((session) => session.health === health);
  if (has('handoff-denied') || (hasStore(ws) && attempt(() => hasOpenDeny(readDenyStore(ws))).value !== false))
    return after(from, { type: 'handoff.denied' });
  if (has('degraded')) return after(from, { type: 'context.degraded' });
  return has('overridden') ? after(from, { type: 'context.degraded' }, { type: 'person.overrode' }) : from;
}

export function statusOf(ws: Workspace, id?: string, state: TicketState = loadTicketState(ws, id)): Status {
  const { snapshot, ticket } = state;
  const inForce = id === undefined || snapshot.hasTag('locked') ? snapshot : loadTicketState(ws).snapshot;
  const sessions = liveSessions(ws);
  const health = healthMeta(checkoutHealth(ws, sessions));
  const { cause, route, findings, waivers } = snapshot.context;
  const { waitsFor, next } = ticketMeta(snapshot);
  const steps = hasStore(ws) || cause ? next : ['/adlc-init (or adlc-pi init) sets this repository up'];
  return {
    enforcement: inForce.hasTag('locked') ? 'broken' : inForce.hasTag('enforcing') ? 'active' : 'inert',
    ticket: ticket ? { id: ticket.id, title: ticket.title } : null,
    phase: phaseOf(snapshot),
    waitsFor: waitsFor ?? null,
    waiting: waitingOf(waitsFor),
    health: health.health,
    next: health.health === 'handoff-denied' ? [...health.next, ...steps] : [...steps, ...health.next],
    route,
    cause: cause ?? pauseReason(snapshot) ?? null,
    warnings: state.stalePin ? [STALE_PIN] : [],
    findings,
    waivers,
    sessions,
    proposal: snapshot.context.proposal,
    amendments: snapshot.context.amendments,
    holds: holdsOf(ws, state),
  };
}

export function describeStatus({
  ticket,
  phase,
  waitsFor,
  health,
  route,
  cause,
  warnings,
  findings,
  next,
  enforcement,
}: Status): string {
  const place = [phase ?? 'not begun', waitsFor && WAIT_WORDS[waitsFor], route && `route ${route}`, `health ${health}`];
  return joinLines(
    ticket
      ? `${oneLine(ticket.id)}: ${oneLine(ticket.title)}\n${place.filter(Boolean).join(' · ')}`
      : `${enforcement === 'broken' ? 'ADLC is broken' : 'No ticket is active'} · health ${health}`,
    cause && oneLine(cause, 600),
    ...warnings,
    ...findings.map(findingLabel),
    ...next.map((step, index) => `${index === 0 ? 'Next:' : '     '} ${step}`),
  );
}

// Each running pi writes its health to a file, for `status` and the viewer.

export interface LiveSession {
  readonly id: string;
  readonly pid: number;
  readonly health: Health;
  readonly percent: number | null;
}

const OWN = `sessions/${PROCESS_TAG}.json`;

export const publishSession = (ws: Workspace, session: LiveSession): void => writeLocal(ws, OWN, session);

export const withdrawSession = (ws: Workspace): void => remove(localPath(ws, OWN));

export const liveSessions = (ws: Workspace): LiveSession[] =>
  listNames(localPath(ws, 'sessions'))
    .filter(isRunning)
    .flatMap((name) => readLocal<LiveSession>(ws, `sessions/${name}`) ?? []);
