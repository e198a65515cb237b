// What P3 has written: rails, their support, and tests inside source files.

import type { Freeze, FrozenItems } from '../../machines/vocabulary.ts';
import {
  failedCleanly,
  isCache,
  isSupportFile,
  isTestFile,
  isTestPath,
  isWithin,
  overlaid,
  readFromDisk,
  readFromTree,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import { type ActiveTicket, ownershipOf, type TreeChange } from '../ticket/index.ts';
import { railsOf } from './freeze.ts';
import { changedItems, inlineParserFor, MAX_SOURCE_BYTES, mayHoldInlineTests, splitSource } from './inline-tests.ts';
import { type KeptLaunch, ROOT_MARK, type TestRun } from './run-tests.ts';
import type { LoadFailure, TestResult } from './runners/runner.ts';
import { wasRewritten } from './test-source.ts';

export interface Written {
  /** Whole files, deleted ones too. */
  readonly written: readonly string[];
  readonly support: readonly string[];
  readonly inline: Readonly<Record<string, FrozenItems>>;
}

export const writtenPaths = ({ written, inline }: Written): string[] => [...written, ...Object.keys(inline)];

/** Version 0.1.0 recorded no list of what P3 wrote, so there it is the rails that the ticket changed. */
export function writtenIn({ snapshot }: ActiveTicket, freeze: Freeze, { paths }: TreeChange): Written {
  return {
    written: freeze.written ?? paths.filter((path) => snapshot.context.wroteRails && path in freeze.rails),
    support: freeze.support ?? [],
    inline: freeze.inline ?? {},
  };
}

export async function findWritten(ws: Workspace, active: ActiveTicket, change: TreeChange): Promise<Written> {
  const [rails, scope] = [railsOf(ws, active.ticket), ownershipOf(ws, active).scope];
  const others = change.paths.filter((path) => !rails.has(path) && !isCache(path));
  // After a rollback, the tests that joined the earlier freeze join this one too.
  const joined = active.snapshot.context.joinedTests;
  // So does a test that a proposal put outside the rails and the scope.
  const amended = active.snapshot.context.amendments
    .flatMap(({ files }) => files)
    .filter((path) => isTestPath(path) && !scope.matches(path));
  const support = others.filter((path) => isSupportFile(path) || joined.includes(path) || amended.includes(path));
  const sources = others.filter(
    (path) => mayHoldInlineTests(path) && !isSupportFile(path) && scope.matches(path) && change.tree.has(path),
  );
  const before = await readFromTree(ws, change.baseline.tree, sources, MAX_SOURCE_BYTES);
  const inline: Record<string, FrozenItems> = {};
  for (const path of sources) {
    const now = await splitSource(path, readFromDisk(ws, path, MAX_SOURCE_BYTES));
    const items = changedItems(await splitSource(path, before.get(path)), now);
    if (Object.keys(items).length > 0) inline[path] = items;
  }
  // Git cannot say whether an ignored rail is new, so it counts as written.
  const ignored = rails.list().filter((path) => !change.tree.has(path));
  return { written: [...change.paths.filter((path) => rails.has(path)), ...ignored, ...support], support, inline };
}

export interface RedContent {
  readonly tree: Tree;
  /** The files that no tree has as they are wanted. */
  readonly contents: ReadonlyMap<string, Buffer>;
  readonly isCheckout: boolean;
}

/** The code from before the ticket, with the rails as they are now, or as a proposal would have them. */
export async function redContent(
  ws: Workspace,
  change: TreeChange,
  { written, inline }: Written,
  proposed: ReadonlyMap<string, Buffer | undefined> = new Map(),
): Promise<RedContent> {
  const sources = Object.keys(inline);
  const own = new Set([...written, ...sources]);
  const tree = overlaid(
    new Map(change.baseline.tree),
    [...own].map((path) => [path, change.tree.get(path)]),
  );
  const contents = new Map<string, Buffer>();
  for (const [path, bytes] of proposed) {
    overlaid(tree, [[path, bytes && (tree.get(path) ?? '100644:proposed')]]);
    if (bytes) contents.set(path, bytes);
  }
  const before = await readFromTree(ws, change.baseline.tree, sources, MAX_SOURCE_BYTES);
  for (const path of sources) {
    const [old, now] = [before.get(path), contents.get(path) ?? readFromDisk(ws, path, MAX_SOURCE_BYTES)];
    if ((await splitSource(path, old)).code === (await splitSource(path, now)).code) continue;
    const parser = await inlineParserFor(path);
    contents.set(path, Buffer.from(parser?.withTestsOf(String(old ?? ''), String(now ?? '')) ?? ''));
  }
  const isCheckout =
    proposed.size + contents.size === 0 && change.paths.every((path) => own.has(path) || isCache(path));
  return { tree, contents, isCheckout };
}

/** Tells the tests whose own text P3 changed. One that failed before the ticket is a new failure all the same. */
export async function rewrittenTests(
  ws: Workspace,
  change: TreeChange,
  paths: readonly string[],
): Promise<(test: TestResult) => boolean> {
  const before = await readFromTree(ws, change.baseline.tree, paths, MAX_SOURCE_BYTES);
  return ({ file = '', name }) =>
    before.has(file) &&
    wasRewritten(String(before.get(file)), String(readFromDisk(ws, file, MAX_SOURCE_BYTES) ?? ''), name);
}

/**
 * A run of the rails on the base, with what the command left out. An earlier step, such as a type check, may have
 * stopped it before a rail's runner started: that one is started alone, as the run `whole` saw it start.
 */
export async function completeRed(
  run: TestRun,
  whole: TestRun | undefined,
  { baseline }: TreeChange,
  written: Written,
  startAlone: (launch: KeptLaunch, files: readonly string[]) => Promise<TestRun>,
): Promise<TestRun> {
  const paths = writtenPaths(written);
  const keyOf = ({ runner, cwd }: KeptLaunch): string => `${runner}\0${cwd}`;
  const folderOf = ({ cwd }: KeptLaunch): string => cwd.replace(ROOT_MARK, '').replaceAll('\\', '/').replace(/^\//, '');
  const started = Map.groupBy(run.launches, keyOf);
  let red = run;
  for (const launch of failedCleanly(run) ? (whole?.launches ?? []) : []) {
    if (started.get(keyOf(launch))?.pop() || !paths.some((path) => isWithin(path, folderOf(launch)))) continue;
    const alone = await startAlone(launch, paths.filter(isTestFile));
    if (alone.ending !== 'exited') return alone;
    red = {
      ...red,
      runners: [...new Set([...red.runners, ...alone.runners])],
      tests: [...red.tests, ...alone.tests],
      loadFailures: [...red.loadFailures, ...alone.loadFailures],
      faults: alone.faults,
    };
  }
  // A new source file is not compiled until the build declares it, so the tests in it wait for the ticket.
  const undeclared = Object.keys(written.inline)
    .filter(
      (path) => red.runners.length > 0 && !baseline.tree.has(path) && !red.tests.some(({ file }) => file === path),
    )
    .map((file): LoadFailure => ({ file, cause: 'missing', message: 'No module declares it yet.', blocks: [file] }));
  return { ...red, loadFailures: [...red.loadFailures, ...undeclared] };
}
