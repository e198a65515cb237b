// The tokens that a ticket has cost. They are counted in the checkout, and each step takes the new ones to the ledger.

import { isRecord } from '../base/json.ts';
import { fileNameOf } from '../workspace/layout.ts';
import { readLocal, writeLocal } from '../workspace/local-state.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Spent {
  readonly tokens: number;
  /** In dollars. Absent where pi knows no price. */
  readonly cost?: number;
}

/** By phase. */
export type Spend = Readonly<Record<string, Spent>>;

const totalsFile = (ticket: string): string => `spend/${fileNameOf(ticket)}.json`;
const unrecordedFile = (ticket: string): string => `unrecorded-spend/${fileNameOf(ticket)}.json`;

export function sumSpend(parts: readonly (Spent | undefined)[]): Spent {
  const sum = (field: keyof Spent): number => parts.reduce((total, part) => total + (Number(part?.[field]) || 0), 0);
  return { tokens: sum('tokens'), cost: Number(sum('cost').toFixed(6)) || undefined };
}

/** Tokens by phase, in this checkout. */
export const readSpend = (ws: Workspace, ticket: string): Record<string, number> =>
  readLocal(ws, totalsFile(ticket)) ?? {};

export const unrecordedSpend = (ws: Workspace, ticket: string): Spend | undefined => {
  const spend = readLocal<Spend>(ws, unrecordedFile(ticket));
  return spend && Object.keys(spend).length > 0 ? spend : undefined;
};

export const markSpendRecorded = (ws: Workspace, ticket: string): void => writeLocal(ws, unrecordedFile(ticket), {});

export function addSpend(ws: Workspace, ticket: string, phase: string, spent: Spent): void {
  if (spent.tokens <= 0) return;
  const [totals, unrecorded] = [readSpend(ws, ticket), unrecordedSpend(ws, ticket)];
  writeLocal(ws, totalsFile(ticket), { ...totals, [phase]: (totals[phase] ?? 0) + spent.tokens });
  writeLocal(ws, unrecordedFile(ticket), { ...unrecorded, [phase]: sumSpend([unrecorded?.[phase], spent]) });
}

export function recordedSpend(steps: readonly { readonly spent?: Spend }[]): Spend {
  const parts = steps.flatMap(({ spent }) => (isRecord(spent) ? Object.entries(spent as Spend) : []));
  const byPhase = Map.groupBy(parts, ([phase]) => phase);
  return Object.fromEntries([...byPhase].map(([phase, all]) => [phase, sumSpend(all.map(([, spent]) => spent))]));
}

export const tokenCount = (tokens: number): string =>
  tokens < 1000 ? String(tokens) : tokens < 1e6 ? `${(tokens / 1000).toFixed(1)}k` : `${(tokens / 1e6).toFixed(2)}M`;
