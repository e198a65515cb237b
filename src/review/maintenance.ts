// The weekly look at lessons, skills and the ledger.

import {
  at,
  attempt,
  bullets,
  catching,
  childOf,
  classifyLines,
  isBadInput,
  isCache,
  isInstalled,
  LESSONS,
  listDir,
  listFirst,
  parentOf,
  plural,
  readLocal,
  readText,
  splitLines,
  stat,
  type Workspace,
  writeLocal,
} from '../repo/index.ts';
import { verifyLedger } from '../ticket/index.ts';
import { clusterFindings, describeCluster } from './lessons.ts';

const EVERY_MS = 7 * 24 * 3600 * 1000;
const FILE = 'maintained.json';

export const isMaintenanceDue = (ws: Workspace): boolean => Date.now() - (readLocal<number>(ws, FILE) ?? 0) >= EVERY_MS;

export const markMaintained = (ws: Workspace): void => writeLocal(ws, FILE, Date.now());

// Skills go stale when the paths and commands that they cite go away.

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

/** Runs the deterministic checks, and returns what needs attention. */
export function maintain(ws: Workspace): string | undefined {
  markMaintained(ws);
  const checks = [
    (): string | false => {
      const { valid, message } = verifyLedger(ws, true);
      return !valid && message;
    },
    (): string | false => {
      const { unbanked } = clusterFindings(ws);
      return unbanked.length > 0 && `lesson-foundry: no lesson yet for ${listFirst(unbanked.map(describeCluster), 3)}`;
    },
    (): string | false => {
      const { stale } = findSkillRot(ws);
      const claims = stale.map(({ file, problem }) => `${problem} (${file})`);
      return claims.length > 0 && `skill-rot: ${plural(claims.length, 'stale claim')}: ${listFirst(claims, 3)}`;
    },
  ];
  const problems = checks.map(attempt).flatMap(({ value, error }) => value || error || []);
  return problems.length === 0
    ? undefined
    : `ADLC maintenance found:\n${bullets(problems)}\n/adlc-maintain has the model work through them.`;
}
