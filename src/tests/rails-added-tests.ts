// Test files that join the rails after P3.
import type { Freeze, JoinedTest } from '../../machines/vocabulary.ts';
import { askGit } from '../repo/git.ts';
import { isOurs } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache, isSnapshot, isTestFile, isTestPath } from '../repo/workspace-path-kinds.ts';
import type { Change } from '../ticket/candidate.ts';
import type { ActiveTicket } from '../ticket/state.ts';
import type { Rails } from '../ticket/state-rail-globs.ts';
import { hashOnDisk, railsOf } from './freeze.ts';
import { Results } from './results.ts';
import type { TestRun } from './run-tests.ts';

/** Among the rails any name in a test folder will do, since mocha and ava projects name their tests freely. */
const isUnfrozenTest = (path: string, rails: Rails, freeze: Freeze): boolean =>
  !(path in freeze.rails || freeze.written?.includes(path) || isOurs(path) || isCache(path)) &&
  (isTestFile(path) || (rails.has(path) && isTestPath(path) && !isSnapshot(path)));

/** Whether the builder may write `path` as a test that the review found missing. */
export function isAddableTest(ws: Workspace, { snapshot }: ActiveTicket, rails: Rails, path: string): boolean {
  const { freeze, base, mayAddTests } = snapshot.context;
  if (
    !freeze ||
    !snapshot.hasTag('builds') ||
    snapshot.hasTag('paused') ||
    !mayAddTests ||
    !isUnfrozenTest(path, rails, freeze)
  )
    return false;
  // The freeze lists every rail that exists. For another path, only git knows whether it is new.
  return rails.has(path) || askGit(ws.root, ['cat-file', '-e', `${base?.commit}:${path}`]) === undefined;
}

export const joinedTest = (ws: Workspace, { ticket }: ActiveTicket, path: string, count: number): JoinedTest => ({
  path,
  hash: hashOnDisk(ws, path),
  count,
  isSupport: !railsOf(ws, ticket).has(path),
});

/** The test files that the builder added because the review asked. Those tests that pass in `run` must go on passing. */
export function addedTests(ws: Workspace, active: ActiveTicket, change: Change, run?: TestRun): JoinedTest[] {
  const { freeze, mayAddTests } = active.snapshot.context;
  if (!freeze || !mayAddTests) return [];
  const [rails, results] = [railsOf(ws, active.ticket, freeze), new Results(run)];
  const passed = (path: string): number => results.inFile(path).filter(({ status }) => status === 'passed').length;
  return change.paths
    .filter((path) => !change.baseline.tree.has(path) && isUnfrozenTest(path, rails, freeze))
    .map((path) => joinedTest(ws, active, path, passed(path)));
}

/** By joined file, how many tests must pass. An amendment may have merged or removed some, and then one will do. */
export function requiredPasses({ snapshot }: ActiveTicket, { joined = {} }: Freeze): Record<string, number> {
  const amended = new Set(snapshot.context.amendments.flatMap(({ files }) => files));
  return Object.fromEntries(
    Object.entries(joined).map(([path, count]) => [path, amended.has(path) ? Math.min(count, 1) : count]),
  );
}

/** Rails that froze again were red with a finding's test among them. Once that is dismissed, it is not missed. */
export function withoutDismissedTests({ snapshot }: ActiveTicket, { rails }: Freeze, red: TestRun): TestRun {
  const gone = new Set(snapshot.context.dismissals.flatMap(({ finding }) => finding.tests ?? []));
  return { ...red, tests: red.tests.filter(({ file = '' }) => !gone.has(file) || file in rails) };
}
