// What the engine is doing and has spent, for the widget and the viewer.

import { isRunning } from '../base/liveness.ts';
import type { Outcome } from '../workspace/host.ts';
import { fileNameOf } from '../workspace/layout.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

export type CheckStatus = 'running' | 'passed' | 'soft' | 'waived' | 'failed';

export interface Check {
  readonly name: string;
  status: CheckStatus;
  detail: string;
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
  readonly checks: readonly Check[];
  /** Absent while it runs. */
  readonly verdict?: Outcome;
}

const activityFile = (ticket: string): string => `activity/${fileNameOf(ticket)}.json`;
const spendFile = (ticket: string): string => `spend/${fileNameOf(ticket)}.json`;

export const writeActivity = (ws: Workspace, ticket: string, activity: Activity): void =>
  writeLocal(ws, activityFile(ticket), activity);

export function readActivity(ws: Workspace, ticket: string): Activity | undefined {
  const activity = readLocal<Activity>(ws, activityFile(ticket));
  if (!activity || activity.verdict || isRunning(activity.process)) return activity;
  const checks = activity.checks.filter(({ status }) => status !== 'running');
  return { ...activity, checks, verdict: { ok: false, text: `${activity.gate} was interrupted.` } };
}

/** Tokens by phase. */
export const readSpend = (ws: Workspace, ticket: string): Record<string, number> =>
  readLocal(ws, spendFile(ticket)) ?? {};

export function addSpend(ws: Workspace, ticket: string, phase: string, tokens: number): void {
  if (tokens <= 0) return;
  const spend = readSpend(ws, ticket);
  writeLocal(ws, spendFile(ticket), { ...spend, [phase]: (spend[phase] ?? 0) + tokens });
}
