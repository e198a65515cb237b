// Applies the rules: from a command to the files that it would change.

import { basename, join } from 'node:path';
import { catching, isSystemError, stat } from '../../repo/index.ts';
import { RULES, type ShellRule } from './rules.ts';
import { absoluteIn, type Invocation } from './script.ts';
import type { ShellValue } from './words.ts';

export interface Touch {
  readonly rule: string;
  /** `replace` puts a new entry at the path, and does not follow a symlink there. */
  readonly how: 'write' | 'create' | 'alter' | 'remove' | 'replace';
  /** Absolute. */
  readonly path: string;
  /** What is copied or moved there. If that is a folder, so is this. */
  readonly source?: string;
  readonly isRecursive?: boolean;
}

interface Arguments {
  readonly flags: ReadonlyMap<string, ShellValue>;
  readonly operands: readonly ShellValue[];
}

export function splitArguments(args: readonly ShellValue[], valueFlags?: RegExp): Arguments {
  const flags = new Map<string, ShellValue>();
  const operands: ShellValue[] = [];
  for (let index = 0; index < args.length; index++) {
    const arg = args[index];
    if (arg === '--') return { flags, operands: [...operands, ...args.slice(index + 1)] };
    if (arg === undefined || !/^-./.test(arg)) operands.push(arg);
    else if (/^--[^=]+=/.test(arg)) flags.set(arg.slice(0, arg.indexOf('=')), arg.slice(arg.indexOf('=') + 1));
    else flags.set(arg, valueFlags?.test(arg) ? args[++index] : '');
  }
  return { flags, operands };
}

export const flagLike = ({ flags }: Arguments, pattern: RegExp | undefined): string | undefined =>
  [...flags.keys()].find((flag) => pattern?.test(flag));

/** The literal paths in calls that write. Strings and comments are stepped over, since they only mention things. */
function pathsInCode(code: ShellValue, { comment, calls }: NonNullable<ShellRule['code']>): ShellValue[] {
  if (code === undefined || /chdir|\b(if|def|function)\b/.test(code)) return [];
  const tokens = new RegExp(String.raw`('''|"""|['"\x60])(?:\\[^]|(?!\1)[^\\])*\1|${comment}.*|\w+`, 'g');
  return [...code.matchAll(tokens)].flatMap(({ index }) =>
    calls.flatMap((pattern) => {
      pattern.lastIndex = index;
      return pattern.exec(code)?.groups?.path ?? [];
    }),
  );
}

function namedFiles(rule: ShellRule, parsed: Arguments, stdin: ShellValue): readonly ShellValue[] {
  const { flags, operands } = parsed;
  const valueOfFlag = (pattern: RegExp): ShellValue => flags.get(flagLike(parsed, pattern) ?? '');
  const piped = operands.length === 0 || operands[0] === '-' ? stdin : undefined;
  if (rule.code) return pathsInCode(valueOfFlag(rule.code.flag) ?? piped, rule.code);
  if (rule.pathFlag) return [valueOfFlag(rule.pathFlag)].filter((path) => path !== '-');
  if (rule.pathIn) return operands.map((operand) => rule.pathIn?.exec(operand ?? '')?.[1]);
  return rule.leadingOperandUnless && !flagLike(parsed, rule.leadingOperandUnless) ? operands.slice(1) : operands;
}

function transfers(rule: ShellRule, parsed: Arguments, cwd: ShellValue, folders: ReadonlySet<ShellValue>): Touch[] {
  const folderFlag = flagLike(parsed, /^(-t|--target-directory)$/);
  const sources = folderFlag ? parsed.operands : parsed.operands.slice(0, -1);
  const typed = folderFlag ? parsed.flags.get(folderFlag) : parsed.operands.at(-1);
  const target = absoluteIn(cwd, typed);
  const isFolder =
    folderFlag ||
    sources.length > 1 ||
    typed?.endsWith('/') ||
    folders.has(target) ||
    catching(isSystemError, () => stat(target ?? '')?.isDirectory());
  const goesInto =
    isFolder && !flagLike(parsed, rule.effect === 'link' ? /^-\w*[nT]/ : /^(-\w*T|--no-target-directory)/);
  return sources.flatMap((given): Touch[] => {
    const source = absoluteIn(cwd, given);
    const path = goesInto ? target && given && join(target, basename(given)) : target;
    // An unknown source could be a folder, so nothing can be said about what is written.
    if (!source) return [];
    const { id, effect } = rule;
    const removed: Touch[] = effect === 'move' ? [{ rule: id, how: 'remove', path: source, isRecursive: true }] : [];
    const how = effect === 'copy' ? 'write' : 'replace';
    return path ? [...removed, { rule: id, how, path, source: effect === 'link' ? undefined : source }] : removed;
  });
}

/** `folders` are those that earlier commands of the script make. */
export function touchesOf(
  { program, args, cwd, stdin }: Invocation,
  folders: ReadonlySet<ShellValue> = new Set(),
): Touch[] {
  return RULES.filter((rule) => rule.programs.test(program)).flatMap((rule) => {
    const valueFlags = rule.valueFlags ?? rule.pathFlag ?? rule.code?.flag;
    const parsed = splitArguments(program === '>' ? ['--', ...args] : args, valueFlags);
    if (flagLike(parsed, /^--(help|version)$/) || flagLike(parsed, rule.unless)) return [];
    if (rule.when && !flagLike(parsed, rule.when)) return [];
    const { effect: how } = rule;
    if (how === 'copy' || how === 'move' || how === 'link') return transfers(rule, parsed, cwd, folders);
    const isRecursive = how === 'remove' && flagLike(parsed, /^(-[a-zA-Z]*[rR]|--recursive)/) !== undefined;
    return namedFiles(rule, parsed, stdin)
      .flatMap((file) => absoluteIn(cwd, file) ?? [])
      .map((path) => ({ rule: rule.id, how, path, isRecursive }));
  });
}
