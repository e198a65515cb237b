// A criterion's mark as it is recorded, and in words for the builder, the report and `verify`.

import { listFirst, oneLine, plural } from '../repo/index.ts';

const QUOTED_CHARS = 120;

/** `✓`: its own test or command failed before the ticket, and passes now. `=`: it passed before too. */
export type Mark = '✓' | '=' | '✗' | '?';

/**
 * `fixed`: it failed on the code from before the ticket. `passed`: it passed there too. The others tick nothing:
 * it ran no test, it runs what the build itself wrote, or it gave no answer on the old code.
 */
export type CheckProof = 'fixed' | 'passed' | 'no-test' | 'self-written' | 'unknown';

/** `shared`: it failed before, and another criterion has the same command. */
export type CheckOutcome = CheckProof | 'shared' | 'not-run';

export interface CriterionEvidence {
  /** Names the criterion's text, which an edit of the ticket may change after the gate. */
  readonly key: string;
  /** Absent in a record of version 0.2.0, which did not ask whether a test was the criterion's own, or had failed. */
  readonly mark?: Mark;
  /** How many of its own tests passed, how many did not, and the first few of them. */
  readonly passed: number;
  readonly unpassed?: number;
  readonly tests: readonly string[];
  /** Its tests that skip themselves, beside others that pass. They count neither for it nor against it. */
  readonly skipped?: number;
  /** The first few tests or test files that it names, and that the run did not have. */
  readonly missing?: readonly string[];
  /** Why the tests that it names do not count. */
  readonly unproven?: 'shared' | 'self-written';
  /** The first of its commands that exited with 0, and what each of them showed. */
  readonly command?: string;
  readonly checks?: readonly CheckOutcome[];
}

export const markOf = ({ mark, unpassed }: Partial<CriterionEvidence>): Mark => mark ?? (unpassed ? '✗' : '?');

const isConfirmed = (criterion: Partial<CriterionEvidence>): boolean => '✓='.includes(markOf(criterion));

const OUTCOMES: Readonly<Record<CheckOutcome, string>> = {
  fixed: 'failed without the change, and passes now',
  passed: 'passes, and did so without the change too',
  unknown: 'passes, and was not seen to fail without the change',
  shared: 'passes, but is another criterion’s too',
  'no-test': 'exits with 0, but runs no test',
  'self-written': 'passes, but the build itself wrote what it runs',
  'not-run': 'was not run: only those of an approved spec are',
};

export function describeMark(criterion: Partial<CriterionEvidence>): string {
  const { mark, passed, unpassed, tests = [], skipped, missing, unproven, command, checks = [] } = criterion;
  if (passed === undefined) return 'No result is on the record.';
  const names = passed > tests.length ? `, such as ${tests[0]}` : `: ${tests.join('; ')}`;
  const sentences = [
    missing && `No test ran under the name ${missing.map((name) => `"${name}"`).join(' or ')}.`,
    unpassed
      ? `${passed} of ${plural(passed + unpassed, 'test')} passed. Not passed: ${tests[0]}${unpassed > 1 ? ` and ${unpassed - 1} more` : ''}.`
      : passed > 0 && `${plural(passed, 'test')} passed${mark === '=' ? ', as without the change' : ''}${names}.`,
    skipped && `Skipped: ${plural(skipped, 'test')}.`,
    unproven === 'shared' && 'It has no test of its own: those that it names are another criterion’s too.',
    unproven === 'self-written' && 'The build itself wrote its tests, so they were never seen to fail.',
    ...checks.map(
      (outcome, index) => `${checks.length > 1 ? `Command ${index + 1}` : 'Its command'} ${OUTCOMES[outcome]}.`,
    ),
    !mark && command !== undefined && 'Its command exited with 0.',
    !mark && (passed > 0 || command !== undefined) && 'Version 0.2.0 did not record whether that failed before.',
  ];
  return sentences.filter(Boolean).join(' ') || 'No test or command is tied to this.';
}

/** One sentence for the criteria that nothing confirms; false where there are none. */
export function describeUnconfirmed(
  criteria: readonly ({ text: string } & Partial<CriterionEvidence>)[],
): string | false {
  const open = criteria.filter((criterion) => !isConfirmed(criterion));
  const quoted = open.map(({ text }) => {
    const line = oneLine(text, Number.POSITIVE_INFINITY);
    // How it is checked stands at its end.
    return `"${line.length > 2 * QUOTED_CHARS ? `${line.slice(0, QUOTED_CHARS)} … ${line.slice(-QUOTED_CHARS)}` : line}"`;
  });
  return (
    open.length > 0 && `Criteria that nothing confirms, ${open.length} of ${criteria.length}: ${listFirst(quoted, 5)}.`
  );
}

/** The marks in the order of the criteria, with the reason for each that confirms nothing. */
export function describeMarks(criteria: readonly CriterionEvidence[]): string {
  const open = criteria.flatMap((each, index) =>
    isConfirmed(each) ? [] : `Criterion ${index + 1}: ${describeMark(each)}`,
  );
  const legend = criteria.some(({ mark }) => mark === '=') ? ' (=: passed without the change too)' : '';
  return [`Criteria: ${criteria.map(markOf).join(' ')}${legend}.`, ...open.slice(0, 10)].join(' ');
}
