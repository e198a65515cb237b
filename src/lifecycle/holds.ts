// What can hold a gate. A hold that the person may waive has a key, which says what the waiver covers.
import { sha256 } from '../base/hash.ts';
import type { TestHold } from '../rails/test-holds.ts';
import { testId } from '../runners/run-tests.ts';

export type Hold = TestHold;
export type HoldOf<K extends Hold['kind']> = Extract<Hold, { kind: K }>;

const digest = (items: readonly unknown[]): string => sha256(items.join('\0'));

const WAIVER_KEYS: { readonly [K in Hold['kind']]?: (hold: HoldOf<K>) => string } = {
  'no-test-command': () => 'no-test-command',
  'cut-short-before': ({ faults }) => `cut-short:${digest(faults.map(({ report, detail }) => `${report} ${detail}`))}`,
  'rail-does-not-load': ({ failures }) => `rail-load:${digest(failures.map(({ file }) => file))}`,
  'not-red': ({ rails }) => `rails-pass:${rails}`,
  'rails-skipped': ({ tests }) => `rails-skipped:${digest(tests.map(testId))}`,
  'tests-gone': ({ tests }) => `tests-gone:${digest(tests.map(({ id }) => id).sort())}`,
  'failed-before': ({ census }) => `red-before:${census}`,
  'command-failed-before': () => 'red-before:command',
};

export const waiverKeyOf = (hold: Hold): string | undefined => WAIVER_KEYS[hold.kind]?.(hold as never);

export const isWaivable = (hold: Hold): boolean => hold.kind in WAIVER_KEYS;
