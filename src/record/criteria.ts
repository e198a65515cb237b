// A ticket's criteria, the commands that check them, and the tests that they name.

import type { TicketContext } from '../../machines/vocabulary.ts';
import { catching, isBadInput } from '../base/errors.ts';
import { sha256 } from '../base/hash.ts';
import { nameOf } from '../base/paths.ts';
import { clip } from '../base/text.ts';
import { checkCommandOf, lintSpec } from '../checks/spec-lint.ts';
import type { CriterionEvidence } from '../rails/test-evidence.ts';
import type { TestResult } from '../runners/runner.ts';
import { readSpec } from '../state/spec.ts';
import type { ActiveTicket } from '../state/ticket-state.ts';
import { bodyOf, type Ticket } from '../tickets/ticket.ts';
import type { Workspace } from '../workspace/workspace.ts';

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
export function approvedCommands(ws: Workspace, { ticket, steps, snapshot: { context } }: ActiveTicket): string[] {
  const approval = steps.findLast(({ event }) => event.type === 'person.approved')?.event;
  const wereListed = context.approvedSpec !== null && approval?.type === 'person.approved' && approval.runsChecks;
  return wereListed ? commandsIn(criteriaOf(ws, ticket, context)) : [];
}

/** A test's groups and title, without the parameters of one case. */
const titlesOf = ({ name }: TestResult): string[] =>
  name.split(/ > |::/).map((title) => title.replace(/(?<=\w)\[.*\]$/, ''));

/** With no file beside it, a plain word such as `parse` may name the code as well as a test of it. */
const isTestTitle = (title: string): boolean => /\s|_|^Test[A-Z]|^test[A-Z]/.test(title);

/** Finds the tests that a text names: by their file, by their title in quotes, or by both. */
function testFinder(tests: readonly TestResult[]): (text: string) => TestResult[] {
  const byFileName = Map.groupBy(tests, ({ file = '' }) => nameOf(file));
  const byTitle = Map.groupBy(
    tests.flatMap((test) => titlesOf(test).map((title) => ({ title, test }))),
    ({ title }) => title,
  );
  return (text) => {
    const quoted = [...text.matchAll(/`([^`]+)`|"([^"]+)"|“([^”]+)”|(?<!\w)'([^']+)'/g)].flatMap((match) =>
      match.slice(1).flatMap((span) => (span === undefined ? [] : [span, ...span.split(/ > |::/)])),
    );
    const words = (text.match(/[\p{L}\p{N}_./-]+/gu) ?? []).map((word) => word.replace(/^\.\/|\.+$/g, ''));
    const titles = new Set([...quoted, ...words.filter(isTestTitle)]);
    const inFiles = [...words, ...quoted].flatMap((path) =>
      (byFileName.get(nameOf(path)) ?? []).filter(({ file }) => file && `/${file}`.endsWith(`/${path}`)),
    );
    const titled =
      inFiles.length > 0
        ? inFiles.filter((test) => titlesOf(test).some((title) => titles.has(title)))
        : [...titles].filter(isTestTitle).flatMap((title) => (byTitle.get(title) ?? []).map(({ test }) => test));
    // A group and a title together name one test of that group.
    const byLastTitle = titled.filter((test) => titles.has(titlesOf(test).at(-1) ?? ''));
    return [...new Set([byLastTitle, titled, inFiles].find(({ length }) => length > 0))];
  };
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
  return criteria.map((text) => {
    const named = find(text).sort((a, b) => rank(a) - rank(b));
    const passed = named.filter(({ status }) => status === 'passed').length;
    return {
      key: criterionKey(text),
      passed,
      unpassed: named.length - passed || undefined,
      tests: named
        .slice(0, MAX_NAMED_TESTS)
        .map(({ name, status }) => `${clip(name, MAX_NAME_CHARS)}${status === 'passed' ? '' : ` (${status})`}`),
      command: commands.find((command) => command === checkCommandOf(text)),
    };
  });
}
