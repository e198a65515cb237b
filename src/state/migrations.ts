// Brings a stored step up to date before it is replayed. The ledger itself is never rewritten.
import { AdlcError } from '../base/errors.ts';
import type { Entry } from '../ledger/entry.ts';

/** The first takes a step from format 1 to 2, the next from 2 to 3, and so on. Adding one raises the format. */
const MIGRATIONS: readonly ((step: Entry) => Entry)[] = [];

export const STEP_FORMAT: number = MIGRATIONS.length + 1;

export function migrateStep(stored: Entry): Entry {
  const { format, ticket } = stored;
  if (typeof format !== 'number' || !Number.isInteger(format) || format < 1 || format > STEP_FORMAT)
    throw new AdlcError(`The history of ${ticket} was written by a newer adlc-pi. Update this one.`);
  return MIGRATIONS.slice(format - 1).reduce((step, migrate) => migrate(step), stored);
}
