// The project's formatter runs on the rails just before they freeze, so that a later run of it changes nothing.

import type { CommandResult } from '../../base/run-command.ts';
import { succeeded } from '../../base/run-command.ts';
import { formatCommands } from '../../runners/formatter.ts';
import { changesSince } from '../../state/change.ts';
import { takeCheckpoint } from '../../workspace/checkpoint.ts';
import { restoreFromTree } from '../../workspace/restore.ts';
import { runOther, type SuiteContext } from '../suite.ts';

/** Returns the formatters that failed. That holds nothing: a rail that does not parse is found when it runs. */
export async function formatRails(context: SuiteContext, paths: readonly string[]): Promise<CommandResult[]> {
  const { ws } = context.host;
  const commands = formatCommands(ws, paths);
  if (commands.length === 0) return [];
  const before = await takeCheckpoint(ws);
  const failures: CommandResult[] = [];
  for (const command of commands) {
    const result = await runOther(context, command);
    if (!succeeded(result)) failures.push(result);
  }
  // rustfmt follows a file's modules, and a command such as `cargo fmt` takes the whole project.
  const { baseline, tree, paths: changed } = await changesSince(ws, context.active, before, { includeUpstream: false });
  const others = changed.filter((path) => !paths.includes(path) && tree.has(path) && baseline.tree.has(path));
  await restoreFromTree(ws, baseline.tree, others);
  return failures;
}
