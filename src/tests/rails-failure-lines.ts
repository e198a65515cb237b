// All that can be told from the output of a command whose tests cannot be read one by one.

import { nameOf } from '../repo/base-paths.ts';
import { type CommandResult, failedCleanly } from '../repo/processes.ts';
import { clip, errorSignature, printable, splitLines } from '../repo/text.ts';

const FAILURE_LINE = /\b(not ok|FAIL(ED)?|ERROR|error|\w*Error|test at|location:|panicked)\b|[✖✗×●]/;
const LAST_LINES = 40;
const NO_TESTS = /no tests? (files? )?(were )?(found|ran|collected)|could not find '|missing script/i;

export const outputLines = ({ output }: CommandResult): string[] =>
  splitLines(printable(output)).filter((line) => line.trim() !== '');

const isFailureLine = (line: string): boolean => FAILURE_LINE.test(line);

/** Evidence for a failure that no test explains: the lines that name a failure, and the last lines. */
export function excerptOf(result: CommandResult): CommandResult {
  const { command, ending, code } = result;
  const lines = outputLines(result);
  const truncated = lines.length > LAST_LINES;
  const named = lines.slice(0, -LAST_LINES).filter(isFailureLine).slice(0, 20);
  const kept = [...named, ...(truncated ? ['…'] : []), ...lines.slice(-LAST_LINES)];
  return { command, ending, code, truncated, output: kept.map((line) => clip(line, 240)).join('\n') };
}

/** Whether a line that names a failure also names one of these files. */
export function blames(result: CommandResult, paths: readonly string[]): boolean {
  const failures = outputLines(result).filter(isFailureLine).join('\n');
  return paths.some((path) => failures.includes(nameOf(path)));
}

/** A project with no test yet is not red, though its runner exits with an error. */
export const wasRed = (result: CommandResult | undefined): result is CommandResult =>
  result !== undefined && failedCleanly(result) && !NO_TESTS.test(result.output);

/** A scratch copy can fail for reasons of its own, so it matters that the failure lines are the same. */
export function failsAsBefore(result: CommandResult, before: CommandResult | undefined): boolean {
  const signatures = (run: CommandResult): Set<string> =>
    new Set(
      outputLines(run)
        .filter(isFailureLine)
        .map((line) => errorSignature(line.slice(0, 500))),
    );
  return wasRed(before) && signatures(result).isSubsetOf(signatures(before));
}
