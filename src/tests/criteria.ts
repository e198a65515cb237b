// A ticket's criteria, and the mark that each earns from its own tests and commands.

import type { TicketContext, Ties } from '../../machines/vocabulary.ts';
import { catching, clip, isBadInput, readFromTree, succeeded, type Workspace } from '../repo/index.ts';
import { type ActiveTicket, bodyOf, readSpec, type Ticket, withSliceFreezes } from '../ticket/index.ts';
import type { GreenFacts } from './green.ts';
import { MAX_SOURCE_BYTES } from './inline-tests.ts';
import type { Build, BuildFacts } from './judge.ts';
import type { CheckOutcome, CheckProof, CriterionEvidence } from './marks.ts';
import { Results } from './results.ts';
import type { TestResult } from './runners/runner.ts';
import { checkCommandsOf, codeSpansIn, lintSpec } from './spec-lint.ts';
import { sourceOfTest } from './test-source.ts';
import { criterionKey, TestFinder, tieCriteria } from './ties.ts';
import { writtenIn, writtenPaths } from './written-rails.ts';

const MAX_NAMED_TESTS = 3;
const MAX_NAME_CHARS = 120;

export const criteriaIn = (spec: string): string[] => [...new Set(lintSpec(spec).map(({ text }) => text))];

/** Those of the approved spec, and none if it has changed. A ticket with no spec may list some in its body. */
export function criteriaOf(ws: Workspace, ticket: Ticket, { approvedSpec }: TicketContext): string[] {
  const spec = approvedSpec === null ? undefined : catching(isBadInput, () => readSpec(ws, ticket.id));
  return criteriaIn(approvedSpec === null ? bodyOf(ticket) : spec?.hash === approvedSpec ? spec.text : '');
}

export const commandsIn = (criteria: readonly string[]): string[] => [...new Set(criteria.flatMap(checkCommandsOf))];

/** Only a spec whose approval listed its commands has any run. A slice leaves its parent's to the parent's gate. */
export function approvedCommands(ws: Workspace, { ticket, snapshot: { context } }: ActiveTicket): string[] {
  return context.runsChecks ? commandsIn(criteriaOf(ws, ticket, context)) : [];
}

/** All that the criteria have in backticks. A command among these that runs anyway, such as the linter, checks them too. */
export const quotedByCriteria = (ws: Workspace, { ticket, snapshot }: ActiveTicket): string[] =>
  criteriaOf(ws, ticket, snapshot.context).flatMap(codeSpansIn);

export interface MarkFacts {
  readonly ties: Ties;
  readonly finder: TestFinder;
  /** With the code from before the ticket. Undefined for a test that the build itself wrote. */
  readonly before: (test: TestResult) => 'failed' | 'passed' | undefined;
  /** Of each quoted command that ran and passed. */
  readonly proofs: ReadonlyMap<string, CheckProof>;
}

export function markCriteria(
  criteria: readonly string[],
  { ties, finder, before, proofs }: MarkFacts,
): CriterionEvidence[] {
  const commandsOf = (text: string): string[] => [
    ...new Set([...checkCommandsOf(text), ...codeSpansIn(text).filter((span) => proofs.has(span))]),
  ];
  const users = Map.groupBy(criteria.flatMap(commandsOf), (command) => command);
  const outcomeOf = (command: string): CheckOutcome => {
    const proof = proofs.get(command) ?? 'not-run';
    return proof === 'fixed' && users.get(command)?.length !== 1 ? 'shared' : proof;
  };
  const firstOf = (names: readonly string[]): string[] =>
    names.slice(0, MAX_NAMED_TESTS).map((name) => clip(name, MAX_NAME_CHARS));
  return tieCriteria(criteria, ties, finder, true).map(({ text, own, missing, isShared }) => {
    const [commands, counted] = [commandsOf(text), own.filter(before)];
    const passed = counted.filter(({ status }) => status === 'passed');
    const unpassed = own.filter(({ status }) => status !== 'passed' && (status !== 'skipped' || passed.length === 0));
    const fixed = passed.filter((test) => before(test) === 'failed');
    const checks = commands.map(outcomeOf);
    const isComplete = missing.length === 0;
    const isTicked = (isComplete && fixed.length > 0) || checks.includes('fixed');
    const holds = (isComplete && passed.length > 0) || checks.includes('passed');
    const named = [...new Set([...unpassed, ...fixed, ...passed])];
    return {
      key: criterionKey(text),
      mark: unpassed.length > 0 ? '✗' : isTicked ? '✓' : holds ? '=' : '?',
      passed: passed.length,
      unpassed: unpassed.length || undefined,
      skipped: own.filter((test) => test.status === 'skipped' && !unpassed.includes(test)).length || undefined,
      missing: isComplete || checks.includes('fixed') ? undefined : firstOf(missing),
      tests: firstOf(named.map(({ name, status }) => (status === 'passed' ? name : `${name} (${status})`))),
      unproven: isShared ? 'shared' : own.length > 0 && named.length === 0 ? 'self-written' : undefined,
      command: commands.find((command) => proofs.has(command)),
      checks: checks.length > 0 ? checks : undefined,
    };
  });
}

/** `own` are the rails that this ticket's P3 wrote. `verify` also lays those of the branch's other tickets over the base. */
async function beforeTicket(
  { ws, change, joined }: Build,
  facts: GreenFacts,
  own: readonly string[],
  finder: TestFinder,
): Promise<MarkFacts['before']> {
  const [red, census] = [new Results(facts.red), new Results(facts.census)];
  const oldTexts = await readFromTree(ws, change.baseline.tree, own, MAX_SOURCE_BYTES);
  return (test) => {
    const file = finder.fileOf(test) ?? '';
    const [atFreeze, old] = [red.statusOf(test), census.statusOf(test)];
    if (!own.includes(file) && facts.changed.has(file))
      return old === 'passed' || (facts.written.has(file) && !(file in joined)) ? 'passed' : undefined;
    if (atFreeze === 'failed' || atFreeze === 'passed') return atFreeze;
    if (!own.includes(file)) return old === 'failed' || old === 'passed' ? old : undefined;
    // Its file did not load without the change, which says nothing of an old test that P3 left as it was.
    const isOld = old === 'passed' || sourceOfTest(String(oldTexts.get(file) ?? ''), test.name) !== undefined;
    return isOld && old !== 'failed' && !facts.isRewritten({ ...test, file }) ? 'passed' : 'failed';
  };
}

/** The marks of a ticket's criteria, for the P4 gate and for `verify`. */
export async function criteriaEvidence(
  active: ActiveTicket,
  build: Build,
  { tests, checks }: BuildFacts,
): Promise<CriterionEvidence[]> {
  const { ws, change } = build;
  const { context } = active.snapshot;
  const criteria = criteriaOf(ws, active.ticket, context);
  if (criteria.length === 0 || !tests || !context.freeze) return [];
  const freeze = withSliceFreezes(ws, active, context.freeze);
  const written = writtenPaths(writtenIn(active, freeze, change)).filter((path) => !(path in (freeze.joined ?? {})));
  const { run, census, textOf } = tests;
  const finder = new TestFinder({
    tests: run.tests,
    paths: change.tree.keys(),
    written,
    isUnlisted: () => false,
    textOf,
  });
  const proofs = new Map(checks.flatMap(({ command, proof }) => (proof ? [[command, proof] as const] : [])));
  // The whole suite is no criterion's own test, so the rails' failing in it ticks nothing.
  if (succeeded(run)) proofs.set(run.command, census && succeeded(census) ? 'passed' : 'unknown');
  const before = await beforeTicket(build, tests, written, finder);
  return markCriteria(criteria, { ties: freeze.ties ?? {}, finder, before, proofs });
}
