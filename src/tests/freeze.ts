// The hashes of the rails, and of whatever decides how the tests run.

import { createHash } from 'node:crypto';
import type { Freeze, JoinedTest } from '../../machines/vocabulary.ts';
import {
  askGit,
  at,
  attempt,
  canonical,
  catching,
  commitOf,
  contentHash,
  gitList,
  IgnoreRules,
  isBadInput,
  isCache,
  isInLinkedWorkTree,
  isOurs,
  isSnapshot,
  isTestFile,
  isTestPath,
  leftOutPaths,
  lstat,
  MIB,
  nameOf,
  readFromDisk,
  readRange,
  readText,
  sha256,
  type Workspace,
} from '../repo/index.ts';
import { type ActiveTicket, type Change, Rails, type Ticket } from '../ticket/index.ts';
import { checksOf } from './project/checks.ts';
import { testCommandOf } from './project/test-command.ts';
import { Results } from './results.ts';
import type { TestRun } from './run-tests.ts';

const CHUNK_BYTES = 64 * MIB;

const RUNNER_FILE =
  /^((GNU)?[Mm]akefile|[Jj]ustfile|conftest\.py|sitecustomize\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|\.mocharc\..*|\.(npm|yarn)rc(\.yml)?|node\.config\.json|nextest\.toml|Rakefile|\.rspec|phpunit(\.dist)?\.xml(\.dist)?|bunfig\.toml|setupTests\.\w+|(vite|vitest|jest|ava|playwright|karma|cypress)[.-](\w+\.)?(config|conf|setup|workspace)\.\w+)$/;
const TEST_FILE = /\.(test|spec)\.|_test\.|(^|\/)test_/;

function sections(text: string, heading: RegExp): string {
  return text
    .replaceAll('\r\n', '\n')
    .split(/^(?=\[)/m)
    .filter((section) => heading.test(section))
    .join('')
    .trim();
}

/** For files that also hold other things, such as dependencies: the part that steers the tests. */
const RUNNER_PART: Readonly<Record<string, (text: string) => string>> = {
  'package.json': (text) => {
    const { scripts, jest, mocha, ava, vitest } = JSON.parse(text);
    return canonical({ scripts, jest, mocha, ava, vitest }).replace(/^\{\}$/, '');
  },
  'composer.json': (text) => canonical(JSON.parse(text).scripts ?? {}).replace(/^\{\}$/, ''),
  'deno.json': (text) => {
    const { tasks, test } = JSON.parse(text);
    return canonical({ tasks, test }).replace(/^\{\}$/, '');
  },
  'pyproject.toml': (text) => sections(text, /^\[tool\.pytest/),
  'setup.cfg': (text) => sections(text, /^\[tool:pytest/),
  'Cargo.toml': (text) => sections(text, /^\[\[test\]\]|^(auto)?(doc)?tests?\s*=|^harness\s*=/m),
};

/** What only P3 adds to a freeze. */
export type RailRecord = Pick<Freeze, 'written' | 'support' | 'inline' | 'markers' | 'results'>;

/** The ticket's rail globs, and the support files that froze with them. */
export const railsOf = (ws: Workspace, ticket: Ticket, freeze?: RailRecord | null): Rails =>
  new Rails(ws, [...(ticket.rails ?? []), ...(freeze?.support ?? [])], new IgnoreRules(ws));

export function hashOnDisk(ws: Workspace, path: string): string {
  const bytes = readFromDisk(ws, path, CHUNK_BYTES);
  if (bytes) return contentHash(bytes);
  const hash = createHash('sha256');
  const size = lstat(at(ws, path))?.size ?? 0;
  for (let start = 0; start < size; start += CHUNK_BYTES)
    hash.update(readRange(at(ws, path), start, Math.min(size, start + CHUNK_BYTES)));
  return hash.digest('hex');
}

type Hashes = Readonly<Record<string, string>>;

/** A file that a sparse checkout has left out is not deleted, so it keeps the hash that it was frozen with. */
function withSparse(ws: Workspace, hashes: Hashes, frozen: Hashes = {}): Record<string, string> {
  const missing = Object.entries(frozen).filter(([path]) => !(path in hashes) && !lstat(at(ws, path)));
  const leftOut = missing.length > 0 ? leftOutPaths(ws) : undefined;
  return { ...hashes, ...Object.fromEntries(missing.filter(([path]) => leftOut?.has(path))) };
}

export function hashRails(ws: Workspace, rails: Rails, frozen: Hashes = {}): Record<string, string> {
  const paths = rails.list().filter((path) => path in frozen || !isInLinkedWorkTree(ws, path));
  return withSparse(ws, Object.fromEntries(paths.map((path) => [path, hashOnDisk(ws, path)])), frozen);
}

/** Whether a blob holds a frozen rail's content, directly or as a Git LFS pointer. */
export const isFrozenContent = (blob: Buffer | undefined, hash: string | undefined): boolean =>
  blob !== undefined &&
  (contentHash(blob) === hash || sha256(blob) === hash || (blob.length < 200 && blob.includes(`oid sha256:${hash}\n`)));

/** Scripts that the test command, or the package script behind it, runs by name. */
function namedScripts(ws: Workspace): string[] {
  const script = attempt(() => JSON.parse(readText(at(ws, 'package.json')) ?? '').scripts.test).value ?? '';
  const words = `${testCommandOf(ws) ?? ''} ${script}`.split(/[\s"'=;&|]+/).map((word) => word.replace(/^\.\//, ''));
  return words.filter((word) => /\.(sh|[cm]?[jt]s|py)$/.test(word) && !TEST_FILE.test(word));
}

export async function hashRunner(ws: Workspace): Promise<Record<string, string>> {
  const named = new Set([...namedScripts(ws), '.cargo/config.toml']);
  const hashes: Record<string, string> = {};
  for (const path of await gitList(ws, ['ls-files', '-z', '--cached', '--others', '--exclude-standard'])) {
    const name = nameOf(path);
    const part = Object.hasOwn(RUNNER_PART, name) ? RUNNER_PART[name] : undefined;
    if (!(part || named.has(path) || RUNNER_FILE.test(name)) || isOurs(path) || !lstat(at(ws, path))) continue;
    const text = part && attempt(() => part(readText(at(ws, path)) ?? '')).value;
    if (text !== '') hashes[path] = text === undefined ? hashOnDisk(ws, path) : sha256(text);
  }
  return hashes;
}

export async function takeFreeze(ws: Workspace, ticket: Ticket, record: Partial<Freeze> = {}): Promise<Freeze> {
  // A workflow that does not parse is reported by the P4 gate, which needs the checks.
  const found = catching(isBadInput, () => checksOf(ws))?.filter(({ isFound }) => isFound) ?? [];
  return {
    ...(found.length > 0 && { checks: found.map(({ command }) => command) }),
    ...record,
    globs: ticket.rails ?? [],
    rails: hashRails(ws, railsOf(ws, ticket, record), record.rails),
    runner: withSparse(ws, await hashRunner(ws), record.runner),
    commit: commitOf(ws, 'HEAD'),
  };
}

export function differingKeys(a: Readonly<Record<string, string>>, b: Readonly<Record<string, string>>): string[] {
  return Object.keys({ ...a, ...b }).filter((path) => a[path] !== b[path]);
}

/** A sentence about the rail globs that match no file, or nothing. */
export function idleRailsNotice(ws: Workspace, freeze: Freeze): string {
  const ignored = new IgnoreRules(ws);
  const paths = Object.keys(freeze.rails);
  const idle = freeze.globs.filter((glob) => {
    const rails = new Rails(ws, [glob], ignored);
    return !paths.some((path) => rails.has(path));
  });
  return idle.length === 0
    ? ''
    : `No file matches the rail ${idle.map((glob) => `"${glob}"`).join(', ')}, so it freezes nothing.`;
}

// Test files that join the rails after P3.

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
