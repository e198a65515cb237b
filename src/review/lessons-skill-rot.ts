// Skills go stale when the paths and commands that they cite go away.

import { childOf, parentOf } from '../repo/base-paths.ts';
import { isInstalled } from '../repo/base-programs.ts';
import { catching, isBadInput } from '../repo/errors.ts';
import { listDir, readText, stat } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { LESSONS } from '../repo/layout.ts';
import { classifyLines } from '../repo/markdown.ts';
import { splitLines } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { isCache } from '../repo/workspace-path-kinds.ts';

export const SKILL_FOLDERS: readonly string[] = [
  LESSONS,
  '.pi/skills',
  '.agents/skills',
  '.claude/skills',
  '.github/skills',
  'skills',
];
const SHELL_WORDS =
  /^(cd|export|source|set|if|then|else|elif|fi|for|do|done|while|case|esac|exit|alias|unset|read|eval|exec)$/;

export interface StaleClaim {
  readonly file: string;
  readonly line: number;
  readonly problem: string;
}

function skillFiles(ws: Workspace, folder: string): string[] {
  return listDir(at(ws, folder)).flatMap((entry) => {
    const path = childOf(folder, entry.name);
    if (entry.isDirectory()) return isCache(entry.name) ? [] : skillFiles(ws, path);
    return /(^|\.)SKILL\.md$/.test(entry.name) ? [path] : [];
  });
}

function problemWith(ws: Workspace, skill: string, claim: string, isCommandLine: boolean): string | undefined {
  const text = (path: string): string => catching(isBadInput, () => readText(at(ws, path))) ?? '';
  const script = /^(?:npm|pnpm|yarn) run ([\w:.-]+)/.exec(claim)?.[1];
  if (script)
    return catching(isBadInput, () => JSON.parse(text('package.json'))?.scripts?.[script])
      ? undefined
      : `package.json has no script "${script}"`;
  const target = /^make (\w[\w-]*)$/.exec(claim)?.[1];
  if (target)
    return new RegExp(`^[^#\\t\\n]*\\b${target}\\b.*:`, 'm').test(text('Makefile'))
      ? undefined
      : `the Makefile has no target "${target}"`;
  const [program = '', ...rest] = claim.split(/\s+/);
  // The lifecycle's own files come and go with tickets.
  const paths = [program, ...rest].filter(
    (word) => /^(\.\/)?[\w.-]+\/[\w./-]*(\.\w+|\/)$/.test(word) && !word.startsWith('.adlc/'),
  );
  const gone = paths.find((path) => !stat(at(ws, path)) && !stat(at(ws, childOf(parentOf(skill), path))));
  if (gone) return `${gone} does not exist`;
  if (!isCommandLine || !/^[a-z][\w.-]*$/.test(program) || SHELL_WORDS.test(program) || program === 'adlc-pi')
    return undefined;
  return isInstalled(program, at(ws, 'node_modules/.bin'), ws.env.PATH) ? undefined : `${program} is not installed`;
}

function staleClaimsIn(ws: Workspace, file: string): StaleClaim[] {
  const lines = splitLines(readText(at(ws, file), file) ?? '');
  const kinds = classifyLines(lines, 'code');
  let inShell = false;
  return lines.flatMap((line, index) => {
    if (kinds[index] === 'fence') inShell = /^\s*[`~]+\s*(ba|z)?sh(ell)?\s*$/.test(line);
    const isCommandLine =
      kinds[index] === 'code' && inShell && /^[^\s#]/.test(line) && !lines[index - 1]?.endsWith('\\');
    const spans = kinds[index] === 'text' ? [...line.matchAll(/`([^`]+)`/g)].map(([, span = '']) => span) : [];
    const claims = isCommandLine ? [line.replace(/^\$ /, '')] : spans;
    return claims
      .flatMap((claim) => problemWith(ws, file, claim.trim(), isCommandLine) ?? [])
      .map((problem) => ({ file, line: index + 1, problem }));
  });
}

export function findSkillRot(
  ws: Workspace,
  folders: readonly string[] = SKILL_FOLDERS,
): { skills: number; stale: StaleClaim[] } {
  const files = folders.flatMap((folder) => skillFiles(ws, folder));
  return { skills: files.length, stale: files.flatMap((file) => staleClaimsIn(ws, file)) };
}
