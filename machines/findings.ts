// How a ticket's context keeps what reviewers found, and the test files that join the freeze because of it.
import type { Freeze, JoinedTest, LoggedFinding, Note, OpenFinding, TicketContext, View } from './vocabulary.ts';

export const viewsOf = (finding: Note): View[] => [finding, ...(finding.others ?? [])];

export const asksForTest = (finding: OpenFinding): boolean => viewsOf(finding).some(({ lens }) => lens === 'tests');

/** Of those with the same key, the last one is kept, in the place of the first. */
const latestBy = <T>(items: readonly T[], keyOf: (item: T) => string): T[] => [
  ...new Map(items.map((item) => [keyOf(item), item])).values(),
];

/** `findings` are open from now on, and those that were open before count as fixed. */
export function withFindings(
  context: TicketContext,
  findings: readonly OpenFinding[],
  notes: readonly Note[] = [],
): Partial<TicketContext> {
  const earlier = context.findingLog.map(
    (old): LoggedFinding => (old.state === 'open' ? { ...old, state: 'fixed' } : old),
  );
  const open = findings.map((finding): LoggedFinding => {
    const reproduced = finding.tests !== undefined || earlier.some((old) => old.id === finding.id && old.reproduced);
    return { ...finding, state: 'open', reproduced };
  });
  // A note never takes the place of a follow-up.
  const all = [...context.notes.review, ...notes].sort((a, b) => Number('followUp' in a) - Number('followUp' in b));
  const review = latestBy(all, ({ file, title }) => `${file}\0${title.toLowerCase()}`);
  return {
    findings,
    findingLog: latestBy([...earlier, ...open], ({ id }) => id),
    notes: { ...context.notes, review },
    mayAddTests: findings.some(asksForTest),
  };
}

export const joinTests = (context: TicketContext, tests: readonly JoinedTest[] = []): Partial<TicketContext> => ({
  freeze: context.freeze && withJoinedTests(context.freeze, tests),
  joinedTests: [...new Set([...context.joinedTests, ...tests.map(({ path }) => path)])],
});

export function withJoinedTests(freeze: Freeze, tests: readonly JoinedTest[]): Freeze {
  if (tests.length === 0) return freeze;
  const add = (paths: readonly string[] = [], more: readonly JoinedTest[]): string[] => [
    ...new Set([...paths, ...more.map(({ path }) => path)]),
  ];
  const unnamed = tests.filter(({ isSupport }) => isSupport);
  return {
    ...freeze,
    rails: { ...freeze.rails, ...Object.fromEntries(tests.map(({ path, hash }) => [path, hash])) },
    joined: { ...freeze.joined, ...Object.fromEntries(tests.map(({ path, count }) => [path, count])) },
    written: add(freeze.written, tests),
    support: add(freeze.support, unnamed),
  };
}

export function withoutTests(freeze: Freeze, paths: readonly string[] = []): Freeze {
  if (paths.length === 0) return freeze;
  const stays = (path: string): boolean => !paths.includes(path);
  const rest = <T>(byPath: Readonly<Record<string, T>> = {}): Record<string, T> =>
    Object.fromEntries(Object.entries(byPath).filter(([path]) => stays(path)));
  return {
    ...freeze,
    rails: rest(freeze.rails),
    joined: rest(freeze.joined),
    written: freeze.written?.filter(stays),
    support: freeze.support?.filter(stays),
  };
}
