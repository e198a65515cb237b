// What the engine is doing, for the widget and the viewer.

import {
  fileNameOf,
  type HoldRecord,
  isRunning,
  type Outcome,
  readLocal,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import type { TicketState } from './state.ts';

export type CheckStatus = 'running' | 'passed' | 'soft' | 'waived' | 'failed';

export interface Check {
  readonly name: string;
  status: CheckStatus;
  detail: string;
  /** In milliseconds since the epoch. */
  readonly startedAt?: number;
}

export const CHECK_MARKS: Readonly<Record<CheckStatus, string>> = {
  running: '…',
  passed: '✓',
  soft: '!',
  waived: '~',
  failed: '✗',
};

/** The latest run of a gate. */
export interface Activity {
  readonly gate: string;
  readonly process: string;
  /** The ticket's latest step when this was written. */
  readonly step?: string;
  readonly checks: readonly Check[];
  /** Absent while it runs. */
  readonly verdict?: Outcome;
}

const activityFile = (ticket: string): string => `activity/${fileNameOf(ticket)}.json`;

export const writeActivity = (ws: Workspace, ticket: string, activity: Activity): void =>
  writeLocal(ws, activityFile(ticket), activity);

export function readActivity(ws: Workspace, ticket: string): Activity | undefined {
  const activity = readLocal<Activity>(ws, activityFile(ticket));
  if (!activity || activity.verdict || isRunning(activity.process)) return activity;
  const checks = activity.checks.filter(({ status }) => status !== 'running');
  return { ...activity, checks, verdict: { ok: false, text: `${activity.gate} was interrupted.` } };
}

/** A verdict says nothing once the ticket has taken another step. */
export function currentActivity(ws: Workspace, { ticket, steps }: TicketState): Activity | undefined {
  const activity = ticket && readActivity(ws, ticket.id);
  return activity?.step === steps.at(-1)?.id ? activity : undefined;
}

/** What held the latest gate. A clone that did not run it knows only the holds that wait for a waiver. */
export const holdsOf = (ws: Workspace, state: TicketState): readonly HoldRecord[] =>
  currentActivity(ws, state)?.verdict?.holds ??
  state.snapshot.context.holds.map(({ key: _key, ...hold }) => ({ ...hold, evidence: {}, waivable: true }));

export function describeCheck({ name, status, detail, startedAt }: Check): string {
  const seconds = status === 'running' && startedAt ? Math.floor((Date.now() - startedAt) / 1000) : 0;
  return `${CHECK_MARKS[status]} ${name}${seconds > 0 ? ` (${seconds} s)` : ''}${detail && `: ${detail}`}`;
}
