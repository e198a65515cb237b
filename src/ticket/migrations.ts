// Brings a stored step up to date before it is replayed. The ledger itself is never rewritten.

import {
  AdlcError,
  fileNameOf,
  isRecord,
  isStrings,
  localPath,
  pretty,
  readLocal,
  remove,
  sha256,
  type Workspace,
} from '../repo/index.ts';
import type { Entry } from './chain.ts';
import type { BuildEvidence, ReviewEvidence } from './evidence.ts';

/** Versions 0.1.0 and 0.2.0 wrote format 1. */
function fromFormat1(step: Entry): Entry {
  const { event } = step;
  if (!isRecord(event)) return step;
  // Any answer to a proposal lifted a block and started the count of reviews again. The later steps rely on that.
  const resumes = (event.type === 'person.amended' || event.type === 'person.declined') && { resumes: true };
  // Version 0.1.0 kept the test command in the freeze.
  const { tests: _tests, ...freeze } = isRecord(event.freeze) ? event.freeze : {};
  return { ...step, event: { ...event, ...resumes, ...(isRecord(event.freeze) && { freeze }) } };
}

/** The first takes a step from format 1 to 2, the next from 2 to 3, and so on. Adding one raises the format. */
const MIGRATIONS: readonly ((step: Entry) => Entry)[] = [fromFormat1];

export const STEP_FORMAT: number = MIGRATIONS.length + 1;

export function migrateStep(stored: Entry): Entry {
  const { format, ticket } = stored;
  if (typeof format !== 'number' || !Number.isInteger(format) || format < 1 || format > STEP_FORMAT)
    throw new AdlcError(`The history of ${ticket} was written by a newer adlc-pi. Update this one.`);
  return MIGRATIONS.slice(format - 1).reduce((step, migrate) => migrate(step), stored);
}

/** Versions 0.1.0 and 0.2.0 kept a step's evidence in the toolkit's entries. Only theirs have `content`. */
export function buildInOldEntries(entries: readonly Entry[]): BuildEvidence | undefined {
  const data = entries.findLast(({ gate, content }) => gate === 'p4-build' && content !== undefined)?.data;
  if (!isRecord(data)) return undefined;
  const commands = isStrings(data.commands) ? data.commands : [];
  const exitCode = typeof data.exitCode === 'number' ? data.exitCode : null;
  if (isRecord(data.tests)) return { commands, exitCode, tests: data.tests };
  const note =
    'The tests were checked by exit code only. Version 0.1.0 wrote this record, which has no result for each test or criterion.';
  return { commands, exitCode, notChecked: exitCode === null ? [] : [note] };
}

/** What those versions added to the `p5-complete` of a review in pi. 0.1.0 recorded every pass, and no count of rounds. */
export function reviewInOldEntry(complete: Entry): Partial<ReviewEvidence> {
  const lenses = [complete.lenses, complete.dryLenses].find(isStrings) ?? [];
  return {
    lenses,
    rounds: Number(complete.rounds ?? Math.floor(Number(complete.consecutiveDry) / lenses.length)),
    proseOnly: complete.proseOnly === true || undefined,
    unread: isStrings(complete.unread) ? complete.unread : undefined,
  };
}

/** Version 0.1.0 wrote its JSON evidence with unsorted keys. A formatter keeps their order. */
export const hashAsOldJson = (value: unknown): string => sha256(pretty(value));

type OldSpend = Readonly<Record<string, { readonly tokens: number; readonly cost?: number }>>;

const oldLocalFile = (kind: string, ticket: string): string => `${kind}/${fileNameOf(ticket)}.json`;

/** Version 0.2.0 had a local file for each of these. They are read until the ticket's one record is first written. */
export function oldLocalRecord(
  ws: Workspace,
  ticket: string,
): { unrecordedSpend?: OldSpend; strays?: string[]; ignoredWrites?: { path: string; isNew: boolean }[] } {
  const hidden = readLocal<unknown>(ws, oldLocalFile('hidden-code', ticket));
  return {
    unrecordedSpend: readLocal(ws, oldLocalFile('unrecorded-spend', ticket)),
    strays: readLocal(ws, oldLocalFile('strays', ticket)),
    ignoredWrites: isStrings(hidden) ? hidden.map((path) => ({ path, isNew: false })) : undefined,
  };
}

/** Versions 0.1.0 and 0.2.0 kept a local total for each phase, and 0.1.0 never put its tokens in the ledger. */
export function tokensOnlyInOldTotals(ws: Workspace, ticket: string, recorded: OldSpend): OldSpend {
  const totals = Object.entries(readLocal<Record<string, number>>(ws, oldLocalFile('spend', ticket)) ?? {});
  const pending = totals.length > 0 ? oldLocalRecord(ws, ticket).unrecordedSpend : undefined;
  return Object.fromEntries(
    totals.flatMap(([phase, total]) => {
      const tokens = total - (recorded[phase]?.tokens ?? 0) - (pending?.[phase]?.tokens ?? 0);
      return tokens > 0 ? [[phase, { tokens }]] : [];
    }),
  );
}

export function removeOldTokenTotals(ws: Workspace, ticket: string): void {
  for (const kind of ['spend', 'unrecorded-spend']) remove(localPath(ws, oldLocalFile(kind, ticket)));
}
