// The tokens and dollars that a ticket has cost. They are counted in the checkout, and each step moves the new ones to the ledger.

import { attempt } from '../repo/errors.ts';
import { isRecord } from '../repo/json.ts';
import type { Workspace } from '../repo/workspace.ts';
import { readLocalRecord, type Spend, type Spent, updateLocalRecord } from './local-record.ts';
import { removeOldTokenTotals, tokensOnlyInOldTotals } from './migrations.ts';

type Steps = readonly { readonly spent?: Spend }[];

export function sumSpend(parts: readonly (Spent | undefined)[]): Spent {
  const sum = (field: keyof Spent): number => parts.reduce((total, part) => total + (Number(part?.[field]) || 0), 0);
  return { tokens: sum('tokens'), cost: Number(sum('cost').toFixed(6)) || undefined };
}

function sumByPhase(spends: readonly (Spend | undefined)[]): Spend {
  const parts = spends.flatMap((spend) => (isRecord(spend) ? Object.entries(spend as Spend) : []));
  const byPhase = Map.groupBy(parts, ([phase]) => phase);
  return Object.fromEntries([...byPhase].map(([phase, all]) => [phase, sumSpend(all.map(([, spent]) => spent))]));
}

export const recordedSpend = (steps: Steps): Spend => sumByPhase(steps.map(({ spent }) => spent));

/** Undefined where the ledger has it all. */
export function unrecordedSpend(ws: Workspace, ticket: string, steps: Steps): Spend | undefined {
  const old = tokensOnlyInOldTotals(ws, ticket, recordedSpend(steps));
  const spend = sumByPhase([readLocalRecord(ws, ticket).unrecordedSpend, old]);
  return Object.keys(spend).length > 0 ? spend : undefined;
}

export function markSpendRecorded(ws: Workspace, ticket: string): void {
  updateLocalRecord(ws, ticket, () => ({ unrecordedSpend: undefined }));
  removeOldTokenTotals(ws, ticket);
}

export function addSpend(ws: Workspace, ticket: string, phase: string, spent: Spent): void {
  if (spent.tokens <= 0) return;
  updateLocalRecord(ws, ticket, (record) => ({
    unrecordedSpend: sumByPhase([record.unrecordedSpend, { [phase]: spent }]),
  }));
}

/** All that a ticket has cost, in any clone. The viewer and the budget both ask here. */
export const spendOf = (ws: Workspace, { ticket, steps }: { ticket?: { id: string }; steps: Steps }): Spend =>
  sumByPhase([recordedSpend(steps), ticket && unrecordedSpend(ws, ticket.id, steps)]);

export const totalOf = (spend: Spend): Spent => sumSpend(Object.values(spend));

/** Collects a session's replies, since writing at each one would slow every turn. */
export class SpendBuffer {
  readonly #ws: Workspace;
  #pending: { ticket: string; phase: string; spent: Spent } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  add(ticket: string | undefined, phase: string | null, spent: Spent): void {
    if (this.#pending?.ticket !== ticket || this.#pending?.phase !== phase) this.flush();
    if (ticket && phase) this.#pending = { ticket, phase, spent: sumSpend([this.#pending?.spent, spent]) };
    this.#timer ??= setTimeout(() => this.flush(), 1000).unref();
  }

  flush(): void {
    const pending = this.#pending;
    clearTimeout(this.#timer);
    this.#pending = this.#timer = undefined;
    // A count that cannot be written must not stop the session.
    if (pending) attempt(() => addSpend(this.#ws, pending.ticket, pending.phase, pending.spent));
  }
}

export const tokenCount = (tokens: number): string =>
  tokens < 1000 ? String(tokens) : tokens < 1e6 ? `${(tokens / 1000).toFixed(1)}k` : `${(tokens / 1e6).toFixed(2)}M`;
