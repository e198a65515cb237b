// What this checkout knows about a ticket beyond the ledger. Every reader can do without it.

import {
  attempt,
  fileNameOf,
  isRecord,
  localPath,
  readLocal,
  type Workspace,
  withLock,
  writeLocal,
} from '../repo/index.ts';
import { oldLocalRecord, removeOldTokenTotals, tokensOnlyInOldTotals } from './migrations.ts';

export interface Spent {
  readonly tokens: number;
  /** In dollars. Absent where pi knows no price. */
  readonly cost?: number;
}

/** By phase. */
export type Spend = Readonly<Record<string, Spent>>;

export interface IgnoredWrite {
  readonly path: string;
  /** The file did not exist when the model first wrote it. */
  readonly isNew: boolean;
  /** Its size and time after the model's last write. */
  readonly stamp?: string;
}

export interface LocalRecord {
  /** What has been spent since the last step. */
  readonly unrecordedSpend?: Spend;
  /** The files that the model's calls changed against the scope or the phase. */
  readonly strays?: readonly string[];
  readonly ignoredWrites?: readonly IgnoredWrite[];
  /** Where things stood when pi last stopped. */
  readonly lastSession?: {
    readonly ts: string;
    readonly phase: string | null;
    readonly changed: readonly string[];
    readonly packet?: string;
  };
}

export const LOCAL_RECORDS = 'tickets';

const fileOf = (ticket: string): string => `${LOCAL_RECORDS}/${fileNameOf(ticket)}.json`;

export const readLocalRecord = (ws: Workspace, ticket: string): LocalRecord =>
  readLocal<LocalRecord>(ws, fileOf(ticket)) ?? oldLocalRecord(ws, ticket);

/** Under a lock, since pi and a verb in a terminal may each change a field at the same time. */
export function updateLocalRecord(ws: Workspace, ticket: string, change: (record: LocalRecord) => LocalRecord): void {
  withLock(localPath(ws, `${fileOf(ticket)}.lock`), () => {
    const record = readLocalRecord(ws, ticket);
    writeLocal(ws, fileOf(ticket), { ...record, ...change(record) });
  });
}

// The tokens and dollars that a ticket has cost. They are counted in the checkout, and each step moves the new ones to the ledger.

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

export const dollars = (cost: number): string => `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;

export const tokenCount = (tokens: number): string =>
  tokens < 1000 ? String(tokens) : tokens < 1e6 ? `${(tokens / 1000).toFixed(1)}k` : `${(tokens / 1e6).toFixed(2)}M`;

/** Money first, where pi knows a price. Empty where nothing was spent. */
export const describeSpent = ({ tokens, cost }: Spent): string =>
  [cost && dollars(cost), tokens && `${tokenCount(tokens)} tokens`].filter(Boolean).join(', ');
