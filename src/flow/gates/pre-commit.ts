// The project's formatter and pre-commit hook run on the rails before they freeze, and on the candidate before its
// tests. So the model mends what they find, and a later commit changes nothing.

import { join } from 'node:path';
import {
  at,
  type CommandResult,
  commitOf,
  isBadInput,
  isOurs,
  isSnapshot,
  loadSettings,
  lstat,
  MAX_TEXT_BYTES,
  messageOf,
  preCommitHook,
  readBytes,
  readFromTree,
  restoreFromTree,
  runCommand,
  shellQuote,
  splitLines,
  stageForHook,
  stagePaths,
  stampOf,
  succeeded,
  takeCheckpoint,
  type Workspace,
  writeAtomic,
} from '../../repo/index.ts';
import {
  excerptOf,
  formatCommands,
  keepRun,
  quoteOutput,
  readRun,
  runKey,
  type ScratchCopy,
  withCopy,
} from '../../tests/index.ts';
import {
  type Change,
  changeOf,
  changesSince,
  isInSubmodule,
  ownershipOf,
  withSliceFreezes,
} from '../../ticket/index.ts';
import type { GateRun } from './gate-run.ts';
import { runWatched, type SuiteContext } from './suite.ts';

type FileBytes = ReadonlyMap<string, Buffer>;

/** Of the paths, only plain files. */
function readFiles(root: string, paths: Iterable<string>): FileBytes {
  return new Map(
    [...paths].flatMap((path) => {
      const stats = lstat(join(root, path));
      const bytes = stats?.isFile() && stats.size <= MAX_TEXT_BYTES && readBytes(join(root, path));
      return bytes ? [[path, bytes] as const] : [];
    }),
  );
}

/** The files under `root` that are no longer as in `before`, as they are now. */
const rewrittenIn = (root: string, before: FileBytes): FileBytes =>
  new Map([...readFiles(root, before.keys())].filter(([path, bytes]) => !before.get(path)?.equals(bytes)));

function putFile(ws: Workspace, path: string, bytes: Buffer | undefined): void {
  if (bytes) writeAtomic(at(ws, path), bytes, { mode: (lstat(at(ws, path))?.mode ?? 0o644) & 0o777 });
}

/** A guarded file that the command changes is put back. That holds nothing, since the model could not prevent it. */
const runTool = (context: SuiteContext, command: string, copy?: ScratchCopy): Promise<CommandResult> =>
  runWatched(
    { ...context, check: { note: context.check.note, hold: () => {} } },
    command,
    (options) => runCommand(command, options),
    copy,
  );

/** Whether the lines that an edit left alone are still there once the file is tidied. */
function keepsOldLines(path: string, old: FileBytes, edited: FileBytes, tidied: FileBytes): boolean {
  const linesOf = (files: FileBytes): Set<string> => new Set(splitLines(String(files.get(path))));
  return linesOf(old).intersection(linesOf(edited)).isSubsetOf(linesOf(tidied));
}

/** The files that the formatter changed beyond the ticket's lines, because the project does not keep them formatted. */
async function notKeptFormatted(context: SuiteContext, change: Change, before: FileBytes): Promise<string[]> {
  const { ws } = context.host;
  const formatted = rewrittenIn(ws.root, before);
  const base = await readFromTree(ws, change.baseline.tree, [...formatted.keys()], MAX_TEXT_BYTES);
  const suspects = [...base.keys()].filter((path) => !keepsOldLines(path, base, before, formatted));
  if (suspects.length === 0) return [];
  // An old line may have been wrapped or indented for the ticket's sake. Only the old file itself can tell.
  return withCopy(ws, change.onDisk, change.baseline.tree, async (copy) => {
    const old = readFiles(copy.root, suspects);
    for (const command of formatCommands(ws, suspects, copy.root)) await runTool(context, command, copy);
    return [...rewrittenIn(copy.root, old).keys()];
  }).catch((error) => (isBadInput(error) ? suspects : Promise.reject(error)));
}

/** Returns the formatters that failed. That holds nothing: a file that does not parse is found when it runs. */
async function format(context: SuiteContext, change: Change, paths: readonly string[]): Promise<CommandResult[]> {
  const { ws } = context.host;
  const commands = formatCommands(ws, paths);
  if (commands.length === 0) return [];
  const [checkpoint, before] = [await takeCheckpoint(ws), readFiles(ws.root, paths)];
  const results: CommandResult[] = [];
  for (const command of commands) results.push(await runTool(context, command));
  // rustfmt follows a file's modules, and a command such as `cargo fmt` takes the whole project.
  const since = await changesSince(ws, context.active, checkpoint, { includeUpstream: false });
  const others = since.paths.filter(
    (path) => !paths.includes(path) && since.tree.has(path) && since.baseline.tree.has(path),
  );
  await restoreFromTree(ws, since.baseline.tree, others);
  for (const path of await notKeptFormatted(context, change, before)) putFile(ws, path, before.get(path));
  return results.filter((result) => !succeeded(result));
}

async function runHookIn(
  copy: ScratchCopy,
  context: SuiteContext,
  hook: string,
  toStage: readonly string[],
): Promise<CommandResult> {
  const { ws } = context.host;
  const base = commitOf(ws, context.active.snapshot.context.base?.commit ?? 'HEAD');
  const command = shellQuote(await stageForHook(ws, copy.root, hook, base, toStage));
  const env = { ...copy.env, GIT_INDEX_FILE: join(copy.root, '.git', 'index'), GIT_EDITOR: ':' };
  const staged = readFiles(copy.root, toStage);
  const note = (text: string): void => context.check.note(text.replace(command, 'pre-commit'));
  const start = (): Promise<CommandResult> =>
    runTool({ ...context, check: { ...context.check, note } }, command, { ...copy, env });
  const result = await start();
  if (succeeded(result) || rewrittenIn(copy.root, staged).size === 0) return result;
  // Many hooks fail because they have mended a file, and pass once that is staged.
  await stagePaths({ root: copy.root }, toStage);
  return start();
}

/**
 * The hook runs in a copy of the candidate, which has a repository of its own: hooks stash, reset and stage, and must
 * not do that to the person's work. What it rewrites in `paths` is brought back. Returns its words, if it refuses.
 */
async function runHook(context: SuiteContext, hook: string, paths: readonly string[]): Promise<string | undefined> {
  const { host, active } = context;
  const { ws } = host;
  const change = await changeOf(ws, active);
  const before = readFiles(ws.root, paths);
  const record = readFiles(ws.root, [...change.onDisk.keys()].filter(isOurs));
  const toStage = change.paths.filter((path) => !isInSubmodule(change, path));
  if (toStage.length === 0) return undefined;
  const run = async (copy: ScratchCopy): Promise<string | undefined> => {
    const result = await runHookIn(copy, context, hook, toStage);
    const editedMeanwhile = rewrittenIn(ws.root, before);
    if (result.ending === 'exited')
      for (const [path, bytes] of rewrittenIn(copy.root, before))
        if (!editedMeanwhile.has(path)) putFile(ws, path, bytes);
    const output = result.output.replaceAll(copy.root, ws.root);
    return succeeded(result) ? undefined : quoteOutput(excerptOf({ ...result, command: 'pre-commit', output }));
  };
  return withCopy(ws, change.onDisk, change.tree, run, record).catch((error) =>
    isBadInput(error) ? `It could not be run: ${messageOf(error)}` : Promise.reject(error),
  );
}

/** Returns the formatters that failed. The hook holds nothing here, since rails use code that does not exist yet. */
export async function prepareRails(
  context: SuiteContext,
  change: Change,
  paths: readonly string[],
): Promise<CommandResult[]> {
  const failures = await format(context, change, paths);
  const hook = preCommitHook(context.host.ws);
  if (hook) await runHook(context, hook, paths);
  return failures;
}

/** The same for rails that are only proposed. Returns those that the tools change, unless they change old lines too. */
export async function prepareProposed(context: SuiteContext, proposed: FileBytes): Promise<FileBytes> {
  const { ws } = context.host;
  const [hook, paths] = [preCommitHook(ws), [...proposed.keys()]];
  if (paths.length === 0 || (!hook && formatCommands(ws, paths).length === 0)) return new Map();
  const [change, old] = [await changeOf(context.host.ws, context.active), readFiles(ws.root, paths)];
  const tidy = async (copy: ScratchCopy): Promise<FileBytes> => {
    for (const command of formatCommands(ws, paths, copy.root)) await runTool(context, command, copy);
    const result = hook ? await runHookIn(copy, context, hook, paths) : undefined;
    return result && result.ending !== 'exited' ? new Map() : rewrittenIn(copy.root, proposed);
  };
  const tidied = await withCopy(ws, change.onDisk, change.tree, tidy, proposed).catch((error): FileBytes => {
    if (isBadInput(error)) return new Map();
    throw error;
  });
  return new Map([...tidied].filter(([path]) => keepsOldLines(path, old, proposed, tidied)));
}

/** The ticket's files, less those that are frozen, that a test compares byte for byte, or that are partly the person's. */
function rewritable({ ws, active }: GateRun, change: Change): string[] {
  const { freeze } = active.snapshot.context;
  const { rails = {}, written = [], joined = {} } = (freeze && withSliceFreezes(ws, active, freeze)) ?? {};
  const closed = new Set([...Object.keys({ ...rails, ...joined }), ...written, ...change.mixed]);
  const ownership = ownershipOf(ws, active);
  return change.paths.filter(
    (path) => !closed.has(path) && !isSnapshot(path) && ownership.classify(path) !== 'trust-root',
  );
}

/** Returns the candidate as the formatter and the hook leave it. */
export async function prepareCandidate(gate: GateRun, change: Change): Promise<Change> {
  const { ws, host, active } = gate;
  const [hook, paths] = [preCommitHook(ws), rewritable(gate, change)];
  if (change.paths.length === 0 || (!hook && formatCommands(ws, paths).length === 0)) return change;
  const keyOf = ({ revision }: Change): string => runKey(loadSettings(ws).format, hook && stampOf(hook), revision);
  if (readRun(ws, active.ticket.id, 'pre-commit', keyOf(change))) return change;
  await gate.check('format', (check) => format({ host, active, check }, change, paths));
  const refusal =
    hook &&
    (await gate.check('pre-commit hook', async (check) => {
      const said = await runHook({ host, active, check }, hook, paths);
      if (said) check.hold({ kind: 'hook-refused', said });
      return said;
    }));
  const prepared = await changeOf(ws, active);
  if (!refusal) keepRun(ws, active.ticket.id, 'pre-commit', keyOf(prepared), {});
  return prepared;
}
