// A hold is a reason why a gate does not pass. Each kind has its evidence and its ways on; hold-text.ts has its words.

import type { OpenFinding } from '../../../machines/vocabulary.ts';
import { canonical, sha256 } from '../../repo/base-hash.ts';
import type { CommandResult } from '../../repo/processes.ts';
import { errorSignature } from '../../repo/text.ts';
import type { Cluster } from '../../review/lessons.ts';
import type { Gap, JudgedGate } from '../../review/review-judged-gates.ts';
import type { TestHold } from '../../tests/holds.ts';
import { digestOfAll, TEST_WAIVER_KEYS } from '../../tests/holds.ts';
import type { FoundMarker } from '../../tests/markers.ts';
import type { Criterion } from '../../tests/spec-lint.ts';

export type Hold =
  | TestHold
  | { kind: 'spec-missing'; path: string }
  /** With no wishes, the spec has no criteria at all. */
  | { kind: 'spec-unverifiable'; wishes: readonly Criterion[] }
  | { kind: 'spec-lacks-alternatives' }
  | { kind: 'gap'; gate: JudgedGate; gap: Gap }
  | { kind: 'not-judged'; gate: JudgedGate; question: string; reason: string }
  | { kind: 'predecessor-open'; id: string; title: string }
  | { kind: 'tickets-open'; tickets: readonly { id: string; title: string }[] }
  | { kind: 'no-rails'; globs: readonly string[] }
  | { kind: 'suppression'; found: FoundMarker }
  | {
      kind: 'rail-changed';
      path: string;
      how: 'changed' | 'added' | 'deleted' | 'committed';
      tests?: readonly string[];
    }
  | { kind: 'tests-shadowed'; path: string; names: readonly string[] }
  | { kind: 'rail-changed-upstream'; path: string; hash?: string }
  | { kind: 'rail-globs-changed'; before: readonly string[]; after: readonly string[] }
  | { kind: 'guarded-file-changed'; command: string; violation: string }
  | { kind: 'snapshot'; blobs: Readonly<Record<string, string | undefined>>; diff: string }
  | { kind: 'stray'; paths: readonly string[]; byModel: boolean }
  | { kind: 'mixed'; path: string }
  | { kind: 'needs-uncommitted'; uncommitted: readonly string[]; ignored: readonly string[]; result: CommandResult }
  | { kind: 'package-edited'; paths: readonly string[] }
  | { kind: 'package-undeclared'; path: string; name: string }
  | { kind: 'hook-refused'; said: string }
  | { kind: 'runner-setup'; path: string; hash?: string }
  | { kind: 'unsettled'; path: string }
  /** With no `secret`, only the file's name speaks for it. */
  | { kind: 'credentials'; path: string; digest: string; secret?: { kind: string; line: number } }
  | { kind: 'findings'; findings: readonly OpenFinding[] }
  | { kind: 'review-inconclusive'; lens: string; reason: string }
  | { kind: 'candidates-kept'; candidates: readonly { file: string; line: number; title: string }[] }
  | { kind: 'lesson-missing'; cluster: Cluster }
  /** The gate could not run to its end. */
  | { kind: 'error'; message: string };

export type HoldOf<K extends Hold['kind']> = Extract<Hold, { kind: K }>;

/** The model fixes, retries or proposes. Every other way is a step of the person's. */
export type WayOn =
  | 'fix'
  | 'retry'
  | 'propose'
  | 'waive'
  | 'dismiss'
  | 'recover'
  | 'rollback'
  | 'edit-ticket'
  | 'pick-ticket'
  | 'settings';

/** A kind with a key can be waived. The key says what a waiver covers, and is on the record, so it must stay as it is. */
type Rule<H> = readonly [ways: readonly WayOn[], waiverKey?: (hold: H) => string];

const RULES: { readonly [K in Hold['kind']]: Rule<HoldOf<K>> } = {
  'spec-missing': [['fix']],
  'spec-unverifiable': [['fix']],
  'spec-lacks-alternatives': [['fix']],
  gap: [['fix'], ({ gate, gap }) => `gap:${gate}:${sha256(gap.what)}`],
  'not-judged': [['retry'], ({ gate, question }) => `unjudged:${gate}:${question}`],
  'predecessor-open': [['pick-ticket'], ({ id }) => `predecessor:${id}`],
  'tickets-open': [['pick-ticket']],
  'no-rails': [['fix', 'edit-ticket']],
  'no-test-command': [['settings'], TEST_WAIVER_KEYS['no-test-command']],
  'command-failed': [['fix', 'propose']],
  'command-failed-before': [[], TEST_WAIVER_KEYS['command-failed-before']],
  'bad-report': [['fix']],
  'cut-short-before': [[], TEST_WAIVER_KEYS['cut-short-before']],
  'rail-does-not-parse': [['fix']],
  'rail-does-not-load': [['fix', 'propose'], TEST_WAIVER_KEYS['rail-does-not-load']],
  'not-red': [['fix'], TEST_WAIVER_KEYS['not-red']],
  'tests-failed': [['fix', 'propose']],
  'runner-silent': [['fix']],
  'rails-not-run': [['fix', 'propose']],
  'rails-skipped': [['fix', 'propose'], TEST_WAIVER_KEYS['rails-skipped']],
  'tests-gone': [['fix', 'propose'], TEST_WAIVER_KEYS['tests-gone']],
  'failed-before': [[], TEST_WAIVER_KEYS['failed-before']],
  suppression: [['fix', 'propose']],
  'rail-changed': [['propose', 'recover', 'rollback']],
  'tests-shadowed': [['fix'], ({ path, names }) => `shadowed:${path}:${digestOfAll(names)}`],
  'rail-changed-upstream': [[], ({ path, hash }) => `upstream-rail:${path}:${hash}`],
  'rail-globs-changed': [[], ({ after }) => `rail-globs:${canonical(after)}`],
  'guarded-file-changed': [['fix']],
  snapshot: [['fix', 'propose'], ({ blobs }) => `snapshots:${sha256(canonical(blobs))}`],
  stray: [
    ['fix', 'propose'],
    ({ paths }) => (paths.length === 1 ? `stray:${paths[0]}` : `strays:${digestOfAll(paths)}`),
  ],
  mixed: [['fix'], ({ path }) => `mixed:${path}`],
  'needs-uncommitted': [['fix', 'propose']],
  'package-edited': [['fix'], ({ paths }) => `package-edited:${digestOfAll(paths)}`],
  'package-undeclared': [['fix', 'propose'], ({ name }) => `package-undeclared:${name}`],
  'hook-refused': [['fix', 'propose'], ({ said }) => `hook:${sha256(errorSignature(said))}`],
  'runner-setup': [['fix', 'propose'], ({ path, hash }) => `runner:${path}:${hash}`],
  unsettled: [[], ({ path }) => `unsettled:${path}`],
  credentials: [['fix'], ({ path, digest }) => `credentials:${path}:${digest}`],
  findings: [['fix', 'propose', 'dismiss']],
  'review-inconclusive': [['retry']],
  'candidates-kept': [['retry']],
  'lesson-missing': [['fix']],
  error: [[]],
};

export const waiverKeyOf = (hold: Hold): string | undefined => RULES[hold.kind][1]?.(hold as never);

export const isWaivable = (hold: Hold): boolean => RULES[hold.kind][1] !== undefined;

export function waysOn(hold: Hold): WayOn[] {
  const ways = hold.kind === 'stray' && !hold.byModel ? [] : RULES[hold.kind][0];
  return isWaivable(hold) ? [...ways, 'waive'] : [...ways];
}
