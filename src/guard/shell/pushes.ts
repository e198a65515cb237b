// Which branches a `git push` would change, worked out as git does it, without asking the remote.

import { askGit, commitOf, currentBranch, openWorkspace } from '../../repo/index.ts';
import type { GitWords } from './git-rules.ts';
import { flagLike, splitArguments } from './touches.ts';
import type { ShellValue } from './words.ts';

const VALUE_FLAGS = /^(-o|--push-option|--repo|--receive-pack|--exec)$/;
const shortName = (ref: string): string => ref.replace(/^(refs\/)?heads\//, '');

export const branchAt = (cwd: string): ShellValue => currentBranch(openWorkspace(cwd, {})) ?? undefined;

/** The branch that is checked out after a git command, where that is certain. */
export function branchAfter({ subcommand, args, cwd }: GitWords, before: ShellValue): ShellValue {
  const parsed = splitArguments(args, /^(-q?[bBcC]|--create|--force-create|--orphan)$/);
  const { operands, flags } = parsed;
  if (subcommand === 'branch' && flagLike(parsed, /^(-[mM]|--move)$/))
    return operands.length === 1 || operands[0] === before ? operands.at(-1) : before;
  if (subcommand === 'rebase' && operands.length > 1) return operands[1];
  if (subcommand !== 'checkout' && subcommand !== 'switch') return before;
  const created = flagLike(parsed, /^(-q?[bBcC]|--create|--force-create|--orphan)$/);
  if (created) return flags.get(created);
  if (flagLike(parsed, /^(-d|--detach|-t|--track)$/)) return undefined;
  if (args.includes('--') || operands.length !== 1) return before;
  const name = operands[0] === '-' ? askGit(cwd, ['rev-parse', '--abbrev-ref', '@{-1}']) : operands[0];
  const isFile =
    subcommand === 'checkout' && name && !commitOf({ root: cwd }, name) && askGit(cwd, ['ls-files', '--', name]);
  return isFile ? before : name;
}

export const isDryRun = ({ args }: GitWords): boolean =>
  args.some((arg) => /^(-[a-mp-z]*n[a-z]*|--dry-run|-h|--help)$/.test(arg ?? ''));

/** Whether the push is sure to name the remote's branch `target`. `current` is the branch that is checked out by then. */
export function pushesTo({ args, cwd, config }: GitWords, target: string, current: ShellValue): boolean {
  const parsed = splitArguments(args, VALUE_FLAGS);
  const setting = (name: string): string[] => askGit(cwd, [...config, 'config', '--get-all', name])?.split('\n') ?? [];
  const last = (name: string): string | undefined => setting(name).at(-1);
  const hasLocal = (): boolean => commitOf({ root: cwd }, `refs/heads/${target}`) !== null;
  const [named, ...given] = parsed.operands;
  const remote =
    named ??
    last(`branch.${current}.pushRemote`) ??
    last('remote.pushDefault') ??
    last(`branch.${current}.remote`) ??
    'origin';
  const mode = last('push.default');

  const reaches = (refspec: ShellValue): boolean => {
    const [source = '', destination] = refspec?.replace(/^\+/, '').split(':') ?? [];
    if (source === '' && destination === '') return hasLocal();
    const name = shortName(destination ?? source);
    if (name.endsWith('*'))
      return [target, `refs/heads/${target}`].some((ref) => ref.startsWith(name.slice(0, -1))) && hasLocal();
    if (destination === undefined && /^(HEAD|@)$/.test(source)) return current === target;
    const isMapped = destination === undefined && /^(upstream|tracking)$/.test(mode ?? '');
    return shortName((isMapped && last(`branch.${name}.merge`)) || name) === target;
  };

  if (flagLike(parsed, /^--(all|branches|mirror)$/)) return hasLocal();
  if (given.length > 0 || flagLike(parsed, /^--tags$/)) return given.some(reaches);
  const configured = setting(`remote.${remote}.push`);
  if (configured.length > 0) return configured.some(reaches);
  return mode === 'matching' || last(`remote.${remote}.mirror`) === 'true'
    ? hasLocal()
    : mode !== 'nothing' && reaches(current);
}
