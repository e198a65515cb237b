// Git subcommands are judged by asking git what they would change now.

import { resolve } from 'node:path';
import { askGit, commitOf, splitNul } from '../../repo/index.ts';
import { absoluteIn, type Invocation } from './script.ts';
import { flagLike, splitArguments } from './touches.ts';
import type { ShellValue } from './words.ts';

interface GitCall {
  readonly has: (flag: RegExp) => boolean;
  readonly flagValue: (flag: RegExp) => string | undefined;
  readonly operands: readonly string[];
  readonly args: readonly string[];
  readonly isCommit: (word: string | undefined) => word is string;
  /** Absolute paths. */
  readonly diff: (...args: string[]) => string[];
  readonly listed: (...args: string[]) => string[];
  readonly wouldClean: (args: readonly string[]) => string[];
}

export interface GitRule {
  readonly id: string;
  readonly subcommands: readonly string[];
  readonly valueFlags?: RegExp;
  readonly changes: (call: GitCall) => readonly string[];
  readonly advice: string;
  /** Commands that do and do not change `f`, a modified tracked file, or `new`, an untracked one. */
  readonly examples: { readonly changes: readonly string[]; readonly spares: readonly string[] };
}

const NAME_YOUR_FILES = 'Commit it first, or name only your own files';

export const GIT_RULES: readonly GitRule[] = [
  {
    id: 'git-stash',
    subcommands: ['stash'],
    valueFlags: /^(-m|--message)$/,
    changes: ({ operands: [verb = 'push', ...rest], args, has, diff, listed }) => {
      const isPath = args.includes('--') && args.indexOf('--') < args.indexOf(verb);
      const paths = verb === 'push' ? rest : verb === 'save' ? [] : isPath ? [verb, ...rest] : undefined;
      if (!paths || has(/^(-p|--patch|-S|--staged)$/)) return [];
      const untracked = has(/^(-[a-z]*a[a-z]*|--all)$/)
        ? ['-o']
        : has(/^(-[a-z]*u[a-z]*|--include-untracked)$/)
          ? ['-o', '--exclude-standard']
          : undefined;
      const limits = ['--', ...(paths.length > 0 ? paths : [':/'])];
      return [
        ...diff(...(has(/^(-k|--keep-index)$/) ? [] : ['HEAD']), ...limits),
        ...(untracked ? listed(...untracked, ...limits) : []),
      ];
    },
    advice: `${NAME_YOUR_FILES}: git stash push -- <paths>`,
    examples: {
      changes: ['git stash', 'git stash push -m x -- f', 'git stash -u -- new'],
      spares: ['git stash list', 'git stash push -- g', 'git stash pop'],
    },
  },
  {
    id: 'git-reset',
    subcommands: ['reset'],
    changes: ({ operands: [commit = 'HEAD'], has, diff }) => (has(/^--hard$/) ? diff(commit, '--') : []),
    advice: `${NAME_YOUR_FILES}: git restore <paths>`,
    examples: {
      changes: ['git reset --hard', 'git -C d reset --hard HEAD'],
      spares: ['git reset', 'git reset --soft HEAD'],
    },
  },
  {
    id: 'git-restore',
    subcommands: ['restore'],
    valueFlags: /^(-s|--source)$/,
    changes: ({ operands, has, flagValue, diff }) => {
      const isStaged = has(/^(-\w*S\w*|--staged)$/);
      if (operands.length === 0 || (isStaged && !has(/^(-\w*W\w*|--worktree)$/))) return [];
      const source = flagValue(/^(-s|--source)$/) ?? (isStaged ? 'HEAD' : undefined);
      return diff(...(source ? [source] : []), '--', ...operands);
    },
    advice: NAME_YOUR_FILES,
    examples: {
      changes: ['git restore .', 'git restore -s HEAD f'],
      spares: ['git restore --staged f', 'git restore g'],
    },
  },
  {
    id: 'git-checkout',
    subcommands: ['checkout', 'switch'],
    valueFlags: /^(-q?[bBcC]|--create|--orphan)$/,
    changes: ({ operands, args, has, isCommit, diff }) => {
      const [first, ...rest] = operands;
      const commit = args[args.indexOf(first ?? '') - 1] !== '--' && isCommit(first) ? first : undefined;
      const paths = commit ? rest : operands;
      if (paths.length > 0) return diff(...(commit ? ['--diff-filter=a', commit] : []), '--', ...paths);
      if (has(/^(-f|--force|--discard-changes)$/)) return diff(commit ?? 'HEAD', '--');
      return commit ? diff('HEAD', commit, '--') : [];
    },
    advice: `${NAME_YOUR_FILES}; to look at another commit, use git show, or git worktree add outside the repository`,
    examples: {
      changes: ['git checkout -- f', 'git checkout .', 'git checkout -f', 'git checkout HEAD f'],
      spares: ['git checkout -b f', 'git checkout -- g', 'git switch -c next'],
    },
  },
  {
    id: 'git-clean',
    subcommands: ['clean'],
    valueFlags: /^(-[a-zX]*e|--exclude)$/,
    changes: ({ args, has, wouldClean }) => {
      const loud = args
        .map((arg) => (/^-[a-zX]+$/.test(arg) ? arg.replace('q', 'n') : arg))
        .filter((arg) => arg !== '--quiet');
      return has(/^(-[a-zX]*[ni][a-zX]*|--dry-run|--interactive)$/) ? [] : wouldClean(loud);
    },
    advice: `${NAME_YOUR_FILES}: git clean -f <paths>`,
    examples: { changes: ['git clean -fdq'], spares: ['git clean -n', 'git clean -f -e new', 'git clean -fd d'] },
  },
  {
    id: 'git-rm',
    subcommands: ['rm'],
    changes: ({ operands, has, listed }) =>
      operands.length === 0 || has(/^(--cached|-n|--dry-run)$/) ? [] : listed('--', ...operands),
    advice: 'Leave it where it is',
    examples: { changes: ['git rm -qf f'], spares: ['git rm --cached f'] },
  },
];

/** Subcommands after which what git says now stays valid for the rest of the script. */
const LEAVES_STATE =
  /^(status|diff|log|show|ls-files|ls-tree|rev-parse|blame|grep|describe|cat-file|shortlog|config|remote)$/;

export interface GitWords {
  readonly subcommand: string;
  readonly args: readonly ShellValue[];
  readonly cwd: string;
  /** Its `-c name=value` options. */
  readonly config: readonly string[];
}

export interface GitUse extends GitWords {
  readonly args: readonly string[];
}

/** Undefined where the subcommand or the folder is unknown, or another repository may be meant. */
export function readGitWords(invocation: Invocation): GitWords | undefined {
  let { cwd } = invocation;
  const config: string[] = [];
  const args = [...invocation.args];
  while (args[0]?.startsWith('-')) {
    const flag = args.shift() ?? '';
    if (/^--(git-dir|work-tree)/.test(flag)) return undefined;
    if (flag === '-C') cwd = absoluteIn(cwd, args.shift());
    const setting = flag === '-c' && args.shift();
    if (setting) config.push(flag, setting);
  }
  const [subcommand, ...rest] = args;
  return cwd && subcommand ? { subcommand, args: rest, cwd, config } : undefined;
}

export const ifAllKnown = (words: GitWords | undefined): GitUse | undefined =>
  words?.args.includes(undefined) ? undefined : (words as GitUse | undefined);

export const readGitCall = (invocation: Invocation): GitUse | undefined => ifAllKnown(readGitWords(invocation));

/** git ignores an alias with the name of one of its commands, so for these it need not be asked. */
const EVERYDAY = /^(add|commit|push|pull|fetch|merge|rebase|branch|tag|mv|apply)$/;

/** An alias that is more than plain words stays as it is. */
export function withoutAlias(words: GitWords): GitWords {
  const { subcommand: name, cwd, config } = words;
  if (LEAVES_STATE.test(name) || EVERYDAY.test(name) || GIT_RULES.some(({ subcommands }) => subcommands.includes(name)))
    return words;
  const alias = askGit(cwd, [...config, 'config', '--get', `alias.${name}`])?.replace(/^! *git +/, '') ?? '';
  const [subcommand, ...args] = /^\w[^'"$;&|]*$/.test(alias) ? alias.trim().split(/\s+/) : [];
  return subcommand ? { ...words, subcommand, args: [...args, ...words.args] } : words;
}

export const changesGitState = (use: GitUse | undefined): boolean => !LEAVES_STATE.test(use?.subcommand ?? '');

export function gitChanges({ subcommand, args, cwd }: GitUse): { rule: GitRule; paths: readonly string[] } | undefined {
  const rule = GIT_RULES.find(({ subcommands }) => subcommands.includes(subcommand));
  const top = rule && askGit(cwd, ['rev-parse', '--show-toplevel']);
  if (!rule || !top) return undefined;
  const parsed = splitArguments(args, rule.valueFlags);
  const fromTop = (output: string | undefined): string[] => splitNul(output ?? '').map((path) => resolve(top, path));
  const paths = rule.changes({
    args,
    operands: parsed.operands as string[],
    has: (flag) => flagLike(parsed, flag) !== undefined,
    flagValue: (flag) => parsed.flags.get(flagLike(parsed, flag) ?? ''),
    isCommit: (word): word is string => word !== undefined && commitOf({ root: cwd }, word) !== null,
    // --numstat compares content, where --name-only would also list files that were only touched.
    diff: (...more) => {
      const rows = askGit(cwd, ['diff', '--numstat', '-z', '--no-renames', '--no-relative', '--no-ext-diff', ...more]);
      return fromTop(rows?.replace(/(^|\0)[\d-]+\t[\d-]+\t/g, '$1'));
    },
    listed: (...more) => fromTop(askGit(cwd, ['ls-files', '-z', '--full-name', ...more])),
    wouldClean: (more) => {
      const report = askGit(cwd, ['-c', 'core.quotePath=false', 'clean', '-n', ...more]) ?? '';
      return [...report.matchAll(/^Would remove (.+)$/gm)].map(([, path = '']) => resolve(cwd, path));
    },
  });
  return { rule, paths };
}
