// A ticket's criteria, the commands that check them, and the tests that they name.

import type { TicketContext } from '../../machines/vocabulary.ts';
import { sha256 } from '../repo/base-hash.ts';
import { catching, isBadInput } from '../repo/errors.ts';
import { clip } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import { readSpec } from '../ticket/state-spec.ts';
import { bodyOf, type Ticket } from '../ticket/ticket.ts';
import type { CriterionEvidence } from './evidence.ts';
import { testFinder } from './record-named-tests.ts';
import type { TestResult } from './runners/runner.ts';
import { checkCommandOf, lintSpec } from './spec-lint.ts';

const MAX_NAMED_TESTS = 3;
const MAX_NAME_CHARS = 120;

/** Those of the approved spec, and none if it has changed. A ticket with no spec may list some in its body. */
export function criteriaOf(ws: Workspace, ticket: Ticket, { approvedSpec }: TicketContext): string[] {
  const spec = approvedSpec === null ? undefined : catching(isBadInput, () => readSpec(ws, ticket.id));
  const source = approvedSpec === null ? bodyOf(ticket) : spec?.hash === approvedSpec ? spec.text : '';
  return lintSpec(source).map(({ text }) => text);
}

export const criterionKey = (text: string): string => sha256(text).slice(0, 12);

export const commandsIn = (criteria: readonly string[]): string[] => [
  ...new Set(criteria.flatMap((text) => checkCommandOf(text) ?? [])),
];

/** Only a spec whose approval listed its commands has any run. A slice leaves its parent's to the parent's gate. */
export function approvedCommands(ws: Workspace, { ticket, snapshot: { context } }: ActiveTicket): string[] {
  return context.runsChecks ? commandsIn(criteriaOf(ws, ticket, context)) : [];
}

/** What checked each criterion. `commands` are those that ran, and `own` the tests that the ticket wrote. */
export function criteriaEvidence(
  criteria: readonly string[],
  tests: readonly TestResult[],
  commands: readonly string[],
  own: ReadonlySet<TestResult>,
): CriterionEvidence[] {
  if (criteria.length === 0) return [];
  const find = testFinder(tests);
  const rank = (test: TestResult): number => (test.status !== 'passed' ? 0 : own.has(test) ? 1 : 2);
  const firstOf = (names: readonly string[]): string[] =>
    names.slice(0, MAX_NAMED_TESTS).map((name) => clip(name, MAX_NAME_CHARS));
  return criteria.map((text) => {
    const command = commands.find((each) => each === checkCommandOf(text));
    // A command that ran answers for the tests that it names, which the test command may not run at all.
    const { byTitle, byFile, missing } = find(command ? text.slice(0, text.lastIndexOf(command)) : text);
    const ran = byFile.filter(({ status }) => status !== 'skipped');
    const named = [...byTitle, ...ran].sort((a, b) => rank(a) - rank(b));
    const passed = named.filter(({ status }) => status === 'passed').length;
    return {
      key: criterionKey(text),
      passed,
      unpassed: named.length - passed || undefined,
      skipped: byFile.length - ran.length || undefined,
      missing: missing.length > 0 ? firstOf(missing) : undefined,
      tests: firstOf(named.map(({ name, status }) => (status === 'passed' ? name : `${name} (${status})`))),
      command,
    };
  });
}
